"""What turns coded samples into values that are not a display's: curves, masks and mosaics."""

import functools
from collections.abc import Iterator

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format.image import Curve, Fills

SITES = (np.s_[::2, ::2], np.s_[::2, 1::2], np.s_[1::2, ::2], np.s_[1::2, 1::2])  # a mosaic's four planes


@functools.lru_cache(maxsize=12)
def curve_table(curve: Curve) -> np.ndarray:
    """The sample for each coded value up to the last knot."""
    coded, samples = np.array(curve, np.int64)
    runs, rises = np.diff(coded), np.diff(samples)
    line = np.repeat(np.arange(len(runs)), runs)
    along = np.arange(coded[-1]) - coded[line]
    table = samples[line] + (along * rises[line] + runs[line] // 2) // runs[line]
    return np.append(table, samples[-1]).astype(np.uint16)


def off_nodata(colour: np.ndarray, nodata: int) -> np.ndarray:
    """A sample of the picture that has landed on the no-data value moves on by one."""
    beside = nodata - 1 if nodata == np.iinfo(colour.dtype).max else nodata + 1
    return np.where(colour == nodata, colour.dtype.type(beside), colour)


def with_fills(colour: np.ndarray, mask: np.ndarray | None, fills: Fills) -> np.ndarray:
    """Where the mask is not 0, it picks a fill."""
    if fills.has_nodata:
        colour = off_nodata(colour, fills.values[0])
    if mask is None:
        return colour
    if mask.max() > len(fills.values):
        raise DamagedError("the file is damaged: a tile's mask names a fill that it lacks")
    return np.where(mask > 0, np.array([0, *fills.values], colour.dtype)[mask], colour)


def _quarters(tile: np.ndarray) -> Iterator[np.ndarray]:
    for half in np.array_split(tile, 2):
        yield from np.array_split(half, 2, 1)


def to_quarters(tile: np.ndarray) -> np.ndarray:
    """A mosaic with each of its four planes gathered in a quarter."""
    gathered = np.empty(tile.shape, tile.dtype)
    for quarter, site in zip(_quarters(gathered), SITES, strict=True):
        quarter[:] = tile[site]
    return gathered


def from_quarters(gathered: np.ndarray) -> np.ndarray:
    tile = np.empty_like(gathered)
    for quarter, site in zip(_quarters(gathered), SITES, strict=True):
        tile[site] = quarter
    return tile
