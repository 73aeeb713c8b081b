"""What a decoder knows about a patch before it reads it: the samples and the patches around it."""

import numpy as np

from patchcodec.format.decoder.patches.fixed import BAND, LANES, exp2
from patchcodec.format.decoder.patches.tile import (
    CELL_FIELDS,
    Node,
    Tile,
    cell_at,
    coding_order,
    is_inside,
    sample_at,
)
from patchcodec.format.layout import (
    BLOCK,
    BLOCK_CELLS,
    CONTEXT_LINES,
    LEVELS,
    OCTAVE,
    SIZES,
    USUAL_STEP,
    context_length,
    round_up,
)
from patchcodec.kernels.jit import inline, inner
from patchcodec.kernels.simd import (
    Lanes,
    astype,
    element,
    full,
    largest,
    load,
    pair_products,
    store,
    total,
    where,
)

CORNER = CONTEXT_LINES**2
SUMMARY = 4  # the leading fields of a cell, which the networks see
LEFT_CELLS, UPPER_CELLS, FIRST_PLANE_CELLS, LAST_PLANE_CELLS = range(8, 24, SUMMARY)  # in the side features
_HALF_BAND = BAND // 2


def context_order(size: int) -> np.ndarray:
    """For each sample of `context`, its place in the format's order.

    The corner and the left arm come first, by rows, since a row of them is one load. The upper arm follows.
    """
    upper, left = np.arange(CORNER, context_length(size)).reshape(2, CONTEXT_LINES, -1)
    return np.concatenate([np.arange(CORNER)[::-1], left[::-1].T.ravel(), upper.ravel()])


def _touching() -> np.ndarray:
    """By level, 1 for each sample of `context` that touches the patch."""
    touching = np.zeros((LEVELS, round_up(context_length(BLOCK), BAND)), np.int16)
    for row, size in zip(touching, SIZES, strict=True):
        arms = np.arange(CORNER, context_length(size)).reshape(2, -1)
        row[: context_length(size)] = np.isin(context_order(size), arms[:, :size])
    return touching


_TOUCHING = _touching()


@inline
def is_decoded(tile: Tile, node: Node, y: int, x: int) -> bool:
    return is_inside(tile, y, x) and coding_order(y, x) < coding_order(node.y, node.x)


@inline
def _read_left(tile: Tile, origin: int, down: int, arm: int) -> None:
    """The corner and the left arm. Past `down` rows, the last is repeated."""
    stride = tile.planes.shape[2]
    at, last = origin - CONTEXT_LINES * (stride + 1), origin + (down - 1) * stride - CONTEXT_LINES
    for row in range(CONTEXT_LINES + arm):
        store(tile.work["context"], row * CONTEXT_LINES, load(tile.planes, at, 4))
        at = min(at + stride, last)


@inline
def _read_upper(tile: Tile, origin: int, across: int, arm: int, out: int) -> None:
    """Three rows, nearest first. Past `across` samples, a row repeats the last."""
    lanes = astype(load(LANES, 0, BAND), np.int16)
    for line in range(CONTEXT_LINES):
        first = origin - (line + 1) * tile.planes.shape[2]
        last = element(tile.planes, first + across - 1)
        for i in range(0, arm, BAND):
            samples = where(lanes < across - i, load(tile.planes, first + i, BAND), last)
            store(tile.work["context"], out + line * arm + i, samples)


@inline
def _fill(context: np.ndarray, first: int, count: int, sample: int) -> None:
    for i in range(first, first + count, CONTEXT_LINES):
        store(context, i, full(CONTEXT_LINES, sample, np.int16))


@inline
def _read_context(tile: Tile, node: Node, sees_right: bool) -> None:
    work, context, size = tile.work, tile.work["context"], BLOCK >> node.level
    arm, origin = size + (size >> 1), sample_at(tile.planes, node.plane, node.y, node.x)
    upper, sees_down = CORNER + CONTEXT_LINES * arm, is_decoded(tile, node, node.y + size, node.x - 1)
    _read_left(tile, origin, min(arm if sees_down else size, work["height"] - node.y), arm)
    _read_upper(tile, origin, min(arm if sees_right else size, work["width"] - node.x), arm, upper)
    # At the tile's edge, what is missing repeats the nearest sample of the other arm.
    if node.y == 0:
        _fill(context, 0, CORNER, element(tile.planes, origin - 1))
        _fill(context, upper, CONTEXT_LINES * arm, element(tile.planes, origin - 1))
    elif node.x == 0:
        _fill(context, 0, upper, element(context, upper))
    # The last band is completed with a sample that cannot widen the context's range.
    end = upper + CONTEXT_LINES * arm
    store(context, end, full(BAND, element(context, end - 1), np.int16))


@inline
def _remove_base(tile: Tile, node: Node) -> None:
    """The base is the mean of the row and the column that touch the patch."""
    work, context, size = tile.work, tile.work["context"], BLOCK >> node.level
    length, touching = CORNER + 3 * CONTEXT_LINES * size, node.level * _TOUCHING.shape[1]
    sums, spread = full(_HALF_BAND, 0, np.int32), full(BAND, 0, np.int16)
    for i in range(0, length, BAND):
        sums += pair_products(load(context, i, BAND), load(_TOUCHING, touching + i, BAND))
    work["base"] = base = ((total(sums) + size) << node.level) // (2 * BLOCK)
    for i in range(0, length, BAND):
        change = load(context, i, BAND) - base
        store(context, i, change)
        spread = max(spread, max(change, 0 - change))
    work["is_calm"] = largest(spread) < exp2(node.step) >> 8


@inline
def _sum_of_cells(tile: Tile, first: int, stride: int, count: int) -> Lanes:
    sums = full(SUMMARY, 0, np.int32)
    for i in range(count):
        sums += astype(load(tile.cells, first + i * stride, SUMMARY), np.int32)
    return sums


@inline
def _summarise_cells(tile: Tile, node: Node) -> None:
    """The side features that are means over cells."""
    side, cells, span, span_bits = tile.work["side"], tile.cells, BLOCK_CELLS >> node.level, 2 - node.level
    own, row = cell_at(cells, node.plane, node.y, node.x), cells.shape[2] * CELL_FIELDS
    store(side, LEFT_CELLS, _sum_of_cells(tile, own - CELL_FIELDS, row, span) >> span_bits)
    store(side, UPPER_CELLS, _sum_of_cells(tile, own - row, CELL_FIELDS, span) >> span_bits)
    first = last = full(SUMMARY, 0, np.int32)
    if node.plane:
        plane = cells.shape[1] * row
        for i in range(span):
            first += _sum_of_cells(tile, own - node.plane * plane + i * row, CELL_FIELDS, span)
            last += _sum_of_cells(tile, own - plane + i * row, CELL_FIELDS, span)
    store(side, FIRST_PLANE_CELLS, first >> 2 * span_bits)
    store(side, LAST_PLANE_CELLS, last >> 2 * span_bits)


@inner
def observe(tile: Tile, node: Node) -> None:
    """Fill in `context`, `base`, `is_calm` and `side`."""
    work, side = tile.work, tile.work["side"]
    sees_right = is_decoded(tile, node, node.y - 1, node.x + (BLOCK >> node.level))
    _read_context(tile, node, sees_right)
    side[0] = OCTAVE
    side[1] = OCTAVE * (node.plane == 1)
    side[2] = OCTAVE * (node.plane == 2)
    side[3] = (node.step - USUAL_STEP) >> 1
    side[4] = work["tilt"] * 8
    side[5] = work["plane_steps"][node.plane] - work["plane_steps"][0]
    side[6] = OCTAVE * (node.y == 0 or node.x == 0)
    side[7] = OCTAVE * sees_right
    _summarise_cells(tile, node)
    _remove_base(tile, node)
