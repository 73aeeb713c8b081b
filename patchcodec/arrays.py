"""`imread`, `imwrite` and `open`: .pca files by their paths."""

import functools
import hashlib
import itertools
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import cachetools
import numpy as np

from patchcodec import api
from patchcodec.batch.models import ModelCopies, parsed_model_beside
from patchcodec.batch.work import parse_model
from patchcodec.codec import reading, stack_reading
from patchcodec.codec.container import image, stack
from patchcodec.codec.container.block import Layer
from patchcodec.codec.container.chunks import KEPT
from patchcodec.codec.container.image import Box
from patchcodec.codec.container.metadata import unpack_metadata
from patchcodec.codec.container.model import Model
from patchcodec.codec.frozen.block import load_layer
from patchcodec.errors import MissingModelError, PatchcodecError
from patchcodec.files import pca
from patchcodec.files.atomic import write_atomic
from patchcodec.files.metadata import Metadata
from patchcodec.stacks.selection import select
from patchcodec.stacks.series import Series
from patchcodec.threads import run_jobs

PathLike = str | os.PathLike[str]
RECENT_LAYER_BYTES = 2**28  # for all arrays together: a group of 32 planes of 2048x2048
_LEAST_ENTRY_BYTES = 2**14  # so that tiny layers are not kept without number


def imread(path: PathLike, **options: Any) -> np.ndarray:
    """The array in a .pca file. The options are those of `decode`. A model is looked for beside the file."""
    with Path(path).open("rb") as stream:
        pca.head_of(stream)  # names a file of another kind
        try:
            return api.decode(stream, **options)
        except MissingModelError as missing:
            return api.decode(stream, **options | {"model": parsed_model_beside(Path(path), missing)})


def imwrite(path: PathLike, pixels: np.ndarray, **options: Any) -> None:
    """Write an array as a .pca file, which appears whole or not at all. The options are those of `encode`.

    A `model` that is not embedded is put beside the file.
    """
    data = api.encode(pixels, **options)
    if options.get("model") is not None and not options.get("embed_model"):
        ModelCopies(options["model"].to_bytes()).supply(Path(path).parent)
    write_atomic(path, data)


def open(
    path: PathLike,
    series: int | None = None,
    *,
    model: Model | None = None,
    threads: int | None = None,
    max_pixels: int | None = None,
) -> "LazyArray":
    """A .pca file as an array that reads and decodes only what is sliced. The options are `decode`'s."""
    reading.check_model(model)
    stream = Path(path).open("rb")  # noqa: SIM115 (the array closes it)
    try:
        head = pca.head_of(stream)
        if pca.is_stack(head):
            file = pca.open_stack(stream, False, max_pixels)
            source: _Source = _Stack(file, stack_reading.chosen_series(file, series))
        elif series:
            raise PatchcodecError("series chooses from a stack, and this file holds one picture")
        else:
            source = _Kept(pca.contents(stream)) if KEPT in head.chunks else _Image(image.File(stream))
    except BaseException:
        stream.close()
        raise
    options = {"model": model, "threads": threads, "max_pixels": max_pixels}
    return LazyArray(Path(path).absolute(), series, stream, source, options)


class _Image:
    def __init__(self, file: image.File) -> None:
        header = file.header
        channels = (header.channels,) * (header.channels > 1 or header.channel_axis)
        shape = header.height, header.width, *channels
        self.series = Series(
            shape, "YXS"[: len(shape)], f"uint{header.depth}", header.channels, header.tile_size
        )
        self.file, self.count = file, 1

    def metadata(self) -> Metadata:
        return unpack_metadata(self.file.header.metadata)

    def read(self, planes: range, box: Box, **options: Any) -> np.ndarray:
        pixels = np.atleast_3d(reading.decode(self.file, region=box, **options))
        return np.moveaxis(pixels, 2, 0)[planes.start : planes.stop]


class _Kept:
    """A source that was kept as it is has no tiles. It is decoded once, when it is first needed."""

    def __init__(self, data: bytes) -> None:
        self._info = info = api.info(data)
        shape = (info.height, info.width, info.channels)[: 2 + (info.channels > 1)]
        self.series = Series(shape, "YXS"[: len(shape)], f"uint{info.depth}", info.channels, max(shape))
        self._data, self._lock, self.count = data, threading.Lock(), 1
        self._planes: np.ndarray | None = None

    def metadata(self) -> Metadata:
        return self._info.metadata

    def read(self, planes: range, box: Box, **options: Any) -> np.ndarray:
        with self._lock:
            if self._planes is None:
                self._planes = np.moveaxis(np.atleast_3d(api.decode(self._data, **options)), 2, 0)
        return self._planes[planes.start : planes.stop, *box.slices]


@cachetools.cached(
    cachetools.LRUCache(RECENT_LAYER_BYTES, lambda samples: max(samples.nbytes, _LEAST_ENTRY_BYTES)),
    key=lambda layer, shape, part, *_: (hashlib.sha256(layer.data).digest(), len(layer.terms), shape, part),
    lock=threading.Lock(),
)
def _recent_layer(*given: Any) -> np.ndarray:
    return np.array(load_layer(*given))  # a view would keep more alive than is counted


def _load_for_later(layer: Layer, *rest: Any) -> np.ndarray:
    """Someone who asks for one plane will ask for the next, so a layer that serves several is kept."""
    is_shared = len(layer.terms) > 1 or len(layer.terms[0].weights) > 1
    return (_recent_layer if is_shared else load_layer)(layer, *rest)


class _Stack:
    def __init__(self, file: stack.File, place: int) -> None:
        self.file, self.place = file, place
        self.series, self.count = file.header.series[place], len(file.header.series)

    def metadata(self) -> Metadata:
        return unpack_metadata(self.file.header.metadata)

    def read(
        self, planes: range, box: Box, model: Any, threads: int | None, max_pixels: int | None
    ) -> np.ndarray:
        group = self.series.planes_of(planes.start // self.series.group)
        load = load_layer if planes == group else _load_for_later
        part = stack_reading.Part(
            self.file, self.place, region=box, max_pixels=max_pixels, planes=planes, load=load
        )
        return next(part.groups(model, threads, None))


_Source = _Image | _Kept | _Stack


class LazyArray:
    """What `open` returns. Indexing it gives what NumPy would give of the whole array."""

    def __init__(
        self,
        path: Path,
        series: int | None,
        stream: BinaryIO,
        source: _Source,
        options: dict[str, Any],
    ) -> None:
        self._path, self._series, self._stream, self._source = path, series, stream, source
        self._options = options
        self.shape, self.axes = source.series.shape, source.series.axes
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.dtype = np.dtype(source.series.dtype)
        self.series_count = source.count

    @classmethod
    def of_stack(cls, file: stack.File, place: int, stream: BinaryIO) -> Self:
        """One series of a stack that is open already, in whatever format."""
        options = dict.fromkeys(("model", "threads", "max_pixels"))
        return cls(Path(stream.name), place, stream, _Stack(file, place), options)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of a part that decodes by itself. Dask cuts the array along multiples of it."""
        series = self._source.series
        chunks, planes = [min(series.tile_size, length) for length in self.shape], series.group
        for axis in reversed(series.plane_axes):
            chunks[axis] = min(planes, self.shape[axis])
            planes //= chunks[axis]
        return tuple(chunks)

    @functools.cached_property
    def info(self) -> image.Info:
        """What `patchcodec.info` says of the file. That checks every checksum, so it reads it all once."""
        with self._path.open("rb") as stream:
            return api.info(stream)

    @functools.cached_property
    def metadata(self) -> Metadata:
        """As in `info`, but from the header alone."""
        return self._source.metadata()

    def __getitem__(self, key: Any) -> Any:
        if self._stream.closed:
            raise PatchcodecError(f"{self._path} has been closed")
        wanted, rest = select(key, self.shape)
        series = self._source.series
        rows, columns = (wanted[self.axes.index(letter)] for letter in "YX")
        others = [wanted[axis] for axis in series.plane_axes]
        lengths = [self.shape[axis] for axis in series.plane_axes]
        planes = np.ravel(np.ravel_multi_index(np.ix_(*others), lengths) if others else 0)
        stack_reading.check_samples(len(planes) * len(rows) * len(columns), self._options["max_pixels"])
        found = np.empty((len(planes), len(rows), len(columns)), self.dtype)
        sizes = series.group, series.tile_size, series.tile_size
        blocks = list(itertools.product(*map(_runs, (planes, rows, columns), sizes)))

        def read(block: tuple[slice, ...]) -> None:
            numbers, ys, xs = planes[block[0]], rows[block[1]], columns[block[2]]
            box = Box(*map(int, (xs[0], ys[0], xs[-1] - xs[0] + 1, ys[-1] - ys[0] + 1)))
            part = self._read(range(numbers[0], numbers[-1] + 1), box, is_alone=len(blocks) == 1)
            if part.shape != found[block].shape:
                part = part[np.ix_(numbers - numbers[0], ys - ys[0], xs - xs[0])]
            found[block] = part

        run_jobs(read, blocks, self._options["threads"])
        found = found.reshape(*map(len, others), len(rows), len(columns))
        return np.moveaxis(found, (-2, -1), (self.axes.index("Y"), self.axes.index("X")))[rest]

    def _read(self, planes: range, box: Box, is_alone: bool) -> np.ndarray:
        threads = {} if is_alone else {"threads": 1}
        try:
            return self._source.read(planes, box, **self._options | threads)
        except MissingModelError as missing:
            self._options["model"] = parsed_model_beside(self._path, missing)
            return self._source.read(planes, box, **self._options | threads)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a .pca file cannot be an array without a copy")
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<patchcodec array {str(self._path)!r}: {self.shape} {self.axes} {self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file for itself."""
        model = self._options["model"]
        options = self._options | {"model": model and model.to_bytes()}
        return _reopened, (self._path, self._series, options)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        """Dask takes arrays with one token for the same, so a file that was written again needs another."""
        status = self._path.stat()
        return str(self._path), self._series, status.st_ino, status.st_mtime_ns, status.st_size

    def close(self) -> None:
        self._stream.close()

    def __del__(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _reopened(path: Path, series: int | None, options: dict[str, Any]) -> LazyArray:
    options["model"] = options["model"] and parse_model(options["model"])
    return open(path, series, **options)


def _runs(places: np.ndarray, size: int) -> Iterator[slice]:
    """The stretches of rising `places` that each lie in one block of this `size`."""
    starts = np.flatnonzero(np.diff(places // size, prepend=-1)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*starts, len(places)]))
