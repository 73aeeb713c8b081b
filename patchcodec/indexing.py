"""Splitting a NumPy index into the places that it touches, and what is left to do with those."""

import operator
from typing import Any

import numpy as np


def select(key: Any, shape: tuple[int, ...]) -> tuple[list[np.ndarray], tuple[Any, ...]]:
    """Rising places along each axis, and an index with which `array[np.ix_(*places)]` gives `array[key]`."""
    parts = [_as_index(part) for part in (key if isinstance(key, tuple) else (key,))]
    # NumPy itself checks the index, on an array of this shape that has no samples.
    np.empty(shape, [])[tuple(parts)]
    parts = [each for part in parts for each in (part.nonzero() if _is_mask(part) else [part])]
    free = len(shape) - sum(map(_takes_axis, parts))
    places: list[np.ndarray] = []
    rest = []
    for part in parts:
        if part is Ellipsis:
            places += [np.arange(length) for length in shape[len(places) :][:free]]
        elif isinstance(part, slice):
            chosen = np.arange(*part.indices(shape[len(places)]))
            step = -1 if (part.step or 1) < 0 else 1
            places.append(chosen[::step])
            part = slice(None, None, step)
        elif _takes_axis(part):
            chosen = np.asarray(part, np.intp) % shape[len(places)]
            places.append(np.unique(chosen))
            part = np.searchsorted(places[-1], chosen)
        rest.append(part)
    return places + [np.arange(length) for length in shape[len(places) :]], tuple(rest)


def _as_index(part: Any) -> Any:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    array = np.asarray(part)
    if array.dtype.kind in "iu" and not array.ndim:
        return operator.index(part)
    return array if array.size or array.dtype == bool else array.astype(np.intp)


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == bool and part.ndim > 0


def _takes_axis(part: Any) -> bool:
    return isinstance(part, int | slice) or (isinstance(part, np.ndarray) and part.dtype != bool)
