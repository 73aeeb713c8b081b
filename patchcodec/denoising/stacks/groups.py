"""Going through a stack by groups of planes and by tiles, in memory that does not grow with its length."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from patchcodec.analysis.group import Group, Piece
from patchcodec.analysis.labels import is_labels
from patchcodec.denoising import samples
from patchcodec.denoising.faults.repair import repaired
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.settings import Settings
from patchcodec.denoising.stacks.pieces import clean_alone, clean_together
from patchcodec.planes import Planes, assembled, planes_of
from patchcodec.threads import one_blas_thread

MARGIN = 24  # around a tile, so that its edge does not show
LEAST_AREA = 64  # pixels; a smaller plane shows nothing that would tell it from noise
OVERLAP = 0.25  # of a group: so much of the next one is denoised with it, and fades into that


class _Cleaner:
    """Gives each group denoised. Asked in order, it denoises each once."""

    def __init__(self, source: Planes, settings: Settings) -> None:
        self.settings, self.repairs = settings._replace(progress=None, repair=False), bool(settings.repair)
        self.source, self.series, self.progress = source, source.series, settings.progress
        self.overlap = int(OVERLAP * self.series.group) // source.run * source.run
        # Where the last group ended, and by tile what it made of the planes after that.
        self.tails: tuple[int, dict[int, np.ndarray]] = (0, {})

    def read(self, planes: range) -> np.ndarray:
        if self.tails[0] != planes.start:
            self.tails = (planes.start, {})
            if planes.start:
                self._clean(self.series.planes_of(planes.start // self.series.group - 1))
        return self._clean(planes)

    def _clean(self, planes: range) -> np.ndarray:
        series, settings, count = self.series, self.settings, len(planes)
        with_overlap = range(planes.start, min(planes.stop + self.overlap, series.planes))
        group = Group(self.source, with_overlap, unsigned_markers=not self.repairs)
        samples.check_type(group.samples)
        noisy = np.flatnonzero([self._may_be_noisy(group, plane) for plane in range(len(group.samples))])
        if self.repairs:
            _repair(group, noisy, settings.strength)
        tiles = list(
            itertools.product(*(_spans(side, series.tile_size) for side in (series.height, series.width)))
        )
        before = self.tails[1] if self.tails[0] == planes.start else {}
        result, tails, alone = np.empty_like(group.samples[:count]), {}, []
        with one_blas_thread():
            for number, spans in enumerate(tiles):
                core, outer, inner = zip(*spans, strict=True)
                cleaner = (
                    None if settings.components else clean_together(Piece(group, *outer), noisy, settings)
                )
                if cleaner is None:
                    alone.append((core, outer, inner))
                    continue
                result[:, *core], tails[number] = cleaner[:count, *inner], cleaner[count:, *inner].copy()
                if number in before:
                    _fade(before[number], result[:, *core], self.source)
                self._report(planes.start + count * len(tails) // len(tiles))
            whole = (np.s_[:, :],) * 3
            for core, outer, inner in alone if tails else [whole]:
                result[:, *core] = clean_alone(Piece(group, *outer), noisy[noisy < count], settings)[
                    :count, *inner
                ]
        self.tails = planes.stop, tails
        self._report(planes.stop)
        return result

    def _may_be_noisy(self, group: Group, plane: int) -> bool:
        if not group.ranges[plane]:
            return False
        return (
            self.settings.sigma is not None or self.source.colours > 1 or not is_labels(*group.plane(plane))
        )

    def _report(self, planes: int) -> None:
        if self.progress:
            self.progress(planes, self.series.planes)


def _repair(group: Group, planes: np.ndarray, strength: float) -> None:
    """In place. The planes of a colour picture are judged together."""
    for picture in np.unique(planes // group.source.colours):
        own = planes[planes // group.source.colours == picture]
        given = [group.plane(plane) for plane in own]
        layers = [
            Layer.of(plane[..., None], hidden if hidden is None else hidden[..., None])
            for plane, hidden in given
        ]
        group.samples[own] = [layer.colours[..., 0] for layer in repaired(layers, strength)]


def _spans(length: int, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Equal stretches of at most `size`: each alone, with its margins, and as a part of the latter."""
    for start, stop in itertools.pairwise(np.linspace(0, length, math.ceil(length / size) + 1).astype(int)):
        first = max(start - MARGIN, 0)
        yield slice(start, stop), slice(first, stop + MARGIN), slice(start - first, stop - first)


def _fade(earlier: np.ndarray, planes: np.ndarray, source: Planes) -> None:
    """Blend the first `planes` with their `earlier` results, in place, and less and less."""
    steps = len(earlier) // source.run + 1
    for number, (old, new) in enumerate(zip(earlier, planes, strict=False)):
        is_free = (old != new) & np.isfinite(new)
        share = 1 - (number // source.run + 1) / steps
        ends = np.where(is_free, old, 0), np.where(is_free, new, 0)
        blend = samples.rounded(
            (share * ends[0].astype(float) + (1 - share) * ends[1].astype(float))[..., None], new.dtype
        )[..., 0]
        if source.nodata is not None:  # a sample must not turn into a hole
            is_free &= blend != np.float64(source.nodata)
        np.copyto(new, blend, where=is_free)


def cleaned(source: Planes, settings: Settings) -> Planes:
    """The same planes, denoised as they are read. They must be read by groups."""
    series = source.series
    is_tiny = series.height * series.width < LEAST_AREA
    if not settings.strength or settings.sigma == 0 or source.has_names or is_tiny:
        return source
    return source._replace(read=_Cleaner(source, settings).read, pixels=None)


def denoise_stack(
    pixels: np.ndarray,
    axes: str,
    settings: Settings,
    nodata: float | None,
    valid: np.ndarray | None,
    max_pixels: int | None,
) -> np.ndarray:
    source = cleaned(planes_of(pixels, axes, max_pixels).with_nodata(nodata).with_valid(valid), settings)
    return assembled(source.series, source.groups()).astype(pixels.dtype, copy=False)
