"""BMP. Pillow reads those without alpha; it would drop the alpha of most others."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from patchcodec.files import samples
from patchcodec.files.formats import through_pillow
from patchcodec.files.metadata import Metadata, resolution
from patchcodec.files.picture import Admit, Picture, admit_whole_file

_FILE_HEADER_BYTES = 14
# The sizes of the headers that brought these.
_WITH_RESOLUTION, _WITH_ALPHA_MASK, _WITH_PROFILE = 40, 56, 124
_EMBEDDED_PROFILE = b"DEBM"
_PLAIN, _BIT_FIELDS = 0, 3
_PLAIN_MASKS = 0xFF0000, 0xFF00, 0xFF, 0xFF000000
_CODINGS = {"1": {"bits": "1"}, "P": {"palette": "1"}}  # by Pillow's mode


class Layout(NamedTuple):
    header_bytes: int
    width: int
    height: int  # negative if the first row is the top one
    bits: int
    coding: int
    start: int  # of the pixels
    end: int
    profile: slice

    @property
    def is_run_length_coded(self) -> bool:
        return self.coding not in (_PLAIN, _BIT_FIELDS)

    @property
    def has_masks(self) -> bool:
        return self.coding == _BIT_FIELDS


def layout_of(data: bytes) -> Layout:
    """From the start of a file."""
    head = data[: _FILE_HEADER_BYTES + _WITH_PROFILE].ljust(_FILE_HEADER_BYTES + _WITH_PROFILE, b"\0")
    start, header_bytes, width, height, bits, coding, size = struct.unpack_from("<10xIIii2xHII", head)
    if header_bytes < _WITH_RESOLUTION:
        (width, height, bits), coding = struct.unpack_from("<18xHH2xH", head), _PLAIN
    if coding in (_PLAIN, _BIT_FIELDS):
        size = (width * bits + 31) // 32 * 4 * abs(height)
    at, length, header = 0, 0, head[_FILE_HEADER_BYTES:]
    if header_bytes >= _WITH_PROFILE and header[56:60] == _EMBEDDED_PROFILE:
        at, length = struct.unpack_from("<II", header, 112)
    profile = slice(_FILE_HEADER_BYTES + at, _FILE_HEADER_BYTES + at + length)
    return Layout(
        header_bytes, width, height, bits, coding, start, start + size if size else len(data), profile
    )


def stripped(data: bytes) -> bytes:
    layout = layout_of(data)
    return data[:6] + bytes(4) + data[10 : max(layout.end, layout.profile.stop)]


def read(stream: BinaryIO, admit: Admit) -> Picture:
    head = stream.read(_FILE_HEADER_BYTES + _WITH_PROFILE).ljust(_FILE_HEADER_BYTES + _WITH_PROFILE, b"\0")
    header_bytes, width, height, bits, coding, start, _, profile = layout_of(head)
    x, y, *masks = struct.unpack_from("<38xii8x4I", head)
    is_plain_32 = header_bytes >= _WITH_RESOLUTION and (bits, coding) == (32, _PLAIN)
    states_alpha = (
        header_bytes >= _WITH_ALPHA_MASK and coding == _BIT_FIELDS and bits in (16, 32) and masks[3]
    )
    stream.seek(0)
    image = None if is_plain_32 or states_alpha else BmpImageFile(stream)
    across, down = image.size if image else (abs(width), abs(height))
    data = admit_whole_file(stream, across, down, admit)
    metadata: Metadata = resolution.entry(x, y, "m") if header_bytes >= _WITH_RESOLUTION else {}
    metadata["icc"] = data[profile]
    if image:
        image.info["icc_profile"] = metadata.get("icc")
        return Picture(samples.pixels_of(image), metadata, coding=_CODINGS.get(image.mode, {}).copy())
    row_bytes = (width * bits + 31) // 32 * 4
    words = np.ndarray((down, width), f"<u{bits // 8}", data, start, (row_bytes, bits // 8))
    pixels = _channels(words[:: -1 if height > 0 else 1], masks if states_alpha else list(_PLAIN_MASKS))
    # Officially a plain pixel's fourth byte is padding, all 0 or all 255. Many programs keep alpha there.
    is_padding = is_plain_32 and (pixels[..., 3].max() == 0 or pixels[..., 3].min() == 255)
    return Picture(pixels[..., :3] if is_padding else pixels, metadata, is_alpha_guessed=is_plain_32)


def _channels(words: np.ndarray, masks: list[int]) -> np.ndarray:
    """The bits under each mask, spread over the whole range."""
    shifts = [(mask & -mask).bit_length() - 1 for mask in masks]
    whites = [mask >> shift for mask, shift in zip(masks, shifts, strict=True)]
    white = 255 if max(whites) < 256 else 65535
    return np.dstack(
        [
            samples.rescale((words >> shift & top).astype(np.uint16), top, white)
            for shift, top in zip(shifts, whites, strict=True)
        ]
    )


def write(picture: Picture, threads: int) -> bytes:
    samples.to_eight_bits(picture, "BMP")
    if picture.has_alpha:
        samples.grey_to_colour(picture, "BMP")
    image = Image.fromarray(np.ascontiguousarray(picture.pixels))
    if samples.is_bilevel(picture):
        image = image.convert("1")
    elif "palette" in picture.coding and picture.channels == 3:
        image = through_pillow.paletted(picture.pixels)
    stated = resolution.stated(picture.metadata)
    if not stated or stated.unit == "-":
        return through_pillow.save(image, "BMP", dpi=(0, 0))
    picture.metadata.pop("res", None)
    return through_pillow.save(image, "BMP", dpi=tuple(map(float, stated.per("in")[:2])))
