"""Scores of a picture against its original. Higher is better; None where a score does not apply."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from patchcodec.analysis.distortion import distortion_of
from patchcodec.pca.eigenimages import LUMA

SSIM_WINDOW, SSIM_SIGMA = 11, 1.5
SSIM_FLOORS = (0.01 * 255) ** 2, (0.03 * 255) ** 2  # under brightness and under contrast
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # of Wang, Simoncelli and Bovik, finest first
MS_SSIM_SMALLEST = (SSIM_WINDOW - 1) * 2 ** (len(SCALE_WEIGHTS) - 1) + 1
SSIMULACRA2_SMALLEST = 8


def psnr(original: np.ndarray, picture: np.ndarray, peak: float = 255) -> float:
    """From the mean squared error over all channels together; infinite for an exact copy."""
    if original.shape != picture.shape:
        raise ValueError(f"expected the shape {original.shape}, not {picture.shape}")
    return distortion_of(np.abs(np.subtract(original, picture, dtype=np.float32))).psnr(peak)


def ssim(original: np.ndarray, picture: np.ndarray) -> float | None:
    """As Wang et al. define it: on luma, with an 11x11 Gaussian window. For a scale of 0 to 255."""
    from skimage.metrics import structural_similarity

    if min(original.shape[:2]) < SSIM_WINDOW:
        return None
    lumas = (image.astype(np.float32) if image.ndim == 2 else image @ LUMA for image in (original, picture))
    return float(
        structural_similarity(*lumas, data_range=255, gaussian_weights=True, use_sample_covariance=False)
    )


def ms_ssim(original: np.ndarray, picture: np.ndarray) -> float | None:
    """As CompressAI takes it from pytorch-msssim: the mean of each colour channel's own score."""
    if min(original.shape[:2]) < MS_SSIM_SMALLEST:
        return None
    scores = []
    for channel in range(np.atleast_3d(original).shape[2]):
        one, other = (np.atleast_3d(image)[..., channel].astype(float) for image in (original, picture))
        terms = []
        for scale in range(1, len(SCALE_WEIGHTS) + 1):
            brightness, contrast = _ssim_maps(one, other)
            terms.append(np.mean(contrast * brightness if scale == len(SCALE_WEIGHTS) else contrast))
            one, other = _halved(one), _halved(other)
        scores.append(np.prod(np.maximum(terms, 0) ** SCALE_WEIGHTS))
    return float(np.mean(scores))


def _ssim_maps(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How alike brightness is, and contrast with structure, wherever the whole window fits."""
    from scipy.ndimage import gaussian_filter

    def local_mean(plane: np.ndarray, radius: int = SSIM_WINDOW // 2) -> np.ndarray:
        return gaussian_filter(plane, SSIM_SIGMA, radius=radius)[radius:-radius, radius:-radius]

    mean, other_mean = local_mean(one), local_mean(other)
    product, squares = mean * other_mean, mean**2 + other_mean**2
    covariance, variances = local_mean(one * other) - product, local_mean(one**2 + other**2) - squares
    low, high = SSIM_FLOORS
    return (2 * product + low) / (squares + low), (2 * covariance + high) / (variances + high)


def _halved(plane: np.ndarray) -> np.ndarray:
    """An odd side gets a line of zeros in front, which is what pytorch-msssim's pooling does."""
    plane = np.pad(plane, [(side % 2, 0) for side in plane.shape])
    return (plane[::2, ::2] + plane[::2, 1::2] + plane[1::2, ::2] + plane[1::2, 1::2]) / 4


def similarity_in_decibels(similarity: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return -10 * np.log10(1 - similarity)


def ssimulacra2(original: np.ndarray, picture: np.ndarray) -> float | None:
    """By the `ssimulacra2` package, an unofficial port that is right for 8-bit files only."""
    from ssimulacra2 import compute_ssimulacra2

    if min(original.shape[:2]) < SSIMULACRA2_SMALLEST:
        return None
    files = io.BytesIO(), io.BytesIO()
    for file, image in zip(files, (original, picture), strict=True):
        Image.fromarray(np.rint(image).astype(np.uint8)).save(file, "BMP")
    return float(compute_ssimulacra2(*files))


class Metric(NamedTuple):
    name: str
    score: Callable[[np.ndarray, np.ndarray], float | None]
    package: str  # whose version decides the score
    compressai_key: str
    digits: int = 2
    unit: str = ""  # of `spaced`
    spaced: Callable[[np.ndarray], np.ndarray] = np.asarray  # the scale for drawing and comparing curves

    @property
    def axis(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


METRICS = {
    "psnr": Metric("PSNR", psnr, "numpy", "psnr-rgb", unit="dB"),
    "ssim": Metric("SSIM", ssim, "scikit-image", "ssim", digits=4),
    "ms-ssim": Metric("MS-SSIM", ms_ssim, "scipy", "ms-ssim-rgb", 4, "dB", similarity_in_decibels),
    "ssimulacra2": Metric("SSIMULACRA2", ssimulacra2, "ssimulacra2", "ssimulacra2"),
}
