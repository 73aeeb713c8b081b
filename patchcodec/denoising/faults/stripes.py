"""Stripes: a sensor's offset for each of its rows or columns.

The network sees too little of a line to be sure of its offset. Here whole lines are compared. They count as
striped only if both halves of the picture agree on the offsets, and these are random and about as faint as
the noise, as no blind, shelf or bar code is.
"""

import numpy as np

from patchcodec.analysis.sampling import MEDIAN_OF_NORMAL
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.planes import around

LEAST_SIDE = 48
TRIAL_LINES = 96
TRIAL_SAMPLES, MOST_SAMPLES = 256, 1024  # of a line
NEIGHBOURHOOD = 7
AGREEMENT = 0.78  # the share of lines that bend the same way in both halves
RANDOM = (-0.7, -0.25)  # for random offsets, the correlation of one step with the next is -0.5
STRONGEST = 2  # sigmas
SMOOTHING, SLACK = 9, 1.5  # of the offsets' spectrum, which is rough


def row_offsets(channel: Layer, sigma: float) -> np.ndarray | None:
    """What to take from each row of a grey layer; None if it is not striped."""
    height, width, _ = channel.colours.shape
    if min(height, width) < LEAST_SIDE or not sigma:
        return None
    top = max(height - TRIAL_LINES, 0) // 2
    if not _are_stripes(_steps(channel, np.s_[top : top + TRIAL_LINES], TRIAL_SAMPLES, sigma)):
        return None
    steps = _steps(channel, np.s_[:], MOST_SAMPLES, sigma).mean(axis=0)
    steps -= np.median(steps)
    spread = np.median(np.abs(steps)) / MEDIAN_OF_NORMAL
    steps[np.abs(steps) > 4 * spread] = 0  # the horizon
    # A Wiener filter. Random offsets are equally strong at every frequency; what is stronger is the scene.
    levels = np.concatenate([[0], steps.cumsum()])
    spectrum = np.fft.rfft(np.concatenate([levels, levels[::-1]]))
    spectrum[0] = 0
    power = around(np.abs(spectrum[:, None]) ** 2, SMOOTHING)[:, 0]
    gain = np.minimum(np.median(power[len(power) // 3 :]) * SLACK / np.maximum(power, 1e-30), 1)
    return np.fft.irfft(spectrum * gain)[:height] * sigma


def _steps(channel: Layer, rows: slice, most: int, sigma: float) -> np.ndarray:
    """From each row to the next, in sigmas, for each half of the picture. Smooth places count most."""
    samples = channel.read(rows, np.s_[:: -(-channel.colours.shape[1] // most)])[..., 0]
    halves = np.array_split(np.diff(samples.astype(float), axis=0) / sigma, 2, axis=1)
    steps = []
    for half in halves:
        middle = np.median(half[:, :: half.shape[1] // 32 + 1], axis=1, keepdims=True)
        weights = around(np.square(half - middle).clip(0, 1e6) + 1, NEIGHBOURHOOD) ** -2.0
        steps.append((half * weights).sum(axis=1) / weights.sum(axis=1))
    return np.array(steps)


def _are_stripes(halves: np.ndarray) -> bool:
    left, right = np.sign(np.diff(halves))
    if np.mean(left * right > 0) < AGREEMENT:
        return False
    steps = halves.mean(axis=0) - np.median(halves)
    spread = np.median(np.abs(steps)) / MEDIAN_OF_NORMAL
    largest = np.quantile(np.abs(steps), 0.85)  # for random offsets, twice their own sigma
    steps = steps.clip(-3 * spread, 3 * spread)
    is_faint = spread > 0 and largest < 2 * STRONGEST
    return bool(is_faint and RANDOM[0] < steps[1:] @ steps[:-1] / (steps @ steps) < RANDOM[1])
