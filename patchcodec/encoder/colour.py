"""Pixels to planes: a 3x3 PCA of the image's own colours."""

import functools
from collections.abc import Sequence

import numpy as np

from patchcodec.analysis.sampling import spread_places
from patchcodec.encoder.scales import Scale, Values
from patchcodec.format.decoder.colour import AXIS_BITS, MIXING_BITS, mixing_of
from patchcodec.format.decoder.patches.tile import MARGIN, blank_planes
from patchcodec.format.image import Colour, Curve
from patchcodec.format.layout import SAMPLE_LIMIT
from patchcodec.kernels.jit import kernel
from patchcodec.pca.solvers import principal_axes

_SAMPLED_PIXELS = 4096
_SAMPLED_DRAWN_PIXELS = 65536  # most of them are flat, and say nothing
_REFITS, _NEAR_THE_AXIS = 4, 4.0
# Breaks ties towards brightness, red against blue, green against both.
_USUAL_AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) * np.array([[1.0], [0.3], [0.1]])
# Brightness, red against green, and blue against both. A grey error has the same length before and after.
_OPPONENTS = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [-0.5, -0.5, 1]]) * np.sqrt([[3.0], [1 / 2], [2 / 3]])


@functools.lru_cache(maxsize=12)
def _coding_table(curve: Curve) -> np.ndarray:
    return np.rint(np.interp(np.arange(curve.samples[-1] + 1), curve.samples, curve.coded)).astype(np.uint16)


def _coded(pixels: np.ndarray, curves: Sequence[Curve]) -> np.ndarray:
    coded = np.array(pixels, np.uint16, order="C")
    for channel, curve in enumerate(curves):
        coded[..., channel] = _coding_table(curve).take(coded[..., channel], mode="clip")
    return coded


def _weighing(chroma_weight: float | None) -> np.ndarray:
    """From an error in red, green and blue to one whose length says how much it counts."""
    if chroma_weight is None:
        return np.eye(3)
    return _OPPONENTS * np.array([[1], [chroma_weight], [chroma_weight]])


def plane_weights(colour: Colour, chroma_weight: float | None) -> np.ndarray:
    """How much an error of one in each plane counts."""
    if chroma_weight is None or not colour.axes:
        return np.ones(len(colour.centre))
    return np.linalg.norm(_weighing(chroma_weight) @ np.reshape(colour.axes, (3, 3)), axis=0) / 2**AXIS_BITS


def _axes(gradients: np.ndarray, refits: int) -> np.ndarray:
    """The principal axes, as rows. Each refit weighs down what lies off the first.

    A drawing has a few inks. The first axis should lie along the commonest, which then needs one plane,
    and not between them.
    """
    gradients = gradients[gradients.any(1)]
    weights = np.ones(len(gradients))
    for _ in range(1 + refits):
        axes = principal_axes((gradients.T * weights) @ gradients + _USUAL_AXES.T @ _USUAL_AXES)[1]
        weights = _NEAR_THE_AXIS / (_NEAR_THE_AXIS + np.linalg.norm(gradients @ axes[1:].T, axis=1))
    return axes


def measure_colour(
    pixels: np.ndarray,
    scale: Scale | None = None,
    hidden: np.ndarray | None = None,
    is_drawn: bool = False,
    chroma_weight: float | None = None,
) -> Colour:
    """Choose the planes for `pixels`, which have one channel or three. Only 16 bits take a `scale`.

    With a `chroma_weight`, the axes are at right angles for the eye, and not in red, green and blue. Errors
    in the second and third planes then leave brightness alone, so those can be coarser.
    """
    height, width, channels = pixels.shape
    if scale and channels == 1:
        return Colour(scale.centre, scale.spans, (), scale.curves)
    y, x = spread_places(height, width, _SAMPLED_DRAWN_PIXELS if is_drawn else _SAMPLED_PIXELS)
    pairs = np.array([y, (y + 2) % height]), np.array([x, (x + 2) % width])
    samples = pixels[pairs]
    if hidden is not None and (counted := ~hidden[pairs].any((0, 2))).any():
        samples = samples[:, counted]
    if pixels.itemsize == 1:
        scale = Scale(tuple(np.rint(samples[0].mean(0)).astype(int).tolist()), (256,) * channels)
    centre, spans, curves = scale or Values(pixels, hidden).for_display()
    if channels == 1:
        return Colour(centre, spans, (), curves)
    here, there = _coded(samples, curves).astype(float)
    gradients = np.clip((here - there) * (256 / np.array(spans)), -256, 256)
    weighing = _weighing(chroma_weight)
    axes = np.linalg.solve(weighing, _axes(gradients @ weighing.T, _REFITS if is_drawn else 0).T)
    axes *= 2**AXIS_BITS / np.linalg.norm(axes, axis=0)
    return Colour(centre, spans, tuple(np.rint(axes).clip(-127, 127).astype(int).ravel().tolist()), curves)


@kernel
def _rotate(pixels: np.ndarray, centre: np.ndarray, unmixing: np.ndarray, planes: np.ndarray) -> None:
    height, width, channels = pixels.shape
    limit = np.float32(SAMPLE_LIMIT)
    for y in range(height):
        row = pixels[y].reshape(-1)
        for plane in range(channels):
            out = planes[plane, y + MARGIN, MARGIN:]
            if channels == 1:
                for x in range(width):
                    out[x] = np.rint(
                        min(max((np.float32(row[x]) - centre[0]) * unmixing[0, 0], -limit), limit)
                    )
            else:
                red, green, blue = unmixing[plane, 0], unmixing[plane, 1], unmixing[plane, 2]
                offset = red * centre[0] + green * centre[1] + blue * centre[2]
                for x in range(width):
                    value = red * row[3 * x] + green * row[3 * x + 1] + blue * row[3 * x + 2] - offset
                    out[x] = np.rint(min(max(value, -limit), limit))


def to_planes(pixels: np.ndarray, colour: Colour) -> np.ndarray:
    """A tile's planes, with its last row and column repeated."""
    height, width, channels = pixels.shape
    planes = blank_planes(channels, height, width)
    unmixing = np.ascontiguousarray(np.linalg.inv(mixing_of(colour) / 2**MIXING_BITS), np.float32)
    _rotate(_coded(pixels, colour.curves), np.array(colour.centre, np.float32), unmixing, planes)
    if channels == pixels.itemsize == 1:
        # Eight plane samples make one level, and the decoder rounds their tie upwards. Aim half a sample
        # lower on average, and alike for equal pixels, so that flat areas stay flat.
        planes[0, MARGIN : MARGIN + height, MARGIN : MARGIN + width] -= pixels[..., 0] & 1
    planes[:, :, MARGIN + width :] = planes[:, :, MARGIN + width - 1, None]
    planes[:, MARGIN + height :] = planes[:, None, MARGIN + height - 1]
    return planes
