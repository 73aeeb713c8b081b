"""Which of a picture's samples are not picture, and what is to come back in their place."""

from typing import NamedTuple

import numpy as np

from patchcodec.codec.container.image import MAX_FILLS, Fills
from patchcodec.codec.encoder.options import Options
from patchcodec.errors import PatchcodecError
from patchcodec.values.hidden import either
from patchcodec.values.masks import checked_valid, find_fill, nodata_mask


class Masks(NamedTuple):
    """Each is `(H, W, 1)` or has the colour's shape, or is None where it would be empty."""

    filled: np.ndarray | None = None  # these samples come back exactly
    hidden: np.ndarray | None = None  # nobody sees these

    @property
    def ignored(self) -> np.ndarray | None:
        return either(self.filled, self.hidden)


def _layered(mask: np.ndarray | None) -> np.ndarray | None:
    """A mask as `Masks` holds it."""
    return np.atleast_3d(mask) if mask is not None and mask.any() else None


class TooManyFills(PatchcodecError):
    """An image file cannot hold all the values of the samples that are not picture."""


def find_masks(pixels: np.ndarray, colours: int, options: Options) -> tuple[Masks, Fills | None]:
    colour, alpha = pixels[..., :colours], pixels[..., colours:]
    # A no-data value that the samples cannot hold, such as -9999 or NaN, marks nothing.
    stated = options.nodata
    can_occur = stated is not None and 0 <= stated <= np.iinfo(colour.dtype).max and stated % 1 == 0
    nodata = int(stated) if stated is not None and can_occur else None
    if options.max_error is not None and options.max_error < 1:  # exact tiles need no masks
        return Masks(), None if nodata is None else Fills((nodata,), True)
    may_hide = options.transparent and alpha.size and options.max_error is None and nodata is None
    hidden = _layered(alpha == 0) if may_hide else None
    outside = None if options.valid is None else ~checked_valid(options.valid, colour.shape[:2])
    found = None if options.step or options.components else find_fill(colour)
    if found is not None and hidden is not None:
        found &= ~hidden[..., 0]
    fill, values = _layered(either(outside, found)), [] if nodata is None else [nodata]
    if fill is not None:
        is_used = np.zeros(np.iinfo(colour.dtype).max + 1, bool)
        for row, inside in zip(colour, fill[..., 0], strict=True):
            is_used[row[inside]] = True
        values += [value for value in np.flatnonzero(is_used).tolist() if value != nodata]
    if len(values) > MAX_FILLS:
        raise TooManyFills(f"the samples that are not valid hold more than {MAX_FILLS} different values")
    filled = either(fill, nodata_mask(colour, nodata))
    return Masks(filled, hidden), Fills(tuple(values), nodata is not None) if values else None
