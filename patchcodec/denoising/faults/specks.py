"""Hot and dead pixels.

A lens spreads even a star over the neighbouring pixels, and a sensor's pixel has only one colour. So a
fault is a sample that stands out from its neighbours, lifts none of them, and shows in no other channel.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from patchcodec.denoising.layers import Layer
from patchcodec.denoising.noise import stretches
from patchcodec.threads import check_stopped

HEIGHT = 8  # sigmas past the most extreme neighbour
CLEARANCE = 1.0  # and this many times the neighbours' own range
SPILL = 0.1  # the share of its height that a point of light gives to each neighbour, at the least
ECHO = 0.15  # and to some other channel
FEWEST_EDGES = 4
SAMPLES_AT_ONCE = 2**17
REACH = 2
_DOWN, _ACROSS = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1)
_DISTANCE = _DOWN**2 + _ACROSS**2
_CENTRE, _BESIDE, _AROUND, _OUTER = _DISTANCE == 0, _DISTANCE == 1, np.isin(_DISTANCE, (1, 2)), _DISTANCE > 2


def repairs(channels: Sequence[Layer], sigmas: Sequence[float]) -> Iterator[tuple[int, tuple, np.ndarray]]:
    """The faults of a picture's channels or a mosaic's planes: which one, where, and the right values."""
    for number, (channel, sigma) in enumerate(zip(channels, sigmas, strict=True)):
        if not sigma or min(channel.colours.shape[:2]) <= 2 * REACH:
            continue
        rows, columns = _peaks(channel, HEIGHT * sigma)
        if not len(rows) or (len(channels) == 1 and _is_empty_field(channel, sigma)):
            continue
        near = _neighbourhoods(channel, rows, columns)
        level = np.median(near[:, _AROUND], axis=1)
        height = near[:, _CENTRE][:, 0] - level
        near *= np.sign(height)[:, None]
        # With no other channel to go by, the dot of an "i" is spared for the stem below it.
        others = near[:, _AROUND if len(channels) > 1 and not channel.is_raw else ~_CENTRE]
        is_fault = near[:, _CENTRE][:, 0] - others.max(axis=1) > CLEARANCE * np.ptp(others, axis=1)
        lift = near[:, _BESIDE].mean(axis=1) - np.median(near[:, _OUTER], axis=1)
        is_fault &= lift < SPILL * np.abs(height) - sigma / 2
        for other, its_sigma in zip(channels, sigmas, strict=True):
            if other is not channel:
                beside = _neighbourhoods(other, rows, columns)
                beside = (beside - np.median(beside[:, _AROUND], axis=1)[:, None]) * np.sign(height)[:, None]
                # In a mosaic, the sites that touch this one lie in the squares around it too.
                echo = beside[:, _CENTRE | _AROUND if channel.is_raw else _CENTRE].max(axis=1)
                is_fault &= echo < np.maximum(ECHO * np.abs(height), 3 * its_sigma)
        if is_fault.any():
            yield number, (rows[is_fault], columns[is_fault]), level[is_fault, None]


def _is_empty_field(channel: Layer, sigma: float) -> bool:
    """Whether single pixels are all that there is to see. Then nothing says that they are not the stars."""
    plane = channel.read(*map(stretches, channel.colours.shape[:2]))[..., 0]
    height, width = (side - side % 3 for side in plane.shape)
    levels = np.median([plane[y:height:3, x:width:3].astype(float) for y, x in np.ndindex(3, 3)], axis=0)
    return int(np.count_nonzero(np.abs(np.diff(levels)) > 4 * sigma)) < FEWEST_EDGES


def _peaks(channel: Layer, height: float) -> tuple[np.ndarray, np.ndarray]:
    """Where a sample is `height` above, or below, all four that are beside it."""
    width, found = channel.colours.shape[1], []
    step = SAMPLES_AT_ONCE // width + 1
    limit = height if channel.colours.dtype.kind == "f" else int(height)  # whole numbers compare sooner
    for top in range(0, len(channel.colours), step):
        check_stopped()
        start = max(top - 1, 0)
        band = channel.read(np.s_[start : top + step + 1], np.s_[:])[..., 0]
        ends = (int(not top), int(top + step >= len(channel.colours)))
        band = np.pad(band.astype(float) if band.dtype.kind == "i" else band, (ends, (1, 1)), "reflect")
        own, beside = band[1:-1, 1:-1], (band[:-2, 1:-1], band[2:, 1:-1], band[1:-1, :-2], band[1:-1, 2:])
        highest = np.maximum(np.maximum(*beside[:2]), np.maximum(*beside[2:]))
        lowest = np.minimum(np.minimum(*beside[:2]), np.minimum(*beside[2:]))
        nearest = np.minimum(np.maximum(own, lowest), highest)
        past = np.maximum(own, nearest) - np.minimum(own, nearest)  # unsigned samples cannot wrap around
        found.append(np.flatnonzero(past > limit) + top * width)
    return np.divmod(np.concatenate(found), width)


def _neighbourhoods(channel: Layer, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The samples around each place, mirrored at the edges. NaN where they are hidden."""
    last_row, last_column = np.subtract(channel.colours.shape[:2], 1)
    rows = last_row - np.abs(last_row - np.abs(rows[:, None] + _DOWN))
    columns = last_column - np.abs(last_column - np.abs(columns[:, None] + _ACROSS))
    samples = channel.colours[rows, columns, 0].astype(float)
    return samples if channel.hidden is None else np.where(channel.hidden[rows, columns, 0], np.nan, samples)
