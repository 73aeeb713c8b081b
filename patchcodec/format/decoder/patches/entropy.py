"""The entropy coder: range asymmetric numeral systems (rANS) with adaptive tables.

Every `code_` function both writes and reads. When the tile is being written it takes the value, and when
it is being read it ignores that argument; either way it returns the coder, moved on, and the value. So the
two cannot disagree. rANS decodes in the reverse order of encoding, so a writer only lists its symbols'
ranges, and `finish` codes them.
"""

from typing import NamedTuple

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format.decoder.patches.fixed import BAND, quotient
from patchcodec.format.decoder.patches.tile import Tile
from patchcodec.format.layout import CERTAIN, PROBABILITY_BITS, SYMBOLS
from patchcodec.kernels.jit import inline, inner, kernel, wide
from patchcodec.kernels.simd import element, load, store, total

WORD_BITS = 16
LOWEST_STATE = 1 << 24  # states stay below this times a word
STATE_BYTES = 5
TABLE_FRACTION_BITS = 8  # adaptive tables hold more bits than the coder uses, so that small steps add up
_FLAG_TOP = (CERTAIN - 2) << TABLE_FRACTION_BITS


class Coder(NamedTuple):
    """Handed from symbol to symbol, so that it stays in registers."""

    is_writing: bool
    state: int
    cursor: int  # in the tile's stream


WRITER = Coder(is_writing=True, state=0, cursor=0)


def tables_of(counts: np.ndarray) -> np.ndarray:
    """A table holds where each symbol starts. Each has one slot beyond its count, so none is impossible."""
    sizes = counts.astype(np.int32) + 1
    return (sizes.cumsum(1, np.int32) - sizes) << TABLE_FRACTION_BITS


_TARGETS = tables_of(np.eye(SYMBOLS) * (CERTAIN - SYMBOLS))  # by symbol, the table that is sure of it


@inline
def _slot(coder: Coder) -> int:
    """A reader's next symbol is the one whose range holds this number."""
    return coder.state & (CERTAIN - 1)


@inline
def _code_range(tile: Tile, coder: Coder, start: int, size: int) -> Coder:
    stream, cursor = tile.stream, coder.cursor
    if coder.is_writing:
        stream[np.uint64(cursor)], stream[np.uint64(cursor + 1)] = start, size
        return Coder(coder.is_writing, coder.state, cursor + 2)
    state = size * (coder.state >> PROBABILITY_BITS) + (_slot(coder) - start)
    if state < LOWEST_STATE:
        # Streams end in a spare word. A damaged one keeps reading it, and is caught by its cursor.
        state, cursor = state << WORD_BITS | wide(element(stream, min(cursor, stream.size - 1))), cursor + 1
    return Coder(coder.is_writing, state, cursor)


@inline
def code_bits(tile: Tile, coder: Coder, value: int, bits: int) -> tuple[Coder, int]:
    """Up to 15 bits, all values equally likely."""
    spare = PROBABILITY_BITS - bits
    if not coder.is_writing:
        value = _slot(coder) >> spare
    return _code_range(tile, coder, value << spare, 1 << spare), value


@inline
def code_flag(tile: Tile, coder: Coder, flag: bool, chance: int) -> tuple[Coder, bool]:
    if flag if coder.is_writing else _slot(coder) < chance:
        return _code_range(tile, coder, 0, chance), True
    return _code_range(tile, coder, chance, CERTAIN - chance), False


@inline
def code_stop(tile: Tile, coder: Coder, stop: bool, stop_bin: int) -> tuple[Coder, bool]:
    stops = tile.work["stops"]
    chance = wide(element(stops, stop_bin))
    coder, stop = code_flag(tile, coder, stop, (chance >> TABLE_FRACTION_BITS) + 1)
    stops[np.uint64(stop_bin)] = chance + ((_FLAG_TOP * stop - chance) >> tile.work["pace"])
    return coder, stop


@inline
def code_symbol(tile: Tile, coder: Coder, symbol: int, table: int, pace: int) -> tuple[Coder, int]:
    """One of 16 symbols. Its table then moves 2**-pace of the way towards it."""
    tables, first = tile.work["tables"], table * SYMBOLS
    if not coder.is_writing:
        # With a branch for each step, the CPU guesses the symbol and runs on. Vectors would be slower.
        symbol, past = 0, (_slot(coder) + 1) << TABLE_FRACTION_BITS
        while element(tables, first + symbol + 1) < past and symbol < SYMBOLS - 1:
            symbol += 1
    start = wide(element(tables, first + symbol)) >> TABLE_FRACTION_BITS
    end = wide(element(tables, first + symbol + 1)) >> TABLE_FRACTION_BITS  # after the last symbol, 0
    starts = load(tables, first, SYMBOLS)
    store(tables, first, starts + ((load(_TARGETS, symbol * SYMBOLS, SYMBOLS) - starts) >> pace))
    return _code_range(tile, coder, start, (end - start) & (CERTAIN - 1)), symbol


@inner
def code_weighted(tile: Tile, coder: Coder, choice: int, count: int, weight: int) -> tuple[Coder, int]:
    """One of `count` choices, by the `class_weights`, which are `weight` in all."""
    weights, slot, share = tile.work["class_weights"], _slot(coder), quotient((CERTAIN - count) << 16, weight)
    start = first = 0
    while first + BAND < count:  # whole bands are skipped at once
        end = start + BAND + total(load(weights, first, BAND) * share >> 16)
        if choice < first + BAND if coder.is_writing else slot < end:
            break
        start, first = end, first + BAND
    for candidate in range(first, count - 1):
        size = (element(weights, candidate) * share >> 16) + 1
        if candidate == choice if coder.is_writing else slot < start + size:
            return _code_range(tile, coder, start, size), candidate
        start += size
    return _code_range(tile, coder, start, CERTAIN - start), count - 1


@inline
def as_damaged(tile: Tile, coder: Coder) -> Coder:
    """A reader that cannot end cleanly."""
    return Coder(coder.is_writing, coder.state, tile.stream.size)


@kernel
def _encode_backwards(ranges: np.ndarray) -> tuple[int, int]:
    """Code pairs of (start, size), writing words over the pairs already used."""
    state, first = LOWEST_STATE, ranges.size
    for i in range(ranges.size - 2, -1, -2):
        start, size = wide(ranges[i]), wide(ranges[i + 1])
        # The word is written whether or not it is due, since a branch here could not be predicted.
        is_due = state >= size * (LOWEST_STATE >> PROBABILITY_BITS << WORD_BITS)
        ranges[np.uint64(first - 1)] = state & 0xFFFF
        first, state = first - is_due, state >> (WORD_BITS * is_due)
        state += quotient(state, size) * (CERTAIN - size) + start
    return state, first


def finish(ranges: np.ndarray) -> bytes:
    """The bytes of the ranges that a writer has listed."""
    state, first = _encode_backwards(ranges)
    return state.to_bytes(STATE_BYTES, "little") + ranges[first:].astype("<u2").tobytes()


def open_stream(data: bytes) -> tuple[Coder, np.ndarray]:
    """A reader at the start of a coded tile, and the tile's words."""
    count, odd = divmod(len(data) - STATE_BYTES, 2)
    if count < 0 or odd:
        raise DamagedError("the file is damaged: a tile's stream has the wrong length")
    words = np.zeros(count + 1, np.uint16)
    words[:count] = np.frombuffer(data[STATE_BYTES:], "<u2", count)
    return Coder(is_writing=False, state=int.from_bytes(data[:STATE_BYTES], "little"), cursor=0), words


def ended_cleanly(words: np.ndarray, state: int, cursor: int) -> bool:
    """Whether reading used every word and arrived where writing began."""
    return state == LOWEST_STATE and cursor == words.size - 1
