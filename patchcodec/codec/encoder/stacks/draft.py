"""A block in the making: layers are added to it, and it knows exactly what they decode to."""

import dataclasses
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from patchcodec.codec.container.block import Block, Layer, Scale, Term, pack_block
from patchcodec.codec.encoder.images import encode_and_decode, encode_image
from patchcodec.codec.encoder.options import Options
from patchcodec.codec.frozen.block import samples_of, totals_of, weights_of
from patchcodec.stacks.group import Piece
from patchcodec.threads import run_jobs, threads_for_each

_HIGH_DIGIT_BITS = 16
_RARE = 0.2  # where fewer bytes than this differ from the last, runs are worth coding


class Coded(NamedTuple):
    data: bytes
    squared_error: float  # of all samples of picture
    worst_error: float


class Made(NamedTuple):
    """A layer with the samples that it decodes to, as (channel, row, column)."""

    layer: Layer
    channels: np.ndarray


@dataclasses.dataclass(frozen=True)
class Tools:
    options: Options  # the user's, whose effort, model and threads hold for every layer

    def each(self, work: Callable[["Tools", int], Any], numbers: Sequence[int]) -> list[Any]:
        """Do the work for each number, with a share of the threads."""
        share = threads_for_each(self.options.threads, len(numbers))
        tools = Tools(dataclasses.replace(self.options, threads=share))
        return run_jobs(lambda number: work(tools, number), numbers, self.options.threads)

    def picture(self, pixels: np.ndarray, terms: tuple[Term, ...], **target: Any) -> Made:
        ours = self.options
        options = Options(
            effort=ours.effort, tune=ours.tune, model=ours.model, threads=ours.threads, preview=False
        )
        target.setdefault("filter", ours.filter)
        options = dataclasses.replace(options, **target)
        if target.get("max_error") == 0:
            data = encode_image(pixels, options).data
        else:
            data, pixels = encode_and_decode(pixels, options)
        return Made(Layer(data, terms), np.moveaxis(np.atleast_3d(pixels), 2, 0))

    def digits(self, values: np.ndarray, gain: int, plane: int) -> list[Made]:
        """Layers that hold unsigned `values` exactly: the highest bits as a picture, the others as bytes."""
        bits = int(values.max()).bit_length()
        low_bits = max(bits - _HIGH_DIGIT_BITS, 0)
        high = (values >> low_bits).astype(np.uint8 if bits <= 8 else np.uint16)
        pictures = [self.picture(high, (Term(gain << low_bits, plane),), max_error=0)] if bits else []
        return pictures + as_bytes(values & ((1 << low_bits) - 1), gain, plane)


def as_bytes(values: np.ndarray, gain: int, plane: int) -> list[Made]:
    """Layers for unsigned `values` that are like noise, in which to predict would only cost."""
    layers = []
    for shift in range(0, int(values.max()).bit_length(), 8):
        if (digit := (values >> shift).astype(np.uint8)).any():
            is_rare = np.count_nonzero(digit[:, 1:] != digit[:, :-1]) < _RARE * digit.size
            packer = zlib.compressobj(
                wbits=-15, memLevel=9, strategy=zlib.Z_RLE if is_rare else zlib.Z_HUFFMAN_ONLY
            )
            data = packer.compress(digit.tobytes()) + packer.flush()
            layers.append(Made(Layer(data, (Term(gain << shift, plane),)), digit[None]))
    return layers


def patterns_of(samples: np.ndarray) -> np.ndarray:
    return samples.view(f"u{samples.itemsize}")


class Draft:
    def __init__(self, piece: Piece, scales: Sequence[Scale], tools: Tools) -> None:
        self.piece, self.scales, self.tools = piece, list(scales), tools
        self.offsets = np.zeros(len(scales))  # whole numbers in the end, and well within a float's digits
        self.made: list[Made] = []

    def totals(self) -> Callable[[int], np.ndarray]:
        """A function that gives a plane's totals, from the layers so far."""
        weights = weights_of([made.layer for made in self.made], len(self.scales))
        channels = np.empty((weights.shape[1], *self.piece.samples.shape[1:]), np.uint16)
        shares = np.split(channels, np.cumsum([len(made.channels) for made in self.made]))
        for number, made in enumerate(self.made):
            shares[number][:] = made.channels
            self.made[number] = made._replace(channels=shares[number])
        return lambda plane: totals_of(round(self.offsets[plane]), weights[plane], channels)

    def finish(self, bound: float = np.inf) -> Coded:
        """Make exceptions of what is not picture, what would become no-data and what is past the bound."""
        piece, totals, nodata = self.piece, self.totals(), self.piece.group.source.nodata
        masks = np.zeros(piece.samples.shape, bool)

        def measure(_: Tools, plane: int) -> tuple[float, float]:
            wanted, mask = piece.samples[plane], masks[plane]
            decoded = samples_of(totals(plane), self.scales[plane], wanted.dtype)
            differs = patterns_of(decoded) != patterns_of(wanted)
            if not differs.any():
                return 0, 0
            with np.errstate(over="ignore", invalid="ignore"):
                errors = np.abs(np.subtract(decoded, wanted, dtype=np.float64))
                mask |= differs if bound == 0 else ~(errors <= bound) | np.isinf(errors)
                if nodata is not None:
                    mask |= differs & (decoded == nodata)
                if bound and piece.hidden is not None and differs[piece.hidden[plane]].any():
                    mask |= piece.hidden[plane]
                errors[mask] = 0
                return float(np.vdot(errors, errors)), float(errors.max())

        squares, worsts = zip(*self.tools.each(measure, range(len(masks))), strict=True)
        exceptions = b""
        if masks.any():
            values = piece.samples[masks]
            exceptions = (
                np.packbits(masks).tobytes() + values.astype(values.dtype.newbyteorder("<")).tobytes()
            )
        offsets = [round(offset) for offset in self.offsets]
        block = Block(self.scales, offsets, [made.layer for made in self.made], exceptions)
        return Coded(pack_block(block), sum(squares), max(worsts))
