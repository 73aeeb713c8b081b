"""A stack as a row of planes, read a few at a time, wherever it is kept."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from patchcodec.channels import check_shape
from patchcodec.errors import PatchcodecError
from patchcodec.limits import check_pixels
from patchcodec.stacks.series import SAMPLE_TYPES, Series, check_axes

CHANNEL_LETTERS = "CSE"  # tifffile's channel, sample and wavelength
GROUP_BYTES, GROUP_SAMPLES = 2**27, 2**26  # at most, unless one plane is larger
USUAL_GROUP, LARGEST_GROUP = 32, 256
SMALL_GROUP_SAMPLES = 2**21  # a group this small decodes in a moment, however many planes it has
BLOCK_SAMPLES = 32 * 768**2
TILE_SIZES = (1536, 768, 384, 264)


class Planes(NamedTuple):
    """One array of a stack."""

    series: Series
    read: Callable[[range], np.ndarray]  # gives (plane, row, column)
    white: float | None = None  # the stated peak
    valid: np.ndarray | None = None  # which samples are picture, as (plane, row, column)
    is_exact: bool = False  # its values name things, as a palette's do
    is_pages: bool = False  # its planes may be pictures that have nothing in common

    @property
    def nodata(self) -> float | None:
        return self.series.nodata

    def with_nodata(self, nodata: float | None) -> "Planes":
        """None leaves the value that it has."""
        return (
            self
            if nodata is None
            else self._replace(series=dataclasses.replace(self.series, nodata=float(nodata)))
        )

    def with_valid(self, valid: np.ndarray | None) -> "Planes":
        """Only the samples where this (H, W) mask is true are picture, in every plane. None: all are."""
        if valid is None:
            return self
        shape = self.series.planes, self.series.height, self.series.width
        if np.shape(valid) != shape[1:]:
            raise PatchcodecError(f"valid must have the shape (H, W) of a plane, not {np.shape(valid)}")
        return self._replace(valid=np.broadcast_to(np.asarray(valid, bool), shape))

    def with_alpha(self, channels: int) -> "Planes":
        """The last of each so many planes is alpha, which stays exact."""
        series = self.series
        is_colour = (np.arange(series.planes) % channels < channels - 1)[:, None, None]
        valid = is_colour if self.valid is None else is_colour & self.valid
        return self._replace(valid=np.broadcast_to(valid, (series.planes, series.height, series.width)))

    def groups(self) -> Iterator[np.ndarray]:
        return (self.read(self.series.planes_of(number)) for number in range(self.series.groups))

    @property
    def run(self) -> int:
        """How many planes in a row show one moment: the channels and colours on the inner axes."""
        axes = reversed(self.series.plane_axes)
        inner = itertools.takewhile(lambda axis: self.series.axes[axis] in CHANNEL_LETTERS, axes)
        return math.prod(self.series.shape[axis] for axis in inner)

    @property
    def colours(self) -> int:
        """How many planes in a row make a colour picture; 1 if they are grey, or data."""
        last = self.series.plane_axes[-1:]
        length = self.series.shape[last[0]] if last and self.series.axes[last[0]] == "S" else 1
        return length if length in (3, 4) else 1


def _group_size(series: Series) -> int:
    """Whole runs of the inner axes. Bands belong together; in time and depth, far planes share little."""
    area = series.height * series.width
    room = min(GROUP_BYTES // SAMPLE_TYPES[series.dtype], GROUP_SAMPLES) // area
    wanted, size = max(USUAL_GROUP, SMALL_GROUP_SAMPLES // area), 1
    for place in reversed(series.plane_axes):
        length, letter = series.shape[place], series.axes[place]
        most = min(room, LARGEST_GROUP if letter in CHANNEL_LETTERS else min(wanted, LARGEST_GROUP))
        if size * length > most and not (size == 1 and letter == "S" and length <= 4):
            return size * math.ceil(length / math.ceil(length / max(most // size, 1)))
        size *= length
    return size


def series_for(shape: tuple[int, ...], axes: str, dtype: np.dtype, max_pixels: int | None) -> Series:
    """A checked array's description, with the groups and tiles that bound the memory for working on it."""
    check_axes(axes, len(shape))
    if dtype.name not in SAMPLE_TYPES:
        raise PatchcodecError(f"samples must be integers or floats of up to 64 bits, not {dtype}")
    if 0 in shape:
        raise PatchcodecError(f"an array of the shape {shape} has no samples")
    plain = Series(tuple(map(int, shape)), axes, dtype.name)
    check_pixels(plain.width, plain.height, max_pixels)
    group, area = _group_size(plain), plain.width * plain.height
    tile_size = next(size for size in TILE_SIZES if group * min(size**2, area) <= BLOCK_SAMPLES)
    return Series(plain.shape, axes, dtype.name, group, tile_size)


def by_planes(array: np.ndarray, axes: str) -> np.ndarray:
    """A view with Y and X last, and at least one axis before them."""
    return np.moveaxis(array, (axes.index("Y"), axes.index("X")), (-2, -1))[None]


def reader_of(array: np.ndarray, axes: str) -> Callable[[range], np.ndarray]:
    view = by_planes(array, axes)
    native = array.dtype.newbyteorder("=")
    return lambda planes: np.ascontiguousarray(view[np.unravel_index(planes, view.shape[:-2])], native)


def reader_in_order(groups: Iterator[np.ndarray]) -> Callable[[range], np.ndarray]:
    """For planes that come only once. No range may begin before the last one did."""
    held: list[np.ndarray] = []
    first = 0

    def read(planes: range) -> np.ndarray:
        nonlocal first
        while first + len(held) < planes.stop:
            held.extend(next(groups))
        del held[: planes.start - first]
        first = planes.start
        return np.stack(held[: len(planes)])

    return read


def planes_of(pixels: np.ndarray, axes: str | None, max_pixels: int | None) -> Planes:
    """Without `axes`, the array is a picture."""
    try:
        pixels = np.asarray(pixels)
    except ValueError as error:
        raise PatchcodecError("pixels must be a rectangular array") from error
    if axes is None:
        check_shape(pixels.shape)
        axes = "YXS"[: pixels.ndim]
    series = series_for(pixels.shape, axes, pixels.dtype, max_pixels)
    return Planes(series, reader_of(pixels, axes), is_pages=set(axes) <= set("IYXS") and axes != "YX")


def assembled(series: Series, groups: Iterable[np.ndarray]) -> np.ndarray:
    """The array whose planes come in these groups."""
    array = np.empty(series.shape, series.dtype)
    view, first = by_planes(array, series.axes), 0
    for planes in groups:
        view[np.unravel_index(range(first, first := first + len(planes)), view.shape[:-2])] = planes
    return array
