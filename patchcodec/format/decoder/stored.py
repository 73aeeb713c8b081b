"""Samples that are stored exactly, by a lossless library codec: alpha, exact tiles and corrections."""

import imagecodecs
import numpy as np

from patchcodec.errors import DamagedError

_WEBP_SIGNATURE = b"/"  # JPEG XL starts with 0xFF or, in its container, with 0
_WEBP_TAG = b"VP8L"  # the part of a WebP file that is kept starts after this and its length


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
        raise DamagedError("the file is damaged: a tile's stored samples cannot be decoded") from error


def corrected(base: np.ndarray | None, stored: np.ndarray, step: int) -> np.ndarray:
    """A tile's colour from its patches, if it has any, and its stored samples."""
    if base is None and step == 1:
        return stored
    top = np.iinfo(stored.dtype).max
    wide = stored.astype(np.int32 if step < 2**14 else np.int64)
    colour = wide * step if base is None else base + (wide - (top + 1) // 2) * step
    return colour.clip(0, top).astype(stored.dtype)
