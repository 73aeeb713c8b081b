"""The textbook codec, as the smallest model: 12x12 patches, one class, no predictor and no networks."""

from collections.abc import Iterator

import numpy as np

from patchcodec.encoder import units
from patchcodec.encoder.colour import to_planes
from patchcodec.format.decoder.patches.tile import MARGIN
from patchcodec.format.image import Colour, Steps
from patchcodec.format.layout import MEMORY, OCTAVE, PLANES, SIDE_FEATURES, context_length
from patchcodec.format.model import Model, default_model
from patchcodec.patches import extract
from patchcodec.pca.moments import pooled_moments
from patchcodec.pca.solvers import principal_axes

SIZE = 12
AREA = SIZE * SIZE
PACE = 7  # quicker than a trained model's: the tables start further from the truth
_CHUNK = 64 * SIZE
_SAMPLED_PATCHES = 4096
_NO_VARIANCE = 1e-6
_ERROR_PER_STEP = 0.4  # what quantising a coefficient leaves, in squared steps
_BASIS_SHARE = 0.01  # of the squared error, which the rounding of the basis may add
_COARSEST_GRAIN = 256
_INFLOW = 1 / 32  # per octave of news: the memory's sum must not saturate


def _patches_by_chunk(pixels: np.ndarray, colour: Colour) -> Iterator[np.ndarray]:
    """Arrays by plane, patch and sample."""
    for y in range(0, pixels.shape[0], _CHUNK):
        for x in range(0, pixels.shape[1], _CHUNK):
            part = pixels[y : y + _CHUNK, x : x + _CHUNK]
            planes = to_planes(part, colour)[:, MARGIN:, MARGIN:][:, : part.shape[0], : part.shape[1]]
            yield np.stack([extract(plane, SIZE, SIZE) for plane in planes])


def _round_with_carry(rows: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """Round column by column, and let later columns make up for each error, in the proportions of `carry`."""
    for column, shares in enumerate(carry):
        rows -= np.outer(rows[:, column] - np.rint(rows[:, column]), shares / shares[column])
    return np.rint(rows)


class Textbook:
    """What is learnt from one image. The model also depends on the steps: it predicts indices' sizes."""

    def __init__(
        self, pixels: np.ndarray, colour: Colour, components: int, basis: np.ndarray | None = None
    ) -> None:
        stride = (pixels.shape[0] * pixels.shape[1] // AREA // _SAMPLED_PATCHES) | 1
        sample = []

        def sampled(patches: np.ndarray) -> np.ndarray:
            sample.append(patches[:, ::stride].copy())
            return patches

        pooled = pooled_moments(map(sampled, _patches_by_chunk(pixels, colour)))
        means, self._covariance = pooled.means, pooled.scatter / pooled.count_of_all
        if basis is None:
            variances, axes = principal_axes(self._covariance, components)
            basis = axes[variances > _NO_VARIANCE]
        else:  # with a fixed basis, the mean patch's chance pattern would only draw a grid over flat areas
            means = means.mean(axis=1, keepdims=True).repeat(AREA, axis=1)
        self.mean, self.basis = np.rint(means), basis
        self._coefficients = (np.concatenate(sample, 1) - self.mean[:, None]).reshape(-1, AREA) @ basis.T

    def _stored_basis(self, step: float) -> np.ndarray:
        """The basis in whole numbers, as coarse as it can be while it adds next to nothing to the error.

        A row's rounding error harms twice. It is painted with the row's own coefficient, so strong rows get
        a finer grain. And it picks up the patch's strong components, so it is steered away from those.
        """
        energies = np.maximum(np.einsum("ij,jk,ik->i", self.basis, self._covariance, self.basis), 0)
        if not len(energies):
            return self.basis
        dropped = max(np.trace(self._covariance) - energies.sum(), 0)
        allowed = _BASIS_SHARE * (dropped + np.minimum(energies, _ERROR_PER_STEP * step**2).sum())
        harm = self._covariance + (2 * np.median(energies) + 1) * np.eye(AREA)
        carry = np.linalg.cholesky(np.linalg.inv(harm)).T
        # Rounding to a grain of 1 leaves a variance of 1/12.
        harm_per_grain = ((np.diagonal(carry) ** -2).sum() + AREA * energies) / 12 / units.MATRIX_UNIT**2
        grains = np.sqrt(allowed / len(energies) / harm_per_grain).clip(1, _COARSEST_GRAIN)
        grains = 2 ** np.rint(np.log2(grains))[:, None]  # rows that share their values pack smaller
        return _round_with_carry(self.basis * units.MATRIX_UNIT / grains, carry) * grains

    def _guesses(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Memory, biases and start for: a coefficient's scale grows with the sum of the news before it."""
        sizes = np.abs(self._coefficients) * 2 ** (8 - steps.planes[0] / OCTAVE)
        amplitudes = np.floor(sizes + 0.2)
        before = np.pad(np.log2(1 + amplitudes * (amplitudes > 1)).cumsum(1), ((0, 0), (1, 0)))
        # The units form a curve of straight lines through log2(1 + sum), each bending it at one knot.
        knots = 2 ** (np.arange(MEMORY + 1) * 0.6) - 1
        bends = np.diff(np.diff(np.log2(1 + knots)) / np.diff(knots), prepend=0)
        active = before[:, :-1] > np.arange(sizes.shape[1]) / 8 - 1
        level = np.log2(((sizes / (1 + before[:, :-1]) * active).sum(0) + 0.02) / (active.sum(0) + 1))
        level = np.append(level, -8)
        memory = np.stack([np.full(MEMORY, _INFLOW), bends / _INFLOW, -1.5 * bends / _INFLOW])
        bias = np.stack([units.UNIT_SCALE + level, units.EVEN_ODDS - 3.5 - 1.5 * level], 1)
        bias[-1, 1] = 100
        return memory, bias, -knots[:-1] * _INFLOW

    def model(self, steps: Steps) -> Model:
        kept, context = len(self.basis), context_length(SIZE)
        memory, bias, start = self._guesses(steps)
        constant = np.eye(1, SIDE_FEATURES)  # one hidden unit that is always 1
        level = {
            "basis": self._stored_basis(2 ** (steps.planes[0] / OCTAVE - 8))[None],
            "mean": np.resize(self.mean, (PLANES, AREA)),
            "coarseness": np.zeros((1, kept)),
            "memory": np.tile(memory * units.MEMORY_UNITS, (1, kept + 1, 1, 1)),
            "bias": np.rint(bias[None] * units.BIAS_UNITS / 64) * 64,
            "start": start.reshape(1, MEMORY, 1) * units.MATRIX_UNIT / 4,
            "reduce": np.zeros((1, 0, context)),
            "expand": np.zeros((1, AREA, 0)),
            "look": np.zeros((0, context)),
            "hidden": constant * 4 * units.MATRIX_UNIT,
            "choice": np.zeros((2, 1)),
        }
        scout = {
            "look": (0, context + AREA),
            "hidden": (0, SIDE_FEATURES),
            "choice": (2, 0),
            "tail": (1, kept + 1),
        }
        arrays = {f"{SIZE}.{name}": array for name, array in level.items()}
        arrays |= {f"search.{SIZE}.{name}": np.zeros(shape) for name, shape in scout.items()}
        arrays |= {"24.start": np.zeros(0), "6.start": np.zeros(0), "pace": np.array([PACE])}
        integers = {name: np.clip(np.rint(a), -32767, 32767).astype(np.int16) for name, a in arrays.items()}
        return Model.from_arrays(integers, base=default_model(), level=12)
