"""The ways to read an image file: whole, in part, smaller, or what is left of it."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

from patchcodec.channels import colour_count
from patchcodec.codec.container.chunks import Buffer
from patchcodec.codec.container.image import Box, File
from patchcodec.codec.container.model import Model
from patchcodec.codec.frozen.decoder import checked_region, decode_tiles, tiles_near
from patchcodec.errors import PatchcodecError
from patchcodec.limits import check_pixels
from patchcodec.threads import Progress
from patchcodec.values.fitting import fit_within, fitted_size, resized

MAX_PREVIEW_PIXELS = 2**20


def check_model(model: object) -> None:
    if model is not None and not isinstance(model, Model):
        raise PatchcodecError(
            f"model must be a patchcodec.Model (see Model.load), not {type(model).__name__}"
        )


def _preview(chunk: Buffer | None, channels: int, depth: int) -> File | None:
    """A preview of another kind than its picture is not used."""
    file = None if chunk is None else File(chunk)
    return file if file and (file.header.channels, file.header.depth) == (channels, depth) else None


def _whole(preview: File) -> np.ndarray:
    header = preview.header
    check_pixels(header.width, header.height, MAX_PREVIEW_PIXELS)
    return decode_tiles(preview, Box(0, 0, header.width, header.height), range(len(preview.entries)), None, 1)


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


def _fill_gaps(file: File, region: Box, gaps: Iterable[int], pixels: np.ndarray) -> None:
    header = file.header
    filling = rough(
        file.preview, (header.height, header.width, header.channels), header.depth, region, header.nodata
    )
    for gap in gaps:
        part = header.box(gap).overlap(region).within(region).slices
        pixels[part] = filling[part]


def decode(
    data: Buffer | BinaryIO | File,
    model: Model | None = None,
    threads: int | None = None,
    region: Sequence[int] | None = None,
    max_pixels: int | None = None,
    progress: Progress | None = None,
    fit: int | None = None,
    salvage: bool = False,
) -> np.ndarray:
    file = data if isinstance(data, File) else File(data)
    header, pixels = file.header, None
    box = checked_region(region, header.width, header.height)
    if region is None and not salvage:
        file.check_whole()
    if region is None and fit:
        pixels = from_preview(file.preview, (box.height, box.width, header.channels), header.depth, fit)
    if pixels is None:
        check_pixels(box.width, box.height, max_pixels)
        tiles = tiles_near(header, box, 0)
        sound = [tile for tile in tiles if not (salvage and file.fault(tile))]
        pixels = decode_tiles(file, box, sound, model, threads, progress)
        if len(sound) < len(tiles):
            _fill_gaps(file, box, filter(file.fault, tiles), pixels)
        pixels = fit_within(pixels, fit)
    return pixels if header.channels > 1 or header.channel_axis else pixels[..., 0]
