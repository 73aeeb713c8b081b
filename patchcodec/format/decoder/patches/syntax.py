"""The order of a tile's symbols. One kernel writes a tile and reads it."""

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.coefficients import FLAT_PACE, code_coefficients
from patchcodec.format.decoder.patches.context import observe
from patchcodec.format.decoder.patches.copies import code_copy
from patchcodec.format.decoder.patches.entropy import (
    WORD_BITS,
    Coder,
    code_bits,
    code_flag,
    code_symbol,
    code_weighted,
)
from patchcodec.format.decoder.patches.fixed import log2
from patchcodec.format.decoder.patches.network import run_network, score_classes, split_chance, weigh_classes
from patchcodec.format.decoder.patches.reconstruct import paint, predict
from patchcodec.format.decoder.patches.tile import (
    Node,
    Tile,
    block_node,
    can_split,
    cell_at,
    child_of,
    is_inside,
    sample_at,
)
from patchcodec.format.layout import BLOCK, BLOCK_CELLS, CELL, OCTAVE
from patchcodec.kernels.jit import inline, inner, kernel, wide
from patchcodec.kernels.simd import element, full, prefetch, store

MOST_SYMBOLS = 7  # per sample: a stop, a magnitude in four parts, a sign, and a share of the patch's own
_CELLS = BLOCK_CELLS**2  # of a block


@inline
def _bits_read(coder: Coder) -> int:
    return coder.cursor * WORD_BITS - log2((coder.state >> 10) + 1) // OCTAVE


@inner
def _code_patch(tile: Tile, coder: Coder, node: Node, cell: int) -> Coder:
    """A patch that is not a copy: its class, then its coefficients."""
    class_, count = element(tile.cells, cell + fields.CLASS), element(tile.cells, cell + fields.COUNT)
    weight = weigh_classes(tile, node.level, score_classes(tile, node.level, fields.PRIOR))
    coder, class_ = code_weighted(tile, coder, wide(class_), tile.work["classes"][node.level], weight)
    coder, count = code_coefficients(tile, coder, node, class_, wide(count))
    if not coder.is_writing:  # a writer's search has painted the patch already
        predict(tile, node, class_)
        paint(tile, node, class_, count)
    return coder


@inner
def _code_node(tile: Tile, coder: Coder, node: Node) -> tuple[Coder, bool]:
    """Code a node, and its patch if it is one. Return whether it is split."""
    if tile.work["classes"][node.level] == 0:
        return coder, True
    cell, before = cell_at(tile.cells, node.plane, node.y, node.x), _bits_read(coder)
    observe(tile, node)
    split_score = run_network(tile, node, fields.PRIOR)
    if can_split(tile, node.level):
        is_split = element(tile.cells, cell + fields.DEPTH) > node.level * OCTAVE
        coder, is_split = code_flag(tile, coder, is_split, split_chance(split_score))
        if is_split:
            return coder, True
    is_copy = False
    if tile.work["has_copies"]:
        coder, is_copy = code_copy(tile, coder, node)
    if not is_copy:
        coder = _code_patch(tile, coder, node, cell)
    store(tile.cells, cell + fields.BITS, full(1, _bits_read(coder) - before, np.int16))
    return coder, False


@inline
def _quarter_at(node: Node, done: int) -> Node:
    """The quarter that holds the block's cell number `done`."""
    return child_of(node, done >> (2 - 2 * node.level) & 3)


@inline
def _fetch_ahead(tile: Tile, block: Node) -> None:
    """A tile does not fit the nearer caches, so bring in the samples and cells of the block after next."""
    y, x = block.y, block.x + 2 * BLOCK
    for row in range(y, y + BLOCK):
        prefetch(tile.planes, sample_at(tile.planes, block.plane, row, x))
    for plane in range(block.plane + 1):
        for row in range(y, y + BLOCK, CELL):
            prefetch(tile.cells, cell_at(tile.cells, plane, row, x - CELL))
            prefetch(tile.cells, cell_at(tile.cells, plane, row, x))


@inner
def _code_block(tile: Tile, coder: Coder, block: Node) -> Coder:
    """Walk the quadtree depth first; `done` counts the cells behind us in coding order."""
    _fetch_ahead(tile, block)
    node, done = block, 0
    while done < _CELLS:
        cells, is_split = _CELLS >> (2 * node.level), False
        if done & (cells - 1):  # the node began at an earlier cell
            is_split = True
        elif is_inside(tile, node.y, node.x):
            coder, is_split = _code_node(tile, coder, node)
        node, done = (_quarter_at(node, done), done) if is_split else (block, done + cells)
    return coder


@inner
def _code_block_steps(tile: Tile, coder: Coder) -> Coder:
    steps, wrap = tile.work["block_steps"], layout.BLOCK_STEP_CHOICES - 1
    for row in range(tile.planes.shape[1] // BLOCK - 2):
        for column in range(tile.planes.shape[2] // BLOCK - 2):
            above = wide(steps[row - 1, column]) if row else 0
            left = wide(steps[row, column - 1]) if column else above
            expected = (left + above) >> 1 if row else left
            change = (wide(steps[row, column]) - expected) & wrap
            coder, change = code_symbol(tile, coder, change, fields.BLOCK_STEP_TABLE, FLAT_PACE)
            steps[row, column] = (expected + change) & wrap
    return coder


@kernel
def code_tile(tile: Tile, coder: Coder) -> tuple[int, int]:
    """Return the coder's last state and cursor."""
    coder, tile.work["has_copies"] = code_bits(tile, coder, tile.work["has_copies"], 1)
    if tile.work["steps_vary"]:
        coder = _code_block_steps(tile, coder)
    for plane in range(len(tile.planes)):
        for y in range(0, tile.work["height"], BLOCK):
            for x in range(0, tile.work["width"], BLOCK):
                coder = _code_block(tile, coder, block_node(tile, plane, y, x))
    return coder.state, coder.cursor
