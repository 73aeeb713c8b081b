"""Filling a template whose pages are compressed or tiled: only their strips are coded anew."""

import bisect
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TIFF

from patchcodec.errors import DamagedError
from patchcodec.format.tiff.packing import DAMAGED, trusting
from patchcodec.format.tiff.pages import cut_into_pages
from patchcodec.format.tiff.template import Extent, write_gaps

BYTE_CODECS = {
    COMPRESSION[name] for name in ("NONE", "LZW", "PACKBITS", "ADOBE_DEFLATE", "DEFLATE", "LZMA", "ZSTD")
}
# Without these, tifffile takes some makers' files for what it expects, and not for what they state.
AS_STATED: dict[str, Any] = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False, "is_ome": False}
_COMPRESSION, _PHOTOMETRIC, _FILL_ORDER, _PREDICTOR, _SUBSAMPLING = 259, 262, 266, 317, 530
_PLACES = {False: (273, 279), True: (324, 325)}  # the offsets and lengths of strips, and of tiles


class _Space:
    """Room for new strips: where the old ones lay or, failing that, at the end of the file."""

    def __init__(self, end: int) -> None:
        self._end = end
        self._at = self._room = 0  # what is left of the old strips that lay in a row
        self._left: list[tuple[int, int]] = []  # what was left of earlier rows, as length and offset

    def exchange(self, old: Extent, length: int) -> int:
        """The offset for a strip of this length."""
        if old[0] != self._at + self._room:
            bisect.insort(self._left, (self._room, self._at))
            self._at, self._room = old[0], 0
        self._room += old[1]
        if length <= self._room:
            self._at, self._room = self._at + length, self._room - length
            return self._at - length
        if (found := bisect.bisect_left(self._left, (length, 0))) < len(self._left):
            return self._left.pop(found)[1]
        return self.append(length)

    def append(self, length: int) -> int:
        self._end += length
        return self._end - length

    def grow_to(self, end: int) -> None:
        self._end = max(self._end, end)


def _strips(page: Any, samples: np.ndarray) -> Iterator[np.ndarray]:
    """In the file's order, as (row, column, sample). Tiles at the edges are padded."""
    down, across = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )
    corners = list(itertools.product(range(0, page.imagelength, down), range(0, page.imagewidth, across)))
    for plane, (top, left) in itertools.product(samples[:, 0], corners):
        strip = plane[top : top + down, left : left + across]
        if page.is_tiled and strip.shape[:2] != (down, across):
            strip = np.pad(strip, [(0, down - len(strip)), (0, across - strip.shape[1]), (0, 0)])
        yield np.ascontiguousarray(strip)


def _rows_of_bytes(strip: np.ndarray, bits: int, predictor: int, order: Any) -> np.ndarray:
    if bits != 8 * strip.itemsize:
        wide = strip.astype(f">u{strip.itemsize}")[..., None].view(np.uint8)
        return np.packbits(np.unpackbits(wide, axis=-1)[..., -bits:].reshape(len(strip), -1), axis=1)
    if predictor == PREDICTOR.HORIZONTAL:
        strip = np.diff(whole := strip.view(f"u{strip.itemsize}"), axis=1, prepend=0 * whole[:, :1])
    if predictor == PREDICTOR.FLOATINGPOINT:  # it gives bytes, which have no order
        strip = TIFF.PREDICTORS[predictor](strip, axis=-2)
    else:
        strip = strip.astype(strip.dtype.newbyteorder(order))
    return strip.reshape(len(strip), -1).view(np.uint8)


def _coding(page: Any) -> dict[int, Any]:
    """The fields that say how the new strips are coded: as the old ones were, if that loses nothing."""
    is_plain = page.compression in BYTE_CODECS
    is_predicted = is_plain and page.predictor <= PREDICTOR.FLOATINGPOINT
    is_rgb = page.photometric == PHOTOMETRIC.YCBCR and not is_plain  # JPEG's decoder has converted it
    return {
        _COMPRESSION: page.compression if is_plain else COMPRESSION.ADOBE_DEFLATE,
        _PREDICTOR: page.predictor if is_predicted and page.bitspersample % 8 == 0 else PREDICTOR.NONE,
        _PHOTOMETRIC: PHOTOMETRIC.RGB if is_rgb else page.photometric,
        _FILL_ORDER: 1,
        _SUBSAMPLING: (1, 1),
    }


def _write_page(page: Any, samples: np.ndarray, out: BinaryIO, space: _Space) -> None:
    fields, offsets, lengths = _coding(page), [], []
    compress = TIFF.COMPRESSORS[fields[_COMPRESSION]]
    old = zip(page.dataoffsets, page.databytecounts, strict=True)
    for extent, strip in zip(old, _strips(page, samples), strict=True):
        at, length = extent
        if at and length:  # a sparse file leaves out empty tiles
            rows = _rows_of_bytes(strip, page.bitspersample, fields[_PREDICTOR], page.parent.byteorder)
            data = bytes(compress(rows))
            at, length = space.exchange(extent, len(data)), len(data)
            out.seek(at)
            out.write(data)
        offsets.append(at)
        lengths.append(length)
    for code, value in fields.items():
        if code in page.tags and page.tags[code].value != value:
            page.tags[code].overwrite(value)
    wide = "Q" if page.parent.is_bigtiff else "I"
    for code, values in zip(_PLACES[page.is_tiled], (offsets, lengths), strict=True):
        tag = page.tags[code]
        if tuple(values) != tuple(np.atleast_1d(tag.value)):
            fits = max(values) < 256 ** (tag.valuebytecount // tag.count)
            tag.overwrite(values, dtype=None if fits else wide)
    space.grow_to(out.seek(0, os.SEEK_END))  # a field that has grown lies there now


def fill_strips(
    entry: bytes, out: BinaryIO, samples: Iterable[Iterable[np.ndarray]], is_picture: bool = False
) -> None:
    """Write the file, with each series' `samples` in C order, or with one picture's (H, W, channels)."""
    template = write_gaps(entry, out)
    if out.seek(0, os.SEEK_END) < template.size:
        out.seek(template.size - 1)
        out.write(b"\0")
    out.seek(0)
    with trusting():
        file, space = tifffile.TiffFile(out, name="template.tif", **AS_STATED), _Space(template.size)

    def page_at(offset: int) -> Any:
        file.filehandle.seek(offset)
        return tifffile.TiffPage(file, index=0)

    for offsets, arrays in zip(template.pages, samples, strict=False):
        with trusting():
            separate, _, _, _, interleaved = shape = page_at(offsets[0]).shaped
        if is_picture:  # alpha that came from a mask page is left out
            arrays = [np.atleast_3d(pixels)[..., : separate * interleaved] for pixels in arrays]
            arrays = [np.moveaxis(pixels, 2, 0) for pixels in arrays] if separate > 1 else arrays
        for offset, pixels in itertools.zip_longest(offsets, cut_into_pages(arrays, shape)):
            if offset is None or pixels is None:
                raise DamagedError(DAMAGED)
            with trusting():
                _write_page(page_at(offset), pixels, out, space)
    out.seek(0, os.SEEK_END)
