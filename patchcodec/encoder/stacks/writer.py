"""Writes a stack, a group of planes at a time, to meet what was asked for."""

import dataclasses
import functools
import io
import math
import statistics
import sys
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple

from patchcodec.analysis.distortion import Distortion, combined
from patchcodec.analysis.group import Group, Piece
from patchcodec.encoder import rate_control
from patchcodec.encoder.options import Options
from patchcodec.encoder.rate_control import QUALITY_PER_OCTAVE, Bracket
from patchcodec.encoder.report import Report
from patchcodec.encoder.stacks import noise_target, targets
from patchcodec.encoder.stacks.builder import CodedBlock, LayerCoder
from patchcodec.encoder.stacks.quantiser import ERROR_PER_STEP
from patchcodec.errors import PatchcodecError
from patchcodec.format import stack as container
from patchcodec.format.chunks import seal
from patchcodec.format.metadata import pack_metadata
from patchcodec.planes import BLOCK_SAMPLES, Planes
from patchcodec.threads import one_blas_thread, run_jobs, thread_count

# Rate control searches for a fineness: at 0 the step is the peak, and infinity is exact.
_BRACKET = Bracket(*(octaves * QUALITY_PER_OCTAVE for octaves in (-6, 7, 64)))
_HIGHEST_PEAK = sys.float_info.max / 2**7  # so that the coarsest step is a number


class _Written(NamedTuple):
    """How a series came out."""

    fineness: float | None
    lengths: list[int]
    distortion: Distortion


class _Writer:
    def __init__(self, sources: Sequence[Planes], options: Options, out: BinaryIO) -> None:
        self.sources, self.options, self.out = sources, options, out
        self.written: dict[int, _Written] = {}
        self.start = 0  # of the first block
        self.sigmas: list[float] = []
        self.peak = functools.cache(self._peak)
        self._ranges: dict[tuple[int, int], tuple[float, ...]] = {}
        self._held: dict[tuple[int, int, bool], Group] = {}

    def group(self, place: int, number: int, is_exact: bool = False) -> Group:
        """The last group is kept, so that a small stack is looked over once."""
        if (key := (place, number, is_exact)) not in self._held:
            self._held.clear()
            source, kind = self.sources[place], noise_target.NoisyGroup if self.options.noise_error else Group
            self._held[key] = (Group if is_exact else kind)(source, source.series.planes_of(number), is_exact)
            if not is_exact:  # noted now, so that the peak needs no pass of its own
                self._ranges[place, number] = self._held[key].range or ()
        return self._held[key]

    def _peak(self, place: int) -> float:
        for number in range(self.sources[place].series.groups):
            if (place, number) not in self._ranges:
                self.group(place, number)
        ends = [end for (own, _), ends in self._ranges.items() if own == place for end in ends]
        span = max(ends, default=0) - min(ends, default=0)
        return self.sources[place].peak(min(span, _HIGHEST_PEAK))

    def psnr(self, place: int) -> float:
        distortion = self.written[place].distortion
        return distortion.psnr(self.peak(place)) if distortion.worst else math.inf

    def _block_coder(
        self, place: int, number: int, fineness: float | None
    ) -> tuple[Group, targets.BlockCoder]:
        options = self.options
        if self.sources[place].has_names or options.max_error == 0 or fineness == math.inf:
            return self.group(place, number, is_exact=True), targets.bounded(0)
        if fineness is not None:
            step = self.peak(place) * 2 ** (-fineness / QUALITY_PER_OCTAVE)
            return (group := self.group(place, number)), targets.at_step(group, step)
        group = self.group(place, number)
        if options.max_error is not None:
            return group, targets.bounded(float(options.max_error))
        if options.quality is not None:
            return group, targets.at_quality(group, options.quality)
        assert options.noise_error
        noises = noise_target.measure(group, share := float(options.noise_error))
        self.sigmas += [noise.share * statistics.median(noise.levels.sigmas) for noise in noises if noise]
        return group, lambda piece, coder: noise_target.within_noise(piece, noises, share, coder)

    def _blocks(self, place: int, number: int, fineness: float | None) -> list[CodedBlock]:
        """A group's blocks. Small ones are coded side by side, and a large one's layers are."""
        series, progress = self.sources[place].series, self.options.progress
        group, code = self._block_coder(place, number, fineness)
        threads = thread_count(self.options.threads)
        block_samples = group.samples[:, : series.tile_size, : series.tile_size].size
        abreast = min(threads, series.tiles, max(BLOCK_SAMPLES // block_samples, 1))
        coder = LayerCoder(dataclasses.replace(self.options, threads=threads // abreast))
        sizes = [other.series.planes for other in self.sources]

        def tick(done: int, of: int) -> None:
            if progress:
                progress(sum(sizes[:place]) + group.planes.start + len(group.planes) * done // of, sum(sizes))

        boxes = list(map(series.tiling.box, series.tiling.tiles))
        return run_jobs(lambda box: code(Piece(group, *box.slices), coder), boxes, abreast, tick)

    def write_series(self, place: int, fineness: float | None = None) -> _Written:
        """Write a series after those before it, in place of any earlier attempt."""
        earlier = [length for before in range(place) for length in self.written[before].lengths]
        self.out.truncate(self.out.seek(self.start + sum(earlier)))
        lengths, distortions = list[int](), []
        for number in range(self.sources[place].series.groups):
            for block in self._blocks(place, number, fineness):
                lengths.append(self.out.write(seal(block.data, len(earlier) + len(lengths))))
                distortions.append(block.distortion)
        self.written[place] = _Written(fineness, lengths, combined(distortions))
        return self.written[place]

    def write_all(self, fineness: float | None = None) -> _Written:
        parts = [self.write_series(place, fineness) for place in range(len(self.sources))]
        lengths = [length for part in parts for length in part.lengths]
        return _Written(fineness, lengths, combined(part.distortion for part in parts))

    def reach_psnr(self, place: int, psnr: float) -> None:
        octaves = psnr / 20 * math.log2(10) + math.log2(ERROR_PER_STEP)
        bracket = _BRACKET._replace(start=min(octaves * QUALITY_PER_OCTAVE, _BRACKET.high - 1))
        attempt = functools.partial(self.write_series, place)
        best = rate_control.reach_psnr(attempt, lambda _: self.psnr(place), psnr, bracket)
        if best is not self.written[place]:
            attempt(best.fineness if best else math.inf)

    def fit_size(self, size: int) -> None:
        best = rate_control.fit_size(
            self.write_all, lambda _: self.out.tell(), lambda one: not one.distortion.worst, size, _BRACKET
        )
        if not best or best.fineness != self.written[0].fineness:
            self.write_all(best.fineness if best else _BRACKET.low)
        if (least := self.out.tell()) > size:
            raise PatchcodecError(f"this stack does not fit in {size} bytes: the least it takes is {least}")

    def write(self, header: container.Header) -> Report:
        options, places = self.options, range(len(self.sources))
        self.start = self.out.write(container.head_bytes(header, [0] * header.first_blocks()[-1]))
        if options.size is not None:
            self.fit_size(int(options.size))
        elif options.psnr is not None:
            for place in places:
                self.reach_psnr(place, float(options.psnr))
        else:
            self.write_all()
        worst = max(one.distortion.worst for one in self.written.values())
        bound = worst if options.noise_error or not worst else options.max_error
        lengths = [length for place in places for length in self.written[place].lengths]
        self.out.seek(0)
        header = header._replace(max_error=math.inf if bound is None else float(bound))
        self.out.write(container.head_bytes(header, lengths))
        self.out.seek(0, io.SEEK_END)
        noise = float(statistics.median(self.sigmas)) if self.sigmas else None
        return Report(min(map(self.psnr, places)), worst, bound, noise)


def write_stack(
    sources: Sequence[Planes],
    options: Options,
    metadata: Mapping[str, bytes] | None,
    out: BinaryIO,
) -> Report:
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
