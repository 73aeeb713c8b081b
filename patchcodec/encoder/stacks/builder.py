"""A block in the making: layers are added to it, and it knows exactly what they decode to."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from patchcodec.analysis.distortion import Distortion, combined, distortion_of, error_sizes
from patchcodec.analysis.group import Piece
from patchcodec.encoder.images import encode_and_decode, encode_image
from patchcodec.encoder.options import Options
from patchcodec.format.block import Block, Layer, Scale, Term, pack_block
from patchcodec.format.decoder.block import samples_of, totals_of, weights_of
from patchcodec.planes import planes_of
from patchcodec.threads import run_jobs, threads_for_each

_HIGH_DIGIT_BITS = 16
_SAMPLED_ROWS = 7  # one in so many
_RARE = 0.2  # where fewer bytes than this differ from the last, runs are worth coding


# Sees a plane's number, what it decodes to and the mask of its exceptions, to which it may add.
Review = Callable[[int, np.ndarray, np.ndarray], None]


class CodedBlock(NamedTuple):
    data: bytes
    distortion: Distortion


class CodedLayer(NamedTuple):
    """A layer with the samples that it decodes to, as (channel, row, column)."""

    layer: Layer
    channels: np.ndarray


@dataclasses.dataclass(frozen=True)
class LayerCoder:
    options: Options  # the user's, whose effort, model and threads hold for every layer

    def each(self, work: Callable[["LayerCoder", int], Any], numbers: Sequence[int]) -> list[Any]:
        """Do the work for each number, with a share of the threads."""
        share = threads_for_each(self.options.threads, len(numbers))
        coder = LayerCoder(dataclasses.replace(self.options, threads=share))
        return run_jobs(lambda number: work(coder, number), numbers, self.options.threads)

    def with_effort(self, change: int) -> "LayerCoder":
        return LayerCoder(
            dataclasses.replace(self.options, effort=min(max(self.options.effort + change, 1), 9))
        )

    def picture(
        self,
        pixels: np.ndarray,
        terms: tuple[Term, ...],
        nodata: float | None = None,
        valid: np.ndarray | None = None,
        **target: Any,
    ) -> CodedLayer:
        ours = self.options
        planes = planes_of(pixels, None, pixels.size).with_nodata(nodata).with_valid(valid)
        target.setdefault("filter", ours.filter)
        options = Options(
            effort=ours.effort,
            tune=ours.tune,
            model=ours.model,
            threads=ours.threads,
            preview=False,
            **target,
        )
        if options.max_error == 0:
            data, _ = encode_image(planes, options)
        else:
            data, pixels = encode_and_decode(planes, options)
        return CodedLayer(Layer(data, terms), np.moveaxis(np.atleast_3d(pixels), 2, 0))

    def digits(self, values: np.ndarray, gain: int, plane: int) -> list[CodedLayer]:
        """Layers that hold unsigned `values` exactly: the highest bits as a picture, the others as bytes."""
        bits = int(values.max()).bit_length()
        low_bits = max(bits - _HIGH_DIGIT_BITS, 0)
        # Only 8 bits are searched for repeats, of which noise has none.
        is_calm = bits <= 8 and _seldom_changes(values)
        high = (values >> low_bits if low_bits else values).astype(np.uint8 if is_calm else np.uint16)
        pictures = [self.picture(high, (Term(gain << low_bits, plane),), max_error=0)] if bits else []
        return pictures + as_bytes(values & ((1 << low_bits) - 1), gain, plane)


def _seldom_changes(plane: np.ndarray) -> bool:
    rows = plane[::_SAMPLED_ROWS]
    return bool(np.count_nonzero(rows[:, 1:] != rows[:, :-1]) < _RARE * rows.size)


def as_bytes(values: np.ndarray, gain: int, plane: int) -> list[CodedLayer]:
    """Layers for unsigned `values` that are like noise, in which to predict would only cost."""
    layers = []
    for shift in range(0, int(values.max()).bit_length(), 8):
        if (digit := (values >> shift).astype(np.uint8)).any():
            strategy = zlib_ng.Z_RLE if _seldom_changes(digit) else zlib_ng.Z_HUFFMAN_ONLY
            packer = zlib_ng.compressobj(wbits=-15, memLevel=9, strategy=strategy)
            data = packer.compress(digit.tobytes()) + packer.flush()
            layers.append(CodedLayer(Layer(data, (Term(gain << shift, plane),)), digit[None]))
    return layers


def patterns_of(samples: np.ndarray) -> np.ndarray:
    return samples.view(f"u{samples.itemsize}")


class BlockBuilder:
    def __init__(self, piece: Piece, scales: Sequence[Scale], coder: LayerCoder) -> None:
        self.piece, self.scales, self.coder = piece, list(scales), coder
        self.offsets = np.zeros(len(scales))  # whole numbers in the end, and well within a float's digits
        self.layers: list[CodedLayer] = []

    def totals(self) -> Callable[[int], np.ndarray]:
        """A function that gives a plane's totals, from the layers so far."""
        count, shape = len(self.scales), self.piece.samples.shape[1:]
        shared, own = list[CodedLayer](), [list[CodedLayer]() for _ in range(count)]
        for coded in self.layers:
            (shared if coded.layer.is_shared else own[coded.layer.terms[0].first]).append(coded)

        channels = np.concatenate([np.empty((0, *shape), np.uint16), *(coded.channels for coded in shared)])
        weights_by_plane = weights_of([coded.layer for coded in shared], count)

        def totals(plane: int) -> np.ndarray:
            found = totals_of(round(self.offsets[plane]), weights_by_plane[plane], channels)
            for coded in own[plane]:
                ((gain, _, (weight,)),) = coded.layer.terms
                found += coded.channels[0] * np.int64(gain * weight)
            return found

        return totals

    def finish(self, bound: float = np.inf, review: Review | None = None) -> CodedBlock:
        """Make exceptions of what is not picture, what would become no-data and what is past the bound."""
        piece, totals, nodata = self.piece, self.totals(), self.piece.group.source.nodata
        masks = np.zeros(piece.samples.shape, bool)

        def measure(_: LayerCoder, plane: int) -> Distortion:
            wanted, mask = piece.samples[plane], masks[plane]
            hidden = None if piece.hidden is None else piece.hidden[plane]
            decoded = samples_of(totals(plane), self.scales[plane], wanted.dtype)
            differs = patterns_of(decoded) != patterns_of(wanted)
            if not differs.any():
                return Distortion(samples=wanted.size - (0 if hidden is None else np.count_nonzero(hidden)))
            sizes = error_sizes(wanted, decoded)
            # Of the samples that differ, those with no error are zeros of the other sign.
            mask |= differs & ~((sizes > 0) & (sizes <= np.float64(min(bound, sys.float_info.max))))
            if nodata is not None:
                mask |= differs & (decoded == nodata)
            if bound and hidden is not None and differs[hidden].any():
                mask |= hidden
            if review:
                review(plane, decoded, mask)
            sizes[mask] = 0
            return distortion_of(sizes, hidden)

        distortion, exceptions = combined(self.coder.each(measure, range(len(masks)))), b""
        if masks.any():
            values = piece.samples[masks]
            exceptions = (
                np.packbits(masks).tobytes() + values.astype(values.dtype.newbyteorder("<")).tobytes()
            )
        offsets = [round(offset) for offset in self.offsets]
        block = Block(self.scales, offsets, [coded.layer for coded in self.layers], exceptions)
        return CodedBlock(pack_block(block), distortion)
