"""Adapts the smallest filter to a collection, in NumPy: users do not have torch."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from patchcodec.encoder.units import MATRIX_UNIT
from patchcodec.format.decoder.patches.filter_input import SQUARE_SAMPLES
from patchcodec.format.layout import FILTER_INPUTS
from patchcodec.training.filter_examples import ERROR_FLOOR, ignore_brightness
from patchcodec.training.networks import Descent

WINDOW = 32  # squares on a side, at most
WINDOWS = 6  # in a step
MOST_STEPS = 8000
PASSES = 12  # over the examples, at most
RATE = 0.012  # as a share of a layer's typical weight


def gradients(layers: Sequence[np.ndarray], inputs: np.ndarray, errors: np.ndarray) -> list[np.ndarray]:
    """Of half the squared error that the chain leaves of `errors`, away from the window's edge."""
    taken, values = [], inputs
    for layer in layers:
        windows = sliding_window_view(values, layer.shape[1:3], (0, 1)).transpose(0, 1, 3, 4, 2)
        taken.append((windows.reshape(-1, layer[0].size), values))
        sums = (taken[-1][0] @ layer.reshape(len(layer), -1).T).reshape(*windows.shape[:2], -1)
        values = np.maximum(sums, 0)
    reach, slope = (len(inputs) - len(sums)) // 2, np.zeros_like(sums)
    planes = errors.shape[2]
    slope[..., :planes] = sums[..., :planes] - errors[reach:, reach:][: sums.shape[0], : sums.shape[1]]
    found = []
    for layer, (windows, values) in zip(layers[::-1], taken[::-1], strict=True):
        found.append((slope.reshape(-1, len(layer)).T @ windows).reshape(layer.shape))
        if len(found) < len(layers):
            before = np.zeros_like(values)
            for y, x in itertools.product(range(layer.shape[1]), repeat=2):
                before[y : y + slope.shape[0], x : x + slope.shape[1]] += slope @ layer[:, y, x]
            slope = before * (values > 0)
    return found[::-1]


def tune_filter(
    layers: Sequence[np.ndarray], examples: Sequence[np.ndarray], random: np.random.Generator
) -> list[np.ndarray]:
    """Integer layers, fitted further to examples from `filter_example`."""
    examples = [
        example
        for example in examples
        if min(example.shape[:2]) > sum(layer.shape[1] - 1 for layer in layers)
    ]
    descents = [Descent(layer.astype(np.float32) / MATRIX_UNIT) for layer in layers]
    floats = [descent.weights for descent in descents]
    rates = [RATE * float(layer.std()) for layer in floats]
    energies = [np.square(example[..., FILTER_INPUTS:], dtype=np.float32).mean() for example in examples]
    steps = min(
        PASSES * sum(example[..., 0].size for example in examples) // (WINDOWS * WINDOW**2), MOST_STEPS
    )
    for step in range(steps):
        totals = [np.zeros_like(layer) for layer in floats]
        for index in random.integers(len(examples), size=WINDOWS):
            y, x = (random.integers(max(length - WINDOW, 0) + 1) for length in examples[index].shape[:2])
            window = examples[index][y : y + WINDOW, x : x + WINDOW].astype(np.float32)
            # Errors count as a share of each picture's own, as they do in its PSNR.
            window /= np.sqrt(energies[index] + ERROR_FLOOR * window[..., SQUARE_SAMPLES].mean() ** 2)
            window[..., :SQUARE_SAMPLES] -= window[0, 0, :SQUARE_SAMPLES:4].repeat(4)
            has_colour = window[0, 0, FILTER_INPUTS - 2] > 0
            errors = window[..., FILTER_INPUTS:][..., : SQUARE_SAMPLES if has_colour else 4]
            for total, part in zip(
                totals, gradients(floats, window[..., :FILTER_INPUTS], errors), strict=True
            ):
                total += part
        for descent, total, rate in zip(descents, totals, rates, strict=True):
            descent.step(total, rate * min((step + 1) / 50, 1 - step / steps))
        ignore_brightness(floats[0])
    integers = [np.clip(np.rint(layer * MATRIX_UNIT), -32767, 32767).astype(np.int16) for layer in floats]
    ignore_brightness(integers[0])
    return integers
