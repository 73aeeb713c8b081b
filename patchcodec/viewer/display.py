"""From samples of any type to what a browser shows."""

import numpy as np

from patchcodec.files.metadata import Metadata, edits
from patchcodec.files.picture import Picture
from patchcodec.files.write import image_bytes
from patchcodec.format.series import colour_count

_OUTLIERS = 0.001  # of the samples at either end, which the first contrast leaves out
_COLOUR_ENTRIES = ("icc", "cICP", "gAMA", "cHRM")

Contrast = tuple[float, float]  # the samples that are black and white


def first_contrast(picture: Picture) -> Contrast:
    """A photo's is its whole range. A measurement's is that of its samples."""
    pixels = np.atleast_3d(picture.pixels)
    if pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and pixels.shape[2] > 2):
        return 0, picture.white or np.iinfo(pixels.dtype).max
    return span(pixels, picture.nodata, _OUTLIERS)


def span(pixels: np.ndarray, nodata: float | None, outliers: float = 0) -> Contrast:
    values = pixels[..., : colour_count(pixels.shape[2])].astype(float).ravel()
    values = values[np.isfinite(values) & (values != (np.nan if nodata is None else nodata))]
    if not len(values):
        return 0, 1
    low, high = np.quantile(values, [outliers, 1 - outliers], method="nearest").tolist()
    return (low, high) if low < high else span(pixels, nodata) if outliers else (low, low + 1)


def in_bytes(pixels: np.ndarray, contrast: Contrast) -> np.ndarray:
    pixels, (low, high) = np.atleast_3d(pixels), contrast
    if pixels.dtype == np.uint8 and (low, high) == (0, 255):
        return pixels
    count = colour_count(pixels.shape[2])
    with np.errstate(over="ignore", invalid="ignore"):
        shares = np.subtract(pixels[..., :count], low, dtype=float) / (high - low or 1)
    if pixels.dtype.kind == "u":
        shares = np.dstack([shares, pixels[..., count:] / np.iinfo(pixels.dtype).max])
    return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)


def png(pixels: np.ndarray, metadata: Metadata, contrast: Contrast) -> bytes:
    colours = {name: metadata[name] for name in _COLOUR_ENTRIES if name in metadata}
    return image_bytes(Picture(in_bytes(pixels, contrast), colours), ".png")[0]


def saved(pixels: np.ndarray, metadata: Metadata, contrast: Contrast | None, suffix: str) -> bytes:
    """A file with nothing private in it. With no `contrast`, the samples stay as they are."""
    look = edits.stripped(metadata) | {"turn": metadata.get("turn", b"")}
    if contrast:
        pixels, look = in_bytes(pixels, contrast), look | {"max": b""}
    return image_bytes(Picture(pixels, look), suffix)[0]
