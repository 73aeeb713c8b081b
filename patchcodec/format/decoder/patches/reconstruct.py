"""From a patch's class and amplitudes to its samples. The search and the decoder share this."""

import numpy as np

from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.coefficients import own_step
from patchcodec.format.decoder.patches.fixed import (
    BAND,
    INT16_MAX,
    LANES,
    add_product,
    descale,
    exp2,
    log2,
    product,
)
from patchcodec.format.decoder.patches.tile import (
    BITS,
    CELL_FIELDS,
    Node,
    Tile,
    cell_at,
    copy_square,
    first_amplitude,
    matrix_of,
    window_at,
)
from patchcodec.format.layout import (
    BLOCK,
    BLOCK_CELLS,
    CALM_RANK,
    OCTAVE,
    SAMPLE_LIMIT,
    USUAL_STEP,
    WEIGHT_BITS,
)
from patchcodec.kernels.jit import inline, inner, wide
from patchcodec.kernels.simd import astype, bits_of, full, load, store, total, where

_ALL_LANES = (1 << BAND) - 1


@inner
def predict(tile: Tile, node: Node, class_: int) -> None:
    """Set `sums` to what the class expects of the patch."""
    work, weights = tile.work, tile.weights
    reduce = matrix_of(tile, node.level, fields.REDUCE, class_)
    expand = matrix_of(tile, node.level, fields.EXPAND, class_)
    rank = min(expand.inputs, CALM_RANK) if work["is_calm"] else expand.inputs
    for band in range(0, rank, BAND):
        sums = product(weights, reduce, band, work["context"])
        store(work["reduced"], band, descale(sums, WEIGHT_BITS, -INT16_MAX, INT16_MAX))
    mean = matrix_of(tile, node.level, fields.MEAN, 0)
    for band in range(0, expand.outputs, BAND):
        level = full(BAND, work["base"], np.int32)
        if mean.outputs:
            level = astype(load(weights, mean.start + node.plane * mean.inputs + band, BAND), np.int32)
        store(work["sums"], band, (level - work["base"]) << WEIGHT_BITS)
    add_product(weights, expand, work["reduced"], rank, work["sums"])


@inline
def _find_values(tile: Tile, node: Node, class_: int, count: int) -> tuple[int, bool]:
    """Fill in `values` and `excess`. Return the sum of the amplitudes, and whether there is any excess."""
    work, first = tile.work, first_amplitude(tile, node)
    coarseness = matrix_of(tile, node.level, fields.COARSENESS, class_).start
    sums = any_excess = full(BAND, 0, np.int32)
    for band in range(0, count, BAND):
        signed = astype(load(tile.amplitudes, first + band, BAND), np.int32)
        amplitudes = where(load(LANES, 0, BAND) < count - band, max(signed, 0 - signed), 0)
        steps = exp2(own_step(tile, node, astype(load(tile.weights, coarseness + band, BAND), np.int32)))
        # In two parts, to fit 32 bits.
        sizes = amplitudes * (steps >> 8) + ((amplitudes * (steps & 255) + 128) >> 8)
        values = where(signed < 0, 0 - sizes, sizes)
        excess = (values + (INT16_MAX + 1)) >> 16
        store(work["values"], band, values)
        store(work["excess"], band, excess)
        sums, any_excess = sums + amplitudes, any_excess | excess
    return wide(total(sums)), bits_of(any_excess == 0) != _ALL_LANES


@inner
def _add_excess(tile: Tile, node: Node, class_: int, count: int) -> None:
    """The rare values beyond 16 bits need a second product, which counts 2**16 times."""
    work, basis = tile.work, matrix_of(tile, node.level, fields.BASIS, class_)
    for band in range(0, basis.outputs, BAND):
        store(work["excess_sums"], band, full(BAND, 0, np.int32))
    add_product(tile.weights, basis, work["excess"], count, work["excess_sums"])
    for band in range(0, basis.outputs, BAND):
        store(
            work["sums"], band, load(work["sums"], band, BAND) + (load(work["excess_sums"], band, BAND) << 16)
        )


@inline
def _density(amount: int, level: int) -> int:
    return (log2((amount << (2 * level)) + 4) - 2 * OCTAVE) >> 1


@inner
def note_patch(
    tile: Tile, node: Node, densities: tuple[int, int], coded: tuple[int, int], offset: tuple[int, int]
) -> None:
    """Give a patch's cells its activity and reach, its class and count, and its offset."""
    note, span = tile.work["note"], BLOCK_CELLS >> node.level
    note[fields.DEPTH], note[fields.GRADE] = node.level * OCTAVE, (node.step - USUAL_STEP) >> 1
    note[fields.ACTIVITY], note[fields.REACH] = densities
    note[fields.CLASS], note[fields.COUNT] = coded
    note[fields.UP], note[fields.BACK] = offset
    # The last field, BITS, is the coder's to set.
    values, first = load(note, 0, BITS), cell_at(tile.cells, node.plane, node.y, node.x)
    for row in range(span):
        for column in range(span):
            store(tile.cells, first + (row * tile.cells.shape[2] + column) * CELL_FIELDS, values)


@inner
def paint(tile: Tile, node: Node, class_: int, count: int) -> None:
    """Finish the patch whose prediction is in `sums`: write its samples, and note it in its cells."""
    work, size, amplitudes = tile.work, BLOCK >> node.level, 0
    if count:
        amplitudes, has_excess = _find_values(tile, node, class_, count)
        basis = matrix_of(tile, node.level, fields.BASIS, class_)
        add_product(tile.weights, basis, work["values"], count, work["sums"])
        if has_excess:
            _add_excess(tile, node, class_, count)
    base = work["base"] << WEIGHT_BITS
    for band in range(0, size * size, BAND):
        sums = load(work["sums"], band, BAND) + base
        store(work["samples"], band, descale(sums, WEIGHT_BITS, -SAMPLE_LIMIT, SAMPLE_LIMIT))
    copy_square(size, (work["samples"], 0, size), window_at(tile.planes, node.plane, node.y, node.x))
    densities = _density(amplitudes, node.level), _density(count, node.level)
    note_patch(tile, node, densities, (class_, count), (0, 0))
