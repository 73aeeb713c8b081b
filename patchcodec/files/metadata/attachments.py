"""What phones and cameras append to a JPEG: gain maps, previews, second views and videos.

The entry "tail" holds those bytes. "mpf" holds the index of the pictures among them (CIPA DC-007),
with offsets counted from the start of the tail. Videos are found from the end of the file, so nothing
that points to them needs repair.
"""

import re
import struct
from typing import NamedTuple

from patchcodec.files.metadata import Metadata, segments
from patchcodec.files.metadata.directory import (
    LONG,
    UNDEFINED,
    Directories,
    Field,
    find,
    integer_field,
    with_root,
)

PREFIX = b"MPF\0"
GAIN_MAP = "the HDR gain map"
_VERSION, _COUNT, _ENTRIES = 0xB000, 0xB001, 0xB002
_ENTRY = "III4s"
_MAIN_PICTURE, _PREVIEW_CLASS = 0x030000, 0x01
_VIDEO_START = re.compile(rb"\0\0\0.ftyp", re.DOTALL)
_VIDEO_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide")
_ISO_GAIN_MAP = b"urn:iso:std:iso:ts:21496:-1\0"
_ADOBE_GAIN_MAP = b"http://ns.adobe.com/hdr-gain-map/1.0/"
_GAIN_MAP_SIGNS = (_ISO_GAIN_MAP, _ADOBE_GAIN_MAP, b"http://ns.apple.com/HDRGainMap/")
_GAIN_MAP_NAMESPACE = re.compile(rb"adobe:ns:meta/|rdf-syntax-ns|hdr-gain-map|HDRGainMap|pixeldatainfo")
_GAIN_MAP_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:hdrgm="%b" xmlns:Container="http://ns.google.com/photos/1.0/container/"'
    b' xmlns:Item="http://ns.google.com/photos/1.0/container/item/" hdrgm:Version="1.0">'
    b'<Container:Directory><rdf:Seq><rdf:li rdf:parseType="Resource">'
    b'<Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>'
    b'<rdf:li rdf:parseType="Resource">'
    b'<Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="%d"/></rdf:li>'
    b"</rdf:Seq></Container:Directory></rdf:Description></rdf:RDF></x:xmpmeta>"
)


class _Entry(NamedTuple):
    attributes: int
    size: int
    offset: int
    dependants: bytes


def _entries(index: bytes) -> list[_Entry]:
    parsed = Directories(index)
    table = field.value if (field := find(parsed.fields, _ENTRIES)) else b""
    return [_Entry(*row) for row in struct.iter_unpack(parsed.order + _ENTRY, table[: len(table) // 16 * 16])]


def rebased(index: bytes, shift: int, main_size: int) -> bytes:
    """The index with the appended pictures `shift` bytes further on, behind a main one of `main_size`."""
    parsed, edited = Directories(index), bytearray(index)
    if (field := find(parsed.fields, _ENTRIES)) and field.at is not None:
        for number, entry in enumerate(_entries(index)):
            moved = (
                entry._replace(offset=(entry.offset + shift) % 2**32)
                if number
                else entry._replace(size=main_size)
            )
            struct.pack_into(parsed.order + _ENTRY, edited, field.at + 16 * number, *moved)
    return bytes(edited)


def names(metadata: Metadata) -> list[str]:
    """What the tail holds, in words."""
    tail = metadata.get("tail", b"")
    found = [GAIN_MAP] if any(sign in tail for sign in _GAIN_MAP_SIGNS) else []
    if len(_entries(metadata.get("mpf", b""))) > 1 + len(found):
        found.append("the second picture (MPO)")
    if b"ftyp" in tail:
        found.append("the motion photo's video")
    return found or ["the data after the JPEG's end"] * bool(tail)


def notes_on_damage(data: bytes, found: list[segments.Segment], end: int) -> list[str]:
    """What a JPEG has lost of the things after its picture's `end`. Editors may leave a stale index."""
    notes = []
    for index in (s for s in found if s.marker == segments.APP2 and s.payload.startswith(PREFIX)):
        entries = _entries(index.payload[len(PREFIX) :])
        starts = [index.at + len(PREFIX) + entry.offset for entry in entries[1:]]
        if (end < len(data) or end in starts) and not all(_is_whole_jpeg(data[at:]) for at in starts):
            notes.append("a picture that follows the first (MPO or gain map) is cut short or missing")
    if (video := _VIDEO_START.search(data, end)) and _is_cut_video(data, video.start()):
        notes.append("the motion photo's video is cut short")
    return notes


def _is_whole_jpeg(data: bytes) -> bool:
    return any(segment.marker == segments.END for segment in segments.segments(data))


def _is_cut_video(data: bytes, at: int) -> bool:
    while data[at + 4 : at + 8] in _VIDEO_BOXES and (size := int.from_bytes(data[at : at + 4])):
        at += max(int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size, 8)
    return at > len(data)


def drop_previews(metadata: Metadata) -> None:
    """Cameras append a screen-sized copy of the picture."""
    appended = _entries(metadata.get("mpf", b""))[1:]
    if appended and all(entry.attributes >> 16 & 0xFF == _PREVIEW_CLASS for entry in appended):
        rest = metadata.get("tail", b"")[max(entry.offset + entry.size for entry in appended) :]
        metadata.update(mpf=b"", tail=rest if rest.strip(b"\0\xff") else b"")


def gain_map_only(metadata: Metadata) -> Metadata:
    """The gain map, which is part of the look, and the least that viewers need to find it."""
    for entry in _entries(metadata.get("mpf", b""))[1:]:
        whole = metadata.get("tail", b"")[entry.offset : entry.offset + entry.size]
        picture = segments.keeping(whole, list(segments.segments(whole)), _describes_gain)
        if not any(sign in picture for sign in _GAIN_MAP_SIGNS):
            continue
        table = struct.pack(
            ">" + _ENTRY * 2, _MAIN_PICTURE, 0, 0, b"", entry.attributes, len(picture), 0, b""
        )
        fields = [
            Field(_VERSION, UNDEFINED, b"0100"),
            integer_field(_COUNT, LONG, ">", 2),
            Field(_ENTRIES, UNDEFINED, table),
        ]
        iso = [s for s in segments.segments(metadata.get("jpeg", b"")) if s.payload.startswith(_ISO_GAIN_MAP)]
        return {
            "tail": picture,
            "mpf": with_root(b"", fields, ">"),
            "turn": metadata.get("turn", b""),
            "jpeg": b"".join(segments.pack(s.marker, s.payload) for s in iso),
            "xmp": _GAIN_MAP_XMP % (_ADOBE_GAIN_MAP, len(picture)) if _ADOBE_GAIN_MAP in picture else b"",
        }
    return {}


def _describes_gain(segment: segments.Segment) -> bool:
    payload = segment.payload
    if payload.startswith(segments.XMP):
        return all(map(_GAIN_MAP_NAMESPACE.search, re.findall(rb"xmlns:[\w-]+\s*=\s*(\S+)", payload)))
    return payload.startswith((_ISO_GAIN_MAP, segments.ICC, b"Adobe"))
