"""Exact floats that take few distinct values, such as counts times a scale factor."""

import math

import numpy as np

from patchcodec.analysis.group import Piece
from patchcodec.encoder.stacks.builder import BlockBuilder, CodedBlock, CodedLayer, LayerCoder
from patchcodec.encoder.stacks.quantiser import LEVEL_BITS, knots_for
from patchcodec.format.block import Scale

_SAMPLED, _DISTINCT_SHARE = 2**15, 0.5
_MOST_COUNTS = 2**20
_REFITS = 30


def has_few_values(samples: np.ndarray) -> bool:
    some = samples.ravel()[:: samples.size // _SAMPLED + 1]
    return len(np.unique(some)) < _DISTINCT_SHARE * len(some)


def _line_through(values: np.ndarray) -> tuple[float, float] | None:
    """The first value and the spacing of an even ladder that these sorted values were rounded from.

    Lawson's reweighting makes the largest error least, so each rung rounds to its value if any line's do.
    """
    gaps = np.diff(values.astype(np.float64))
    if not len(gaps) or gaps.sum() > _MOST_COUNTS * gaps.min():
        return None
    counts = np.cumsum([0, *np.rint(gaps / np.median(gaps[gaps < 1.5 * gaps.min()]))])
    roundings = np.ldexp(
        np.finfo(values.dtype).eps / 2, np.frexp(np.maximum(np.abs(values), gaps.min()))[1], dtype=np.float64
    )
    rows = np.column_stack([np.ones(len(counts)), counts]) / roundings[:, None]
    wanted, weights = values / roundings, np.ones(len(counts))
    for _ in range(_REFITS):
        roots = np.sqrt(weights / weights.sum())
        line = np.linalg.lstsq(rows * roots[:, None], wanted * roots)[0]
        errors = np.abs(rows @ line - wanted)
        if errors.max() < 0.5:
            break
        weights *= errors + 1e-6
    return (float(line[0]), float(line[1])) if errors.max() < 2 else None


def as_counts(piece: Piece, coder: LayerCoder) -> CodedBlock | None:
    """A picture of the counts, with the scale factor as its gain. What that misses becomes an exception."""
    values = np.unique(piece.samples if piece.hidden is None else piece.samples[~piece.hidden])
    if values.itemsize != 4 or not np.isfinite(np.ptp(values.astype(np.float64)) if len(values) else np.inf):
        return None  # a level has too few bits for a double
    if not (line := _line_through(values)):
        return None
    (first, spacing), reach = line, 2 * float(np.abs(values).max())
    exponent = math.frexp(reach)[1] - LEVEL_BITS + 1
    knots = knots_for((-reach, reach), exponent)
    assert knots
    builder = BlockBuilder(piece, [Scale(knots, 1, exponent)] * len(piece.samples), coder)
    builder.offsets += round(math.ldexp(first, -exponent)) - knots[0]

    def code(coder: LayerCoder, plane: int) -> list[CodedLayer]:
        counts = np.rint((piece.filled[plane].astype(np.float64) - first) / spacing).clip(0)
        return coder.digits(counts.astype(np.int64), round(math.ldexp(spacing, -exponent)), plane)

    builder.layers = [coded for layers in coder.each(code, range(len(piece.samples))) for coded in layers]
    return builder.finish(0)


def as_exceptions(piece: Piece, coder: LayerCoder) -> CodedBlock:
    """The samples as they are, in which the block's general compressor finds the repeats."""
    builder = BlockBuilder(piece, [Scale()] * len(piece.samples), coder)
    return builder.finish(0)
