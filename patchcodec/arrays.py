"""`imread`, `imwrite` and `open`: .pca files by their paths."""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from patchcodec import api
from patchcodec.batch.models import ModelCopies, parsed_model_beside
from patchcodec.batch.work import parse_model
from patchcodec.errors import MissingModelError, PatchcodecError
from patchcodec.files import pca
from patchcodec.files.atomic import write_atomic
from patchcodec.files.metadata import Metadata
from patchcodec.format import image
from patchcodec.format.model import Model, check_model
from patchcodec.format.tiling import Box
from patchcodec.indexing import select
from patchcodec.limits import check_samples
from patchcodec.reader import Decoding, StoredFile, open_file
from patchcodec.threads import cached_property, run_jobs

PathLike = str | os.PathLike[str]


def imread(path: PathLike, **options: Any) -> np.ndarray:
    """The array in a .pca file. The options are those of `decode`. A model is looked for beside the file."""
    with Path(path).open("rb") as stream:
        try:
            return api.decode(pca.checked(stream), **options)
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
    check_model(model)
    stream = Path(path).open("rb")  # noqa: SIM115 (the array closes it)
    try:
        file = open_file(pca.checked(stream), max_pixels=max_pixels)
        return LazyArray(stream, file, file.place_of(series), Decoding(model, threads), max_pixels)
    except BaseException:
        stream.close()
        raise


class LazyArray:
    """What `open` returns. Indexing it gives what NumPy would give of the whole array."""

    def __init__(
        self, stream: BinaryIO, file: StoredFile, place: int, decoding: Decoding, max_pixels: int | None
    ) -> None:
        self._path, self._stream, self._file, self._place = Path(stream.name).absolute(), stream, file, place
        self._decoding, self._max_pixels = decoding._replace(will_read_on=True), max_pixels
        self._series = file.series[place]
        self.shape = self._series.shape
        self.axes = self._series.axes
        self.dtype = np.dtype(self._series.dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.series_count = len(file.series)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of a part that decodes by itself. Dask cuts the array along multiples of it."""
        series = self._series
        chunks, planes = [min(series.tile_size, length) for length in self.shape], series.group
        for axis in reversed(series.plane_axes):
            chunks[axis] = min(planes, self.shape[axis])
            planes //= chunks[axis]
        return tuple(chunks)

    @cached_property
    def info(self) -> image.Info:
        """What `patchcodec.info` says of the file. That checks every checksum, so it reads it all once."""
        with self._path.open("rb") as stream:
            return api.info(stream)

    @cached_property
    def metadata(self) -> Metadata:
        """As in `info`, but from the header alone."""
        return self._file.metadata()

    def __getitem__(self, key: Any) -> Any:
        if self._stream.closed:
            raise PatchcodecError(f"{self._path} has been closed")
        wanted, rest = select(key, self.shape)
        series = self._series
        rows, columns = (wanted[self.axes.index(letter)] for letter in "YX")
        others = [wanted[axis] for axis in series.plane_axes]
        lengths = [self.shape[axis] for axis in series.plane_axes]
        planes = np.ravel(np.ravel_multi_index(np.ix_(*others), lengths) if others else 0)
        check_samples(len(planes) * len(rows) * len(columns), self._max_pixels)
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

        run_jobs(read, blocks, self._decoding.threads)
        found = found.reshape(*map(len, others), len(rows), len(columns))
        return np.moveaxis(found, (-2, -1), (self.axes.index("Y"), self.axes.index("X")))[rest]

    def _read(self, planes: range, box: Box, is_alone: bool) -> np.ndarray:
        decoding = self._decoding if is_alone else self._decoding._replace(threads=1)
        try:
            return self._file.read(self._place, planes, box, decoding)
        except MissingModelError as missing:
            model = parsed_model_beside(self._path, missing)
            self._decoding = self._decoding._replace(model=model)
            return self._file.read(self._place, planes, box, decoding._replace(model=model))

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
        model, threads, *_ = self._decoding
        return _reopened, (self._path, self._place, model and model.to_bytes(), threads, self._max_pixels)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        """Dask takes arrays with one token for the same, so a file that was written again needs another."""
        status = self._path.stat()
        return str(self._path), self._place, status.st_ino, status.st_mtime_ns, status.st_size

    def close(self) -> None:
        self._stream.close()

    def __del__(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _reopened(
    path: Path, place: int, model: bytes | None, threads: int | None, max_pixels: int | None
) -> LazyArray:
    return open(
        path, place, model=parse_model(model) if model else None, threads=threads, max_pixels=max_pixels
    )


def _runs(places: np.ndarray, size: int) -> Iterator[slice]:
    """The stretches of rising `places` that each lie in one block of this `size`."""
    starts = np.flatnonzero(np.diff(places // size, prepend=-1)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*starts, len(places)]))
