"""WebP. Pillow would stop short of the format's largest pictures, so imagecodecs reads it."""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.files import samples
from patchcodec.files.formats import quality, through_pillow
from patchcodec.files.metadata import Metadata, edits, exif, resolution
from patchcodec.files.picture import Admit, Picture, admit_whole_file, check_sides, several_pictures

_BLOCKS = {b"ICCP": "icc", b"EXIF": "exif", b"XMP ": "xmp"}
_FOR_LOOK = (b"VP8X", b"ICCP", b"ALPH", b"VP8 ", b"VP8L", b"ANIM", b"ANMF")
_HAS_XMP, _HAS_EXIF = 4, 8
_LONGEST_SIDE = 16383
_LOSSLESS_EFFORT = 80  # what the quality means there


def _size(head: bytes) -> tuple[int, int]:
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    at, end = 12, 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise DamagedError("this WebP file is cut short")
    while at + 8 <= end:
        name, size = struct.unpack_from("<4sI", data, at)
        yield name, memoryview(data)[at + 8 : at + 8 + size]
        at += 8 + size + size % 2


def read(stream: BinaryIO, admit: Admit) -> Picture:
    data = admit_whole_file(stream, *_size(stream.read(30)), admit)
    chunks = list(_chunks(data))
    if sum(name == b"ANMF" for name, _ in chunks) > 1:
        raise several_pictures("a WebP animation of several frames")
    picture = Picture(imagecodecs.webp_decode(data), _metadata(chunks))
    is_lossless = any(name == b"VP8L" for name, _ in chunks)
    picture.coding = (
        {"lossless": "1"} if is_lossless else quality.rate(len(data), picture.pixels, picture.metadata)
    )
    return picture


def _metadata(chunks: list[tuple[bytes, memoryview]]) -> Metadata:
    metadata = {_BLOCKS[name]: bytes(content) for name, content in chunks if name in _BLOCKS}
    return metadata | {"exif": exif.without_prefix(metadata.get("exif", b""))}


def stripped(data: bytes) -> bytes:
    chunks = list(_chunks(data))
    kept: list[tuple[bytes, bytes | memoryview]] = [chunk for chunk in chunks if chunk[0] in _FOR_LOOK]
    name, header = kept[0]
    if name == b"VP8X":  # without this header, a file has no metadata
        look = edits.stripped_as_stored(_metadata(chunks))
        resolution.move_into_exif(look)
        kept += [(b"EXIF", look["exif"])] if "exif" in look else []
        flags = header[0] & ~(_HAS_EXIF | _HAS_XMP) | _HAS_EXIF * ("exif" in look)
        kept[0] = name, bytes([flags]) + header[1:]
    body = b"".join(struct.pack("<4sI", name, len(part)) + part + bytes(len(part) % 2) for name, part in kept)
    return struct.pack("<4sI4s", b"RIFF", 4 + len(body), b"WEBP") + body


def write(picture: Picture, threads: int) -> bytes:
    check_sides(picture.pixels.shape[:2], "WebP", _LONGEST_SIDE)
    samples.to_eight_bits(picture, "WebP")
    samples.grey_to_colour(picture, "WebP")

    def encode(pixels: np.ndarray, level: int, **options: Any) -> bytes:
        return through_pillow.save(pixels, "WebP", quality=level, exact=True, **options)

    blocks = through_pillow.take_blocks(picture.metadata)
    if "lossless" in picture.coding and "quality" not in picture.coding:
        return encode(picture.pixels, _LOSSLESS_EFFORT, lossless=True, **blocks)
    return encode(picture.pixels, quality.chosen(picture, encode), **blocks)
