"""The one model of samples: a row of planes, read a few at a time. A picture has one to four."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.format.series import SAMPLE_TYPES, Series, check_axes, check_shape
from patchcodec.limits import check_pixels

CHANNEL_LETTERS = "CSE"  # tifffile's channel, sample and wavelength
GROUP_BYTES, GROUP_SAMPLES = 2**27, 2**26  # at most, unless one plane is larger
USUAL_GROUP, LARGEST_GROUP = 32, 256
SMALL_GROUP_SAMPLES = 2**21  # a group this small decodes in a moment, however many planes it has
BLOCK_SAMPLES = 32 * 768**2
TILE_SIZES = (1536, 768, 384, 264)


def checked_valid(valid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if np.shape(valid) != shape or np.asarray(valid).dtype != bool:
        raise PatchcodecError(f"valid must be an array of booleans with the shape {shape}")
    return np.asarray(valid)


def checked_nodata(nodata: float | None) -> float | None:
    if nodata is not None and (not isinstance(nodata, Real) or isinstance(nodata, bool)):
        raise PatchcodecError(f"nodata must be a number, not {nodata!r}")
    return nodata


def checked_array(pixels: np.ndarray) -> np.ndarray:
    if hasattr(pixels, "filled") and np.ma.is_masked(pixels):
        raise PatchcodecError(
            "a masked array's mask cannot be kept; pass array.filled(value) and nodata=value"
        )
    try:
        return np.asarray(pixels)
    except ValueError as error:
        raise PatchcodecError("pixels must be a rectangular array") from error


class Planes(NamedTuple):
    """One series of a source, be that a picture or a stack."""

    series: Series
    read: Callable[[range], np.ndarray]  # gives (plane, row, column)
    white: float | None = None  # the stated peak
    valid: np.ndarray | None = None  # which samples are picture, as (plane, row, column)
    pixels: np.ndarray | None = None  # the array itself, if it is one picture
    is_transparent: bool = False  # that picture's last channel is known to be alpha
    data_sign: str = ""  # what shows that the samples are data, and no ordinary picture
    has_palette_of_names: bool = False

    @property
    def nodata(self) -> float | None:
        return self.series.nodata

    @property
    def has_names(self) -> bool:
        """Whether its values are known to name things, so that no target may change one."""
        return self.has_palette_of_names or self.series.dtype == "bool"

    def peak(self, span: float) -> float:
        """For PSNR, given the highest sample less the lowest."""
        return 255 if self.pixels is not None and self.series.dtype == "uint8" else self.white or span or 1

    def with_nodata(self, nodata: float | None) -> "Planes":
        """None leaves the value that it has."""
        if (nodata := checked_nodata(nodata)) is None:
            return self
        return self._replace(series=dataclasses.replace(self.series, nodata=float(nodata)))

    def with_valid(self, valid: np.ndarray | None) -> "Planes":
        """Only the samples where this (H, W) mask is true are picture, in every plane. None: all are."""
        if valid is None:
            return self
        shape = self.series.planes, self.series.height, self.series.width
        return self._replace(valid=np.broadcast_to(checked_valid(valid, shape[1:]), shape))

    def with_alpha(self, is_alpha: Sequence[bool]) -> "Planes":
        """The planes come in runs as long as `is_alpha`. Those for which it is true stay exact."""
        series = self.series
        if not any(is_alpha) or series.planes % len(is_alpha):
            return self
        is_colour = ~np.resize(is_alpha, series.planes)[:, None, None]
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
    pixels = checked_array(pixels)
    if axes is not None:
        series = series_for(pixels.shape, axes, pixels.dtype, max_pixels)
        return Planes(series, reader_of(pixels, axes), data_sign="it has axes")
    check_shape(pixels.shape)
    series = series_for(pixels.shape, "YXS"[: pixels.ndim], pixels.dtype, max_pixels)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return Planes(series, reader_of(pixels, series.axes), pixels=pixels)


def checked_picture(pixels: np.ndarray) -> np.ndarray:
    """For what takes only the samples that an image file holds."""
    picture = planes_of(pixels, None, None).pixels
    if picture is None or picture.dtype not in (np.uint8, np.uint16):
        raise PatchcodecError(f"pixels must be uint8 or uint16, not {np.asarray(pixels).dtype}")
    return picture


def assembled(series: Series, groups: Iterable[np.ndarray]) -> np.ndarray:
    """The array whose planes come in these groups. A group that already is that array is not copied."""
    places = [series.axes.index(letter) for letter in "YX"]
    shape = *(series.shape[axis] for axis in series.plane_axes), series.height, series.width
    array, first = None, 0
    for planes in groups:
        if len(planes) == series.planes:
            return np.require(np.moveaxis(planes.reshape(shape), (-2, -1), places), requirements=["C", "W"])
        array = np.empty(series.shape, series.dtype) if array is None else array
        numbers = np.unravel_index(range(first, first + len(planes)), (1, *shape[:-2]))
        by_planes(array, series.axes)[numbers] = planes
        first += len(planes)
    assert array is not None
    return array
