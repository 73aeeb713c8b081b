"""Bright points, such as stars and radar targets.

Every patch that touches one is too loud for the network to judge, and would keep its noise. So the network
is shown them cut down, and they come back as they were. A fainter one that fills a single pixel looks to the
network like a hot pixel, and has to be spared.
"""

import numpy as np

from patchcodec.denoising.planes import around, local_mean

SIDE = 13  # pixels; what is wider is scenery
HEIGHT = 6  # sigmas above the floor of their surroundings, to which they are cut
DAZZLING = 100  # sigmas; the network was trained on lower ones
STANDING_OUT, SUSPECT = 7, 2.5  # sigmas that a spared point rises, and that the network would take from it
MEAN_OF_NORMAL = 0.8  # the mean size of noise, in sigmas


def cut_down(samples: np.ndarray, sigma: float, least: float) -> np.ndarray:
    """(H, W, channel) `samples`, with the points that are `least` sigmas high lowered to `HEIGHT`."""
    if float(samples.max()) - float(samples.min()) < least * sigma:
        return samples
    samples = samples.astype(float, copy=False)
    floor = around(around(samples, SIDE, np.minimum), SIDE, np.maximum)
    is_near = around(samples > floor + least * sigma, SIDE, np.maximum)
    return np.where(is_near, np.minimum(samples, floor + HEIGHT * sigma), samples)


def spare(samples: np.ndarray, found: np.ndarray) -> None:
    """Clear `found` at samples that stand out further than noise does. Both are planes, in sigmas."""
    for plane, amounts in zip(samples, found.copy(), strict=True):
        sizes = np.abs(amounts)
        local = np.maximum(local_mean(sizes, SIDE) / MEAN_OF_NORMAL, 1)
        heights = (plane - local_mean(plane - amounts, 3)) * np.sign(amounts)
        found[:, (sizes > SUSPECT * local) & (heights > STANDING_OUT * local)] = 0
