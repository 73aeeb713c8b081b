"""Label masks: planes whose values name things, so that a value nearly right is wrong."""

import numpy as np

from patchcodec.analysis.sampling import sample_squares, spread_places
from patchcodec.analysis.validity import levelled

_SAMPLED, _SAMPLED_ROWS = 2048, 64
_AREAS = 0.5  # in a mask, neighbours differ less than this times as often as samples far apart
_AREAS_OF_CODES, _UNEVEN = 0.85, 1.5  # or this, if its values are unevenly spaced, as bit flags are
_FEW_VALUES = 8  # so few are labels whatever their edges, as in a map of classified pixels
_SEVERAL_VALUES = 32  # so many are too, if they do not shade into each other as a dark photo's do
_LEAST_USES = 64  # of each of those values, on average: a tiny photo has few values as well
_SMALL_STEP = 2
_FLAT_SHARE = 0.33  # of all pixels: these equal the one two further on, as those of a doubled photo do not
_SOLID_SHARE = 0.9  # of the pixels at an edge: these have two equal neighbours; shaded edges have not
_SOLID_SHARE_OF_NUMBERS = 0.8  # numbered cells may be very small
_BAND = 256  # rows at a time


def are_codes(values: np.ndarray) -> bool:
    """Whether some distinct, rising values are spaced unevenly, as bit flags are and counts are not."""
    gaps = np.diff(values.astype(float))
    return len(gaps) > 1 and bool(np.median(gaps) > _UNEVEN * gaps.min())


def _lies_in_areas(plane: np.ndarray) -> bool:
    """A few photons have as few values as labels, but those are noise."""
    rows = plane[:: len(plane) // _SAMPLED_ROWS + 1]
    near, far = (np.count_nonzero(rows != np.roll(rows, by, 1)) for by in (1, rows.shape[1] // 2))
    return bool(near < (_AREAS_OF_CODES if are_codes(np.unique(rows)) else _AREAS) * far)


def _edge_squares(plane: np.ndarray) -> np.ndarray:
    """Squares of 3x3 around some of the pixels that differ from the next, however rare those are."""
    found = []
    for top in range(0, len(plane), _BAND):
        band = plane[top : top + _BAND]
        is_edge = (band[:-1, :-1] != band[:-1, 1:]) | (band[:-1, :-1] != band[1:, :-1])
        y, x = np.divmod(np.flatnonzero(is_edge), max(is_edge.shape[1], 1))
        stride = len(y) * len(plane) // (_SAMPLED * _BAND * 4) + 1
        found.append((y[::stride] + top, x[::stride]))
    y, x = (np.concatenate(places)[:, None, None] for places in zip(*found, strict=True))
    near = np.arange(-1, 2)
    return plane[(y + near[:, None]).clip(0), (x + near).clip(0)]


def _has_solid_edges(plane: np.ndarray) -> bool:
    """Whether the areas have one value each, with no shading between them."""
    most = min(_SEVERAL_VALUES, plane.size // _LEAST_USES)
    is_few = len(np.unique(plane[spread_places(len(plane), plane.shape[1], _SAMPLED)])) <= most
    squares = sample_squares(plane, 3, _SAMPLED // 4)
    if not is_few and np.count_nonzero(squares[:, 0, 0] == squares[:, 2, 2]) <= _FLAT_SHARE * len(squares):
        return False
    edges = _edge_squares(plane)
    steps = np.abs(edges.astype(float) - edges[:, 1:2, 1:2])
    is_shaded = 2 * np.count_nonzero(steps > _SMALL_STEP) < np.count_nonzero(steps)
    if is_few and len(np.unique(edges)) <= (min(most, _FEW_VALUES) if is_shaded else most):
        return True
    equals = (steps == 0).sum((1, 2)) - 1
    is_point = (edges == edges[:, :1, :1]).sum((1, 2)) >= 7
    share = _SOLID_SHARE if is_shaded else _SOLID_SHARE_OF_NUMBERS
    return bool(np.count_nonzero((equals >= 2) | is_point) >= share * len(edges))


@np.errstate(over="ignore", invalid="ignore")  # the differences of huge floats
def is_labels(plane: np.ndarray, hidden: np.ndarray | None = None) -> bool:
    plane = levelled(plane, hidden)
    return _lies_in_areas(plane) and _has_solid_edges(plane)
