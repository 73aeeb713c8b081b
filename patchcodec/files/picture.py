"""A picture with everything that its file said about it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files.metadata import Metadata
from patchcodec.limits import check_metadata_size, check_pixels

# A reader calls this with width and height before it allocates. It may refuse, or wait for memory.
Admit = Callable[[int, int], None]

# How a file was or is to be coded, such as {"quality": "90"}; docs/format.md specifies the settings.
Coding = dict[str, str]

_MOST_BYTES_PER_PIXEL = 24  # 16-bit colour written out as text


@dataclass
class Picture:
    pixels: np.ndarray  # (H, W) or (H, W, 2..4)
    metadata: Metadata = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what could not be kept, for the user to read
    exact: bool = True  # whether `pixels` tells all that the file's samples did
    kind: str = ""  # the format that it was read from, as `kinds` names it
    coding: Coding = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)  # signs of it that did not stop the reading
    is_alpha_guessed: bool = False  # the file has a further channel, and does not say what it is

    @property
    def channels(self) -> int:
        return 1 if self.pixels.ndim == 2 else self.pixels.shape[2]

    @property
    def has_alpha(self) -> bool:
        return self.channels in (2, 4)

    @property
    def is_transparent(self) -> bool:
        """Whether the file says that the last channel is alpha, so that nobody sees what lies under it."""
        return self.has_alpha and not self.is_alpha_guessed and self.metadata.get("extra") != b"data"

    @property
    def white(self) -> int | None:
        """The white level that the file states for samples of over 8 bits."""
        stated = self.metadata.get("max", b"")
        return int(stated) if self.pixels.dtype == np.uint16 and stated.isdigit() else None

    @property
    def nodata(self) -> int | float | None:
        """The value that GeoTIFF gives to samples that were not measured, if samples here can have it."""
        if "exif" not in self.metadata or "palette" in self.metadata:  # there it is a place in the palette
            return None
        from patchcodec.files.metadata import exif

        value = exif.nodata(self.metadata["exif"])
        if value is None or self.pixels.dtype.kind not in "iu":
            return value
        levels = np.iinfo(self.pixels.dtype)
        return int(value) if value.is_integer() and levels.min <= value <= levels.max else None


class SeveralPictures(PatchcodecError):
    """A file holds a stack, pages or an animation."""


class RawFile(PatchcodecError):
    """A file holds a camera's undeveloped counts."""


def several_pictures(what: str) -> SeveralPictures:
    return SeveralPictures(f"this is {what}; patchcodec takes single still pictures")


def raw_file() -> RawFile:
    return RawFile("this is a camera RAW (or DNG) file; develop it to TIFF or PNG first, and keep it")


def up_to(max_pixels: int | None) -> Admit:
    return lambda width, height: check_pixels(width, height, max_pixels)


def check_sides(sides: Sequence[int], kind: str, longest: int) -> None:
    """The limit of a format, or of the library that reads it. We write nothing that we cannot read."""
    if max(sides) > longest:
        raise PatchcodecError(
            f"{kind} of over {longest} pixels a side is not supported; TIFF has no such limit"
        )


def admit_whole_file(stream: BinaryIO, width: int, height: int, admit: Admit) -> bytes:
    """All the bytes of a file, once the size in its header is admitted and can account for its length."""
    admit(width, height)
    check_metadata_size(stream.seek(0, os.SEEK_END) - width * height * _MOST_BYTES_PER_PIXEL)
    stream.seek(0)
    return stream.read()
