"""A patch's coefficients in the stream. Each one's chances come from a memory of those before it."""

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.entropy import Coder, code_bits, code_stop, code_symbol
from patchcodec.format.decoder.patches.fixed import log2
from patchcodec.format.decoder.patches.network import first_memory
from patchcodec.format.decoder.patches.tile import POSITION_ROW, Node, Tile, first_amplitude, matrix_of
from patchcodec.format.layout import BINS, MEMORY, NEXT_STATE, SYMBOLS
from patchcodec.kernels.jit import inline, inner, wide
from patchcodec.kernels.simd import (
    Lanes,
    add_saturating,
    bit_length,
    element,
    load,
    pair_products,
    prefetch,
    total,
)

ESCAPE = SYMBOLS - 1
FLAT_PACE = 5  # of the tables that start flat
BIN_BITS = 16  # fraction bits of what the memory says, before it picks a bin
BIAS_BITS = 8
NEWS_SHIFT = 5
UNCODED_BITS = np.maximum(np.arange(BINS) - layout.UNSHIFTED_BINS, 0) // layout.BINS_PER_OCTAVE  # by bin
_FIRST_SHIFTED_BIN = layout.UNSHIFTED_BINS + layout.BINS_PER_OCTAVE
_TRANSITIONS = np.array(NEXT_STATE)
_LINE = 32  # weights in a cache line
_ROWS_AHEAD, _LINES_AHEAD = 4, 4


@inline
def next_trellis(trellis: int, magnitude: int) -> int:
    return element(_TRANSITIONS, 2 * trellis + (magnitude & 1))


@inline
def amplitude_of(magnitude: Lanes, quantiser: Lanes) -> Lanes:
    """In steps: one quantiser has the even amplitudes, the other zero and the odd ones."""
    return max(2 * magnitude - quantiser, 0)


@inline
def news_of(amplitude: int) -> int:
    """How strongly a coefficient of this amplitude enters the memory."""
    return log2(amplitude + 1) >> NEWS_SHIFT


@inline
def own_step(tile: Tile, node: Node, coarseness: Lanes) -> Lanes:
    """The step of a component. Its coarseness, as packed, is not negative."""
    return min(node.step + (tile.work["tilt"] * coarseness >> layout.TILT_BITS), layout.MAX_STEP)


@inline
def scale_bias(tile: Tile, node: Node, row: int, coarseness: int) -> int:
    """A position's bias, lowered by as much as its own step is coarser."""
    coarser = own_step(tile, node, coarseness) - node.step
    return element(tile.weights, row + fields.SCALE_BIAS) - layout.BINS_PER_OCTAVE * coarser


@inline
def to_bin(said: Lanes, bias: int) -> Lanes:
    return min(max((said + (bias << (BIN_BITS - BIAS_BITS))) >> BIN_BITS, 0), BINS - 1)


@inline
def table_group(position: int) -> int:
    """The first magnitude table for this position; the quantiser and the bin pick among those after it."""
    return ((position >= 3) + (position >= 16)) * 2 * BINS


@inline
def _ask(tile: Tile, recalled: Lanes, question: int, bias: int) -> int:
    """The bin that the memory picks, by the weights at `question`."""
    return to_bin(wide(total(pair_products(recalled, load(tile.weights, question, MEMORY)))), bias)


@inline
def _code_magnitude(
    tile: Tile, coder: Coder, magnitude: int, tables: int, scale_bin: int
) -> tuple[Coder, int]:
    low = element(UNCODED_BITS, scale_bin)
    coder, high = code_symbol(
        tile, coder, min(magnitude >> low, ESCAPE), tables + scale_bin, tile.work["pace"]
    )
    if high < ESCAPE and scale_bin < _FIRST_SHIFTED_BIN:
        return coder, high
    if high == ESCAPE:
        excess = (magnitude >> low) - ESCAPE + 1
        coder, length = code_symbol(tile, coder, bit_length(excess) - 1, fields.ESCAPE_TABLE, FLAT_PACE)
        coder, rest = code_bits(tile, coder, excess - (1 << length), length)
        high += (1 << length) - 1 + rest
    if low:
        coder, rest = code_bits(tile, coder, magnitude & ((1 << low) - 1), low)
        high = high << low | rest
    return coder, min(high, layout.MAX_INDEX)


@inline
def _fetch_ahead(weights: np.ndarray, row: int, ahead: int, is_writing: bool) -> None:
    """The classes' weights do not fit the nearer caches, and memory is idle while symbols are decoded.

    So it fetches a later row of POSITIONS, and for a reader the next piece of what will paint the patch.
    """
    for line in range(2):
        prefetch(weights, row + _ROWS_AHEAD * POSITION_ROW + line * _LINE)
    if not is_writing:
        for line in range(_LINES_AHEAD):
            prefetch(weights, ahead + line * _LINE)


@inline
def _code_amplitudes(tile: Tile, coder: Coder, node: Node, class_: int, count: int) -> tuple[Coder, int]:
    weights, first, kept = tile.weights, first_amplitude(tile, node), tile.work["kept"][node.level]
    row = matrix_of(tile, node.level, fields.POSITIONS, class_).start
    coarseness = matrix_of(tile, node.level, fields.COARSENESS, class_).start
    ahead = matrix_of(tile, node.level, fields.REDUCE, class_).start
    memory, trellis, may_stop, i = first_memory(tile, node, class_), 0, True, 0
    while True:
        recalled = max(memory, 0)
        bias = scale_bias(tile, node, row, element(weights, coarseness + i))
        scale_bin = _ask(tile, recalled, row + fields.TO_SCALE, bias)
        if may_stop:
            stop_bin = _ask(tile, recalled, row + fields.TO_STOP, element(weights, row + fields.STOP_BIAS))
            coder, stops = code_stop(tile, coder, i == count, stop_bin)
            if stops:
                return coder, i
        if i == kept:
            return coder, i
        _fetch_ahead(weights, row, ahead, coder.is_writing)
        given, quantiser = wide(element(tile.amplitudes, first + i)), trellis & 1
        tables = table_group(i) + quantiser * BINS
        coder, magnitude = _code_magnitude(tile, coder, (abs(given) + 1) >> 1, tables, scale_bin)
        row, ahead, may_stop, amplitude = row + POSITION_ROW, ahead + _LINES_AHEAD * _LINE, magnitude > 0, 0
        if may_stop:
            amplitude = 2 * magnitude - quantiser
            inflow = load(weights, row + fields.TO_MEMORY, MEMORY) * news_of(amplitude)
            memory = add_saturating(memory, inflow)
            coder, is_negative = code_bits(tile, coder, wide(given < 0), 1)
            amplitude = (amplitude ^ -is_negative) + is_negative
        tile.amplitudes[np.uint64(first + i)] = amplitude
        trellis, i = next_trellis(trellis, magnitude), i + 1


@inner
def code_coefficients(tile: Tile, coder: Coder, node: Node, class_: int, count: int) -> tuple[Coder, int]:
    """Code a patch's `amplitudes`, and how many there are.

    The direction is spelled out as a constant, so that each gets a loop with nothing of the other's in it.
    """
    if coder.is_writing:
        return _code_amplitudes(tile, Coder(True, coder.state, coder.cursor), node, class_, count)
    return _code_amplitudes(tile, Coder(False, coder.state, coder.cursor), node, class_, count)
