"""A block of a stack: layers, the weights that mix them into planes, and the samples that are exceptions."""

from collections.abc import Sequence
from typing import NamedTuple

import imagecodecs

from patchcodec.errors import DamagedError
from patchcodec.format.chunks import Reader, numbers, sized

MOST_TERMS = 12  # for each plane of a block
MOST_KNOTS = 65
MOST_EXPONENT = 1100
_DAMAGED = "the file is damaged: a block's content is not valid"
_BYTES_PER_SAMPLE, _BYTES_PER_PLANE = 24, 2**16  # more than any block needs: a bound on what a bomb can take
# Zstandard's levels: for a small block, to find exceptions that repeat, and for layers that are packed anyway
_SMALL, _THOROUGH, _FOR_REPEATS, _QUICK = 2**17, 12, 5, 1


class Term(NamedTuple):
    """What one channel of a layer adds to the totals of planes in a row."""

    gain: int
    first: int
    weights: Sequence[int] = (1,)


class Layer(NamedTuple):
    data: bytes  # an image file, or Deflate data with a byte for each sample
    terms: tuple[Term, ...]  # one for each channel

    @property
    def is_shared(self) -> bool:
        """Whether it serves several planes."""
        return len(self.terms) > 1 or len(self.terms[0].weights) > 1


class Scale(NamedTuple):
    """How a plane's totals become samples."""

    knots: tuple[int, ...] = ()  # none for bit patterns, two for the least and greatest level, or a curve
    divisor: int = 1
    exponent: int = 0


class Block(NamedTuple):
    scales: list[Scale]
    offsets: list[int]  # where each plane's totals start
    layers: list[Layer]
    exceptions: bytes = b""  # a bit for each sample, then the samples whose bit is set


def _signed(*values: int) -> bytes:
    return numbers(*(2 * value if value >= 0 else -2 * value - 1 for value in values))


def _read_signed(reader: Reader, name: str, most: int = 2**47) -> int:
    value = reader.number(name, 0, 2 * most)
    return (value >> 1) ^ -(value & 1)


def pack_block(block: Block) -> bytes:
    """Zstandard takes out what the planes' scales and the layers' headers have in common."""
    fields = [
        numbers(len(scale.knots), scale.divisor) + _signed(scale.exponent, *scale.knots)
        for scale in block.scales
    ]
    fields += [_signed(*block.offsets), numbers(len(block.layers))]
    for layer in block.layers:
        fields.append(numbers(len(layer.terms)))
        fields += [
            numbers(gain, first, len(weights)) + _signed(*weights) for gain, first, weights in layer.terms
        ]
        fields.append(sized(layer.data))
    content = b"".join([*fields, block.exceptions])
    level = _THOROUGH if len(content) <= _SMALL else _FOR_REPEATS if block.exceptions else _QUICK
    return numbers(len(content)) + imagecodecs.zstd_encode(content, level=level)


def _inflate(frame: bytes | memoryview, length: int) -> bytes:
    try:
        content = imagecodecs.zstd_decode(bytes(frame), out=length)
    except (RuntimeError, ValueError) as error:
        raise DamagedError(_DAMAGED) from error
    if len(content) != length:
        raise DamagedError(_DAMAGED)
    return bytes(content)


def _read_scale(reader: Reader) -> Scale:
    count, divisor = reader.number("count of knots", 0, MOST_KNOTS), reader.number("divisor", 1)
    exponent = _read_signed(reader, "exponent", MOST_EXPONENT)
    if count == 1:
        raise DamagedError(_DAMAGED)
    return Scale(tuple(_read_signed(reader, "knot") for _ in range(count)), divisor, exponent)


def _read_term(reader: Reader, planes: int) -> Term:
    gain, first = reader.number("gain"), reader.number("plane", 0, planes - 1)
    count = reader.number("count of weights", 1, planes - first)
    return Term(gain, first, [_read_signed(reader, "weight") for _ in range(count)])


def unpack_block(data: bytes | memoryview, planes: int, area: int) -> Block:
    """`area` is the samples in each of the block's planes."""
    outer = Reader(data, _DAMAGED)
    length = outer.number("block length", 1, planes * (area * _BYTES_PER_SAMPLE + _BYTES_PER_PLANE))
    reader = Reader(_inflate(outer.data[outer.at :], length), _DAMAGED)
    scales = [_read_scale(reader) for _ in range(planes)]
    offsets = [_read_signed(reader, "offset") for _ in range(planes)]
    layers, room = [], MOST_TERMS * planes
    for _ in range(reader.number("count of layers", 0, room)):
        terms = tuple(_read_term(reader, planes) for _ in range(reader.number("channels", 1, min(room, 4))))
        layers.append(Layer(bytes(reader.sized()), terms))
        room -= len(terms)
    return Block(scales, offsets, layers, bytes(reader.data[reader.at :]))
