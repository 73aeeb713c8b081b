"""A stack file: series of planes, cut into blocks that decode on their own. Needs neither NumPy nor numba."""

import array
import itertools
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.format.chunks import (
    CHECKSUM_BYTES,
    CUT_SHORT,
    STACK,
    VERSION,
    Buffer,
    Reader,
    Span,
    check_known,
    head_in,
    is_sound,
    numbers,
    sized,
    write_head,
)
from patchcodec.format.image import MAX_SIDE, Info
from patchcodec.format.metadata import unpack_metadata
from patchcodec.format.series import SAMPLE_TYPES, Series, check_axes

_MODEL, _METADATA = b"Md"
MAX_GROUP, MAX_BLOCK_SAMPLES = 1024, 2**25


class Header(NamedTuple):
    series: tuple[Series, ...]
    max_error: float = math.inf  # 0 if every sample is exact
    model_id: str = ""  # of a model that is not shipped
    model: bytes = b""
    metadata: bytes = b""
    chunks: Mapping[int, bytes] = {}  # any others, to write

    def first_blocks(self) -> list[int]:
        """The number of each series' first block, and last the number of all blocks."""
        return list(itertools.accumulate((one.groups * one.tiles for one in self.series), initial=0))


class Gap(NamedTuple):
    """What a damaged block held."""

    x: int
    y: int
    width: int
    height: int
    series: int
    first_plane: int
    planes: int


@dataclass(frozen=True, kw_only=True)
class StackInfo(Info):
    """What a stack holds. The fields that speak of one array speak of its first series."""

    shape: tuple[int, ...]
    axes: str
    dtype: str
    series: tuple[Series, ...]
    gaps: tuple[Gap, ...]  # type: ignore[assignment]


def head_bytes(header: Header, lengths: Sequence[int]) -> bytes:
    """The start of a file. Its size depends on neither bound nor lengths, so it can be written again last."""
    fields = [struct.pack("<d", header.max_error), sized(bytes.fromhex(header.model_id))]
    fields.append(numbers(len(header.series)))
    for one in header.series:
        kind = list(SAMPLE_TYPES).index(one.dtype)
        fields += [sized(one.axes.encode()), numbers(*one.shape, kind, one.group, one.tile_size)]
        fields.append(numbers(0) if one.nodata is None else numbers(1) + struct.pack("<d", one.nodata))
    fields.append(struct.pack(f"<{len(lengths)}I", *lengths))
    return write_head(
        {STACK: b"".join(fields), _MODEL: header.model, _METADATA: header.metadata, **header.chunks}
    )


def _read_series(chunk: Reader) -> Series:
    axes = str(chunk.sized(), "latin-1")
    check_axes(axes, len(axes))
    shape = tuple(chunk.number("shape", 1, MAX_SIDE) for _ in axes)
    dtype = list(SAMPLE_TYPES)[chunk.number("sample type", 0, len(SAMPLE_TYPES) - 1)]
    group, tile_size = chunk.number("group", 1, MAX_GROUP), chunk.number("tile size", 1)
    nodata = struct.unpack("<d", chunk.take(8))[0] if chunk.number("no-data flag", 0, 1) else None
    series = Series(shape, axes, dtype, group, tile_size, nodata)
    if series.group * math.prod(series.tiling.box(0)[2:]) > MAX_BLOCK_SAMPLES:
        raise DamagedError("the header is not valid: its blocks are too large")
    return series


class File:
    """A stack whose header has been checked. Each block is read and checked when it is asked for."""

    def __init__(self, data: Buffer | BinaryIO, salvage: bool = False) -> None:
        head, self._bytes, self._salvage = head_in(data), Span(data), salvage
        check_known(head, bytes([STACK, _MODEL]))
        if STACK not in head.chunks:
            raise PatchcodecError("this file is not a stack")
        chunk = Reader(head.chunks[STACK])
        (max_error,), model_id = struct.unpack("<d", chunk.take(8)), chunk.sized().hex()
        series = tuple(_read_series(chunk) for _ in range(chunk.number("count of series", 1)))
        model, metadata = (bytes(head.chunks.get(kind, b"")) for kind in (_MODEL, _METADATA))
        self.header = Header(series, max_error, model_id, model, metadata)
        self._firsts = self.header.first_blocks()
        lengths = (length for (length,) in struct.iter_unpack("<I", chunk.take(4 * self._firsts[-1])))
        self._starts = array.array("q", itertools.accumulate(lengths, initial=head.size))
        self.size = len(self._bytes)

    def check_length(self) -> None:
        if (stray := self.size - self._starts[-1]) and not self._salvage:
            raise DamagedError(
                CUT_SHORT if stray < 0 else f"the file is damaged: {stray} stray bytes follow its last block"
            )

    def block(self, series: int, group: int, tile: int) -> memoryview | None:
        """A block's bytes. With salvage, a damaged one is None."""
        number = self._firsts[series] + group * self.header.series[series].tiles + tile
        start, end = self._starts[number : number + 2]
        sealed = self._bytes[start:end] if end <= self.size else memoryview(b"")
        if is_sound(sealed, number):
            return sealed[:-CHECKSUM_BYTES]
        if not self._salvage:
            damage = f"the file is damaged: block {number} fails its checksum"
            raise DamagedError(CUT_SHORT if end > self.size else damage)
        return None

    def gaps(self) -> tuple[Gap, ...]:
        return tuple(
            Gap(*one.tiling.box(tile), place, one.planes_of(group).start, len(one.planes_of(group)))
            for place, one in enumerate(self.header.series)
            for group, tile in itertools.product(range(one.groups), range(one.tiles))
            if self.block(place, group, tile) is None
        )


def info(header: Header, size: int, gaps: tuple[Gap, ...]) -> StackInfo:
    first, blocks, bound = header.series[0], header.first_blocks()[-1], header.max_error
    return StackInfo(
        version=VERSION,
        width=first.width,
        height=first.height,
        channels=first.planes,
        depth=8 * SAMPLE_TYPES[first.dtype],
        lossless=bound == 0,
        max_error=None if not 0 <= bound < math.inf else int(bound) if bound % 1 == 0 else bound,
        model=header.model_id or None,
        components=None,
        tiles=blocks,
        exact_tiles=blocks * (bound == 0),
        size=size,
        metadata=unpack_metadata(header.metadata),
        gaps=gaps,
        nodata=first.nodata,
        shape=first.shape,
        axes=first.axes,
        dtype=first.dtype,
        series=header.series,
    )
