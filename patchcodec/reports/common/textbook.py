"""The textbook codec in two bases: the image's own, and the DCT to set beside it."""

import numpy as np

import patchcodec
from patchcodec.api import encode_with_basis
from patchcodec.format.image import File

SIDE = 12
FILTER_COMPONENTS = 15  # what the textbook noise filter keeps, wherever it is shown


def dct_basis(side: int = SIDE) -> np.ndarray:
    """Orthonormal DCT-II patches, flattened, in JPEG's zigzag order."""
    steps = np.arange(side)
    waves = np.cos(np.pi * steps[:, None] * (steps + 0.5) / side)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    down, across = np.divmod(np.arange(side * side), side)
    diagonal = down + across
    return np.kron(waves, waves)[np.lexsort((np.where(diagonal % 2, down, across), diagonal))]


def encode_textbook(pixels: np.ndarray, basis: str, count: int, quality: float) -> bytes:
    """`basis` is "pca" or "dct"."""
    if basis == "dct":
        return encode_with_basis(pixels, dct_basis()[:count], quality)
    return patchcodec.encode(pixels, quality, tune="psnr", components=count, threads=1)


def basis_bytes(data: bytes) -> int:
    """What a textbook file spends on its basis, with the mean and the expected size of each coefficient."""
    return len(File(data).header.model)
