"""An image file: its header's chunks, then independent tiles. Needs neither NumPy nor numba."""

import itertools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import BinaryIO, NamedTuple

from patchcodec.errors import DamagedError
from patchcodec.format import layout
from patchcodec.format.chunks import (
    CHECKSUM_BYTES,
    CUT_SHORT,
    VERSION,
    Buffer,
    Reader,
    Span,
    check_known,
    head_in,
    is_sound,
    numbers,
    seal,
    write_head,
)
from patchcodec.format.metadata import unpack_metadata
from patchcodec.format.series import colour_count
from patchcodec.format.tiling import Box, Tiling

MODEL_ID_BYTES = 6
MAX_SIDE = 2**31 - 1

_IMAGE, _PATCHES, _MODEL, _TILES, _CURVES, _FILLS, _MOSAIC = _REQUIRED = b"IPMTCNB"
_METADATA, _COMPONENTS, _MAX_ERROR = b"dke"
_SIXTEEN_BITS, _CHANNEL_AXIS = 4, 8  # flags above the number of channels, less one
_HAS_PATCHES, _HAS_STORED, _IS_EXACT, _HAS_MASK = 1, 2, 4, 8
_LAYERS = 4
PREVIEW = ord("p")  # a small image file, which any kind of file may carry
MAX_KNOTS = MAX_FILLS = 255
MOSAIC_PERIOD = 2


class Curve(NamedTuple):
    """Straight lines through some knots, from what the patches give to the samples."""

    coded: tuple[int, ...]  # rising from 0
    samples: tuple[int, ...]  # never falling


class Colour(NamedTuple):
    """How planes become channels."""

    centre: tuple[int, ...]  # per channel
    spans: tuple[int, ...]  # the nominal range of each channel
    axes: tuple[int, ...]  # 3x3 by rows, a column per plane; empty for grey
    curves: tuple[Curve, ...] = ()  # per channel, or none


class Fills(NamedTuple):
    """The values that the tiles' masks put back."""

    values: tuple[int, ...]
    has_nodata: bool  # whether the first is kept from all other samples


class Steps(NamedTuple):
    """How coarsely an image is quantised."""

    planes: tuple[int, ...]
    tilt: int  # how much coarser the fine components are
    vary: bool  # whether each block adds a step of its own


class Patches(NamedTuple):
    """What the tiles that are coded as patches have in common."""

    model_id: str
    colour: Colour
    steps: Steps
    filter: int


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    channels: int
    depth: int
    channel_axis: bool  # whether a grey image came as (H, W, 1)
    tile_size: int
    patches: Patches | None = None
    model: bytes = b""  # a model file that the image carries
    metadata: bytes = b""  # as `pack_metadata` gives it
    components: int | None = None
    max_error: int | None = None
    fills: Fills | None = None
    is_mosaic: bool = False
    extras: Mapping[int, bytes] = field(default_factory=dict)  # chunks that decoding does not need

    @property
    def nodata(self) -> int | None:
        return self.fills.values[0] if self.fills and self.fills.has_nodata else None

    @property
    def colours(self) -> int:
        return colour_count(self.channels)

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.width, self.height, self.tile_size)


class Layers(NamedTuple):
    """A tile. Its colour is its patches plus `stored_step` times its stored samples; either may be absent."""

    patches: bytes = b""
    stored: bytes = b""
    stored_step: int = 1
    alpha: bytes = b""
    exact: bool = False
    mask: bytes = b""

    @property
    def size(self) -> int:
        """Of the colour."""
        return len(self.patches) + len(self.stored) + len(self.mask)


@dataclass(frozen=True)
class Info:
    """What a file holds."""

    version: int
    width: int
    height: int
    channels: int
    depth: int
    lossless: bool  # every sample is exact
    max_error: float | None  # no sample is further off than this, where that is known
    model: str | None
    components: int | None
    tiles: int
    exact_tiles: int
    size: int  # of the file, in bytes
    metadata: dict[str, bytes] = field(repr=False)
    _: KW_ONLY
    nodata: float | None = None
    has_preview: bool = False
    kept: str | None = None  # the format of the source file, where its very bytes are kept
    gaps: tuple[Box, ...] = ()  # the damaged parts


def _write_patches(patches: Patches, depth: int) -> bytes:
    colour, steps = patches.colour, patches.steps
    fields = numbers(
        *colour.spans[: 3 * (depth == 16)],
        *colour.centre,
        *steps.planes,
        steps.tilt,
        patches.filter * 2 + steps.vary,
    )
    return bytes.fromhex(patches.model_id) + struct.pack(f"{len(colour.axes)}b", *colour.axes) + fields


def _write_curve(curve: Curve) -> bytes:
    knots = itertools.pairwise(zip(*curve, strict=True))
    rises = [new - old for knot, following in knots for old, new in zip(knot, following, strict=True)]
    return numbers(len(curve.coded), curve.samples[0], *rises)


def _read_curve(chunk: Reader) -> Curve:
    top = 2**16 - 1
    count, coded, samples = chunk.number("curve", 2, MAX_KNOTS), [0], [chunk.number("curve", 0, top)]
    for _ in range(count - 1):
        coded.append(coded[-1] + chunk.number("curve", 1, top - coded[-1]))
        samples.append(samples[-1] + chunk.number("curve", 0, top - samples[-1]))
    return Curve(tuple(coded), tuple(samples))


def _read_fills(chunk: Reader, depth: int) -> Fills:
    count, has_nodata = divmod(chunk.number("count of fills", 2, 2 * MAX_FILLS + 1), 2)
    return Fills(tuple(chunk.number("fill", 0, 2**depth - 1) for _ in range(count)), bool(has_nodata))


def _read_patches(chunks: dict[int, Reader], colours: int, depth: int) -> Patches:
    chunk = chunks[_PATCHES]
    curves = tuple(_read_curve(chunks[_CURVES]) for _ in range(colours)) if _CURVES in chunks else ()
    model_id = chunk.take(MODEL_ID_BYTES).hex()
    axes = tuple(chunk.take(9 if colours == 3 else 0).cast("b"))
    spans = tuple(chunk.number("range", 1, 2**16) if depth == 16 else 256 for _ in range(colours))
    centre = tuple(chunk.number("centre", 0, 2**depth - 1) for _ in range(colours))
    steps = tuple(chunk.number("step", layout.MIN_STEP, layout.MAX_STEP) for _ in range(colours))
    tilt = chunk.number("tilt", 0, 127)
    choice, vary = divmod(chunk.number("filter", 0, 2 * layout.FILTER_CHOICES - 1), 2)
    return Patches(model_id, Colour(centre, spans, axes, curves), Steps(steps, tilt, bool(vary)), choice)


def _index_entry(tile: Layers) -> bytes:
    kind = _HAS_PATCHES * bool(tile.patches) + _HAS_STORED * bool(tile.stored) + _IS_EXACT * tile.exact
    kind += _HAS_MASK * bool(tile.mask)
    lengths = [len(layer) for layer in (tile.patches, tile.stored, tile.alpha, tile.mask) if layer]
    return numbers(kind, *lengths, *([tile.stored_step] if tile.stored else []))


def write(header: Header, tiles: Sequence[Layers]) -> bytes:
    form = header.channels - 1 + _SIXTEEN_BITS * (header.depth == 16) + _CHANNEL_AXIS * header.channel_axis
    patches = header.patches if any(tile.patches for tile in tiles) else None
    needs_fills = header.nodata is not None or any(tile.mask for tile in tiles)
    fills = header.fills if needs_fills else None
    chunks = {
        _IMAGE: numbers(header.width, header.height, form, header.tile_size // layout.BLOCK),
        _PATCHES: patches and _write_patches(patches, header.depth),
        _MODEL: patches and header.model,
        _CURVES: patches and b"".join(map(_write_curve, patches.colour.curves)),
        _FILLS: fills and numbers(2 * len(fills.values) + fills.has_nodata, *fills.values),
        _MOSAIC: numbers(MOSAIC_PERIOD) * header.is_mosaic,
        _COMPONENTS: header.components and numbers(header.components),
        _MAX_ERROR: header.max_error and numbers(header.max_error),
        _METADATA: header.metadata,
        **header.extras,
        _TILES: b"".join(map(_index_entry, tiles)),
    }
    bodies = (seal(t.patches + t.stored + t.alpha + t.mask, number) for number, t in enumerate(tiles))
    return b"".join([write_head({kind: body for kind, body in chunks.items() if body}), *bodies])


def _read_header(chunks: dict[int, Reader]) -> Header:
    image = chunks[_IMAGE]
    width, height = image.number("width", 1, MAX_SIDE), image.number("height", 1, MAX_SIDE)
    form = image.number("pixel format", 0, 15)
    channels, depth = form % 4 + 1, 16 if form & _SIXTEEN_BITS else 8
    if (_MOSAIC in chunks and channels > 1) or (_CURVES in chunks and depth == 8):
        raise DamagedError("the header is not valid: a chunk does not go with this kind of pixels")
    return Header(
        width,
        height,
        channels,
        depth,
        channel_axis=bool(form & _CHANNEL_AXIS),
        tile_size=image.number("tile size", layout.MIN_TILE_BLOCKS, layout.MAX_TILE_BLOCKS) * layout.BLOCK,
        patches=_read_patches(chunks, colour_count(channels), depth) if _PATCHES in chunks else None,
        model=bytes(chunks[_MODEL].data) if _MODEL in chunks else b"",
        metadata=bytes(chunks[_METADATA].data) if _METADATA in chunks else b"",
        components=chunks[_COMPONENTS].number("components") if _COMPONENTS in chunks else None,
        max_error=chunks[_MAX_ERROR].number("error bound") if _MAX_ERROR in chunks else None,
        fills=_read_fills(chunks[_FILLS], depth) if _FILLS in chunks else None,
        is_mosaic=_MOSAIC in chunks and bool(chunks[_MOSAIC].number("mosaic", MOSAIC_PERIOD, MOSAIC_PERIOD)),
    )


class Entry(NamedTuple):
    """A tile in the index: the lengths of its layers, and the rest of what `Layers` holds."""

    patches: int
    stored: int
    alpha: int
    mask: int
    stored_step: int
    exact: bool


def _read_entry(index: Reader, header: Header) -> Entry:
    kind = index.number("tile kind", 1, 15 if header.fills else 7)
    if not kind & (_HAS_PATCHES | _HAS_STORED) or (kind & _HAS_PATCHES and not header.patches):
        raise DamagedError("the header is not valid: a tile has nothing to be decoded from")
    present = kind & _HAS_PATCHES, kind & _HAS_STORED, header.channels > header.colours, kind & _HAS_MASK
    patches, stored, alpha, mask = (index.number("tile length", 1) if layer else 0 for layer in present)
    step = index.number("stored step", 1, 2**header.depth - 1) if stored else 1
    return Entry(patches, stored, alpha, mask, step, bool(kind & _IS_EXACT))


class File:
    """A file whose header has been checked. Each tile is checked when it is asked for."""

    def __init__(self, data: Buffer | BinaryIO) -> None:
        head = head_in(data)
        check_known(head, _REQUIRED)
        if _IMAGE not in head.chunks or _TILES not in head.chunks:
            raise DamagedError("the header is not valid: it lacks the image's size or its tiles")
        chunks = {kind: Reader(body) for kind, body in head.chunks.items()}
        self._tiles = Span(data).within(head.size)
        self.header, self.size = _read_header(chunks), head.size + len(self._tiles)
        self.preview = head.chunks.get(PREVIEW)
        self.entries = [_read_entry(chunks[_TILES], self.header) for _ in self.header.tiling.tiles]
        lengths = (sum(entry[:_LAYERS]) + CHECKSUM_BYTES for entry in self.entries)
        self._starts = list(itertools.accumulate(lengths, initial=0))
        self._faults: dict[int, str] = {}

    def fault(self, tile: int) -> str:
        """What is wrong with a tile, or nothing."""
        if tile not in self._faults:
            start, end = self._starts[tile : tile + 2]
            if end > len(self._tiles):
                self._faults[tile] = CUT_SHORT
            elif is_sound(self._tiles[start:end], tile):
                self._faults[tile] = ""
            else:
                self._faults[tile] = f"the file is damaged: tile {tile} fails its checksum"
        return self._faults[tile]

    def check_whole(self) -> None:
        if (stray := len(self._tiles) - self._starts[-1]) > 0:
            raise DamagedError(f"the file is damaged: {stray} stray bytes follow its last tile")
        if fault := next(filter(None, map(self.fault, range(len(self.entries)))), ""):
            raise DamagedError(CUT_SHORT if stray else fault)

    def layers(self, tile: int) -> Layers:
        if fault := self.fault(tile):
            raise DamagedError(fault)
        entry = self.entries[tile]
        ends = itertools.pairwise(itertools.accumulate(entry[:_LAYERS], initial=self._starts[tile]))
        patches, stored, alpha, mask = (bytes(self._tiles[start:end]) for start, end in ends)
        return Layers(patches, stored, entry.stored_step, alpha, entry.exact, mask)


def info(file: File) -> Info:
    header, tiles = file.header, len(file.entries)
    exact = sum(entry.exact for entry in file.entries)
    return Info(
        VERSION,
        header.width,
        header.height,
        header.channels,
        header.depth,
        lossless=exact == tiles,
        max_error=0 if exact == tiles else header.max_error,
        model=header.patches.model_id if header.patches else None,
        components=header.components,
        tiles=tiles,
        exact_tiles=exact,
        size=file.size,
        metadata=unpack_metadata(header.metadata),
        nodata=header.nodata,
        has_preview=file.preview is not None,
        gaps=tuple(header.tiling.box(tile) for tile in range(tiles) if file.fault(tile)),
    )
