"""From a page's strips or tiles to its samples, with YCbCr turned into RGB."""

import math
import os
import struct
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files.metadata import exif
from patchcodec.files.metadata.directory import Directories, find
from patchcodec.format.tiff.strips import BYTE_CODECS

JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_ONLY_IN_LIBTIFF = {COMPRESSION[name] for name in ("OJPEG", "NEXT", "CCIRLEW", "THUNDERSCAN", "PIXARLOG")}
_LUMA_WEIGHTS, _REFERENCE_LEVELS = 529, 532
_USUAL_WEIGHTS = (299, 1000, 587, 1000, 114, 1000)
_ROWS_AT_ONCE = 64


def needs_libtiff(page: Any) -> bool:
    """libtiff reads more than tifffile does, but gives only grey or RGB of 8 bits as they are shown."""
    is_plain_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression in BYTE_CODECS
    fits = isinstance(page.bitspersample, int) and page.bitspersample <= 8 and page.samplesperpixel in (1, 3)
    return fits and (is_plain_ycbcr or page.compression in _ONLY_IN_LIBTIFF)


def is_converted(page: Any) -> bool:
    """Whether the stored samples are YCbCr. Inside a colour JPEG that is the codec's own affair."""
    is_colour_jpeg = page.compression in JPEG and page.planarconfig == 1 and not page.extrasamples
    return page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel > 2 and not is_colour_jpeg


def decoded(page: Any) -> np.ndarray:
    """The page's samples, as (separate sample, depth, row, column, interleaved sample)."""
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise PatchcodecError(f"TIFF with the compression {name} is not supported")
    photometric = page.photometric
    if page.shaped[4] == 1:  # or tifffile takes a plane's JPEG for a colour one
        page.photometric = PHOTOMETRIC.MINISBLACK
    values = page.asarray(maxworkers=1).reshape(page.shaped)
    page.photometric = photometric
    if page.compression == COMPRESSION.LERC and values.dtype.kind == "f":
        _put_back_nan(values, page)
    return values


def _put_back_nan(values: np.ndarray, page: Any) -> None:
    """LERC holds NaN in a mask, which tifffile ignores."""
    for data, number in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        if data and (is_valid := imagecodecs.lerc_decode(data, masks=True)[1]) is not None:
            _, (plane, _, top, left, _), _ = page.decode(None, number)
            part = values[plane, 0, top : top + is_valid.shape[0], left : left + is_valid.shape[1]]
            part[~is_valid[: part.shape[0], : part.shape[1]]] = np.nan


def samples_of(page: Any, stream: BinaryIO) -> np.ndarray:
    """Of shape (H, W, C)."""
    check_extent(page, stream.seek(0, os.SEEK_END))
    if needs_libtiff(page):
        return _through_libtiff(page, stream)[..., : 3 if page.colormap is not None else page.samplesperpixel]
    values = np.moveaxis(decoded(page)[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if is_converted(page) and values.dtype.kind == "u":
        _ycbcr_to_rgb(values[..., :3], page)
    return values.astype(np.uint8) if values.dtype == bool else values


def check_extent(page: Any, length: int) -> None:
    if page.is_tiled and page.tilewidth * page.tilelength > max(page.size, 2**24):
        raise DamagedError("this TIFF file is damaged: its tiles are far larger than its picture")
    spans = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    if len(spans) < math.prod(page.chunked) or any(at + size > length for at, size in spans):
        raise DamagedError("this TIFF file is cut short")


def _through_libtiff(page: Any, stream: BinaryIO) -> np.ndarray:
    stream.seek(0)
    data = bytearray(stream.read())
    if page.compression in BYTE_CODECS:  # libtiff would go on past a damaged strip without a word
        for at, size in zip(page.dataoffsets, page.databytecounts, strict=True):
            if size and page.fillorder == 1:
                TIFF.DECOMPRESSORS[page.compression](bytes(data[at : at + size]))
    # libtiff is to see this page as the first, and not to flip it.
    pointer = struct.pack(page.parent.tiff.offsetformat, page.offset)
    data[len(pointer) : 2 * len(pointer)] = pointer
    own = Directories(stream, start=page.offset)
    exif.set_integer(data, find(own.fields, exif.ORIENTATION), 1, own.order)
    return imagecodecs.tiff_decode(data, asrgb=True)


def _ycbcr_to_rgb(values: np.ndarray, page: Any) -> None:
    """In place, by section 21 of TIFF 6.0, for the depths and codecs that libtiff does not convert."""
    white = 2**page.bitspersample - 1
    red, green, blue = _fractions(page.tags.valueof(_LUMA_WEIGHTS, _USUAL_WEIGHTS))
    middle = (white + 1) // 2
    levels = np.array([0, white, middle, white, middle, white], float)
    if _REFERENCE_LEVELS in page.tags:
        stated = _fractions(page.tags.valueof(_REFERENCE_LEVELS))
        if white == 255 or stated.max() > 255:
            levels = stated
        elif stated[0]:  # writers state the levels of 8 bits at any depth; these are video's
            levels = stated * (white + 1) / 256
    gains = np.array([white, middle - 1, middle - 1]) / (levels[1::2] - levels[::2])
    from_blue, from_red = 2 - 2 * blue, 2 - 2 * red
    mix = [[1, 1, 1], [0, -from_blue * blue / green, from_blue], [from_red, -from_red * red / green, 0]]
    for top in range(0, len(values), _ROWS_AT_ONCE):
        part = values[top : top + _ROWS_AT_ONCE]
        part[...] = np.rint((part - levels[::2]) * gains @ mix).clip(0, white)


def _fractions(numbers: tuple[int, ...]) -> np.ndarray:
    return np.divide(numbers[::2], numbers[1::2])
