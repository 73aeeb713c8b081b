"""Planes to pixels."""

import numpy as np

from patchcodec.format.decoder.patches.fixed import BAND
from patchcodec.format.decoder.patches.tile import sample_at
from patchcodec.format.decoder.values import curve_table
from patchcodec.format.image import Colour
from patchcodec.format.layout import PLANE_RANGE, PLANES
from patchcodec.kernels.jit import inline, kernel
from patchcodec.kernels.simd import Lanes, astype, load, store, store_interleaved

AXIS_BITS = 7
MIXING_BITS = AXIS_BITS + PLANE_RANGE.bit_length() - 1


def _axes_of(colour: Colour) -> np.ndarray:
    channels = len(colour.centre)
    return np.array(colour.axes or 1 << AXIS_BITS, np.int64).reshape(channels, channels)


def mixing_of(colour: Colour) -> np.ndarray:
    """From planes to channels, in units of 2**-MIXING_BITS."""
    return _axes_of(colour) * np.array(colour.spans)[:, None]


@inline
def _channel(samples: tuple[Lanes, Lanes, Lanes], recipe: tuple[int, ...], top: int) -> Lanes:
    """A span is applied in two parts, so that every product fits 32 bits."""
    first, second, third, span, centre = recipe
    mixed = samples[0] * first + samples[1] * second + samples[2] * third
    scaled = mixed * (span >> 8) + ((mixed * (span & 255) + (1 << (MIXING_BITS - 1))) >> 8)
    return min(max((scaled >> (MIXING_BITS - 8)) + centre, 0), top)


@inline
def _samples(planes: np.ndarray, plane: int, y: int, x: int) -> Lanes:
    return astype(load(planes, sample_at(planes, plane, y, x), BAND), np.int32)


@kernel
def _unrotate(
    planes: np.ndarray,
    recipes: tuple[tuple[int, ...], ...],
    top: int,
    shape: tuple[int, int],
    out: np.ndarray,
) -> None:
    """A row's last band spills into the next row, which is written after it."""
    height, width = shape
    for y in range(height):
        for x in range(0, width, BAND):
            first = _samples(planes, 0, y, x)
            if len(planes) == 1:
                store(out, y * width + x, _channel((first, first, first), recipes[0], top))
            else:
                samples = first, _samples(planes, 1, y, x), _samples(planes, 2, y, x)
                red, green = _channel(samples, recipes[0], top), _channel(samples, recipes[1], top)
                store_interleaved(
                    out, PLANES * (y * width + x), red, green, _channel(samples, recipes[2], top)
                )


def to_pixels(planes: np.ndarray, colour: Colour, height: int, width: int, depth: int) -> np.ndarray:
    """A tile's pixels, before any stored layer."""
    channels, table = len(planes), np.zeros((PLANES, PLANES + 2), int)
    table[:channels, :channels] = _axes_of(colour)
    table[:channels, PLANES], table[:channels, PLANES + 1] = colour.spans, colour.centre
    room = np.empty((height * width + BAND) * channels, f"u{depth // 8}")
    _unrotate(planes, tuple(map(tuple, table.tolist())), (1 << depth) - 1, (height, width), room)
    pixels = room[: -BAND * channels].reshape(height, width, channels)
    for channel, curve in enumerate(colour.curves):
        pixels[..., channel] = curve_table(curve).take(pixels[..., channel], mode="clip")
    return pixels
