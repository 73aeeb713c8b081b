"""What the network is told about the noise. Training and denoising share these definitions.

Everything is a ratio to `Noise.sigma`, so one network serves every depth and scale.
"""

import math

import numpy as np

from patchcodec.denoising.noise import Noise
from patchcodec.denoising.planes import COMPONENTS, OPPONENT, PATCH, local_mean

STRIDE = 4
GRID_MULTIPLE = 4  # the network halves the grid of patches twice
TAPER = np.array([1, 2, 3, 4, 4, 3, 2, 1], np.float32)
SATURATION = 48.0  # coefficients are squashed to this many sigmas: beyond it they are plainly not noise
WHITENING_RANGE = 2.0  # the network may rescale a component by up to e to this power
BANDS = (1, 6, 15, 36, COMPONENTS)
SURROUNDINGS = {1: 3, 3: 15}  # numbers per patch, by the count of planes
NEAR, FAR = 3, 9  # sides, in patches, of the neighbourhoods that a patch's level is compared with


def summary(noise: Noise) -> np.ndarray:
    """The vector that describes the whole picture; all zeros for stated white noise."""
    energy = np.square(noise.levels / noise.sigma)
    bands = np.sqrt(np.add.reduceat(energy, BANDS[:-1], axis=-1) / np.diff(BANDS))
    curve = np.sqrt(np.square(noise.by_brightness / noise.sigma).mean(axis=0))
    doubt = min(64 / math.sqrt(noise.pixels), 2) if noise.pixels else 0
    facts = [noise.pixels > 0, noise.blank, doubt]
    return np.concatenate([_log(bands).ravel(), _log(curve), facts], dtype=np.float32)


def surroundings(levels: np.ndarray, noise: Noise, origin: float) -> np.ndarray:
    """A few numbers for each patch, as (down, across, SURROUNDINGS[planes]).

    `levels` is component 0 of planes counted in sigmas from `origin`. The network never sees it whole,
    which makes it blind to offsets. It gets the level less that of the near and of the far
    neighbourhood, and the noise that was measured at this brightness.
    """
    near, far = (local_mean(levels, side) for side in (NEAR, FAR))
    knots = (noise.brightness - origin) / noise.sigma * PATCH * math.sqrt(noise.planes)
    expected = [np.interp(near[..., 0], knots, _log(curve / noise.sigma)) for curve in noise.by_brightness]
    contrast = SATURATION * np.tanh((levels - far) / (4 * SATURATION))
    ends = _nearness_to_ends(near, noise, origin) if noise.planes == 3 else []
    return np.concatenate([levels - near, contrast, np.dstack(expected), *ends], axis=2, dtype=np.float32)


def _nearness_to_ends(levels: np.ndarray, noise: Noise, origin: float) -> list[np.ndarray]:
    """How near each colour is to black and to white, where clipping and the tone curve bias noise."""
    sigmas = levels @ (OPPONENT / PATCH).astype(np.float32) + origin / noise.sigma
    distances = sigmas, noise.ceiling / noise.sigma - sigmas
    return [8 * bool(noise.ceiling) / (1 + np.maximum(distance, 0) / 3) for distance in distances]


def pad(planes: np.ndarray, before: tuple[int, int]) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Planes mirrored outwards to a size that the network takes, and where the original lies in them."""
    block = STRIDE * GRID_MULTIPLE
    sides = list(zip(planes.shape[1:], before, strict=True))
    widths = [(lead, -side % block + PATCH - STRIDE - lead) for side, lead in sides]
    inside = (slice(None), *(slice(lead, lead + side) for side, lead in sides))
    return np.pad(planes, [(0, 0), *widths], mode="reflect"), inside


def _log(ratio: np.ndarray) -> np.ndarray:
    return np.log(np.clip(ratio, 0.03, 30))
