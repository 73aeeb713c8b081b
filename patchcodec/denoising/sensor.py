"""Denoising a sensor's counts when the colour of each site is known, as it is in a RAW file.

The noise is white among the sites of one colour, and follows one law in all. Once a curve has evened it out,
each site is given the colours that it lacks from its neighbours, so that the network sees edges at full
resolution. Afterwards it keeps only its own. Nothing is clipped at black, so shadows keep their colour.
"""

import numpy as np

from patchcodec.denoising import picture, variance
from patchcodec.denoising.faults.repair import repaired
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.network.efforts import Finder
from patchcodec.denoising.noise import Noise, measure, stretches
from patchcodec.denoising.passes import Pass, Region, find_noise
from patchcodec.denoising.planes import local_mean, shipped_basis, to_colours, to_planes
from patchcodec.denoising.settings import Denoised, Settings
from patchcodec.denoising.tiles import Window

TRIAL_SIDE = 384
MOST_REMOVED, NEIGHBOURHOOD = 1.15, 13  # sigmas, as the rms over so many pixels a side


class _MosaicFinder:
    """Finds white noise of sigma 1 in a mosaic."""

    def __init__(self, pattern: np.ndarray, settings: Settings) -> None:
        self.pattern, self.extra = pattern, max(settings.strength - 1, 0)
        # The network is told what interpolation makes of noise alone, so texture cannot mislead it.
        white = np.random.default_rng(0).standard_normal((TRIAL_SIDE, TRIAL_SIDE), np.float32)
        sites = self._sites(np.arange(TRIAL_SIDE), np.arange(TRIAL_SIDE))
        self.noise = measure(_interpolated(white, sites), shipped_basis())
        self.finder = Finder(self.noise, 0, settings.effort, self.extra)

    def measure(self, counts: np.ndarray) -> tuple[Noise, np.ndarray]:
        """The noise, and a site's sigma at each level. That is read in colour, which has least detail."""
        rows, columns = (np.arange(side)[stretches(side)] for side in counts.shape)
        noise = measure(_interpolated(counts[rows][:, columns], self._sites(rows, columns)), shipped_basis())
        sigmas = noise.fine_by_brightness / self.noise.fine_by_brightness.mean(axis=1, keepdims=True)
        return noise.scaled(1 / self.noise.sigma), sigmas[1:].min(axis=0)

    def find_noise(self, planes: np.ndarray, window: Window) -> np.ndarray:
        sites, unit = self._sites(*(np.r_[span] for span in window)), self.noise.sigma
        in_colour = to_colours(self.finder.find_noise(to_planes(_interpolated(planes[0], sites), 0, unit)))
        found = unit * np.take_along_axis(in_colour, sites[..., None], 2)[..., 0]
        # In bright light, fine detail aliases into something much like noise, but stronger.
        removed = local_mean(np.square(found), NEIGHBOURHOOD)
        return found[None] / np.maximum(removed / (MOST_REMOVED + self.extra) ** 2, 1)

    def _sites(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.pattern[rows % len(self.pattern)][:, columns % len(self.pattern)]


def clean_counts(counts: np.ndarray, pattern: np.ndarray, settings: Settings) -> Denoised:
    """(H, W) `counts`, whose sites repeat a square `pattern` of red (0), green (1) and blue (2)."""
    result = counts.copy()
    if not settings.strength or settings.sigma == 0:
        return Denoised(result)
    period = len(pattern)
    planes = [result[y::period, x::period, None] for y, x in np.ndindex(period, period)]
    if settings.components is not None:
        for plane in planes:
            plane[...] = picture.clean(plane, settings, plain=True).pixels
        return Denoised(result)
    if settings.repair is not False:
        layers = [Layer.of(plane, None)._replace(is_raw=True) for plane in planes]
        for plane, layer in zip(planes, repaired(layers, settings.strength), strict=True):
            plane[...] = layer.colours

    finder, curve, sigma, reading = _MosaicFinder(pattern, settings), None, settings.sigma, None
    if sigma is None:
        reading, sigmas = finder.measure(result)
        if not reading.sigma or np.median(sigmas) < picture.ROUNDING:
            return Denoised(result, reading)
        curve, sigma = variance.stabiliser(reading.brightness, sigmas, variance.FEW_PHOTONS)
    whole = Layer.of(result[..., None], None)
    even = whole._replace(curve=curve)
    job = Pass(even, finder.find_noise, even.origin(), Noise.white(sigma, 1))
    part = Region(whole, [job._replace(spares_points=settings.repair is False)])
    (found,) = find_noise([part], settings)
    part.subtract(found, settings.strength, result[..., None], None)
    return Denoised(result, reading)


def _interpolated(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    def smoothed(plane: np.ndarray) -> np.ndarray:
        padded = np.pad(plane.astype(np.float32), 1)
        rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
        return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]

    def channel(is_own: np.ndarray) -> np.ndarray:
        weights = smoothed(is_own)
        return np.where(is_own | (weights == 0), values, smoothed(values * is_own) / np.maximum(weights, 1))

    return np.dstack([channel(sites == colour) for colour in range(3)])
