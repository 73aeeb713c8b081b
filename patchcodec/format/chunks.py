"""What every kind of file shares: a checksummed header of typed chunks, then checksummed parts."""

import copy
import io
import os
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.limits import MAX_METADATA_BYTES, MAX_MODEL_BYTES
from patchcodec.threads import check_stopped

MAGIC = b"\x89PCA"
VERSION = 1
CHECKSUM_BYTES = 4
KEPT, STACK = b"OZ"  # the chunks that make a file a kept source or a stack, and not an image
CUT_SHORT = "the file is cut short"
_SKIPPABLE = 0x20  # the bit that makes a letter small
_PIECE_BYTES = 2**22
_LONGEST_START = len(MAGIC) + 1 + 7  # up to the end of the header's length
_LONGEST_HEADER = 2 * (MAX_METADATA_BYTES + MAX_MODEL_BYTES)

Buffer = bytes | bytearray | memoryview


def numbers(*values: int) -> bytes:
    """Seven bits a byte, lowest first; the top bit says that more follow."""
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def sized(data: bytes) -> bytes:
    return numbers(len(data)) + data


def checksum(data: bytes | memoryview, seed: int = 0) -> bytes:
    return checksum_of_all([data], seed)


def checksum_of_all(pieces: Iterable[Buffer], value: int = 0) -> bytes:
    for piece in pieces:
        value = zlib.crc32(piece, value)
    return value.to_bytes(CHECKSUM_BYTES, "little")


class Reader:
    def __init__(
        self, data: bytes | memoryview, short: str = "the header is not valid: a chunk is too short"
    ) -> None:
        self.data, self.at, self.short = memoryview(data), 0, short

    def __bool__(self) -> bool:
        return self.at < len(self.data)

    def take(self, count: int) -> memoryview:
        if count > len(self.data) - self.at:
            raise DamagedError(self.short)
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self, name: str, low: int = 0, high: int = 2**48) -> int:
        value = 0
        for shift in range(0, 49, 7):
            if self.at == len(self.data):
                raise DamagedError(self.short)
            byte, self.at = self.data[self.at], self.at + 1
            value |= (byte & 127) << shift
            if byte < 128:
                break
        if byte > 127 or not low <= value <= high:
            raise DamagedError(f"the file is damaged: its {name} is out of range")
        return value

    def sized(self) -> memoryview:
        return self.take(self.number("length"))


def write_head(chunks: Mapping[int, bytes]) -> bytes:
    """The start of a file. Empty chunks are left out."""
    body = b"".join(bytes([kind]) + sized(content) for kind, content in chunks.items() if content)
    head = MAGIC + bytes([VERSION]) + sized(body)
    return head + checksum(head)


class Head(NamedTuple):
    """A file whose header has passed its checksum."""

    chunks: dict[int, memoryview]
    size: int  # up to the end of that checksum


def _bytes_of(data: Buffer) -> memoryview:
    view = memoryview(data)
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(bytes(view))


def read_head(data: Buffer) -> Head:
    """Nothing is copied, so `data` may be a mapped file of any size."""
    if not isinstance(data, Buffer):
        raise PatchcodecError(f"expected the bytes of a patchcodec file, not {type(data).__name__}")
    reader = Reader(_bytes_of(data), CUT_SHORT)
    if reader.data[: len(MAGIC)] != MAGIC[: len(reader.data)] or not reader:
        raise DamagedError("not a patchcodec file")
    if (version := reader.take(len(MAGIC) + 1)[-1]) != VERSION:
        raise PatchcodecError(
            f"this file has format version {version}, and this patchcodec reads {VERSION}: upgrade it"
        )
    body = Reader(reader.sized())
    if checksum(reader.data[: reader.at]) != reader.take(CHECKSUM_BYTES):
        raise DamagedError("the file is damaged: its header fails its checksum")
    chunks: dict[int, memoryview] = {}
    while body:
        kind = body.take(1)[0]
        if kind in chunks:
            raise DamagedError(f"the header is not valid: chunk {chr(kind)!a} comes twice")
        chunks[kind] = body.sized()
    return Head(chunks, reader.at)


def head_of(stream: BinaryIO) -> Head:
    """The header alone, without reading what follows it. The stream is left at its start."""
    size, _ = stream.seek(0, os.SEEK_END), stream.seek(0)
    start, length = Reader(stream.read(_LONGEST_START), CUT_SHORT), _LONGEST_START
    if start.data[: len(MAGIC) + 1] == MAGIC + bytes([VERSION]):
        start.take(len(MAGIC) + 1)
        length = start.number("length", 0, _LONGEST_HEADER) + start.at + CHECKSUM_BYTES
    stream.seek(0)
    head = stream.read(min(length, size))
    stream.seek(0)
    return read_head(head)


class Span:
    """A stretch of a file or of its bytes, which is read only as it is sliced, from any thread."""

    def __init__(self, data: Buffer | BinaryIO) -> None:
        self._data = whole = _bytes_of(data) if isinstance(data, Buffer) else data
        self._places = range(len(whole) if isinstance(whole, memoryview) else whole.seek(0, os.SEEK_END))
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, part: slice) -> memoryview:
        places = self._places[part]
        if isinstance(self._data, memoryview):
            return self._data[places.start : places.stop]
        with self._lock:
            self._data.seek(places.start)
            return memoryview(self._data.read(len(places)))

    def within(self, start: int, stop: int | None = None) -> "Span":
        inner = copy.copy(self)
        inner._places = self._places[start:stop]
        return inner


def pieces_of(data: bytes | Span) -> Iterator[Buffer]:
    """For what need not be in memory whole."""
    for at in range(0, len(data), _PIECE_BYTES):
        check_stopped()
        yield data[at : at + _PIECE_BYTES]


def head_in(data: Buffer | BinaryIO) -> Head:
    """The header of a file's bytes, or of an open file."""
    return head_of(data) if isinstance(data, io.IOBase) else read_head(data)  # type: ignore[arg-type]


def check_known(head: Head, known: bytes) -> None:
    """A reader must understand chunks with a capital letter, and may skip the others."""
    for kind in head.chunks:
        if not kind & _SKIPPABLE and kind not in known:
            raise PatchcodecError(f"this file needs chunk {chr(kind)!a}, from a newer patchcodec: upgrade it")


def seal(part: bytes, number: int = 0) -> bytes:
    """A part with its checksum. Its `number` goes into that, so that parts cannot change places."""
    return part + checksum(part, number)


def is_sound(sealed: memoryview, number: int) -> bool:
    return checksum(sealed[:-CHECKSUM_BYTES], number) == sealed[-CHECKSUM_BYTES:]
