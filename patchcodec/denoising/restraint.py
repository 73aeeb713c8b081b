"""Holding the network back where it would take away far more than the measured noise.

Seen close up, a lawn can pass for noise. A smooth sky elsewhere in the picture proves that it is not.
"""

import math

import numpy as np
from scipy.ndimage import uniform_filter

from patchcodec.denoising.noise import Noise

NEIGHBOURHOOD = 17  # pixels
ALLOWANCE = 4  # times the measured luma noise; simulated cameras almost never exceed it


def restrain(found: np.ndarray, planes: np.ndarray, noise: Noise, origin: float) -> None:
    """Fade `found` in place. Both arrays are in sigmas, and `planes` is counted from `origin`."""
    removed = uniform_filter(np.square(found[0]), NEIGHBOURHOOD)
    allowed = np.float32(max(ALLOWANCE * np.median(noise.by_brightness[0]) / noise.sigma, 1) ** 2)
    if removed.max() <= allowed:
        return
    # Photon noise's variance may grow in step with the light above black, but no faster.
    black, usual = (np.quantile(noise.brightness, [0, 0.5]) - origin) / noise.sigma * math.sqrt(len(planes))
    growth = np.maximum((uniform_filter(planes[0], NEIGHBOURHOOD) - black) / (usual - black + 1), 1)
    found /= np.maximum(removed / (allowed * growth), 1) ** 1.5
