"""What the recipes share. Plain pictures do without the modules that edit metadata."""

import zlib
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from patchcodec.batch.work import ORIGINAL, Product, Work
from patchcodec.codec.container.chunks import CHECKSUM_BYTES
from patchcodec.files import kinds, origin
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Picture
from patchcodec.threads import check_stopped


def shape_of(pixels: np.ndarray) -> dict[str, int]:
    height, width, channels = np.atleast_3d(pixels).shape
    return {"width": width, "height": height, "channels": channels, "depth": 8 * pixels.itemsize}


def is_stack(stream: BinaryIO) -> bool:
    """For a file with several pictures, which may also be an animation. The stream is left at its start."""
    return kinds.kind_of_stream(stream) == "TIFF"


def sample_fingerprint(stream: BinaryIO, picture: Picture | None, work: Work) -> bytes:
    """The checksum of a picture's samples or, with none, of the planes of the stack in `stream`."""
    if picture:
        arrays: Iterable[np.ndarray] = [picture.pixels]
    else:
        from patchcodec.files.stacks.read import read_stack

        sources = read_stack(stream, work.order.max_pixels, with_metadata=False).sources
        arrays = (planes for source in sources for planes in source.groups())
    value = 0
    for array in arrays:
        check_stopped()
        value = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, value)
    return value.to_bytes(CHECKSUM_BYTES, "little")


def drop_noisy_copies(picture: Picture) -> None:
    if picture.metadata:
        from patchcodec.files.metadata import edits

        edits.drop_previews(picture.metadata)
        edits.drop_layers(picture, "a denoised picture")


def with_nodata(metadata: Metadata, kind: str, nodata: float | None) -> Metadata:
    """A TIFF's metadata, saying what the user said of its no-data value."""
    if nodata is None or kind != "TIFF":
        return metadata
    from patchcodec.files.metadata import exif

    return metadata | {"exif": exif.with_nodata(metadata.get("exif", b""), nodata)}


def written(picture: Picture, work: Work, suffix: str, like_source: bool = False) -> Product:
    """Write a picture as an ordinary image file. With `like_source`, it is coded no worse than it was."""
    from patchcodec.files.write import LOSSY_KINDS, image_bytes, no_worse_coding

    as_original, quality = suffix == ORIGINAL, work.order.options.get("quality")
    kind, coding = origin.parse(picture.metadata) if as_original else (kinds.kind_of_suffix(suffix), {})
    if like_source and kind == picture.kind:
        coding = no_worse_coding(picture)
    is_lossy = kind in LOSSY_KINDS and ("lossless" not in coding or quality is not None)
    data, notes = image_bytes(
        picture, suffix, quality, as_original=as_original, coding=coding, threads=work.threads
    )
    work.output().write(data)
    return Product(is_lossy or None, picture.notes + notes, shape_of(picture.pixels))
