"""Writes a stack, a group of planes at a time, to meet what was asked for."""

import dataclasses
import functools
import io
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from patchcodec.codec.container import stack as container
from patchcodec.codec.container.chunks import seal
from patchcodec.codec.container.metadata import pack_metadata
from patchcodec.codec.encoder.images import Encoded
from patchcodec.codec.encoder.options import Options
from patchcodec.codec.encoder.stacks import aims
from patchcodec.codec.encoder.stacks.draft import Coded, Tools
from patchcodec.codec.encoder.stacks.scales import ERROR_PER_STEP
from patchcodec.codec.encoder.targets import FILL
from patchcodec.errors import PatchcodecError
from patchcodec.stacks.group import Group, Piece
from patchcodec.stacks.planes import BLOCK_SAMPLES, Planes, planes_of
from patchcodec.threads import one_blas_thread, run_jobs, thread_count

SURPLUS = 0.03  # dB above the PSNR asked for
# A step is looked for in octaves of the peak, between these.
_FINEST, _FIRST_FOR_SIZE, _COARSEST = -64.0, -7.0, 6.0
_SLOPE_OF_PSNR, _SLOPE_OF_SIZE = -4.5, 0.9  # for an octave, about: in dB, and in the logarithm of the room
_ATTEMPTS, _CLOSED = 40, 0.004


class Reached(NamedTuple):
    psnr: float  # of the worst series, with its range as the peak
    worst_error: float


class _Outcome(NamedTuple):
    """How a series came out."""

    lengths: list[int]
    squared_error: float
    worst_error: float


def _search(room: Callable[[float], float], start: float, slope: float, enough: float) -> float:
    """The least `room` that is not negative, or else the nearest. Its last call is the one that gave that.

    It changes by about `slope` an octave. Secant steps narrow a bracket around its zero.
    """
    low, high, octave, rate = _FINEST, _COARSEST, start, slope
    tried: dict[float, float] = {}
    for attempt in range(_ATTEMPTS):
        last, left = octave, room(octave)
        if tried and math.isfinite(
            change := (left - tried[before := next(reversed(tried))]) / (octave - before)
        ):
            rate = slope * min(max(change / slope, 0.1), 10)
        tried[octave] = left
        low, high = (octave, high) if (left < 0) == (slope > 0) else (low, octave)
        if 0 <= left <= enough or high - low < _CLOSED:
            break
        octave -= np.clip((left - enough / 2) / rate, -3 - attempt, 3 + attempt)
        if not low < octave < high or (attempt > 5 and attempt % 2):
            octave = (low + high) / 2
    best = min(tried, key=lambda octave: (tried[octave] < 0, abs(tried[octave])))
    return left if best == last else room(best)


class _Writer:
    def __init__(self, sources: Sequence[Planes], options: Options, out: BinaryIO) -> None:
        self.sources, self.options, self.out = sources, options, out
        self.outcomes: dict[int, _Outcome] = {}
        self.start = 0  # of the first block
        self.extent = functools.cache(self._extent)
        self._held: dict[tuple[int, int, bool], Group] = {}

    def group(self, place: int, number: int, is_exact: bool = False) -> Group:
        """The last group is kept, so that a small stack is looked over once."""
        if (key := (place, number, is_exact)) not in self._held:
            self._held.clear()
            source = self.sources[place]
            self._held[key] = Group(source, source.series.planes_of(number), is_exact)
        return self._held[key]

    def _extent(self, place: int) -> tuple[int, float]:
        """How many of a series' samples are picture, and its peak."""
        count, ends = 0, list[float]()
        for number in range(self.sources[place].series.groups):
            count += self.group(place, number).shown
            ends += self.group(place, number).range or ()
        span = max(ends, default=0) - min(ends, default=0)
        return count, self.sources[place].white or min(span, sys.float_info.max / 2**_COARSEST) or 1

    def psnr(self, place: int) -> float:
        if not (error := self.outcomes[place].squared_error):
            return math.inf
        count, peak = self.extent(place)
        return 20 * math.log10(peak) - 10 * math.log10(error / max(count, 1))

    def _aim(self, place: int, number: int, octave: float | None) -> tuple[Group, aims.Aim]:
        source, options = self.sources[place], self.options
        if source.is_exact or source.series.dtype == "bool" or options.max_error == 0 or octave == -math.inf:
            return self.group(place, number, is_exact=True), aims.bounded(0)
        step = None if octave is None else self.extent(place)[1] * 2 ** float(octave)
        group = self.group(place, number)
        if step is not None:
            return group, aims.at_step(group, step)
        if options.max_error is not None:
            return group, aims.bounded(float(options.max_error))
        return group, aims.by_default(group) if options.quality is None else aims.at_quality(
            group, options.quality
        )

    def _blocks(self, place: int, number: int, octave: float | None) -> list[Coded]:
        """A group's blocks. Small ones are coded side by side, and a large one's layers are."""
        series, progress = self.sources[place].series, self.options.progress
        sizes = [other.series.planes for other in self.sources]
        group, aim = self._aim(place, number, octave)
        threads, block = (
            thread_count(self.options.threads),
            group.samples[:, : series.tile_size, : series.tile_size],
        )
        abreast = min(threads, series.tiles, max(BLOCK_SAMPLES // block.size, 1))
        tools, before = (
            Tools(dataclasses.replace(self.options, threads=threads // abreast)),
            sum(sizes[:place]),
        )

        def tick(done: int, of: int) -> None:
            if progress:
                progress(before + group.planes.start + len(group.planes) * done // of, sum(sizes))

        boxes = [container.tile_box(series, tile) for tile in range(series.tiles)]
        return run_jobs(lambda box: aim(Piece(group, *box.slices), tools), boxes, abreast, tick)

    def write_series(self, place: int, octave: float | None = None) -> None:
        """Write a series after those before it, in place of any earlier attempt."""
        earlier = [length for before in range(place) for length in self.outcomes[before].lengths]
        self.out.truncate(self.out.seek(self.start + sum(earlier)))
        lengths, squares, worst = list[int](), 0.0, 0.0
        for number in range(self.sources[place].series.groups):
            for coded in self._blocks(place, number, octave):
                lengths.append(self.out.write(seal(coded.data, len(earlier) + len(lengths))))
                squares, worst = squares + coded.squared_error, max(worst, coded.worst_error)
        self.outcomes[place] = _Outcome(lengths, squares, worst)

    def write_all(self, octave: float | None = None) -> int:
        for place in range(len(self.sources)):
            self.write_series(place, octave)
        return self.out.tell()

    def reach_psnr(self, place: int, psnr: float) -> None:
        def surplus(octave: float) -> float:
            self.write_series(place, octave)
            return self.psnr(place) - psnr

        start = max(-psnr / 20 * math.log2(10) - math.log2(ERROR_PER_STEP), _FINEST + 1)
        if _search(surplus, start, _SLOPE_OF_PSNR, SURPLUS) < 0:
            self.write_series(place, -math.inf)

    def fit_size(self, size: int) -> None:
        def room(octave: float) -> float:
            left = math.log(size / self.write_all(octave))
            return 0 if left > 0 and not any(one.worst_error for one in self.outcomes.values()) else left

        if _search(room, _FIRST_FOR_SIZE, _SLOPE_OF_SIZE, -math.log(FILL)) < 0:
            raise PatchcodecError(
                f"this stack does not fit in {size} bytes: the least it takes is {self.out.tell()}"
            )

    def write(self, header: container.Header) -> Reached:
        options, places = self.options, range(len(self.sources))
        self.start = self.out.write(container.head_bytes(header, [0] * header.first_blocks()[-1]))
        if options.size is not None:
            self.fit_size(int(options.size))
        elif options.psnr is not None:
            for place in places:
                self.reach_psnr(place, float(options.psnr))
        else:
            self.write_all()
        worst = max(outcome.worst_error for outcome in self.outcomes.values())
        bound = 0.0 if not worst else math.inf if options.max_error is None else float(options.max_error)
        lengths = [length for place in places for length in self.outcomes[place].lengths]
        self.out.seek(0)
        self.out.write(container.head_bytes(header._replace(max_error=bound), lengths))
        self.out.seek(0, io.SEEK_END)
        return Reached(min(map(self.psnr, places)), worst)


def write_stack(
    sources: Sequence[Planes],
    options: Options,
    metadata: Mapping[str, bytes] | None,
    out: BinaryIO,
) -> Reached:
    """Write a file into the empty stream `out`."""
    if options.components:
        raise PatchcodecError("components is for pictures of 8 or 16 bits, not for stacks")
    model = options.model
    header = container.Header(
        tuple(source.series for source in sources),
        model_id=model.id if model else "",
        model=model.to_bytes(decoder_only=True) if model and options.embed_model else b"",
        metadata=pack_metadata(metadata),
        chunks=options.chunks,
    )
    with one_blas_thread():  # or the bytes would depend on the number of cores
        return _Writer(sources, options, out).write(header)


def encode_stack(
    pixels: np.ndarray,
    axes: str | None,
    options: Options,
    metadata: Mapping[str, bytes] | None = None,
    max_pixels: int | None = None,
) -> Encoded:
    """Without `axes` the array is a picture, whose alpha stays exact."""
    source = planes_of(pixels, axes, max_pixels).with_nodata(options.nodata)._replace(white=options.white)
    source = source.with_valid(options.valid)
    if axes is None and source.series.planes in (2, 4):
        source = source.with_alpha(source.series.planes)
    out = io.BytesIO()
    reached = write_stack([source], options, metadata, out)
    return Encoded(out.getvalue(), *reached)
