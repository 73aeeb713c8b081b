"""Finding what is brief and small. It has too little variance to earn a component, but it stands out."""

from collections.abc import Iterator

import numpy as np

from patchcodec.analysis.sampling import MEDIAN_OF_NORMAL, grown

SIZES = (1, 2, 4, 8, 16)
_CUT = 3  # in sigmas

Events = dict[int, np.ndarray]  # by plane, a mask of some spots and their surroundings


def square_sums(planes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Sums over squares of each size, scaled so that white noise keeps its sigma."""
    for size in SIZES:
        if size > 1:
            if planes.shape[1] % 2 or planes.shape[2] % 2:
                planes = np.pad(planes, [(0, 0), *((0, side % 2) for side in planes.shape[1:])])
            rows = planes[:, ::2] + planes[:, 1::2]
            planes = rows[..., ::2] + rows[..., 1::2]
            planes /= 2
        yield size, planes


def _around(marks: np.ndarray, size: int, shape: tuple[int, ...]) -> np.ndarray:
    """The samples of the marked squares and of their neighbours."""
    return grown(marks).repeat(size, 0).repeat(size, 1)[: shape[0], : shape[1]]


def _calm_sigma(sums: np.ndarray) -> float:
    """The rms of some sums, with the few that stand out cut down."""
    squares = np.square(sums[:: len(sums) // 128 + 1])
    for _ in range(2):
        np.minimum(squares, _CUT**2 * squares.mean(), out=squares)
    return float(np.sqrt(squares.mean()))


def _lower_median(rows: np.ndarray) -> np.ndarray:
    return np.sort(rows, axis=0)[(len(rows) - 1) // 2]


def find_spots(rest: np.ndarray, limit: float) -> Events:
    """Where a square's sum is past the limit."""
    found: Events = {}
    for size, sums in square_sums(rest):
        for number, own in enumerate(sums):
            if max(own.max(), -own.min()) > limit:
                found[number] = _around(np.abs(own) > limit, size, rest.shape[1:]) | found.get(number, False)
    return found


def find_events(rest: np.ndarray, sigmas: float, least: float) -> Events:
    """Where a square's sum is past `least`, and stands out by so many `sigmas`.

    It must do so both from its own plane's squares and from the same square in most other planes.
    """
    found: Events = {}
    for size, sums in square_sums(rest):
        for number, own in enumerate(sums):
            peak = max(own.max(), -own.min())
            if peak > least and peak > (floor := max(sigmas * _calm_sigma(own), least)):
                marks = np.abs(own) > floor
                across = sums.reshape(len(sums), -1)[:, np.flatnonzero(marks)]
                apart = np.abs(across - _lower_median(across))
                marks[marks] = apart[number] > sigmas * _lower_median(apart) / MEDIAN_OF_NORMAL
                if marks.any():
                    found[number] = _around(marks, size, rest.shape[1:]) | found.get(number, False)
    return found
