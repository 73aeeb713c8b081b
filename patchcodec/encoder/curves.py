"""The scale on which a channel of more than 8 bits is coded.

The patches make errors of one size throughout. So a curve's slope says, for each value, how finely it
is kept. A slope is an array over the channel's values, from its lowest to its highest, in nominal ranges
for each step from one value to the next.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from patchcodec.format.image import MAX_KNOTS, Curve

SPAN = 8192  # coded values in a nominal range
LEVELS = 256  # of a display, in a nominal range
LINEAR, NEGATIVE = 1 / 2.2, -0.8  # the power of the samples that a display would show
_BULK, _BULK_SHARE = (0.05, 0.95), 0.5  # these quantiles of a photo span at least so much of its range
_BODY = (0.001, 0.999)  # all but hot pixels and the like
_FADE = 0.25  # of a part's width: past its ends, its slope falls to a quarter over this
_DARKEST = 1 / 2000  # of a part's width: darker samples are kept no more finely
_DENSEST = 60  # a negative's brightest sample over its darkest, at most
_ORANGE = 1.25  # colour film's mask passes so much more red than green, and green than blue
_PLAIN = 2.0  # sigmas between the quartiles of a part that is only noise
_FINEST_LEVEL = 0.25  # in samples
_GAP_SHARES = (0.03, 0.001)  # of the samples: may lie in a gap, as those of a soft edge do
_LEAST_SHARE = 0.04  # of the samples, for a part that has a scale of its own
_KNOTS_PER_OCTAVE = 2.5  # of slope
_LEAST_PAIRS = 16


def likely_power(here: np.ndarray, beside: np.ndarray) -> float:
    """Whether some pixels, with their neighbours, are a negative's. All others are taken for linear light.

    A negative crowds towards its dark end, which is not black, and has less contrast there. Nothing
    tells linear light from a dark photo. Either guess, when it is wrong, costs only bytes.
    """
    if len(here) < _LEAST_PAIRS:
        return LINEAR
    low, middle, high = np.quantile(here, [0.01, 0.5, 0.99], 0) + 0.5
    if not (high < _DENSEST * low).all():
        return LINEAR
    if len(low) == 3 and (high[:-1] > _ORANGE * high[1:]).all():
        return NEGATIVE
    powers = np.linspace(-1.05, 0.95, 11)[:, None]
    centring = np.abs(((middle**powers - low**powers) / (high**powers - low**powers + 1e-30)).mean(1) - 0.45)
    # Box and Cox's test: the power under which the contrast is least, for the same density of values.
    level = np.log((here + beside) / 2 + _DARKEST * high)
    level, contrast = level - level.mean(0), np.abs(here - beside) + 0.5
    roughness = [np.log(np.sqrt(contrast * np.exp((power - 1) * level)).mean(0)).sum() for power in powers]
    guess = powers[[np.argmin(centring), np.argmin(roughness)]].mean()
    return NEGATIVE if guess < 0 and (high > 2 * low).all() else LINEAR


def _gap(ordered: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The samples below and above a gap that holds this share of them, and is wider than what it parts."""
    window = max(int(share * len(ordered)), 1)
    inner = ordered[window:-window].astype(float)
    if len(inner) < 4 * window:
        return None
    at = window + int(np.argmax(inner[window:] - inner[:-window]))
    below, above = ordered[: at + 1], ordered[at + window :]
    lowest, highest = _quantiles(below, 0.02)[0], _quantiles(above, 0.98)[0]
    return (below, above) if 2 * float(above[0] - below[-1]) > highest - lowest else None


def _populations(ordered: np.ndarray, least: float, splits: int = 3) -> Iterator[np.ndarray]:
    """Sorted samples, parted as a border's are from its picture's. A part with too few is left out."""
    if len(ordered) < max(least, 1):
        return
    sides = splits and next(filter(None, (_gap(ordered, share) for share in _GAP_SHARES)), None)
    if not sides:
        yield ordered
    for side in sides or ():
        yield from _populations(side, least, splits - 1)


def _quantiles(ordered: np.ndarray, *shares: float) -> list[float]:
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]


def _part_slope(values: np.ndarray, low: float, high: float, power: float) -> np.ndarray:
    """Spreads a part over the nominal range as its `power` would, but nowhere much more coarsely than a
    straight line. It fades out beyond the part."""
    width, inside = max(high - low, 1), values.clip(low, high)
    # Light counts from the picture's black, and what a negative lets through from zero.
    lift = max(low, width / _DENSEST) if power < 0 else _DARKEST * width
    slope = power * (inside - low + lift) ** (power - 1) / ((width + lift) ** power - lift**power)
    slope = np.maximum(slope, (0.5 if power < 0 else 1) / width)
    return slope / (1 + np.abs(values - inside) / (_FADE * width)) ** 2


def display_slope(
    values: np.ndarray, sample: np.ndarray, sigma_at: Callable[[Any], Any], power: float
) -> np.ndarray:
    """For the eye: each part of the picture gets the range that it would have if it were shown alone."""
    slope = np.zeros(len(values), np.float32)
    for part in _populations(np.sort(sample), _LEAST_SHARE * len(sample)):
        darkest, dark, lower, middle, upper, bright, brightest = _quantiles(
            part, _BODY[0], _BULK[0], 0.25, 0.5, 0.75, _BULK[1], _BODY[1]
        )
        bulk = _part_slope(values, max(darkest, dark - (bright - dark)), bright, power)
        own = np.maximum(_BULK_SHARE * bulk, _part_slope(values, darkest, brightest, power))
        # A background of mere noise gets a level for each sigma, and so costs nothing.
        sigma = max(sigma_at(middle), 0.5)
        level = sigma / max((upper - lower) / (_PLAIN * sigma), 1) ** 2
        slope = np.maximum(slope, np.minimum(own, 1 / (LEVELS * max(level, _FINEST_LEVEL))))
    return slope


def curve_of(slope: np.ndarray, low: int) -> Curve:
    """With a knot wherever the slope has changed by enough."""
    coded = np.concatenate([[0], np.cumsum(slope, dtype=float) * SPAN])
    travelled = np.cumsum(np.abs(np.diff(np.log2(slope))), dtype=float)
    per_octave = min(_KNOTS_PER_OCTAVE, (MAX_KNOTS - 3) / max(travelled.max(initial=0), 1))
    knots = np.array(
        [0, *np.flatnonzero(np.diff((travelled * per_octave).astype(int), prepend=0)) + 1, len(slope)]
    )
    order = np.arange(len(knots))
    rising = np.maximum.accumulate(np.rint(coded[knots]).astype(int) - order) + order
    return Curve(tuple(rising.tolist()), tuple((knots + low).tolist()))
