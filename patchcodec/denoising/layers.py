"""The layers that a picture is denoised in: its colours together, or one direction of colour at a time."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from patchcodec.analysis.inpainting import fill_smoothly
from patchcodec.analysis.sampling import sample_squares
from patchcodec.denoising.noise import BLURRED, Noise
from patchcodec.denoising.variance import Curve

UNLIKE = 4
MONOCHROME = 0.25  # the most colour, as a share of the grain; a camera's blotches alone come to more
BIASING = 4  # levels of noise; the bias grows as its square
UNDERSTATED = 1.4
CLIPPED = 0.01  # of the samples
_SIDE, _SQUARES = 4, 2048  # of the sample that a picture is judged by

Lines = slice | np.ndarray


class Layer(NamedTuple):
    colours: np.ndarray  # (H, W, 1 or 3)
    hidden: np.ndarray | None  # true at the samples that are not picture
    low: float  # the least and the greatest of the others
    high: float
    axis: np.ndarray | None = None  # of length 1; with it, the layer is grey
    is_raw: bool = False  # a plane of a mosaic, which has noise everywhere
    curve: Curve | None = None  # samples are read along it

    @classmethod
    def of(cls, colours: np.ndarray, hidden: np.ndarray | None) -> "Layer":
        if hidden is None:
            return cls(colours, None, float(colours.min()), float(colours.max()))
        bands = (colours[top : top + 64][~hidden[top : top + 64]] for top in range(0, len(colours), 64))
        ends = [end for band in bands if band.size for end in (band.min(), band.max())] or [0]
        return cls(colours, hidden, float(min(ends)), float(max(ends)))

    @property
    def planes(self) -> int:
        return self.colours.shape[2] if self.axis is None else 1

    @property
    def is_photo(self) -> bool:
        """Only 8-bit colour is taken to have come through a camera's tone curve."""
        return self.colours.dtype == np.uint8 and self.planes == 3

    def as_told(self, noise: Noise) -> Noise:
        """`noise` as the network is told of it.

        Strong noise in a photo is marked as biased by the tone curve and by clipping. Noise that is still
        white was never developed, and if it grows with the light, the samples are counts.

        A camera's mild grain differs from surface to surface, so the flattest patches understate it. Told
        no more than they show, the network leaves islands of it.
        """
        if self.is_photo and noise.sigma > BIASING:
            is_clipped = np.isin(self.read(np.s_[::5], np.s_[::5]), (0, 255)).mean() > CLIPPED
            is_biased = noise.blur >= BLURRED or (is_clipped and not noise.grows_with_light)
            return replace(noise, ceiling=255.0 if is_biased else 0.0)
        is_mild = noise.sigma <= BIASING / 255 * (self.high if self.colours.itemsize > 1 else 255)
        is_grain = self.planes == 3 and noise.blur >= BLURRED and not self.curve
        return noise.scaled(UNDERSTATED) if is_mild and is_grain else noise

    def view(self, index: Any) -> "Layer":
        """A part of it, which keeps the whole's range."""
        return self._replace(
            colours=self.colours[index], hidden=None if self.hidden is None else self.hidden[index]
        )

    def transposed(self) -> "Layer":
        hidden = None if self.hidden is None else self.hidden.swapaxes(0, 1)
        return self._replace(colours=self.colours.swapaxes(0, 1), hidden=hidden)

    def origin(self) -> float:
        """A usual value to count from, which keeps float32 precise."""
        return float(np.quantile(self.read(np.s_[::16], np.s_[::16]).astype(float), 0.5, method="lower"))

    def read(self, rows: Lines, columns: Lines) -> np.ndarray:
        """(h, w, planes) samples, with the hidden ones filled in."""
        samples = self.colours[rows][:, columns]
        if self.hidden is not None and (hidden := self.hidden[rows][:, columns]).any():
            samples = fill_smoothly(samples.astype(float), hidden).clip(self.low, self.high)
        samples = samples if self.axis is None else samples @ self.axis[:, None]
        return samples if self.curve is None else self.curve.forward(samples)

    def squares(self) -> np.ndarray:
        """An even sample with nothing hidden, as (square, row, column, channel), from 0 to 1."""
        squares = sample_squares(self.colours, _SIDE, _SQUARES)
        if self.hidden is not None:
            squares = squares[~sample_squares(self.hidden, _SIDE, _SQUARES).any(axis=(1, 2, 3))]
        return (np.moveaxis(squares, 1, -1).astype(float) - self.low) / (self.high - self.low or 1)


def split(whole: Layer, is_white: bool) -> list[Layer]:
    """The layers to denoise. `is_white` says that the noise is known to be the same in every direction."""
    if whole.planes == 1 or not len(squares := whole.squares()):
        return [whole]
    steps = np.diff(squares, axis=2).reshape(-1, 3)
    roughness = np.abs(steps).sum(axis=0)
    # Channels that differ as a camera's never do: say, two stains and an empty one. Mixed into planes, the
    # rough one would spill into the others.
    if roughness.max() > UNLIKE * roughness.min():
        return [whole._replace(axis=axis) for axis in np.eye(3)]
    axes = np.linalg.eigh(steps.T @ steps).eigenvectors.T[::-1]
    if not is_white and _is_monochrome(squares.reshape(-1, 3) @ axes.T, steps @ axes[0]):
        return [whole._replace(axis=axis * np.copysign(1, axis.sum())) for axis in axes]
    return [whole]


def _is_monochrome(samples: np.ndarray, steps: np.ndarray) -> bool:
    """Whether it is black-and-white film, perhaps toned, whose grain the colour network takes for texture.

    `steps` between neighbours are along the strongest direction of colour, as is the samples' first column.
    """
    toning = np.vander(samples[:, 0], 4)
    colour = samples[:, 1:] - toning @ np.linalg.lstsq(toning, samples[:, 1:])[0]
    return bool(colour.std() < MONOCHROME * np.median(np.abs(steps)))
