"""An image on its way into a file: its checked pixels, its header and its tiles."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from patchcodec.channels import check_shape, colour_count
from patchcodec.codec.container import image as container
from patchcodec.codec.container.image import Header
from patchcodec.codec.container.metadata import pack_metadata
from patchcodec.codec.encoder import stored
from patchcodec.codec.encoder.fills import find_masks
from patchcodec.codec.encoder.options import Options
from patchcodec.codec.encoder.scales import Values
from patchcodec.codec.encoder.tile_source import REPETITIVE, Coded, TileSource
from patchcodec.codec.frozen.values import to_quarters
from patchcodec.errors import PatchcodecError
from patchcodec.limits import check_pixels
from patchcodec.threads import run_jobs
from patchcodec.values.drawn import is_drawn
from patchcodec.values.mosaic import is_mosaic

TILE_SIZE = 768


def _as_array(pixels: np.ndarray) -> np.ndarray:
    try:
        return np.asarray(pixels)
    except ValueError as error:
        raise PatchcodecError("pixels must be a rectangular array") from error


def is_image(pixels: np.ndarray) -> bool:
    """Whether an image file can hold such samples."""
    dtype = pixels.dtype if isinstance(getattr(pixels, "dtype", None), np.dtype) else _as_array(pixels).dtype
    return dtype.kind == "u" and dtype.itemsize <= 2


def checked_pixels(pixels: np.ndarray, max_pixels: int | None) -> np.ndarray:
    pixels = _as_array(pixels)
    if not is_image(pixels):
        raise PatchcodecError(f"pixels must be uint8 or uint16, not {pixels.dtype}")
    check_shape(pixels.shape)
    check_pixels(pixels.shape[1], pixels.shape[0], max_pixels)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def middle_of(pixels: np.ndarray, side: int) -> tuple[slice, slice]:
    """The central square, or as much of it as there is."""
    y, x = (max(length - side, 0) // 2 for length in pixels.shape[:2])
    return slice(y, y + side), slice(x, x + side)


def _tile_size(pixels: np.ndarray, drawn: bool) -> int:
    """Each tile starts knowing nothing, which costs most where the same letters or patterns recur."""
    large = 2 * TILE_SIZE
    if max(pixels.shape[:2]) <= TILE_SIZE:
        return TILE_SIZE
    middle = pixels[middle_of(pixels, large)]
    return large if drawn or stored.rough_size(middle) < REPETITIVE * middle.nbytes else TILE_SIZE


class Draft(NamedTuple):
    """A file that has yet to be written."""

    header: Header
    tiles: list[Coded]

    def to_bytes(self) -> bytes:
        return container.write(self.header, [tile.layers for tile in self.tiles])


class Source:
    def __init__(
        self, pixels: np.ndarray, options: Options, metadata: Mapping[str, bytes] | None = None
    ) -> None:
        self.pixels, self.options = np.atleast_3d(pixels), options
        height, width, channels = self.pixels.shape
        colours = colour_count(channels)
        self.masks, fills = find_masks(self.pixels, colours, options)
        self.is_drawn = not (options.step or options.components) and is_drawn(self.pixels[..., :colours])
        self.header = Header(
            width,
            height,
            channels,
            8 * pixels.itemsize,
            channel_axis=pixels.shape[2:] == (1,),
            tile_size=_tile_size(self.pixels, self.is_drawn),
            metadata=pack_metadata(metadata),
            fills=fills,
            is_mosaic=channels == 1 and not (options.step or options.components) and is_mosaic(self.pixels),
            extras=options.chunks,
        )
        whole = TileSource(self.pixels, self.masks, self.header, options.effort)
        arrange = to_quarters if self.header.is_mosaic else np.asarray
        self.colour = whole.colour
        self.tiles = [
            whole.cut(self.header.box(n).slices, arrange) for n in range(math.prod(self.header.grid))
        ]

    @functools.cached_property
    def values(self) -> Values:
        return Values(self.colour, self.masks.ignored, self.header.is_mosaic)

    def draft(self, header: Header, code: Callable[[TileSource], Coded]) -> Draft:
        """The file in which `code` gives each tile's colour."""

        def with_alpha(tile: TileSource) -> Coded:
            coded = code(tile) if tile.samples() else tile.exactly()
            return coded._replace(layers=coded.layers._replace(alpha=tile.alpha()))

        return Draft(header, run_jobs(with_alpha, self.tiles, self.options.threads, self.options.progress))

    def exactly(self) -> Draft:
        return self.draft(self.header, TileSource.exactly)

    def may_fit_exactly(self, size: int) -> bool:
        return sum(tile.least_hope() for tile in self.tiles) < size
