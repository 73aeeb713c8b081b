"""A PNG's ancillary chunks as entries of metadata, and back."""

import re
import struct
import zlib
from collections.abc import Iterator

from patchcodec.files.formats.png import chunks
from patchcodec.files.metadata import Metadata, exif, photoshop, resolution
from patchcodec.limits import MAX_METADATA_BYTES, check_metadata_size

_OWN_ENTRIES = ("cICP", "mDCV", "cLLI", "sRGB", "gAMA", "cHRM", "sBIT", "bKGD")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp"
_PROFILE_KEYWORD = b"Raw profile type "  # ImageMagick's and GIMP's hexadecimal blocks, which ExifTool reads
_PROFILES = {b"exif": "exif", b"app1": "exif", b"xmp": "xmp", b"iptc": "iptc", b"8bim": "8bim"}


def _inflate(data: bytes) -> bytes:
    """Inflated in steps and counted first, so that a bomb is refused before it takes memory."""
    inflater, pending, size = zlib.decompressobj(), data, 0
    while size <= MAX_METADATA_BYTES and not inflater.eof and (piece := inflater.decompress(pending, 2**22)):
        size, pending = size + len(piece), inflater.unconsumed_tail
    check_metadata_size(size)
    return zlib.decompress(data)


def _text(name: bytes, after_keyword: bytes) -> bytes:
    if name == b"iTXt":
        text = after_keyword[2:].split(b"\0", 2)[-1]
        return _inflate(text) if after_keyword[0] else text
    return _inflate(after_keyword[1:]) if name == b"zTXt" else after_keyword


def metadata_of(found: list[tuple[bytes, bytes]]) -> Metadata:
    metadata: Metadata = {}
    carried, seen = [], set()
    for name, content in sorted(found, key=lambda chunk: chunk[0] != b"eXIf"):  # it outranks a raw profile
        key = name, content[:80].partition(b"\0")[0].lower()
        try:  # a repeat is not unpacked, so a row of bombs costs no more than one
            entries = None if key in seen else _entries(name, content)
        except (zlib.error, ValueError, IndexError, struct.error):
            entries = None
        seen.add(key)
        if entries is None or entries.keys() & metadata.keys():
            carried.append(chunks.pack(name, content)[:-4])
        else:
            metadata |= entries
            check_metadata_size(sum(map(len, metadata.values())))
    return metadata | {"png": b"".join(carried)}


def _entries(name: bytes, content: bytes) -> Metadata | None:
    """The entries that a chunk stands for, or None if it means something only in a PNG."""
    keyword, _, rest = content.partition(b"\0")
    if name.decode() in _OWN_ENTRIES:
        return {name.decode(): content}
    if name == b"iCCP":
        return {"icc": _inflate(rest[1:])}
    if name == b"eXIf":
        return {"exif": exif.without_prefix(content)}
    if name == b"pHYs":
        x, y, in_metres = struct.unpack(">IIB", content)
        return resolution.entry(x, y, "m" if in_metres else "-")
    if name in _TEXT_CHUNKS and keyword == _XMP_KEYWORD:
        return {"xmp": _text(name, rest)}
    if name == b"tEXt" and keyword == b"Comment" and rest and rest.isascii():
        return {"comment": rest}
    if name == b"iTXt" and keyword == b"Comment" and rest.startswith(bytes(4)) and not rest.isascii():
        return {"comment": rest[4:]}
    profile = keyword[len(_PROFILE_KEYWORD) :].lower() if keyword.startswith(_PROFILE_KEYWORD) else b""
    if name in _TEXT_CHUNKS and (entry := _PROFILES.get(profile)):
        block = bytes.fromhex(_text(name, rest).split(b"\n", 3)[3].decode())
        if entry in ("iptc", "8bim") and block.startswith(b"8BIM"):
            return {key: value for key, value in photoshop.split(block).items() if value}
        if profile != b"app1" or block.startswith(exif.PREFIX):
            return {entry: exif.without_prefix(block)}
    return None


def take_chunks(metadata: Metadata) -> Iterator[chunks.Chunk]:
    if "icc" in metadata:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.pop("icc"))
    for name in _OWN_ENTRIES:
        if name in metadata:
            yield name.encode(), metadata.pop(name)
    if whole := resolution.take_as_integers(metadata, ["m"], 2**31 - 1):
        yield b"pHYs", struct.pack(">IIB", int(whole.x), int(whole.y), whole.unit == "m")
    if "exif" in metadata:
        yield b"eXIf", metadata.pop("exif")
    if "xmp" in metadata:
        yield b"iTXt", _XMP_KEYWORD + bytes(5) + metadata.pop("xmp")
    for name in ("iptc", "8bim"):
        if block := metadata.pop(name, None):
            text = f"\n{name}\n{len(block):8}\n{block.hex(chr(10), -36)}\n".encode()
            yield b"zTXt", _PROFILE_KEYWORD + name.encode() + b"\0\0" + zlib.compress(text)
    if comment := metadata.pop("comment", b"").replace(b"\0", b""):
        is_utf8 = not comment.isascii() and comment.decode(errors="ignore").encode() == comment
        yield (b"iTXt", b"Comment" + bytes(5) + comment) if is_utf8 else (b"tEXt", b"Comment\0" + comment)
    for kind, chunk in chunks.walk(metadata.pop("png", b""), 0, 0):
        if re.fullmatch(rb"[a-z][A-Za-z]{3}", kind) and kind not in chunks.FOR_PIXELS:
            yield kind, chunk[8:]
