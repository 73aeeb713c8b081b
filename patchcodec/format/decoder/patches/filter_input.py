"""What the filter sees: a decoded tile within its neighbours, as rows of 2x2 squares."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.fixed import INT16_MAX, exp2
from patchcodec.format.decoder.patches.tile import MARGIN, cell_at, sample_at
from patchcodec.format.layout import BLOCK, CELL, PLANES
from patchcodec.kernels.jit import inline, inner
from patchcodec.kernels.simd import element, full, load, store, view

SQUARE_SAMPLES = 4 * PLANES
CELL_SQUARES = CELL // 2  # across a cell


class Decoded(NamedTuple):
    """A tile as its stream left it. Height and width are those of its extent."""

    planes: np.ndarray
    cells: np.ndarray
    height: int
    width: int
    tilt: int


def fill_margins(tile: Decoded, neighbours: Mapping[tuple[int, int], Decoded]) -> None:
    """Surround a tile with its neighbours, keyed by (rows, columns) away, or else with its own edge."""
    for name, unit in (("planes", 1), ("cells", CELL)):
        array = getattr(tile, name)
        margin, height, width = MARGIN // unit, tile.height // unit, tile.width // unit
        array[:, :, :margin] = array[:, :, margin, None]
        array[:, :, margin + width :] = array[:, :, margin + width - 1, None]
        array[:, :margin] = array[:, None, margin]
        array[:, margin + height :] = array[:, None, margin + height - 1]
        for (down, right), other in neighbours.items():
            to_rows, from_rows = _overlap(down, height, other.height // unit, margin)
            to_columns, from_columns = _overlap(right, width, other.width // unit, margin)
            array[:, to_rows, to_columns] = getattr(other, name)[:, from_rows, from_columns]


def _overlap(direction: int, own: int, other: int, margin: int) -> tuple[slice, slice]:
    """Along one axis, where a neighbour's samples go and where they come from."""
    if direction < 0:
        return slice(0, margin), slice(other, other + margin)
    start, length = (margin + own, min(margin, other)) if direction else (margin, own)
    return slice(start, start + length), slice(margin, margin + length)


@inline
def _step_at(tile: Decoded, cell: int) -> int:
    step = 2 * element(tile.cells, cell + fields.GRADE) + layout.USUAL_STEP
    return exp2(min(step + (tile.tilt * layout.TYPICAL_COARSENESS >> layout.TILT_BITS), layout.MAX_STEP)) >> 8


@inline
def _pair(first: int, second: int) -> int:
    """Two inputs that are not negative, as they lie in memory."""
    return first | second << 16


@inline
def _note_cell(tile: Decoded, y: int, x: int, out: np.ndarray, at: int, pitch: int) -> None:
    """What the filter is told of a cell's patches. It grows with their step, as their errors do."""
    cells, cell = tile.cells, cell_at(tile.cells, 0, y, x)
    step, depth = _step_at(tile, cell), element(cells, cell + fields.DEPTH) >> 8
    chroma_step = chroma_activity = 0
    if len(tile.planes) > 1:
        second, third = cell_at(cells, 1, y, x), cell_at(cells, 2, y, x)
        chroma_step = _step_at(tile, second)
        chroma_activity = element(cells, second + fields.ACTIVITY) + element(cells, third + fields.ACTIVITY)
    left_edge = step * (np.uint64((x + MARGIN) << depth) % np.uint64(BLOCK) == 0)
    top_edge = step * (np.uint64((y + MARGIN) << depth) % np.uint64(BLOCK) == 0)
    luma = _pair(step, min(step * element(cells, cell + fields.ACTIVITY) >> 9, INT16_MAX))
    chroma = _pair(chroma_step, min(chroma_step * chroma_activity >> 9, INT16_MAX))
    store(out, at, full(CELL_SQUARES, luma, np.int32))
    store(out, at + pitch, full(CELL_SQUARES, _pair(0, top_edge), np.int32))
    store(out, at + pitch, full(1, _pair(left_edge, top_edge), np.int32))
    store(out, at + 2 * pitch, full(CELL_SQUARES, chroma, np.int32))


@inner
def read_squares(tile: Decoded, y: int, x: int, count: int, out: np.ndarray, at: int, pitch: int) -> None:
    """A row of the first layer's input, in whole cells. The places of absent planes are left alone.

    `out` is int32. It takes a line for each pair of inputs, `pitch` apart, with a place for each square.
    """
    for line in range(2 * len(tile.planes)):
        first = sample_at(tile.planes, line >> 1, y + (line & 1), x)
        for square in range(0, count, CELL_SQUARES):
            store(
                out, at + line * pitch + square, view(load(tile.planes, first + 2 * square, CELL), np.int32)
            )
    for square in range(0, count, CELL_SQUARES):
        _note_cell(tile, y, x + 2 * square, out, at + SQUARE_SAMPLES // 2 * pitch + square, pitch)
