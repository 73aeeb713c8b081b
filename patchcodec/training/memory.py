"""The gradient of a patch's coefficient bits: the coder's memory in floats, forwards and backwards."""

import functools
import math
from typing import NamedTuple

import numpy as np

from patchcodec.encoder import units
from patchcodec.format import layout
from patchcodec.format.decoder.patches.coefficients import (
    ESCAPE,
    UNCODED_BITS,
    amplitude_of,
    news_of,
    next_trellis,
    table_group,
)
from patchcodec.format.layout import BINS, BINS_PER_OCTAVE, MEMORY, OCTAVE
from patchcodec.kernels.jit import inline, kernel, wide
from patchcodec.kernels.simd import Lanes, full, load, store, total, where
from patchcodec.training.samples import Samples

_MAGNITUDES = 512
_ROW = 3 * MEMORY


class Weights(NamedTuple):
    """Of one level; the same tuple holds their gradients."""

    start: np.ndarray  # (class, hidden, unit)
    memory: np.ndarray  # (stored class, position, 3, unit)
    bias: np.ndarray  # (stored class, position, 2)


class Tally(NamedTuple):
    """How often each symbol came up under each table."""

    magnitudes: np.ndarray
    stops: np.ndarray  # (bin, went on or stopped)

    @classmethod
    def blank(cls) -> "Tally":
        return cls(np.zeros((layout.MAGNITUDE_TABLES, layout.SYMBOLS)), np.zeros((BINS, 2)))


@functools.cache
def _slopes() -> np.ndarray:
    """How the bits of each magnitude change per octave of its expected scale."""
    slopes = np.gradient(-np.log2(units.magnitude_chances(_MAGNITUDES)), axis=1) * BINS_PER_OCTAVE
    # Nothing is gained past the first and the last bin.
    slopes[:, 0], slopes[:, -1] = np.minimum(slopes[:, 0], 0), np.maximum(slopes[:, -1], 0)
    return np.ascontiguousarray(slopes, np.float32)


@inline
def _add(array: np.ndarray, at: int, change: Lanes) -> None:
    store(array, at, load(array, at, MEMORY) + change)


@inline
def _bin(position: float) -> int:
    return min(max(int(position), 0), BINS - 1)


@kernel
def _backpropagate(
    weights: Weights,
    coarseness: np.ndarray,
    batch: Samples,
    hidden: np.ndarray,
    slopes: np.ndarray,
    gradients: Weights,
    hidden_gradient: np.ndarray,
    tally: Tally,
    trail: np.ndarray,
) -> None:
    stored, positions = weights.bias.shape[:2]
    width = hidden.shape[1]
    for patch in range(len(hidden)):
        class_, count = batch.class_[patch], batch.k[patch]
        if class_ < 0:
            continue
        own = class_ % stored
        memory = full(MEMORY, 0, np.float32)
        for unit in range(width):
            memory += load(weights.start, (class_ * width + unit) * MEMORY, MEMORY) * hidden[patch, unit]
        state, news = 0, 0.0
        for i in range(count + 1):
            row = (own * positions + i) * _ROW
            memory += load(weights.memory, row, MEMORY) * news
            recalled = max(memory, 0)
            to_scale = load(weights.memory, row + MEMORY, MEMORY)
            to_stop = load(weights.memory, row + 2 * MEMORY, MEMORY)
            trail[i, MEMORY], stop_slope, scale_slope = news, 0.0, 0.0
            if i == 0 or news > 0:
                odds = total(recalled * to_stop) + weights.bias[own, i, 1]
                stop_slope = 1 / (1 + math.exp(math.log(2) * min(units.EVEN_ODDS - odds, 30))) - (i == count)
                tally.stops[_bin(odds * units.BINS_PER_BIT), int(i == count)] += 1
            if i < count:
                coarser = batch.tilt[patch] * coarseness[own, i] / (OCTAVE << layout.TILT_BITS)
                scale_bin = _bin(
                    (total(recalled * to_scale) + weights.bias[own, i, 0] - coarser) * BINS_PER_OCTAVE
                )
                magnitude, quantiser = abs(wide(batch.indices[patch, i])), state & 1
                scale_slope = slopes[quantiser, scale_bin, min(magnitude, _MAGNITUDES - 2)]
                table = table_group(i) + quantiser * BINS + scale_bin
                tally.magnitudes[table, min(magnitude >> UNCODED_BITS[scale_bin], ESCAPE)] += 1
                news, state = news_of(amplitude_of(magnitude, quantiser)) / 8, next_trellis(state, magnitude)
            _add(gradients.memory, row + MEMORY, recalled * scale_slope)
            _add(gradients.memory, row + 2 * MEMORY, recalled * stop_slope)
            gradients.bias[own, i, 0] += scale_slope
            gradients.bias[own, i, 1] += stop_slope
            store(
                trail, i * (MEMORY + 1), where(memory > 0, to_scale * scale_slope + to_stop * stop_slope, 0)
            )
        # Whatever entered the memory bears on all the positions after it.
        later = full(MEMORY, 0, np.float32)
        for i in range(count, -1, -1):
            later += load(trail, i * (MEMORY + 1), MEMORY)
            _add(gradients.memory, (own * positions + i) * _ROW, later * trail[i, MEMORY])
        for unit in range(width):
            at = (class_ * width + unit) * MEMORY
            _add(gradients.start, at, later * hidden[patch, unit])
            hidden_gradient[patch, unit] += total(later * load(weights.start, at, MEMORY))


def memory_gradients(
    weights: Weights,
    coarseness: np.ndarray,
    batch: Samples,
    hidden: np.ndarray,
    hidden_gradient: np.ndarray,
    tally: Tally,
) -> Weights:
    """The gradients of the batch's bits. Adds to `hidden_gradient`, and counts the symbols in `tally`."""
    gradients = Weights(*map(np.zeros_like, weights))
    trail = np.empty((weights.bias.shape[1], MEMORY + 1), np.float32)
    _backpropagate(weights, coarseness, batch, hidden, _slopes(), gradients, hidden_gradient, tally, trail)
    return gradients
