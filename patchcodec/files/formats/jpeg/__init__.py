"""JPEG, with all its segments and whatever follows its end."""

import io
import struct
from typing import BinaryIO

import imagecodecs
import numpy as np

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import samples
from patchcodec.files.formats.jpeg import blocks, scans, tables
from patchcodec.files.metadata import Metadata, attachments, edits, resolution
from patchcodec.files.metadata.segments import APP0, APP14, END, FRAMES, Segment, pack, segments
from patchcodec.files.picture import Admit, Picture, admit_whole_file, check_sides
from patchcodec.limits import MAX_METADATA_BYTES

_LONGEST_SIDE = 65500
_OTHER_FRAMES = dict.fromkeys([0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF], "hierarchical JPEG")
_OTHER_FRAMES |= {0xCB: "lossless JPEG with arithmetic coding", 0xF7: "JPEG-LS"}
_ADOBE_BYTES = 12


def _frame(stream: BinaryIO) -> tuple[int, int, int, int]:
    """Depth, height, width and channels, found without reading much beyond the frame header."""
    size = 2**16
    while size <= MAX_METADATA_BYTES:
        stream.seek(0)
        head = stream.read(size)
        for segment in segments(head):
            if segment.marker in _OTHER_FRAMES:
                raise PatchcodecError(f"{_OTHER_FRAMES[segment.marker]} is not supported")
            if segment.marker in FRAMES and len(segment.payload) > 5:
                return struct.unpack_from(">BHHB", segment.payload)
        if len(head) < size:
            break
        size *= 8
    raise DamagedError("this JPEG file is damaged or cut short: it has no picture")


def read(stream: BinaryIO, admit: Admit) -> Picture:
    depth, height, width, channels = _frame(stream)
    data = admit_whole_file(stream, width, height, admit)
    check_sides((width, height), "JPEG", _LONGEST_SIDE)
    if channels not in (1, 3) and (channels, depth) != (4, 8):
        raise PatchcodecError(f"JPEG with {channels} channels of {depth} bits is not supported")
    if not height:
        raise PatchcodecError("JPEG that states its height only at its end (DNL) is not supported")
    coded = scans.coded_picture(data)
    # Decoders get no metadata, as they would give up over faults there that do not concern the pixels.
    plain = b"\xff\xd8" + _colour_space(coded.found) + coded.body
    pixels = _cmyk(plain) if channels == 4 else imagecodecs.jpeg8_decode(plain)
    picture = _picture(pixels, depth, blocks.metadata_of(data, coded.found, coded.end))
    picture.coding = tables.coding_of(coded.found) | ({"bits": str(depth)} if depth > 8 else {})
    picture.damage += attachments.notes_on_damage(data, coded.found, coded.end)
    if coded.unread:
        picture.damage.append(f"its coded picture has {coded.unread} stray bytes; look at it for damage")
    return picture


def outline(stream: BinaryIO) -> Picture:
    """As `read`, with blank pixels that take no memory."""
    depth, height, width, channels = _frame(stream)
    stream.seek(0)
    data = stream.read()
    found = list(segments(data))
    metadata = blocks.metadata_of(data, found, found[-1].at if found[-1].marker == END else len(data))
    picture = _picture(np.zeros((1, 1, channels), np.uint8 if depth <= 8 else np.uint16), depth, metadata)
    picture.pixels = np.broadcast_to(picture.pixels, (height, width, picture.channels))
    return picture


def _picture(pixels: np.ndarray, depth: int, metadata: Metadata) -> Picture:
    picture = samples.with_white_level(pixels, 2**depth - 1)
    picture.metadata |= metadata
    if picture.channels == 4:
        samples.convert_cmyk(picture)
    return picture


def _cmyk(data: bytes) -> np.ndarray:
    from PIL.JpegImagePlugin import JpegImageFile  # slower, but it knows the conventions

    return np.asarray(JpegImageFile(io.BytesIO(data)))


def _has_jfif(found: list[Segment]) -> bool:
    return any(segment.marker == APP0 and segment.payload.startswith(b"JFIF\0") for segment in found)


def _colour_space(found: list[Segment], metadata: Metadata | None = None) -> bytes:
    """The two segments that tell YCbCr from RGB. JFIF also takes the resolution out of `metadata`."""
    adobe = (s.payload[:_ADOBE_BYTES] for s in found if s.marker == APP14 and s.payload.startswith(b"Adobe"))
    jfif = blocks.take_jfif(metadata or {}) if _has_jfif(found) else b""
    return jfif + b"".join(pack(APP14, payload) for payload in adobe)


def stripped(data: bytes) -> bytes:
    coded = scans.coded_picture(data)
    metadata = edits.stripped_as_stored(blocks.metadata_of(data, coded.found, coded.end))
    first = _colour_space(coded.found, metadata)
    resolution.move_into_exif(metadata)
    return blocks.around(metadata, coded.body, first)


def write(picture: Picture, threads: int) -> bytes:
    from patchcodec.files.formats import quality, through_pillow

    coding = picture.coding
    depth = int(coding.get("bits", 8)) if picture.pixels.dtype == np.uint16 else 8
    is_lossless = "lossless" in coding and "quality" not in coding
    if depth == 8 or not (is_lossless or depth == 12):
        depth = 8
        samples.to_eight_bits(picture, "JPEG")
    samples.flatten(picture, "JPEG")
    edits.turn_back(picture)
    check_sides(picture.pixels.shape[:2], "JPEG", _LONGEST_SIDE)
    level = int(coding.get("quality", quality.USUAL))
    if depth > 8 or is_lossless:
        pixels = samples.packed(
            np.minimum(picture.pixels, min(samples.take_white_level(picture), 2**depth - 1))
        )
        plain = bytes(imagecodecs.jpeg8_encode(pixels, level, lossless=is_lossless, bitspersample=depth))
    else:
        options = {"quality": level} | tables.pillow_options(coding)
        plain = through_pillow.save(picture.pixels, "JPEG", **options)
    found = list(segments(plain))
    first = _colour_space(found, picture.metadata)
    resolution.move_into_exif(picture.metadata)
    return blocks.around(picture.metadata, plain[next(s.at for s in found if not s.is_metadata) - 4 :], first)
