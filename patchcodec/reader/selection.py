"""A part of a series: some of its planes, a region of those, perhaps made smaller."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from patchcodec.errors import PatchcodecError, check_optional
from patchcodec.format.series import Series
from patchcodec.format.tiff import LOOKS
from patchcodec.format.tiling import Box
from patchcodec.limits import check_pixels, check_samples
from patchcodec.planes import Planes, assembled, planes_of, reader_in_order, series_for
from patchcodec.reader.preview import from_preview
from patchcodec.reader.stored import Decoding, StoredFile, is_place
from patchcodec.resizing import fit_within, fitted_size


def checked_region(region: Sequence[int] | None, width: int, height: int) -> Box:
    if region is None:
        return Box(0, 0, width, height)
    if np.shape(region) != (4,) or not all(isinstance(number, Integral) for number in region):
        raise PatchcodecError(f"region must be four whole numbers (x, y, width, height), not {region!r}")
    box = Box(*map(int, region))
    if not (0 <= box.x < box.x + box.width <= width and 0 <= box.y < box.y + box.height <= height):
        raise PatchcodecError(f"region {tuple(box)} does not lie within the {width}x{height} image")
    return box


class Selection:
    """What is wanted of one series, checked. `series` describes the array that it makes."""

    def __init__(
        self,
        file: StoredFile,
        place: int,
        index: Any = None,
        region: Sequence[int] | None = None,
        fit: int | None = None,
        max_pixels: int | None = None,
    ) -> None:
        check_optional("fit", fit, 1, whole=True)
        self.file, self.place, self.fit, self._max_pixels = file, place, fit, max_pixels
        self._stored = stored = file.series[place]
        self.box = checked_region(region, stored.width, stored.height)
        lengths = [stored.shape[axis] for axis in stored.plane_axes]
        places = () if index is None else tuple(index) if isinstance(index, tuple | list) else (index,)
        if places and not file.is_stack:
            raise PatchcodecError("index chooses from a stack, and this file holds one picture")
        if len(places) > len(lengths) or not all(map(is_place, places, lengths)):
            raise PatchcodecError(f"index {index!r} does not lie within the leading axes, {tuple(lengths)}")
        counts = [math.prod(lengths[axis:]) for axis in range(len(lengths) + 1)]
        first = sum(int(at) % lengths[axis] * counts[axis + 1] for axis, at in enumerate(places))
        self._planes = range(first, first + counts[len(places)])
        self._is_whole = region is None and not places
        axes = [axis for axis in range(len(stored.axes)) if axis not in stored.plane_axes[: len(places)]]

        def with_sides(height: int, width: int) -> Series:
            shape = tuple(
                {"Y": height, "X": width}.get(stored.axes[axis], stored.shape[axis]) for axis in axes
            )
            return dataclasses.replace(stored, shape=shape, axes="".join(stored.axes[axis] for axis in axes))

        self.unfitted = with_sides(self.box.height, self.box.width)
        self.series = with_sides(*fitted_size(self.box.height, self.box.width, fit)) if fit else self.unfitted

    def _from_preview(self) -> np.ndarray | None:
        if not (self.fit and self._is_whole and self.file.preview):
            return None
        shape = self.box.height, self.box.width, self.series.planes
        return from_preview(self.file.preview, shape, 8 * np.dtype(self.series.dtype).itemsize, self.fit)

    def _fitted(self, planes: np.ndarray) -> np.ndarray:
        if not self.fit:
            return planes
        if self.file.is_stack:
            return np.stack([fit_within(plane, self.fit) for plane in planes])
        return np.moveaxis(fit_within(np.moveaxis(planes, 0, 2), self.fit), 2, 0)  # so that alpha counts

    def groups(self, decoding: Decoding) -> Iterator[np.ndarray]:
        """The planes, a group at a time. Progress counts a stack's planes, and a picture's tiles."""
        if self._is_whole:
            self.file.check()
        if (small := self._from_preview()) is not None:
            yield np.moveaxis(small, 2, 0)
            return
        size, start, stop = self._stored.group, self._planes.start, self._planes.stop
        check_pixels(self.box.width, self.box.height, self._max_pixels)
        check_samples(min(size, stop - start) * self.box.width * self.box.height, self._max_pixels)
        report = decoding.progress

        def tick(tiles: int, of: int) -> None:
            assert report
            report(planes.start - start + len(planes) * tiles // of, stop - start)

        if report and self.file.is_stack:
            decoding = decoding._replace(progress=tick)
        for first in range(start // size * size, stop, size):
            planes = range(max(first, start), min(first + size, stop))
            yield self._fitted(self.file.read(self.place, planes, self.box, decoding))

    def array(self, decoding: Decoding) -> np.ndarray:
        check_samples(math.prod(self.series.shape), self._max_pixels)
        return assembled(self.series, self.groups(decoding))

    def planes(self, groups: Iterator[np.ndarray]) -> Planes:
        """Its `groups`, for the denoiser. A picture is assembled, and a stack must be read in order."""
        series, metadata = self.series, self.file.metadata()
        if series.is_picture and LOOKS not in metadata:
            pixels = assembled(series, groups)
            nodata = self.file.picture(pixels).nodata if series.nodata is None else series.nodata
            return planes_of(pixels, None, self._max_pixels).with_nodata(nodata)
        from patchcodec.files.formats.tiff.looks import alpha_in, stored_look

        grouped = series_for(series.shape, series.axes, np.dtype(series.dtype), self._max_pixels)
        source = Planes(grouped, reader_in_order(groups)).with_nodata(series.nodata)
        return source.with_alpha(alpha_in(stored_look(metadata, self.place)))
