"""Reading a stack file."""

import hashlib
import math
import threading
from typing import Any, BinaryIO

import cachetools
import numpy as np

from patchcodec.files.metadata import Metadata
from patchcodec.format import stack
from patchcodec.format.block import Layer, unpack_block
from patchcodec.format.chunks import Buffer, Head
from patchcodec.format.decoder.block import load_layer, render
from patchcodec.format.image import Info
from patchcodec.format.metadata import unpack_metadata
from patchcodec.format.model import embedded_model
from patchcodec.format.provenance import provenance_of
from patchcodec.format.tiling import Box
from patchcodec.reader.stored import Decoding, StoredFile, blank_of
from patchcodec.threads import run_jobs, thread_count, threads_for_each

RECENT_LAYER_BYTES = 2**28  # for all files together: a group of 32 planes of 2048x2048
_LEAST_ENTRY_BYTES = 2**14  # so that tiny layers are not kept without number


@cachetools.cached(
    cachetools.LRUCache(RECENT_LAYER_BYTES, lambda samples: max(samples.nbytes, _LEAST_ENTRY_BYTES)),
    key=lambda layer, shape, part, *_: (hashlib.sha256(layer.data).digest(), len(layer.terms), shape, part),
    lock=threading.Lock(),
)
def _recent_layer(*given: Any) -> np.ndarray:
    return np.array(load_layer(*given))  # a view would keep more alive than is counted


def _load_for_later(layer: Layer, *rest: Any) -> np.ndarray:
    """Someone who asks for one plane will ask for the next, so a layer that serves several is kept."""
    return (_recent_layer if layer.is_shared else load_layer)(layer, *rest)


class StoredStack(StoredFile):
    is_stack = True

    def __init__(self, data: Buffer | BinaryIO, head: Head, salvage: bool) -> None:
        self._file = stack.File(data, salvage)
        header = self._file.header
        self.series, self.provenance = header.series, provenance_of(head)
        self.max_error = header.max_error if 0 <= header.max_error < math.inf else None

    def metadata(self) -> Metadata:
        return unpack_metadata(self._file.header.metadata)

    def check(self) -> None:
        """A block is checked when it is read."""
        self._file.check_length()

    def describe(self) -> Info:
        return stack.info(self._file.header, self._file.size, self._file.gaps())

    def read(self, place: int, planes: range, box: Box, decoding: Decoding) -> np.ndarray:
        series, header = self.series[place], self._file.header
        model = embedded_model(header.model) if header.model else decoding.model
        group = series.planes_of(number := planes.start // series.group)
        wanted = range(planes.start - group.start, planes.stop - group.start)
        load = _load_for_later if decoding.will_read_on and planes != group else load_layer
        tiles = series.tiling.near(box)
        samples = np.empty((len(planes), box.height, box.width), series.dtype)
        # Blocks of few planes are decoded side by side, and the layers of others are.
        abreast = min(threads_for_each(decoding.threads, len(group)), len(tiles))
        threads = thread_count(decoding.threads) // abreast

        def decode_tile(tile: int) -> None:
            own = series.tiling.box(tile)
            shared = own.overlap(box)
            out = samples[:, *shared.within(box).slices]
            if (data := self._file.block(place, number, tile)) is None:
                out[...] = blank_of(series)
                return
            block = unpack_block(data, len(group), own.width * own.height)
            render(block, (own.height, own.width), wanted, shared.within(own), out, model, threads, load)

        run_jobs(decode_tile, tiles, abreast, decoding.progress)
        return samples
