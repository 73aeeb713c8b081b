"""The preview in a file: a picture at a small size, and what stands in for its damaged parts."""

import numpy as np

from patchcodec.format.chunks import Buffer
from patchcodec.format.decoder.tiles import decode_tiles
from patchcodec.format.image import File
from patchcodec.format.series import colour_count
from patchcodec.format.tiling import Box
from patchcodec.limits import check_pixels
from patchcodec.resizing import fitted_size, resized

MAX_PREVIEW_PIXELS = 2**20


def _preview(chunk: Buffer | None, channels: int, depth: int) -> File | None:
    """A preview of another kind than its picture is not used."""
    file = None if chunk is None else File(chunk)
    return file if file and (file.header.channels, file.header.depth) == (channels, depth) else None


def _whole(preview: File) -> np.ndarray:
    header = preview.header
    check_pixels(header.width, header.height, MAX_PREVIEW_PIXELS)
    return decode_tiles(preview, header.tiling.whole, header.tiling.tiles, None, 1)


def from_preview(
    chunk: Buffer | None, shape: tuple[int, int, int], depth: int, fit: int
) -> np.ndarray | None:
    """A picture of this shape at a size that fits, as `(H, W, channels)`, if its preview is large enough."""
    preview, (height, width) = _preview(chunk, shape[2], depth), fitted_size(*shape[:2], fit)
    if preview and preview.header.height >= height and preview.header.width >= width:
        return resized(_whole(preview), height, width)
    return None


def rough(
    chunk: Buffer | None, shape: tuple[int, int, int], depth: int, box: Box, nodata: int | None = None
) -> np.ndarray:
    """What stands in for a damaged part of a picture: no-data, or else its preview, or else opaque grey."""
    (height, width, channels), top = shape, 2**depth - 1
    preview = _preview(chunk, channels, depth) if nodata is None else None
    blank = [top // 2 if nodata is None else nodata] * colour_count(channels)
    small = _whole(preview) if preview else np.array([[[*blank, top][:channels]]], f"u{depth // 8}")
    rows, columns = (np.arange(span.start, span.stop) for span in box.slices)
    return small[rows * small.shape[0] // height][:, columns * small.shape[1] // width]
