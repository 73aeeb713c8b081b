"""How noisy a plane of measurements is at each level. In doubt it says less, as errors are bound to it."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from patchcodec.analysis.sampling import MEDIAN_OF_NORMAL, interpolated, sample_squares

_SIDE = 4
_SAMPLED_SQUARES = 16384
_LEAST_SQUARES = 24  # for one level
_SHARES = (0, 0.01, 0.04, 0.12, 0.25, 0.4, 0.55, 0.7, 0.82, 0.9, 0.95, 0.98, 0.993, 0.998, 1)
_TIED_SQUARES = 128
_WHITE, _WHITE_LINES = 1.3, 1.2  # noise is as strong in coarser patterns, to within this; texture is stronger
_MOST_STREAKED = 3.0  # how much stronger noise may be along one axis; beyond that it is a pattern of stripes
_LEAST_LIGHT = 0.3  # in sigmas, that the darkest level is taken to have
_QUIET_SHARE, _QUIET_BY_CHANCE = 0.15, 0.74  # even noise looks this weak in fewer of the squares
_CHANCE = 1.2  # by which two levels' figures may differ
# Orthonormal polynomials, by degree. Ramps leave no trace in those from degree two up.
_LINE = np.linalg.qr(np.vander(np.arange(_SIDE), increasing=True))[0]
_PATTERNS = np.kron(_LINE, _LINE)
_DEGREES = np.add.outer(np.arange(_SIDE), np.arange(_SIDE))


class NoiseLevels(NamedTuple):
    """A row for each level that was measured, from dark to bright."""

    levels: np.ndarray
    sigmas: np.ndarray
    is_white: np.ndarray  # false where texture, or noise that is not white, leaves the figure in doubt
    ties: np.ndarray  # the share of samples that equal their neighbour

    def at(self, values: np.ndarray) -> np.ndarray:
        return interpolated(values, self.levels, self.sigmas)


def _median(values: np.ndarray) -> Any:
    """Along the last axis. Sorting is several times as fast as NumPy's own way."""
    ordered, count = np.sort(values), values.shape[-1]
    return ordered[..., (count - 1) // 2] / 2 + ordered[..., count // 2] / 2


def _sigma_of(squares: np.ndarray) -> tuple[float, bool]:
    """The noise of some squares, and whether it is white along at least one axis."""
    sizes = np.abs(squares.reshape(len(squares), -1) @ _PATTERNS).reshape(squares.shape) / MEDIAN_OF_NORMAL
    middle, fine = _median(sizes[:, _DEGREES == 3].ravel()), _median(sizes[:, _DEGREES > 3].ravel())
    # A regular texture is strong in a few patterns only. The weakest of several fall short by chance.
    strengths = np.sort(_median(sizes[:, _DEGREES > 1].T))
    chance = 1 / np.sqrt(len(squares))
    sigma = min(fine, strengths[: len(strengths) // 2].mean() * (1 + chance))
    least = min(sigma, strengths[0] * (1 + 4 * chance))  # strong waves leak into all but the finest pattern
    if max(middle, fine) < _WHITE * sigma:
        # Noise may also differ from place to place, and the quiet places count.
        powers = np.mean(np.square(sizes[:, _DEGREES > 1] * MEDIAN_OF_NORMAL), 1)
        return min(least, np.sqrt(np.sort(powers)[int(_QUIET_SHARE * len(powers))]) / _QUIET_BY_CHANCE), True
    for lines in (squares, squares.swapaxes(1, 2)):  # a scanner's noise is drawn out along its lines
        along = _median(np.abs(lines.reshape(-1, _SIDE) @ _LINE[:, 1:]).T) / MEDIAN_OF_NORMAL
        if along.max() < _WHITE_LINES * along.min() and along.min() < _MOST_STREAKED * sigma:
            return along[1:].mean(), True
    return least, False


def _ties(squares: np.ndarray) -> float:
    return max(float(np.mean(np.diff(squares, axis=axis) == 0)) for axis in (1, 2))


def _as_a_sensor_can(levels: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Fine texture is white too. But a sensor's variance never falls with the light, nor grows faster."""
    light = levels - levels[0] + _LEAST_LIGHT * max(sigmas[0], 1)
    by_darker = np.sqrt(np.minimum.accumulate(np.maximum(sigmas, 0.5) ** 2 / light) * light)
    by_brighter = np.minimum.accumulate(sigmas[::-1])[::-1]
    return np.minimum(sigmas, _CHANCE * np.minimum(by_darker, by_brighter))


def noise_by_level(planes: Sequence[np.ndarray], masks: Sequence[np.ndarray] | None = None) -> NoiseLevels:
    """The noise that some `(H, W)` planes share, leaving out constant areas and what `masks` mark.

    Planes that are too small to tell, or constant, have a noise of 0.
    """
    most, parts = _SAMPLED_SQUARES // len(planes) + 1, []
    for index, plane in enumerate(planes):
        squares = sample_squares(plane, _SIDE, most).reshape(-1, _SIDE**2)
        is_used = (squares != squares[:, :1]).any(1)
        if masks is not None:
            is_used &= ~sample_squares(masks[index], _SIDE, most).any((1, 2))
        parts.append(squares[is_used].astype(float))
    squares = np.concatenate(parts)
    is_unclipped = (squares == squares.max(initial=-np.inf)).sum(1) < 2  # saturation hides noise
    squares = squares[is_unclipped] if 2 * is_unclipped.sum() > len(squares) else squares
    if len(squares) < _LEAST_SQUARES // 4:
        return NoiseLevels(np.zeros(1), np.zeros(1), np.zeros(1, bool), np.ones(1))
    # By its median, a square with a star or a hot pixel counts with the background, where it is outvoted.
    levels = _median(squares)
    order = np.argsort(levels, kind="stable")
    levels = levels[order]
    ends = [0]
    for end in np.rint(np.array(_SHARES) * len(levels)).astype(int):
        if min(end - ends[-1], len(levels) - end) >= _LEAST_SQUARES:
            ends.append(end)
    spans = itertools.pairwise([*ends, len(levels)])
    groups = [np.s_[start:end] for start, end in spans]
    by_level = [squares[order[group]].reshape(-1, _SIDE, _SIDE) for group in groups]
    sigmas, is_white = map(np.array, zip(*map(_sigma_of, by_level), strict=True))
    # Where a level is in doubt, as in sharp bright spots, the nearest sure one is more likely right.
    sure = np.flatnonzero(is_white)
    if len(sure):
        darker = sure[np.maximum(np.searchsorted(sure, np.arange(len(sigmas)), "right") - 1, 0)]
        sigmas = np.minimum(sigmas, sigmas[darker])
    else:
        sigmas = np.minimum(sigmas, np.median(sigmas[: len(sigmas) // 2 + 1]))
    ties = np.array([_ties(some[:_TIED_SQUARES]) for some in by_level])
    middles = np.array([_median(levels[group]) for group in groups])
    return NoiseLevels(middles, _as_a_sensor_can(middles, sigmas), is_white, ties)
