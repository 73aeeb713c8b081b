"""Effort: which network runs, on how many turned and shifted views of the picture, and what follows it."""

from typing import NamedTuple

import numpy as np

from patchcodec.denoising.network import groups
from patchcodec.denoising.network.conditions import pad
from patchcodec.denoising.network.shrink import shipped_network
from patchcodec.denoising.noise import Noise


class View(NamedTuple):
    shift: tuple[int, int]  # of the picture against the grid of patches
    turns: int
    mirrored: bool


# In this order, the first few are always as unlike each other as they can be.
VIEWS = (
    View((2, 2), 0, False),
    View((0, 0), 1, True),
    View((1, 3), 2, False),
    View((3, 1), 3, True),
    View((0, 2), 1, False),
)
EFFORTS = {  # the network's size, the number of views, and whether groups of patches refine the result
    1: ("small", 1, False),
    2: ("small", 2, False),
    3: ("small", 3, False),
    4: ("full", 1, False),
    5: ("full", 2, False),
    6: ("full", 2, True),
    7: ("full", 3, True),
    8: ("full", 4, True),
    9: ("full", 5, True),
}
DEFAULT_EFFORT = 4


class Finder:
    """Finds `noise` in planes that are counted in its sigmas from `origin`."""

    def __init__(self, noise: Noise, origin: float, effort: int, extra: float) -> None:
        size, count, grouped = EFFORTS[effort]
        self.grouped = grouped and noise.is_white
        self.network, self.views = shipped_network(noise.planes, size), VIEWS[:count]
        self.noise, self.origin, self.extra = noise, origin, extra

    def find_noise(self, planes: np.ndarray) -> np.ndarray:
        found = self._mean_of_views(planes, self.noise)
        if self.grouped:
            found = groups.refine(planes, found)
        if self.extra:
            # The network sees through an overstated measurement, so smoothing more takes a second pass,
            # which is told of white noise that is not there.
            imagined = Noise.white(self.noise.sigma * self.extra, len(planes))
            found += self.extra * self._mean_of_views((planes - found) / self.extra, imagined)
        return found

    def _mean_of_views(self, planes: np.ndarray, noise: Noise) -> np.ndarray:
        """The network's errors differ between views, and partly cancel."""
        total = self._of_view(planes, noise, self.views[0])
        for view in self.views[1:]:
            total += self._of_view(planes, noise, view)
        return total / len(self.views) if self.views[1:] else total

    def _of_view(self, planes: np.ndarray, noise: Noise, view: View) -> np.ndarray:
        padded, inside = pad(planes, view.shift)
        step = -1 if view.mirrored else 1
        found = self.network.find_noise(np.rot90(padded, view.turns, (1, 2))[:, ::step], noise, self.origin)
        return np.rot90(found[:, ::step], -view.turns, (1, 2))[inside]
