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
    _gather(np.require(plane, np.float32, ["C", "W"]), stride, patches)
    return patches.reshape(down * across, size * size)


def assemble(
    rows: np.ndarray,
    shape: tuple[int, ...],
    size: int = 12,
    stride: int = 12,
    taper: np.ndarray | None = None,
) -> np.ndarray:
    """The float32 plane that `extract` would cut into `rows`.

    Overlapping patches are averaged, with the positive weights `taper` along each side of a patch if given.
    """
    down, across = grid_shape(shape, size, stride)
    if rows.shape != (down * across, size * size):
        raise PatchcodecError(f"expected {down * across} rows of {size * size}, not the shape {rows.shape}")
    taper = np.ones(size, np.float32) if taper is None else taper.astype(np.float32).reshape(size)
    plane = np.zeros(shape, np.float32)
    patches = np.require(rows, np.float32, ["C", "W"]).reshape(down, across, size, size)
    _scatter(patches, stride, np.outer(taper, taper), plane)
    plane /= cover(down, stride, taper)[: shape[0], None]
    plane /= cover(across, stride, taper)[: shape[1]]
    return plane


def cover(count: int, stride: int, taper: np.ndarray) -> np.ndarray:
    """The total weight that a line of `count` patches gives to each position."""
    positions = np.arange(count)[:, None] * stride + np.arange(len(taper))
    return np.bincount(positions.ravel(), np.tile(taper, count)).astype(np.float32)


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
def _scatter(patches: np.ndarray, stride: int, weights: np.ndarray, plane: np.ndarray) -> None:
    height, width = plane.shape
    down, across, size, _ = patches.shape
    for row in range(down):
        for column in range(across):
            top, left = row * stride, column * stride
            for y in range(min(size, height - top)):
                line = plane[top + y, left:]
                for x in range(min(size, width - left)):
                    line[x] += weights[y, x] * patches[row, column, y, x]
