"""What PCA and the DCT each make of one image's patches."""

from dataclasses import dataclass

import numpy as np

from patchcodec.analysis.distortion import Distortion
from patchcodec.patches import extract
from patchcodec.pca.estimator import components_for_share
from patchcodec.pca.moments import pooled_moments
from patchcodec.pca.solvers import principal_axes
from patchcodec.reports.common.textbook import SIDE, dct_basis

SHARES = (0.9, 0.95, 0.99)
NO_VARIANCE = 1e-12  # as a share of the largest: only rounding lies below


@dataclass(frozen=True)
class Analysis:
    patches: int
    eigenvalues: np.ndarray  # the variance along each eigenvector
    eigenvectors: np.ndarray
    squared_errors: dict[str, np.ndarray]  # by basis, over all samples, for k from 1 to 144
    before: np.ndarray  # the correlation between the pixels of a patch
    after: np.ndarray  # and between its coefficients

    def components_for_shares(self) -> dict[str, int]:
        return {f"{share:.0%}": components_for_share(self.eigenvalues, share) for share in SHARES}

    def psnr(self, basis: str) -> list[float]:
        samples = self.patches * SIDE**2
        return [Distortion(error, samples, error).psnr(255) for error in self.squared_errors[basis]]


def analyse(pixels: np.ndarray) -> Analysis:
    """One basis for all colour planes, less each plane's mean patch, as in the textbook codec.

    That codec rotates the colours first, which leaves the sum of the planes' scatters as it is.
    """
    planes = [extract(plane).astype(float) for plane in np.atleast_3d(pixels).transpose(2, 0, 1)]

    def scatter_in(basis: np.ndarray) -> np.ndarray:
        return pooled_moments([(rows @ basis.T for rows in planes)]).scatter

    count, _, scatter = pooled_moments([planes])
    eigenvalues, eigenvectors = principal_axes(scatter)
    # The errors come from really projecting the patches, so that they are a check of the eigenvalues.
    in_pca, dct_energies = scatter_in(eigenvectors), np.diagonal(scatter_in(dct_basis()))
    energies = {
        "pca": np.diagonal(in_pca),
        "dct_zigzag": dct_energies,
        "dct_by_variance": np.sort(dct_energies)[::-1],
        "predicted": eigenvalues,
    }
    errors = {basis: _dropped(energy) for basis, energy in energies.items()}
    return Analysis(
        count, eigenvalues / count, eigenvectors, errors, _correlation(scatter), _correlation(in_pca)
    )


def _dropped(energies: np.ndarray) -> np.ndarray:
    """The energy beyond the first k, for each k from 1."""
    energies = np.where(energies > NO_VARIANCE * energies.max(), energies, 0)
    return np.append(np.cumsum(energies[:0:-1])[::-1], 0)


def _correlation(scatter: np.ndarray) -> np.ndarray:
    """Zero for whatever does not vary."""
    variances = np.diagonal(scatter)
    deviations = np.sqrt(np.where(variances > NO_VARIANCE * variances.max(), variances, np.inf))
    return scatter / np.outer(deviations, deviations)
