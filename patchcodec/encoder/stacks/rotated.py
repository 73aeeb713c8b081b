"""Layers that code a block to about one step: its principal components, then each plane's own rest."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from patchcodec.analysis.events import Events, find_events, find_spots
from patchcodec.analysis.group import Piece
from patchcodec.analysis.rotation import FEW_CELLS, SAMPLED_CELLS, Rotation, choose_rotation, sample_cells
from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.encoder.stacks.builder import BlockBuilder, CodedLayer, LayerCoder
from patchcodec.encoder.stacks.quantiser import STEP, Quantiser
from patchcodec.format.block import Scale, Term

EFFORTS_SPARED = 3  # by layers under a dense correction, which takes nearly all the bytes anyway
PICTURE_STEP = 16  # in the samples of a layer
PICTURE_STEPS = 4000  # so many fit in one layer
_EVENT_SIGMAS = 6.5  # so far an event stands out from the error around it
_FAINTEST_EVENT, _SURE_EVENT = 0.25, 4.0  # in steps: a plane coded alone would keep any spot of the second
_EVENT_STEP = 1.0  # times its plane's error, or up to twice that
_AXIS_BITS, _PICTURE_BITS = 9, 200  # what an element of an axis takes, and a picture's header
_AXIS_ERROR = 1.5  # in steps, over a whole component: finer axes take more bits than they save
_UNIT = STEP // PICTURE_STEP  # the gain of a layer that stands for one plane
_STRONG = 1.0  # in steps: the spread of a component that is more than a few events
_DENSE = 0.25  # in steps: a plane's own layer that leaves this much has kept what stands out from that
_ROWS_AT_ONCE = 64
_CELLS_TO_PREDICT = 8192  # of all planes together, on which a rotation under a correction is chosen
_FLOAT32_STEPS = 2**14  # up to here, float32 is far more precise than a step


def rotation_for(piece: Piece, scales: Sequence[Scale], is_prediction: bool = False) -> Rotation:
    area = piece.samples[0].size
    few = min(max(_CELLS_TO_PREDICT // len(scales), FEW_CELLS), SAMPLED_CELLS // 2)
    sampled = sample_cells(piece.filled, few if is_prediction else SAMPLED_CELLS)
    cells = np.stack([Quantiser(scale).steps(one) for scale, one in zip(scales, sampled, strict=True)])
    prices = _AXIS_BITS * len(cells) / area, _PICTURE_BITS / area
    return choose_rotation(cells, *prices, piece.group.source.colours)


def _code(coder: LayerCoder, values: np.ndarray, term: Term) -> tuple[list[CodedLayer], float]:
    """Layers for `values`, which become what those leave, and the level that the layers count from.

    What spans too many steps for one layer is first coded more coarsely.
    """
    layers, start = [], 0.0
    while True:
        low, high = float(values.min()), float(values.max())
        coarseness = max(math.ceil((high - low) / PICTURE_STEPS), 1)
        values -= low
        start += low
        if low < high:
            pixels = np.rint(values * (PICTURE_STEP / coarseness)).astype(np.uint16)
            layers.append(
                coder.picture(pixels, (term._replace(gain=term.gain * coarseness),), step=PICTURE_STEP)
            )
            values -= layers[-1].channels[0] * values.dtype.type(coarseness / PICTURE_STEP)
        if coarseness == 1:
            return layers, start


def _whole_axes(rotation: Rotation, area: int) -> list[Term]:
    """The stronger a component, the more an error in its axis costs, so the finer its weights are."""
    coarsest = 1 / (8 * math.sqrt(len(rotation.own)))
    gains = np.ceil(np.minimum(_AXIS_ERROR / (rotation.spreads * math.sqrt(area) + 1), coarsest) * _UNIT)
    weights = np.rint(rotation.axes * (_UNIT / gains[:, None])).astype(np.int64)
    return [Term(int(gain), 0, row.tolist()) for gain, row in zip(gains, weights, strict=True)]


def _add_mixed(planes: np.ndarray, axes: np.ndarray, components: np.ndarray) -> None:
    """A few rows at a time, to need no second copy of the planes."""
    for top in range(0, planes.shape[1], _ROWS_AT_ONCE) if len(axes) else ():
        rows = np.s_[:, top : top + _ROWS_AT_ONCE]
        planes[rows] += np.tensordot(axes.T.astype(planes.dtype), components[rows], 1)


def _split(
    rest: np.ndarray, axes: np.ndarray, is_weak: np.ndarray, with_events: bool
) -> tuple[np.ndarray, Events]:
    """Take the components out of `rest`, and leave its events in it.

    Those are sought in what the strong components leave, as a weak one would share them out among the planes.
    """
    unmixing = np.linalg.pinv(axes).T.astype(rest.dtype)
    components = np.tensordot(unmixing, rest, 1)
    _add_mixed(rest, -axes[~is_weak], components[~is_weak])
    events = find_events(rest, _EVENT_SIGMAS, _FAINTEST_EVENT) if with_events else {}
    for (plane, spots), number in itertools.product(events.items(), np.flatnonzero(is_weak)):
        components[number][spots] -= unmixing[number, plane] * rest[plane][spots]
    _add_mixed(rest, -axes[is_weak], components[is_weak])
    return components, events


def _code_events(
    coder: LayerCoder, rest: np.ndarray, spots: np.ndarray, plane: int
) -> tuple[list[CodedLayer], float]:
    """A lone spot needs a finer step than a picture does, the more so where all else is far under a step."""
    fineness = 2 ** int(np.clip(-math.log2(_EVENT_STEP * rest.std() + 2**-8), 1, 5))
    effort = max(coder.options.effort, DEFAULT_EFFORT)  # a hasty search overlooks a lone spot
    careful = LayerCoder(dataclasses.replace(coder.options, effort=effort))
    layers, start = _code(careful, rest * spots * fineness, Term(_UNIT // fineness, plane))
    return layers, start / fineness


def rotated(
    piece: Piece, scales: Sequence[Scale], rotation: Rotation, coder: LayerCoder, is_corrected: bool = False
) -> BlockBuilder:
    """Unless a correction follows, a plane also gets a layer for spots that components miss or make up."""
    builder, quantisers = BlockBuilder(piece, scales, coder), [Quantiser(scale) for scale in scales]
    is_wide = max(quantiser.length for quantiser in quantisers) > _FLOAT32_STEPS
    rest = np.empty(piece.samples.shape, np.float64 if is_wide else np.float32)
    for plane, quantiser in enumerate(quantisers):
        steps = quantiser.steps(piece.filled[plane])
        rest[plane] = steps - (mean := steps.mean())
        builder.offsets[plane] = mean * STEP
    terms = _whole_axes(rotation, rest[0].size)
    with_events = not is_corrected and (len(rotation.axes) > 0 or not rotation.own.all())
    axes = np.array([np.multiply(term.weights, term.gain / _UNIT) for term in terms]).reshape(-1, len(rest))
    is_weak = rotation.spreads < _STRONG
    if is_corrected and not rotation.own.any():
        components = np.tensordot(np.linalg.pinv(axes).T.astype(rest.dtype), rest, 1)
        events: Events = {}
    else:
        components, events = _split(rest, axes, is_weak, with_events and len(terms) < len(rest))
    coded = coder.each(
        lambda coder, number: _code(coder, components[number], terms[number]), range(len(terms))
    )
    for axis, (layers, start) in zip(axes, coded, strict=True):
        builder.layers += layers
        builder.offsets += axis * start * STEP
    if is_corrected and not rotation.own.any():
        return builder
    _add_mixed(rest, axes, components)  # which are now their own errors
    if piece.hidden is not None:
        rest[piece.hidden & ~rotation.own[:, None, None]] = 0
    for plane, spots in (find_spots(rest, _SURE_EVENT) if with_events else {}).items():
        events[plane] = spots | events.get(plane, False)

    def code(coder: LayerCoder, plane: int) -> tuple[list[CodedLayer], float]:
        layers, start = _code(coder, rest[plane], Term(_UNIT, plane)) if rotation.own[plane] else ([], 0)
        if plane in events and not (rotation.own[plane] and rest[plane].std() > _DENSE):
            more, further = _code_events(coder, rest[plane], events[plane], plane)
            return layers + more, start + further
        return layers, start

    for plane, (layers, start) in enumerate(coder.each(code, range(len(rest)))):
        builder.layers += layers
        builder.offsets[plane] += start * STEP
    return builder
