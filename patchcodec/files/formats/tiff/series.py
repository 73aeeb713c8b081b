"""Reading every series of a TIFF stack, a few planes at a time."""

import functools
import itertools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC, TIFF

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files.formats import reading
from patchcodec.files.formats.tiff import palettes, stored
from patchcodec.files.formats.tiff.looks import alpha_in, look_of
from patchcodec.files.formats.tiff.pages import CUT_SHORT, check_last_page, every_page, is_reduced
from patchcodec.files.metadata import exif
from patchcodec.format.series import Series
from patchcodec.format.tiff.template import Extent
from patchcodec.planes import Planes, reader_of, series_for


class Page(NamedTuple):
    """What is remembered of each page, since a long stack's own would take much memory."""

    offset: int
    kind: int  # equal for pages whose samples have one layout and one meaning
    is_reduced: bool
    orientation: int
    strips: list[Extent]  # those that lie in a row are joined


class Run(NamedTuple):
    """Pages that make one array."""

    shape: tuple[int, ...]
    axes: str
    pages: list[Page]
    first: Any  # tifffile's page

    def spans(self) -> list[Extent] | None:
        """Where the samples lie in the file, if they are there as they would be in memory."""
        if not self.first.is_final or any(len(page.strips) != 1 for page in self.pages):
            return None
        if any(page.strips[0][1] < self.first.nbytes for page in self.pages):
            return None
        # ImageJ and others store a large stack as one page, with the other planes after it.
        length = math.prod(self.shape) * self.first.dtype.itemsize // len(self.pages)
        return [(page.strips[0][0], length) for page in self.pages]


def noted(page: Any) -> Page:
    strips: list[Extent] = []
    for at, length in zip(page.dataoffsets, page.databytecounts, strict=False):
        if strips and sum(strips[-1]) == at:
            strips[-1] = strips[-1][0], strips[-1][1] + length
        elif at and length:
            strips.append((int(at), int(length)))
    look = look_of(page) | {"resolution": None, "resolutionunit": None}
    kind = page.hash, repr(sorted(look.items())), page.is_mask, page.tags.valueof(exif.NODATA)
    turn = page.tags.valueof(exif.ORIENTATION)
    return Page(page.offset, hash(kind), is_reduced(page), int(turn) if turn in range(2, 9) else 1, strips)


def page_at(file: Any, offset: int) -> Any:
    file.filehandle.seek(offset)
    return type(file.pages.first)(file, index=0)


def _is_sound(run: Run) -> bool:
    """A description may state a shape that was only planned, or leave out that pages differ."""
    if not re.fullmatch("[A-Z]+", run.axes) or not run.axes.count("Y") == run.axes.count("X") == 1:
        return False
    is_whole = run.first.size * len(run.pages) == math.prod(run.shape)
    return len({page.kind for page in run.pages}) == 1 and (
        is_whole or (len(run.pages) == 1 and bool(run.spans()))
    )


def _stated_runs(file: Any, pages: dict[int, Page]) -> list[Run] | None:
    """The series as the file describes them, if they hold each full page once."""
    try:
        described = list(file.series)
    except (RuntimeError, LookupError, ValueError):  # the pages are sound, but not as they are described
        return None
    runs = []
    for one in described:
        own = [pages.get(page.offset) if page else None for page in one.pages]
        if one.kind == "generic" or not own or not all(own):
            return None
        found = [page for page in own if page]
        runs.append(Run(tuple(one.shape), one.axes, found, page_at(file, found[0].offset)))
    offsets = [page.offset for run in runs for page in run.pages]
    full = {offset for offset, page in pages.items() if not page.is_reduced}
    return (
        runs
        if all(map(_is_sound, runs)) and len(set(offsets)) == len(offsets) and full <= set(offsets)
        else None
    )


def _runs_of_pages(file: Any, pages: dict[int, Page]) -> list[Run]:
    """Neighbours of one kind, whatever the description says of them."""
    runs = []
    full = [page for page in pages.values() if not page.is_reduced] or pages.values()
    for _, alike in itertools.groupby(full, lambda page: page.kind):
        own = list(alike)
        first = page_at(file, own[0].offset)
        shape, axes = (
            ((len(own), *first.shape), f"I{first.axes}") if len(own) > 1 else (first.shape, first.axes)
        )
        runs.append(Run(shape, axes, own, first))
    return runs


def runs_in(file: Any) -> tuple[list[Run], list[Page]]:
    """The arrays that the file holds, and all its pages. Smaller copies belong to no array."""
    check_last_page(file)
    pages = {page.offset: noted(page) for page in every_page(file.pages)}
    runs = _stated_runs(file, pages) or _runs_of_pages(file, pages)
    stated = (file.imagej_metadata or {}).get("images", 1)
    if (
        isinstance(stated, int)
        and stated > 1 == len(pages)
        and runs[0].first.size == math.prod(runs[0].shape)
    ):
        raise DamagedError(CUT_SHORT)
    return runs, list(pages.values())


def _flat_reader(file: Any, run: Run, spans: list[Extent] | None) -> Callable[[int, int], np.ndarray]:
    """A function that gives the run's samples from one place to another, in C order."""
    dtype, size = run.first.dtype, math.prod(run.shape) // len(run.pages)

    @functools.lru_cache(1)
    def decoded(number: int) -> np.ndarray:
        return stored.decoded(page_at(file, run.pages[number].offset)).reshape(size)

    def read(start: int, stop: int) -> np.ndarray:
        samples = np.empty(stop - start, dtype)
        for number in range(start // size, (stop - 1) // size + 1):
            first, end = max(start, number * size), min(stop, (number + 1) * size)
            if spans:
                file.filehandle.seek(spans[number][0] + (first - number * size) * dtype.itemsize)
                part = np.frombuffer(
                    file.filehandle.read((end - first) * dtype.itemsize), dtype.newbyteorder(file.byteorder)
                )
            else:
                part = decoded(number)[first - number * size : end - number * size]
            samples[first - start : end - start] = part
        if stop % size == 0:
            decoded.cache_clear()
        return samples

    return read


def _plane_reader(series: Series, flat: Callable[[int, int], np.ndarray]) -> Callable[[range], np.ndarray]:
    inner = series.inner()
    size = math.prod(inner.shape)

    def read(planes: range) -> np.ndarray:
        first, end = planes.start // inner.planes, -(-planes.stop // inner.planes)
        with reading("TIFF"):
            samples = flat(first * size, end * size).reshape(-1, *inner.shape)
        if inner.axes == "YX":
            return samples
        skipped = first * inner.planes
        return reader_of(samples, "I" + inner.axes)(range(planes.start - skipped, planes.stop - skipped))

    return read


def planes_in(file: Any, run: Run, max_pixels: int | None) -> Planes:
    page, spans = run.first, run.spans()
    if page.dtype is None or (page.is_subsampled and page.compression not in stored.JPEG):
        raise PatchcodecError(
            "a TIFF stack with samples of this kind, or with subsampled colour, is not supported"
        )
    if page.compression not in TIFF.DECOMPRESSORS:
        stored.decoded(page)  # it names the compression
    series = series_for(run.shape, run.axes, page.dtype, max_pixels)
    extents = spans or (strip for one in run.pages for strip in one.strips)
    if any(at + size > file.filehandle.size for at, size in extents):
        raise DamagedError(CUT_SHORT)
    has_palette = page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None
    source = Planes(
        series,
        _plane_reader(series, _flat_reader(file, run, spans)),
        data_sign="it is a stack",
        has_palette_of_names=has_palette and not palettes.is_gradient(page.colormap),
    )
    nodata = exif.parsed_nodata(page.tags.valueof(exif.NODATA, ""))
    return source.with_nodata(nodata).with_alpha(alpha_in(look_of(page)))
