"""A .pca file into an image file."""

import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from patchcodec.batch.recipes import common
from patchcodec.batch.work import Product, Work
from patchcodec.defaults import ORIGINAL
from patchcodec.files import kinds, pca
from patchcodec.files.messages import gaps_in_words
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Coding, Picture
from patchcodec.format.tiff import LOOKS, WHOLE_FILE
from patchcodec.planes import assembled
from patchcodec.reader import Decoding, StoredFile, open_file
from patchcodec.reader.selection import Selection

_CHANGES = ("region", "fit", "denoise", "index", "series")
_AS_GOOD = ("JPEG", "TIFF", "JPEG XL")  # a kept source of these kinds serves as any output of its format

Groups = Iterator[np.ndarray]
Watch = Callable[[int, Groups], Groups]  # sees each series' planes on their way


def make(stream: BinaryIO, work: Work) -> Product:
    salvage = bool(work.order.options.get("salvage"))
    trusted = pca.with_trusted_header(stream) if salvage else None
    product = restore(open_file(pca.checked(trusted or stream), salvage, work.order.max_pixels), work)
    if not trusted:
        return product
    product.notes.append("salvaged; the header is damaged, so the metadata or the picture may be wrong")
    return Product(product.lossy or None, product.notes, product.details | {"damaged_header": True})


def unwatched(_place: int, groups: Groups) -> Groups:
    return groups


def restore(file: StoredFile, work: Work, watch: Watch = unwatched) -> Product:
    if file.kept and (product := _as_it_was(file, work)):
        return product
    options, restoring = work.order.options, _Restoring(file, work, watch)
    product, is_exact = restoring.write(), file.max_error == 0 and restoring.is_exact
    if gaps := restoring.gaps() if options.get("salvage") else []:
        product.details["gaps"] = list(map(list, gaps))
        product.notes.append(f"salvaged; the damage lies in (x,y,width,height): {gaps_in_words(gaps)}")
        if file.is_stack:
            first, last = min(gap[5] for gap in gaps), max(gap[5] + gap[6] - 1 for gap in gaps)
            product.notes[-1] += f", in planes between {first} and {last}"
    # The JSON speaks of the file's whole way. The line speaks of this step, and hints at no second loss.
    is_exact = is_exact and not gaps and options.keys().isdisjoint(("denoise", "fit"))
    product.details["lossy"] = product.lossy or not is_exact
    product.lossy = product.lossy or (False if is_exact else None)
    return product


def _as_it_was(file: StoredFile, work: Work) -> Product | None:
    """Write a kept source's very bytes, if they are what is asked for."""
    from patchcodec.files import kept
    from patchcodec.files.write import stripped_file

    assert file.kept
    options, suffix, kind = work.order.options, work.order.target_suffix, file.source_kind()
    wanted = (
        kind if suffix == ORIGINAL else kinds.kind_of_suffix(suffix or (".tif" if file.is_stack else ".png"))
    )
    # To code a picture again would lose quality, or a TIFF's pages, for nothing.
    is_same = wanted == kind and (suffix == ORIGINAL or (kind in _AS_GOOD and "quality" not in options))
    is_transcoded = (kind, wanted) == ("JPEG", "JPEG XL") and "quality" not in options
    if not (is_same or is_transcoded) or options.keys() & _CHANGES:
        return None
    file.check()
    if file.kept.fault():
        return None
    common.admit(work, file.series)
    source = file.kept.source(work.threads)
    if options.get("strip"):
        if (data := stripped_file(source, kind)) is None:
            return None
        source = io.BytesIO(data)
    if is_transcoded:
        if (data := kept.as_jpeg_xl(source.read(), file.kept.shape, work.threads)) is None:
            return None
        source = io.BytesIO(data)
    elif suffix != ORIGINAL and kind == "JPEG" and not kept.is_ordinary_jpeg(source.read()):
        return None
    source.seek(0)
    shutil.copyfileobj(source, work.output())
    return Product(False, [], common.details_of(file.series, file.is_stack) | {"kept": kind})


class _Restoring:
    def __init__(self, file: StoredFile, work: Work, watch: Watch) -> None:
        self._file, self._work, self._watch, self._options = file, work, watch, work.order.options
        index, region, fit = (self._options.get(name) for name in ("index", "region", "fit"))
        is_one = index is not None or "series" in self._options
        places = [file.place_of(self._options.get("series"))] if is_one else range(len(file.series))
        self._parts = [Selection(file, place, index, region, fit, work.order.max_pixels) for place in places]
        self._series = [part.series for part in self._parts]
        self.is_exact = True  # until a kept picture's reader converts it

    def _groups(self, number: int) -> Groups:
        part, work = self._parts[number], self._work
        decoding = Decoding(work.model, work.threads, common.progress_in(work, self._series, number))
        groups = self._watch(part.place, part.groups(decoding))
        if not self._options.get("denoise"):
            return groups
        from patchcodec.denoising.api import denoised

        return denoised(part.planes(groups), work.threads, None).groups()

    def _stripped(self, metadata: Metadata) -> Metadata:
        if not self._options.get("strip"):
            return metadata
        from patchcodec.files.metadata import edits

        return edits.stripped_as_stored(metadata)

    def write(self) -> Product:
        file, suffix, series = self._file, self._work.order.target_suffix, self._series
        common.admit(self._work, [part.unfitted for part in self._parts])
        kind = (
            file.source_kind() if suffix == ORIGINAL else kinds.kind_of_suffix(suffix or file.usual_suffix())
        )
        if kind != "TIFF" and len(series) == 1 and series[0].is_picture:
            return self._picture()
        common.check_stack_suffix(suffix)
        metadata = self._stripped(file.metadata_for_tiff())
        is_whole = [one.shape for one in series] == [one.shape for one in file.series]
        # A denoised picture must not keep its noisy layers and copies.
        may_edit = is_whole and (LOOKS in metadata or "denoise" not in self._options)
        has_template = may_edit and not metadata.keys().isdisjoint(WHOLE_FILE)
        if not has_template and LOOKS not in metadata and len(series) == 1 and series[0].is_picture:
            return self._picture()
        from patchcodec.files.formats.tiff import stack_writer

        groups, out, notes = map(self._groups, range(len(series))), self._work.output(), []
        if has_template:
            stack_writer.write_whole(out, series, groups, metadata, is_picture=LOOKS not in metadata)
        else:
            reductions = {part.place: part.box.width / part.series.width for part in self._parts}
            notes = stack_writer.write_plain(out, series, groups, metadata, reductions)
        return Product(None, notes, common.details_of(series, file.is_stack))

    def _picture(self) -> Product:
        series, suffix, options = self._series[0], self._work.order.target_suffix, self._options
        picture = self._file.picture(assembled(series, self._groups(0)))
        if LOOKS in picture.metadata:
            from patchcodec.files.formats.tiff.reader import page_as_shown

            picture = page_as_shown(picture, self._parts[0].place)
        if self._file.is_stack and series.nodata is not None and picture.nodata is None:
            picture.metadata = common.with_nodata(picture.metadata, "TIFF", series.nodata)
        if picture.metadata and ("region" in options or "fit" in options):
            from patchcodec.files.metadata import edits

            edits.fit_to_crop(picture, edits.REGION if "region" in options else edits.SMALLER)
        elif "denoise" in options:
            common.drop_noisy_copies(picture)
        picture.metadata, self.is_exact = self._stripped(picture.metadata), picture.exact
        if suffix != ORIGINAL:
            return common.written(picture, self._work, suffix or self._file.usual_suffix())
        picture.kind = self._file.source_kind()
        return common.written(picture, self._work, "", self._original_coding(picture))

    def _original_coding(self, picture: Picture) -> Coding:
        """Samples that are exact or within a bound stay so, where the format allows."""
        if self._file.max_error is None or picture.kind not in ("TIFF", "WebP", "JPEG XL"):
            return picture.coding
        return {"lossless": "1"} if "rate" in picture.coding else picture.coding

    def gaps(self) -> list[Sequence[int]]:
        """The damaged parts of what was asked for."""
        boxes = {part.place: part.box for part in self._parts}
        return [
            gap
            for gap in self._file.describe().gaps
            if (box := boxes.get(getattr(gap, "series", 0))) and min(box.overlap(gap)[2:]) > 0
        ]
