"""A source file as the encoder, the denoiser and the viewer all see it: series of planes, and metadata."""

from collections.abc import Callable
from typing import BinaryIO, Literal, NamedTuple

from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Admit, Picture
from patchcodec.files.read import read_stream, readable_kind
from patchcodec.planes import Planes, planes_of

Form = Literal["picture", "stack"] | None  # how to read a TIFF; None goes by what it holds


class Dataset(NamedTuple):
    sources: list[Planes]
    metadata: Metadata
    kind: str  # of file, as `kinds` names it
    picture: Picture | None = None  # if it holds just one
    template: Callable[[], Metadata] = dict  # gives the entry that a TIFF can be written again from, if any


def of_picture(picture: Picture, max_pixels: int | None, data_sign: str = "") -> Dataset:
    if "palette" in picture.coding or picture.kind == "GIF":
        data_sign = "its file has a palette"
    source = planes_of(picture.pixels, None, max_pixels).with_nodata(picture.nodata)
    source = source._replace(white=picture.white, is_transparent=picture.is_transparent, data_sign=data_sign)
    return Dataset([source], picture.metadata, picture.kind, picture)


def read_dataset(
    stream: BinaryIO, admit: Admit, max_pixels: int | None, suffix: str = "", form: Form = None
) -> Dataset:
    """A picture is read at once. A stack's planes are read from `stream` when they are asked for."""
    if readable_kind(stream, suffix) == "TIFF":
        from patchcodec.files.formats.tiff import dataset

        return dataset.read(stream, admit, max_pixels, form)
    return of_picture(read_stream(stream, admit, suffix), max_pixels)
