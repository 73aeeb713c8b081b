"""Chooses a block's layers: for a step, for a bound on every sample's error, or to be exact."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from patchcodec.analysis.group import Piece
from patchcodec.analysis.rotation import FEW_CELLS, Rotation, cell_noise, sample_cells, usable_cells
from patchcodec.encoder.stacks.builder import (
    BlockBuilder,
    CodedBlock,
    CodedLayer,
    LayerCoder,
    as_bytes,
    patterns_of,
)
from patchcodec.encoder.stacks.few_values import as_counts, as_exceptions, has_few_values
from patchcodec.encoder.stacks.quantiser import MOST_STEPS, knots_for, straight
from patchcodec.encoder.stacks.rotated import EFFORTS_SPARED, rotated, rotation_for
from patchcodec.format.block import Scale, Term
from patchcodec.format.image import MAX_FILLS
from patchcodec.format.tiling import Box

BOUNDED_STEPS = (0.3, 0.45)  # that layers try under a correction, as shares of its step
NOISY_STEP = 3.0  # and as a multiple of the noise, if that is coarser: a correction holds noise as cheaply
_LEVELS_PER_BOUND = 128  # for floats, at least
_TRIAL_SIDES, _TRIAL_SHARE, _TRIAL_PLANES = (48, 240), 1 / 24, 6
# Planes on their own are coded with tools that learn more from a whole plane than a trial shows.
_TRIAL_BIAS = 0.96
_LOOSEST_BOUND = 1e290  # with a larger one, the steps would overflow
_HEADER_BYTES = 20  # what is left of a layer's header in a block, about
_SAMPLED_ROWS = 7  # one in so many
_DENSE, _DENSE_NOISE = 0.35, 0.2  # with so many corrections, what is around one says little about it
_SPREADS_IN_A_BYTE = 12  # of noise's mean size: few samples are further out than half of this


def is_picture_type(piece: Piece) -> bool:
    return piece.samples.dtype in (np.uint8, np.uint16)


def as_pictures(piece: Piece, coder: LayerCoder, **target: Any) -> CodedBlock:
    """Each plane, or each colour page, as the ordinary picture that it would be on its own."""
    bound = target.get("max_error", np.inf)
    samples, hidden, source = piece.samples, piece.hidden, piece.group.source
    builder, colours = BlockBuilder(piece, [Scale()] * len(samples), coder), source.colours

    repeats: dict[bytes, list[int]] = {}  # a frame that a recording holds twice is coded once
    for first in range(0, len(samples), colours):
        digest = hashlib.sha256(samples[first : first + colours].tobytes())
        digest.update(b"" if hidden is None else hidden[first : first + colours].tobytes())
        repeats.setdefault(digest.digest(), []).append(first)
    same = {firsts[0]: firsts for firsts in repeats.values()}

    def code(coder: LayerCoder, first: int) -> CodedLayer:
        planes = range(first, first + colours)
        pixels = samples[first] if colours == 1 else np.moveaxis(samples[planes], 0, 2)
        valid = (
            None if hidden is None or not hidden[planes].any() else np.asarray(~hidden[planes].all(axis=0))
        )
        weights = [int(plane in same[first]) for plane in range(first, same[first][-1] + 1)]
        terms = tuple(Term(1, plane, weights) for plane in planes)
        # A picture's mask stands for only so many values.
        if valid is not None and (not valid.any() or len(np.unique(pixels[~valid])) >= MAX_FILLS):
            return coder.picture(pixels, terms, max_error=0)
        return coder.picture(pixels, terms, nodata=source.nodata, valid=valid, **target)

    builder.layers = coder.each(code, list(same))
    return builder.finish(bound)


def at_step(piece: Piece, scales: Sequence[Scale], coder: LayerCoder, **alone: Any) -> CodedBlock:
    """To about one step of the scales. `alone` is that target for planes that gain nothing from others."""
    rotation = rotation_for(piece, scales)
    if alone and is_picture_type(piece) and not len(rotation.axes) and rotation.own.all():
        return as_pictures(piece, coder, **alone)
    if not any(scale.knots for scale in scales):
        return within(piece, 0, coder)
    return with_patterns(rotated(piece, scales, rotation, coder)).finish()


def with_patterns(builder: BlockBuilder) -> BlockBuilder:
    """Add the planes whose scale has no knots, bit for bit. Floats' patterns are ordered as their values."""
    samples = builder.piece.samples

    def code(coder: LayerCoder, plane: int) -> list[CodedLayer]:
        patterns, sign = patterns_of(samples[plane]), 1 << (8 * samples.itemsize - 1)
        if samples.dtype.kind == "f":
            patterns = np.where(patterns >= sign, ~patterns, patterns ^ sign)
        return coder.digits(patterns, 1, plane)

    planes = [plane for plane, scale in enumerate(builder.scales) if not scale.knots]
    builder.layers += [coded for layers in builder.coder.each(code, planes) for coded in layers]
    return builder


def _bit_for_bit(piece: Piece, coder: LayerCoder) -> CodedBlock:
    """The bits of floats look like noise even where only a few values occur, so those have other ways."""
    is_few = piece.samples.dtype.kind == "f" and coder.options.effort > 1 and has_few_values(piece.samples)
    counts = as_counts(piece, coder) if is_few else None
    blocks = [counts or with_patterns(BlockBuilder(piece, [Scale()] * len(piece.samples), coder)).finish(0)]
    if is_few:
        blocks.append(as_exceptions(piece, coder))
    return min(blocks, key=lambda block: len(block.data))


def _noise_layers(changes: np.ndarray, gain: int, plane: int) -> tuple[list[CodedLayer], int]:
    """Layers of bytes, and the change that they count from.

    Low bits are split off until nearly all changes fit in one byte, whose Huffman code then follows their
    distribution. The rare larger ones spill into further bytes.
    """
    low_bits = int(_SPREADS_IN_A_BYTE * np.abs(changes[::_SAMPLED_ROWS]).mean() / 256).bit_length()
    unit = 256 << low_bits
    least = (int(changes.min()) + unit // 2) // unit * unit - unit // 2
    values = changes - least
    values = values.astype(np.min_scalar_type(values.max()))
    if not low_bits:
        return as_bytes(values, gain, plane), least
    low = as_bytes(values & ((1 << low_bits) - 1), gain, plane)
    return low + as_bytes(values >> low_bits, gain << low_bits, plane), least


def corrections(
    builder: BlockBuilder,
    planes: Sequence[int],
    changes_of: Callable[[int, np.ndarray], tuple[np.ndarray, int]],
    is_noise: bool,
) -> list[CodedLayer]:
    """`changes_of` takes a plane's number and totals. It gives the steps to add, and the totals in a step.

    If the layers so far leave only noise, no neighbour says anything about a change.
    """
    piece, totals, is_rest = builder.piece, builder.totals(), bool(builder.layers)

    def code(coder: LayerCoder, plane: int) -> list[CodedLayer]:
        changes, gain = changes_of(plane, totals(plane))
        if is_rest and piece.hidden is not None:
            changes[piece.hidden[plane]] = 0
        if is_rest and np.mean(changes[::_SAMPLED_ROWS] != 0) > (_DENSE_NOISE if is_noise else _DENSE):
            layers, least = _noise_layers(changes, gain, plane)
        else:
            coder = coder.with_effort(+1) if is_rest else coder  # JPEG XL then learns that zeros are common
            layers = coder.digits(changes - (least := int(changes.min())), gain, plane)
        builder.offsets[plane] = round(builder.offsets[plane]) + least * gain
        return layers

    return [coded for layers in builder.coder.each(code, planes) for coded in layers]


def _correct(builder: BlockBuilder, reach: int, planes: Sequence[int], is_noise: bool) -> list[CodedLayer]:
    """The layers that bring every level within `reach` of the right one."""
    step = 2 * reach + 1

    def changes_of(plane: int, totals: np.ndarray) -> tuple[np.ndarray, int]:
        (low, _), divisor, exponent = builder.scales[plane]
        levels = builder.piece.filled[plane]
        if exponent or levels.dtype.kind == "f":
            levels = np.rint(np.ldexp(levels, -exponent, dtype=np.float64))
        totals //= divisor
        changes = np.subtract(levels, totals, out=totals, dtype=np.int64, casting="unsafe")
        changes += reach - low
        return changes // step if reach else changes, step * divisor

    return corrections(builder, planes, changes_of, is_noise)


def _levels_for(piece: Piece, ends: tuple[float, float], bound: float) -> tuple[int, int] | None:
    """The exponent of the levels, and how many of them a sample may be off; None if only patterns will do."""
    dtype = piece.samples.dtype
    if dtype.kind != "f":
        return None if dtype.kind == "b" else (0, int(bound))
    if not bound:
        return (0, 0) if piece.group.is_whole else None
    # Rounding to the float may add half its spacing, but never doubles an error.
    with np.errstate(over="ignore"):
        bound -= min(float(np.spacing(dtype.type(max(map(abs, ends))))), bound) / 2
    exponent = math.frexp(bound / _LEVELS_PER_BOUND)[1] - 1
    return exponent, int(math.ldexp(bound, -exponent) - 0.5)


def trial_piece(piece: Piece) -> Piece:
    height, width = piece.samples.shape[1:]
    side = int(np.clip(math.sqrt(_TRIAL_SHARE * height * width) // 24 * 24, *_TRIAL_SIDES))
    x, y = piece.part[2].start + max(width - side, 0) // 2, piece.part[1].start + max(height - side, 0) // 2
    return Piece(piece.group, *Box(x, y, min(side, width), min(side, height)).slices)


def size_of(layers: Sequence[CodedLayer]) -> int:
    """Without their headers, which do not grow with their area."""
    return sum(max(len(coded.layer.data) - 2 * _HEADER_BYTES, 0) for coded in layers)


def _steps_to_try(piece: Piece, correction: float) -> list[float]:
    cells = sample_cells(piece.filled, FEW_CELLS)
    sigmas = cell_noise(cells, usable_cells(cells, None))
    noise = float(np.nanmedian(sigmas)) if np.isfinite(sigmas).any() else 0
    fine = [share * correction for share in BOUNDED_STEPS if share * correction > noise]
    return fine + [NOISY_STEP * noise] * (NOISY_STEP * noise > 1.5 * max(fine, default=0))


class _Plan(NamedTuple):
    """What lies under the correction."""

    scale: Scale
    rotation: Rotation | None = None
    is_prediction: bool = False  # the correction is dense, and holds nearly all the bytes

    def builder(self, piece: Piece, coder: LayerCoder) -> BlockBuilder:
        scales = [self.scale] * len(piece.samples)
        if self.rotation is None:
            return BlockBuilder(piece, scales, coder)
        coder = coder.with_effort(-EFFORTS_SPARED) if self.is_prediction else coder
        return rotated(piece, scales, self.rotation, coder, is_corrected=True)

    def trial_size(self, piece: Piece, reach: int, coder: LayerCoder) -> float:
        """The bytes that the piece may take, by its middle, and by a few planes for what each has alone."""
        trial, count = trial_piece(piece), len(piece.samples)
        planes = range(0, count, -(-count // _TRIAL_PLANES))
        few = self.rotation and self.rotation._replace(own=self.rotation.own & np.isin(range(count), planes))
        builder = self._replace(rotation=few).builder(trial, coder)
        size = 0.0
        for coded in builder.layers + _correct(builder, reach, planes, self.is_prediction):
            one = size_of([coded]) * piece.samples.size / trial.samples.size + _HEADER_BYTES
            size += one if coded.layer.is_shared else one * count / len(planes)
        if self.rotation:
            return size + self.rotation.axes.size
        distinct = len({plane.tobytes() for plane in trial.samples}) if is_picture_type(piece) else count
        return _TRIAL_BIAS * size * distinct / count


def within(piece: Piece, bound: float, coder: LayerCoder) -> CodedBlock:
    """No sample is further off than `bound`. The best step under the correction varies: try a few."""
    dtype, count = piece.samples.dtype, len(piece.samples)
    ends = piece.filled.min().item(), piece.filled.max().item()
    bound = min(bound, ends[1] - ends[0], _LOOSEST_BOUND)
    exponent, reach = (levels := _levels_for(piece, ends, bound)) or (0, 0)
    if not levels or not (knots := knots_for(ends, exponent)):
        return _bit_for_bit(piece, coder)
    plans = [_Plan(Scale(knots, 1, exponent))]
    is_hasty, correction = coder.options.effort == 1 and not reach, math.ldexp(2 * reach + 1, exponent)
    for step in () if is_hasty else _steps_to_try(piece, correction):
        if scale := straight(ends, max(step, 2 * (ends[1] - ends[0]) / MOST_STEPS), dtype, exponent):
            rotation = rotation_for(piece, [scale] * count, is_prediction := step > correction)
            # Planes on their own gain nothing from patches if they are exact, and pictures know what to try.
            if len(rotation.axes) or (reach and not is_picture_type(piece)):
                plans.append(_Plan(scale, rotation, is_prediction))
    mixing = [plan for plan in plans if plan.rotation and len(plan.rotation.axes)]
    if any(piece.group.has_bands or (plan.is_prediction and dtype.itemsize > 1) for plan in mixing):
        del plans[0]  # what a rotation of bands or of deep, noisy planes promises to save, it does
    best = min(plans, key=lambda plan: plan.trial_size(piece, reach, coder)) if len(plans) > 1 else plans[0]
    if best.rotation is None and is_picture_type(piece):
        return as_pictures(piece, coder, max_error=reach)
    builder = best.builder(piece, coder)
    builder.layers += _correct(builder, reach, range(count), best.is_prediction)
    return builder.finish(bound)
