"""Which of a picture's samples are not picture, and what is to come back in their place."""

from typing import NamedTuple

import numpy as np

from patchcodec.analysis.validity import either, hidden_samples
from patchcodec.encoder.options import Options
from patchcodec.errors import PatchcodecError
from patchcodec.format.image import MAX_FILLS, Fills
from patchcodec.format.series import colour_count
from patchcodec.planes import Planes


class Masks(NamedTuple):
    """Each is `(H, W, 1)` or has the colour's shape, or is None where it would be empty."""

    filled: np.ndarray | None = None  # these samples come back exactly
    invisible: np.ndarray | None = None  # these lie under zero alpha

    @property
    def hidden(self) -> np.ndarray | None:
        return either(self.filled, self.invisible)


def _layered(mask: np.ndarray | None) -> np.ndarray | None:
    """A mask as `Masks` holds it."""
    return np.atleast_3d(mask) if mask is not None and mask.any() else None


class TooManyFills(PatchcodecError):
    """An image file cannot hold all the values of the samples that are not picture."""


def find_masks(source: Planes, options: Options) -> tuple[Masks, Fills | None]:
    assert source.pixels is not None
    pixels = np.atleast_3d(source.pixels)
    colour, alpha = np.split(pixels, [colour_count(pixels.shape[2])], axis=2)
    # A no-data value that the samples cannot hold, such as -9999 or NaN, marks nothing.
    stated, top = source.nodata, np.iinfo(colour.dtype).max
    nodata = int(stated) if stated is not None and 0 <= stated <= top and stated % 1 == 0 else None
    values = [] if nodata is None else [nodata]
    if options.step or (options.max_error is not None and options.max_error < 1):
        return Masks(), Fills(tuple(values), True) if values else None
    may_hide = source.is_transparent and alpha.size and options.max_error is None and nodata is None
    invisible = _layered(alpha == 0) if may_hide else None
    valid = None if source.valid is None else source.valid[0]
    filled = hidden_samples(colour, nodata, valid)
    if filled is not None and invisible is not None:
        filled = _layered(filled & ~(invisible if valid is None else invisible & valid[..., None]))
    if filled is not None:
        is_used = np.zeros(top + 1, bool)
        for row, mask in zip(colour, np.broadcast_to(filled, colour.shape), strict=True):
            is_used[row[mask]] = True
        values += [value for value in np.flatnonzero(is_used).tolist() if value != nodata]
    if len(values) > MAX_FILLS:
        raise TooManyFills(f"the samples that are not valid hold more than {MAX_FILLS} different values")
    return Masks(filled, invisible), Fills(tuple(values), nodata is not None) if values else None
