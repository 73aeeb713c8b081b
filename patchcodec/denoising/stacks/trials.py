"""Judging a denoiser without the clean picture, for white noise of sigma 1.

By Stein's lemma, what a method finds holds as much of the true noise as it follows a change in its input.
A faint probe shows how much that is.
"""

from collections.abc import Callable

import numpy as np

SIDE, SQUARES = 32, 3  # a trial has so many squares each way
PROBE = 0.05  # sigmas


def squares_of(planes: np.ndarray) -> np.ndarray:
    """Some evenly spread squares of each plane, joined into a small one."""
    rows, columns = map(_lines, planes.shape[1:])
    return planes[:, rows][:, :, columns]


def _lines(length: int) -> np.ndarray:
    if length <= SQUARES * SIDE:
        return np.arange(length)
    middles = (2 * np.arange(SQUARES) + 1) * length // (2 * SQUARES)
    return np.add.outer(middles - SIDE // 2, np.arange(SIDE)).ravel()


def probed(
    find_noise: Callable[[np.ndarray], np.ndarray], planes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What is found in `planes`, and terms whose sum estimates its product with their noise."""
    probe = np.random.default_rng(1).standard_normal(planes.shape, np.float32)
    found = find_noise(planes)
    return found, probe * (find_noise(planes + np.float32(PROBE) * probe) - found) / PROBE
