"""Trellis-coded quantisation: the amplitudes, and how many of them, that cost least in error and bits.

Each of the eight states of the quantiser is a lane of a vector. A lane carries the memory of its own best
path, so that every rate is the one the entropy coder will start from.
"""

from typing import NamedTuple

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.coefficients import (
    NEWS_SHIFT,
    amplitude_of,
    news_of,
    scale_bias,
    table_group,
    to_bin,
)
from patchcodec.format.decoder.patches.fixed import log2_of_lanes
from patchcodec.format.decoder.patches.network import first_memory
from patchcodec.format.decoder.patches.tile import BUFFER, Node, Tile, matrix_of
from patchcodec.format.layout import BINS, LEVELS, MEMORY, NEXT_STATE
from patchcodec.kernels.jit import inline, inner, wide
from patchcodec.kernels.simd import (
    Lanes,
    add_saturating,
    astype,
    element,
    full,
    gather,
    load,
    load_pair,
    pair_products,
    permute,
    store,
    view,
    where,
)

STATES = len(NEXT_STATE)
PRICED_MAGNITUDES = 64  # larger ones pay for the largest of these, and for their extra length
RATE_UNIT = 1024  # to a bit
UNREACHABLE = 1e30
_STATES = np.arange(STATES, dtype=np.int32)
_FROM_EVEN, _FROM_ODD = np.ascontiguousarray(np.argsort(NEXT_STATE, axis=0).T, np.int32)

SEARCH = np.dtype(
    [
        # The node in hand.
        ("patch", np.int16, BUFFER),
        ("ranking", np.int32, BUFFER),
        ("residual", np.int16, BUFFER),
        ("coefficients", np.float32, BUFFER),  # each in its own step
        # The trellis. Memories are stored by pairs of units, with a lane for each state.
        ("first_memory", np.int16, 2 * MEMORY),
        ("memories", np.int16, (MEMORY // 2, STATES, 2)),
        ("trail", np.int32, (BUFFER, STATES)),  # an amplitude, times STATES, plus the state before
        ("end_costs", np.float32, STATES),
        ("end_counts", np.int32, STATES),
        # The best patch so far at each level, kept while its quarters are tried.
        ("best_sums", np.int32, (LEVELS, BUFFER)),
        ("best_amplitudes", np.int16, (LEVELS, BUFFER)),
        ("best_class", np.int64, LEVELS),
        ("best_count", np.int64, LEVELS),
        ("best_offset", np.int64, (LEVELS, 2)),
        ("best_base", np.int64, LEVELS),
        ("whole", np.float64, LEVELS),
        ("split", np.float64, LEVELS),
        ("quarters", np.int64, LEVELS),
        # How often copies have gone up by each number of rows.
        ("row_uses", np.int64, (layout.MAX_TILE_BLOCKS + 1) * layout.BLOCK),
        ("all_row_uses", np.int64),
        # Settings.
        ("bit_price", np.float32),  # in squared steps
        ("tries", np.int64, LEVELS),
        ("class_margin", np.int64),
        ("split_margin", np.int64),
        ("least_last", np.float32),
        ("copy_tries", np.int64),
        ("plain_energy", np.float32),
        ("split_doubt", np.int64),
    ],
    align=True,
)


class Search(NamedTuple):
    scratch: np.void  # one SEARCH record
    source: np.ndarray  # the planes to be coded, laid out as the tile's
    links: np.ndarray  # as `link_repeats` gives them
    # Pairs of int16 rates, as int32. By bin: to stop, and to go on. Then by table and magnitude: its own, and
    # that of the next larger.
    rates: np.ndarray


@inline
def _recall(tile: Tile, search: Search, row: int, came_from: Lanes, news: Lanes) -> tuple[Lanes, Lanes]:
    """Move each path's memory on by its `news`. Return what it says of the next size, and of stopping."""
    weights, memories = tile.weights, search.scratch["memories"]
    both_units = view(news | (news << 16), np.int16)
    scale = stop = full(STATES, 0, np.int32)
    for unit in range(0, MEMORY, 2):
        pairs = view(load(memories, unit * STATES, 16), np.int32)
        inflow = load_pair(weights, row + fields.TO_MEMORY + unit, STATES) * both_units
        memory = add_saturating(view(permute(pairs, came_from), np.int16), inflow)
        store(memories, unit * STATES, memory)
        recalled = max(memory, 0)
        scale += pair_products(recalled, load_pair(weights, row + fields.TO_SCALE + unit, STATES))
        stop += pair_products(recalled, load_pair(weights, row + fields.TO_STOP + unit, STATES))
    return scale, stop


@inline
def _rates_at(search: Search, offsets: Lanes) -> tuple[Lanes, Lanes]:
    """Both rates of each pair. Fetching lane by lane is slow, so one fetch brings two."""
    pairs = gather(search.rates, offsets)
    return astype(pairs & 0xFFFF, np.float32), astype(pairs >> 16, np.float32)


@inline
def _error_of(amplitude: Lanes, size: np.float32) -> Lanes:
    """The squared error, counted from that of coding nothing."""
    steps = astype(amplitude, np.float32)
    return steps * (steps - (size + size))


@inline
def _advance(search: Search, costs: Lanes, tables: Lanes, size: np.float32) -> tuple[Lanes, Lanes, Lanes]:
    """For each state, the cheaper way into it: its cost, its amplitude, and the state that it comes from."""
    quantiser, price = load(_STATES, 0, STATES) & 1, search.scratch["bit_price"] / np.float32(RATE_UNIT)
    from_even, from_odd = load(_FROM_EVEN, 0, STATES), load(_FROM_ODD, 0, STATES)
    # Of the two magnitudes around the coefficient, one is even and the other odd.
    below = (quantiser + np.int32(size)) >> 1
    even, odd = amplitude_of((below + 1) & -2, quantiser), amplitude_of(below | 1, quantiser)
    lower, upper = _rates_at(search, tables * PRICED_MAGNITUDES + (min(below, PRICED_MAGNITUDES - 1) + BINS))
    is_lower_even = below & 1 == 0
    by_even = permute(where(is_lower_even, lower, upper) * price + (costs + _error_of(even, size)), from_even)
    by_odd = permute(where(is_lower_even, upper, lower) * price + (costs + _error_of(odd, size)), from_odd)
    is_odd = by_odd < by_even
    amplitude = where(is_odd, permute(odd, from_odd), permute(even, from_even))
    return min(by_odd, by_even), amplitude, where(is_odd, from_odd, from_even)


@inner
def _walk_forward(tile: Tile, search: Search, node: Node, class_: int, length: int) -> None:
    """Leave, for each state, the cheapest path that stops in it."""
    scratch, row = search.scratch, matrix_of(tile, node.level, fields.POSITIONS, class_).start
    coarseness = matrix_of(tile, node.level, fields.COARSENESS, class_).start
    states, price = load(_STATES, 0, STATES), scratch["bit_price"] / np.float32(RATE_UNIT)
    store(scratch["first_memory"], 0, first_memory(tile, node, class_))
    for unit in range(0, MEMORY, 2):
        store(scratch["memories"], unit * STATES, load_pair(scratch["first_memory"], unit, STATES))
    end_costs = full(STATES, UNREACHABLE, np.float32)
    costs, may_stop, came_from = where(states == 0, 0, end_costs), states == 0, states
    amplitude = end_counts = full(STATES, 0, np.int32)
    for i in range(length + 1):
        scale, stop = _recall(tile, search, row, came_from, log2_of_lanes(amplitude + 1) >> NEWS_SHIFT)
        to_stop, to_go = _rates_at(search, to_bin(stop, element(tile.weights, row + fields.STOP_BIAS)))
        stopped = where(may_stop, costs + to_stop * price, UNREACHABLE)
        end_counts, end_costs = where(stopped < end_costs, i, end_counts), min(stopped, end_costs)
        if i == length:
            break
        scale_bin = to_bin(scale, scale_bias(tile, node, row, element(tile.weights, coarseness + i)))
        tables = scale_bin + ((states & 1) * BINS + table_group(i))
        size = min(abs(element(scratch["coefficients"], i)), np.float32(2 * layout.MAX_INDEX - 4))
        costs = where(may_stop, costs + to_go * price, costs)
        costs, amplitude, came_from = _advance(search, costs, tables, size)
        if size > 2 * PRICED_MAGNITUDES:
            costs += scratch["bit_price"] * (news_of(wide(size) // (2 * PRICED_MAGNITUDES)) - 8) / 6
        store(scratch["trail"], i * STATES, amplitude * STATES + came_from)
        may_stop, row = amplitude > 0, row + fields.POSITION_ROW
    store(scratch["end_costs"], 0, end_costs)
    store(scratch["end_counts"], 0, end_counts)


@inline
def _cheapest_end(search: Search) -> int:
    costs, state = search.scratch["end_costs"], 0
    for other in range(1, STATES):
        state = other if element(costs, other) < element(costs, state) else state
    return state


@inner
def quantise(tile: Tile, search: Search, node: Node, class_: int, length: int) -> float:
    """Quantise the first `length` of `coefficients`. Return the cost, counted from that of coding none."""
    _walk_forward(tile, search, node, class_, length)
    return element(search.scratch["end_costs"], _cheapest_end(search))


@inner
def trace_back(search: Search, amplitudes: np.ndarray) -> int:
    """Write out the signed amplitudes that `quantise` chose, and return how many there are."""
    scratch, state = search.scratch, _cheapest_end(search)
    count = wide(element(scratch["end_counts"], state))
    for i in range(count - 1, -1, -1):
        amplitude, state = divmod(wide(element(scratch["trail"], i * STATES + state)), STATES)
        amplitudes[np.uint64(i)] = -amplitude if element(scratch["coefficients"], i) < 0 else amplitude
    return count
