"""What the recipes share. Plain pictures do without the modules that edit metadata."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from patchcodec.batch.work import Product, Work
from patchcodec.defaults import ORIGINAL
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds
from patchcodec.files.dataset import Dataset, Form, read_dataset
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Coding, Picture
from patchcodec.format.chunks import Span, checksum_of_all, pieces_of
from patchcodec.format.series import SAMPLE_TYPES, Series
from patchcodec.limits import MAX_PIXELS
from patchcodec.threads import Progress


def admit(work: Work, series: Sequence[Series]) -> None:
    """A stack's group counts as a picture of as many pixels, though the limit is for one plane."""
    counts = (
        one.height * one.width * (1 if one.is_picture else min(one.group, one.planes)) for one in series
    )
    work.admit(min(max(counts), work.order.max_pixels or MAX_PIXELS), 1)


def source_in(stream: BinaryIO, work: Work, form: Form = None) -> Dataset:
    """The input, once there is memory for it, with what the user said of its no-data value."""
    order, nodata = work.order, work.order.options.get("nodata")
    dataset = read_dataset(stream, work.admit, order.max_pixels, order.source_suffix or "", form)
    admit(work, [source.series for source in dataset.sources])
    return dataset._replace(sources=[source.with_nodata(nodata) for source in dataset.sources])


def details_of(series: Sequence[Series], is_stack: bool) -> dict[str, Any]:
    """For the JSON."""
    first = series[0]
    details: dict[str, Any] = {"width": first.width, "height": first.height, "channels": first.planes}
    details["depth"] = 8 * SAMPLE_TYPES[first.dtype]
    described = [{"shape": list(one.shape), "axes": one.axes, "dtype": one.dtype} for one in series]
    return details | described[0] | {"series": described} if is_stack else details


def details_of_picture(pixels: np.ndarray) -> dict[str, Any]:
    return details_of([Series(pixels.shape, "YXS"[: pixels.ndim], pixels.dtype.name)], is_stack=False)


def progress_in(work: Work, series: Sequence[Series], place: int) -> Progress | None:
    """Turns one series' count of planes into that of all."""
    if (progress := work.progress) is None or len(series) == 1:
        return progress
    before, total = (sum(one.planes for one in some) for some in (series[:place], series))
    return lambda done, _: progress(before + done, total)


def file_fingerprint(stream: BinaryIO) -> bytes:
    return checksum_of_all(pieces_of(Span(stream)))


def sample_fingerprint(dataset: Dataset) -> bytes:
    """Even a checksum of private data says something about it, so a stripped file has this one."""
    groups = (group for source in dataset.sources for group in source.groups())
    arrays = [dataset.picture.pixels] if dataset.picture else groups
    return checksum_of_all(np.ascontiguousarray(one, one.dtype.newbyteorder("<")).data for one in arrays)


def check_stack_suffix(suffix: str) -> None:
    if suffix not in ("", ORIGINAL) and kinds.kind_of_suffix(suffix) != "TIFF":
        raise PatchcodecError(
            f"a stack is written as TIFF, not as {suffix}; decode can choose one plane with --index"
        )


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


def written(picture: Picture, work: Work, suffix: str, coding: Coding | None = None) -> Product:
    """Write a picture as an ordinary image file. With no suffix, it has the picture's own format."""
    from patchcodec.files.write import image_bytes, is_lossy

    coding = dict(coding or {})
    if (quality := work.order.options.get("quality")) is not None:
        coding["quality"] = str(round(quality))
    data, notes = image_bytes(picture, suffix, coding, work.threads)
    work.output().write(data)
    lossy = is_lossy(kinds.kind_of_suffix(suffix) if suffix else picture.kind, coding)
    return Product(lossy or None, picture.damage + picture.notes + notes, details_of_picture(picture.pixels))
