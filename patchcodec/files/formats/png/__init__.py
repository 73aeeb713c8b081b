"""PNG. libpng sees only the chunks that make pixels; the others are carried as they are."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import imagecodecs
import numpy as np
from zlib_ng import zlib_ng

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import samples
from patchcodec.files.formats.png import chunks, rows
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Admit, Picture, admit_whole_file, check_sides, several_pictures

_LAYOUT_CHUNKS = (b"hIST", b"iDOT", b"acTL", b"fcTL")  # these describe the coded data, which we replace
_PALETTE_TYPE = 3
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_LONGEST_SIDE = 1_000_000  # libpng's


def read(stream: BinaryIO, admit: Admit) -> Picture:
    if stream.read(16)[12:] == b"CgBI":
        raise PatchcodecError("Apple's variant of PNG for apps (CgBI) is not supported")
    stream.seek(0)
    first, width, height, depth, colour_type = struct.unpack(">12x4sIIBB", stream.read(26))
    if first != b"IHDR":
        raise DamagedError("this PNG file is damaged: it does not start with its header")
    for_pixels, metadata = _split(admit_whole_file(stream, width, height, admit))
    check_sides((width, height), "PNG", _LONGEST_SIDE)
    try:
        picture = Picture(imagecodecs.png_decode(b"".join([chunks.SIGNATURE, *for_pixels])), metadata)
    except (imagecodecs.PngError, UnicodeError) as error:  # the text of these is at times stray memory
        raise DamagedError("this PNG file is damaged: its header or pixel data is invalid") from error
    palette = next((bytes(chunk[8:-4]) for chunk in for_pixels if chunk[4:8] == b"PLTE"), b"")
    _follow_expansion(picture, depth, palette if colour_type == _PALETTE_TYPE else None)
    picture.coding = {"palette": "1"} if colour_type == _PALETTE_TYPE else {"bits": "1"} if depth == 1 else {}
    return picture


def _split(data: bytes) -> tuple[list[memoryview], Metadata]:
    """The whole chunks that make pixels, and what the rest of the file says."""
    for_pixels, others, end = [], [], len(chunks.SIGNATURE)
    for name, chunk in chunks.walk(data, end, 4):
        end += len(chunk)
        if zlib_ng.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise DamagedError(f"this PNG file is damaged: bad checksum on {name.decode('latin-1')}")
        if name == b"fdAT":
            raise several_pictures("an animation (APNG) of several frames")
        if name in chunks.FOR_PIXELS or name[:1].isupper():
            for_pixels.append(chunk)
        elif name not in _LAYOUT_CHUNKS:
            others.append((name, bytes(chunk[8:-4])))
        if name == b"IEND":
            break
    else:
        raise DamagedError("this PNG file is cut short")
    metadata = {"pngtail": data[end:]} if data[end:] else {}
    if others:
        from patchcodec.files.formats.png import blocks

        metadata |= blocks.metadata_of(others)
    return for_pixels, metadata


def _follow_expansion(picture: Picture, depth: int, palette: bytes | None) -> None:
    """Restate the two chunks that depend on the colour type, now that palette and depth are expanded."""
    metadata = picture.metadata
    if background := metadata.get("bKGD"):
        if palette is not None:
            metadata["bKGD"] = np.array(list(palette[3 * background[0] :][:3]), ">u2").tobytes()
        elif depth < 8:
            metadata["bKGD"] = min(int.from_bytes(background) * 255 // (2**depth - 1), 255).to_bytes(2)
    if bits := metadata.get("sBIT"):
        metadata["sBIT"] = bits.ljust(picture.channels, bytes([max(depth, 8)]))


def write(picture: Picture, threads: int) -> bytes:
    samples.spread_alpha(picture)
    height, width = picture.pixels.shape[:2]
    check_sides((width, height), "PNG", _LONGEST_SIDE)
    if picture.coding.keys() & {"palette", "bits"} and (narrow := _narrow(picture)):
        (first, *rest), _ = _split(narrow)
        for hint in ("bKGD", "sBIT"):  # they speak of the expanded samples
            picture.metadata.pop(hint, None)
        return _file(first, picture.metadata, rest)
    depth, colour_type = 8 * picture.pixels.itemsize, _COLOUR_TYPES[picture.channels]
    header = chunks.pack(b"IHDR", struct.pack(">IIBB3x", width, height, depth, colour_type))
    pieces = rows.data_chunks(picture.pixels, threads)
    return _file(header, picture.metadata, [*pieces, chunks.pack(b"IEND", b"")])


def _narrow(picture: Picture) -> bytes | None:
    """A bare PNG of one bit or with a palette, as the source was, if that holds the pixels exactly."""
    from patchcodec.files.formats import through_pillow

    if samples.is_bilevel(picture):
        return through_pillow.save(picture.pixels > 0, "PNG")
    image = through_pillow.exactly_paletted(picture.pixels) if "palette" in picture.coding else None
    return None if image is None else through_pillow.save(image, "PNG")


def stripped(data: bytes) -> bytes:
    from patchcodec.files.metadata import edits

    (header, *rest), metadata = _split(data)
    if background := metadata.pop("bKGD", None):  # it must follow the palette
        first = next(number for number, chunk in enumerate(rest) if chunk[4:8] == b"IDAT")
        rest.insert(first, memoryview(chunks.pack(b"bKGD", background)))
    return _file(header, edits.stripped_as_stored(metadata), rest)


def _file(header: bytes | memoryview, metadata: Metadata, after: Iterable[bytes | memoryview]) -> bytes:
    between = []
    if metadata:
        from patchcodec.files.formats.png import blocks

        between = [chunks.pack(*chunk) for chunk in blocks.take_chunks(metadata)]
    return b"".join([chunks.SIGNATURE, header, *between, *after, metadata.pop("pngtail", b"")])
