"""The ways to read a stack: whole, some planes, a region, smaller, or what is left of it."""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, BinaryIO

import numpy as np

from patchcodec.codec.container.block import unpack_block
from patchcodec.codec.container.chunks import Buffer
from patchcodec.codec.container.image import Box
from patchcodec.codec.container.metadata import pack_metadata
from patchcodec.codec.container.model import Model, embedded_model
from patchcodec.codec.container.stack import File, Gap, Header, head_bytes, tile_box
from patchcodec.codec.frozen.block import load_layer, render
from patchcodec.codec.frozen.decoder import checked_region
from patchcodec.errors import PatchcodecError
from patchcodec.limits import MAX_PIXELS, check_pixels
from patchcodec.stacks.planes import Planes, assembled
from patchcodec.stacks.series import Series
from patchcodec.threads import Progress, run_jobs, thread_count, threads_for_each
from patchcodec.values.fitting import check_fit, fit_within, fitted_size

PLANES_IN_LIMIT = 16  # an array in memory may have the samples of so many planes of the largest size


def _is_place(place: object, length: int) -> bool:
    return isinstance(place, Integral) and not isinstance(place, bool) and -length <= int(place) < length


def check_samples(count: int, max_pixels: int | None) -> None:
    if count > (limit := PLANES_IN_LIMIT * max(MAX_PIXELS if max_pixels is None else max_pixels, 1)):
        raise PatchcodecError(
            f"{count} samples at once are more than the limit of {limit}; "
            "decode a part, or raise the limit with --max-pixels (max_pixels)"
        )


def _blank(series: Series) -> float:
    """What a gap is filled with."""
    if np.dtype(series.dtype).kind == "f":
        return np.nan if series.nodata is None else series.nodata
    levels = np.iinfo(series.dtype.replace("bool", "uint8"))
    return series.nodata if series.nodata is not None and levels.min <= series.nodata < levels.max + 1 else 0


class StandIn(File):
    """Reads as an exact stack file, though its planes are in another format. Damage may lie anywhere."""

    def __init__(self, sources: Sequence[Planes], metadata: Mapping[str, bytes], is_damaged: bool) -> None:
        header = Header(tuple(source.series for source in sources), 0, metadata=pack_metadata(metadata))
        self.head = head_bytes(header, [0] * header.first_blocks()[-1])
        super().__init__(self.head, salvage=True)
        self._sources, self._is_damaged, self._lock = sources, is_damaged, threading.Lock()

    def gaps(self) -> tuple[Gap, ...]:
        return super().gaps() if self._is_damaged else ()

    def read(self, place: int, planes: range, box: Box) -> np.ndarray:
        source = self._sources[place]
        try:
            with self._lock:  # the sources share one stream
                return np.ascontiguousarray(source.read(planes)[:, *box.slices])
        except PatchcodecError:
            if not self._is_damaged:
                raise
        if len(planes) > 1:
            return np.concatenate([self.read(place, range(at, at + 1), box) for at in planes])
        return np.full((1, box.height, box.width), _blank(source.series), source.series.dtype)


def chosen_series(file: File, series: int | None) -> int:
    count = len(file.header.series)
    if not (count == 1 if series is None else _is_place(series, count)):
        raise PatchcodecError(
            f"this file holds {count} series: choose one, 0 to {count - 1}, with --series (series)"
        )
    return int(series or 0) % count


class Part:
    """What is wanted of one series, checked. `shown` describes the array that it makes.

    `planes` may stand in place of an `index`, for those who ask only for `groups`. `load` decodes a layer.
    """

    def __init__(
        self,
        file: File,
        place: int,
        index: Any = None,
        region: Sequence[int] | None = None,
        fit: int | None = None,
        max_pixels: int | None = None,
        planes: range | None = None,
        load: Callable[..., np.ndarray] = load_layer,
    ) -> None:
        check_fit(fit)
        self.file, self.place, self.fit, self._load = file, place, fit, load
        self.series = series = file.header.series[place]
        self.box = checked_region(region, series.width, series.height)
        lengths = [series.shape[axis] for axis in series.plane_axes]
        places = () if index is None else tuple(index) if isinstance(index, tuple | list) else (index,)
        if len(places) > len(lengths) or not all(map(_is_place, places, lengths)):
            raise PatchcodecError(f"index {index!r} does not lie within the leading axes, {tuple(lengths)}")
        first = sum(
            int(at) % lengths[axis] * math.prod(lengths[axis + 1 :]) for axis, at in enumerate(places)
        )
        self.planes = planes or range(first, first + math.prod(lengths[len(places) :]))
        check_pixels(self.box.width, self.box.height, max_pixels)
        check_samples(
            min(series.group, self.planes.stop - self.planes.start) * self.box.width * self.box.height,
            max_pixels,
        )
        sides = dict(zip("YX", fitted_size(self.box.height, self.box.width, fit or 2**31), strict=True))
        kept = [axis for axis in range(len(series.axes)) if axis not in series.plane_axes[: len(places)]]
        self.shown: Series = dataclasses.replace(
            series,
            shape=tuple(sides.get(series.axes[axis], series.shape[axis]) for axis in kept),
            axes="".join(series.axes[axis] for axis in kept),
        )

    def _tiles(self) -> list[int]:
        size, across = self.series.tile_size, -(-self.series.width // self.series.tile_size)
        rows, columns = (range(span.start // size, (span.stop - 1) // size + 1) for span in self.box.slices)
        return [row * across + column for row in rows for column in columns]

    def _group(
        self, number: int, model: Model | None, threads: int | None, tick: Progress | None
    ) -> np.ndarray:
        series, region, own = self.series, self.box, self.series.planes_of(number)
        planes = range(
            max(self.planes.start, own.start) - own.start, min(self.planes.stop, own.stop) - own.start
        )
        if isinstance(self.file, StandIn):
            return self.file.read(self.place, own[planes.start : planes.stop], region)
        samples, tiles = np.empty((len(planes), region.height, region.width), series.dtype), self._tiles()
        # Blocks of few planes are decoded side by side, and the layers of others are.
        abreast = min(threads_for_each(threads, len(own)), len(tiles))

        def decode_tile(tile: int) -> None:
            box = tile_box(series, tile)
            shared = box.overlap(region)
            out = samples[:, *shared.within(region).slices]
            if (data := self.file.block(self.place, number, tile)) is None:
                out[...] = _blank(series)
                return
            block, part = unpack_block(data, len(own), box.width * box.height), shared.within(box)
            threads_each = thread_count(threads) // abreast
            render(block, (box.height, box.width), planes, part, out, model, threads_each, self._load)

        run_jobs(decode_tile, tiles, abreast, tick)
        return samples

    def groups(
        self, model: Model | None, threads: int | None, progress: Progress | None
    ) -> Iterator[np.ndarray]:
        """The planes, a group at a time. `progress` counts planes."""
        model = embedded_model(self.file.header.model) if self.file.header.model else model
        size, total, done = self.series.group, self.planes.stop - self.planes.start, 0

        def tick(tiles: int, of: int) -> None:
            assert progress
            progress(min(done + size * tiles // of, total), total)

        for number in range(self.planes.start // size, (self.planes.stop - 1) // size + 1):
            planes = self._group(number, model, threads, progress and tick)
            if self.fit:
                planes = np.stack([fit_within(plane, self.fit) for plane in planes])
            done += len(planes)
            yield planes
            del planes


def decode(
    data: Buffer | BinaryIO | File,
    model: Model | None = None,
    threads: int | None = None,
    region: Sequence[int] | None = None,
    max_pixels: int | None = None,
    progress: Progress | None = None,
    fit: int | None = None,
    salvage: bool = False,
    index: Any = None,
    series: int | None = None,
) -> tuple[np.ndarray, str]:
    """An array and its axes."""
    file = data if isinstance(data, File) else File(data, salvage)
    part = Part(file, chosen_series(file, series), index, region, fit, max_pixels)
    check_samples(math.prod(part.shown.shape), max_pixels)
    if region is None and index is None:
        file.check_length()
    return assembled(part.shown, part.groups(model, threads, progress)), part.shown.axes
