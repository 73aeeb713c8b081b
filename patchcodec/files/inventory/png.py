"""The inventory of a PNG."""

import struct
import zlib
from typing import BinaryIO

import imagecodecs

from patchcodec.files.inventory.items import LAYOUT, PALETTE, TRAILER, Inventory
from patchcodec.limits import MAX_METADATA_BYTES

_CODING = (b"IDAT", b"IEND", b"iDOT")
_OF_STORED_VALUES = (b"tRNS", b"bKGD", b"sBIT")
_PALETTE_TYPE = 3
_HEXADECIMAL = {b"raw profile type " + name.encode(): name for name in ("exif", "xmp", "iptc", "8bim")}


def _name_of(chunk: bytes) -> str:
    return f"the PNG chunk {chunk.decode('latin-1')}"


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, MAX_METADATA_BYTES)


def _add_text(found: Inventory, name: bytes, keyword: bytes, rest: bytes) -> None:
    text = _inflated(rest[1:]) if name == b"zTXt" else rest
    if name == b"iTXt":
        text = rest[2:].split(b"\0", 2)[-1]
        text = _inflated(text) if rest[0] else text
    if keyword == b"XML:com.adobe.xmp":
        found.add_block("xmp", text)
    elif keyword.lower() in (*_HEXADECIMAL, b"raw profile type app1"):
        found.add_block(
            _HEXADECIMAL.get(keyword.lower(), "exif"), bytes.fromhex(text.split(b"\n", 3)[3].decode())
        )
    else:
        found.add("the PNG text", (keyword, text))


def _add_chunk(found: Inventory, name: bytes, content: bytes) -> None:
    keyword, _, rest = content.partition(b"\0")
    if name in (b"tEXt", b"zTXt", b"iTXt"):
        _add_text(found, name, keyword, rest)
    elif name == b"iCCP":
        found.add_block("icc", _inflated(rest[1:]))
    elif name == b"eXIf":
        found.add_block("exif", content)
    elif name == b"pHYs":
        found.add_resolution(*struct.unpack(">IIB", content))
    else:
        found.add(_name_of(name), (content,))


def of_png(stream: BinaryIO) -> Inventory:
    data, at, name = stream.read(), 8, b""
    found = Inventory(lambda: [imagecodecs.apng_decode(data)], storage={LAYOUT: data[24:26]})
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, at)
        content, at = memoryview(data)[at + 8 : at + 8 + length], at + 12 + length
        chunk = _name_of(name)
        if name in _OF_STORED_VALUES:
            found.storage[chunk] = bytes(content)
        elif name == b"PLTE" and data[25] == _PALETTE_TYPE:
            found.storage[PALETTE] = bytes(content)
        elif name not in (b"IHDR", *_CODING):
            try:
                _add_chunk(found, name, bytes(content))
            except (ValueError, IndexError, zlib.error, struct.error):  # then its bytes must come back
                found.add(chunk, (bytes(content),))
    found.add(TRAILER, data[at:])
    return found
