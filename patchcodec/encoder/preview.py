"""The small copy that the file of a large picture carries, for browsing."""

import math
from collections.abc import Callable

import numpy as np

from patchcodec.resizing import fit_within

LEAST_PIXELS = 2**21  # a smaller picture decodes soon enough
SHARE, SHARE_OF_EXACT = 0.01, 0.003  # of the file; an exact one is far larger, and needs no better preview
EFFORT = 2
_SIDE = 256
_DOUBLE_FROM = 20_000  # bytes: so many buy twice the side
_QUALITIES = (20, 50, 75)  # the lowest that is of use, the first try, and the highest
_GROWTH = 0.035  # of the size's logarithm, for each unit of quality
_CLOSE, _MOST = 1.2, 2.0  # times the budget


def make_preview(pixels: np.ndarray, budget: float, encode: Callable[[np.ndarray, float], bytes]) -> bytes:
    """An image file of about `budget` bytes; none for a small picture, or if so few bytes show too little."""
    if pixels.shape[0] * pixels.shape[1] < LEAST_PIXELS or budget < 1:
        return b""
    lowest, first, highest = _QUALITIES
    small = fit_within(pixels, _SIDE * (2 if budget >= _DOUBLE_FROM else 1))
    data = encode(small, first)
    if not 1 / _CLOSE < len(data) / budget < _CLOSE:
        data = encode(small, min(max(first + math.log(budget / len(data)) / _GROWTH, lowest), highest))
    return data if len(data) <= _MOST * budget else b""
