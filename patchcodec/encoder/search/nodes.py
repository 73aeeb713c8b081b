"""The encoder's choices: which nodes split, and which class each patch gets.

A scout network that sees the patch names the likely classes, and the best few are quantised for real.
Costs are squared error plus the price of the bits, both in squared steps.
"""

import functools
from typing import NamedTuple

import numpy as np

from patchcodec.encoder.search.repeats import NO_LINKS, best_copy, note_copy
from patchcodec.encoder.search.trellis import (
    PRICED_MAGNITUDES,
    RATE_UNIT,
    SEARCH,
    UNREACHABLE,
    Search,
    quantise,
    trace_back,
)
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.coefficients import ESCAPE, UNCODED_BITS, own_step
from patchcodec.format.decoder.patches.context import observe
from patchcodec.format.decoder.patches.copies import paint_copy
from patchcodec.format.decoder.patches.fixed import BAND, INT16_MAX, LANES, descale, exp2, log2, product
from patchcodec.format.decoder.patches.network import run_network, score_classes, split_chance, weigh_classes
from patchcodec.format.decoder.patches.reconstruct import paint, predict
from patchcodec.format.decoder.patches.tile import (
    BUFFER,
    Node,
    Tile,
    block_node,
    can_split,
    child_of,
    is_inside,
    matrix_of,
)
from patchcodec.format.layout import BLOCK, CERTAIN, CONTEXT_LINES, OCTAVE, WEIGHT_BITS
from patchcodec.format.model import Model
from patchcodec.format.shapes import Arrays
from patchcodec.kernels.buffers import aligned_zeros
from patchcodec.kernels.jit import inline, inner, kernel, wide
from patchcodec.kernels.simd import astype, bit_length, bits_of, element, full, largest, load, store, total

QUIET_RUN = 16  # after so many components that are too small to code, the rest are not even computed
ESCAPE_LENGTH_BITS = 2.5  # about what its adaptive table charges
LIKELY_SPLIT_BITS = 0.7  # what a split that the scout is sure of costs, about
_CLASS_BITS = 9
_IN_BITS = "class_margin", "split_margin", "split_doubt"  # settings that the kernels compare with scores


class Breadth(NamedTuple):
    """How widely to search."""

    tries: tuple[int, int, int]  # classes at most, by level
    class_margin: float  # a class is tried if the scout puts it within so many bits of its favourite
    split_margin: float  # a node is tried both whole and split if the scout's odds are within so many bits
    least_last: float  # a patch's last coefficient is at least so many steps
    copy_tries: int = 0  # earlier squares, for each cell, that a copy is tried from
    plain_energy: float = 0  # in squared steps: a patch with less takes the prior's favourite classes
    split_doubt: float = 0  # bits taken off the scout's odds of a split, since splits take time


@inline
def _bits(chance: int, whole: int) -> float:
    return (log2(whole) - log2(chance)) / OCTAVE


@inner
def take_patch(tile: Tile, search: Search, node: Node) -> int:
    """Put the node's samples, less the `base` level, in `patch` and after `context`. Return their end."""
    size, patch = BLOCK >> node.level, search.scratch["patch"]
    fields.copy_square(size, fields.window_at(search.source, node.plane, node.y, node.x), (patch, 0, size))
    first = CONTEXT_LINES * (CONTEXT_LINES + 3 * size)
    for band in range(0, size * size, BAND):
        samples = load(patch, band, BAND) - tile.work["base"]
        store(patch, band, samples)
        store(tile.work["context"], first + band, samples)
    store(patch, size * size, full(BAND, 0, np.int16))
    return first + size * size


@inner
def _is_plain(tile: Tile, search: Search, node: Node) -> bool:
    """Whether the patch and its context hardly leave the base level."""
    if not tile.work["is_calm"]:
        return False
    energy = full(BAND, 0, np.float32)
    for band in range(0, (BLOCK >> node.level) ** 2, BAND):
        samples = astype(load(search.scratch["patch"], band, BAND), np.float32)
        energy += samples * samples
    return total(energy) < search.scratch["plain_energy"] * (exp2(node.step) / 256) ** 2


@inner
def _rank_classes(tile: Tile, search: Search, level: int) -> None:
    """From `scores` to `ranking`, which has each class's score above its number."""
    ranking, classes = search.scratch["ranking"], tile.work["classes"][level]
    for band in range(0, classes, BAND):
        score = min(max(load(tile.work["scores"], band, BAND), -INT16_MAX), INT16_MAX) + (INT16_MAX + 1)
        store(ranking, band, (score << _CLASS_BITS) + load(LANES, 0, BAND) + band)
    store(ranking, classes, full(BAND, 0, np.int32))


@inner
def _next_favourite(search: Search, classes: int) -> tuple[int, int]:
    """Take the best class out of `ranking`, and return it with its score."""
    ranking = search.scratch["ranking"]
    best = load(ranking, 0, BAND)
    for band in range(BAND, classes, BAND):
        best = max(best, load(ranking, band, BAND))
    score, class_ = divmod(largest(best), 1 << _CLASS_BITS)
    ranking[class_] = 0
    return class_, score


@inner
def _subtract_prediction(tile: Tile, search: Search, area: int) -> float:
    """Fill in `residual`, and return its energy."""
    scratch, energy = search.scratch, full(BAND, 0, np.float32)
    for band in range(0, area, BAND):
        prediction = descale(load(tile.work["sums"], band, BAND), WEIGHT_BITS, -16383, 16383)
        residual = astype(load(scratch["patch"], band, BAND), np.int32) - prediction
        store(scratch["residual"], band, residual)
        error = astype(residual, np.float32)
        energy += error * error * astype(min(max(area - band - load(LANES, 0, BAND), 0), 1), np.float32)
    return total(energy)


@inner
def _analyse(tile: Tile, search: Search, node: Node, class_: int) -> tuple[float, int]:
    """Fill in `coefficients`. Return the error of coding none, and how many might be worth coding."""
    scratch, area, kept = search.scratch, (BLOCK >> node.level) ** 2, tile.work["kept"][node.level]
    analysis = matrix_of(tile, node.level, fields.ANALYSIS, class_)
    coarseness = matrix_of(tile, node.level, fields.COARSENESS, class_).start
    energy, least = _subtract_prediction(tile, search, area), scratch["least_last"]
    seen = weighted = full(BAND, 0, np.float32)
    done = length = 0
    while done < kept and done - length < QUIET_RUN:
        steps = exp2(own_step(tile, node, astype(load(tile.weights, coarseness + done, BAND), np.int32)))
        values = (
            astype(product(tile.weights, analysis, done, scratch["residual"]), np.float32) * 2.0**-WEIGHT_BITS
        )
        in_steps = values * 256 / astype(steps, np.float32)
        store(scratch["coefficients"], done, in_steps)
        seen, weighted = seen + values * values, weighted + in_steps * in_steps
        large = bits_of(in_steps * in_steps > least * least)
        if large:
            length = done + bit_length(large)
        done = min(done + BAND, kept)
    # What was not computed is weighed by the step that those components have on average.
    tail = wide(tile.weights[matrix_of(tile, node.level, fields.TAIL, class_).start + done])
    rest = max(energy - total(seen), 0) * (256 / exp2(own_step(tile, node, tail))) ** 2
    return total(weighted) + (rest if done < area else 0), length


@inner
def _best_patch(tile: Tile, search: Search, node: Node, weight: int) -> float:
    """Try the scout's favourite classes, keep the best in `best_`, and return its cost."""
    work, scratch, level = tile.work, search.scratch, node.level
    classes, best, lowest_score = work["classes"][level], UNREACHABLE, 0
    for _ in range(min(scratch["tries"][level], classes)):
        class_, score = _next_favourite(search, classes)
        if score < lowest_score:
            break
        lowest_score = max(lowest_score, score - scratch["class_margin"])
        predict(tile, node, class_)
        error, length = _analyse(tile, search, node, class_)
        class_bits = _bits(work["class_weights"][class_] + weight // CERTAIN + 1, weight)
        cost = error + quantise(tile, search, node, class_, length) + scratch["bit_price"] * class_bits
        if cost < best:
            best, scratch["best_class"][level] = cost, class_
            scratch["best_count"][level] = trace_back(search, scratch["best_amplitudes"][level])
            for band in range(0, (BLOCK >> level) ** 2, BAND):
                store(scratch["best_sums"], level * BUFFER + band, load(work["sums"], band, BAND))
    scratch["best_base"][level] = work["base"]
    return best


@inner
def _weigh_classes_and_split(tile: Tile, search: Search, node: Node) -> tuple[float, float]:
    """The cost of the node as a patch, and that of saying that it is split. One may be UNREACHABLE."""
    observe(tile, node)
    take_patch(tile, search, node)
    level, margin, price = node.level, search.scratch["split_margin"], search.scratch["bit_price"]
    is_plain, odds = _is_plain(tile, search, node), -margin
    if not is_plain:  # there is something for the scout to see
        odds = run_network(tile, node, fields.SCOUT) - search.scratch["split_doubt"]
        if odds > margin and can_split(tile, level):
            return UNREACHABLE, price * LIKELY_SPLIT_BITS
        score_classes(tile, level, fields.SCOUT)
        _rank_classes(tile, search, level)
    chance = split_chance(run_network(tile, node, fields.PRIOR))
    weight = weigh_classes(tile, level, score_classes(tile, level, fields.PRIOR))
    if is_plain:
        _rank_classes(tile, search, level)
    whole, split = 0.0, UNREACHABLE
    if can_split(tile, level):
        whole = price * _bits(CERTAIN - chance, CERTAIN)
        if odds > -margin or tile.work["has_copies"]:  # the scout knows nothing of copies
            split = price * _bits(chance, CERTAIN)
    return whole + _best_patch(tile, search, node, weight), split


@inner
def _weigh_node(tile: Tile, search: Search, node: Node) -> tuple[float, float]:
    """The same, where the patch may also be a copy."""
    scratch, level = search.scratch, node.level
    if tile.work["classes"][level] == 0:
        return UNREACHABLE, 0.0
    whole, split = _weigh_classes_and_split(tile, search, node)
    scratch["best_offset"][level, 0] = scratch["best_offset"][level, 1] = 0
    if tile.work["has_copies"]:
        cost, offset = best_copy(tile, search, node)
        cost += scratch["bit_price"] * LIKELY_SPLIT_BITS
        if cost < whole:
            whole = cost
            scratch["best_offset"][level, 0], scratch["best_offset"][level, 1] = offset
    return whole, split


@inner
def _commit(tile: Tile, search: Search, node: Node) -> None:
    """Make the best patch of this level part of the tile."""
    scratch, level, first = search.scratch, node.level, fields.first_amplitude(tile, node)
    offset = scratch["best_offset"][level, 0], scratch["best_offset"][level, 1]
    if offset != (0, 0):
        paint_copy(tile, node, offset)
        note_copy(tile, search, node, offset)
        return
    for i in range(scratch["best_count"][level]):
        tile.amplitudes[np.uint64(first + i)] = element(scratch["best_amplitudes"], level * BUFFER + i)
    for band in range(0, (BLOCK >> level) ** 2, BAND):
        store(tile.work["sums"], band, load(scratch["best_sums"], level * BUFFER + band, BAND))
    tile.work["base"] = scratch["best_base"][level]
    paint(tile, node, scratch["best_class"][level], scratch["best_count"][level])


@inner
def _search_block(tile: Tile, search: Search, node: Node) -> None:
    """Depth first, with the costs of the open nodes on a stack: numba cannot cache recursion."""
    whole, split, quarters = search.scratch["whole"], search.scratch["split"], search.scratch["quarters"]
    is_new = True
    while True:
        level = node.level
        if is_new:
            whole[level], split[level] = _weigh_node(tile, search, node)
            quarters[level] = 0
        if quarters[level] < 4 and split[level] < whole[level]:
            child = child_of(node, quarters[level])
            quarters[level] += 1
            is_new = is_inside(tile, child.y, child.x)
            node = child if is_new else node
            continue
        if whole[level] <= split[level]:
            _commit(tile, search, node)
        if level == 0:
            return
        split[level - 1] += min(whole[level], split[level])
        size = BLOCK >> (level - 1)
        node = Node(node.plane, level - 1, node.y // size * size, node.x // size * size, node.step)
        is_new = False


@kernel
def search_tile(tile: Tile, search: Search) -> None:
    """Choose every patch, leaving the tile as a decoder will have it."""
    for plane in range(len(tile.planes)):
        for y in range(0, tile.work["height"], BLOCK):
            for x in range(0, tile.work["width"], BLOCK):
                _search_block(tile, search, block_node(tile, plane, y, x))


def magnitude_bits(chances: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """The bits of each magnitude and its sign under each table, from the tables' chances."""
    uncoded = np.resize(UNCODED_BITS, len(chances))[:, None]
    high = magnitudes >> uncoded
    escape = (high >= ESCAPE) * (ESCAPE_LENGTH_BITS + np.log2(np.maximum(high - ESCAPE, 0) + 1) // 1)
    return (
        -np.log2(np.take_along_axis(chances, np.minimum(high, ESCAPE), 1))
        + escape
        + uncoded
        + (magnitudes > 0)
    )


def _lay_out_rates(model: Model) -> Arrays:
    stop = (model.arrays["stops"] + 1.0) / CERTAIN
    chances = (model.arrays["magnitudes"] + 1.0) / CERTAIN
    bits = magnitude_bits(chances, np.arange(PRICED_MAGNITUDES + 1))
    pairs = [-np.log2(np.stack([stop, 1 - stop], 1)), np.stack([bits[:, :-1], bits[:, 1:]], 2).reshape(-1, 2)]
    return {"rates": np.rint(RATE_UNIT * np.concatenate(pairs)).astype("<i2").view("<i4").ravel()}


@functools.lru_cache(maxsize=4)
def _rates(model: Model) -> np.ndarray:
    return model.derived(_lay_out_rates)["rates"]


def start_search(
    model: Model, source: np.ndarray, breadth: Breadth, bit_price: float, links: np.ndarray = NO_LINKS
) -> Search:
    scratch = aligned_zeros((1,), SEARCH)[0]
    scratch["bit_price"] = bit_price
    for name, setting in breadth._asdict().items():
        scratch[name] = OCTAVE * setting if name in _IN_BITS else setting
    return Search(scratch, source, links, _rates(model))
