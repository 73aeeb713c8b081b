"""Cutting a plane into square patches, and putting it together again."""

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.kernels.jit import kernel


def grid_shape(shape: tuple[int, ...], size: int = 12, stride: int = 12) -> tuple[int, int]:
    """How many patches, down and across, cover a plane."""
    if len(shape) != 2 or min(shape) < 1:
        raise PatchcodecError(f"a plane has two sides of at least 1, not the shape {shape}")
    if not 1 <= stride <= size:
        raise PatchcodecError(f"the stride must be from 1 to the patch size, {size}, not {stride}")
    down, across = (-(-max(side - size, 0) // stride) + 1 for side in shape)
    return down, across


def extract(plane: np.ndarray, size: int = 12, stride: int = 12) -> np.ndarray:
    """A float32 row per patch, in reading order. The bottom and right edges repeat to fill whole patches."""
    down, across = grid_shape(plane.shape, size, stride)
    patches = np.empty((down, across, size, size), np.float32)
    _gather(np.require(plane, np.float32, "CW"), stride, patches)
    return patches.reshape(down * across, size * size)


def assemble(rows: np.ndarray, shape: tuple[int, ...], size: int = 12, stride: int = 12) -> np.ndarray:
    """The float32 plane that `extract` would cut into `rows`; overlapping patches are averaged."""
    down, across = grid_shape(shape, size, stride)
    if rows.shape != (down * across, size * size):
        raise PatchcodecError(f"expected {down * across} rows of {size * size}, not the shape {rows.shape}")
    plane = np.zeros(shape, np.float32)
    _scatter(np.require(rows, np.float32, "CW").reshape(down, across, size, size), stride, plane)
    if stride < size:
        plane /= _cover(shape[0], down, size, stride)[:, None]
        plane /= _cover(shape[1], across, size, stride)
    return plane


def _cover(length: int, count: int, size: int, stride: int) -> np.ndarray:
    """How many patches lie over each position along one side."""
    positions = np.arange(count)[:, None] * stride + np.arange(size)
    return np.bincount(positions.ravel())[:length].astype(np.float32)


@kernel
def _gather(plane: np.ndarray, stride: int, patches: np.ndarray) -> None:
    height, width = plane.shape
    down, across, size, _ = patches.shape
    for row in range(down):
        for column in range(across):
            for y in range(size):
                line = plane[min(row * stride + y, height - 1)]
                for x in range(size):
                    patches[row, column, y, x] = line[min(column * stride + x, width - 1)]


@kernel
def _scatter(patches: np.ndarray, stride: int, plane: np.ndarray) -> None:
    height, width = plane.shape
    down, across, size, _ = patches.shape
    for row in range(down):
        for column in range(across):
            top, left = row * stride, column * stride
            for y in range(min(size, height - top)):
                line = plane[top + y, left:]
                for x in range(min(size, width - left)):
                    line[x] += patches[row, column, y, x]
