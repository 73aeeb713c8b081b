"""Training samples: the nodes that the encoder met, what it knew at each, and what it chose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from patchcodec.encoder.search.nodes import take_patch
from patchcodec.encoder.search.trellis import Search
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.context import context_order, observe
from patchcodec.format.decoder.patches.tile import CELL_MARGIN, Node, Tile, block_node, first_amplitude
from patchcodec.format.layout import CELL, OCTAVE, SIDE_FEATURES, SIZES, context_length
from patchcodec.kernels.jit import kernel

SPLIT = -1  # the class of a node that is not a patch


class Samples(NamedTuple):
    """A row per node of one level."""

    vectors: np.ndarray  # the context and then the patch, less the base level
    side: np.ndarray
    step: np.ndarray
    tilt: np.ndarray
    class_: np.ndarray
    k: np.ndarray  # how many indices a patch has
    indices: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Samples":
        return Samples(*(column[rows] for column in self))


def join(parts: Sequence[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _fill(tile: Tile, search: Search, level: int, places: np.ndarray, samples: Samples) -> None:
    for row in range(len(places)):
        plane, y, x = places[row, 0], places[row, 1], places[row, 2]
        node = Node(plane, level, y, x, block_node(tile, plane, y, x).step)
        observe(tile, node)
        for i in range(take_patch(tile, search, node)):
            samples.vectors[row, i] = tile.work["context"][i]
        for i in range(SIDE_FEATURES):
            samples.side[row, i] = tile.work["side"][i]
        samples.step[row] = node.step
        for i in range(samples.k[row]):
            amplitude = tile.amplitudes[first_amplitude(tile, node) + i]
            samples.indices[row, i] = (amplitude + 1) >> 1 if amplitude > 0 else amplitude >> 1


def collect(tile: Tile, search: Search, level: int) -> Samples:
    """The samples of one level of a tile that has been searched."""
    size, rows, columns = SIZES[level], tile.work["height"] // CELL, tile.work["width"] // CELL
    cells = tile.cells[:, CELL_MARGIN:, CELL_MARGIN:][:, : rows : size // CELL, : columns : size // CELL]
    reached = cells[..., fields.DEPTH] >= level * OCTAVE
    places, cells = np.ascontiguousarray(np.argwhere(reached) * (1, size, size)), cells[reached]
    is_patch = cells[:, fields.DEPTH] == level * OCTAVE
    samples = Samples(
        vectors=np.empty((len(cells), context_length(size) + size * size), np.int16),
        side=np.empty((len(cells), SIDE_FEATURES), np.int16),
        step=np.empty(len(cells), np.int32),
        tilt=np.full(len(cells), tile.work["tilt"], np.int16),
        class_=np.where(is_patch, cells[:, fields.CLASS], SPLIT),
        k=cells[:, fields.COUNT] * is_patch,
        indices=np.zeros((len(cells), tile.work["kept"][level]), np.int16),
    )
    _fill(tile, search, level, places, samples)
    samples.vectors[:, context_order(size)] = samples.vectors[:, : context_length(size)].copy()
    return samples
