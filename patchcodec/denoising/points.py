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
_DOWN, _ACROSS = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)


def cut_down(samples: np.ndarray, sigma: float, least: float) -> np.ndarray:
    """(H, W, channel) `samples`, with the points that are `least` sigmas high lowered to `HEIGHT`."""
    lowered = samples
    for channel in range(samples.shape[2]):
        plane = samples[..., channel]
        if float(plane.max()) - float(plane.min()) < least * sigma:
            continue
        floor = around(around(np.ascontiguousarray(plane), SIDE, np.minimum), SIDE, np.maximum)
        if (is_point := np.subtract(plane, floor, dtype=float) > least * sigma).any():
            lowered = samples.copy() if lowered is samples else lowered
            near = around(is_point, SIDE, np.maximum)
            lowered[near, channel] = np.minimum(plane[near], floor[near] + np.float64(HEIGHT * sigma))
    return lowered


def spare(samples: np.ndarray, found: np.ndarray) -> None:
    """Clear `found` at samples that stand out further than noise does. Both are planes, in sigmas."""
    _, height, width = samples.shape
    is_spared = np.zeros((height, width), bool)
    for plane, amounts in zip(samples, found, strict=True):
        rows, columns = np.divmod(np.flatnonzero(np.abs(amounts) > SUSPECT), width)
        near = (rows + _DOWN).clip(0, height - 1), (columns + _ACROSS).clip(0, width - 1)
        taken = amounts[rows, columns]
        rises = (plane[rows, columns] - (plane[near] - amounts[near]).mean(axis=0)) * np.sign(taken)
        if (rises > STANDING_OUT).any():  # the noise may be stronger there than elsewhere
            local = np.maximum(local_mean(np.abs(amounts), SIDE)[rows, columns] / MEAN_OF_NORMAL, 1)
            is_spared[rows, columns] |= (np.abs(taken) > SUSPECT * local) & (rises > STANDING_OUT * local)
    found[:, is_spared] = 0
