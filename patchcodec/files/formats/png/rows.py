"""A PNG's pixel data, made in strips so that threads can share the work. The bytes do not depend on them."""

import zlib
from types import ModuleType
from typing import NamedTuple

import imagecodecs
import numpy as np
from zlib_ng import zlib_ng

from patchcodec.files import samples
from patchcodec.files.formats.png import chunks
from patchcodec.threads import run_jobs

_STRIP_BYTES = 2**20
_TRIAL_BANDS, _BAND_ROWS = 8, 3  # at most so many rows are coded in each way
_TRIAL_SHARE = 24  # and one row in so many
_SURELY_SMALLER = 0.975  # for all the error of so small a trial
_WORTH_THE_TIME = 1.04  # a slower way has to save so much
_ZLIB_HEADER, _EMPTY_LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_MODULUS = 65521


class _Way(NamedTuple):
    filters: int
    library: ModuleType
    level: int
    strategy: int


# The quickest first. In photos, repeated strings are chance and cost more than they save; in text and
# drawings they are real. Only the old zlib finds those of three bytes, as grey pictures in RGB have them.
_WAYS = [
    _Way(imagecodecs.PNG.FILTER.PAETH, zlib_ng, 1, zlib.Z_RLE),
    _Way(imagecodecs.PNG.FILTER.ALL, zlib_ng, 3, zlib.Z_DEFAULT_STRATEGY),
    _Way(imagecodecs.PNG.FILTER.ALL, zlib, 2, zlib.Z_DEFAULT_STRATEGY),
]


class _Strip(NamedTuple):
    chunk: bytes
    length: int  # of the filtered rows
    adler: int  # their checksum


def data_chunks(pixels: np.ndarray, threads: int) -> list[bytes]:
    """The zlib stream of the filtered rows, with a chunk for each strip and one for its end."""
    height = len(pixels)
    count = min(-(-pixels.nbytes // _STRIP_BYTES), height)
    spans = [range(height * n // count, height * (n + 1) // count) for n in range(count)]
    way = _way_for(pixels, threads)
    strips = run_jobs(lambda rows: _strip(pixels, rows, way), spans, threads)
    end = chunks.pack(b"IDAT", _EMPTY_LAST_BLOCK + _joint_adler(strips).to_bytes(4))
    return [*(strip.chunk for strip in strips), end]


def _way_for(pixels: np.ndarray, threads: int) -> _Way:
    """The quickest way that is nearly the best on a few rows, and no worse than libpng's own, the last."""
    count = min(len(pixels) // (_TRIAL_SHARE * _BAND_ROWS), _TRIAL_BANDS)
    if count < 2:
        return _WAYS[-1]
    bands = [
        range(len(pixels))[(2 * n + 1) * len(pixels) // (2 * count) :][:_BAND_ROWS] for n in range(count)
    ]
    ways = _WAYS if pixels.dtype == np.uint8 else _WAYS[1:]  # Paeth suits noisy low bytes badly
    sizes = run_jobs(lambda way: sum(len(_strip(pixels, band, way).chunk) for band in bands), ways, threads)
    most = min(sizes[-1] * _SURELY_SMALLER, min(sizes) * _WORTH_THE_TIME)
    return next((way for way, size in zip(ways, sizes, strict=True) if size <= most), _WAYS[-1])


def _strip(pixels: np.ndarray, rows: range, way: _Way) -> _Strip:
    """Whole deflate blocks, none marked as the last, which any others may follow."""
    filtered = _filtered(pixels, rows, way.filters)
    packer = way.library.compressobj(way.level, wbits=-zlib.MAX_WBITS, memLevel=9, strategy=way.strategy)
    start = b"" if rows.start else _ZLIB_HEADER
    blocks = b"".join([start, packer.compress(filtered), packer.flush(zlib.Z_SYNC_FLUSH)])
    return _Strip(chunks.pack(b"IDAT", blocks), len(filtered), zlib_ng.adler32(filtered))


def _filtered(pixels: np.ndarray, rows: range, filters: int) -> memoryview:
    """libpng filters the rows, under the one above them, into a PNG that it does not compress."""
    part = samples.packed(pixels[max(rows.start - 1, 0) : rows.stop])
    row_bytes = 1 + part[0].nbytes
    room = 2 * len(part) * row_bytes + 1024  # its own guess is too small for narrow pictures
    file = memoryview(imagecodecs.png_encode(part, 0, filter=filters, out=room))
    contents = (chunk[8:-4] for name, chunk in chunks.walk(file, len(chunks.SIGNATURE), 4) if name == b"IDAT")
    stream = zlib_ng.decompress(b"".join(contents), bufsize=len(part) * row_bytes)
    return memoryview(stream)[-len(rows) * row_bytes :]


def _joint_adler(strips: list[_Strip]) -> int:
    """Adler-32 is the sum of the bytes plus one, and the sum of all those running sums."""
    total, sums = 1, 0
    for strip in strips:
        sums += (strip.adler >> 16) + (total - 1) * strip.length
        total += (strip.adler & 0xFFFF) - 1
    return sums % _ADLER_MODULUS << 16 | total % _ADLER_MODULUS
