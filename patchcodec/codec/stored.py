"""Samples that are stored exactly, by a lossless library codec: alpha, exact tiles and corrections."""

import imagecodecs
import numpy as np

from patchcodec.errors import PatchcodecError

_WEBP_SIGNATURE = b"/"  # JPEG XL starts with 0xFF or, in its container, with 0
_WEBP_TAG = b"VP8L"  # the part of a WebP file that is kept starts after this and its length
_WEBP_HEAD = 20
_JPEG_XL_EFFORTS = (2, 3, 4, 5, 6, 7, 7, 8, 9)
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
    data = bytes(
        imagecodecs.webp_encode(
            rgb, lossless=True, level=76 + 2 * effort, method=min(effort, 5), numthreads=1
        )
    )
    return data[_WEBP_HEAD:]


def store_smallest(samples: np.ndarray, effort: int, is_correction: bool = False) -> bytes:
    """Samples of one or three channels, exactly. No channels take no bytes.

    Corrections are like noise, which libjxl stops trying to predict only at its higher efforts.
    """
    if not samples.size:
        return b""
    photo = _store_photo(samples, _JPEG_XL_EFFORTS[min(effort + 2 * is_correction, 9) - 1])
    if samples.itemsize == 1 and (
        is_correction or rough_size(samples) < _DRAWING_SHARE * samples.size + _SMALL
    ):
        return min(photo, _store_drawing(samples, 1 if is_correction else effort), key=len)
    return photo


def load_samples(data: bytes, shape: tuple[int, int, int], dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Both decoders refuse a picture that does not fit the array they are given."""
    try:
        if not data.startswith(_WEBP_SIGNATURE):
            out = np.zeros(shape[:2] if shape[2] == 1 else shape, dtype)
            return imagecodecs.jpegxl_decode(data, keeporientation=True, numthreads=1, out=out).reshape(shape)
        chunk = b"WEBP" + _WEBP_TAG + len(data).to_bytes(4, "little") + data
        file = b"RIFF" + len(chunk).to_bytes(4, "little") + chunk
        return imagecodecs.webp_decode(file, hasalpha=False, out=np.zeros((*shape[:2], 3), dtype))[
            ..., : shape[2]
        ]
    except (RuntimeError, ValueError) as error:
        raise PatchcodecError("the file is damaged: a tile's stored samples cannot be decoded") from error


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


def corrected(base: np.ndarray | None, stored: np.ndarray, step: int) -> np.ndarray:
    """A tile's colour from its patches, if it has any, and its stored samples."""
    if base is None and step == 1:
        return stored
    top = np.iinfo(stored.dtype).max
    wide = stored.astype(np.int64)
    return np.clip(wide * step if base is None else base + (wide - (top + 1) // 2) * step, 0, top)
