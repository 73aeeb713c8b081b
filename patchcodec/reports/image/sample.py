"""The parts of a large picture that its report is worked out on, so that it takes seconds."""

from typing import NamedTuple

import numpy as np

from patchcodec.reports.common.samples import GRID, busiest

DETAIL_SIDE = 288
BLOCK = 96  # whole patches, and a third of the detail
SHEET_BLOCKS = 9  # each way
MOST_WHOLE = 2**20  # pixels: a picture with more is sampled
MOST_CODED = 3_200_000  # pixels that the default codec is shown on
Window = tuple[slice, slice]


class Crop(NamedTuple):
    pixels: np.ndarray
    detail: Window  # where the detail that the page enlarges lies in `pixels`


def whole(pixels: np.ndarray) -> Crop:
    return Crop(pixels, busiest(pixels, DETAIL_SIDE))


def sample_of(picture: Crop) -> Crop:
    """A sheet of blocks from all over the picture, with the detail in its corner.

    The textbook codec codes each patch alone, and so takes no harm from the joins.
    """
    height, width = picture.pixels.shape[:2]
    if height * width <= MOST_WHOLE:
        return picture
    if min(height, width) < DETAIL_SIDE:
        return around_detail(picture, MOST_WHOLE)
    down, across = height // BLOCK, width // BLOCK
    places = np.random.default_rng(0).choice(down * across, SHEET_BLOCKS**2, down * across < SHEET_BLOCKS**2)
    corners = BLOCK * np.column_stack(np.divmod(places, across))
    rows = np.split(corners, SHEET_BLOCKS)
    sheet = np.vstack(
        [np.hstack([picture.pixels[y : y + BLOCK, x : x + BLOCK] for y, x in row]) for row in rows]
    )
    corner = np.s_[0:DETAIL_SIDE, 0:DETAIL_SIDE]
    sheet[corner] = picture.pixels[picture.detail]
    return Crop(sheet, corner)


def around_detail(picture: Crop, most: int = MOST_CODED) -> Crop:
    """One piece of about `most` pixels at most, as square as the picture allows."""
    shape = picture.pixels.shape[:2]
    if shape[0] * shape[1] <= most:
        return picture
    reach = most // min(*shape, int(most**0.5))
    outer, inner = [], []
    for length, span in zip(shape, picture.detail, strict=True):
        start = max(min(span.start - (reach - DETAIL_SIDE) // 2, length - reach), 0) // GRID * GRID
        outer.append(slice(start, max(start + reach, span.stop)))
        inner.append(slice(span.start - start, span.stop - start))
    return Crop(np.ascontiguousarray(picture.pixels[tuple(outer)]), (inner[0], inner[1]))
