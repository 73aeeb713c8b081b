"""Bytes to pixels. The order is: each tile's patches, the filter, colour, stored samples, the mask."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format.decoder import stored, values
from patchcodec.format.image import File, Header, Layers
from patchcodec.format.layout import FILTER_REACH
from patchcodec.format.model import Model, embedded_model, shipped_model
from patchcodec.format.tiling import Box
from patchcodec.threads import Progress, run_jobs

if TYPE_CHECKING:
    from patchcodec.format.decoder.patches.filter_input import Decoded

_BATCH_TILES = 64  # are decoded before any is filtered: enough for the threads, little for the memory


def model_of(header: Header, given: Model | None) -> Model:
    """The model that the file names: the one given, the one it carries or one that is shipped."""
    assert header.patches
    if given is not None and given.id == header.patches.model_id:
        return given
    model = embedded_model(header.model) if header.model else shipped_model(header.patches.model_id)
    if model.id != header.patches.model_id:
        raise DamagedError("the file is damaged: it carries another model than the one that it names")
    return model


class _Decoding:
    """One call of `decode`."""

    def __init__(self, file: File, model: Model | None, region: Box) -> None:
        self.file, self.header, self.tiling, self.region = file, file.header, file.header.tiling, region
        self.model = model_of(self.header, model) if self.header.patches else None
        self.dtype: type[np.unsignedinteger] = np.uint8 if self.header.depth == 8 else np.uint16
        self.pixels = np.empty((region.height, region.width, self.header.channels), self.dtype)
        self.decoded: dict[int, Decoded] = {}

    def needs(self, number: int) -> list[int]:
        """The tiles whose patches the filter reads for this tile's share of the region."""
        patches = self.header.patches
        if not (patches and patches.filter and any(self.file.layers(number).patches[: self.header.colours])):
            return []
        near = self.tiling.near(self.tiling.box(number).overlap(self.region), FILTER_REACH)
        return [other for other in near if self.file.entries[other].patches and not self.file.fault(other)]

    def read_patches(self, number: int) -> "Decoded":
        from patchcodec.format.decoder.patches import layer

        assert self.model and self.header.patches
        data, box = self.file.layers(number).patches, self.tiling.box(number)
        return layer.read(self.model, self.header.patches, data, box.height, box.width)

    def _patch_pixels(self, number: int, data: bytes) -> np.ndarray:
        from patchcodec.format.decoder.patches import layer

        assert self.model
        (row, column), box = self.tiling.place(number), self.tiling.box(number)
        places = {other: self.tiling.place(other) for other in self.needs(number) if other != number}
        neighbours = {(r - row, c - column): self.decoded[other] for other, (r, c) in places.items()}
        own = self.decoded.get(number) or self.read_patches(number)
        return layer.render(self.model, self.header, data, own, neighbours, box)

    def _colour(self, number: int, layers: Layers, box: Box) -> np.ndarray:
        shape = box.height, box.width, self.header.colours
        colour = self._patch_pixels(number, layers.patches) if layers.patches else None
        if layers.stored:
            samples = stored.load_samples(layers.stored, shape, self.dtype)
            colour = stored.corrected(colour, samples, layers.stored_step)
        assert colour is not None
        if self.header.fills and (layers.mask or not layers.exact):
            mask = stored.load_samples(layers.mask, shape, np.uint8) if layers.mask else None
            colour = values.with_fills(colour, mask, self.header.fills)
        return values.from_quarters(colour) if self.header.is_mosaic else colour

    def finish(self, number: int) -> None:
        layers, box = self.file.layers(number), self.tiling.box(number)
        shared = box.overlap(self.region)
        part, out = shared.within(box).slices, self.pixels[shared.within(self.region).slices]
        out[..., : self.header.colours] = self._colour(number, layers, box)[part]
        if layers.alpha:
            out[..., -1:] = stored.load_samples(layers.alpha, (box.height, box.width, 1), self.dtype)[part]


def decode_tiles(
    file: File,
    region: Box,
    wanted: Sequence[int],
    model: Model | None,
    threads: int | None,
    progress: Progress | None = None,
    known: Mapping[int, "Decoded"] | None = None,
) -> np.ndarray:
    """A region as `(H, W, channels)`, set only in the `wanted` tiles. The encoder knows some already."""
    job = _Decoding(file, model, region)
    job.decoded |= known or {}
    for first in range(0, len(wanted), _BATCH_TILES):
        batch = wanted[first : first + _BATCH_TILES]
        needed = set(itertools.chain.from_iterable(map(job.needs, batch)))
        earliest = min(batch[0], min(needed, default=batch[0]))
        job.decoded = {number: tile for number, tile in job.decoded.items() if number >= earliest}
        unread = sorted(needed - job.decoded.keys())
        job.decoded |= zip(unread, run_jobs(job.read_patches, unread, threads), strict=True)
        run_jobs(job.finish, batch, threads, progress and partial(_count, progress, first, len(wanted)))
    return job.pixels


def _count(progress: Progress, before: int, total: int, done: int, _: int) -> None:
    progress(before + done, total)


def patch_map(data: bytes, model: Model | None = None) -> np.ndarray:
    """A row per coded patch, with fields `plane`, `y`, `x`, `size`, `k` and `bits`. Exact tiles have none."""
    from patchcodec.format.decoder.patches import layer

    job = _Decoding(file := File(data), model, Box(0, 0, 0, 0))
    coded = (number for number, entry in enumerate(file.entries) if entry.patches)
    rows = (layer.list_patches(job.read_patches(number), job.tiling.box(number)) for number in coded)
    return np.concatenate([np.empty(0, layer.PATCH), *rows])
