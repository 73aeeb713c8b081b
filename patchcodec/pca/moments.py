"""All that PCA needs to know of its samples, in a form to which more samples can be added."""

from dataclasses import dataclass

import numpy as np

BLOCK_ROWS = 1024  # a block of patches stays in the cache between being centred and being multiplied


@dataclass(frozen=True)
class Moments:
    """`matrix` is the scatter if `squared`; otherwise `matrix.T @ matrix` is."""

    count: int
    mean: np.ndarray
    matrix: np.ndarray
    squared: bool

    @property
    def scatter(self) -> np.ndarray:
        return self.matrix if self.squared else self.matrix.T @ self.matrix

    @property
    def total(self) -> float:
        """The sum of all eigenvalues."""
        return float(np.trace(self.matrix) if self.squared else np.vdot(self.matrix, self.matrix))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together (Chan, Golub and LeVeque's update)."""
        count = self.count + other.count
        gap = other.mean - self.mean
        mean = self.mean + gap * (other.count / count)
        between = gap * np.sqrt(self.count * other.count / count)
        if self.squared or other.squared:
            return Moments(count, mean, self.scatter + other.scatter + np.outer(between, between), True)
        return Moments(count, mean, _at_most_square(np.vstack([self.matrix, other.matrix, between])), False)


def scatter_moments(samples: np.ndarray) -> Moments:
    """One pass, with no copy of the samples. Blocks of float32 are multiplied as they are."""
    count, width = samples.shape
    dtype = np.float32 if samples.dtype == np.float32 and count > 8 * BLOCK_ROWS else np.float64
    # Products of values near zero do not cancel, whatever offset the data has.
    shift = _mean(samples[:: max(count // BLOCK_ROWS, 1)]).astype(dtype)
    buffer, ones = np.empty((min(BLOCK_ROWS, count), width), dtype), np.ones(BLOCK_ROWS, dtype)
    sums, products = np.zeros(width), np.zeros((width, width))
    for start in range(0, count, BLOCK_ROWS):
        source = samples[start : start + BLOCK_ROWS]
        block = np.subtract(source, shift, out=buffer[: len(source)])
        sums += ones[: len(block)] @ block
        products += block.T @ block
    return Moments(count, shift + sums / count, products - np.outer(sums, sums / count), True)


def row_moments(samples: np.ndarray) -> Moments:
    """Keeps the centred samples themselves, for the solvers that never form the scatter."""
    rows = np.subtract(samples, samples[0], dtype=np.float64)
    rest = rows.mean(axis=0)
    rows -= rest
    return Moments(len(samples), samples[0] + rest, _at_most_square(rows), False)


def _mean(samples: np.ndarray) -> np.ndarray:
    """Exact for constant columns, which must not gain a variance from rounding."""
    return samples[0] + np.subtract(samples, samples[0], dtype=np.float64).mean(axis=0)


def _at_most_square(rows: np.ndarray) -> np.ndarray:
    """As few rows as columns with the same scatter."""
    return rows if len(rows) <= rows.shape[1] else np.linalg.qr(rows, mode="r")
