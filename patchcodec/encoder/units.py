"""What the integers of a model stand for, for the code that makes models."""

import functools

import numpy as np
import scipy.fft
import scipy.special

from patchcodec.format import layout
from patchcodec.format.decoder.patches.coefficients import UNCODED_BITS
from patchcodec.format.layout import BINS, BINS_PER_OCTAVE, CERTAIN, OCTAVE, SYMBOLS, WEIGHT_BITS

# With the memory as real numbers, news in octaves, a coefficient's scale in octaves and the odds of stopping
# in bits, these turn weights and biases into integers.
BINS_PER_BIT = 3
UNIT_SCALE = 2.0  # what the memory says of a coefficient whose scale is one step
EVEN_ODDS = 11.0  # and of a patch that is as likely to stop as not
MEMORY_UNITS = np.array([128, 64 * BINS_PER_OCTAVE, 64 * BINS_PER_BIT])[:, None]
BIAS_UNITS = 256 * np.array([BINS_PER_OCTAVE, BINS_PER_BIT])
MATRIX_UNIT = 1 << WEIGHT_BITS
KNEE_FREQUENCY = 0.075  # in cycles per pixel: where the eye begins to forgive errors
_DEGREES_OF_FREEDOM = 5


@functools.cache
def magnitude_chances(count: int) -> np.ndarray:
    """By (quantiser, bin, magnitude), the chances of `count` magnitudes. The last stands for all larger.

    Coefficients are taken to follow Student's t, and the quantiser to round down a little.
    """
    scale = 2 ** ((np.arange(BINS) + 0.5) / BINS_PER_OCTAVE - UNIT_SCALE)
    thresholds = 2 * np.arange(count) - np.array([[0.85], [1.85]])
    thresholds[:, :2] = (0, 1.25), (0, 0.75)
    beyond = 2 * scipy.special.stdtr(_DEGREES_OF_FREEDOM, -thresholds[:, None] / scale[:, None])
    return -np.diff(beyond, append=0)


def first_tables() -> tuple[np.ndarray, np.ndarray]:
    """The chances of each symbol in each table, and of stopping in each bin, before any counting."""
    chances = magnitude_chances(1024)
    symbols = np.empty((2, BINS, SYMBOLS))
    for scale_bin in range(BINS):
        firsts = np.arange(SYMBOLS) << UNCODED_BITS[scale_bin]
        symbols[:, scale_bin] = np.add.reduceat(chances[:, scale_bin], firsts, axis=1)
    odds = 2 ** ((np.arange(BINS) + 0.5) / BINS_PER_BIT - EVEN_ODDS)
    return np.tile(symbols.reshape(-1, SYMBOLS), (layout.POSITION_GROUPS, 1)), odds / (1 + odds)


def table_arrays(symbols: np.ndarray, stops: np.ndarray) -> dict[str, np.ndarray]:
    """Chances as a model holds them."""
    ends = np.rint(symbols.cumsum(1) / symbols.sum(1, keepdims=True) * (CERTAIN - SYMBOLS))
    return {
        "magnitudes": np.diff(ends, prepend=0).astype(np.int16),
        "stops": np.rint(stops * (CERTAIN - 2)).astype(np.int16),
    }


def coarseness_of(basis: np.ndarray, size: int) -> np.ndarray:
    """How much a tilt raises each component's step: more for those of higher frequency."""
    power = scipy.fft.dctn(basis.reshape(-1, size, size), axes=(1, 2), norm="ortho") ** 2
    squares = (np.arange(size) / (2 * size * KNEE_FREQUENCY)) ** 2
    return OCTAVE * (power * np.log2(1 + squares + squares[:, None])).sum((1, 2))
