"""The encoder's search for copies: each 6x6 square of the first plane is linked to earlier ones like it."""

import numpy as np

from patchcodec.encoder.search.trellis import UNREACHABLE, Search
from patchcodec.format.decoder.patches.coefficients import own_step
from patchcodec.format.decoder.patches.copies import (
    AS_LEFT,
    SPELLED_OUT,
    Offset,
    borrowed_offset,
    can_copy,
    way_of,
)
from patchcodec.format.decoder.patches.fixed import BAND, exp2, log2, quotient
from patchcodec.format.decoder.patches.tile import MARGIN, Node, Tile, sample_at
from patchcodec.format.layout import BLOCK, BLOCK_CELLS, CELL, OCTAVE, TYPICAL_COARSENESS
from patchcodec.kernels.jit import inline, inner, kernel, wide
from patchcodec.kernels.simd import Lanes, astype, bit_length, bits_of, element, full, load, store, total

Copy = tuple[float, Offset]  # a cost, and the offset that has it
NO_LINKS = np.zeros((2, 0, 0), np.int32)
SAME, SIMILAR = range(2)  # a square is linked to the first that is the same, and to the last that is similar
SIMILAR_BITS = 10  # squares are similar if their samples differ only in so many low bits
FLAT_VARIANCE = 0.25
FLAT_SHARE = 0.1  # of the cells: a photo has fewer that are exactly flat, and is not searched
REPEAT_SHARE = 0.05  # of the cells' variance: with less in repeats, copies do not pay for their flags
BORROWED_BITS, OWN_WAY_BITS = 2.0, 2.0
_USE_WEIGHT = 8  # of a row that a copy has gone up by, against one that none has
_HASH_BITS = 19
_ACROSS, _DOWN = 0x9E3779B1, 0x85EBCA6B  # odd multipliers that mix well


@inline
def _hash(values: np.ndarray, at: int, stride: int, multiplier: int) -> Lanes:
    """Of six values, for a band of places at once."""
    mixed = full(BAND, 0, np.int32)
    for i in range(CELL):
        mixed = (mixed + astype(load(values, at + i * stride, BAND), np.int32)) * multiplier
    return mixed


@kernel
def _link_squares(
    plane: np.ndarray, to_first: bool, runs: np.ndarray, latest: np.ndarray, links: np.ndarray
) -> None:
    """A square's link is the flat offset of the last or the first one with the same hash, or 0.

    Squares whose rows are all alike get none: they are everywhere, and cheap to code anyway.
    """
    columns, flat_links = plane.shape[1], links.reshape(-1)
    first, end = MARGIN * columns, plane.size - MARGIN * columns
    for at in range(first, end, BAND):
        store(runs, at, _hash(plane, at, 1, _ACROSS))
    for at in range(first, end, BAND):
        squares = _hash(runs, at, columns, _DOWN)
        striped = bits_of(squares == _hash(runs, at, 0, _DOWN))
        if striped == (1 << BAND) - 1:
            continue
        store(runs, at, squares)
        for lane in range(BAND):
            if not striped >> lane & 1:
                square = element(runs, at + lane)
                slot = square >> (32 - _HASH_BITS) & ((1 << _HASH_BITS) - 1)
                earlier, latest[slot] = latest[slot], at + lane
                if earlier and element(runs, earlier) == square:
                    flat_links[at + lane] = (to_first and flat_links[earlier]) or earlier


def _link(plane: np.ndarray, to_first: bool, links: np.ndarray) -> None:
    _link_squares(plane, to_first, np.zeros_like(links), np.zeros(1 << _HASH_BITS, np.int32), links)


def _of_cells(links: np.ndarray) -> np.ndarray:
    return links[MARGIN:-MARGIN:CELL, MARGIN:-MARGIN:CELL]


def link_repeats(plane: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The links of a tile's first plane, given its cells' variances; NO_LINKS if too little of it repeats."""
    flat = variances < FLAT_VARIANCE
    if flat.mean() < FLAT_SHARE:
        return NO_LINKS
    links = np.zeros((2, *plane.shape), np.int32)
    _link(plane, True, links[SAME])
    if variances[_of_cells(links[SAME]) > 0].sum() <= REPEAT_SHARE * variances.sum():
        return NO_LINKS
    # The background lies midway between two levels, so that what barely differs from it is similar.
    background = int(np.median(_of_cells(plane)[flat]))
    _link((plane - (background - (1 << SIMILAR_BITS - 1))) >> SIMILAR_BITS, False, links[SIMILAR])
    return links


def uses_of_cells(links: np.ndarray) -> np.ndarray:
    """How often each cell will be seen: not at all if it repeats another, or else once and in each repeat."""
    firsts = _of_cells(links[SAME])
    rows, columns = np.divmod(firsts[firsts > 0], links.shape[2])
    uses = (firsts == 0).astype(np.float32)
    # A repeat's source lies across cells. The one that holds its middle stands for them.
    middle = [(at + CELL // 2 - MARGIN) // CELL for at in (rows, columns)]
    sources = np.ravel_multi_index(middle, uses.shape, "clip")
    return uses + np.bincount(sources, minlength=uses.size).reshape(uses.shape)


@inner
def _copy_error(tile: Tile, search: Search, node: Node, offset: Offset, enough: float) -> float:
    """The squared error of a copy. Counting stops once it is past `enough`."""
    if not can_copy(tile, node, offset):
        return UNREACHABLE
    size, stride = BLOCK >> node.level, tile.planes.shape[2]
    origin, error = sample_at(tile.planes, node.plane, node.y, node.x), 0.0
    for row in range(origin, origin + size * stride, stride):
        squares = full(CELL, 0, np.float32)
        for at in range(row, row + size, CELL):
            change = load(search.source, at, CELL) - load(
                tile.planes, at - offset[0] * stride - offset[1], CELL
            )
            squares += astype(change, np.float32) * astype(change, np.float32)
        error += total(squares)
        if error > enough:
            break
    return error


@inline
def _own_offset_bits(tile: Tile, search: Search, rows: int) -> float:
    """Rows that copies have gone up by lately are cheap. The column is not entropy-coded."""
    uses, total_uses = element(search.scratch["row_uses"], rows), search.scratch["all_row_uses"]
    row_bits = (log2(_USE_WEIGHT * total_uses + tile.work["height"]) - log2(_USE_WEIGHT * uses + 1)) / OCTAVE
    return OWN_WAY_BITS + row_bits + bit_length(tile.work["width"] - 1)


@inline
def note_copy(tile: Tile, search: Search, node: Node, offset: Offset) -> None:
    if way_of(tile, node, offset) == SPELLED_OUT:
        search.scratch["row_uses"][offset[0]] += 1
        search.scratch["all_row_uses"] += 1


@inline
def _cheaper(tile: Tile, search: Search, node: Node, best: Copy, offset: Offset, fee: float) -> Copy:
    cost = fee + _copy_error(tile, search, node, offset, best[0] - fee) if fee < best[0] else UNREACHABLE
    return (cost, offset) if cost < best[0] else best


@inner
def _try_link(tile: Tile, search: Search, node: Node, best: Copy, at: int, link: int, price: float) -> Copy:
    """The copy that takes the square at `link` to that at `at`, if it is cheaper."""
    stride = tile.planes.shape[2]
    rows = quotient(at, stride) - quotient(link, stride)
    offset = rows, at - link - rows * stride
    return _cheaper(tile, search, node, best, offset, price * _own_offset_bits(tile, search, rows))


@inner
def best_copy(tile: Tile, search: Search, node: Node) -> Copy:
    """The cheapest copy for a node: by its neighbours' offsets, or along the links of any of its cells."""
    scale = (exp2(own_step(tile, node, TYPICAL_COARSENESS)) / 256) ** 2
    price, best = search.scratch["bit_price"] * scale, (UNREACHABLE, (0, 0))
    for way in range(AS_LEFT, SPELLED_OUT):
        best = _cheaper(tile, search, node, best, borrowed_offset(tile, node, way), price * BORROWED_BITS)
    span, same, similar = BLOCK_CELLS >> node.level, search.links[SAME], search.links[SIMILAR]
    least_fee = price * (OWN_WAY_BITS + bit_length(tile.work["width"] - 1))
    for cell in range(span * span):
        link = at = sample_at(tile.planes, 0, node.y + cell // span * CELL, node.x + cell % span * CELL)
        if element(same, at):
            best = _try_link(tile, search, node, best, at, wide(element(same, at)), price)
        for _ in range(search.scratch["copy_tries"] // span):
            link = wide(element(similar, link))
            if link == 0 or best[0] <= least_fee:
                break
            best = _try_link(tile, search, node, best, at, link, price)
    return (best[0] / scale if best[0] < UNREACHABLE else UNREACHABLE), best[1]
