"""What each target means for a group of planes. Each function gives the way to code the group's blocks."""

from collections.abc import Callable

import numpy as np

from patchcodec.analysis.group import Group, Piece
from patchcodec.analysis.rotation import sample_cells
from patchcodec.defaults import DEFAULT_QUALITY
from patchcodec.encoder.search.tuning import filter_for, first_step, tune_for
from patchcodec.encoder.stacks import blocks
from patchcodec.encoder.stacks.builder import CodedBlock, LayerCoder
from patchcodec.encoder.stacks.quantiser import FINEST_WHOLE_STEP, straight
from patchcodec.format.block import Scale
from patchcodec.format.layout import PLANE_RANGE

BlockCoder = Callable[[Piece, LayerCoder], CodedBlock]

_BOUND_PER_STEP = 0.9  # rounding to within this leaves the same rms error as coding at a step
_OUTLIER_SHARE, _MOST_OUTLYING = 0.001, 64  # hot pixels do not set a range, unless little else varies


def bounded(bound: float) -> BlockCoder:
    return lambda piece, coder: blocks.within(piece, bound, coder)


def at_step(group: Group, step: float) -> BlockCoder:
    """The least squared error for its bytes."""
    dtype = group.samples.dtype
    scale = group.range and straight(group.range, step, dtype)
    if not group.range or group.range[0] == group.range[1]:
        return bounded(0)
    if not scale or (dtype.kind != "f" and step < FINEST_WHOLE_STEP):
        return bounded(_BOUND_PER_STEP * step)

    def code(piece: Piece, coder: LayerCoder) -> CodedBlock:
        """Planes that are coded alone get the filter that they would have as pictures."""
        stated, usual = coder.options.filter, filter_for(DEFAULT_QUALITY, coder.options.effort, "psnr")
        scales = [scale] * len(group.samples)
        return blocks.at_step(piece, scales, coder, step=step, filter=usual if stated is None else stated)

    return code


@np.errstate(over="ignore", invalid="ignore")  # a range that overflows gets no scale, and is exact
def _quality_scales(group: Group, quality: float) -> list[Scale]:
    """As in a picture, the step is a share of the range of 8 bits, or else of the channel's own."""
    share = 2 ** (first_step(quality, tune_for("psnr", 1)) - 8) / PLANE_RANGE
    dtype, cells, scales = group.samples.dtype, sample_cells(group.samples), [Scale()] * len(group.samples)
    is_shown = np.ones(cells.shape, bool) if group.hidden is None else ~sample_cells(group.hidden)
    for members, (low, high) in group.channels():
        values = cells[members][is_shown[members]].astype(np.float64)
        bulk = np.ptp(np.quantile(values, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE])) if values.size else 0
        step = share * (256 if dtype == np.uint8 else max(float(bulk), (high - low) / _MOST_OUTLYING))
        if dtype.kind == "f" or step >= FINEST_WHOLE_STEP:
            for plane in members:
                scales[plane] = straight((low, high), step, dtype) or Scale()
    return scales


def at_quality(group: Group, quality: float) -> BlockCoder:
    scales = _quality_scales(group, quality)
    return lambda piece, coder: blocks.at_step(piece, scales, coder, quality=quality)
