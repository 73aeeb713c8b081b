"""Reading an image file of any supported format."""

import io
import os
import sys
from pathlib import Path
from typing import BinaryIO

import numpy as np

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import formats, kinds, samples
from patchcodec.files.metadata import Metadata, tidy
from patchcodec.files.picture import Admit, Picture, raw_file, up_to
from patchcodec.limits import check_metadata_size


def read_image(path: str | os.PathLike[str], max_pixels: int | None = None) -> Picture:
    """The upright picture in a file, or for "-" on standard input.

    Samples are uint8 or uint16, unless a TIFF holds another kind.
    """
    with io.BytesIO(sys.stdin.buffer.read()) if os.fspath(path) == "-" else Path(path).open("rb") as stream:
        try:
            return read_stream(stream, up_to(max_pixels), Path(path).suffix)
        except PatchcodecError as error:
            raise type(error)(f"{path}: {error}") from error


def read_stream(stream: BinaryIO, admit: Admit, suffix: str = "") -> Picture:
    """The same from a stream that can seek. The suffix only helps to tell a RAW file from a TIFF."""
    kind = readable_kind(stream, suffix)
    with formats.reading(kind):
        return finished(formats.module_for(kind).read(stream, admit), kind)


def metadata_in(stream: BinaryIO, max_pixels: int | None = None) -> Metadata:
    """What `read_stream` would give. A JPEG's pixels are not decoded for it."""
    if readable_kind(stream, "") != "JPEG":
        return read_stream(stream, up_to(max_pixels)).metadata
    with formats.reading("JPEG"):
        return _upright(formats.module_for("JPEG").outline(stream)).metadata


def _upright(picture: Picture) -> Picture:
    if picture.metadata:
        from patchcodec.files.metadata import edits

        edits.make_upright(picture)
    picture.metadata = tidy(picture.metadata)
    check_metadata_size(sum(map(len, picture.metadata.values())))
    return picture


def finished(picture: Picture, kind: str) -> Picture:
    """What every format's picture goes through."""
    if not picture.pixels.size:
        raise PatchcodecError(f"this {kind} file has no pixels")
    picture.kind = kind
    if picture.pixels.shape[2:] == (1,):
        picture.pixels = picture.pixels[..., 0]
    picture.pixels = np.require(samples.packed(_upright(picture).pixels), requirements="W")
    return picture


def readable_kind(stream: BinaryIO, suffix: str) -> str:
    """The stream is left at its start."""
    kind = kinds.kind_of_stream(stream)
    if kind == kinds.RAW or (kind in (None, "TIFF") and kinds.kind_of_suffix(suffix) == kinds.RAW):
        raise raw_file()
    if kind == kinds.PCA:
        raise PatchcodecError("this is already a .pca file; decode it first")
    if kind is None:
        raise DamagedError("not an image, or its start is damaged" if stream.read(1) else "the file is empty")
    if kind not in kinds.READABLE:
        raise PatchcodecError(f"{kind} files are not supported; convert it to PNG or TIFF first")
    return kind
