"""Choosing how a picture's values lie in the planes: for the eye, or evenly."""

from typing import NamedTuple

import numpy as np

from patchcodec.analysis.noise import NoiseLevels, noise_by_level
from patchcodec.analysis.sampling import same_pixels, spread_places
from patchcodec.encoder import curves
from patchcodec.format.decoder.values import SITES
from patchcodec.format.image import Curve
from patchcodec.format.layout import PLANE_RANGE

MIN_SPAN = 16
USUAL_STEP = 16  # in plane samples: what the model knows best
_SAMPLED_PIXELS = 16384
_STRAIGHT = 1.7  # slopes that differ by less than this are not worth a curve
_WEAK_CHANNEL = 3  # a channel gets a scale of its own where the shared one is so much too coarse


class Scale(NamedTuple):
    """Per channel, the part of `Colour` that says where its values lie."""

    centre: tuple[int, ...]
    spans: tuple[int, ...]
    curves: tuple[Curve, ...] = ()


def _room(channels: int) -> int:
    """The nominal ranges that planes and coefficients can hold. Brightness is larger by the root of 3."""
    return 5 if channels == 1 else 3


class Values:
    """The values of a picture's colour, leaving out the samples that are `hidden`."""

    def __init__(self, pixels: np.ndarray, hidden: np.ndarray | None = None, is_mosaic: bool = False) -> None:
        self.pixels, self.is_mosaic = pixels, is_mosaic
        self.hidden = None if hidden is None else np.broadcast_to(hidden, pixels.shape)
        counted = True if hidden is None else ~hidden
        self.highs = pixels.max(0, where=counted, initial=0).max(0).astype(int)
        self.lows = np.minimum(pixels.min(0, where=counted, initial=self.highs.max()).min(0), self.highs)
        self.widest = int(max((self.highs - self.lows).max(), 1))

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Some pixels and their neighbours, where they differ: a plain background says nothing."""
        height, width, _ = self.pixels.shape
        y, x = spread_places(height, width, _SAMPLED_PIXELS)
        places = np.array([y, np.minimum(y + 2, height - 1)]), np.array([x, np.minimum(x + 2, width - 1)])
        here, beside = self.pixels[places]
        is_used = ~same_pixels(here, beside)
        if self.hidden is not None:
            is_used &= ~self.hidden[places].any((0, 2))
        return here[is_used], beside[is_used]

    def _noise(self, channel: int) -> NoiseLevels:
        parts = SITES if self.is_mosaic else (np.s_[:, :],)
        masks = None if self.hidden is None else [self.hidden[part][..., channel] for part in parts]
        return noise_by_level([self.pixels[part][..., channel] for part in parts], masks)

    def _ends(self, channel: int) -> tuple[int, int]:
        """The lowest and highest value, at least one apart."""
        low = min(int(self.lows[channel]), 2**16 - 2)
        return low, max(int(self.highs[channel]), low + 1)

    def _display_slopes(self, noises: list[NoiseLevels]) -> list[np.ndarray]:
        """Channels share a slope where they can, since their planes then have most in common."""
        here, beside = self._pairs()
        power = curves.likely_power(here[::4].astype(np.float32), beside[::4].astype(np.float32))
        first, slopes = self._ends(int(self.lows.argmin()))[0], []
        values = np.arange(first, self.highs.max() + 2, dtype=np.float32)
        shared = np.full(len(values), 1 / max(self.widest, MIN_SPAN), np.float32)
        is_shared = len(noises) > 1 and power != curves.NEGATIVE  # a negative's channels differ by its mask
        if is_shared:
            shared = np.maximum(shared, curves.display_slope(values, here.ravel(), noises[1].at, power))
        for channel, noise in enumerate(noises):
            part = slice(*(end - first for end in self._ends(channel)))
            own = curves.display_slope(values[part], here[:, channel], noise.at, power)
            slopes.append(np.maximum(shared[part], own / (_WEAK_CHANNEL if is_shared else 1)))
        return slopes

    def _curved(self, slopes: list[np.ndarray]) -> Scale:
        chosen = tuple(curves.curve_of(slope, self._ends(channel)[0]) for channel, slope in enumerate(slopes))
        return Scale(tuple(curve.coded[-1] // 2 for curve in chosen), (curves.SPAN,) * len(chosen), chosen)

    def evenly(self, step: float | None = None) -> Scale:
        """One straight scale, for the least squared error. It suits this step, in samples, if it can."""
        least = self.widest / (_room(len(self.lows)) - 1)
        wanted = self.widest if step is None else step * PLANE_RANGE / USUAL_STEP
        span = round(min(max(wanted, least, MIN_SPAN), 2**16))
        return Scale(tuple(((self.lows + self.highs) // 2).tolist()), (span,) * len(self.lows))

    def for_display(self) -> Scale:
        """The scale on which a quality means what it does for an ordinary photo."""
        channels = range(len(self.lows))
        slopes = self._display_slopes([self._noise(channel) for channel in channels])
        if all(slope.max() < _STRAIGHT * slope.min() for slope in slopes):
            spans = tuple(min(round(1 / slope.mean()), 2**16) for slope in slopes)
            return self.evenly()._replace(spans=spans)
        excess = max(max(slope.sum() for slope in slopes) / _room(len(channels)), 1)
        return self._curved([slope / excess for slope in slopes])
