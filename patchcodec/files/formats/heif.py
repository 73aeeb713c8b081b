"""What AVIF and HEIC share: boxes of properties, and colour stated as code points."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from patchcodec.errors import DamagedError
from patchcodec.files.metadata import Metadata
from patchcodec.files.metadata.attachments import GAIN_MAP
from patchcodec.files.picture import Admit, Picture, admit_whole_file, several_pictures

_MOST_HEADER_BYTES = 2**24
_UNSPECIFIED = 2
_SRGB_PRIMARIES, _SRGB_TRANSFER = 1, 13
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_DEEP, _TWELVE_BITS, _HALF_WIDTH_CHROMA = 0x40, 0x20, 0x08

_CODED_ITEMS, _METADATA_ITEMS = (b"av01", b"hvc1"), (b"Exif", b"mime")
_PICTURE_ITEMS = (*_CODED_ITEMS, b"grid")
_BLANK_ITEM = b"free"  # readers pass over an item of a type that they do not know
_HARMLESS_BOXES = {
    *(b"ftyp", b"meta", b"mdat", b"hdlr", b"dinf", b"pitm", b"iinf", b"iref", b"iprp", b"iloc", b"idat"),
    *(b"ispe", b"pixi", b"av1C", b"hvcC", b"colr", b"irot", b"imir", b"clap", b"pasp", b"auxC", b"clli"),
    *(b"mdcv", b"cdsc", b"dimg", b"auxl", b"prem", b"thmb"),
}


def boxes_in(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    at = 0
    while at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        start = at + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        end = max(at + size, start) if size else len(data)
        yield name, data[start:end]
        at = end


def _inside(data: memoryview, name: bytes) -> memoryview:
    return next((content for found, content in boxes_in(data) if found == name), memoryview(b""))


def _meta(data: bytes | bytearray) -> memoryview:
    return _inside(memoryview(data), b"meta")[4:]


def properties(data: bytes | bytearray) -> list[tuple[bytes, memoryview]]:
    """The property boxes of the main picture, as views into `data`."""
    main = int.from_bytes(_inside(_meta(data), b"pitm")[4:])
    holder = _inside(_meta(data), b"iprp")
    boxes, links = list(boxes_in(_inside(holder, b"ipco"))), _inside(holder, b"ipma")
    if not links:
        return []
    item_bytes, index_bytes = 4 if links[0] else 2, 2 if links[3] & 1 else 1
    at = 8
    while at + item_bytes < len(links):
        item, first = int.from_bytes(links[at : at + item_bytes]), at + item_bytes + 1
        at = first + links[first - 1] * index_bytes
        if item == main:
            essential_bit = 1 << (8 * index_bytes - 1)
            indices = [
                int.from_bytes(links[i : i + index_bytes]) % essential_bit
                for i in range(first, at, index_bytes)
            ]
            return [boxes[index - 1] for index in indices if index]
    return []


def size(head: bytes) -> tuple[int, int]:
    box = dict(properties(head)).get(b"ispe")
    if box is None:
        if _inside(memoryview(head), b"moov"):
            raise several_pictures("an animation of several frames")
        raise DamagedError("this AVIF or HEIC file is damaged or cut short: it states no size")
    return struct.unpack(">4xII", box)


def admitted(stream: BinaryIO, admit: Admit) -> bytes:
    """The bytes of the file, once the size of its main picture is admitted."""
    at = 0
    while len(head := stream.read(16)) == 16 and head[4:8] != b"meta":  # it may follow the coded data
        length = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4])
        at = stream.seek(at + length) if length >= 8 else stream.seek(0, io.SEEK_END)
    stream.seek(at)
    return admit_whole_file(stream, *size(stream.read(_MOST_HEADER_BYTES)), admit)


def _av1_flags(data: bytes) -> list[int]:
    """Those of the main picture first. In a grid, only the tiles have them."""
    boxes = [*properties(data), *boxes_in(_inside(_inside(_meta(data), b"iprp"), b"ipco"))]
    return [box[2] for name, box in boxes if name == b"av1C"]


def av1_depth(data: bytes) -> int:
    """10 or 12, for an AVIF of more than 8 bits."""
    return 12 if next(flags for flags in _av1_flags(data) if flags & _DEEP) & _TWELVE_BITS else 10


def is_av1_subsampled(data: bytes) -> bool:
    return bool(_av1_flags(data)[0] & _HALF_WIDTH_CHROMA)


def code_points(data: bytes | bytearray) -> memoryview | None:
    """The four bytes that state the main picture's primaries and transfer function."""
    return next((box[4:8] for name, box in properties(data) if name == b"colr" and box[:4] == b"nclx"), None)


def with_code_points(data: bytes, metadata: Metadata) -> bytes:
    """A newly written file with the colour tags that it takes out of `metadata`."""
    edited = bytearray(data)
    if metadata.get("cICP", b"")[2:] == b"\0\1" and (points := code_points(edited)):
        points[:] = struct.pack(">HH", *metadata.pop("cICP")[:2])
    return bytes(edited)


def colour_entries(data: bytes, has_profile: bool) -> Metadata:
    """PNG's chunks for the main picture's colour and brightness, where those are not plain sRGB."""
    metadata: Metadata = {}
    if points := code_points(data):
        primaries, transfer = struct.unpack(">HH", points)
        primaries = _SRGB_PRIMARIES if primaries == _UNSPECIFIED else primaries
        transfer = _SRGB_TRANSFER if transfer == _UNSPECIFIED else transfer
        # Here a profile outranks the code points; in a PNG it is the other way round.
        if transfer in _HDR_TRANSFERS or not (
            has_profile or (primaries, transfer) == (_SRGB_PRIMARIES, _SRGB_TRANSFER)
        ):
            metadata["cICP"] = bytes([primaries, transfer, 0, 1])
    for name, box in properties(data):
        if name == b"clli":
            metadata["cLLI"] = struct.pack(">II", *(nits * 10000 for nits in struct.unpack(">HH", box)))
        elif name == b"mdcv":  # its primaries run green, blue, red
            metadata["mDCV"] = bytes(box[8:12]) + bytes(box[:8]) + bytes(box[12:])
    return metadata


def stripped(data: bytes) -> bytes | None:
    """The file with zeros for all data but its picture's; None if anything else in it could be private."""
    edited = bytearray(data)
    file, meta = memoryview(edited), _meta(edited)
    holders = file, meta, _inside(_inside(meta, b"iprp"), b"ipco"), _inside(meta, b"iref")[4:]
    is_known = {name for holder in holders for name, _ in boxes_in(holder)} <= _HARMLESS_BOXES
    if not is_known or other_pictures(data):
        return None
    pictures, items, thumbnails = set(), _inside(meta, b"iinf"), _thumbnails(meta)
    for _, item in boxes_in(items[8 if items[0] else 6 :]):
        at = 10 if item[0] > 2 else 8  # of its type, after its number and two other bytes
        number, kind = int.from_bytes(item[4 : at - 2]), item[at : at + 4]
        if kind in _PICTURE_ITEMS and number not in thumbnails:
            pictures.add(number)
        elif kind in _METADATA_ITEMS or kind in _CODED_ITEMS:
            item[at:] = _BLANK_ITEM.ljust(len(item) - at, b"\0")
        else:
            return None
    homes = file, _inside(meta, b"idat")
    places = [homes[method][span] if method < 2 else file[:0] for method, span in _extents(meta, pictures)]
    if not places or not all(places):  # no length means "to the end", which could take in anything
        return None
    needed = list(map(bytes, places))
    for name, content in (*boxes_in(file), *boxes_in(meta)):
        if name in (b"mdat", b"idat"):
            content[:] = bytes(len(content))
    for place, before in zip(places, needed, strict=True):
        place[:] = before
    return bytes(edited)


def _thumbnails(meta: memoryview) -> set[int]:
    """The numbers of these items and of their alpha. They may show what was cropped from the picture."""
    box = _inside(meta, b"iref")
    layout = ">I2xI" if any(box[:1]) else ">H2xH"  # an item, and the first one that it refers to
    links = [(name, struct.unpack_from(layout, link)) for name, link in boxes_in(box[4:])]
    thumbnails = {item for name, (item, _) in links if name == b"thmb"}
    return thumbnails | {item for name, (item, other) in links if name == b"auxl" and other in thumbnails}


def _extents(meta: memoryview, items: set[int]) -> Iterator[tuple[int, slice]]:
    """Where these items lie: in the file (0), its `idat` box (1) or another item, and at which bytes."""
    box = io.BytesIO(_inside(meta, b"iloc"))

    def number(size: int) -> int:
        return int.from_bytes(box.read(size))

    version = number(4) >> 24
    (offset_bytes, length_bytes), (base_bytes, index_bytes) = divmod(number(1), 16), divmod(number(1), 16)
    count_bytes = 4 if version > 1 else 2
    for _ in range(number(count_bytes)):
        item, method = number(count_bytes), number(2) & 15 if version else 0
        _, base = number(2), number(base_bytes)
        for _ in range(number(2)):
            _, start = number(index_bytes if version else 0), base + number(offset_bytes)
            length = number(length_bytes)
            if item in items:
                yield method, slice(start, start + length)


def other_pictures(data: bytes) -> list[str]:
    signs = {
        GAIN_MAP: (b"tmap", b"hdrgainmap"),
        "the depth map": (b"auxiliary:depth", b"hevc:2015:auxid:2"),
        "the portrait mattes": (b"matte",),
    }
    meta = bytes(_meta(data))
    lost = [name for name, marks in signs.items() if any(mark in meta for mark in marks)]
    if any(
        name in (b"mpvd", b"sefd") and b"ftyp" in bytes(box[:256]) for name, box in boxes_in(memoryview(data))
    ):
        lost.append("the motion photo's video")
    return lost


def note_other_pictures(picture: Picture, data: bytes) -> None:
    picture.notes += [f"{name} cannot be kept" for name in other_pictures(data)]
