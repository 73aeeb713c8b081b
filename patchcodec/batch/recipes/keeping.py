"""The .pca file that would keep a source as it is, made only as far as a choice needs."""

import math
import zlib
from typing import BinaryIO

from patchcodec.batch.work import Work
from patchcodec.encoder import preview
from patchcodec.files import kept
from patchcodec.files.dataset import Dataset
from patchcodec.files.write import stripped_file
from patchcodec.format import kept as container
from patchcodec.format.chunks import Span
from patchcodec.format.image import PREVIEW
from patchcodec.format.kept import LONGEST_PACKED, Part, Stored

_MOST_GROWTH = 99  # bytes
_SAMPLED_BYTES, _WORTH_DEFLATING = 2**16, 0.9
_PREVIEW_SHARES = (preview.SHARE_OF_EXACT, preview.SHARE)


class Keeper:
    def __init__(self, stream: BinaryIO, dataset: Dataset, work: Work, chunks: dict[int, bytes]) -> None:
        self._dataset, self._work, self._chunks = dataset, work, chunks
        self._shape, self._source_size = kept.shape_of(dataset), len(whole := Span(stream))
        self._source = stripped_file(stream, dataset.kind) if work.order.options.get("strip") else whole
        self._parts: list[Part] = []

    def _size_of(self, parts: list[Part], chunk: bytes = b"") -> int:
        return container.size_of(self._shape, parts, self._chunks | {PREVIEW: chunk})

    def _transcoded(self, jpeg: bytes, size: float) -> list[Part]:
        """The way back is checked only if the parts fit."""
        threads = self._work.threads
        if size < kept.least_size(jpeg, self._shape) or not (parts := kept.jpeg_parts(jpeg, threads)):
            return []
        fits = self._size_of(parts) <= min(size, len(jpeg))
        return parts if fits and kept.gives_back(self._shape, parts, jpeg, threads) else []

    def _packed(self, source: Stored, size: float) -> list[Part]:
        if len(source) > LONGEST_PACKED:
            return []
        if self._dataset.kind == "JPEG":
            return self._transcoded(bytes(source[:]), size)
        if size < math.inf:  # coding the samples is then the other choice, and Deflate hardly beats that
            return []
        sample = source[len(source) // 2 : len(source) // 2 + _SAMPLED_BYTES]
        is_loose = len(zlib.compress(sample, 1)) < _WORTH_DEFLATING * len(sample)
        return [container.deflated(bytes(source[:]))] if is_loose else []

    def fits(self, size: float = math.inf) -> bool:
        """Whether the source can be kept in so many bytes. Not every kind can be stripped."""
        if self._source is None:
            return False
        self._parts = self._parts or self._packed(self._source, size)
        return self._size_of(self._parts or [container.plain(self._source)]) <= size

    def write(self, out: BinaryIO) -> None:
        """Once it `fits`. A large picture has a preview if there is room for one."""
        assert self._source is not None
        parts, picture, chunk = self._parts or [container.plain(self._source)], self._dataset.picture, b""
        most = min(self._source_size + _MOST_GROWTH, self._work.order.options.get("size", math.inf))
        is_large = not self._shape.is_stack and self._shape.width * self._shape.height >= preview.LEAST_PIXELS
        if picture and is_large and (size := self._size_of(parts)) + _MOST_GROWTH < most:
            from patchcodec.encoder.images import preview_of

            previews = (
                preview_of(picture.pixels, share * size, picture.is_transparent) for share in _PREVIEW_SHARES
            )
            chunk = next(filter(None, previews), b"")
        chunks = self._chunks | {PREVIEW: chunk if self._size_of(parts, chunk) <= most else b""}
        container.write(self._shape, parts, chunks, out)
