"""Tells what a program drew, such as a screenshot, a chart or a page of text, from a photo."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FLAT_SHARE = 0.4  # of its samples equal the next
REPEAT_SHARE = 0.1  # of its sharp edges are exactly like an earlier one; a photo on white has none such
SHARP = 32
_RUN = 8  # samples around an edge
_SAMPLED = 1 << 15, 1 << 19  # samples that are looked at for flatness, and for repeats


def _some_rows(pixels: np.ndarray, count: int) -> np.ndarray:
    """Of the middle channel. An odd stride does not fall in with rows that were doubled."""
    height, width, channels = pixels.shape
    return pixels[:: height * width // count | 1, :, channels // 2]


def is_drawn(colour: np.ndarray) -> bool:
    if colour.itemsize > 1 or colour.shape[1] < _RUN:
        return False
    few, many = (_some_rows(colour, count) for count in _SAMPLED)
    if np.mean(few[:, 1:] == few[:, :-1]) < FLAT_SHARE:
        return False
    runs = sliding_window_view(many, _RUN, 1)
    is_edge = np.abs(runs[..., _RUN // 2].astype(np.int16) - runs[..., _RUN // 2 - 1]) > SHARP
    edges = np.ascontiguousarray(runs[is_edge]).view(np.uint64)
    return len(np.unique(edges)) < (1 - REPEAT_SHARE) * len(edges)
