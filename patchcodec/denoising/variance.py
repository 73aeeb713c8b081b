"""Evening out noise that grows with the light: a square root for photon counts, a logarithm for speckle."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from patchcodec.denoising.planes import local_mean

if TYPE_CHECKING:
    from patchcodec.denoising.noise import Noise

FEW_PHOTONS = 10  # under this, the network does better on the counts themselves
LEAST_GROWTH = 1.2  # of sigma, from the darkest level to the brightest
TOLERANCE = 0.12  # a law must give sigma to within this share,
FOLLOWING = 0.6  # at this share of the levels
SPECKLE_POWER = (0.75, 1.45)  # speckle's sigma is in step with the level,
LEAST_CONTRAST = 0.08  # and at least this share of it
DEEPEST_FADE = 0.003  # of the darkest level; zeros have no logarithm
LOWER = 0.25  # of the levels
BIAS_WINDOW = 25  # pixels


class PhotonLaw(NamedTuple):
    """The variance at a level is `gain * (level - black)`."""

    gain: float
    black: float


class Curve(NamedTuple):
    """Its slope falls as the noise grows, from a `knee` above `black`. Below that it is straight."""

    black: float
    knee: float
    is_logarithm: bool = False

    def forward(self, samples: np.ndarray) -> np.ndarray:
        light = np.subtract(samples, self.black, dtype=np.promote_types(samples.dtype, np.float32))
        light /= float(self.knee)
        above = np.maximum(light, 1)
        return np.minimum(light, 1) + (np.log(above) if self.is_logarithm else 2 * np.sqrt(above) - 2)

    def light(self, values: np.ndarray) -> np.ndarray:
        """The inverse, in knees above black."""
        above = np.maximum(values, 1) - 1
        return values + (np.expm1(above) - above if self.is_logarithm else np.square(above) / 4)

    def noise_in_knees(self, values: np.ndarray, found: np.ndarray) -> np.ndarray:
        """What was `found` in a plane's `values` along the curve, on the samples' own scale.

        The curve weighs a sample that noise raised less than one that it lowered, so the inverse alone would
        come out too dark. The gap between the curve and its tangent says by how much.
        """
        clean = values - found
        above = np.maximum(clean, 1) - 1
        step = np.exp(above) if self.is_logarithm else 1 + above / 2
        noise = (self.light(values) - self.light(clean)) / step
        bias = local_mean((noise - found).astype(np.float32, copy=False), BIAS_WINDOW)
        return step * (noise - bias * (found != 0))


def fitted_curve(noise: "Noise", low: float) -> Curve | None:
    """The curve for the law that `noise` follows, if it needs one. `low` is the least sample."""
    levels, sigmas = noise.brightness, noise.fine_by_brightness[-1]  # the last plane has least texture
    is_positive = low >= 0 and levels[0] > 0 and sigmas.all()
    if is_positive and np.median(sigmas / levels) > LEAST_CONTRAST:
        power, _, misses = _robust_line(np.log(levels), np.log(sigmas))
        if SPECKLE_POWER[0] < power < SPECKLE_POWER[1] and np.quantile(misses, FOLLOWING) < TOLERANCE:
            return Curve(0.0, DEEPEST_FADE * levels[0], is_logarithm=True)
    if (law := photon_law(noise)) is None or levels[-1] < law.black + FEW_PHOTONS * law.gain:
        return None
    # The law is only known from about the darkest level up.
    return Curve(law.black, max(FEW_PHOTONS * law.gain, (levels[0] - law.black) / 2))


def photon_law(noise: "Noise") -> PhotonLaw | None:
    """The law of counts that `noise` follows, if it does."""
    if not noise.sigma:
        return None
    levels, variances = noise.brightness / noise.sigma, np.square(noise.fine_by_brightness[-1] / noise.sigma)
    gain, offset, misses = _robust_line(levels, variances)
    darkest, brightest = gain * levels[[0, -1]] + offset
    is_followed = np.mean(misses < 2 * TOLERANCE * variances) >= FOLLOWING
    if gain > 0 and brightest > LEAST_GROWTH**2 * darkest and is_followed:
        return PhotonLaw(gain * noise.sigma, -offset / gain * noise.sigma)
    return None


def stabiliser(
    levels: np.ndarray, sigmas: np.ndarray, least_photons: float, added: float = 0
) -> tuple[Curve | None, float]:
    """For a sensor that has these `sigmas` at these rising `levels`: a curve, and the sigma along it.

    The curve is straight under `least_photons`. Noise that does not grow needs none. The root is
    taken with so many photons `added`.
    """
    unit = float(np.median(sigmas))
    gain, offset, _ = _robust_line(levels / unit, np.square(sigmas / unit))
    fitted = gain * levels / unit + offset
    darkest, brightest = fitted[[0, -1]]
    if gain <= 0 or brightest < LEAST_GROWTH**2 * darkest:
        return None, unit
    # Texture only ever adds to a reading, so the lower ones are nearer the truth.
    share = min(np.quantile(np.square(sigmas / unit)[fitted > 0] / fitted[fitted > 0], LOWER), 1) or 1
    knee = max(least_photons * gain, darkest / gain / 2) + added * gain
    return Curve((-offset / gain - added * gain) * unit, knee * unit), math.sqrt(share * gain / knee)


def _robust_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Theil and Sen's slope and offset, which a few levels full of texture do not move, and the misses."""
    run, rise = np.subtract.outer(x, x), np.subtract.outer(y, y)
    slope = float(np.median(rise[run > 0] / run[run > 0])) if run.any() else 0.0
    offset = float(np.median((y - slope * x)[: len(x) // 2]))  # a miss matters most at the dark end
    return slope, offset, np.abs(y - slope * x - offset)
