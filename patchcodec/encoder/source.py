"""An image on its way into a file: its pixels, its header and its tiles."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from patchcodec.analysis.drawn import is_drawn
from patchcodec.analysis.mosaic import is_mosaic
from patchcodec.analysis.sampling import middle_of
from patchcodec.encoder import stored
from patchcodec.encoder.fills import find_masks
from patchcodec.encoder.options import Options
from patchcodec.encoder.scales import Values
from patchcodec.encoder.tile_source import REPETITIVE, CodedTile, TileSource
from patchcodec.format import image as container
from patchcodec.format.decoder.values import to_quarters
from patchcodec.format.image import Header
from patchcodec.format.metadata import pack_metadata
from patchcodec.format.series import colour_count
from patchcodec.planes import Planes
from patchcodec.threads import cached_property, run_jobs

TILE_SIZE = 768


def _tile_size(pixels: np.ndarray, drawn: bool) -> int:
    """Each tile starts knowing nothing, which costs most where the same letters or patterns recur."""
    large = 2 * TILE_SIZE
    if max(pixels.shape[:2]) <= TILE_SIZE:
        return TILE_SIZE
    middle = pixels[middle_of(pixels.shape, large)]
    return large if drawn or stored.rough_size(middle) < REPETITIVE * middle.nbytes else TILE_SIZE


class Draft(NamedTuple):
    """A file that has yet to be written."""

    header: Header
    tiles: list[CodedTile]

    @property
    def is_exact(self) -> bool:
        return all(tile.layers.exact for tile in self.tiles)

    def to_bytes(self) -> bytes:
        return container.write(self.header, [tile.layers for tile in self.tiles])


class Source:
    def __init__(self, planes: Planes, options: Options, metadata: Mapping[str, bytes] | None = None) -> None:
        assert planes.pixels is not None
        self.planes, self.pixels, self.options = planes, np.atleast_3d(planes.pixels), options
        height, width, channels = self.pixels.shape
        colours = colour_count(channels)
        self.masks, fills = find_masks(planes, options)
        is_hasty = options.effort == 1 and options.max_error == 0
        is_examined = not (options.step or options.components or is_hasty)
        self.is_drawn = is_examined and is_drawn(self.pixels[..., :colours])
        self.header = Header(
            width,
            height,
            channels,
            8 * self.pixels.itemsize,
            channel_axis=planes.pixels.shape[2:] == (1,),
            tile_size=TILE_SIZE if is_hasty else _tile_size(self.pixels, self.is_drawn),
            metadata=pack_metadata(metadata),
            fills=fills,
            is_mosaic=is_examined and channels == 1 and is_mosaic(self.pixels),
            extras=options.chunks,
        )
        whole = TileSource(self.pixels, self.masks, self.header, options.effort)
        arrange = to_quarters if self.header.is_mosaic else np.asarray
        self.colour = whole.colour
        tiling = self.header.tiling
        self.tiles = [whole.cut(tiling.box(tile).slices, arrange) for tile in tiling.tiles]

    @cached_property
    def values(self) -> Values:
        return Values(self.colour, self.masks.hidden, self.header.is_mosaic)

    def draft(self, header: Header, code: Callable[[TileSource], CodedTile]) -> Draft:
        """The file in which `code` gives each tile's colour."""

        def with_alpha(tile: TileSource) -> CodedTile:
            coded = code(tile) if tile.samples else tile.exact
            return coded._replace(layers=coded.layers._replace(alpha=tile.alpha))

        return Draft(header, run_jobs(with_alpha, self.tiles, self.options.threads, self.options.progress))

    def exactly(self) -> Draft:
        return self.draft(self.header, lambda tile: tile.exact)

    def exactly_within(self, size: float, size_of: Callable[[Draft], int]) -> Draft | None:
        """The exact file, if it takes at most so many bytes. It is not tried where that is hopeless."""
        if sum(tile.least_hope() for tile in self.tiles) >= size:
            return None
        return exact if size_of(exact := self.exactly()) <= size else None
