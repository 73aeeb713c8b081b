"""Storing samples exactly, with the lossless library codec that suits them."""

import imagecodecs
import numpy as np

_WEBP_HEAD = 20  # bytes before the body of the VP8L chunk
# libjxl's effort at each of ours. Above 3, each step doubles its time and saves about one byte in 100.
_JPEG_XL_EFFORTS = (1, 2, 3, 3, 4, 6, 7, 8, 9)
_WEBP_METHODS = (1, 1, 1, 1, 1, 5, 5, 5, 5)  # the higher one is far slower, and only at times smaller
_CORRECTION_EFFORTS, _DEEP_CORRECTION_EFFORTS = (4, 5, 6, 7, 7, 8, 9, 9, 9), (3, 3, 3, 4, 5, 7, 7, 8, 9)
_REPEATS_PAY = 1.5  # WebP is tried where a quick compressor needs under so many times JPEG XL's bytes
_NO_CHANGE, _SPARSE = 128, 0.01  # with a smaller share of changes, WebP is as small and far quicker
_DRAWING_SHARE = 0.2  # a quick compressor gets no photo this small
_SMALL = 1000  # bytes, below which trying both costs next to nothing
_SAMPLED_ROWS, _OUT_OF = 6, 80


def _store_photo(samples: np.ndarray, effort: int) -> bytes:
    """As JPEG XL, at libjxl's `effort`."""
    samples = (samples[..., 0] if samples.shape[2] == 1 else samples).copy()
    return bytes(imagecodecs.jpegxl_encode(samples, lossless=True, effort=effort, planar=False, numthreads=1))


def _store_drawing(samples: np.ndarray, effort: int) -> bytes:
    """As lossless WebP, which is quick to find repeats, as in text. It holds 8 bits only."""
    rgb = samples.repeat(3 // samples.shape[2], 2)
    # Only above level 75 does libwebp look for repeats in the whole picture.
    level, method = 76 + 2 * effort, _WEBP_METHODS[effort - 1]
    data = imagecodecs.webp_encode(rgb, lossless=True, level=level, method=method, numthreads=1)
    return bytes(data)[_WEBP_HEAD:]


def _is_sparse(samples: np.ndarray) -> bool:
    """Whether few of the values in its range occur, as when fewer bits were scaled up."""
    values = np.unique(samples[:: len(samples) // _SAMPLED_ROWS + 1])
    return len(values) > 1 and np.diff(values).min() > 1


def store_smallest(samples: np.ndarray, effort: int) -> bytes:
    """Samples of one or three channels, exactly. No channels take no bytes."""
    if not samples.size:
        return b""
    if samples.itemsize > 1:  # at its lowest effort, libjxl does not look for gaps between the values
        return _store_photo(
            samples, 2 if effort == 1 and _is_sparse(samples) else _JPEG_XL_EFFORTS[effort - 1]
        )
    photo = _store_photo(samples, _JPEG_XL_EFFORTS[effort - 1])
    repeats_pay = min(_REPEATS_PAY * len(photo), _DRAWING_SHARE * samples.size) + _SMALL
    if effort > 1 and rough_size(samples) < repeats_pay:
        return min(photo, _store_drawing(samples, effort), key=len)
    return photo


def store_correction(samples: np.ndarray, effort: int, has_patches: bool) -> bytes:
    """A correction is like noise, which libjxl stops trying to predict only at its higher efforts."""
    if samples.itemsize > 1:
        return _store_photo(samples, _DEEP_CORRECTION_EFFORTS[effort - 1])
    drawing = _store_drawing(samples, 1)
    if has_patches and np.count_nonzero(samples != _NO_CHANGE) < _SPARSE * samples.size:
        return drawing
    return min(_store_photo(samples, _CORRECTION_EFFORTS[effort - 1]), drawing, key=len)


def store_mask(mask: np.ndarray) -> bytes:
    return _store_drawing(mask, 1)


def _squeezed(rows: np.ndarray, level: int) -> int:
    trials = rows, np.diff(rows, axis=1, prepend=rows[:, :1])
    return min(len(imagecodecs.zstd_encode(trial.tobytes(), level=level)) for trial in trials)


def rough_size(samples: np.ndarray) -> float:
    """The bytes that a quick general compressor needs. A sample of rows will do, unless much repeats."""
    rows = samples[np.arange(len(samples)) % _OUT_OF < _SAMPLED_ROWS]
    guess = _squeezed(rows, 1) * len(samples) / len(rows)
    return guess if guess > _DRAWING_SHARE * samples.size + _SMALL else _squeezed(samples, 3)


def correction_for(wanted: np.ndarray, base: np.ndarray | None, step: int) -> np.ndarray:
    """What to store so that `corrected` comes within half a step."""
    if base is None:
        return ((wanted.astype(np.int32) + step // 2) // step).astype(wanted.dtype)
    half = 1 << (8 * wanted.itemsize - 1)
    change = (wanted.astype(np.int32) - base + step // 2) // step
    return (np.clip(change, -half, half - 1) + half).astype(wanted.dtype)
