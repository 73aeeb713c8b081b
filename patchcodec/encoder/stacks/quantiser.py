"""Chooses each plane's scale, so that one step is the error that the target allows, at every level."""

import math
from typing import NamedTuple

import numpy as np

from patchcodec.analysis.sampling import interpolated
from patchcodec.format.block import MOST_KNOTS, Scale
from patchcodec.format.decoder.block import CURVE_BITS

STEP = 2**24  # totals in one step
MOST_STEPS = 2**21  # in a plane's range. With more, totals would outgrow the format's numbers.
LEVEL_BITS = 46
ERROR_PER_STEP = 0.6  # rms, at most, of a picture that was coded at one step
_LEVEL_BITS_IN_STEP = 12  # for floats, at least
FINEST_WHOLE_STEP = 0.3  # in whole samples: rounding then takes away nearly all error
_WORTH_A_CURVE = 1.1  # the ratio of the greatest step to the least
_SHORTEST_SEGMENT = 2  # steps


class Quantiser(NamedTuple):
    """A scale, as the encoder uses it."""

    scale: Scale

    def steps(self, samples: np.ndarray) -> np.ndarray:
        """The totals that would give these samples, counted in steps."""
        knots, divisor, exponent = self.scale
        if not knots:  # an exact plane takes no part
            return np.zeros(samples.shape)
        if len(knots) > 2:
            steps = np.arange(len(knots)) * (divisor * 2**CURVE_BITS / STEP)
            return interpolated(samples, np.ldexp(np.array(knots, np.float64), exponent), steps)
        levels = np.ldexp(samples, -exponent, dtype=np.float64)
        levels -= knots[0] - 0.5  # the decoder rounds down
        levels *= divisor / STEP
        return levels

    @property
    def length(self) -> float:
        """Of the whole range, in steps."""
        knots, divisor, _ = self.scale
        levels = (len(knots) - 1) << CURVE_BITS if len(knots) > 2 else knots[1] - knots[0] if knots else 0
        return levels * divisor / STEP


def exponent_for(step: float, dtype: np.dtype) -> int:
    exponent = math.frexp(step)[1] - 1 - _LEVEL_BITS_IN_STEP
    return exponent if dtype.kind == "f" else max(exponent, 0)


def knots_for(ends: tuple[float, float], exponent: int) -> tuple[int, int] | None:
    """The levels nearest within these samples, unless they are too large for a file."""
    if any(end and math.frexp(end)[1] - exponent > LEVEL_BITS for end in ends):
        return None
    low, high = (math.ldexp(end, -exponent) for end in ends)
    return min(math.ceil(low), math.floor(high)), math.floor(high)


def straight(
    ends: tuple[float, float], step: float, dtype: np.dtype, exponent: int | None = None
) -> Scale | None:
    """The same step at every level; None if it is too fine for this range."""
    if not ends[1] - ends[0] <= MOST_STEPS * step or not 0 < step < math.inf:
        return None
    exponent = exponent_for(step, dtype) if exponent is None else exponent
    knots = knots_for(ends, exponent)
    return knots and Scale(knots, min(max(round(STEP / math.ldexp(step, -exponent)), 1), 2**40), exponent)


def curved(ends: tuple[float, float], levels: np.ndarray, steps: np.ndarray, dtype: np.dtype) -> Scale | None:
    """A step that grows with the level. Within a segment it is the least that any of its levels wants."""
    line = straight(ends, float(steps.min()), dtype)
    if line is None or steps.max() < _WORTH_A_CURVE * steps.min():
        return line
    levels, steps = np.ldexp(levels, -line.exponent), np.ldexp(steps, -line.exponent)
    (low, high), segment = line.knots, _SHORTEST_SEGMENT
    while True:
        knots = [low]
        while knots[-1] < high and len(knots) < MOST_KNOTS:
            start, first = knots[-1], np.interp(knots[-1], levels, steps)
            inside = steps[(start < levels) & (levels < start + segment * first)]
            least = inside.min(initial=min(first, np.interp(start + segment * first, levels, steps)))
            knots.append(min(start + max(round(segment * least), 1), high))
        if knots[-1] == high:
            return (
                line if len(knots) <= 2 else Scale(tuple(knots), segment * STEP >> CURVE_BITS, line.exponent)
            )
        segment += segment // 2
