"""An image file into a .pca file: of its samples if all else comes back too, and otherwise of its bytes."""

import contextlib
import dataclasses
import io
import math
import os
from typing import TYPE_CHECKING, Any, BinaryIO

from patchcodec.batch.recipes import common
from patchcodec.batch.recipes.losses import losses, why_not_verbatim
from patchcodec.batch.work import Product, Work
from patchcodec.encoder import default
from patchcodec.encoder.options import TARGETS, Options
from patchcodec.encoder.pipeline import write_file
from patchcodec.encoder.report import Report
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds, origin
from patchcodec.files.dataset import Dataset
from patchcodec.files.metadata import Metadata
from patchcodec.files.write import is_lossy
from patchcodec.format.provenance import Provenance
from patchcodec.format.tiff import WHOLE_FILE

if TYPE_CHECKING:
    from patchcodec.batch.recipes.keeping import Keeper

LEAST_SAVING = 0.1  # for less, no quality is given up
_OWN_OPTIONS = ("strip", "denoise", "nodata")  # the others are the encoder's


def make(stream: BinaryIO, work: Work) -> Product:
    return _Encoding(stream, common.source_in(stream, work), work).best()


def _bounds_samples(options: Options) -> bool:
    """Whether the target is a promise about the values that the source stores."""
    return options.max_error is not None or options.noise_error is not None


class _Encoding:
    def __init__(self, stream: BinaryIO, dataset: Dataset, work: Work) -> None:
        self._stream, self._dataset, self._work = stream, dataset, work
        self._source_size = stream.seek(0, os.SEEK_END)
        self._strips, self._denoises = (bool(work.order.options.get(name)) for name in ("strip", "denoise"))
        stated = {name: value for name, value in work.order.options.items() if name not in _OWN_OPTIONS}
        options = Options.stated(**stated, model=work.model, embed_model=work.order.embed_model, measure=True)
        options = dataclasses.replace(options, threads=work.threads, progress=work.progress)
        self._options, self._why = default.with_default(dataset.sources, options)
        self._keeper: Keeper | None = None
        self._fingerprint = (
            common.sample_fingerprint(dataset) if self._strips else common.file_fingerprint(stream)
        )

    def best(self) -> Product:
        options, size = self._options, self._options.size or math.inf
        if options.size and self._can_keep(size):  # nothing is better than exact, and that fits
            options = dataclasses.replace(options, size=None, max_error=0)
        metadata, lost = self._beside_samples(options)
        if lost and self._can_keep(size):
            return self._kept(f"coding it would lose {', '.join(lost)}")
        if lost and not self._strips:
            raise PatchcodecError(
                f"coding it would lose {', '.join(lost)}, and with these options it cannot be kept as it is"
            )
        if lost and self._dataset.kind == "TIFF" and self._dataset.picture:
            # A stack holds the stored values of every page.
            as_stack = common.source_in(self._stream, self._work, "stack")
            return _Encoding(self._stream, as_stack, self._work).best()
        out = self._work.output()
        report = self._code(options, metadata, out)
        is_exact, coded_size = report.max_error == 0, out.seek(0, os.SEEK_END)
        # A file that says it is exact must give the stored values back, even if that was not asked for.
        must_keep = is_exact and not _bounds_samples(options) and self._would_change_values(metadata)
        room = math.inf if must_keep else coded_size - 1 if is_exact else coded_size / (1 - LEAST_SAVING)
        if self._can_keep(min(room, size)):
            return self._kept("coding it would save little")
        has_grown = coded_size > self._source_size and is_lossy(self._dataset.kind, {})
        if has_grown and not is_exact and self._why:
            with contextlib.suppress(PatchcodecError):  # it cannot be kept, but it need not grow
                fitted = dataclasses.replace(options, quality=None, size=self._source_size)
                report = self._code(fitted, metadata, smaller := io.BytesIO())
                self._work.output().write(smaller.getbuffer())
        return self._coded(report, metadata)

    def _beside_samples(self, options: Options) -> tuple[Metadata, list[str]]:
        """What is stored with the samples, and the names of what would be lost for all that."""
        dataset, picture, is_bounded = self._dataset, self._dataset.picture, _bounds_samples(options)
        metadata = self._metadata(keeps_pixels=options.max_error == 0)
        if picture is None:
            template = {} if self._strips else dataset.template()
            return metadata | template, [] if template or self._strips else ["its fields and further pages"]
        is_verbatim = is_bounded and not self._denoises
        # A TIFF of JPEG strips is rebuilt if it may be, since its template would come back far larger.
        would_grow = "rate" in picture.coding and not is_bounded
        if not (self._strips or would_grow) and (template := dataset.template()):
            return self._with_template(metadata, template), []
        if is_verbatim and dataset.kind == "TIFF" and not self._strips:
            return metadata, ["the way that it stores its samples"]
        if is_verbatim and (lost := why_not_verbatim(picture)):
            return metadata, lost
        if "palette" in picture.metadata and options.max_error != 0:
            return metadata, ["the values under its palette"]
        lost = losses(self._stream, picture, metadata, content=not self._strips, storage=is_verbatim)
        if lost and would_grow and not self._strips and (template := dataset.template()):
            return self._with_template(metadata, template), []
        return metadata, lost

    def _with_template(self, metadata: Metadata, template: Metadata) -> Metadata:
        from patchcodec.files.metadata import edits

        # The template holds the layers, which are too large to store twice.
        return edits.tidy(edits.without_layers(metadata)) | template

    def _would_change_values(self, metadata: Metadata) -> bool:
        if (picture := self._dataset.picture) is None or not metadata.keys().isdisjoint(WHOLE_FILE):
            return False
        return bool(why_not_verbatim(picture) or losses(self._stream, picture, metadata, False, storage=True))

    def _metadata(self, keeps_pixels: bool) -> Metadata:
        metadata = dict(self._dataset.metadata)
        if metadata:
            from patchcodec.files.metadata import edits

            if self._dataset.picture and (self._denoises or not keeps_pixels):
                edits.drop_previews(metadata)
            metadata = edits.stripped_as_stored(metadata) if self._strips else edits.tidy(metadata)
        if self._dataset.picture is None:
            return metadata
        return common.with_nodata(metadata, self._dataset.kind, self._work.order.options.get("nodata"))

    def _chunks(self, coding: bytes = b"") -> dict[int, bytes]:
        order = self._work.order
        suffix = kinds.SUFFIXES[self._dataset.kind][0] if order.source_suffix is None else order.source_suffix
        return Provenance(suffix, order.added_to_name, coding, self._fingerprint).chunks()

    def _can_keep(self, size: float) -> bool:
        """Whether the options allow keeping the source, and that takes at most so many bytes."""
        if self._denoises or (self._options.components and self._options.max_error != 0):
            return False
        if self._dataset.kind != "JPEG" and not self._strips and size < self._source_size:
            return False  # only transcoding and stripping are worth trying against a size
        if self._keeper is None:
            from patchcodec.batch.recipes.keeping import Keeper

            self._keeper = Keeper(self._stream, self._dataset, self._work, self._chunks())
        return self._keeper.fits(size)

    def _code(self, options: Options, metadata: Metadata, out: BinaryIO) -> Report:
        sources, picture = self._dataset.sources, self._dataset.picture
        if self._denoises:
            from patchcodec.denoising.api import denoised

            sources = [denoised(source, self._work.threads, self._work.progress) for source in sources]
        coding = origin.text_of(picture) if picture else b""
        is_understood = coding == origin.USUAL and not options.noise_error  # a stack file stands for a TIFF
        chunks = self._chunks(b"" if is_understood else coding)
        return write_file(sources, dataclasses.replace(options, chunks=chunks), metadata, out)

    def _details(self, report: Report, kept: str | None, why: str) -> dict[str, Any]:
        series = [source.series for source in self._dataset.sources]
        stated = next(
            f"{name} {value:g}"
            for name in TARGETS
            if (value := getattr(self._options, name, None)) is not None
        )
        return common.details_of(series, self._dataset.picture is None) | {
            "psnr": round(report.psnr, 3) if math.isfinite(report.psnr) else None,  # JSON has no infinity
            "worst_error": report.worst_error,
            "max_error": report.max_error,
            "noise": report.noise,
            "kept": kept,
            "target": "exact" if report.max_error == 0 else stated,
            "is_default": bool(self._why),
            "why": why or None,
        }

    def _kept(self, why: str) -> Product:
        assert self._keeper
        self._keeper.write(self._work.output())
        if self._why and self._why != default.ORDINARY:
            why = self._why
        damage = self._dataset.picture.damage if self._dataset.picture else []
        return Product(False, damage, self._details(Report(), self._dataset.kind, why))

    def _coded(self, report: Report, metadata: Metadata) -> Product:
        picture, is_exact = self._dataset.picture, report.max_error == 0
        notes = [] if picture is None or metadata.keys() & WHOLE_FILE else picture.damage + picture.notes
        lossy = not is_exact or self._denoises or bool(picture and not picture.exact)
        why = default.CHEAP if is_exact and self._why == default.ORDINARY else self._why
        return Product(lossy, notes, self._details(report, None, why))
