"""How far decoded samples are from their originals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Distortion(NamedTuple):
    """Over the samples that are picture."""

    squares: float = 0
    samples: int = 0
    worst: float = 0

    def psnr(self, peak: float) -> float:
        """Infinite where there is no error."""
        if not self.worst:
            return math.inf
        if not 0 < self.squares < math.inf:  # the squares of such floats are out of range
            return 20 * (math.log10(peak) - math.log10(self.worst))
        return 20 * math.log10(peak) - 10 * math.log10(self.squares / max(self.samples, 1))


@np.errstate(over="ignore", invalid="ignore")
def error_sizes(original: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """Those of whole numbers are exact, however large. Where either sample is NaN, so is the result."""
    if original.dtype.kind in "fb":
        return np.abs(np.subtract(decoded, original, dtype=np.float64))
    sizes = np.maximum(decoded, original)
    sizes -= np.minimum(decoded, original)
    return sizes.view(f"u{sizes.itemsize}")


@np.errstate(over="ignore")
def distortion_of(sizes: np.ndarray, hidden: np.ndarray | None = None) -> Distortion:
    """From `error_sizes`. The mask may have one channel that stands for all."""
    count = sizes.size
    if hidden is not None:
        sizes = np.where(hidden, sizes.dtype.type(0), sizes)
        count -= int(np.count_nonzero(hidden)) * (sizes.size // hidden.size)
    squares = np.square(sizes, dtype=f"u{2 * sizes.itemsize}" if sizes.itemsize <= 2 else np.float64)
    return Distortion(squares.sum().item(), count, sizes.max(initial=0).item())


def combined(parts: Iterable[Distortion]) -> Distortion:
    squares, samples, worsts = zip(Distortion(), *parts, strict=True)
    return Distortion(sum(squares), sum(samples), max(worsts))
