"""Where and on what scale a layer's noise is measured.

A picture's flattest patches say nothing of the rest when they are a blurred background or a drawn gradient.
So its rougher part is measured too, and speaks for the picture if it plainly holds noise.
"""

from dataclasses import replace

import numpy as np

from patchcodec.denoising import variance
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.noise import BLURRED, Noise, halve, measure, stretches
from patchcodec.denoising.planes import around, block_sums, local_mean, shipped_basis, to_planes

CELL = 16  # pixels
LEAST_SHARE = 0.03  # of the cells, for a rough part
# How many times the rest a rough part must be. The network allows for more with a camera's uneven noise.
LOUDER, LOUDER_IF_BLURRED, FAR_LOUDER = 2, 3.5, 10
PLAINLY_NOISY = 0.01  # of the range
PLATEAU = 1.5  # noise gives its cells the same roughness, to within this factor
COLOURFUL = 0.3  # of the luma's noise
PLAINLY_BLURRED = 1.7
# The most `Noise.unevenness`, where the spectrum speaks for noise and where it does not.
FAIRLY_EVEN, VERY_EVEN = 1.5, 1.15
EVENED = 1.3  # speckle is left no more uneven than this by a logarithm


def survey(layer: Layer) -> Noise:
    """The layer's noise. If it grows with the light, it is measured along a curve that evens it out, too."""
    noise = _measured(layer)
    if layer.is_photo or not (curve := variance.fitted_curve(noise, layer.low)):
        return noise
    along = _measured(layer._replace(curve=curve))
    # Texture too may grow in step with the light, and so does a photomultiplier's noise in the dark.
    sigmas = along.fine_by_brightness[-1]
    if curve.is_logarithm and (along.unevenness > EVENED or np.median(sigmas) > EVENED * sigmas[-1]):
        return noise
    return replace(noise, stabilised=(curve, along))


def _measured(layer: Layer) -> Noise:
    rows, columns = map(stretches, layer.colours.shape[:2])
    samples = layer.read(rows, columns)
    hidden = np.zeros_like(samples[..., :1], bool) if layer.hidden is None else layer.hidden[rows][:, columns]
    shown = ~np.asarray(hidden.all(axis=2))

    def measured_in(wanted: np.ndarray) -> Noise:
        return measure(samples, shipped_basis(), None if wanted.all() else wanted)

    whole, low = measured_in(shown), float(samples.min())
    span = float(samples.max()) - low or 1.0
    is_noisy_throughout = whole.unevenness < VERY_EVEN and whole.fine > PLAINLY_NOISY * span
    follows_light = whole.blur < BLURRED and (variance.photon_law(whole) or variance.fitted_curve(whole, low))
    # In a mosaic's plane, sharp detail that falls between its sites would pass for a noisy part.
    if is_noisy_throughout or follows_light or layer.is_raw or min(shown.shape) < 3 * CELL:
        return whole
    roughness = span * _roughness(to_planes(samples, low, span))
    is_known = block_sums(shown.astype(np.float32), CELL) >= CELL**2 / 2
    floor = _rough_floor(roughness[is_known], LOUDER * whole.fine)
    is_rough = is_known & (roughness > floor)
    inside = around(is_rough | ~is_known, 3, np.minimum) & is_rough
    if inside.sum() <= LEAST_SHARE * is_known.sum():
        return whole
    part = measured_in(shown & _pixels_of(inside, shown.shape))
    is_white = part.blur < BLURRED
    if part.fine > (LOUDER if is_white else LOUDER_IF_BLURRED) * whole.fine and _is_plainly_noise(part):
        return replace(part, share=float(is_rough.sum() / is_known.sum()), rest=whole.sigma)
    if layer.planes == 1 and not is_white and part.fine > FAR_LOUDER * whole.fine:
        return replace(whole, texture=floor)  # the grey network would take a lawn for noise
    return whole


def trust(planes: np.ndarray, noise: Noise) -> np.ndarray | None:
    """How far the reading holds at each pixel of `planes`, which are in sigmas. None: fully, everywhere.

    It does not in grey texture. Nor does it in clean detail beside a part with white noise, which gives
    itself away by lacking that noise's colour.
    """
    is_patchy = noise.share < 1 and noise.blur < BLURRED and noise.colour_share > 2 * COLOURFUL
    if not (is_patchy or noise.texture):
        return None
    _, height, width = planes.shape
    planes = np.pad(planes, ((0, 0), (0, -height % CELL), (0, -width % CELL)), "reflect")
    if is_patchy:
        floor = noise.levels[0, 0, 1:, -1].mean() / LOUDER
        cells = around(noise.sigma * _roughness(planes[1:]) / floor, 3, np.maximum)
    else:
        cells = noise.texture / np.maximum(noise.sigma * _roughness(planes), noise.texture)
    weights = np.square(cells.clip(0, 1), dtype=np.float32).repeat(CELL, 0).repeat(CELL, 1)
    return local_mean(weights, CELL + 1)[:height, :width]


def _pixels_of(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.pad(cells.repeat(CELL, 0).repeat(CELL, 1), [(0, side % CELL) for side in shape])


def _roughness(planes: np.ndarray) -> np.ndarray:
    """Each whole cell's finest detail, at full and half size, since cameras blur their noise.

    For white noise, it is sigma.
    """

    def finest(planes: np.ndarray, side: int) -> np.ndarray:
        down, across = planes.shape[1] // side, planes.shape[2] // side
        rows = planes[:, : down * side, : across * side].reshape(len(planes), down, side, -1)
        detail = np.diff(np.diff(rows, 2, axis=2), 2, axis=3)  # blind to ramps, and to level or upright edges
        energy = np.pad(np.einsum("pbyx,pbyx->bx", detail, detail), ((0, 0), (1, 1)), "edge")
        return (
            np.sqrt(energy.reshape(down, across, side).mean(axis=2) / (len(planes) * (side - 2)), dtype=float)
            / 6
        )

    return np.sqrt(finest(planes, CELL) * finest(halve(planes), CELL // 2))


def _rough_floor(roughness: np.ndarray, least: float) -> float:
    """Half the commonest roughness that is over `least`."""
    rough = np.sort(roughness[roughness > least])
    alike = np.searchsorted(rough, PLATEAU * rough) - np.arange(len(rough))
    return float(rough[alike.argmax()] * np.sqrt(PLATEAU) / 2) if len(rough) else np.inf


def _is_plainly_noise(noise: Noise) -> bool:
    """A lawn has no colour of its own and is nearly, but not quite, white. In doubt, it stays."""
    if noise.blur < BLURRED or noise.colour_share > COLOURFUL:
        return noise.unevenness < FAIRLY_EVEN
    return noise.blur > PLAINLY_BLURRED and noise.unevenness < VERY_EVEN
