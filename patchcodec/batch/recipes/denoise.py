"""An image file into a cleaner one."""

import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from patchcodec.batch.recipes import common
from patchcodec.batch.work import Product, Work
from patchcodec.denoising import denoise_measured
from patchcodec.denoising.settings import Denoised
from patchcodec.denoising.tiles import MARGIN
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds
from patchcodec.files.dataset import Dataset
from patchcodec.files.metadata import panorama
from patchcodec.files.picture import Picture, RawFile
from patchcodec.files.write import no_worse_coding


def make(stream: BinaryIO, work: Work) -> Product:
    suffix = work.order.source_suffix or ""
    if suffix.lower() in kinds.HEADERLESS_RAW and not kinds.kind_of_stream(stream):
        return _raw(stream, work)
    try:
        dataset = common.source_in(stream, work)
    except RawFile:
        return _raw(stream, work)
    return _picture(stream, dataset.picture, work) if dataset.picture else _stack(dataset, work)


def _stack(dataset: Dataset, work: Work) -> Product:
    from patchcodec.denoising.settings import checked_settings
    from patchcodec.denoising.stacks.groups import cleaned
    from patchcodec.files.formats.tiff import stack_writer

    common.check_stack_suffix(work.order.target_suffix)
    series, notes = [source.series for source in dataset.sources], []
    options = {name: value for name, value in work.order.options.items() if name not in ("nodata", "quality")}

    def groups(place: int) -> Iterator[np.ndarray]:
        settings = checked_settings(
            **options, threads=work.threads, progress=common.progress_in(work, series, place)
        )
        return cleaned(dataset.sources[place], settings).groups()

    places = range(len(series))
    if template := dataset.template():
        stack_writer.write_whole(work.output(), series, map(groups, places), template)
    else:
        stack_writer.write_plain(
            work.output(), series, map(groups, places), dataset.metadata, dict.fromkeys(places, 1)
        )
        notes.append("the fields of this stack cannot be kept, but for its axes, resolution and description")
    return Product(None, notes, common.details_of(series, is_stack=True))


def _picture(stream: BinaryIO, picture: Picture, work: Work) -> Product:
    options = work.order.options
    suffix = work.order.target_suffix or (".png" if picture.pixels.dtype in (np.uint8, np.uint16) else ".tif")
    if suffix.lower() == kinds.DNG:
        raise PatchcodecError("only a RAW file can be written as DNG, and this picture is already developed")
    done = _denoised(picture, work.keywords())
    # To code a JPEG again would lose quality for nothing. PNM's suffixes stand for several formats.
    is_same_kind = kinds.kind_of_suffix(suffix) == picture.kind != "PNM"
    if not done.removed and is_same_kind and options.keys().isdisjoint(("quality", "nodata")):
        stream.seek(0)
        shutil.copyfileobj(stream, work.output())
        return _reported(
            Product(None, [], common.details_of_picture(picture.pixels) | {"kept": picture.kind}), done
        )
    picture.metadata = common.with_nodata(picture.metadata, picture.kind, options.get("nodata"))
    common.drop_noisy_copies(picture)
    coding = no_worse_coding(picture) if kinds.kind_of_suffix(suffix) == picture.kind else {}
    return _reported(common.written(picture, work, suffix, coding), done)


def _denoised(picture: Picture, keywords: dict[str, Any]) -> Denoised:
    """Replace the pixels. Under a colour table the intensities are denoised, and not their colours."""
    colormap = None
    if "palette" in picture.metadata:
        from patchcodec.files.formats.tiff import palettes

        colormap = palettes.take_intensities(picture)
    keywords = {"nodata": picture.nodata, "alpha": picture.metadata.get("extra") != b"data"} | keywords
    pixels, width = picture.pixels, picture.pixels.shape[1]
    margin = MARGIN if panorama.is_closed(picture.metadata.get("xmp", b"")) else 0
    if margin:
        pixels = pixels.take(range(-margin, width + margin), axis=1, mode="wrap")
        keywords["max_pixels"] = pixels.size  # the picture itself has been admitted
    done = denoise_measured(pixels, **keywords)
    picture.pixels = done.pixels[:, margin : margin + width]
    if colormap is not None:
        picture.pixels = np.atleast_3d(picture.pixels)
        palettes.apply(picture, colormap)
    return done


def _raw(stream: BinaryIO, work: Work) -> Product:
    from patchcodec.files.formats import raw

    keywords = {name: value for name, value in work.keywords().items() if name != "nodata"}
    if work.order.target_suffix.lower() != kinds.DNG:
        picture, done = raw.develop(stream, work.admit, **keywords)
        return _reported(common.written(picture, work, work.order.target_suffix or ".png"), done)
    data, notes, done = raw.as_dng(stream, work.admit, **keywords)
    work.output().write(data)
    return _reported(Product(None, notes, common.details_of_picture(done.pixels) | {"depth": 16}), done)


def _reported(product: Product, done: Denoised) -> Product:
    product.details |= {"removed": done.removed, "remark": done.remark}
    if done.noise:
        product.details["noise"] = done.noise.to_json()
    return product
