"""The files that the viewer may show, and their pixels, tile by tile."""

import contextlib
import functools
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import cachetools
import numpy as np
from PIL import Image, ImageOps

from patchcodec import arrays
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds
from patchcodec.files.dataset import read_dataset
from patchcodec.files.find import walk
from patchcodec.files.metadata import Metadata, catalogue
from patchcodec.files.picture import Picture, SeveralPictures, up_to
from patchcodec.files.read import metadata_in
from patchcodec.reader import Decoding, open_file
from patchcodec.reader.kept import SourceStack
from patchcodec.resizing import fit_within

THUMBNAIL_SIDE = 256  # what a file's preview serves
USUAL_TILE, LEAST_TILE = 768, 512
OPEN_FILES, CACHED_TILES = 3, 64


class Library:
    """The page knows files only by their numbers here, so it cannot name any other."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.paths: list[Path] = []
        self.names: list[str] = []
        self._roots = [Path(named).resolve(strict=True) for named in inputs]
        for named in map(Path, inputs):
            top = named.parent if len(inputs) > 1 or not named.is_dir() else named
            # By suffix: to open every file would hold up the first screen.
            for path in filter(_is_shown, walk(named)) if named.is_dir() else [named]:
                self.paths.append(path)
                self.names.append(path.relative_to(top).as_posix())
        self._lock = threading.Lock()
        self._opened = functools.lru_cache(OPEN_FILES)(lambda path, series, _version: Opened(path, series))

    def path(self, number: int) -> Path:
        """It is checked at each use, since a link may have taken its place."""
        real = self.paths[number].resolve()
        if not any(real.is_relative_to(root) for root in self._roots):
            raise PatchcodecError("this link leads outside the paths that the viewer was given")
        if real.exists() and not real.is_file():
            raise PatchcodecError("not a regular file")
        return real

    def opened(self, number: int, series: int = 0) -> "Opened":
        path = self.path(number)
        with self._lock:  # the first tiles are asked for at once
            return self._opened(path, series, path.stat().st_mtime_ns)

    def facts(self, number: int) -> dict[str, Any]:
        with self.path(number).open("rb") as stream:
            return catalogue.facts(_metadata(stream))

    def thumbnail(self, number: int) -> Picture:
        path = self.path(number)
        with path.open("rb") as stream:
            kind = kinds.kind_of_stream(stream)
            if kind == kinds.PCA and not (file := open_file(stream)).is_stack:
                return Picture(arrays.imread(path, fit=THUMBNAIL_SIDE, threads=1), file.metadata())
            if kind == "JPEG" and (small := _draft(stream)):
                return small
        opened = Opened(path, 0)
        return Picture(fit_within(opened.overview(opened.middle), THUMBNAIL_SIDE), opened.metadata)


def _is_shown(path: Path) -> bool:
    is_image = kinds.kind_of_suffix(path.suffix) in (*kinds.READABLE, kinds.PCA)
    return is_image and not path.name.startswith("._")  # macOS keeps a file's attributes under that name


def _metadata(stream: BinaryIO) -> Metadata:
    try:
        return (
            open_file(stream).metadata() if kinds.kind_of_stream(stream) == kinds.PCA else metadata_in(stream)
        )
    except SeveralPictures:
        return {}


def _draft(stream: BinaryIO) -> Picture | None:
    """Pillow decodes a JPEG at an eighth of its size. What it cannot, our own reader reads or explains."""
    try:
        with Image.open(stream, formats=["JPEG"]) as image:
            image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), reducing_gap=1)
            if image.mode in ("L", "RGB"):
                profile = image.info.get("icc_profile") or b""
                return Picture(np.asarray(ImageOps.exif_transpose(image)), {"icc": profile})
    except Exception:  # Pillow has many, for a bad file
        pass
    return None


class Opened:
    """One series of a file, as grey or RGB planes in tiles. Each level has half the last one's size."""

    def __init__(self, path: Path, series: int) -> None:
        self.array: np.ndarray | arrays.LazyArray
        kind = kinds.kind_of_file(path)
        opened = arrays.open(path, series) if kind == kinds.PCA else _source(path, series)
        self.picture = opened if isinstance(opened, Picture) else None
        if isinstance(opened, Picture):
            self.array, self.metadata, self.series_count = opened.pixels, opened.metadata, 1
            self.axes, self.tile_size = "YXS"[: self.array.ndim], USUAL_TILE
        else:
            self.array = lazy = opened
            self.axes, self.metadata, self.series_count = lazy.axes, lazy.metadata, lazy.series_count
            own = max(lazy.chunks[self.axes.index(letter)] for letter in "YX")
            self.tile_size = own * -(-LEAST_TILE // own) if own <= 2 * USUAL_TILE else USUAL_TILE
        self.height, self.width = (self.array.shape[self.axes.index(letter)] for letter in "YX")
        lengths = dict(zip(self.axes, self.array.shape, strict=True))
        is_colour = lengths.get("S") in (3, 4) or (self.axes == "YXS" and lengths["S"] <= 4)
        shown = "YXS" if is_colour else "YX"
        self.sliders = [axis for axis, letter in enumerate(self.axes) if letter not in shown]
        self.levels = (-(-max(self.height, self.width) // self.tile_size) - 1).bit_length() + 1
        self._tiles = cachetools.LRUCache[Any, np.ndarray](CACHED_TILES)
        self._lock = threading.Lock()

    @property
    def middle(self) -> tuple[int, ...]:
        """The plane to show first: half way down and along a spectrum, and otherwise at the start."""
        shape = self.array.shape
        is_deep = [
            self.axes[axis] == "Z" or (self.axes[axis] == "C" and shape[axis] > 8) for axis in self.sliders
        ]
        return tuple(shape[axis] // 2 * deep for axis, deep in zip(self.sliders, is_deep, strict=True))

    def part(
        self, index: tuple[int, ...], rows: slice = slice(None), columns: slice = slice(None)
    ) -> np.ndarray:
        """As (row, column, channel)."""
        key: list[Any] = [{"Y": rows, "X": columns}.get(letter, slice(None)) for letter in self.axes]
        for axis, place in zip(self.sliders, index, strict=True):
            key[axis] = place
        left = [letter for axis, letter in enumerate(self.axes) if axis not in self.sliders]
        order = [left.index(letter) for letter in "YXS" if letter in left]
        return np.atleast_3d(self.array[tuple(key)].transpose(order))

    def overview(self, index: tuple[int, ...]) -> np.ndarray:
        return self.tile(index, self.levels - 1, 0, 0)

    @cachetools.cachedmethod(lambda self: self._tiles, lock=lambda self: self._lock)
    def tile(self, index: tuple[int, ...], level: int, row: int, column: int) -> np.ndarray:
        side = self.tile_size
        if not level:
            return self.part(index, *(slice(side * at, side * (at + 1)) for at in (row, column)))
        rows, columns = (
            range(2 * first, min(2 * first + 2, -(-length // (side << level - 1))))
            for first, length in ((row, self.height), (column, self.width))
        )
        return np.vstack(
            [np.hstack([_halved(self.tile(index, level - 1, y, x)) for x in columns]) for y in rows]
        )


def _source(path: Path, series: int) -> Picture | arrays.LazyArray:
    """A picture is read at once, and a stack as it is shown."""
    with contextlib.ExitStack() as cleanup:
        stream = cleanup.enter_context(path.open("rb"))
        dataset = read_dataset(stream, up_to(None), None, path.suffix)
        if dataset.picture:
            return dataset.picture
        file = SourceStack(dataset)
        lazy = arrays.LazyArray(stream, file, file.place_of(series), Decoding(), None)
        cleanup.pop_all()
        return lazy


def _halved(tile: np.ndarray) -> np.ndarray:
    even = np.pad(tile, ((0, len(tile) % 2), (0, tile.shape[1] % 2), (0, 0)), "edge")
    quarters = np.multiply(even, 0.25, dtype=np.promote_types(tile.dtype, np.float32))
    with np.errstate(invalid="ignore"):  # opposite infinities
        rows = quarters[::2] + quarters[1::2]
        means = rows[:, ::2] + rows[:, 1::2]
    return means if tile.dtype.kind == "f" or tile.itemsize == 8 else np.rint(means).astype(tile.dtype)
