"""A tile on its way into a file: its picture, its exact form, its corrections and its errors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from patchcodec.analysis.distortion import Distortion, distortion_of, error_sizes
from patchcodec.analysis.inpainting import fill_smoothly
from patchcodec.encoder import stored
from patchcodec.encoder.fills import Masks
from patchcodec.format.decoder.patches.filter_input import Decoded
from patchcodec.format.decoder.stored import corrected
from patchcodec.format.decoder.values import off_nodata
from patchcodec.format.image import Header, Layers
from patchcodec.threads import cached_property

REPETITIVE = 0.03  # of its bytes: what a quick compressor leaves of text or a pattern
PROMISING = 3.0  # exact storage is tried where a quick compressor needs under so many times the bytes


class CodedTile(NamedTuple):
    """A tile that has been coded."""

    layers: Layers
    errors: Distortion | None = None  # unknown until it has been filtered, which takes its neighbours
    planes: Decoded | None = None  # as the filter will find them, to save reading them again


class TileSource:
    """A tile's pixels, and what is worth keeping between attempts to meet a target."""

    def __init__(self, pixels: np.ndarray, masks: Masks, header: Header, effort: int) -> None:
        self.pixels, self.masks, self.header, self.effort = pixels, masks, header, effort
        self.colour = pixels[..., : header.colours]
        self.hidden = masks.hidden

    def cut(
        self, part: tuple[slice, slice], arrange: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> "TileSource":
        masks = (
            arrange(mask[part]) if mask is not None and mask[part].any() else None for mask in self.masks
        )
        return TileSource(arrange(self.pixels[part]), Masks(*masks), self.header, self.effort)

    def picture(self) -> np.ndarray:
        """The colour, with what is not picture made as cheap as can be."""
        return self.colour if self.hidden is None else fill_smoothly(self.colour, self.hidden)

    @cached_property
    def samples(self) -> int:
        """How many are picture."""
        if self.hidden is None:
            return self.colour.size
        return int(np.count_nonzero(~self.hidden)) * (self.colour.size // self.hidden.size)

    @cached_property
    def alpha(self) -> bytes:
        return stored.store_smallest(self.pixels[..., self.header.colours :], self.effort)

    @cached_property
    def rough_size(self) -> float:
        return stored.rough_size(self._visible())

    def _visible(self) -> np.ndarray:
        """The colour, with one value in all that is invisible."""
        invisible = self.masks.invisible
        if invisible is None:
            return self.colour
        if self.masks.filled is not None:
            invisible = invisible > self.masks.filled
        return np.where(
            invisible, self.colour[np.unravel_index(invisible.argmax(), invisible.shape)[:2]], self.colour
        )

    @cached_property
    def exact(self) -> CodedTile:
        visible = self._visible()
        is_exact = visible is self.colour or np.array_equal(visible, self.colour)
        layers = Layers(stored=stored.store_smallest(visible, self.effort), exact=is_exact)
        return CodedTile(layers, Distortion(samples=self.samples))

    @cached_property
    def mask(self) -> bytes:
        if self.masks.filled is None or not self.header.fills:
            return b""
        numbers = np.zeros(2**self.header.depth, np.uint8)
        numbers[list(self.header.fills.values)] = np.arange(len(self.header.fills.values)) + 1
        return stored.store_mask(numbers[self.colour] * self.masks.filled)

    def least_hope(self) -> float:
        """A size below which the exact form is not worth trying."""
        return 0 if self.rough_size < REPETITIVE * self.colour.nbytes else self.rough_size / PROMISING

    def errors(self, decoded: np.ndarray) -> Distortion:
        if self.header.nodata is not None:
            decoded = off_nodata(decoded, self.header.nodata)
        return distortion_of(error_sizes(self.colour, decoded), self.hidden)

    def with_correction(self, layer: bytes, base: np.ndarray | None, step: int, aim: np.ndarray) -> CodedTile:
        """Patches that decode to `base`, and a correction towards `aim`."""
        if base is not None and self.hidden is not None:
            aim = np.where(self.hidden, base, aim)
        samples = stored.correction_for(aim, base, step)
        errors = self.errors(corrected(base, samples, step))
        correction = stored.store_correction(samples, self.effort, base is not None)
        is_exact = not errors.worst and self.masks.invisible is None
        return CodedTile(Layers(layer, correction, step, exact=is_exact, mask=self.mask), errors)

    def or_exact(self, coded: CodedTile, overhead: int) -> CodedTile:
        """The exact tile, if that is no larger than `coded` and the `overhead` that it brings."""
        size = coded.layers.size + overhead
        return self.exact if self.least_hope() < size and self.exact.layers.size <= size else coded
