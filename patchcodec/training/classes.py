"""Fits a class: a least-squares predictor from the context, and the PCA of what it leaves."""

from typing import NamedTuple

import numpy as np
import scipy.cluster.vq

from patchcodec.encoder import units
from patchcodec.format.decoder.patches.packing import transposed_context, transposed_patch
from patchcodec.format.layout import CELL, OCTAVE, context_length
from patchcodec.pca.solvers import principal_axes
from patchcodec.training.parameters import Parameters
from patchcodec.training.samples import Samples

FLOOR = 0.11  # a variance, in squared steps, below which detail does not matter
CONTEXT_NOISE = 0.02 * FLOOR  # keeps the predictor from leaning on what the context barely holds


class Fit(NamedTuple):
    reduce: np.ndarray
    expand: np.ndarray
    basis: np.ndarray  # every eigenvector, also those that the model drops
    variances: np.ndarray  # their eigenvalues, with a geometric mean of one


def in_steps(samples: Samples) -> np.ndarray:
    return samples.vectors * (2 ** (8 - samples.step / OCTAVE)).astype(np.float32)[:, None]


def rows_of_class(samples: Samples, size: int, class_: int, stored: int) -> np.ndarray:
    """The patches of a stored class and, transposed, those of its twin."""
    own, twins = (
        in_steps(samples.take(np.flatnonzero(samples.class_ == k))) for k in (class_, class_ + stored)
    )
    order = np.concatenate([transposed_context(size), context_length(size) + transposed_patch(size)])
    return np.concatenate([own, twins.take(order, 1)])


def scatter(rows: np.ndarray, size: int, fit: Fit | None) -> np.ndarray:
    """The rows' scatter matrix. Each counts by the inverse of its variance, or edges would own it."""
    context, patch = np.hsplit(rows, [context_length(size)])
    if fit is None:
        variance = patch.var(1) + FLOOR
    else:
        coefficients = (patch - context @ fit.reduce.T @ fit.expand.T) @ fit.basis.T
        variance = (coefficients**2 + FLOOR) @ (1 / fit.variances) / len(fit.variances)
    weighted = rows / np.sqrt(variance)[:, None]
    floors = np.repeat([CONTEXT_NOISE, FLOOR], [context.shape[1], patch.shape[1]])
    return weighted.T @ weighted + np.diag(floors * ((1 / variance).sum() + 1e-3))


def solve(matrix: np.ndarray, size: int, rank: int) -> Fit:
    """The best predictor of this rank, and the principal axes of its errors, from a scatter matrix."""
    split = context_length(size)
    predictor = np.linalg.solve(matrix[:split, :split], matrix[:split, split:]).T
    explained, directions = (part[:rank] for part in principal_axes(predictor @ matrix[:split, split:]))
    variances, basis = principal_axes(matrix[split:, split:] - directions.T * explained @ directions)
    headroom = size / CELL  # a larger patch's projections would not fit 16 bits
    parts = (
        directions @ predictor / headroom,
        directions.T * headroom,
        basis,
        variances / np.exp(np.log(variances).mean()),
    )
    return Fit(*(part.astype(np.float32) for part in parts))


def install(parameters: Parameters, size: int, class_: int, fit: Fit) -> None:
    kept = parameters[f"{size}.basis"].shape[1]
    coarseness = units.coarseness_of(fit.basis, size)
    # The mean coarseness of the components from each one on, weighed by their variances.
    tail = np.cumsum((coarseness * fit.variances)[::-1])[::-1] / np.cumsum(fit.variances[::-1])[::-1]
    parameters[f"{size}.reduce"][class_] = fit.reduce
    parameters[f"{size}.expand"][class_] = fit.expand
    parameters[f"{size}.basis"][class_] = fit.basis[:kept]
    parameters[f"{size}.coarseness"][class_] = coarseness[:kept]
    parameters[f"search.{size}.tail"][class_] = np.append(tail, tail[-1])[: kept + 1]


class RunningClasses:
    """The scatter matrices and fits of one level's classes, from round to round."""

    def __init__(self, size: int, stored: int, rank: int, memory: float) -> None:
        """`memory` is how much of a class's scatter matrix carries over to the next round."""
        self.size, self.stored, self.rank, self.memory = size, stored, rank, memory
        self._scatters: dict[int, np.ndarray] = {}
        self._fits: dict[int, Fit] = {}

    def update(self, parameters: Parameters, samples: Samples, class_: int) -> None:
        rows = rows_of_class(samples, self.size, class_, self.stored)
        fit = self._fits.get(class_) or solve(scatter(rows, self.size, None), self.size, self.rank)
        self._scatters[class_] = self.memory * self._scatters.get(class_, 0) + scatter(rows, self.size, fit)
        self._fits[class_] = solve(self._scatters[class_], self.size, self.rank)
        install(parameters, self.size, class_, self._fits[class_])


def first_classes(rows: np.ndarray, size: int, stored: int, random: np.random.Generator) -> np.ndarray:
    """Cluster patches by the direction and the place of their edges, and by their roughness."""
    patches = rows[:, context_length(size) :].reshape(-1, size, size)
    slopes = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]) + 1j * (
        patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]
    )
    energy = np.abs(slopes) ** 2 + FLOOR
    whole, ramp = energy.sum((1, 2)), np.linspace(-1, 1, size - 2)
    direction = (slopes**2).sum((1, 2)) / whole
    across, down = energy.sum(1) @ ramp / whole, energy.sum(2) @ ramp / whole
    roughness = np.log(
        (np.diff(patches, axis=1).var((1, 2)) + np.diff(patches).var((1, 2)) + FLOOR)
        / (patches.var((1, 2)) + FLOOR)
    )
    is_twin = direction.real < 0  # transposing a patch flips this sign
    place = np.where(is_twin, (down, across), (across, down))
    features = np.stack([np.abs(direction.real), direction.imag, *(0.5 * place), 0.15 * roughness], 1)
    _, labels = scipy.cluster.vq.kmeans2(features.astype(np.float64), stored, minit="++", seed=random)
    return labels + stored * is_twin
