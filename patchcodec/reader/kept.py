"""Reading a source that was kept as it is. It has no tiles, so its own format's reader gives its samples."""

import dataclasses
import io
import struct
import threading
from typing import BinaryIO

import numpy as np

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import kinds
from patchcodec.files.dataset import Dataset, read_dataset
from patchcodec.files.kept import shape_of
from patchcodec.files.messages import MissingExtraError
from patchcodec.files.metadata import Metadata, segments
from patchcodec.files.picture import Picture, up_to
from patchcodec.files.read import metadata_in
from patchcodec.format import kept as container
from patchcodec.format import stack
from patchcodec.format.chunks import VERSION, Buffer, Head
from patchcodec.format.image import Info
from patchcodec.format.metadata import pack_metadata
from patchcodec.format.provenance import provenance_of
from patchcodec.format.tiling import Box
from patchcodec.limits import MAX_PIXELS, check_pixels
from patchcodec.reader.preview import rough
from patchcodec.reader.stored import Decoding, StoredFile, blank_of, picture_series
from patchcodec.threads import thread_count

_BASELINE_FRAME = 0xC0
_OTHER_PICTURE = "the file is damaged: its source is not the picture that its header describes"


class SourceStack(StoredFile):
    """A stack in another format, which reads as an exact stack file does."""

    is_stack, max_error = True, 0

    def __init__(self, dataset: Dataset, is_damaged: bool = False) -> None:
        self.dataset, self._is_damaged, self._lock = dataset, is_damaged, threading.Lock()
        self.series = tuple(source.series for source in dataset.sources)

    def metadata(self) -> Metadata:
        return dict(self.dataset.metadata)

    def metadata_for_tiff(self) -> Metadata:
        return self.metadata() | self.dataset.template()

    def check(self) -> None:
        """Reading finds what is wrong."""

    def describe(self) -> Info:
        """Damage may lie anywhere."""
        places = enumerate(self.series if self._is_damaged else ())
        gaps = tuple(stack.Gap(0, 0, one.width, one.height, place, 0, one.planes) for place, one in places)
        return stack.info(stack.Header(self.series, 0, metadata=pack_metadata(self.metadata())), 0, gaps)

    def read(self, place: int, planes: range, box: Box, decoding: Decoding) -> np.ndarray:
        source = self.dataset.sources[place]
        try:
            with self._lock:  # the sources share one stream
                return np.ascontiguousarray(source.read(planes)[:, *box.slices])
        except PatchcodecError:
            if not self._is_damaged:
                raise
        if len(planes) > 1:
            return np.concatenate([self.read(place, range(at, at + 1), box, decoding) for at in planes])
        return np.full((1, box.height, box.width), blank_of(source.series), source.series.dtype)


class Kept(StoredFile):
    """What kept pictures and kept stacks share."""

    kept: container.File
    salvage: bool

    def check(self) -> None:
        if not self.salvage:
            self.kept.check_whole()

    def source_kind(self) -> str:
        first, *others = self.kept.parts
        if others or first.method == container.TRANSCODED:
            return "JPEG"
        return kinds.kind_of_bytes(container.start_of(first, kinds.HEAD_BYTES)) or "unknown"


class KeptStack(Kept, SourceStack):
    def __init__(self, file: container.File, salvage: bool, max_pixels: int | None) -> None:
        self.kept, self.salvage = file, salvage
        self.check()
        admit = up_to(max_pixels)
        try:
            dataset = read_dataset(file.source(), admit, max_pixels)
            if dataset.picture and not shape_of(dataset).is_stack:
                dataset = read_dataset(file.source(), admit, max_pixels, form="stack")
        except PatchcodecError as error:
            raise DamagedError(file.fault()) if file.fault() else error from None
        super().__init__(dataset, bool(file.fault()))

    def describe(self) -> Info:
        return dataclasses.replace(super().describe(), size=self.kept.size, kept="TIFF")


class KeptPicture(Kept):
    """It is decoded whole, once."""

    is_stack, max_error = False, 0

    def __init__(self, file: container.File, salvage: bool, max_pixels: int | None) -> None:
        self.kept, self.salvage, self._max_pixels, self.preview = file, salvage, max_pixels, file.preview
        width, height, channels, depth = file.shape
        shape = (height, width, channels) if channels > 1 else (height, width)
        self.series = (picture_series(shape, depth, max(shape), None),)
        self._most_pixels = max(4 * width * height, 2**24)  # its coded picture may have margins
        self._decoded: Picture | None = None
        self._lock = threading.Lock()

    def _without_picture(self) -> BinaryIO:
        """A JPEG with all its metadata in the same places, but blank, which spares transcoding."""
        shape, (head, picture, *tail) = self.kept.shape, self.kept.parts
        width, height = container.coded_size(shape, picture)
        sizes = struct.pack(">BHHB", 8, height % 2**16, width % 2**16, shape.channels)
        blank = segments.pack(_BASELINE_FRAME, sizes).ljust(
            picture.length - 2 * len(container.JPEG_START), b"\0"
        )
        before, *after = (container.unpacked(shape, part) for part in (head, *tail))
        return io.BytesIO(b"".join([before, blank, bytes([0xFF, segments.END]), *after]))

    def metadata(self) -> Metadata:
        """Empty where damage or a missing extra hides it, or only decoding past the limit would show it."""
        if self._decoded:
            return dict(self._decoded.metadata)
        is_split = [part.method for part in self.kept.parts[1:2]] == [container.TRANSCODED]
        if self.kept.shape.width * self.kept.shape.height > MAX_PIXELS and not is_split:
            return {}
        try:
            if self.source_kind() == "TIFF":
                return dict(self._decode(1).metadata)
            return metadata_in(self._without_picture() if is_split else self.kept.source(), self._most_pixels)
        except PatchcodecError as error:
            if self.kept.fault() or isinstance(error, MissingExtraError):
                return {}
            raise

    def describe(self) -> Info:
        """The whole picture counts as one exact tile."""
        shape = self.kept.shape
        blank = Picture(np.zeros((1, 1), self.series[0].dtype), self.metadata())
        return Info(
            VERSION,
            *shape,
            lossless=True,
            max_error=0,
            model=None,
            components=None,
            tiles=1,
            exact_tiles=1,
            size=self.kept.size,
            metadata=blank.metadata,
            nodata=blank.nodata,
            has_preview=self.preview is not None,
            kept=self.source_kind(),
            gaps=(Box(0, 0, shape.width, shape.height),) if self.kept.fault() else (),
        )

    def picture(self, pixels: np.ndarray) -> Picture:
        if not self._decoded:
            return Picture(pixels, self.metadata(), kind=self.source_kind())
        return dataclasses.replace(self._decoded, pixels=pixels, metadata=self.metadata())

    def _decode(self, threads: int | None) -> Picture:
        def admit(width: int, height: int) -> None:
            if width * height > self._most_pixels:
                raise DamagedError(_OTHER_PICTURE)

        with self._lock:
            if self._decoded is None:
                check_pixels(self.kept.shape.width, self.kept.shape.height, self._max_pixels)
                source = self.kept.source(thread_count(threads))
                dataset = read_dataset(source, admit, self._most_pixels, form="picture")
                if shape_of(dataset) != self.kept.shape:
                    raise DamagedError(_OTHER_PICTURE)
                self._decoded = dataset.picture
        assert self._decoded
        return self._decoded

    def read(self, place: int, planes: range, box: Box, decoding: Decoding) -> np.ndarray:
        self.check()
        width, height, channels, depth = self.kept.shape
        try:
            pixels = np.atleast_3d(self._decode(decoding.threads).pixels)[box.slices]
        except PatchcodecError:
            if not self.kept.fault():
                raise
            pixels = rough(self.preview, (height, width, channels), depth, box)
        if decoding.progress:
            decoding.progress(1, 1)
        return np.moveaxis(pixels, 2, 0)[planes.start : planes.stop]


def open_kept(data: Buffer | BinaryIO, head: Head, salvage: bool, max_pixels: int | None) -> Kept:
    file = container.File(data)
    opened = (KeptStack if file.shape.is_stack else KeptPicture)(file, salvage, max_pixels)
    opened.provenance = provenance_of(head)
    return opened
