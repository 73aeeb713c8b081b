"""Lays a model's arrays out as the kernels want them, and starts tiles from that."""

import functools
from typing import NamedTuple

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches import tile
from patchcodec.format.decoder.patches.context import context_order
from patchcodec.format.decoder.patches.entropy import TABLE_FRACTION_BITS, tables_of
from patchcodec.format.decoder.patches.fixed import BAND, INPUT_MULTIPLE
from patchcodec.format.decoder.patches.tile import Tile
from patchcodec.format.image import Steps
from patchcodec.format.layout import CELL, CONTEXT_LINES, SIZES, round_up
from patchcodec.format.model import Model
from patchcodec.format.shapes import Arrays, class_count
from patchcodec.kernels.buffers import LINE, aligned_zeros

_PAINTING = [tile.REDUCE, tile.EXPAND, tile.BASIS]  # a class's lie in a row, to be fetched ahead as one


class Packed(NamedTuple):
    weights: np.ndarray
    work: np.ndarray  # the bytes of a WORK record with the model's part filled in


def transposed_context(size: int) -> np.ndarray:
    """The order that turns a context into that of the transposed picture."""
    corner = np.arange(CONTEXT_LINES**2).reshape(CONTEXT_LINES, -1)
    above, left = np.arange(corner.size, layout.context_length(size)).reshape(2, -1)
    return np.concatenate([corner.T.ravel(), left, above])


def transposed_patch(size: int) -> np.ndarray:
    return np.arange(size * size).reshape(size, size).T.ravel()


def _padded(matrices: np.ndarray, rows: int, columns: int) -> np.ndarray:
    count, height, width = matrices.shape
    out = np.zeros((count, round_up(height, rows), round_up(width, columns)), np.int16)
    out[:, :height, :width] = matrices
    return out


def in_bands(matrices: np.ndarray, band: int = BAND, inputs_multiple: int = INPUT_MULTIPLE) -> np.ndarray:
    """Reorder (member, output, input) so that a band reads its weights in one run, by pairs of inputs."""
    padded = _padded(matrices, band, inputs_multiple)
    count, outputs, inputs = padded.shape
    pairs = padded.view(np.int32).reshape(count, outputs // band, band, inputs // 2)
    return np.ascontiguousarray(pairs.swapaxes(2, 3)).view(np.int16).reshape(padded.shape)


def _by_inputs(matrices: np.ndarray) -> np.ndarray:
    """The same pieces in another order, so that the leading inputs' weights are one run."""
    packed = in_bands(matrices)
    count, outputs, inputs = packed.shape
    pieces = packed.reshape(count, outputs // BAND, inputs // INPUT_MULTIPLE, BAND * INPUT_MULTIPLE)
    return pieces.swapaxes(1, 2).reshape(packed.shape)


def _in_context_order(matrices: np.ndarray, size: int) -> np.ndarray:
    """For matrices whose inputs start with a context."""
    order = context_order(size)
    return np.concatenate([matrices[..., order], matrices[..., len(order) :]], -1)


def _network_matrices(arrays: Arrays, prefix: str, size: int, network: int) -> dict[int, np.ndarray]:
    look, hidden, choice = (arrays[f"{prefix}.{name}"][None] for name in ("look", "hidden", "choice"))
    return {
        network + tile.LOOK: in_bands(_in_context_order(look, size)),
        network + tile.HIDDEN: in_bands(hidden),
        network + tile.SPLIT: _padded(choice[:, :1], 1, BAND),
        network + tile.CHOICE: in_bands(choice[:, 1:]),
    }


def _level_matrices(arrays: Arrays, search: Arrays, size: int) -> dict[int, np.ndarray]:
    stored, kept, area = arrays[f"{size}.basis"].shape
    has_twins = class_count(arrays, size) > stored

    def with_twins(name: str, order: np.ndarray, axis: int) -> np.ndarray:
        array = arrays[f"{size}.{name}"]
        return np.concatenate([array, array.take(order, axis)]) if has_twins else array

    def per_position(array: np.ndarray) -> np.ndarray:
        """With room to read a band from any position."""
        return np.pad(np.maximum(array, 0), ((0, 0), (0, BAND)))[:, None]

    basis, memory = with_twins("basis", transposed_patch(size), 2), arrays[f"{size}.memory"]
    matrices = _network_matrices(arrays, str(size), size, tile.PRIOR) | {
        tile.START: in_bands(arrays[f"{size}.start"]),
        tile.REDUCE: in_bands(_in_context_order(with_twins("reduce", transposed_context(size), 2), size)),
        tile.EXPAND: _by_inputs(with_twins("expand", transposed_patch(size), 1)),
        tile.BASIS: _by_inputs(basis.swapaxes(1, 2)),
        tile.COARSENESS: per_position(arrays[f"{size}.coarseness"]),
        tile.POSITIONS: np.concatenate([memory.reshape(stored, kept + 1, -1), arrays[f"{size}.bias"]], 2),
        tile.MEAN: _padded(arrays.get(f"{size}.mean", np.zeros((0, area)))[None], 1, BAND),
    }
    if search:
        matrices |= _network_matrices(search, f"search.{size}", size, tile.SCOUT)
        matrices |= {tile.ANALYSIS: in_bands(basis), tile.TAIL: per_position(search[f"search.{size}.tail"])}
    return matrices


def joined(parts: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """Int16 arrays in one, and where each starts: on a cache line."""
    *starts, length = np.cumsum([0, *(round_up(part.size, LINE // 2) for part in parts)]).tolist()
    whole = aligned_zeros((length,), np.int16)
    for start, part in zip(starts, parts, strict=True):
        whole[start : start + part.size] = part.ravel()
    return whole, starts


def _lay_out(model: Model, for_search: bool) -> Arrays:
    arrays, work = model.arrays, np.zeros(1, tile.WORK)
    search = model.search_arrays if for_search else {}
    parts: list[np.ndarray] = []
    places = []
    for level, size in enumerate(SIZES):
        if classes := class_count(arrays, size):
            work["classes"][0, level], work["kept"][0, level] = classes, arrays[f"{size}.basis"].shape[1]
            matrices = _level_matrices(arrays, search, size)
            for group in [_PAINTING, *([which] for which in matrices if which not in _PAINTING)]:
                rows = [matrices[which].reshape(len(matrices[which]), -1) for which in group]
                *offsets, stride = np.cumsum([0, *(row.shape[1] for row in rows)])
                for which, offset in zip(group, offsets, strict=True):
                    members, outputs, inputs = matrices[which].shape
                    work["matrices"][0, level, which] = offset, stride, members, inputs, outputs
                parts.append(np.hstack(rows))
                places.append((level, group))
    weights, starts = joined(parts)
    for (level, group), start in zip(places, starts, strict=True):
        work["matrices"][0, level, group, 0] += start
    counts = np.full(work["tables"].shape[1:], layout.CERTAIN // layout.SYMBOLS - 1)
    counts[: layout.MAGNITUDE_TABLES] = arrays["magnitudes"]
    work["tables"], work["pace"] = tables_of(counts), arrays["pace"]
    work["stops"] = arrays["stops"].astype(np.int32) << TABLE_FRACTION_BITS
    return {"weights": weights, "work": work.view(np.uint8)}


@functools.lru_cache(maxsize=4)
def pack(model: Model, for_search: bool) -> Packed:
    return Packed(**model.derived(_lay_out, for_search))


def start_tile(packed: Packed, steps: Steps, height: int, width: int, stream: np.ndarray | None) -> Tile:
    """A blank tile that will read `stream` or, given none, be searched and written."""
    record = aligned_zeros(packed.work.shape, np.uint8)
    record[:] = packed.work
    work = record.view(tile.WORK)[0]
    work["height"], work["width"] = round_up(height, CELL), round_up(width, CELL)
    work["plane_steps"][: len(steps.planes)] = steps.planes
    work["tilt"], work["steps_vary"], work["keeps_amplitudes"] = steps.tilt, steps.vary, stream is None
    planes = tile.blank_planes(len(steps.planes), height, width)
    amplitudes = np.empty(planes.size if stream is None else tile.BUFFER, np.int16)
    words = np.empty(0, np.uint16) if stream is None else stream
    return Tile(packed.weights, work, planes, tile.blank_cells(planes), amplitudes, words)
