"""GIF."""

from collections.abc import Iterator
from typing import BinaryIO

from PIL.GifImagePlugin import GifImageFile

from patchcodec.files import samples
from patchcodec.files.formats import through_pillow
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Admit, Picture, admit_whole_file, check_sides, several_pictures

CONTROL, COMMENT, IMAGE, END = b"!\xf9", b"!\xfe", b",", b";"  # how blocks begin
_XMP, _ICC = b"!\xff\x0bXMP DataXMP", b"!\xff\x0bICCRGBG1012"  # extensions that Pillow passes over
_XMP_END = b"\1" + bytes(range(255, -1, -1))  # XMP is not cut into blocks; this ramp leads readers past it
_LONGEST_SIDE = 65535


def read(stream: BinaryIO, admit: Admit) -> Picture:
    image = GifImageFile(stream)
    data = admit_whole_file(stream, *image.size, admit)
    if image.is_animated:
        raise several_pictures("a GIF animation of several frames")
    metadata = through_pillow.blocks_of(image.info) | _extensions(data)
    image.info["icc_profile"] = metadata["icc"]
    return Picture(samples.pixels_of(image), metadata)


def end_of_table(data: bytes, flags_at: int, start: int) -> int:
    """Of the palette that may begin at `start`."""
    return start + (6 << (data[flags_at] & 7) if data[flags_at] & 0x80 else 0)


def blocks_in(data: bytes) -> Iterator[bytes]:
    """What follows the header and its palette. The last block is the end, with all that comes after it."""
    at = end_of_table(data, 10, 13)
    while data[at : at + 1] in (b"!", IMAGE):
        start, at = at, end_of_table(data, at + 9, at + 10) + 1 if data.startswith(IMAGE, at) else at + 2
        while at < len(data) and data[at]:
            at += 1 + data[at]
        at += 1
        yield data[start:at]
    if data[at:]:
        yield data[at:]


def stripped(data: bytes) -> bytes:
    for_look = (block for block in blocks_in(data) if block.startswith((CONTROL, IMAGE, _ICC)))
    return b"".join([data[: end_of_table(data, 10, 13)], *for_look, END])


def _extensions(data: bytes) -> Metadata:
    xmp, ramp, _ = data.partition(_XMP)[2].partition(_XMP_END)
    blocks, at, pieces = data.partition(_ICC)[2], 0, []
    while at < len(blocks) and blocks[at]:
        pieces.append(blocks[at + 1 : at + 1 + blocks[at]])
        at += 1 + blocks[at]
    return {"xmp": xmp if ramp else b"", "icc": b"".join(pieces)}


def write(picture: Picture, threads: int) -> bytes:
    check_sides(picture.pixels.shape[:2], "GIF", _LONGEST_SIDE)
    samples.to_eight_bits(picture, "GIF")
    metadata, extensions = picture.metadata, b""
    if profile := metadata.pop("icc", None):
        pieces = (profile[at : at + 255] for at in range(0, len(profile), 255))
        extensions += _ICC + b"".join(bytes([len(piece)]) + piece for piece in pieces) + b"\0"
    if xmp := metadata.pop("xmp", None):
        extensions += _XMP + xmp.replace(b"\0", b"") + _XMP_END + b"\0"
    image = through_pillow.paletted(picture.pixels)
    data = through_pillow.save(image, "GIF", comment=metadata.pop("comment", b""))
    return b"GIF89a" + data[6:-1] + extensions + data[-1:]
