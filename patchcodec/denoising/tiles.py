"""Cutting a picture into overlapping tiles that are denoised independently."""

from itertools import pairwise, product
from typing import NamedTuple

UNCUT, LONGEST = 768, 960  # a side longer than the first is cut into parts no longer than the second
MARGIN = 32  # the network's reach is longer on paper, but by here its influence has faded
ALIGNMENT = 16  # every tile sees the same grid of patches as the whole picture would, at every level

Window = tuple[slice, slice]


class Tile(NamedTuple):
    core: Window  # the part of the picture that this tile answers for
    outer: Window  # the core and its margins
    core_in_outer: Window


def cut(height: int, width: int) -> list[Tile]:
    """Tiles of nearly equal size. They depend on nothing but the shape, so threads cannot change a result."""
    return [
        Tile(*zip(rows, columns, strict=True)) for rows, columns in product(_spans(height), _spans(width))
    ]


def _spans(length: int) -> list[tuple[slice, slice, slice]]:
    count = max(-(-length // LONGEST), 2) if length > UNCUT else 1
    edges = [length * index // count // ALIGNMENT * ALIGNMENT for index in range(count)]
    spans = []
    for start, stop in pairwise([*edges, length]):
        lead = min(start, MARGIN)
        spans.append(
            (
                slice(start, stop),
                slice(start - lead, min(stop + MARGIN, length)),
                slice(lead, lead + stop - start),
            )
        )
    return spans
