"""A small adapter for each denoiser. All take and give grey or RGB floats on a scale of 0 to 255."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import patchcodec
from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import printable
from patchcodec.reports.common.machine import own_version, package_version
from patchcodec.reports.common.textbook import FILTER_COMPONENTS

DEFAULT_EFFORTS = (4,)
BM3D_CROPS = (3, 112)  # each try takes it seconds
BM3D_SMALLEST = 16  # an 8x8 picture crashes the whole process


@dataclass(frozen=True)
class Denoiser:
    """A denoiser is its function `run`. A user's own may have any of the rest as attributes."""

    name: str
    label: str
    version: str | None  # None: not installed
    recipe: str
    run: Callable[..., np.ndarray]  # of the noisy picture, its sigma, and a factor for each strength
    strengths: int = 0  # how many factors there are to choose
    tuning_crops: tuple[int, int] = (6, 160)  # how many the factors are chosen on, and their side


def adopt(function: Any, name: str, version: str) -> Denoiser:
    if not callable(function):
        raise PatchcodecError(f"{name} is no denoiser: it must be a function of (pixels, sigma)")
    label, recipe = getattr(function, "label", name), getattr(function, "recipe", "its own")
    return Denoiser(
        name, printable(label), version, printable(recipe), function, getattr(function, "strengths", 0)
    )


def ours(effort: int, told: bool) -> Denoiser:
    def run(noisy: np.ndarray, sigma: float) -> np.ndarray:
        return patchcodec.denoise(noisy, sigma if told else None, effort=effort, threads=1)

    name, label = f"patchcodec-e{effort}", f"patchcodec, effort {effort}"
    if told:
        return Denoiser(
            f"{name}-told", f"{label}, told sigma", own_version("denoiser"), "the true sigma", run
        )
    return Denoiser(name, label, own_version("denoiser"), "none: it measures the noise", run)


def _textbook(noisy: np.ndarray, sigma: float) -> np.ndarray:
    return patchcodec.denoise(noisy, components=FILTER_COMPONENTS, threads=1)


def _bm3d(noisy: np.ndarray, sigma: float, factor: float = 1) -> np.ndarray:
    import bm3d

    if min(noisy.shape[:2]) < BM3D_SMALLEST:
        raise PatchcodecError(f"needs at least {BM3D_SMALLEST} pixels each way")
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    return 255 * (bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb)(noisy / 255, factor * sigma / 255, profile)


def _opencv(method: str, noisy: np.ndarray, sigma: float, first: float, second: float) -> np.ndarray:
    import cv2

    cv2.setNumThreads(1)
    if method == "bilateral":
        return cv2.bilateralFilter(noisy.astype(np.float32), -1, 4 * first * sigma, 2 * second)
    pixels = np.rint(noisy).clip(0, 255).astype(np.uint8)
    if noisy.ndim == 2:
        return cv2.fastNlMeansDenoising(pixels, None, first * sigma)
    blue_first = np.ascontiguousarray(pixels[..., ::-1])
    return cv2.fastNlMeansDenoisingColored(blue_first, None, first * sigma / 2, second * sigma / 2)[..., ::-1]


def _skimage(method: str, noisy: np.ndarray, sigma: float, factor: float) -> np.ndarray:
    from skimage import restoration

    image, sigma, axis = noisy / 255, sigma / 255, -1 if noisy.ndim == 3 else None
    if method == "nlm":
        clean = restoration.denoise_nl_means(
            image, 5, 6, 0.6 * factor * sigma, sigma=sigma, channel_axis=axis
        )
    elif method == "wavelet":
        clean = restoration.denoise_wavelet(
            image, factor * sigma, convert2ycbcr=bool(axis), channel_axis=axis
        )
    else:
        clean = restoration.denoise_tv_chambolle(image, factor * sigma, channel_axis=axis)
    return 255 * clean.reshape(noisy.shape)


def lineup(efforts: Iterable[int] = DEFAULT_EFFORTS, white_noise: bool = True) -> list[Denoiser]:
    """Real noise has no true sigma: there ours is told nothing, and BM3D's is chosen like any strength."""
    opencv = f"OpenCV {import_module('cv2').__version__}" if find_spec("cv2") else None
    skimage, wavelets = package_version("scikit-image"), package_version("PyWavelets")
    own, bm3d = own_version("denoiser"), package_version("bm3d")

    def of_opencv(method: str, label: str, recipe: str) -> Denoiser:
        return Denoiser(f"opencv-{method}", f"OpenCV {label}", opencv, recipe, partial(_opencv, method), 2)

    def of_skimage(method: str, label: str, recipe: str, version: str | None = skimage) -> Denoiser:
        run = partial(_skimage, method)
        return Denoiser(f"skimage-{method}", f"scikit-image {label}", version, recipe, run, 1)

    bm3d_recipe = "the true sigma" if white_noise else "sigma"
    return [
        *(ours(effort, told) for effort in efforts for told in (False, True) if white_noise or not told),
        Denoiser("textbook", "Textbook filter", own, f"{FILTER_COMPONENTS} components", _textbook),
        Denoiser("bm3d", "BM3D", bm3d, bm3d_recipe, _bm3d, int(not white_noise), BM3D_CROPS),
        of_opencv("nlm", "non-local means", "h, and h for colour; 8-bit input"),
        of_opencv("bilateral", "bilateral", "both sigmas"),
        of_skimage("nlm", "non-local means", "h; patches of 5, 6 apart"),
        of_skimage("wavelet", "wavelets", "sigma; BayesShrink", wavelets and skimage),
        of_skimage("tv", "total variation", "weight"),
    ]
