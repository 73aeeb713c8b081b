"""Finding a picture's noise tile by tile, and taking it away."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from patchcodec.denoising import points, samples, tiles
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.noise import Noise
from patchcodec.denoising.planes import to_colours, to_planes
from patchcodec.denoising.settings import Settings
from patchcodec.denoising.survey import trust
from patchcodec.threads import run_jobs, thread_count

# A tile in progress holds up to 100 MB, so the number of threads is tied to the size of the picture.
THREADS_ALWAYS_ALLOWED, PIXELS_PER_THREAD = 4, 2_500_000
STEPS_IN_A_LEVEL = 40  # three layers can each find 255 levels, and stay within 16 bits


class Pass(NamedTuple):
    """A layer, and a way of finding its noise in a window's planes, which count sigmas from `origin`."""

    layer: Layer
    find_noise: Callable[[np.ndarray, tiles.Window], np.ndarray]
    origin: float
    noise: Noise
    dazzling: float = math.inf  # sigmas; points so bright are kept from `find_noise`
    spares_points: bool = False


class Region(NamedTuple):
    """Samples that are a picture of their own, and the passes that find their noise."""

    samples: Layer
    passes: list[Pass]

    @property
    def found_type(self) -> type:
        """That array is the largest of all, and 8-bit samples can do with half of it."""
        return np.int16 if self.samples.colours.itemsize == 1 else np.float32

    @property
    def unit(self) -> float:
        """What is found is counted in this, which keeps it within its type at any scale."""
        if self.found_type is np.int16:
            return 1 / STEPS_IN_A_LEVEL
        return max(each.layer.curve.knee if each.layer.curve else each.noise.sigma for each in self.passes)

    def subtract(self, found: np.ndarray, strength: float, target: np.ndarray, nodata: float | None) -> None:
        """Write the samples to `target`, less what was `found` in them."""
        if self.samples.hidden is not None:
            found[self.samples.hidden] = 0
        bands = samples.bands_of(found)
        if not any(each.noise.ceiling for each in self.passes):  # biased noise leaves a wrong mean
            bands = samples.centred(found, is_even=not any(each.layer.curve for each in self.passes))
        samples.subtract(self.samples, bands, self.unit * min(strength, 1), target, nodata)


def find_noise(parts: list[Region], settings: Settings) -> list[np.ndarray]:
    """What to take from each part, in its unit."""
    found: list[np.ndarray] = [np.zeros(part.samples.colours.shape, part.found_type) for part in parts]

    def work(job: tuple[int, tiles.Tile]) -> None:
        number, tile = job
        part, target = parts[number], found[number][tile.core]
        for each in part.passes:
            if (amounts := _in_tile(each, tile, part.unit)) is None:
                continue
            if part.found_type is np.int16:
                most = 255 * STEPS_IN_A_LEVEL
                amounts = np.rint(amounts.clip(-most, most, out=amounts), out=amounts)
            np.add(target, amounts, out=target, casting="unsafe")

    jobs = [
        (number, tile) for number, each in enumerate(found) for tile in tiles.cut(len(each), len(each[0]))
    ]
    pixels = sum(math.prod(each.shape[:2]) for each in found)
    workers = min(thread_count(settings.threads), max(THREADS_ALWAYS_ALLOWED, pixels // PIXELS_PER_THREAD))
    run_jobs(work, jobs, workers, settings.progress)
    if settings.progress and not jobs:
        settings.progress(1, 1)
    return found


def _in_tile(job: Pass, tile: tiles.Tile, unit: float) -> np.ndarray | None:
    """The noise of the tile's core, as (h, w, channel) in `unit`s. None if it is blank."""
    layer, sigma, core = job.layer, job.noise.sigma, tile.core_in_outer
    if layer.hidden is not None and layer.hidden[tile.core].all():
        return None
    given = layer.read(*tile.outer)
    if samples.is_blank(given[core]):
        return None
    shown = points.cut_down(given, sigma, job.dazzling)
    planes, is_cut = to_planes(shown, job.origin, sigma), None if shown is given else shown < given
    del shown
    found = job.find_noise(planes, tile.outer)
    if (weights := trust(planes, job.noise)) is not None:
        found *= weights
    if job.spares_points:
        points.spare(planes, found)
    found = to_colours(found)
    if is_cut is not None:
        found[is_cut] = 0
    if layer.curve:
        for channel in range(layer.planes):
            amounts = layer.curve.noise_in_knees(given[..., channel], np.float32(sigma) * found[..., channel])
            found[..., channel] = amounts * (float(layer.curve.knee) / unit)
    else:
        found *= np.float32(sigma / unit)
    found = found[core]
    return found if layer.axis is None else found * layer.axis.astype(np.float32)
