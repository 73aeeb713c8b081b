"""Bringing planes to a scale on which their noise has a sigma of 1, and filling their holes."""

import functools
from typing import NamedTuple

import numpy as np

from patchcodec.analysis.rotation import cell_noise, sample_cells
from patchcodec.denoising import variance
from patchcodec.denoising.planes import FARTHEST, local_mean
from patchcodec.denoising.stacks.components import scatter_of
from patchcodec.denoising.variance import Curve

CELLS = 256
CALM_SHARE, CALM_RATIO = 0.15, 0.882  # white noise's cells at this quantile have this much of its sigma
TEXTURED = 1.5  # times the calm cells' sigma
MOST_HIDDEN = 0.15  # of a cell that is measured
EVEN = 1.08  # how far the noise may differ between a plane's dark and bright parts, and count as the same
LEVELS = 8
UNEVEN, MEAN_SIDE = 1.3, 5
ANSCOMBE = 3 / 8  # with this many photons added, the root of few counts is nearly even
PRECISE = 2e4  # sigmas; float32 cannot count further to a hundredth of one
MOST_ROUNDS, SETTLED = 20, 1.5  # filling ends once a round changes samples by so few sigmas
KNOWN_PER_PLANE = 16
SAMPLED_PIXELS = 2**14
_EVERYWHERE_ALIKE = np.ones((1, 1), np.float32)


class Scale(NamedTuple):
    """Samples go along the curve, and then count sigmas from each plane's own origin."""

    curve: Curve | None
    origins: np.ndarray
    sigmas: np.ndarray  # of each plane
    factors: np.ndarray  # of the noise at each pixel

    def values(self, planes: np.ndarray) -> np.ndarray:
        ends = _along(self.curve, np.stack([planes.min(axis=(1, 2)), planes.max(axis=(1, 2))]))
        reach = (np.abs(ends - self.origins) / self.sigmas).max()
        values = np.empty(planes.shape, np.float32 if reach < PRECISE else float)
        for out, plane, origin, sigma in zip(values, planes, self.origins, self.sigmas, strict=True):
            np.divide(_along(self.curve, plane) - origin, sigma * self.factors, out=out, casting="same_kind")
        return values if reach < FARTHEST else values.clip(-FARTHEST, FARTHEST)

    def in_samples(self, number: int, plane: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, float]:
        """What was `found` in a plane's values, on the scale of its samples, and the unit of that."""
        sigma = float(self.sigmas[number])
        if not self.curve:
            return found, sigma
        return self.curve.noise_in_knees(self.curve.forward(plane), sigma * found), self.curve.knee


def _along(curve: Curve | None, samples: np.ndarray) -> np.ndarray:
    return curve.forward(samples) if curve else samples


def find_scale(
    planes: np.ndarray, hidden: np.ndarray | None, common: tuple[slice, ...], sigma: float | None
) -> Scale | None:
    """For filled planes that are lined up, and all show the part `common`.

    A stated `sigma` is not measured. None if a plane has no noise.
    """
    cells = sample_cells(planes[common], CELLS).astype(float)
    if sigma is not None:
        return Scale(None, cells.mean(axis=(1, 2, 3)), np.full(len(planes), sigma), _EVERYWHERE_ALIKE)
    shares = (
        np.zeros(cells.shape[:2]) if hidden is None else sample_cells(hidden[common], CELLS).mean(axis=(2, 3))
    )

    def noise_in(cells: np.ndarray) -> np.ndarray:
        sigmas = cell_noise(cells, np.ones(shares.shape, bool)) / np.sqrt(1 - np.minimum(shares, MOST_HIDDEN))
        return np.where(shares <= MOST_HIDDEN, sigmas, np.nan)

    sigmas = noise_in(cells)
    is_noisy = 2 * np.isfinite(sigmas).sum(axis=1) > np.maximum((shares <= MOST_HIDDEN).sum(axis=1), 4)
    if not is_noisy.all():
        return None
    curve, factors = _curve(cells.mean(axis=(2, 3)), sigmas), _EVERYWHERE_ALIKE
    if curve:
        cells = curve.forward(cells)
        sigmas = noise_in(cells)
        levels, by_level = _by_level(cells.mean(axis=(0, 2, 3))[None].repeat(len(cells), 0), sigmas)
        if by_level.max() > UNEVEN * by_level.min():
            # No curve evens out a photon or less. But the planes' mean says how noisy each place is.
            mean = local_mean(functools.reduce(np.add, map(curve.forward, planes)) / len(planes), MEAN_SIDE)
            factors = np.interp(mean, levels, by_level / by_level.max()).astype(np.float32)
            sigmas = noise_in(
                cells / sample_cells(factors[None][common], CELLS).mean(axis=(2, 3), keepdims=True)
            )
    return Scale(curve, cells.mean(axis=(1, 2, 3)), np.array(list(map(_typical, sigmas))), factors)


def _by_level(levels: np.ndarray, sigmas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rising levels, and the typical sigma of the cells at each."""
    is_known = np.isfinite(sigmas)
    levels, sigmas = levels[is_known], sigmas[is_known]
    bins = np.array_split(levels.argsort(), min(LEVELS, len(levels)))
    return np.array([np.median(levels[each]) for each in bins]), np.array(
        [_typical(sigmas[each]) for each in bins]
    )


def _typical(sigmas: np.ndarray) -> float:
    """The root mean square of some cells' sigmas, without those that hold texture."""
    if not len(sigmas := sigmas[np.isfinite(sigmas)]):
        return 0.0
    calm = np.sort(sigmas)[int(CALM_SHARE * len(sigmas))] / CALM_RATIO
    return float(calm * np.sqrt(np.square(sigmas[sigmas < TEXTURED * calm] / calm).mean()))


def _curve(levels: np.ndarray, sigmas: np.ndarray) -> Curve | None:
    """From (plane, cell) levels and sigmas. Bands differ in both anyway, so growth is sought within each."""
    by_level = np.take_along_axis(sigmas, levels.argsort(axis=1), axis=1)
    if levels.shape[1] < 2:
        return None
    dark, bright = (np.array(list(map(_typical, half))) for half in np.array_split(by_level, 2, axis=1))
    if not (dark > 0).any() or np.median(bright[dark > 0] / dark[dark > 0]) < EVEN:
        return None
    return variance.stabiliser(*_by_level(levels, sigmas), 0, ANSCOMBE)[0]


def fill_from_others(planes: np.ndarray, hidden: np.ndarray) -> None:
    """Replace hidden samples by what the other planes predict of them. They come in roughly filled."""
    rows, holes = planes.reshape(len(planes), -1), hidden.reshape(len(planes), -1)
    is_holed = holes.any(axis=0)
    columns, known = np.flatnonzero(is_holed & ~holes.all(axis=0)), np.flatnonzero(~is_holed)
    if len(known) < KNOWN_PER_PLANE * len(rows):  # then the prediction has to improve along with the fill
        known = np.arange(rows.shape[1])
    known = known[:: len(known) // SAMPLED_PIXELS | 1]
    sample, holes = rows.take(known, axis=1), holes.take(columns, axis=1)
    means, unit = sample.mean(axis=1, keepdims=True, dtype=float), float(np.ptp(sample)) or 1.0
    part = (rows.take(columns, axis=1) - means) / unit
    for _ in range(MOST_ROUNDS if len(columns) else 0):
        covariance = scatter_of((rows.take(known, axis=1) - means) / unit) / len(known)
        precision = np.linalg.inv(covariance + 1e-15 * (np.trace(covariance) or 1) * np.eye(len(rows)))
        change = 0.0  # in units of what cannot be predicted
        for number, places in enumerate(map(np.flatnonzero, holes)):
            misses = (precision[number] @ part)[places] / precision[number, number]
            part[number, places] -= misses
            rows[number, columns[places]] = unit * part[number, places] + means[number]
            change += misses @ misses * precision[number, number]
        if change < SETTLED**2 * np.count_nonzero(holes):
            break
