"""Patches that are copies of samples decoded earlier, as the letters of a text are."""

from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.context import is_decoded
from patchcodec.format.decoder.patches.entropy import Coder, as_damaged, code_bits, code_symbol
from patchcodec.format.decoder.patches.reconstruct import note_patch
from patchcodec.format.decoder.patches.tile import Node, Tile, cell_at, copy_square, window_at
from patchcodec.format.layout import BLOCK, SYMBOLS
from patchcodec.kernels.jit import inline, inner, wide
from patchcodec.kernels.simd import bit_length, element

# How a patch finds its source: not at all, by a neighbour's offset, or by one of its own.
NO_COPY, AS_LEFT, AS_ABOVE, AS_BENEATH, SPELLED_OUT = range(5)
WAY_PACE, ROW_PACE = 5, 4
Offset = tuple[int, int]  # rows up and columns to the left; (0, 0) is none


@inline
def offset_at(tile: Tile, plane: int, y: int, x: int) -> Offset:
    cell = cell_at(tile.cells, plane, y, x)
    return wide(element(tile.cells, cell + fields.UP)), wide(element(tile.cells, cell + fields.BACK))


@inner
def borrowed_offset(tile: Tile, node: Node, way: int) -> Offset:
    if way == AS_BENEATH and node.plane == 0:
        return 0, 0
    return offset_at(
        tile, node.plane - (way == AS_BENEATH), node.y - (way == AS_ABOVE), node.x - (way == AS_LEFT)
    )


@inner
def can_copy(tile: Tile, node: Node, offset: Offset) -> bool:
    """Of a square's samples, the bottom right one is decoded last."""
    y, x, size = node.y - offset[0], node.x - offset[1], BLOCK >> node.level
    return y >= 0 and x >= 0 and is_decoded(tile, node, y + size - 1, x + size - 1)


@inner
def paint_copy(tile: Tile, node: Node, offset: Offset) -> None:
    size, y, x = BLOCK >> node.level, node.y - offset[0], node.x - offset[1]
    target = window_at(tile.planes, node.plane, node.y, node.x)
    copy_square(size, window_at(tile.planes, node.plane, y, x), target)
    # To its neighbours and to the filter, a copy is as busy as its source.
    source = cell_at(tile.cells, node.plane, y + size // 2, x + size // 2)
    activity = element(tile.cells, source + fields.ACTIVITY)
    reach = element(tile.cells, source + fields.REACH)
    note_patch(tile, node, (wide(activity), wide(reach)), (0, 0), offset)


@inner
def _code_own_offset(tile: Tile, coder: Coder, node: Node, offset: Offset) -> tuple[Coder, Offset]:
    """Rows go as three hexadecimal digits, each with a table for the digits before: lines of text recur."""
    rows, table = 0, 0
    for shift in (8, 4, 0):
        coder, digit = code_symbol(
            tile, coder, offset[0] >> shift & 15, fields.COPY_ROW_TABLES + table, ROW_PACE
        )
        rows = rows * SYMBOLS + digit
        table = table * SYMBOLS + digit + 1
    coder, column = code_bits(tile, coder, node.x - offset[1], bit_length(tile.work["width"] - 1))
    return coder, (rows, node.x - column)


@inner
def way_of(tile: Tile, node: Node, offset: Offset) -> int:
    if offset == (0, 0):
        return NO_COPY
    for way in range(AS_LEFT, SPELLED_OUT):
        if borrowed_offset(tile, node, way) == offset:
            return way
    return SPELLED_OUT


@inner
def _way_table(tile: Tile, node: Node) -> int:
    table = node.level
    for way in range(AS_LEFT, SPELLED_OUT):
        table = 2 * table + (borrowed_offset(tile, node, way) != (0, 0))
    return fields.COPY_WAY_TABLES + table + fields.COPY_WAY_CONTEXTS * (node.plane > 0)


@inner
def code_copy(tile: Tile, coder: Coder, node: Node) -> tuple[Coder, bool]:
    """Code whether a patch is a copy, and if so of what."""
    offset = offset_at(tile, node.plane, node.y, node.x)
    coder, way = code_symbol(tile, coder, way_of(tile, node, offset), _way_table(tile, node), WAY_PACE)
    if way == NO_COPY:
        return coder, False
    if way < SPELLED_OUT:
        offset = borrowed_offset(tile, node, way)
    else:
        coder, offset = _code_own_offset(tile, coder, node, offset)
    if way > SPELLED_OUT or not can_copy(tile, node, offset):
        return as_damaged(tile, coder), True
    if not coder.is_writing:
        paint_copy(tile, node, offset)
    return coder, True
