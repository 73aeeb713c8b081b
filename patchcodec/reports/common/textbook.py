"""The textbook codec in two bases: the image's own, and the DCT to set beside it."""

import numpy as np

from patchcodec.analysis.rotation import cosines
from patchcodec.api import encode_measured
from patchcodec.format.image import File

SIDE = 12
FILTER_COMPONENTS = 15  # what the textbook noise filter keeps, wherever it is shown


def dct_basis(side: int = SIDE) -> np.ndarray:
    """Orthonormal DCT-II patches, flattened, in JPEG's zigzag order."""
    waves = cosines(side)
    down, across = np.divmod(np.arange(side * side), side)
    diagonal = down + across
    return np.kron(waves, waves)[np.lexsort((np.where(diagonal % 2, down, across), diagonal))]


def encode_textbook(pixels: np.ndarray, basis: str, count: int, quality: float) -> bytes:
    """`basis` is "pca" or "dct"."""
    rows = dct_basis()[:count] if basis == "dct" else None
    return encode_measured(pixels, quality=quality, components=count, basis=rows, threads=1, measure=False)[0]


def basis_bytes(data: bytes) -> int:
    """What a textbook file spends on its basis, with the mean and the expected size of each coefficient."""
    return len(File(data).header.model)
