"""Restoring a .pca file, to learn whether it is sound and whether it gives a given original back."""

import contextlib
import dataclasses
import itertools
import math
import os
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from patchcodec.analysis.distortion import Distortion, combined, distortion_of, error_sizes
from patchcodec.analysis.validity import either, nodata_mask
from patchcodec.batch.recipes import common, decode
from patchcodec.batch.work import Work
from patchcodec.defaults import ORIGINAL
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds, pca
from patchcodec.files.atomic import emptied, scratch_stream
from patchcodec.files.dataset import Dataset
from patchcodec.files.formats import reading
from patchcodec.files.inventory import LOOK, Inventory, inventory_of
from patchcodec.files.messages import MissingExtraError
from patchcodec.format.chunks import Span, pieces_of
from patchcodec.format.series import colour_count
from patchcodec.format.tiff import LOOKS
from patchcodec.reader import Decoding, StoredFile, open_file
from patchcodec.reader.selection import Selection
from patchcodec.threads import check_stopped

_OTHER = "it is not of that file, or that has been changed since"


class Comparison(NamedTuple):
    """A .pca file against its original."""

    status: Literal["sound", "different", "incomplete", "unconfirmed"]
    reason: str = ""
    same_bytes: bool = False
    psnr: float | None = None  # None where there is no error, or none was measured
    worst_error: float | None = None
    lost: tuple[str, ...] = ()


def have_same_bytes(first: BinaryIO, second: BinaryIO) -> bool:
    pairs = itertools.zip_longest(*(map(bytes, pieces_of(Span(stream))) for stream in (first, second)))
    return all(one == other for one, other in pairs)


def check(file: StoredFile, work: Work) -> None:
    """Decode all of it."""
    common.admit(work, file.series)
    with contextlib.suppress(MissingExtraError):  # the checksums vouch for the bytes of a kept source
        for place in range(len(file.series)):
            decoding = Decoding(work.model, work.threads, common.progress_in(work, file.series, place))
            for _ in Selection(file, place, max_pixels=work.order.max_pixels).groups(decoding):
                pass


class _Meter:
    """Measures the decoded planes against the original's, on their way into the restored file."""

    def __init__(self, original: Dataset) -> None:
        self._original = original
        self.psnr, self.worst = math.inf, 0.0

    def watch(self, place: int, groups: decode.Groups) -> decode.Groups:
        source, first, parts, ends = self._original.sources[place], 0, list[Distortion](), list[float]()
        colours = colour_count(source.series.planes) if self._original.picture else None
        for planes in groups:
            wanted = source.read(range(first, first + len(planes)))
            unseen = wanted[-1] == 0 if source.is_transparent else None
            for old, new in zip(wanted[:colours], planes, strict=False):
                hidden = either(nodata_mask(old, source.nodata), unseen)
                parts.append(distortion_of(error_sizes(old, new), hidden))
                if (shown := old if hidden is None else old[~hidden]).size:
                    ends += shown.min().item(), shown.max().item()
            first += len(planes)
            if first == source.series.planes:
                peak = source.peak(max(ends, default=0) - min(ends, default=0))
                self.psnr = min(self.psnr, (total := combined(parts)).psnr(peak))
                self.worst = max(self.worst, total.worst)
            yield planes


def _is_within(original: Inventory, restored: Inventory, bound: float) -> bool:
    """With a bound of 0, every bit counts."""
    for old, new in itertools.zip_longest(original.samples(), restored.samples()):
        check_stopped()
        if old is None or new is None or (old.shape, old.dtype) != (new.shape, new.dtype):
            return False
        differs = np.not_equal(*(np.ascontiguousarray(one).view(f"u{one.itemsize}") for one in (old, new)))
        if differs.any() and not (bound and (error_sizes(old[differs], new[differs]) <= bound).all()):
            return False
    return True


def _has_same_series(file: StoredFile, original: Dataset) -> bool:
    def outline(series: Any) -> tuple[int, int, int, str]:
        return series.planes, series.height, series.width, series.dtype

    return list(map(outline, file.series)) == [outline(source.series) for source in original.sources]


class _Verification:
    def __init__(self, file: StoredFile, original: BinaryIO, work: Work) -> None:
        self._file, self._original, self._work = file, original, work
        self._dataset: Dataset | None = None

    def _samples(self) -> Dataset | None:
        """The original as the encoder would read it. That only tells files apart, and gives the figures."""
        is_from_stack = self._file.is_stack and LOOKS in self._file.metadata()
        with contextlib.suppress(PatchcodecError):  # what is wrong with an original is no damage to this file
            self._dataset = self._dataset or common.source_in(
                self._original, self._work, "stack" if is_from_stack else None
            )
        return self._dataset

    def _relation(self) -> Literal["same", "stripped", "other", "unknown"]:
        """What the file records of its source."""
        if not (fingerprint := self._file.provenance and self._file.provenance.fingerprint):
            return "unknown"
        if fingerprint == common.file_fingerprint(self._original):
            return "same"
        with contextlib.suppress(PatchcodecError):
            if (dataset := self._samples()) and fingerprint == common.sample_fingerprint(dataset):
                return "stripped"
        return "other"

    def compare(self, restored: BinaryIO) -> Comparison:
        file, bound, meter = self._file, self._file.max_error, None
        if bound != 0 and (dataset := self._samples()) and _has_same_series(file, dataset):
            meter = _Meter(dataset)
        order = self._work.order._replace(target_suffix=ORIGINAL)
        work = dataclasses.replace(self._work, order=order, output=lambda: emptied(restored))
        is_coded_again = bool(decode.restore(file, work, meter.watch if meter else decode.unwatched).lossy)
        if have_same_bytes(restored, self._original):
            return Comparison("sound", same_bytes=True, worst_error=0)
        relation, kind = self._relation(), kinds.kind_of_stream(self._original)
        if kind != (own := kinds.kind_of_stream(restored)):
            reason = f"it would come back as {own}, and its original is {kind or 'no image'}"
            return Comparison("unconfirmed" if relation == "unknown" else "different", reason)
        try:
            with reading(own or ""):
                old, new = inventory_of(self._original), inventory_of(restored)
                found = Comparison("sound", worst_error=0, lost=tuple(old.content_lost_in(new)))
                if meter and meter.worst:
                    found = found._replace(psnr=round(meter.psnr, 3), worst_error=meter.worst)
                if relation == "other" or (file.kept and relation != "stripped"):
                    return found._replace(status="different", reason=_OTHER)
                fault = self._fault_in_samples(old, new, relation, meter, is_coded_again)
        except PatchcodecError as error:
            is_other = relation == "other"
            return Comparison("different", _OTHER) if is_other else Comparison("unconfirmed", str(error))
        if fault:
            return found._replace(status=fault[0], reason=fault[1])
        if lost := [name for name in found.lost if relation != "stripped" or name in LOOK]:
            return found._replace(status="incomplete", reason=f"it lacks {', '.join(lost)}")
        return found

    def _fault_in_samples(
        self, old: Inventory, new: Inventory, relation: str, meter: _Meter | None, is_coded_again: bool
    ) -> tuple[Any, str] | None:
        bound = self._file.max_error
        if bound is None:
            if relation == "unknown":
                return "unconfirmed", "it is lossy, and records no checksum of its source"
            return None if meter else ("different", "its samples do not have the original's shape")
        if is_coded_again and not bound:
            return "incomplete", "its exact pixels would come back through lossy coding"
        if not is_coded_again and (lost := old.storage_lost_in(new)):
            return "incomplete", f"it lacks {', '.join(lost)}"
        # A bound on a picture that is coded again can hold only for what is decoded.
        if (meter and meter.worst <= bound) if is_coded_again else _is_within(old, new, bound):
            return None
        promise = f"to be off by at most {bound:g}" if bound else "to be exact"
        return "different", f"its samples are said {promise}, and are not"


def compare(stream: BinaryIO, original: BinaryIO | None, work: Work) -> Comparison:
    file = open_file(pca.checked(stream), max_pixels=work.order.max_pixels)
    if file.kept or original is None:
        check(file, work)
    if original is None:
        return Comparison("sound")
    if file.kept and have_same_bytes(file.kept.source(work.threads), original):
        return Comparison("sound", same_bytes=True, worst_error=0)
    with scratch_stream(original.seek(0, os.SEEK_END)) as restored:
        return _Verification(file, original, work).compare(restored)
