"""The textbook filter: keep the picture's own top components of 12x12 patches."""

from collections.abc import Iterable

import numpy as np

from patchcodec import patches
from patchcodec.pca.solvers import principal_axes

SIZE, STRIDE = 12, 4


def patches_in(window: tuple[slice, ...]) -> tuple[slice, ...]:
    """The pixels of the patches that begin in a window, so that tiles count each patch once."""
    return tuple(slice(span.start, span.stop + SIZE - STRIDE) for span in window)


class Projection:
    """One basis for all planes, fitted to their patches less each plane's mean patch."""

    def __init__(self, tiles: Iterable[np.ndarray], components: int) -> None:
        scatter, count, sums = np.zeros((SIZE**2, SIZE**2)), 0, []
        for planes in tiles:
            sums.append(np.zeros((len(planes), SIZE**2)))
            for index, plane in enumerate(planes):
                rows = patches.extract(plane, SIZE, STRIDE).astype(float)
                scatter += rows.T @ rows
                sums[-1][index] = rows.sum(axis=0)
            count += len(rows)
        means = np.sum(sums, axis=0) / count
        _, axes = principal_axes(scatter - count * means.T @ means)
        self.means = means.astype(np.float32)
        self.basis = axes[:components].astype(np.float32)

    def find_noise(self, planes: np.ndarray) -> np.ndarray:
        """What the kept components leave out, averaged over overlapping patches."""
        found = np.empty_like(planes)
        for index, plane in enumerate(planes):
            rows = patches.extract(plane, SIZE, STRIDE) - self.means[index]
            rows -= rows @ self.basis.T @ self.basis
            found[index] = patches.assemble(rows, plane.shape, SIZE, STRIDE)
        return found
