"""JPEG XL. imagecodecs codes the pixels, but tells nothing else of a file, so its header is read here."""

import io
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files import samples
from patchcodec.files.formats import heif, jpeg, quality
from patchcodec.files.metadata import Metadata, edits, resolution
from patchcodec.files.picture import Admit, Picture, admit_whole_file, several_pictures
from patchcodec.format.kept import Bits, size_in
from patchcodec.limits import MAX_METADATA_BYTES

BLOCKS = {b"Exif": "exif", b"xml ": "xmp"}
_SIGNATURE = b"\xff\x0a"
_CONTAINER = b"\0\0\0\x0cJXL \r\n\x87\n\0\0\0\x14ftypjxl \0\0\0\0jxl "
_CODING = (b"JXL ", b"ftyp", b"jxll", b"jxli", b"jxlc", b"jxlp")
_JPEG_DATA = b"jbrd"
_EFFORT = 3  # libjxl's; higher ones take many times as long
_GREY, _D65, _SRGB_PRIMARIES, _LINEAR, _SRGB_TRANSFER = 1, 1, 1, 8, 13
_CODE_POINTS = {1: 1, 9: 9, 11: 12}  # of the primaries that it names, with a white of D65

# Each whole number of the header has four spellings: a least value, and the bits that are added to it.
_ENUM = (0, 0), (1, 0), (2, 4), (18, 6)
_DEPTH = (8, 0), (10, 0), (12, 0), (1, 6)
_COUNT = (0, 0), (1, 0), (2, 4), (1, 12)


class Header(NamedTuple):
    width: int
    height: int
    orientation: int = 1
    depth: int = 8
    is_xyb: bool = True  # as lossy files are
    colours: bytes | None = b""  # as PNG's cICP; empty for sRGB, and None for what only a profile can say
    peculiarities: tuple[str, ...] = ()


def _colours(bits: Bits) -> bytes | None:
    if bits.take(1):
        return b""
    has_profile, space = bits.take(1), bits.number(_ENUM)
    if has_profile or bits.number(_ENUM) != _D65:
        return None
    primaries = _CODE_POINTS.get(_SRGB_PRIMARIES if space == _GREY else bits.number(_ENUM))
    if primaries is None or bits.take(1):  # a gamma
        return None
    transfer = bits.number(_ENUM)
    is_srgb = (primaries, transfer) == (_SRGB_PRIMARIES, _SRGB_TRANSFER)
    return b"" if is_srgb else bytes([primaries, transfer, 0, 1])


def _depth(bits: Bits) -> int:
    if bits.take(1):
        raise PatchcodecError("JPEG XL with float samples is not supported")
    return bits.number(_DEPTH)


def header_of(codestream: bytes) -> Header:
    """By ISO/IEC 18181-1, up to the colour encoding."""
    bits, orientation, odd = Bits(codestream[len(_SIGNATURE) : 256]), 1, []
    width, height = size_in(bits)
    if bits.take(1):
        return Header(width, height)
    if bits.take(1):
        orientation = bits.take(3) + 1
        if bits.take(1):
            odd.append(f"its size for display, {size_in(bits)}")
        if bits.take(1):
            raise PatchcodecError("JPEG XL with a preview frame is not supported")
        if bits.take(1):
            raise several_pictures("a JPEG XL animation")
    depth, _ = _depth(bits), bits.take(1)
    extras = bits.number(_COUNT)
    if extras and not bits.take(1):
        kind, _, shift, name = bits.number(_ENUM), _depth(bits), bits.take(2), bits.take(2)
        extras += kind or shift or name or bits.take(1)
    if extras > 1:
        raise PatchcodecError("JPEG XL with channels other than colour and straight alpha is not supported")
    is_xyb, colours = bool(bits.take(1)), _colours(bits)
    odd += ["its orientation"] if orientation != 1 else []
    odd += [f"its depth of {depth} bits"] if depth not in (8, 16) else []
    return Header(width, height, orientation, depth, is_xyb, colours, tuple(odd))


def split(data: bytes) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """The start of the codestream, and the boxes that hold anything else, unpacked."""
    if data.startswith(_SIGNATURE):
        return data, []
    start, others = b"", []
    for name, content in heif.boxes_in(memoryview(data)):
        if name in (b"jxlc", b"jxlp"):
            start += content[4 if name == b"jxlp" else 0 :][:256]
        elif name == b"brob":
            room = min(1000 * len(content) + 2**20, MAX_METADATA_BYTES)
            others.append(
                (bytes(content[:4]), bytes(imagecodecs.brotli_decode(bytes(content[4:]), out=room)))
            )
        elif name not in _CODING:
            others.append((name, bytes(content)))
    return start, others


def block_in(box: bytes, content: bytes) -> bytes:
    return content[4 + int.from_bytes(content[:4]) :] if box == b"Exif" else content


def read(stream: BinaryIO, admit: Admit) -> Picture:
    header = header_of(split(stream.read(MAX_METADATA_BYTES))[0])
    data = admit_whole_file(stream, header.width, header.height, admit)
    boxes = dict(split(data)[1])
    if _JPEG_DATA in boxes:
        picture = jpeg.read(io.BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)), admit)
        picture.coding = quality.rate(len(data), picture.pixels, picture.metadata)
        return picture
    picture = samples.with_white_level(
        imagecodecs.jpegxl_decode(data, keeporientation=True, numthreads=1), 2**header.depth - 1
    )
    picture.metadata |= {name: block_in(box, boxes.get(box, b"")) for box, name in BLOCKS.items()}
    edits.set_orientation(picture.metadata, header.orientation)  # it outranks that of EXIF
    if header.colours is not None:
        picture.metadata["cICP"] = header.colours
    elif header.is_xyb:  # libjxl then gives linear light with the primaries of sRGB
        picture.metadata["cICP"] = bytes([_SRGB_PRIMARIES, _LINEAR, 0, 1])
    else:
        picture.notes.append("its colour profile cannot be read, so its colours may look wrong")
    if header.is_xyb:
        picture.coding = quality.rate(len(data), picture.pixels, picture.metadata)
    return picture


def _box(name: bytes, content: bytes) -> bytes:
    return (8 + len(content)).to_bytes(4) + name + content


def stripped(data: bytes) -> bytes:
    if data.startswith(_SIGNATURE):
        return data
    return b"".join(
        _box(name, bytes(body)) for name, body in heif.boxes_in(memoryview(data)) if name in _CODING
    )


def _with_boxes(coded: bytes, metadata: Metadata) -> bytes:
    resolution.move_into_exif(metadata)
    boxes = [
        _box(box, bytes(4 if box == b"Exif" else 0) + metadata.pop(name))
        for box, name in BLOCKS.items()
        if metadata.get(name)
    ]
    if boxes and coded.startswith(_SIGNATURE):
        coded = _CONTAINER + _box(b"jxlc", coded)
    return coded + b"".join(boxes)


def write(picture: Picture, threads: int) -> bytes:
    """It is lossless, unless a quality is given or the source was lossy."""
    samples.to_srgb(picture, "JPEG XL")

    def encode(pixels: np.ndarray, level: int | None) -> bytes:
        options: dict[str, Any] = {
            "lossless": level is None,
            "effort": _EFFORT,
            "planar": False,
            "numthreads": threads,
        }
        return bytes(imagecodecs.jpegxl_encode(np.ascontiguousarray(pixels), level, **options))

    is_lossy = picture.coding.keys() & {"quality", "rate"}
    level = min(quality.chosen(picture, encode), 99) if is_lossy else None
    return _with_boxes(encode(picture.pixels, level), picture.metadata)
