"""Continuing a picture smoothly into the samples that are hidden."""

import numpy as np

_CONTEXT = 32  # pixels


def _halved(values: np.ndarray) -> np.ndarray:
    values = np.pad(values, ((0, len(values) % 2), (0, values.shape[1] % 2), (0, 0)))
    rows = values[::2] + values[1::2]
    return rows[:, ::2] + rows[:, 1::2]


def _doubled(values: np.ndarray) -> np.ndarray:
    """By linear interpolation."""
    for _ in range(2):
        near, padded = 0.75 * values, 0.25 * np.concatenate([values[:1], values, values[-1:]])
        values = np.stack([near + padded[:-2], near + padded[2:]], 1).reshape(-1, *values.shape[1:])
        values = values.swapaxes(0, 1)
    return values


def _spread(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean where there are counts, and elsewhere what a picture of half the size says."""
    known = counts > 0
    means = sums / np.maximum(counts, 1)
    if known.all() or counts.shape[:2] == (1, 1):
        return means
    coarse = _doubled(_spread(_halved(sums), _halved(counts)))
    return np.where(known, means, coarse[: len(sums), : sums.shape[1]])


def _rows_around(mask: np.ndarray) -> slice:
    """The rows with masked samples, and enough others to continue the picture from."""
    places = np.flatnonzero(mask.any((1, 2)))
    return slice(max(places[0] - _CONTEXT, 0), places[-1] + 1 + _CONTEXT) if len(places) else slice(0, 1)


def fill_smoothly(samples: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A copy whose masked samples continue the others. The mask is `(H, W)`, or has the samples' shape."""
    filled, hidden = np.atleast_3d(np.array(samples)), np.atleast_3d(mask)
    part = _rows_around(hidden), _rows_around(hidden.swapaxes(0, 1))
    hidden, kind = hidden[part], np.promote_types(samples.dtype, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # among the largest floats, any finite value will do
        smooth = np.nan_to_num(
            _spread(np.where(hidden, 0, filled[part]).astype(kind), (~hidden).astype(kind))
        )
    np.copyto(filled[part], smooth if samples.dtype.kind == "f" else np.rint(smooth), "unsafe", hidden)
    return filled.reshape(samples.shape)
