"""A picture with everything that its file said about it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.limits import MAX_METADATA_BYTES

Metadata = dict[str, bytes]  # the entries are specified in docs/files.md

# A reader calls this with width and height before it allocates. It may refuse, or wait for memory.
Admit = Callable[[int, int], None]

_MOST_BYTES_PER_PIXEL = 24  # 16-bit colour written out as text


@dataclass
class Picture:
    pixels: np.ndarray  # (H, W) or (H, W, 2..4)
    metadata: Metadata = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what could not be kept, for the user to read
    exact: bool = True  # whether `pixels` tells all that the file's samples did

    @property
    def channels(self) -> int:
        return 1 if self.pixels.ndim == 2 else self.pixels.shape[2]

    @property
    def has_alpha(self) -> bool:
        return self.channels in (2, 4)


def check_metadata_size(size: int) -> None:
    if size > MAX_METADATA_BYTES:
        raise PatchcodecError(f"its metadata is past the limit of {MAX_METADATA_BYTES >> 20} MiB")


def admit_whole_file(stream: BinaryIO, width: int, height: int, admit: Admit) -> bytes:
    """All the bytes of a file, once the size in its header is admitted and can account for its length."""
    admit(width, height)
    check_metadata_size(stream.seek(0, os.SEEK_END) - width * height * _MOST_BYTES_PER_PIXEL)
    stream.seek(0)
    return stream.read()


def several_pictures(what: str) -> PatchcodecError:
    return PatchcodecError(f"this is {what}; patchcodec takes single still pictures")


def raw_file() -> PatchcodecError:
    return PatchcodecError("this is a camera RAW (or DNG) file; develop it to TIFF or PNG first, and keep it")
