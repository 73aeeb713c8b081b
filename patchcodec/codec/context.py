"""What a decoder knows about a patch before it reads it: the samples and the patches around it."""

import numpy as np

from patchcodec.codec.layout import BLOCK, CELL, CONTEXT_LINES, OCTAVE, USUAL_STEP
from patchcodec.codec.tile import CELL_FIELDS, Node, Tile, cell_at, coding_order, is_inside, sample_at
from patchcodec.kernels.jit import inline, inner
from patchcodec.kernels.simd import astype, full, load, store

CORNER = CONTEXT_LINES**2
SUMMARY = 4  # the leading fields of a cell, which the networks see


@inline
def _is_decoded(tile: Tile, node: Node, y: int, x: int) -> bool:
    return is_inside(tile, y, x) and coding_order(y, x) < coding_order(node.y, node.x)


@inner
def _read_arm(tile: Tile, origin: int, along: int, across: int, known: int, length: int, out: int) -> None:
    """Three lines beside the patch, nearest first. Past its `known` samples a line repeats the last."""
    samples, context = tile.planes.flat, tile.work["context"]
    for line in range(CONTEXT_LINES):
        first = origin - (line + 1) * across
        for i in range(length):
            context[np.uint64(out + line * length + i)] = samples[first + min(i, known - 1) * along]


@inner
def _read_context(tile: Tile, node: Node, far_right: bool) -> None:
    work, size, stride = tile.work, BLOCK >> node.level, tile.planes.shape[2]
    samples, context = tile.planes.flat, work["context"]
    arm, origin = size + size // 2, sample_at(tile.planes, node.plane, node.y, node.x)
    left = CORNER + CONTEXT_LINES * arm
    end = left + CONTEXT_LINES * arm
    far_down = _is_decoded(tile, node, node.y + size, node.x - 1)
    right, down = arm if far_right else size, arm if far_down else size
    _read_arm(tile, origin, np.int64(1), stride, min(right, work["width"] - node.x), arm, np.int64(CORNER))
    _read_arm(tile, origin, stride, np.int64(1), min(down, work["height"] - node.y), arm, left)
    # At the tile's edge, what is missing repeats the nearest sample of the other arm.
    nearest = context[left] if node.y == 0 else context[CORNER]
    if node.y == 0 or node.x == 0:
        missing = CORNER if node.y == 0 else left
        for i in range(CONTEXT_LINES * arm):
            context[missing + i] = nearest
    for i in range(CORNER):
        corner = samples[origin - (i // CONTEXT_LINES + 1) * stride - i % CONTEXT_LINES - 1]
        context[i] = corner if node.y and node.x else nearest
    base = size
    for i in range(size):
        base += context[CORNER + i] + context[left + i]
    work["base"] = base = base // (2 * size)
    for i in range(0, end, 32):
        store(context, i, load(context, i, 32) - base)


@inner
def _summarise(tile: Tile, first: int, rows: int, columns: int, out: int) -> None:
    """The mean of a rectangle of cells becomes side features."""
    sums = full(SUMMARY, 0, np.int32)
    for row in range(rows):
        for column in range(columns):
            at = first + (row * tile.cells.shape[2] + column) * CELL_FIELDS
            sums += astype(load(tile.cells, at, SUMMARY), np.int32)
    store(tile.work["side"], out, (sums * (16 // max(rows * columns, 1))) >> 4)


@inner
def observe(tile: Tile, node: Node) -> None:
    """Fill in `context` (less its `base` level) and `side`."""
    work, cells, size = tile.work, tile.cells, BLOCK >> node.level
    far_right = _is_decoded(tile, node, node.y - 1, node.x + size)
    _read_context(tile, node, far_right)
    side = work["side"]
    side[0] = OCTAVE
    side[1] = OCTAVE * (node.plane == 1)
    side[2] = OCTAVE * (node.plane == 2)
    side[3] = (node.step - USUAL_STEP) >> 1
    side[4] = work["tilt"] * 8
    side[5] = work["plane_steps"][node.plane] - work["plane_steps"][0]
    side[6] = OCTAVE * (node.y == 0 or node.x == 0)
    side[7] = OCTAVE * far_right
    span, line = size // CELL, np.int64(1)
    beneath = span if node.plane else 0
    outlooks = (
        (cell_at(cells, node.plane, node.y, node.x - 1), span, line),
        (cell_at(cells, node.plane, node.y - 1, node.x), line, span),
        (cell_at(cells, np.int64(0), node.y, node.x), beneath, span),
        (cell_at(cells, node.plane - 1, node.y, node.x), beneath, span),
    )
    for i, (first, rows, columns) in enumerate(outlooks):
        _summarise(tile, first, rows, columns, 8 + SUMMARY * i)
