"""Denoising some planes together, as far as that beats denoising each alone."""

from typing import NamedTuple

import numpy as np

from patchcodec.analysis.sampling import middle_of
from patchcodec.denoising.noise import BLURRED, measure
from patchcodec.denoising.planes import local_mean, shipped_basis
from patchcodec.denoising.settings import Settings
from patchcodec.denoising.stacks import components, motion, trials
from patchcodec.denoising.stacks.components import FEW, Axes, found_alone, mixed
from patchcodec.denoising.stacks.levelling import Scale, fill_from_others, find_scale
from patchcodec.denoising.stacks.motion import Canvas

TRIAL_PICTURES = 6
WORTHWHILE = 0.02  # of the error; a blend must save so much to be worth the time of both methods
LEAST_ERROR = 0.03  # of the noise's variance
JUDGED_SIDE = 192
SMOOTH_SIDE = 25
TEXTURED = 2  # sigmas; a plane that reads so by itself has no flat place to show its noise
SHARED, ABOVE_NOISE = 0.9, 3  # components that hold this share of the signal, and so many times the noise


class Finding(NamedTuple):
    scale: Scale
    found: list[np.ndarray]  # the planes' noise, on that scale


def find_noise(
    planes: np.ndarray, hidden: np.ndarray | None, corners: np.ndarray, colours: int, settings: Settings
) -> Finding | None:
    """For roughly filled planes with these `corners`. None if they are better denoised alone."""
    whole = np.rint(corners).astype(int)
    canvas, fractions = Canvas(whole - whole.min(axis=0), planes.shape[1:]), corners - whole
    if hidden is not None or canvas.corners.any():
        planes, hidden = _on_canvas(planes, hidden, canvas)
    common = canvas.common
    if (scale := find_scale(planes, hidden, common, settings.sigma)) is None:
        return None
    values = scale.values(planes)
    del planes
    if hidden is not None:
        _renew_noise(values, hidden, bool(canvas.corners.any()), settings)
    if not fractions.any():
        found = _in_still(values, common, colours, settings)
    else:
        values, inside = motion.bordered(values)
        motion.shift(values, fractions)
        if (found := _in_still(values, common, colours, settings)) is not None:
            motion.shift(found, -fractions)
            found = found[inside]
    if found is None:
        return None
    found *= scale.factors
    return Finding(scale, canvas.gathered(found))


def _on_canvas(
    planes: np.ndarray, hidden: np.ndarray | None, canvas: Canvas
) -> tuple[np.ndarray, np.ndarray]:
    """The planes lined up, with all that they do not show taken from the others, and where that is."""
    scene = canvas.spread(planes, np.promote_types(planes.dtype, np.float32))
    is_outside = ~canvas.spread(np.broadcast_to(True, planes.shape), bool)
    counts = len(scene) - is_outside.sum(axis=0, dtype=np.int16)
    mean = scene.sum(axis=0, dtype=float) / np.maximum(counts, 1)
    np.copyto(scene, np.where(counts, mean, mean[counts > 0].mean()), where=is_outside)
    hidden = is_outside if hidden is None else is_outside | canvas.spread(hidden, bool)
    fill_from_others(scene, hidden)
    return scene, hidden


def _renew_noise(values: np.ndarray, hidden: np.ndarray, has_moved: bool, settings: Settings) -> None:
    """Give filled samples noise of their own, since the edge to the signal holds only if all have some.

    Where few frames show a place, their noise has filled all the others, and would pass for the scene.
    """
    copied, random = np.zeros(values.shape[1:], np.float32), np.random.default_rng(0)
    if has_moved:
        mean = values.mean(axis=0)
        roots = np.sqrt(np.maximum(len(values) - hidden.sum(axis=0, dtype=np.int16), 1), dtype=np.float32)
        smooth = local_mean(mean, SMOOTH_SIDE)
        evened = smooth + (mean - smooth) * roots
        copied = found_alone(evened[None], settings._replace(sigma=1.0, effort=1, strength=1))[0] / roots
    for plane, places in zip(values, map(np.flatnonzero, hidden), strict=True):
        plane.flat[places] += random.standard_normal(len(places), np.float32) - copied.flat[places]


def _in_still(
    values: np.ndarray, common: tuple[slice, ...], colours: int, settings: Settings
) -> np.ndarray | None:
    """The noise of planes that are lined up. All of them show the part `common`."""
    axes, told = Axes.of(values), settings._replace(sigma=1.0)
    if axes.is_signal.sum() <= FEW * len(values) / colours:
        return components.find_noise(values, axes, settings)
    judged = _middle(values[common], JUDGED_SIDE)
    weakest = np.tensordot(axes.all[-1], judged, 1)  # it shows the noise at its purest
    if settings.sigma is None and measure(weakest[..., None], shipped_basis()).blur > BLURRED:
        return _with_own_rests(values, axes, settings)
    weight = _tried(values[common], axes, colours, told)
    if not weight and measure(judged[len(judged) // 2, ..., None], shipped_basis()).sigma < TEXTURED:
        return None
    found = weight * components.find_noise(values, axes, settings) if weight else np.zeros_like(values)
    return found + (1 - weight) * found_alone(values, told, colours) if weight < 1 else found


def _middle(values: np.ndarray, side: int) -> np.ndarray:
    return np.ascontiguousarray(values[:, *middle_of(values.shape[1:], side)])


def _with_own_rests(values: np.ndarray, axes: Axes, settings: Settings) -> np.ndarray | None:
    """Where noise is not white, no edge parts it from the signal, and only the network can.

    So the few components that hold most of the planes are denoised, and then each plane's rest.
    """
    powers = np.einsum("kp,kp->k", axes.all @ components.scatter_of(values), axes.all)
    floor = np.median(powers)
    excess = np.cumsum(np.maximum(powers - floor, 0))
    count = int(np.searchsorted(excess, SHARED * excess[-1])) + 1
    if count > FEW * len(values) or powers[count - 1] < ABOVE_NOISE * floor:
        return None
    strong = mixed(axes.all[:count], values)
    rest = values - mixed(axes.all[:count].T, strong)
    return mixed(axes.all[:count].T, found_alone(strong, settings)) + found_alone(rest, settings)


def _tried(values: np.ndarray, axes: Axes, colours: int, settings: Settings) -> float:
    """The share that denoising together has in its best blend with denoising alone."""
    pictures = np.unique(np.linspace(0, len(values) // colours - 1, TRIAL_PICTURES).astype(int))
    judged, squares = np.add.outer(colours * pictures, np.arange(colours)).ravel(), trials.squares_of(values)

    def gap_between(planes: np.ndarray) -> np.ndarray:
        gap = np.zeros_like(planes)
        gap[judged] = components.find_noise(planes, axes, settings)[judged]
        gap[judged] -= found_alone(planes[judged], settings, colours)
        return gap

    gap, agreement = trials.probed(gap_between, squares)
    alone = found_alone(squares[judged], settings, colours)
    spread = max(float(np.vdot(gap, gap)), 1e-9)
    weight = float(np.clip((agreement.sum() - np.vdot(alone, gap[judged])) / spread, 0, 1))
    error = max(alone.size - float(np.vdot(alone, alone)), LEAST_ERROR * alone.size)
    # Either method by itself would leave this much more error than the blend.
    return float(round(weight)) if min(weight, 1 - weight) ** 2 * spread < WORTHWHILE * error else weight
