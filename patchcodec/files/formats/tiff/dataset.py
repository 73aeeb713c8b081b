"""A TIFF as a dataset: one picture, or a stack."""

import functools
import json
from typing import Any, BinaryIO

from patchcodec.files.dataset import Dataset, Form, of_picture
from patchcodec.files.formats import reading
from patchcodec.files.formats.tiff import pages, reader, series
from patchcodec.files.formats.tiff.looks import look_of
from patchcodec.files.formats.tiff.templates import template_entry
from patchcodec.files.metadata import Metadata, edits, exif, tidy
from patchcodec.files.picture import Admit
from patchcodec.files.read import finished
from patchcodec.format.tiff import DESCRIPTION, LOOKS

_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, exif.GDAL_METADATA, exif.NODATA)


def read(stream: BinaryIO, admit: Admit, max_pixels: int | None, form: Form) -> Dataset:
    with reading("TIFF"):
        file = pages.opened(stream)
        found = pages.one_picture(file, at_any_rate=form == "picture")
        if found and form != "stack":
            return _picture(file, found, stream, admit, max_pixels)
        return _stack(pages.opened(stream, as_described=True), stream, max_pixels)


def _data_sign(page: Any) -> str:
    signs = {"OME": page.is_ome, "ImageJ": page.is_imagej}
    signs["GeoTIFF"] = any(tag in page.tags for tag in _GEOTIFF_TAGS)
    if page.colormap is not None:
        return "its file has a palette"
    return next((f"its file has the fields of {name}" for name, is_there in signs.items() if is_there), "")


def _picture(
    file: Any, found: pages.Pages, stream: BinaryIO, admit: Admit, max_pixels: int | None
) -> Dataset:
    page, picture = found.main, reader.picture_of(found, stream, admit)
    can_be_edited = reader.shows_its_samples(found) and edits.orientation_of(picture.metadata) == 1
    dataset = of_picture(finished(picture, "TIFF"), max_pixels, _data_sign(page))

    def template() -> Metadata:
        run = series.Run(page.shape, page.axes, [series.noted(page)], page)
        with reading("TIFF"):
            everything = list(map(series.noted, pages.every_page(file.pages)))
        is_as_in_memory = page.shaped[0] == 1 and not found.mask
        return template_entry(file, stream, [run], everything, may_be_shell=is_as_in_memory)

    return dataset._replace(template=template) if can_be_edited else dataset


def _stack(file: Any, stream: BinaryIO, max_pixels: int | None) -> Dataset:
    runs, everything = series.runs_in(file)
    first = file.pages.first
    metadata = {
        LOOKS: json.dumps([look_of(run.first) for run in runs]).encode(),
        DESCRIPTION: first.description.encode(),
        "exif": exif.with_scaling(b"", first.tags.valueof(exif.GDAL_METADATA, "")),
    }
    # These entries speak for all the pages, which must therefore agree.
    if len(profiles := {run.first.iccprofile for run in runs} - {None}) == 1:
        metadata["icc"] = bytes(profiles.pop())
    if len(turns := {page.orientation for run in runs for page in run.pages}) == 1:
        edits.set_orientation(metadata, turns.pop())
    sources = [series.planes_in(file, run, max_pixels) for run in runs]
    template = functools.partial(template_entry, file, stream, runs, everything)
    return Dataset(sources, tidy(metadata), "TIFF", template=template)
