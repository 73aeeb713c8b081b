"""`noise_error`: an rms error of at most a share of the noise, at every level.

Each sample is rounded to a step that follows the noise at its level. Noise that is wider than half a step
spreads the samples over neighbouring steps, so the rounding adds nothing to a mean and takes nothing from a
faint source. A codec that drops small coefficients would take both for noise.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from patchcodec.analysis.group import Group, Piece
from patchcodec.analysis.labels import are_codes
from patchcodec.analysis.mosaic import is_mosaic
from patchcodec.analysis.noise import NoiseLevels, noise_by_level
from patchcodec.analysis.rotation import Rotation, cell_noise, sample_cells, usable_cells
from patchcodec.analysis.sampling import distinct, grown
from patchcodec.analysis.validity import either
from patchcodec.encoder.stacks import blocks
from patchcodec.encoder.stacks.builder import BlockBuilder, CodedBlock, LayerCoder
from patchcodec.encoder.stacks.quantiser import MOST_STEPS, STEP, Quantiser, curved
from patchcodec.encoder.stacks.rotated import EFFORTS_SPARED, rotated, rotation_for
from patchcodec.format.block import Scale
from patchcodec.format.decoder.block import samples_of
from patchcodec.format.decoder.values import SITES

_MARGIN = 0.93  # of the error that is allowed: the rest is room for the error in measuring the noise
_WIDEST_STEP = 1.9  # in sigmas: a wider one needs dither to keep faint sources to 1%
_ROUNDINGS = 2  # in a step of the scale, which is that of the patches under them
_MOST_TIES = 0.3  # if more samples equal their neighbours, the noise is under one unit, or there is none
_FEW_VALUES = 64
_LEAST_STEP = 1.5  # in units: a finer step saves nothing
_STEPS_IN_TEXTURE = 64  # across the range, at least
_TAIL = 3  # in sigmas: so far below a level, a sample may still be its noise
_DIMMING = 2.0 ** np.arange(-10, 1)  # shares of the darkest noise that was measured
_PILED_UP = 8  # so many samples at one value, just under a bad pixel's, are saturated
_CELLS_FOR_THIRDS = 48
_BANDS = 4  # of levels, in each of which the error is checked
_MOST_BIAS = 0.02  # in sigmas, and twice the share of a mean
_BY_CHANCE = 4  # standard errors
_USUAL_BITS = 3  # for a sample: a block that takes more may be smaller when exact
_FINER = (1, 0.8, 0.5, 0)  # the step at each attempt; 0 is exact


class PlaneNoise(NamedTuple):
    levels: NoiseLevels  # of its channel
    share: float  # of that, which this plane has
    unit: float  # the gap between neighbouring values, such as one photon's
    scale: Scale

    def at(self, values: np.ndarray) -> np.ndarray:
        return self.share * self.levels.at(values)


class NoisyGroup(Group):
    """A constant area has no noise, so here it is not picture."""

    def hidden_in(self, number: int) -> np.ndarray | None:
        return either(super().hidden_in(number), _constant_areas(self.samples[number]))


def _constant_areas(plane: np.ndarray) -> np.ndarray | None:
    """The samples that lie in a constant square of 3x3."""
    rows = (plane[:, :-2] == plane[:, 1:-1]) & (plane[:, 1:-1] == plane[:, 2:])
    centres = rows[:-2] & rows[1:-1] & rows[2:]
    if not centres.any():
        return None
    centres &= (plane[:-2, 2:] == plane[1:-1, 2:]) & (plane[1:-1, 2:] == plane[2:, 2:])
    return grown(np.pad(centres, 1)) if centres.any() else None


def _own_share(levels: np.ndarray, ratios: np.ndarray) -> float:
    """A plane's noise against its channel's, where that is least: in its dark, middling or bright cells."""
    ratios = ratios[np.argsort(levels)]
    ratios = ratios[np.isfinite(ratios)]
    thirds = np.array_split(ratios, 3) if len(ratios) >= _CELLS_FOR_THIRDS else [ratios]
    return min(float(np.median(third)) for third in thirds) if len(ratios) else 1


def _without_texture(shares: np.ndarray, are_bands: bool) -> np.ndarray:
    """What looks like more noise than a channel's other planes have is likely texture.

    Bands do differ in noise. But the outermost have neighbours on one side only, which explain less.
    """
    if not are_bands:
        return np.minimum(shares, min(np.median(shares), 1))
    return np.minimum(shares, np.pad(shares[1:-1], 1, "edge")) if len(shares) > 2 else shares


def _channel_noise(group: Group, planes: list[int]) -> NoiseLevels:
    parts = SITES if is_mosaic(group.samples[planes[0]]) else (np.s_[:, :],)
    masks = (
        None if group.hidden is None else [group.hidden[plane][part] for plane in planes for part in parts]
    )
    return noise_by_level([group.samples[plane][part] for plane in planes for part in parts], masks)


def _unit_of(cells: np.ndarray) -> float | None:
    """The usual gap between the values in some cells; None if they show codes, or no noise."""
    values = distinct(cells)
    ties = max(np.mean(np.diff(cells, axis=axis) == 0) for axis in (1, 2)) if len(values) > 1 else 1
    if not ties <= _MOST_TIES or (len(values) <= _FEW_VALUES and are_codes(values)):
        return None
    return float(np.quantile(np.diff(values.astype(float)), 0.25))


def _needs_dither(share: float) -> bool:
    return _MARGIN * share * math.sqrt(6) > _WIDEST_STEP


def _steps(sigmas: np.ndarray, share: float, unit: float) -> np.ndarray:
    """Rounding to a step adds a twelfth of its square to the variance. So does dither of that width."""
    room = 12 * np.square(_MARGIN * share) - 2 * np.square(unit / sigmas)  # in variances of the noise
    widths = np.sqrt(room.clip(0) / 2) if _needs_dither(share) else np.sqrt(room.clip(0, _WIDEST_STEP**2))
    return np.fmax(widths * sigmas, unit)


def _down_to(darkest: float, noise: NoiseLevels) -> tuple[np.ndarray, np.ndarray]:
    """Levels, with the least noise that they can have, down to features too small to be measured.

    Those may be all but black, and a sensor's variance falls no faster than the light.
    """
    edge = noise.levels[0] - _TAIL * noise.sigmas[0]
    if not darkest < edge - _TAIL * noise.sigmas[0]:
        return noise.levels, noise.sigmas
    levels, sigmas = darkest + (edge - darkest) * _DIMMING**2, noise.sigmas[0] * _DIMMING
    return np.append(levels, noise.levels), np.append(sigmas, noise.sigmas)


@np.errstate(all="ignore")  # what overflows gets no scale, and is exact
def measure(group: Group, share: float) -> list[PlaneNoise | None]:
    """Each plane's noise and scale; None for one that stays exact.

    The planes of a channel share a curve, since different curves would undo what they have in common.
    """
    cells = sample_cells(group.samples)
    is_usable = usable_cells(cells, group.hidden)
    sigmas, means = cell_noise(cells, is_usable), cells.mean((2, 3), np.float64)
    units = [_unit_of(own[usable]) for own, usable in zip(cells, is_usable, strict=True)]
    found: list[PlaneNoise | None] = [None] * len(cells)
    for members, ends in group.channels():
        if not (planes := {plane: unit for plane in members if (unit := units[plane])}):
            continue
        noise, unit = _channel_noise(group, list(planes)), float(np.median(list(planes.values())))
        noise = noise._replace(sigmas=np.where(noise.ties > _MOST_TIES, 0, noise.sigmas))
        steps = _steps(noise.sigmas, share, unit)
        # Only whole numbers can be exact at some levels and not at others.
        if np.median(steps) < _LEAST_STEP * unit or not (noise.sigmas.all() or unit == 1):
            continue
        levels, least_sigmas = _down_to(ends[0], noise)
        if not (shared := curved(ends, levels, _ROUNDINGS * _steps(least_sigmas, share, unit), cells.dtype)):
            continue
        shares = np.array(
            [_own_share(means[plane], sigmas[plane] / noise.at(means[plane])) for plane in planes]
        )
        for plane, own in zip(planes, _without_texture(shares, group.has_bands).tolist(), strict=True):
            finer = np.max(steps / _steps(own * noise.sigmas, share, unit))
            if noise.is_white.mean() < 0.5:  # texture may have passed for noise
                finer = max(finer, steps.min() * _STEPS_IN_TEXTURE / (ends[1] - ends[0]))
            if finer * Quantiser(shared).length * _ROUNDINGS <= MOST_STEPS:
                found[plane] = PlaneNoise(noise, own, unit, _refined(shared, 1 / finer))
    return found


def _refined(scale: Scale, factor: float) -> Scale:
    """With a step of `factor` times its own."""
    return scale._replace(divisor=math.ceil(scale.divisor / factor - 0.25)) if factor else Scale()


def _dither(shape: tuple[int, ...], seed: tuple[int, ...]) -> np.ndarray:
    """Even between -0.5 and 0.5, and another in every place, so that it averages out."""
    return np.random.default_rng(seed).random(shape, np.float32) - np.float32(0.5)


def _ends_of_sensor(samples: np.ndarray, low: float, high: float) -> list[tuple[float, bool]]:
    """The values that repeat at an end of the range, and whether each is a ceiling."""
    next_highest = samples[samples < high].max(initial=low)
    ends = (low, False, 2), (high, True, 2), (next_highest, True, _PILED_UP)
    return [(end, is_ceiling) for end, is_ceiling, least in ends if np.count_nonzero(samples == end) >= least]


class _Attempt:
    """One coding of a block, and the planes in which it broke the promise."""

    def __init__(
        self, piece: Piece, noises: list[PlaneNoise | None], share: float, scales: list[Scale]
    ) -> None:
        self.piece, self.noises, self.share, self.scales = piece, noises, share, scales
        self.failed: set[int] = set()

    def _corrected(self, piece: Piece, rotation: Rotation | None, coder: LayerCoder) -> BlockBuilder:
        """With no `rotation`, the rounded samples are coded as they are, and otherwise over a prediction."""
        builder = BlockBuilder(piece, self.scales, coder)
        if rotation:
            builder = rotated(
                piece, self.scales, rotation, coder.with_effort(-EFFORTS_SPARED), is_corrected=True
            )
        planes = [plane for plane, scale in enumerate(self.scales) if scale.knots]
        builder.layers += blocks.corrections(
            builder, planes, functools.partial(self._changes, piece), is_noise=True
        )
        return builder

    def code(self, coder: LayerCoder) -> CodedBlock:
        """Patches predict white noise's mean better than JPEG XL does, and streaks or a mosaic worse."""
        rotation: Rotation | None = rotation_for(self.piece, self.scales, is_prediction=True)
        if rotation and not len(rotation.axes):
            trial = blocks.trial_piece(self.piece)
            sizes = [blocks.size_of(self._corrected(trial, one, coder).layers) for one in (rotation, None)]
            rotation = rotation if sizes[0] < sizes[1] else None
        return blocks.with_patterns(self._corrected(self.piece, rotation, coder)).finish(review=self._review)

    @np.errstate(all="ignore")
    def _changes(self, piece: Piece, plane: int, totals: np.ndarray) -> tuple[np.ndarray, int]:
        """Whole numbers decode to uneven gaps. To bias nothing, each choice goes by its own gap."""
        samples, scale, noise = piece.filled[plane], self.scales[plane], self.noises[plane]
        assert noise
        gain, (_, rows, columns) = STEP // _ROUNDINGS, piece.part
        changes = ((Quantiser(scale).steps(samples) * STEP).astype(np.int64) - totals) // gain
        totals += changes * gain
        below, above = (samples_of(ends, scale, samples.dtype) for ends in (totals, totals + gain))
        past, gap = (np.subtract(one, below, dtype=np.float64) for one in (samples, above))
        # Without some dither, values that come in units would fall in with the thresholds.
        width = gap if _needs_dither(self.share) else np.minimum(gap, noise.unit)
        past += width * _dither(samples.shape, (piece.group.planes[plane], rows.start, columns.start))
        return changes + (past > gap / 2), gain

    @np.errstate(all="ignore")
    def _review(self, plane: int, decoded: np.ndarray, exceptions: np.ndarray) -> None:
        samples, noise, ends = self.piece.samples[plane], self.noises[plane], self.piece.group.ranges[plane]
        assert noise and ends
        for end, is_ceiling in _ends_of_sensor(samples, *ends):
            is_end = (samples == end) | (decoded == end if is_ceiling else False)
            exceptions |= is_end & (decoded != samples)
        errors = np.subtract(decoded, samples, dtype=np.float64)
        errors[exceptions] = 0
        cells, cell_errors = sample_cells(samples[None])[0], sample_cells(errors[None])[0]
        sigmas = noise.at(cells)
        ratios = np.where(cell_errors == 0, 0, cell_errors / sigmas)
        bands = np.array_split(ratios[cells.mean((1, 2)).argsort()], min(_BANDS, len(cells)))
        is_close = all(np.square(band).mean() <= self.share**2 for band in bands)
        sigma, mean = np.nanmedian(sigmas), np.nanmean(cells)
        by_chance = _BY_CHANCE * cell_errors.std() / math.sqrt(errors.size)
        if not (is_close and abs(errors.mean()) <= _MOST_BIAS * min(sigma, abs(mean) / 2) + by_chance):
            self.failed.add(plane)


def within_noise(
    piece: Piece, noises: list[PlaneNoise | None], share: float, coder: LayerCoder
) -> CodedBlock:
    """A plane that breaks the promise is coded more finely, and in the end exactly."""

    def exactly() -> CodedBlock:
        return blocks.within(Piece(piece.group.as_exact(), *piece.part[1:]), 0, coder)

    failures = [0] * len(noises)
    while True:
        scales = [
            _refined(noise.scale, _FINER[count]) if noise else Scale()
            for noise, count in zip(noises, failures, strict=True)
        ]
        if not any(scale.knots for scale in scales):
            return exactly()
        attempt = _Attempt(piece, noises, share, scales)
        block = attempt.code(coder)
        for plane in attempt.failed:
            failures[plane] += 1
        if not attempt.failed:
            is_costly = 8 * len(block.data) > _USUAL_BITS * piece.samples.size
            return min(exactly(), block, key=lambda block: len(block.data)) if is_costly else block
