"""Lining up the frames of a movie that drifts or jitters.

Frames first move by whole pixels, which leaves their samples as they are. What remains is a fraction of a
pixel. That is a turn of each wave's phase, which keeps noise white and can be undone exactly.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from patchcodec.denoising.planes import block_sums

LEAST_SIDE, JUDGED_SIDE = 32, 128  # pixels; larger frames are judged on sums over squares
FINEST, COARSEST = 1.0, 6.0  # the Gaussians, in pixels, between which lies the detail that is matched
MEMORY = 0.75  # the share of the template that outlasts a frame
LEAST_FRACTION = 0.1  # pixels, as the rms over the frames; a smaller jitter is left to the PCA
REFINEMENTS = 3
BORDER = 8
PROOF = 0.85  # lined up, the frames' detail must vary less than this times as much


class Canvas(NamedTuple):
    """Frames side by side in one scene, which is as large as all that they show."""

    corners: np.ndarray  # (frame, 2), from 0
    frame_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.corners), *(self.corners.max(axis=0) + self.frame_shape))

    @property
    def common(self) -> tuple[slice, ...]:
        """The part that every frame shows."""
        return (slice(None), *map(slice, self.corners.max(axis=0), self.frame_shape))

    def _places(self) -> list[tuple[int | slice, ...]]:
        return [
            (number, *map(slice, corner, corner + self.frame_shape))
            for number, corner in enumerate(self.corners)
        ]

    def spread(self, frames: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """Each frame in its place, with zeros around it."""
        scene = np.zeros(self.shape, dtype)
        for frame, place in zip(frames, self._places(), strict=True):
            scene[place] = frame
        return scene

    def gathered(self, scene: np.ndarray) -> list[np.ndarray]:
        return [scene[place] for place in self._places()]


def rough_corners(frames: np.ndarray) -> np.ndarray:
    """Where in the scene each frame lies. All are at 0 unless moving them proves to help."""
    unmoved = np.zeros((len(frames), 2), int)
    if min(frames.shape[1:]) < LEAST_SIDE:
        return unmoved
    side = max(min(frames.shape[1:]) // JUDGED_SIDE, 1)
    detail = _detail(frames, side)
    window = np.outer(*map(np.hanning, detail.shape[1:])).astype(np.float32)
    shifts = _tracked(fft.rfft2(detail * window), window.shape)
    if _variation(detail, np.rint(shifts).astype(int)) >= PROOF * _variation(detail, unmoved):
        return unmoved
    return np.rint(side * shifts).astype(int)


def refined(frames: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The `corners` to a fraction of a pixel, from 0. They stay whole if the fractions do not matter.

    A frame that is nearly in its place is the frames' mean, plus its shift times the mean's gradient.
    """
    fractions = np.zeros(corners.shape)
    for _ in range(REFINEMENTS if corners.any() else 0):
        corners = corners + np.rint(fractions).astype(int)
        sides = np.minimum(frames.shape[1:] - np.ptp(corners, axis=0), JUDGED_SIDE)
        if sides.min() <= 3 * BORDER:
            return corners - corners.min(axis=0)
        starts = (corners.max(axis=0) + corners.min(axis=0) + frames.shape[1:] - sides) // 2 - corners
        shared = [
            frame[*map(slice, start, start + sides)] for frame, start in zip(frames, starts, strict=True)
        ]
        detail = _detail(np.stack(shared), 1)[:, BORDER:-BORDER, BORDER:-BORDER]
        mean = detail.mean(axis=0)
        terms = np.stack([*np.gradient(mean), mean]).reshape(3, -1)  # the last allows for bleaching
        sums = terms @ (detail - mean).reshape(len(detail), -1).T
        fractions = np.linalg.lstsq(terms @ terms.T, sums)[0][:2].T.clip(-1, 1)
        fractions -= np.median(fractions, axis=0)
        if np.abs(fractions).max() <= 0.5:
            break
    is_whole = np.sqrt(np.square(fractions).mean()) < LEAST_FRACTION
    return corners - corners.min(axis=0) + (0 if is_whole else fractions)


def bordered(frames: np.ndarray) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Frames mirrored outwards, so that a shift wraps nothing around, and where they lie in that."""
    sides = frames.shape[1:]
    widths = [(BORDER, fft.next_fast_len(side + 2 * BORDER, real=True) - side - BORDER) for side in sides]
    inside = (slice(None), *(slice(BORDER, BORDER + side) for side in sides))
    return np.pad(frames, [(0, 0), *widths], "reflect"), inside


def shift(frames: np.ndarray, distances: np.ndarray) -> None:
    """Move each frame down and to the right, in place."""
    for frame, distance in zip(frames, distances, strict=True):
        frame[...] = fft.irfft2(fft.rfft2(frame) * _phases(frame.shape, -distance), frame.shape)


def _phases(shape: tuple[int, ...], distance: np.ndarray) -> np.ndarray:
    """What moves a real picture's spectrum up and to the left. The finest wave has no phase, and stays."""
    frequencies = fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])
    down, across = (
        np.exp(2j * np.pi * length * np.where(np.abs(each) < 0.5, each, 0)).astype(np.complex64)
        for each, length in zip(frequencies, distance, strict=True)
    )
    return down[:, None] * across


def _detail(frames: np.ndarray, side: int) -> np.ndarray:
    """Without most of the noise, and without the shading, which stays with the camera."""
    small = np.stack([block_sums(np.subtract(frame, frame[0, 0], dtype=float), side) for frame in frames])
    small = (small / (np.abs(small).max() or 1)).astype(np.float32)
    squares = np.add.outer(*(np.square(np.pi * np.arange(length) / length) for length in small.shape[1:]))
    band = np.exp(-squares * FINEST**2 / 2) - np.exp(-squares * COARSEST**2 / 2)
    return fft.idctn(fft.dctn(small, axes=(1, 2)) * band.astype(np.float32), axes=(1, 2))


def _tracked(spectra: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each frame's corner, by its cross-correlation with a template of the frames before it.

    The template moves along with them, so a drift may leave the first frame far behind.
    """
    template, steps = spectra[0], [np.zeros(2)]
    for number, spectrum in enumerate(spectra[1:], 1):
        steps.append(step := _peak(fft.irfft2(template * spectrum.conj(), shape)))
        kept = min(number / (number + 1), MEMORY)
        template = kept * template * _phases(shape, step) + (1 - kept) * spectrum
    return np.cumsum(steps, axis=0)


def _peak(surface: np.ndarray) -> np.ndarray:
    """Where it is highest, between samples, on axes that wrap around."""
    y, x = np.unravel_index(surface.argmax(), surface.shape)
    places = []
    for line, at in ((surface[:, x], y), (surface[y], x)):
        before, own, after = line.take([at - 1, at, at + 1], mode="wrap").tolist()
        bend = before - 2 * own + after
        between = (before - after) / (2 * bend) if bend else 0
        places.append((at + between + len(line) / 2) % len(line) - len(line) / 2)
    return np.array(places)


def _variation(detail: np.ndarray, corners: np.ndarray) -> float:
    """How much frames some way apart differ where they overlap, for the detail that they have there."""
    differences = energies = 0.0
    for lag in {1, math.isqrt(len(detail))}:
        for first, second, step in zip(detail, detail[lag:], corners[lag:] - corners[:-lag], strict=False):
            if (2 * np.abs(step) > first.shape).any():
                return math.inf
            one, other = (
                frame[
                    tuple(
                        slice(max(by, 0), length + min(by, 0))
                        for by, length in zip(move, frame.shape, strict=True)
                    )
                ]
                for frame, move in ((first, step), (second, -step))
            )
            differences += float(np.square(one - other).sum())
            energies += float(np.square(one).sum() + np.square(other).sum())
    return differences / energies if energies else 0.0
