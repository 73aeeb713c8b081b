"""Making a picture smaller."""

import itertools

import numpy as np

from patchcodec.format.series import colour_count


def fitted_size(height: int, width: int, fit: int) -> tuple[int, int]:
    """The height and width with the same proportions, and neither over `fit`. Nothing is enlarged."""
    scale = min(fit / max(height, width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _fewer_rows(samples: np.ndarray, count: int, has_alpha: bool) -> np.ndarray:
    """Each new row is the mean of the old ones that it covers, in whole or in part."""
    kind = np.promote_types(samples.dtype, np.float32)
    out, edges = np.empty((count, *samples.shape[1:]), kind), np.linspace(0, len(samples), count + 1)
    for row, (top, bottom) in enumerate(itertools.pairwise(edges)):
        first, end = int(top), int(np.ceil(bottom))
        shares = np.diff(np.arange(first, end + 1).clip(top, bottom)) / (bottom - top)
        rows = samples[first:end].astype(kind)
        if has_alpha:  # what cannot be seen must not tint its neighbours
            rows[..., :-1] *= rows[..., -1:] + 1
        out[row] = np.einsum("i,i...->...", shares.astype(kind), rows)
    if has_alpha:
        out[..., :-1] /= out[..., -1:] + 1
    return out


def resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """A picture of a size that is no larger, by the mean over each new pixel's area."""
    if pixels.shape[:2] == (height, width):
        return pixels
    has_alpha = pixels.ndim == 3 and pixels.shape[2] - colour_count(pixels.shape[2]) == 1
    has_alpha &= pixels.dtype.kind == "u"
    wide = np.ascontiguousarray(_fewer_rows(pixels, height, has_alpha).swapaxes(0, 1))
    small = _fewer_rows(wide, width, has_alpha).swapaxes(0, 1)
    return (small if pixels.dtype.kind == "f" else np.rint(small)).astype(pixels.dtype, order="C")


def fit_within(pixels: np.ndarray, fit: int | None) -> np.ndarray:
    return pixels if fit is None else resized(pixels, *fitted_size(pixels.shape[0], pixels.shape[1], fit))
