"""The quality of a lossy output. Most formats do not state theirs, so a source's is told by its size."""

import bisect
import functools
from collections.abc import Callable

import numpy as np

from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Coding, Picture

USUAL = 95
_TRIED = range(7, 101, 3)
_SAMPLE_SIDE, _SAMPLES_A_SIDE = 192, 4  # whole blocks of every codec


def rate(size: int, pixels: np.ndarray, metadata: Metadata) -> Coding:
    """The setting for a file of `size` bytes: its bits for 1000 pixels, metadata aside."""
    coded = max(size - sum(map(len, metadata.values())), 0)
    return {"rate": str(8000 * coded // (pixels.shape[0] * pixels.shape[1]))}


def chosen(picture: Picture, encode: Callable[[np.ndarray, int], bytes]) -> int:
    """The quality that was asked for, or else that at which `encode` comes nearest to the source's rate."""
    if "quality" in picture.coding or "rate" not in picture.coding:
        return int(picture.coding.get("quality", USUAL))
    sample = picture.pixels[np.ix_(*map(_spread, picture.pixels.shape[:2]))]
    size = int(picture.coding["rate"]) * sample.shape[0] * sample.shape[1] / 8000
    return nearest(_TRIED, functools.cache(lambda level: len(encode(sample, level))), size)


def nearest(levels: range, size_at: Callable[[int], int], size: float) -> int:
    """The level whose size is nearest. Near the top, one step can double a file, so both neighbours count."""
    above = bisect.bisect_left(levels, size, hi=len(levels) - 1, key=size_at)
    return min(levels[max(above - 1, 0) : above + 1], key=lambda level: abs(size_at(level) - size))


def _spread(length: int) -> np.ndarray:
    """Stretches of rows or columns that stand for all of them."""
    if length <= _SAMPLE_SIDE * _SAMPLES_A_SIDE:
        return np.arange(length)
    centres = (2 * np.arange(_SAMPLES_A_SIDE) + 1) * length // (2 * _SAMPLES_A_SIDE)
    return np.add.outer(centres - _SAMPLE_SIDE // 2, np.arange(_SAMPLE_SIDE)).ravel()
