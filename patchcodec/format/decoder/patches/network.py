"""The small integer networks that give a patch its probabilities."""

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches.context import FIRST_PLANE_CELLS
from patchcodec.format.decoder.patches.fixed import (
    BAND,
    INT16_MAX,
    LANES,
    descale,
    exp2,
    leading_product,
    log2_of_lanes,
    product,
    quotient,
)
from patchcodec.format.decoder.patches.tile import CHOICE, HIDDEN, LOOK, SPLIT, START, Node, Tile, matrix_of
from patchcodec.format.layout import OCTAVE, SIDE_FEATURES, WEIGHT_BITS
from patchcodec.kernels.jit import inline, inner, wide
from patchcodec.kernels.simd import Lanes, astype, full, largest, load, pair_products, store, total, where

SCORE_RANGE = 15 * OCTAVE  # classes further than this below the best are all equally unlikely
NO_SCORE = -(1 << 30)  # fills the last band
_SHARED = 0  # the member of a matrix that all classes use
_HALF_BAND = BAND // 2


@inner
def run_network(tile: Tile, node: Node, network: int) -> int:
    """From `context` and `side` to `hidden`. Return the score of a split, which is its log odds."""
    work, weights, step = tile.work, tile.weights, exp2(node.step)
    look = matrix_of(tile, node.level, network + LOOK, _SHARED)
    for band in range(0, look.outputs, BAND):
        response = product(weights, look, band, work["context"]) >> (WEIGHT_BITS - 8)
        store(work["features"], band, log2_of_lanes(max(response, 0 - response) + step) - node.step)
    store(work["features"], look.outputs, load(work["side"], 0, SIDE_FEATURES))
    hidden = matrix_of(tile, node.level, network + HIDDEN, _SHARED)
    split = matrix_of(tile, node.level, network + SPLIT, _SHARED)
    inputs = look.outputs + (SIDE_FEATURES if node.plane else FIRST_PLANE_CELLS)  # the others are 0
    score = full(_HALF_BAND, 0, np.int32)
    for band in range(0, hidden.outputs, BAND):
        sums = leading_product(weights, hidden, band, work["features"], inputs)
        units = astype(descale(sums, WEIGHT_BITS, 0, INT16_MAX), np.int16)
        store(work["hidden"], band, units)
        score += pair_products(units, load(weights, split.start + band, BAND))
    return wide(total(score)) >> WEIGHT_BITS


@inner
def score_classes(tile: Tile, level: int, network: int) -> int:
    """From `hidden` to `scores`, which a node that splits can do without. Return the best."""
    choice, classes = matrix_of(tile, level, network + CHOICE, _SHARED), tile.work["classes"][level]
    best = full(BAND, NO_SCORE, np.int32)
    for band in range(0, classes, BAND):
        scores = product(tile.weights, choice, band, tile.work["hidden"]) >> WEIGHT_BITS
        scores = where(load(LANES, 0, BAND) < classes - band, scores, NO_SCORE)
        store(tile.work["scores"], band, scores)
        best = max(best, scores)
    return wide(largest(best))


@inline
def weigh_classes(tile: Tile, level: int, best_score: int) -> int:
    """From `scores` to `class_weights`. Return their total."""
    floor, sums = best_score - SCORE_RANGE, full(BAND, 0, np.int32)
    for band in range(0, tile.work["classes"][level], BAND):
        weights = exp2(max(load(tile.work["scores"], band, BAND) - floor, 0)) - 1
        store(tile.work["class_weights"], band, weights)
        sums += weights
    return wide(total(sums))


@inline
def split_chance(score: int) -> int:
    """Out of CERTAIN."""
    even = 10 * OCTAVE
    odds = exp2(min(max(score + even, 0), 2 * even))
    return quotient(odds << layout.PROBABILITY_BITS, odds + exp2(even))


@inline
def first_memory(tile: Tile, node: Node, class_: int) -> Lanes:
    """The memory of a patch before any coefficient. It needs the prior's `hidden`."""
    sums = product(tile.weights, matrix_of(tile, node.level, START, class_), 0, tile.work["hidden"])
    return astype(descale(sums, WEIGHT_BITS + 8 - layout.MEMORY_BITS, -INT16_MAX, INT16_MAX), np.int16)
