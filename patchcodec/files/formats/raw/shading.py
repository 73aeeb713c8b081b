"""A lens's shading, as the opcodes of a DNG state it (chapter 7 of the DNG specification)."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.files.formats.raw.shot import Shot

_ON_MOSAIC, _ON_COLOURS, _ACTIVE_AREA = 51009, 51022, 50829  # fields
_WARPS, _RADIAL_VIGNETTE, _GAIN_MAP = (1, 2, 14), 3, 9
_HEAD, _MAP_HEAD = struct.Struct(">I8xI"), struct.Struct(">10I4dI")
_RADIAL_POINTS = 129


class GainMap(NamedTuple):
    gains: np.ndarray  # (colour, row, column)
    rows: np.ndarray  # where its points lie, from 0 to 1
    columns: np.ndarray

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(row, column, colour) gains, between the nearest points."""
        down, across = (
            np.array([np.interp(places, points, unit) for unit in np.eye(len(points))], np.float32)
            for places, points in ((rows, self.rows), (columns, self.columns))
        )
        return np.moveaxis(down.T @ self.gains.astype(np.float32) @ across, 0, 2)


def gain_maps(shot: Shot) -> list[GainMap]:
    try:
        return [
            _gain_map(shot, body, tag == _ON_MOSAIC) if code == _GAIN_MAP else _radial_map(shot, body)
            for tag, code, body in _opcodes(shot)
            if code in (_GAIN_MAP, _RADIAL_VIGNETTE)
        ]
    except (struct.error, ValueError) as error:
        raise DamagedError(f"this DNG's lens corrections are damaged ({error})") from error


def is_warped(shot: Shot) -> bool:
    return any(code in _WARPS for _, code, _ in _opcodes(shot))


def _opcodes(shot: Shot) -> Iterator[tuple[int, int, bytes]]:
    """The field that each is in, its code and its parameters."""
    for tag in (_ON_MOSAIC, _ON_COLOURS):
        rest = shot.dng_value(tag)[4:]
        while len(rest) >= _HEAD.size:
            code, size = _HEAD.unpack_from(rest)
            yield tag, code, rest[_HEAD.size : _HEAD.size + size]
            rest = rest[_HEAD.size + size :]


def _gain_map(shot: Shot, body: bytes, is_on_mosaic: bool) -> GainMap:
    top, left, _, _, plane, planes, down, across, rows, columns, *grid, layers = _MAP_HEAD.unpack_from(body)
    stored = np.frombuffer(body, ">f4", rows * columns * layers, _MAP_HEAD.size).reshape(
        rows, columns, layers
    )
    if not (stored.size and down and across and np.isfinite(stored).all() and stored.min() >= 0):
        raise ValueError("a gain map has no gains")
    gains, sizes = np.ones((shot.libraw.num_colors, rows, columns)), shot.libraw.sizes
    if is_on_mosaic and shot.pattern is not None:
        area = shot.integers(shot.main_directory, _ACTIVE_AREA) or (0, 0)
        sites = np.roll(shot.colours, (sizes.top_margin - area[0], sizes.left_margin - area[1]), (0, 1))
        covered = sites[top % down :: down, left % across :: across]
        for colour in np.unique(covered):  # each of the two greens has a map, and they are one colour here
            gains[colour] = stored[..., 0] ** (np.sum(covered == colour) / np.sum(sites == colour))
    else:
        for number, own in enumerate(gains[plane : plane + planes]):
            own[...] = stored[..., min(number, layers - 1)]
    row_step, column_step, first_row, first_column = grid
    return GainMap(
        gains, first_row + row_step * np.arange(rows), first_column + column_step * np.arange(columns)
    )


def _radial_map(shot: Shot, body: bytes) -> GainMap:
    *terms, centre_x, centre_y = struct.unpack_from(">7d", body)
    places, (height, width) = np.linspace(0, 1, _RADIAL_POINTS), shot.counts.shape[:2]
    squares = np.add.outer(((places - centre_y) * height) ** 2, ((places - centre_x) * width) ** 2)
    gains = np.polynomial.polynomial.polyval(squares / squares.max(), [1, *terms])
    return GainMap(gains[None], places, places)
