"""What every kind of .pca file offers: series of planes, of which any part can be read."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files import origin
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Picture
from patchcodec.format.chunks import Buffer
from patchcodec.format.image import Info
from patchcodec.format.model import Model
from patchcodec.format.provenance import Provenance
from patchcodec.format.series import Series
from patchcodec.format.tiling import Box
from patchcodec.threads import Progress

if TYPE_CHECKING:
    from patchcodec.format import kept


class Decoding(NamedTuple):
    """How to decode. No sample depends on any of it but the model."""

    model: Model | None = None
    threads: int | None = None
    progress: Progress | None = None
    will_read_on: bool = False  # the next planes will be asked for, so what they share is worth keeping


def is_place(place: object, length: int) -> bool:
    return isinstance(place, Integral) and not isinstance(place, bool) and -length <= int(place) < length


def picture_series(shape: tuple[int, ...], depth: int, tile_size: int, nodata: float | None) -> Series:
    """Of the shape (H, W) or (H, W, channels). All channels are one group."""
    return Series(shape, "YXS"[: len(shape)], f"uint{depth}", (*shape, 1)[2], tile_size, nodata)


def blank_of(series: Series) -> float:
    """What a gap is filled with."""
    if np.dtype(series.dtype).kind == "f":
        return np.nan if series.nodata is None else series.nodata
    levels = np.iinfo(series.dtype.replace("bool", "uint8"))
    return series.nodata if series.nodata is not None and levels.min <= series.nodata < levels.max + 1 else 0


class StoredFile(ABC):
    series: tuple[Series, ...]
    is_stack: bool
    max_error: float | None  # no sample is further off than this, where that is known
    provenance: Provenance | None = None
    preview: Buffer | None = None
    kept: "kept.File | None" = None  # if it holds its source's very bytes

    @abstractmethod
    def metadata(self) -> Metadata: ...

    @abstractmethod
    def check(self) -> None:
        """Refuse a file that is not whole, unless it is being salvaged."""

    @abstractmethod
    def describe(self) -> Info:
        """With the gaps of a damaged file."""

    @abstractmethod
    def read(self, place: int, planes: range, box: Box, decoding: Decoding) -> np.ndarray:
        """Some planes of one group of a series, as (plane, row, column)."""

    def metadata_for_tiff(self) -> Metadata:
        """With what it takes to write its source again around other samples."""
        return self.metadata()

    def source_kind(self) -> str:
        """The format that it came from."""
        return origin.kind_of(self.provenance, self.is_stack)

    def usual_suffix(self) -> str:
        return origin.usual_suffix(self.provenance, self.is_stack)

    def info(self) -> Info:
        """Every checksum is checked."""
        self.check()
        return self.describe()

    def picture(self, pixels: np.ndarray) -> Picture:
        """Some of its pixels, with what the file says of them."""
        _, coding = origin.parse(self.provenance.coding if self.provenance else b"")
        return Picture(pixels, self.metadata(), kind=self.source_kind(), coding=coding)

    def place_of(self, series: int | None) -> int:
        """The series that a user asked for."""
        count = len(self.series)
        if series and not self.is_stack:
            raise PatchcodecError("series chooses from a stack, and this file holds one picture")
        if not (count == 1 if series is None else is_place(series, count)):
            raise PatchcodecError(
                f"this file holds {count} series: choose one, 0 to {count - 1}, with --series (series)"
            )
        return int(series or 0) % count
