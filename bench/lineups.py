"""Which codecs and denoisers are measured on which images, and at which settings."""

from dataclasses import replace

from patchcodec.defaults import DEFAULT_QUALITY
from patchcodec.reports.codecs import coders
from patchcodec.reports.denoisers import adapters

PSNR_QUALITIES = (8, 28, 48, 70)  # from under 31 to over 41 dB on Kodak
VISUAL_QUALITIES = (20, 45, DEFAULT_QUALITY, 88)
AVIF_QUALITIES = (25, 45, 65, 85)
JPEG_XL_DISTANCES = (10.0, 5.0, 2.3, 1.0)
PSNR, WITH_MS_SSIM = ("psnr",), ("psnr", "ms-ssim")
LOOKS, ALL_LOOKS = ("psnr", "ssimulacra2"), ("psnr", "ms-ssim", "ssimulacra2")
SIGMAS = (15, 25, 50)
# By suite: the folder, and how many of its images.
SETS = {"kodak": ("kodak", None), "large": ("large", None), "efforts": ("kodak", 3)}
# By folder: on how many of its pairs BM3D is run, as it takes about three minutes a megapixel.
REAL_NOISE = {"phone-noise": 20, "real-noise": 6, "microscope-noise": None, "whole-photos": None}


def for_psnr(effort):
    return coders.ours(effort, "psnr", PSNR_QUALITIES)


def avif(speed, tuned):
    return replace(coders.avif(speed, tuned), settings=AVIF_QUALITIES)


DEFAULTS = coders.ours(4, "visual", VISUAL_QUALITIES)
FOR_THE_EYE = [DEFAULTS, avif(6, False), replace(coders.jpeg_xl(), settings=JPEG_XL_DISTANCES)]
OLDER = [coders.webp(), coders.jpeg2000(), coders.jpeg(optimised=True)]
# By suite: each codec, with the metrics that it is scored on. The slowest come first.
CODECS = {
    "kodak": [
        (for_psnr(9), WITH_MS_SSIM),
        *((coder, ALL_LOOKS) for coder in FOR_THE_EYE),
        *((coder, PSNR) for coder in [for_psnr(4), for_psnr(1), coders.avif(6, True), *OLDER]),
        *((coders.textbook(basis), PSNR) for basis in ("pca", "dct")),
    ],
    "large": [
        *((coder, LOOKS) for coder in FOR_THE_EYE),
        *((coder, PSNR) for coder in [for_psnr(4), for_psnr(1), avif(6, True), coders.webp()]),
    ],
    "efforts": [
        *((for_psnr(effort), PSNR) for effort in range(1, 10)),
        *((avif(speed, True), PSNR) for speed in range(4, 10)),
    ],
}


def denoisers(*names, white_noise=True):
    return [each for each in adapters.lineup(white_noise=white_noise) if each.name in names]
