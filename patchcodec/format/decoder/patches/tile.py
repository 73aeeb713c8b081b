"""The state that the kernels share while they work on one tile."""

from typing import NamedTuple

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches.fixed import Matrix, quotient
from patchcodec.format.layout import BINS, BLOCK, BLOCK_CELLS, CELL, LEVELS, PLANES, SYMBOLS
from patchcodec.kernels.buffers import aligned_zeros
from patchcodec.kernels.jit import inline
from patchcodec.kernels.simd import element, load, store

# Planes have a margin: zeros while a tile is coded, then the neighbouring tiles' samples for the filter.
MARGIN = BLOCK
CELL_MARGIN = MARGIN // CELL

# What is noted per cell about the patch that covers it. The networks read the first four.
DEPTH, ACTIVITY, REACH, GRADE, CLASS, COUNT, UP, BACK, BITS = range(9)
CELL_FIELDS = 10

# The packed weights of one level. A network is four matrices in a row.
LOOK, HIDDEN, SPLIT, CHOICE = range(4)
PRIOR, SCOUT = 0, 4
START, REDUCE, EXPAND, BASIS, COARSENESS, POSITIONS, MEAN, ANALYSIS, TAIL = range(8, 17)
MATRICES = 17

# One row of POSITIONS: how the last coefficient enters the memory, what the memory then says about the next
# one's size and about stopping, and the biases of those two.
TO_MEMORY, TO_SCALE, TO_STOP = 0, layout.MEMORY, 2 * layout.MEMORY
SCALE_BIAS, STOP_BIAS, POSITION_ROW = range(3 * layout.MEMORY, 3 * layout.MEMORY + 3)

BUFFER = 1024  # every scratch vector has this length, so that kernels compile for one type only

# After the model's magnitude tables come those that start flat.
BLOCK_STEP_TABLE, ESCAPE_TABLE, COPY_WAY_TABLES = range(layout.MAGNITUDE_TABLES, layout.MAGNITUDE_TABLES + 3)
COPY_WAY_CONTEXTS = LEVELS * 2**3
COPY_ROW_TABLES = COPY_WAY_TABLES + 2 * COPY_WAY_CONTEXTS
TABLES = COPY_ROW_TABLES + 1 + SYMBOLS + SYMBOLS**2

WORK = np.dtype(
    [
        # Vectors come first, where each starts on a cache line. These are about the patch in hand.
        ("context", np.int16, BUFFER),  # less `base`; the search appends the patch itself
        ("side", np.int16, BUFFER),
        ("features", np.int16, BUFFER),
        ("hidden", np.int16, BUFFER),
        ("scores", np.int32, BUFFER),  # of the classes
        ("class_weights", np.int32, BUFFER),
        ("reduced", np.int16, BUFFER),  # the context along the predictor's directions
        ("values", np.int16, BUFFER),  # of the coefficients, wrapped to 16 bits
        ("excess", np.int16, BUFFER),  # what that drops, in units of 2**16
        ("sums", np.int32, BUFFER),  # its samples less `base`, before rounding
        ("excess_sums", np.int32, BUFFER),
        ("samples", np.int16, BUFFER),
        ("note", np.int16, BUFFER),  # the fields of its cells
        # The entropy coder's chances. The spare table says where the one before it ends.
        ("tables", np.int32, (TABLES + 1, SYMBOLS)),
        ("stops", np.int32, BINS),
        # More about the patch in hand.
        ("base", np.int64),
        ("is_calm", np.int64),
        # The model. A matrix has a start, the stride and number of its members, inputs and outputs.
        ("matrices", np.int64, (LEVELS, MATRICES, 5)),
        ("classes", np.int64, LEVELS),
        ("kept", np.int64, LEVELS),
        ("pace", np.int64),
        # The tile. Its height and width are those of its extent.
        ("height", np.int64),
        ("width", np.int64),
        ("plane_steps", np.int64, PLANES),
        ("tilt", np.int64),
        ("steps_vary", np.int64),
        ("has_copies", np.int64),
        ("keeps_amplitudes", np.int64),  # of every patch, for a writer; a reader needs only the one in hand
        ("block_steps", np.uint8, (layout.MAX_TILE_BLOCKS, layout.MAX_TILE_BLOCKS)),
    ],
    align=True,
)

# An array, the flat offset of a square in it, and the stride of its rows.
Window = tuple[np.ndarray, int, int]
_MIDDLE = layout.SIZES[1]


class Tile(NamedTuple):
    weights: np.ndarray  # int16, the packed model
    work: np.void  # one WORK record: passing it costs one pointer, and its arrays have constant shapes
    planes: np.ndarray  # int16 (plane, row, column), the decoded samples
    cells: np.ndarray  # int16 (plane, row, column, field)
    amplitudes: np.ndarray  # int16, signed: the coefficients of each patch, from its `first_amplitude` on
    stream: np.ndarray  # uint16: words to read, or pairs of (start, size) that are being written


class Node(NamedTuple):
    """A square of one plane that is either a patch or split in four."""

    plane: int
    level: int
    y: int
    x: int
    step: int


def blank_planes(count: int, height: int, width: int) -> np.ndarray:
    return aligned_zeros(
        (count, *(layout.round_up(n, BLOCK) + 2 * MARGIN for n in (height, width))), np.int16
    )


def blank_cells(planes: np.ndarray) -> np.ndarray:
    count, rows, columns = planes.shape
    return aligned_zeros((count, rows // CELL, columns // CELL, CELL_FIELDS), np.int16)


@inline
def matrix_of(tile: Tile, level: int, which: int, member: int) -> Matrix:
    """One of a level's matrices; `member` is the class. A twin that has no member shares its class's."""
    matrices, at = tile.work["matrices"], 5 * (level * MATRICES + which)
    start, stride, members = element(matrices, at), element(matrices, at + 1), element(matrices, at + 2)
    own = member - members if member >= members else member
    return Matrix(start + own * stride, element(matrices, at + 3), element(matrices, at + 4))


@inline
def sample_at(planes: np.ndarray, plane: int, y: int, x: int) -> int:
    """The flat offset of a sample."""
    return (plane * planes.shape[1] + y + MARGIN) * planes.shape[2] + x + MARGIN


@inline
def cell_at(cells: np.ndarray, plane: int, y: int, x: int) -> int:
    """The flat offset of the cell that holds a sample."""
    row, column = quotient(y + MARGIN, CELL), quotient(x + MARGIN, CELL)
    return ((plane * cells.shape[1] + row) * cells.shape[2] + column) * CELL_FIELDS


@inline
def coding_order(y: int, x: int) -> int:
    """A number that grows with the order in which cells are coded: blocks by rows, then a Z curve."""
    row, column = quotient(y, CELL), quotient(x, CELL)
    within = (row & 2) * 4 + (column & 2) * 2 + (row & 1) * 2 + (column & 1)
    return ((row >> 2) * layout.MAX_TILE_BLOCKS + (column >> 2)) * BLOCK_CELLS**2 + within


@inline
def first_amplitude(tile: Tile, node: Node) -> int:
    """Where a patch's amplitudes begin."""
    if not tile.work["keeps_amplitudes"]:
        return 0
    rows, columns = quotient(tile.planes.shape[1], BLOCK), quotient(tile.planes.shape[2], BLOCK)
    block = (node.plane * rows + quotient(node.y, BLOCK)) * columns + quotient(node.x, BLOCK)
    return block * BLOCK**2 + coding_order(node.y, node.x) % BLOCK_CELLS**2 * CELL**2


@inline
def block_node(tile: Tile, plane: int, y: int, x: int) -> Node:
    number = tile.work["block_steps"][quotient(y, BLOCK), quotient(x, BLOCK)]
    step = tile.work["plane_steps"][plane] + number * layout.BLOCK_STEP_UNIT
    return Node(plane, 0, y, x, min(step, layout.MAX_STEP))


@inline
def child_of(node: Node, quarter: int) -> Node:
    half = BLOCK >> (node.level + 1)
    return Node(
        node.plane, node.level + 1, node.y + half * (quarter >> 1), node.x + half * (quarter & 1), node.step
    )


@inline
def is_inside(tile: Tile, y: int, x: int) -> bool:
    return 0 <= y < tile.work["height"] and 0 <= x < tile.work["width"]


@inline
def can_split(tile: Tile, level: int) -> bool:
    classes = tile.work["classes"]
    return level < LEVELS - 1 and (classes[level + 1] > 0 or classes[level] == 0)


@inline
def copy_square(size: int, source: Window, target: Window) -> None:
    """Vectors have constant lengths, so each size of patch has its own branch."""
    (from_array, from_at, from_stride), (to_array, to_at, to_stride) = source, target
    for _ in range(size):
        if size == BLOCK:
            store(to_array, to_at, load(from_array, from_at, BLOCK))
        elif size == _MIDDLE:
            store(to_array, to_at, load(from_array, from_at, _MIDDLE))
        else:
            store(to_array, to_at, load(from_array, from_at, CELL))
        from_at, to_at = from_at + from_stride, to_at + to_stride


@inline
def window_at(planes: np.ndarray, plane: int, y: int, x: int) -> Window:
    return planes, sample_at(planes, plane, y, x), planes.shape[2]
