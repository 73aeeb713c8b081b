"""The planes that the denoiser works on, and their patches' principal components."""

import functools
from pathlib import Path

import numpy as np

from patchcodec import patches

PATCH = 8
COMPONENTS = PATCH * PATCH
# Rows are orthonormal, so white noise has the same sigma in every plane as in R, G and B.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
FARTHEST = 1e9  # units from the origin; keeps float32 finite beside a wild sample
PLANE_NAMES = ("luma", "red-blue", "magenta-green")


def load_arrays(name: str) -> dict[str, np.ndarray]:
    """The arrays of one of the denoiser's shipped files."""
    with np.load(Path(__file__).parents[1] / "models" / f"denoise-{name}.npz") as arrays:
        return dict(arrays)


@functools.cache
def shipped_basis() -> np.ndarray:
    """Orthonormal rows: the flat patch, then the principal components of photographs' patches."""
    return load_arrays("basis")["basis"]


def to_planes(colours: np.ndarray, origin: float, unit: float) -> np.ndarray:
    """(H, W, 1 or 3) samples as float32 planes, counted in `unit`s from `origin`."""
    height, width, count = colours.shape
    if colours.dtype.kind != "f" and colours.itemsize <= 2 and 1 / FARTHEST < unit < FARTHEST:
        scaled = np.subtract(colours, origin, dtype=np.float32)
        scaled /= unit
    else:
        wide = np.subtract(colours, origin, dtype=float)
        np.clip(wide, -FARTHEST * unit, FARTHEST * unit, out=wide)
        scaled = np.divide(wide, unit, out=np.empty(wide.shape, np.float32), casting="unsafe")
    samples = scaled.reshape(-1, count).T
    return (samples if count == 1 else OPPONENT.astype(np.float32) @ samples).reshape(count, height, width)


def to_colours(planes: np.ndarray) -> np.ndarray:
    """Planes back to (H, W, 1 or 3), still in their own units."""
    count, height, width = planes.shape
    samples = planes.reshape(count, -1).T
    return (samples if count == 1 else samples @ OPPONENT.astype(np.float32)).reshape(height, width, count)


def project(planes: np.ndarray, basis: np.ndarray, stride: int) -> np.ndarray:
    """Every patch's coefficients, as (down, across, plane, component)."""
    down, across = patches.grid_shape(planes.shape[1:], PATCH, stride)
    coefficients = np.empty((down * across, len(planes), COMPONENTS), np.float32)
    for index, plane in enumerate(planes):
        np.matmul(patches.extract(plane, PATCH, stride), basis.T, out=coefficients[:, index])
    return coefficients.reshape(down, across, len(planes), COMPONENTS)


def block_sums(planes: np.ndarray, side: int) -> np.ndarray:
    """The sum of each whole `side` x `side` block in the last two axes."""
    height, width = (length - length % side for length in planes.shape[-2:])
    rows = functools.reduce(np.add, (planes[..., y:height:side, :width] for y in range(side)))
    return functools.reduce(np.add, (rows[..., x::side] for x in range(side)))


def around(grid: np.ndarray, side: int, combine: np.ufunc = np.add) -> np.ndarray:
    """Each `side` x `side` neighbourhood in the first two axes, combined. The edges repeat outwards."""
    for _ in range(2):
        length = len(grid)
        runs = grid[np.arange(-(side // 2), length + side // 2).clip(0, length - 1)]
        parts, covered = [], 0
        for size in (1 << power for power in range(side.bit_length())):  # a side is a sum of powers of two
            runs = combine(runs[: -size // 2], runs[size // 2 :]) if size > 1 else runs
            if side & size:
                parts.append(runs[covered : covered + length])
                covered += size
        grid = functools.reduce(combine, parts).swapaxes(0, 1)
    return grid


def local_mean(grid: np.ndarray, side: int) -> np.ndarray:
    return around(grid, side) / side**2
