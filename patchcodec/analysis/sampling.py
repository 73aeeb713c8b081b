"""Small, even samples of a picture, so that judging it costs the same at any size."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

GOLDEN = (math.sqrt(5) - 1) / 2
MEDIAN_OF_NORMAL = 0.6745  # of its samples' sizes, in sigmas


def spread_places(height: int, width: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns. Steps of the golden ratio cover evenly, and fall in with no regular pattern."""
    if height * width <= most:
        return np.divmod(np.arange(height * width), width)
    order = np.arange(most)
    return order * height // most, (order * GOLDEN % 1 * width).astype(int)


def sample_squares(samples: np.ndarray, side: int, most: int) -> np.ndarray:
    """Squares of a grid, as `(square, [channel,] row, column)`. Arrays of one size give the same ones."""
    rows, columns = samples.shape[0] // side, samples.shape[1] // side
    if not rows * columns:
        return np.empty((0, *samples.shape[2:], side, side), samples.dtype)
    grid = sliding_window_view(samples, (side, side), (0, 1))[::side, ::side]
    return grid[spread_places(rows, columns, most)]


def middle_of(shape: tuple[int, ...], side: int) -> tuple[slice, slice]:
    """The central square of a plane, or as much of it as there is."""
    y, x = (max(length - side, 0) // 2 for length in shape[:2])
    return slice(y, y + side), slice(x, x + side)


def interpolated(values: np.ndarray, places: np.ndarray, results: np.ndarray) -> np.ndarray:
    """As `np.interp`, which is slow on values in no order. Small whole numbers go through a table."""
    if isinstance(values, np.ndarray) and values.dtype in (np.uint8, np.uint16) and values.size:
        low, high = int(values.min()), int(values.max())
        if high - low < values.size:
            return np.interp(np.arange(low, high + 1), places, results).take(values - low)
    return np.interp(values, places, results)


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which takes several times as long as sorting."""
    ordered = np.sort(values, axis=None)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def grown(marks: np.ndarray) -> np.ndarray:
    """With the eight neighbours of each mark."""
    marks = np.pad(marks, 1)
    marks = marks[:-2] | marks[1:-1] | marks[2:]
    return marks[:, :-2] | marks[:, 1:-1] | marks[:, 2:]


def same_pixels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where all channels, on the last axis, agree. NumPy is slow to reduce so short an axis."""
    same = first[..., 0] == second[..., 0]
    for channel in range(1, first.shape[-1]):
        same &= first[..., channel] == second[..., channel]
    return same
