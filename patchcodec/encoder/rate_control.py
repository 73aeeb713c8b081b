"""Searching for the quality that gives a size or a PSNR. Twenty units of quality halve the step."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

QUALITY_PER_OCTAVE = 20
FILL = 0.985  # of the size asked for
SURPLUS = 0.05  # dB above the PSNR asked for
_SLOPE_OF_SIZE, _SLOPE_OF_PSNR = 0.04, 0.22  # per unit of quality: of the size's logarithm, and in dB
_ATTEMPTS = 40
_CLOSED = 0.05  # the width of a bracket that cannot usefully narrow
_LONGEST_STRIDE = 3 * QUALITY_PER_OCTAVE  # of the first step; each later one may be an octave longer

Result = TypeVar("Result")


class Bracket(NamedTuple):
    low: float
    start: float
    high: float


def _closest(
    attempt: Callable[[float], Result],
    room: Callable[[Result], float],
    bracket: Bracket,
    slope: float,
    enough: float,
) -> Result | None:
    """The result with the least `room` that is not negative, if there is one.

    `room` changes by about `slope` per unit of quality. Secant steps narrow the bracket around its zero.
    """
    low, quality, high = bracket
    rate, previous, best, least = slope, None, None, math.inf
    for count in range(_ATTEMPTS):
        left = room(result := attempt(quality))
        if 0 <= left <= least:
            best, least = result, left
        low, high = (quality, high) if (left < 0) == (slope > 0) else (low, quality)
        if least <= enough:
            break
        if high - low < _CLOSED:
            if least <= 2 * enough or math.isinf(least):
                break
            # On a jump, as in a very small file, a nearby quality may land closer.
            low, high = low - count / 10, high + count / 7
        if previous and quality != previous[0]:
            change = (left - previous[1]) / (quality - previous[0])
            rate = slope * min(max(change / slope, 0.1), 10) if math.isfinite(change) else rate
        previous, stride = (quality, left), _LONGEST_STRIDE + count * QUALITY_PER_OCTAVE
        quality -= min(max((left - enough / 2) / rate, -stride), stride)
        if not low < quality < high or (count > 4 and count % 2):
            quality = (low + high) / 2
    return best


def fit_size(
    attempt: Callable[[float], Result],
    size_of: Callable[[Result], int],
    is_exact: Callable[[Result], bool],
    size: int,
    bracket: Bracket,
) -> Result | None:
    """The best result of at most `size` bytes."""

    def room(result: Result) -> float:
        left = math.log(size / size_of(result))
        return 0 if left > 0 and is_exact(result) else left

    return _closest(attempt, room, bracket, -_SLOPE_OF_SIZE, -math.log(FILL))


def reach_psnr(
    attempt: Callable[[float], Result], psnr_of: Callable[[Result], float], psnr: float, bracket: Bracket
) -> Result | None:
    """The smallest result with at least this PSNR."""
    return _closest(attempt, lambda result: psnr_of(result) - psnr, bracket, _SLOPE_OF_PSNR, SURPLUS)
