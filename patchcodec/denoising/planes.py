"""The planes that the denoiser works on, and their patches' principal components."""

import functools
from importlib import resources

import numpy as np

from patchcodec import patches

PATCH = 8
COMPONENTS = PATCH * PATCH
# Rows are orthonormal, so white noise has the same sigma in every plane as in R, G and B.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
FARTHEST = 1e9  # units from the origin; keeps float32 finite beside a wild sample
PLANE_NAMES = ("luma", "red-blue", "magenta-green")


def load_arrays(name: str) -> dict[str, np.ndarray]:
    """The float32 arrays of one of the denoiser's shipped files."""
    with (resources.files("patchcodec") / "models" / f"denoise-{name}.npz").open("rb") as file:
        return {key: array.astype(np.float32) for key, array in np.load(file).items()}


@functools.cache
def shipped_basis() -> np.ndarray:
    """Orthonormal rows: the flat patch, then the principal components of photographs' patches."""
    return load_arrays("basis")["basis"]


def to_planes(colours: np.ndarray, origin: float, unit: float) -> np.ndarray:
    """(H, W, 1 or 3) samples as float32 planes, counted in `unit`s from `origin`."""
    height, width, count = colours.shape
    scaled = np.subtract(colours, origin, dtype=float)
    np.clip(scaled, -FARTHEST * unit, FARTHEST * unit, out=scaled)
    scaled /= unit
    samples = scaled.astype(np.float32).reshape(-1, count).T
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
