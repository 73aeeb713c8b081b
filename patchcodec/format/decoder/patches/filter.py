"""The filter after decoding: a chain of small integer convolutions over 2x2 squares of all planes at once.

A row of a layer's input is a line for each pair of inputs, with an int32 for each square. A vector's lanes
are then neighbouring squares, and a row of a plane is such a line as it stands.

Two rows of a 3x3 layer's output take five products of a row of weights and a row of input, not six. With
weights p, q and r, and inputs A to D, they are (p + q) B + p (A - B) + r C and (p + q) B + q (C - B) + r D.
No difference of two inputs passes 16 bits, and sums wrap alike in any order, so the bits are the format's.
"""

import functools
from typing import NamedTuple

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format import layout
from patchcodec.format.decoder.patches.filter_input import CELL_SQUARES, Decoded, read_squares
from patchcodec.format.decoder.patches.fixed import BAND, INT16_MAX
from patchcodec.format.decoder.patches.packing import in_bands, joined
from patchcodec.format.decoder.patches.tile import sample_at
from patchcodec.format.layout import FILTER_GAIN_BITS, FILTER_INPUTS, SAMPLE_LIMIT, WEIGHT_BITS
from patchcodec.format.model import Model
from patchcodec.format.shapes import Arrays, filter_layers
from patchcodec.kernels.buffers import aligned_empty, aligned_zeros
from patchcodec.kernels.cpu import VECTOR_BYTES
from patchcodec.kernels.jit import inline, inner, kernel
from patchcodec.kernels.simd import Lanes, astype, element, full, load, load_pair, pair_products, store, view

# The sums of so many outputs and squares fill eight registers, which leaves every CPU enough for the rest.
_GROUP, _RUN = 4, VECTOR_BYTES // 2
_LINE = 16  # squares in a cache line
_RING = 4  # rows kept of each layer's input
_MOST_TAPS = 4 * 3 * layout.MAX_FILTER_WIDTH // 2
_HALF_BAND = BAND // 2

Group = tuple[Lanes, Lanes, Lanes, Lanes]  # the sums of a group of outputs


class _Chain(NamedTuple):
    weights: np.ndarray
    layers: np.ndarray  # a row each: start among the weights, inputs, outputs, side, terms of p + q


class _Rows(NamedTuple):
    """The latest rows between the layers."""

    rings: np.ndarray  # int32 (layer, row, pair of inputs, square); squares start a cache line in
    taps: np.ndarray  # where in the rings each pair of a window's inputs lies, for the row in hand
    shared: np.ndarray  # int32 sums by layer: (p + q) B, kept for the second row


@inline
def _row_at(rings: np.ndarray, layer: int, row: int) -> int:
    return (layer * _RING + row % _RING) * rings.shape[2] * rings.shape[3] + _LINE


@inline
def _list_taps(rows: _Rows, count: int, first: int, pairs: int, side: int) -> int:
    """After `count` taps, list those of the row that starts at `first`. Return the new count."""
    for column in range(side):
        for pair in range(pairs):
            rows.taps[count + column * pairs + pair] = first + pair * rows.rings.shape[3] + column
    return count + side * pairs


@inner
def _prepare_row(chain: _Chain, rows: _Rows, layer: int, row: int) -> tuple[int, int]:
    """List a row's taps. Return how many the shared product has, and how many the rest."""
    rings, (_, inputs, _, side, terms) = rows.rings, chain.layers[layer]
    pairs, is_second = inputs // 2, row & 1
    if side == 1:
        return 0, _list_taps(rows, 0, _row_at(rings, layer, row), pairs, 1)
    # `middle` is B, and `other` is A for a first row and C for a second.
    middle, other = _row_at(rings, layer, row + 1 - is_second), _row_at(rings, layer, row + is_second)
    difference, count = _row_at(rings, layer, row + 3), 0  # the ring's spare row
    for i in range(-_LINE, pairs * rings.shape[3] - _LINE, _LINE):
        a, b = view(load(rings, other + i, _LINE), np.int16), view(load(rings, middle + i, _LINE), np.int16)
        store(rings, difference + i, view(a - b, np.int32))
    for _ in range(terms):
        count = _list_taps(rows, count, middle, pairs, side)
    end = _list_taps(rows, count, difference, pairs, side)
    return count, _list_taps(rows, end, _row_at(rings, layer, row + 2), pairs, side) - count


@inline
def _add_taps(sums: Group, weights: np.ndarray, at: int, rows: _Rows, taps: tuple[int, int], x: int) -> Group:
    a, b, c, d = sums
    for tap in range(taps[0], taps[1]):
        pairs = view(load(rows.rings, element(rows.taps, tap) + x, _RUN), np.int16)
        a += pair_products(pairs, load_pair(weights, at, _RUN))
        b += pair_products(pairs, load_pair(weights, at + 2, _RUN))
        c += pair_products(pairs, load_pair(weights, at + 4, _RUN))
        d += pair_products(pairs, load_pair(weights, at + 6, _RUN))
        at += 2 * _GROUP
    return a, b, c, d


@inline
def _load_group(sums: np.ndarray, at: int) -> Group:
    a, b = load(sums, at, _RUN), load(sums, at + _RUN, _RUN)
    return a, b, load(sums, at + 2 * _RUN, _RUN), load(sums, at + 3 * _RUN, _RUN)


@inline
def _as_pairs(first: Lanes, second: Lanes, bits: int, lowest: int) -> Lanes:
    """Two outputs from their sums, which hold the half that rounds them."""
    first, second = min(max(first >> bits, lowest), INT16_MAX), min(max(second >> bits, lowest), INT16_MAX)
    return first & 0xFFFF | second << 16


@inner
def _convolve_row(chain: _Chain, rows: _Rows, layer: int, row: int, count: int, planes: int) -> None:
    """One row of a layer's output, from the rows of its input that start at `row`."""
    weights, rings, pitch = chain.weights, rows.rings, rows.rings.shape[3]
    start, _, outputs, side, _ = chain.layers[layer]
    is_first, is_last = layer == 0, layer == len(chain.layers) - 1
    bits, lowest = WEIGHT_BITS + FILTER_GAIN_BITS * (is_last - is_first), -INT16_MAX * is_last
    (shared_taps, own_taps), out = _prepare_row(chain, rows, layer, row), _row_at(rings, layer + 1, row)
    is_second, half = side > 1 and row & 1 == 1, full(_RUN, 1 << (bits - 1), np.int32)
    group_taps = shared_taps + own_taps * (1 + (side > 1))  # that a group has weights for
    for x in range(0, count, _RUN):
        for group in range(0, 4 * planes if is_last else outputs, _GROUP):
            at = start + 2 * group * group_taps
            kept = (layer * rows.shared.shape[1] + group) * pitch + _GROUP * x
            sums = half, half, half, half
            if is_second:
                sums = _load_group(rows.shared, kept)
            elif side > 1:
                sums = _add_taps(sums, weights, at, rows, (0, shared_taps), x)
                for i in range(_GROUP):
                    store(rows.shared, kept + i * _RUN, sums[i])
            at += 2 * _GROUP * (shared_taps + own_taps * is_second)
            a, b, c, d = _add_taps(sums, weights, at, rows, (shared_taps, shared_taps + own_taps), x)
            store(rings, out + (group >> 1) * pitch + x, _as_pairs(a, b, bits, lowest))
            store(rings, out + ((group >> 1) + 1) * pitch + x, _as_pairs(c, d, bits, lowest))


@inner
def _mend_row(
    tile: Decoded, y: int, rings: np.ndarray, at: int, strengths: np.ndarray, out: np.ndarray
) -> None:
    """Add a row of the last layer's output to two rows of each plane."""
    for line in range(2 * len(out)):
        first, strength = sample_at(out, line >> 1, y + (line & 1), 0), strengths[line >> 1]
        for x in range(0, tile.width, BAND):
            change = view(load(rings, at + line * rings.shape[3] + (x >> 1), _HALF_BAND), np.int16)
            change = (astype(change, np.int32) * strength + layout.FULL_STRENGTH // 2) >> 3
            filtered = astype(load(tile.planes, first + x, BAND), np.int32) + change
            store(out, first + x, min(max(filtered, -SAMPLE_LIMIT), SAMPLE_LIMIT))


@kernel
def _run_chain(
    chain: _Chain, rows: _Rows, tile: Decoded, span: tuple[int, int], strengths: np.ndarray, out: np.ndarray
) -> None:
    """Each new row of input runs down the chain as far as the rows before it allow."""
    (top, bottom), depth, rings, rim = span, len(chain.layers), rows.rings, 0
    for layer in range(depth):
        rim += chain.layers[layer, 3] // 2  # squares that the chain needs on each side
    spare = -rim % CELL_SQUARES  # squares read before the first that is needed, to start at a cell
    for fed in range((bottom - top) // 2 + 2 * rim):
        row, count, at = fed, tile.width // 2 + 2 * rim, _row_at(rings, 0, fed) - spare
        read_squares(
            tile, top + 2 * (row - rim), -2 * (rim + spare), count + 2 * spare, rings, at, rings.shape[3]
        )
        for layer in range(depth):
            lost = chain.layers[layer, 3] - 1
            row, count = row - lost, count - lost
            if row >= 0:
                _convolve_row(chain, rows, layer, row, count, len(out))
        if row >= 0:
            _mend_row(tile, top + 2 * row, rings, _row_at(rings, depth, row), strengths, out)


def _factors(layer: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The rows of weights that two rows share, and their own. Where p + q passes 16 bits, it is two terms."""
    if layer.shape[1] == 1:
        return [], [layer]
    p, q, r = layer.swapaxes(0, 1)
    return [p + q] if np.array_equal(p + q, p.astype(int) + q) else [p, q], [p, r, q, r]


def _lay_out(model: Model, choice: int) -> Arrays:
    layers = filter_layers(model.arrays, choice)
    if not layers:
        raise DamagedError("the file is damaged: it names a filter that its model lacks")
    matrices, shapes = [], []
    for layer in layers:
        (outputs, side, _, inputs), (shared, own) = layer.shape, _factors(layer)
        matrices.append(in_bands(np.hstack(shared + own).reshape(1, outputs, -1), _GROUP, 2))
        shapes.append((inputs, outputs, side, len(shared)))
    weights, starts = joined(matrices)
    return {"weights": weights, "layers": np.column_stack([starts, shapes])}


@functools.lru_cache(maxsize=8)
def _chain(model: Model, choice: int) -> _Chain:
    return _Chain(**model.derived(_lay_out, choice))


def _blank_rows(chain: _Chain, width: int) -> _Rows:
    # An odd number of cache lines keeps the lines of a row from falling into the same sets of the cache.
    pitch = layout.round_up(width // 2 + layout.FILTER_REACH + _LINE + _RUN, 2 * _LINE) + _LINE
    shape = len(chain.layers) + 1, _RING, max(int(chain.layers[:, 2].max()), FILTER_INPUTS) // 2, pitch
    shared = aligned_empty((len(chain.layers), 2 * shape[2], pitch), np.int32)
    return _Rows(aligned_zeros(shape, np.int32), np.empty(_MOST_TAPS, np.int64), shared)


def apply_filter(
    model: Model, choice: int, tile: Decoded, strengths: bytes, spans: list[tuple[int, int]]
) -> np.ndarray:
    """New planes with these spans of rows filtered, and the rest unset. Margins must be filled."""
    chain, out = _chain(model, choice), aligned_empty(tile.planes.shape, np.int16)
    rows = _blank_rows(chain, tile.width)
    for span in spans:
        _run_chain(chain, rows, tile, span, np.array(list(strengths), np.int32), out)
    return out
