"""A tile's layer of patches: a filter strength for each plane, then the entropy-coded stream."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format.decoder.colour import to_pixels
from patchcodec.format.decoder.patches import entropy
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.filter import apply_filter
from patchcodec.format.decoder.patches.filter_input import Decoded, fill_margins
from patchcodec.format.decoder.patches.packing import pack, start_tile
from patchcodec.format.decoder.patches.syntax import code_tile
from patchcodec.format.decoder.patches.tile import CELL_MARGIN, Tile
from patchcodec.format.image import Header, Patches
from patchcodec.format.layout import BLOCK, CELL, OCTAVE
from patchcodec.format.model import Model
from patchcodec.format.tiling import Box

PATCH = np.dtype([(name, np.int64) for name in ("plane", "y", "x", "size", "k", "bits")])


def as_decoded(tile: Tile) -> Decoded:
    return Decoded(tile.planes, tile.cells, *(int(tile.work[name]) for name in ("height", "width", "tilt")))


def strength_bytes(patches: Patches) -> int:
    return len(patches.steps.planes) if patches.filter else 0


def read(model: Model, patches: Patches, layer: bytes, height: int, width: int) -> Decoded:
    reader, words = entropy.open_stream(layer[strength_bytes(patches) :])
    tile = start_tile(pack(model, False), patches.steps, height, width, words)
    state, cursor = code_tile(tile, reader)
    if not entropy.ended_cleanly(words, state, cursor):
        raise DamagedError("the file is damaged: a tile's stream does not end where it should")
    return as_decoded(tile)


def render(
    model: Model,
    header: Header,
    layer: bytes,
    tile: Decoded,
    neighbours: Mapping[tuple[int, int], Decoded],
    box: Box,
) -> np.ndarray:
    """The pixels of a decoded tile."""
    assert header.patches
    planes, choice, strengths = tile.planes, header.patches.filter, layer[: strength_bytes(header.patches)]
    if any(strengths):
        fill_margins(tile, neighbours)
        planes = apply_filter(model, choice, tile, strengths, [(0, tile.height)])
    return to_pixels(planes, header.patches.colour, box.height, box.width, header.depth)


def list_patches(tile: Decoded, box: Box) -> np.ndarray:
    cells = tile.cells[:, CELL_MARGIN:, CELL_MARGIN:][:, : tile.height // CELL, : tile.width // CELL]
    plane, row, column = np.indices(cells.shape[:3], np.int64)
    size = BLOCK >> (cells[..., fields.DEPTH] // OCTAVE)
    y, x = row * CELL, column * CELL
    columns: tuple[Any, ...] = (
        plane,
        y + box.y,
        x + box.x,
        size,
        cells[..., fields.COUNT],
        cells[..., fields.BITS],
    )
    is_corner = (y % size == 0) & (x % size == 0)
    return np.rec.fromarrays([values[is_corner] for values in columns], PATCH).view(np.ndarray)
