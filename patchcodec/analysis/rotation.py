"""PCA across the planes of a stack for the codec, and the noise that the other planes do not explain.

Everything is judged on the frequencies of a sample of small cells, as those are what coding pays for.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from patchcodec.analysis.sampling import GOLDEN
from patchcodec.pca.solvers import principal_axes

CELL = 8
SAMPLED_CELLS, FEW_CELLS = 512, 64
# The codec knows pictures better than mixtures of them, so a rotation must promise to save this share of what
# the planes cost beyond their noise, and this share of all. A picture's colours already help one another.
LEAST_SAVING, LEAST_GAIN, LEAST_GAIN_ON_COLOUR = 0.24, 0.03, 0.12
KEPT_FROM, BIT_PRICE = 1.7, 0.35  # in steps and squared steps: what a codec keeps, and gives for a bit
_FINE = 0.75  # noise is measured where the two frequencies, as shares of the highest, add up to this
_PARTIAL_RANKS = (1, 2, 4, 8)
# To read one plane, all components are decoded. In a long group, many of them must save more.
_LONG, _QUICK_SHARE, _GAIN_FOR_SLOWNESS = 16, 1 / 6, 0.1


def cosines(size: int) -> np.ndarray:
    """The orthonormal DCT, a row for each frequency."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


def sample_cells(planes: np.ndarray, count: int = SAMPLED_CELLS) -> np.ndarray:
    """The same cells of each plane, spread evenly, as (plane, cell, row, column)."""
    _, height, width = planes.shape
    down, across = min(CELL, height), min(CELL, width)
    cells = (height // down) * (width // across)
    chosen = np.sort(np.arange(count) * GOLDEN % 1 * cells) if cells > count else range(cells)
    rows, columns = np.divmod(np.array(chosen, int), width // across)
    windows = sliding_window_view(planes, (down, across), (1, 2))
    return np.ascontiguousarray(windows[:, rows * down, columns * across])


def frequencies(cells: np.ndarray) -> np.ndarray:
    """Cells' cosine transforms, as (plane, cell, frequency)."""
    basis = np.kron(*map(cosines, cells.shape[2:]))
    return (cells.reshape(-1, len(basis)) @ basis.T).reshape(*cells.shape[:2], -1)


class Rotation(NamedTuple):
    axes: np.ndarray  # orthonormal rows: the components that are worth a picture each
    spreads: np.ndarray  # their standard deviations
    own: np.ndarray  # for each plane, whether what the components leave of it is worth a picture


def _cost(coefficients: np.ndarray) -> np.ndarray:
    """Each row's bits for a sample, with its error counted in."""
    return np.log2(1 + np.square(coefficients, dtype=np.float32)).mean(axis=1) / 2


def _are_fine(cells: np.ndarray) -> np.ndarray:
    """Which of the cells' frequencies are high enough to measure noise in."""
    return np.add.outer(*(np.arange(side) / side for side in cells.shape[2:])).ravel() >= _FINE


def _noise_cost(fine: np.ndarray) -> float:
    """What the planes would cost if all were like the fine frequencies of their calmer cells."""
    if not fine.size:
        return 0
    costs = _cost(fine.reshape(-1, fine.shape[2])).reshape(len(fine), -1)
    return float(np.quantile(costs, 0.4, axis=1).sum())


def _worth(coefficients: np.ndarray) -> np.ndarray:
    """What coding each row gains over dropping it, in bits for a sample."""
    return np.maximum(np.square(coefficients, dtype=np.float32) - KEPT_FROM**2, 0).mean(axis=1) / BIT_PRICE


def choose_rotation(cells: np.ndarray, axis_price: float, picture_price: float, colours: int = 1) -> Rotation:
    """The cheapest of: no rotation; a few components, then each plane's own rest; components alone.

    `cells` are counted in steps, and prices in bits for a sample of one plane. Without a rotation, each
    `colours` planes in a row would be one picture.
    """
    count = len(cells)
    spectra = frequencies(cells)
    levels = spectra[..., 0].copy()
    spectra[..., 0] = (levels - np.roll(levels, 1, axis=1)) / 2  # a codec predicts a cell's level
    noise = _noise_cost(spectra[..., _are_fine(cells)])
    spectra = spectra.reshape(count, -1)
    axes = principal_axes(spectra @ spectra.T)[1]
    spectra = spectra.astype(np.float32)  # enough to judge by, at half the time
    rotated = axes.astype(np.float32) @ spectra
    costs, is_worth = _cost(rotated), _worth(rotated) > axis_price + picture_price
    opponents = np.eye(colours, dtype=np.float32)
    opponents[:3, :3] = cosines(min(colours, 3))
    plain = spectra if colours == 1 else opponents @ spectra.reshape(-1, colours, spectra.shape[1])
    gain = LEAST_GAIN if colours == 1 else LEAST_GAIN_ON_COLOUR
    alone = _cost(plain.reshape(count, -1)).sum()
    best = alone - max(gain * alone, LEAST_SAVING * (alone - noise)) + picture_price * count / colours
    kept, own = np.zeros(count, bool), np.ones(count, bool)
    for rank in (rank for rank in _PARTIAL_RANKS if 4 * rank <= count and is_worth[rank - 1]):
        rest = spectra - np.dot(axes[:rank].T.astype(np.float32), rotated[:rank])
        needy = _worth(rest) > picture_price
        cost = (
            costs[:rank].sum() + _cost(rest).sum() + rank * axis_price + picture_price * (rank + needy.sum())
        )
        if cost < best:
            best, kept, own = cost, np.arange(count) < rank, needy
    is_slow = count >= _LONG and is_worth.sum() > _QUICK_SHARE * count
    cost = costs.sum() + (axis_price + picture_price) * is_worth.sum()
    if count > 1 and cost < best * (1 - _GAIN_FOR_SLOWNESS * is_slow):
        kept, own = is_worth, np.zeros(count, bool)
    return Rotation(axes[kept], (axes[kept] @ cells.reshape(count, -1)).std(axis=1), own)


def usable_cells(cells: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
    """Which of the `sample_cells` have no sample that is `hidden`."""
    return np.ones(cells.shape[:2], bool) if hidden is None else ~np.asarray(sample_cells(hidden).any((2, 3)))


def cell_noise(cells: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """The noise's sigma in each cell, as (plane, cell); NaN where a cell is flat or not usable.

    It is measured in the finer frequencies, less what the other planes predict of them: texture that would
    pass for noise in one plane gives itself away by being in others too.
    """
    if not (fine := _are_fine(cells)).any():
        return np.full(is_usable.shape, np.nan)
    cells = np.where(is_usable[..., None, None], cells, 0).astype(np.float64)
    cells -= cells[..., :1, :1].copy()
    spectra = frequencies(cells / (unit := np.abs(cells).max() or 1))[..., fine]
    alone = np.square(spectra).mean(axis=2)
    rows = spectra.reshape(len(cells), -1)
    if (freedom := 1 - len(rows) / rows.shape[1]) < 0.8:
        return np.where(alone > 0, np.sqrt(alone) * unit, np.nan)
    scatter = rows @ rows.T
    sizes = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    precision = np.linalg.inv(scatter / np.outer(sizes, sizes) + 1e-12 * np.eye(len(rows))) / np.outer(
        sizes, sizes
    )
    predictors = precision / precision.diagonal()[:, None]
    # The planes that predict bring their own noise along.
    brought = np.square(predictors) @ (1 / precision.diagonal()) * precision.diagonal()
    left = np.square((predictors @ rows).reshape(spectra.shape)).mean(axis=2) / (freedom * brought[:, None])
    is_repeat = left.sum(axis=1) < 1e-12 * alone.sum(axis=1)
    is_better = ~is_repeat & (left.sum(axis=1) < alone.sum(axis=1))
    return np.where(alone > 0, np.sqrt(np.where(is_better[:, None], left, alone)) * unit, np.nan)
