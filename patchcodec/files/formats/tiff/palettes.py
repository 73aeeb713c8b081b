"""A TIFF's palette, and the values under it."""

from typing import Any

import numpy as np

from patchcodec.files import samples
from patchcodec.files.metadata import exif
from patchcodec.files.picture import Picture

SIZE = 256
_GRADUAL = 0.025  # of white, from one colour of a gradient to the next


def _colours(colormap: np.ndarray, index_type: Any) -> np.ndarray:
    """A grey palette gives grey levels, and one that was made from 8-bit colours gives those."""
    table = colormap.T
    if index_type == np.uint8:
        high, low = table >> 8, table & 255
        if not high.any():
            table = low.astype(np.uint8)
        elif ((low == 0) | (low == high)).all():
            table = high.astype(np.uint8)
    return table[:, :1] if (table == table[:, :1]).all() else table


def places_in(pixels: np.ndarray, colormap: np.ndarray) -> np.ndarray | None:
    """Each pixel's first place in a palette of 256, or None if some pixel has none."""
    table, pixels = _colours(colormap, np.uint8), np.atleast_3d(pixels)
    if (pixels.dtype, pixels.shape[2]) != (table.dtype, table.shape[1]):
        return None
    weights = 65536 ** np.arange(table.shape[1], dtype=np.int64)
    keys, places = np.unique(table @ weights, return_index=True)
    indices = np.empty(pixels.shape[:2], np.uint8)
    for row, out in zip(pixels, indices, strict=True):
        out[:] = places[np.searchsorted(keys[:-1], row @ weights)]
        if (table[out] != row).any():
            return None
    return indices


def apply(picture: Picture, colormap: np.ndarray) -> None:
    """A microscope's or a map's palette covers data, so it is kept, for a TIFF output to get them back."""
    indices, alpha = picture.pixels[..., 0], picture.pixels[..., 1:]
    table = _colours(colormap, indices.dtype)
    used = np.zeros(len(table), bool)
    used[indices] = True
    alpha = samples.rescale(alpha, samples.full_scale(alpha), samples.full_scale(table))
    picture.pixels = np.concatenate([table[indices], alpha], axis=2)
    are_values_shown = (table[used] == np.flatnonzero(used)[:, None]).all() and table.shape[1] == 1
    if are_values_shown:
        return
    again = places_in(picture.pixels, colormap) if len(table) == SIZE else None
    if again is not None and np.array_equal(again, indices):
        picture.metadata["palette"] = colormap.astype(">u2").tobytes()
    else:
        picture.exact = False
        picture.notes.append("its palette's colours were kept, not the values under them")
        forget_nodata(picture)


def is_gradient(colormap: np.ndarray) -> bool:
    """Whether it shows intensities, so that a value nearly right looks nearly right. Otherwise it names."""
    return bool(np.abs(np.diff(colormap.astype(int))).mean() < _GRADUAL * colormap.max())


def take_intensities(picture: Picture) -> np.ndarray | None:
    """Undo `apply` and give the colormap, if that is a gradient."""
    colormap = np.frombuffer(picture.metadata["palette"], ">u2").astype(np.uint16).reshape(3, -1)
    if not is_gradient(colormap) or (places := places_in(picture.pixels, colormap)) is None:
        return None
    picture.pixels = places
    del picture.metadata["palette"]
    return colormap


def forget_nodata(picture: Picture) -> None:
    """It was a place in the palette, and would now be taken for a colour."""
    picture.metadata["exif"] = exif.erased(picture.metadata.get("exif", b""), [exif.NODATA])
