"""A file that keeps its source's very bytes, as parts that are plain, deflated or a transcoded JPEG."""

import io
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import imagecodecs

from patchcodec.errors import DamagedError
from patchcodec.format.chunks import (
    CHECKSUM_BYTES,
    CUT_SHORT,
    KEPT,
    Buffer,
    Reader,
    Span,
    check_known,
    checksum_of_all,
    head_in,
    numbers,
    pieces_of,
    write_head,
)
from patchcodec.format.image import MAX_SIDE, PREVIEW

PLAIN, DEFLATED, TRANSCODED = range(3)
JPEG_START = b"\xff\xd8"
LONGEST_PACKED = 2**28  # of a part that is not plain, once unpacked
_MOST_PARTS = 3
_SIXTEEN_BITS = 4  # a flag above the number of channels, less one
_STACK_FORM = 8
_UNREADABLE = "the file is damaged: its source cannot be unpacked"

# From the size header of JPEG XL (ISO/IEC 18181-1): the bits of a side, and the common shapes.
_SIDE_BITS = (9, 13, 18, 30)
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_BEFORE_CODESTREAM = {b"jxlc": 8, b"jxlp": 12}


class Shape(NamedTuple):
    """Of the upright picture. A stack has only the sides, which are those of its first plane."""

    width: int
    height: int
    channels: int = 0
    depth: int = 0

    @property
    def is_stack(self) -> bool:
        return not self.channels


Stored = bytes | Span


class _Stream(io.RawIOBase):
    """Stored bytes as a file, for the readers of other formats."""

    def __init__(self, stored: Stored) -> None:
        self._stored, self._at = stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, len(self._stored))[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        piece = self._stored[self._at : self._at + len(buffer)]
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)

    def readall(self) -> bytes:
        return self.read(max(len(self._stored) - self._at, 0)) or b""


class Part(NamedTuple):
    method: int
    stored: Stored
    length: int  # once unpacked


def plain(data: Stored) -> Part:
    return Part(PLAIN, data, len(data))


def deflated(data: bytes) -> Part:
    """Or plain, if that is no larger."""
    packed = zlib.compress(data, wbits=-15)
    return (
        Part(DEFLATED, packed, len(data))
        if len(packed) + len(numbers(len(data))) < len(data)
        else plain(data)
    )


def transcoded(jpeg: bytes, threads: int) -> Part | None:
    """None for a kind of JPEG that JPEG XL does not take. Only unpacking shows that it gives it back."""
    try:
        return Part(TRANSCODED, bytes(imagecodecs.jpegxl_encode_jpeg(jpeg, numthreads=threads)), len(jpeg))
    except (RuntimeError, ValueError):
        return None


def _head(shape: Shape, parts: Sequence[Part], extras: Mapping[int, bytes]) -> bytes:
    form = _STACK_FORM if shape.is_stack else shape.channels - 1 + _SIXTEEN_BITS * (shape.depth == 16)
    fields = [shape.width, shape.height, form, len(parts)]
    for part in parts:
        fields += [part.method, len(part.stored)]
        if part.method != PLAIN:
            fields.append(part.length)
    return write_head({KEPT: numbers(*fields), **extras})


def size_of(shape: Shape, parts: Sequence[Part], extras: Mapping[int, bytes]) -> int:
    return len(_head(shape, parts, extras)) + sum(len(part.stored) + CHECKSUM_BYTES for part in parts)


def write(shape: Shape, parts: Sequence[Part], extras: Mapping[int, bytes], out: BinaryIO) -> None:
    """A plain part is never in memory whole."""
    out.write(_head(shape, parts, extras))
    for number, part in enumerate(parts):
        value = number
        for piece in pieces_of(part.stored):
            out.write(piece)
            value = zlib.crc32(piece, value)
        out.write(value.to_bytes(CHECKSUM_BYTES, "little"))


def read_shape(chunk: Reader) -> Shape:
    width, height = chunk.number("width", 1, MAX_SIDE), chunk.number("height", 1, MAX_SIDE)
    if (form := chunk.number("pixel format", 0, _STACK_FORM)) == _STACK_FORM:
        return Shape(width, height)
    return Shape(width, height, form % 4 + 1, 16 if form & _SIXTEEN_BITS else 8)


class File:
    """A file whose header has been checked."""

    def __init__(self, data: Buffer | BinaryIO) -> None:
        head = head_in(data)
        check_known(head, bytes([KEPT]))
        chunk, self._body = Reader(head.chunks[KEPT]), Span(data).within(head.size)
        self.shape, self.preview = read_shape(chunk), head.chunks.get(PREVIEW)
        self.size = head.size + len(self._body)
        self.parts: list[Part] = []
        self._ends = [0]  # of each part with its checksum
        for _ in range(chunk.number("count of parts", 1, _MOST_PARTS)):
            method, size = chunk.number("method", PLAIN, TRANSCODED), chunk.number("length", 1)
            length = size if method == PLAIN else chunk.number("length", 1, LONGEST_PACKED)
            self.parts.append(Part(method, self._body.within(self._ends[-1], self._ends[-1] + size), length))
            self._ends.append(self._ends[-1] + size + CHECKSUM_BYTES)
        self._fault: str | None = None
        self._source: bytes | None = None

    def fault(self) -> str:
        """What is wrong with the parts, or nothing. The first call reads them all."""
        if self._fault is None:
            if self._ends[-1] > len(self._body):
                self._fault = CUT_SHORT
            elif all(map(self._is_sound, range(len(self.parts)))):
                self._fault = ""
            else:
                self._fault = "the file is damaged: its source fails its checksum"
        return self._fault

    def _is_sound(self, number: int) -> bool:
        end, pieces = self._ends[number + 1], pieces_of(self.parts[number].stored)
        return self._body[end - CHECKSUM_BYTES : end] == checksum_of_all(pieces, number)

    def check_whole(self) -> None:
        if fault := self.fault():
            raise DamagedError(fault)
        if stray := len(self._body) - self._ends[-1]:
            raise DamagedError(f"the file is damaged: {stray} stray bytes follow its last part")

    def source(self, threads: int = 1) -> BinaryIO:
        """The checksums are not looked at. A source that is plain is read from the file as it is needed."""
        if [part.method for part in self.parts] == [PLAIN]:
            return io.BufferedReader(_Stream(self.parts[0].stored))
        if self._source is None:
            self._source = joined(self.shape, self.parts, threads)
        return io.BytesIO(self._source)


def joined(shape: Shape, parts: Sequence[Part], threads: int) -> bytes:
    """The source."""
    pieces = [memoryview(unpacked(shape, part, threads)) for part in parts]
    for number in range(1, len(parts)):
        if parts[number].method == TRANSCODED:
            pieces[number] = pieces[number][len(JPEG_START) :]
    return b"".join(pieces)


def unpacked(shape: Shape, part: Part, threads: int = 1) -> bytes:
    stored = bytes(part.stored[:])
    if part.method == PLAIN:
        return stored
    try:
        if part.method == DEFLATED:
            data = zlib.decompressobj(-15).decompress(stored, part.length + 1)
        else:
            coded_size(shape, part)
            data = bytes(imagecodecs.jpegxl_decode_jpeg(stored, numthreads=threads, out=part.length))
    except (zlib.error, RuntimeError, ValueError) as error:
        raise DamagedError(_UNREADABLE) from error
    if len(data) != part.length:
        raise DamagedError(_UNREADABLE)
    return data


def start_of(part: Part, count: int) -> bytes:
    """The first bytes of a part that is plain or deflated; none if they are damaged."""
    if part.method == PLAIN:
        return bytes(part.stored[:count])
    try:
        return zlib.decompressobj(-15).decompress(part.stored[: 16 * count], count)
    except zlib.error:
        return b""


def coded_size(shape: Shape, part: Part) -> tuple[int, int]:
    """A transcoded part's width and height, before any turn. libjxl would allocate whatever it says."""
    size = _codestream_size(part.stored)
    if sorted(size) != sorted(shape[:2]):
        raise DamagedError(_UNREADABLE)
    return size


def _codestream_size(container: Stored) -> tuple[int, int]:
    at = 0
    while (name := bytes(container[at + 4 : at + 8])) not in _BEFORE_CODESTREAM:
        if (length := int.from_bytes(container[at : at + 4])) < 8:
            raise DamagedError(_UNREADABLE)
        at += length
    start = at + _BEFORE_CODESTREAM[name] + len(b"\xff\x0a")
    return size_in(Bits(bytes(container[start : start + 9])))


class Bits:
    """The bits of a JPEG XL header. Past their end there are zeros."""

    def __init__(self, data: bytes) -> None:
        self._value = int.from_bytes(data, "little")

    def take(self, count: int) -> int:
        self._value, taken = divmod(self._value, 1 << count)
        return taken

    def number(self, spellings: Sequence[tuple[int, int]]) -> int:
        least, count = spellings[self.take(2)]
        return least + self.take(count)


def size_in(bits: Bits) -> tuple[int, int]:
    is_small = bits.take(1)

    def side() -> int:
        return 8 * (bits.take(5) + 1) if is_small else bits.take(_SIDE_BITS[bits.take(2)]) + 1

    height, ratio = side(), bits.take(3)
    return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side(), height
