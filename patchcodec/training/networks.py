"""Fits the prior and the scout to the encoder's choices, by gradient descent on their bits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from patchcodec.format.layout import OCTAVE
from patchcodec.kernels.jit import kernel
from patchcodec.pca.solvers import principal_axes
from patchcodec.training.classes import in_steps
from patchcodec.training.memory import Tally, Weights, memory_gradients
from patchcodec.training.parameters import Parameters
from patchcodec.training.samples import SPLIT, Samples

BATCH = 1024
WARM_UP = 15  # steps
_FLOAT_ONE = np.float32(1).view(np.int32)


class Schedule(NamedTuple):
    steps: int
    rate: float
    class_rate: (
        float  # of each class's own weights, as a share of the rate of what all classes have in common
    )


@kernel
def _adam(
    gradient: np.ndarray, moments: np.ndarray, rate: float, damping: float, weights: np.ndarray
) -> None:
    for i in range(len(gradient)):
        moments[0, i] += np.float32(0.1) * (gradient[i] - moments[0, i])
        moments[1, i] += np.float32(0.01) * (gradient[i] * gradient[i] - moments[1, i])
        weights[i] -= np.float32(rate) * moments[0, i] / np.sqrt(moments[1, i] + np.float32(damping))


class Descent:
    """Adam for one array. Damping keeps weights that are seldom used from jumping when they are."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.moments, self.steps = weights, np.zeros((2, weights.size), np.float32), 0

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self.steps += 1
        seen, flat = 1 - 0.99**self.steps, gradient.ravel()
        damping = 0.02 * seen * float(flat @ flat) / len(flat) + 1e-12
        _adam(flat, self.moments, rate * seen**0.5, damping, self.weights.reshape(-1))


class _ClassDescent:
    """Descent for an array with a part per class: all parts move together, and each a little by itself."""

    def __init__(self, weights: np.ndarray, class_rate: float) -> None:
        self.own = Descent(weights)
        self.common = Descent(np.zeros_like(weights[0]))
        self.class_rate = class_rate

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self.common.step(gradient.sum(0), rate)
        self.own.weights += self.common.weights
        self.common.weights[:] = 0
        if self.class_rate:
            self.own.step(gradient, rate * self.class_rate)


def _log2(values: np.ndarray) -> np.ndarray:
    """The decoder's logarithm, in straight lines between powers of two, is what a float's bits spell."""
    return (values.view(np.int32) - _FLOAT_ONE).astype(np.float32) * np.float32(2**-23)


def _conditioner(samples: Samples, inputs: int) -> np.ndarray:
    """Partly whitens the inputs, whose few smooth directions would otherwise drown the rest."""
    rows = in_steps(samples.take(slice(None, None, len(samples.step) // 20_000 + 1)))[:, :inputs]
    rows /= np.sqrt((rows**2).mean(1, keepdims=True) + 0.3)
    variances, axes = principal_axes(rows.T @ rows / len(rows))
    return np.ascontiguousarray(axes / (variances[:, None] + 0.02) ** 0.35, np.float32)


def _choice_gradient(scores: np.ndarray, class_: np.ndarray, may_split: bool) -> np.ndarray:
    """Of the bits of the split and of the class; `scores` is overwritten."""
    is_patch = class_ != SPLIT
    split = (1 / (1 + np.exp2(np.minimum(-scores[:, 0], 30))) - ~is_patch) * may_split
    scores[:, 0] = -1e4
    scores -= scores.max(1, keepdims=True)
    chances = np.exp2(np.maximum(scores, -30, out=scores), out=scores)
    chances *= (is_patch / chances.sum(1)).astype(np.float32)[:, None]
    chances[np.arange(len(class_)), class_ + 1] -= 1
    chances[:, 0] = split
    return chances


def _fit(
    parameters: Parameters,
    prefix: str,
    samples: Samples,
    schedule: Schedule,
    random: np.random.Generator,
    also: Callable[[Samples, np.ndarray, np.ndarray, float], None] | None = None,
) -> None:
    """Fit a network's three layers. `also` may add to the gradient of the hidden units."""
    look, hidden, choice = (parameters[f"{prefix}.{name}"] for name in ("look", "hidden", "choice"))
    conditioner, may_split = _conditioner(samples, look.shape[1]), bool((samples.class_ == SPLIT).any())
    look_change = Descent(np.zeros_like(look))
    descents = Descent(hidden), Descent(choice)
    order = random.permutation(len(samples.step))
    for step in range(schedule.steps):
        rate = schedule.rate * min((step + 1) / WARM_UP, 1, 0.2 + 3 * (1 - step / schedule.steps))
        batch = samples.take(np.sort(order.take(np.arange(step * BATCH, (step + 1) * BATCH), mode="wrap")))
        inputs = batch.vectors[:, : look.shape[1]].astype(np.float32)
        responses = inputs @ (look + look_change.weights @ conditioner).T
        steps = ((batch.step << 15) + (_FLOAT_ONE - (8 << 23))).view(np.float32)[:, None]
        sizes = np.abs(responses) + steps
        features = np.hstack([_log2(sizes) - _log2(steps), batch.side * np.float32(1 / OCTAVE)])
        units = np.maximum(features @ hidden.T, 0)
        to_scores = _choice_gradient(units @ choice.T, batch.class_, may_split)
        to_units = to_scores @ choice
        if also:
            also(batch, units, to_units, rate)
        to_units *= units > 0
        to_responses = (to_units @ hidden[:, : len(look)]) / np.copysign(sizes, responses)
        look_change.step(to_responses.T @ inputs @ conditioner.T, rate)
        descents[0].step(to_units.T @ features, rate)
        descents[1].step(to_scores.T @ units, rate)
    look += look_change.weights @ conditioner


def fit_scout(
    parameters: Parameters, size: int, samples: Samples, schedule: Schedule, random: np.random.Generator
) -> None:
    _fit(parameters, f"search.{size}", samples, schedule, random)


def fit_prior(
    parameters: Parameters, size: int, samples: Samples, schedule: Schedule, random: np.random.Generator
) -> Tally:
    """Fit the prior and the memory together, and count the symbols that they led to."""
    start = np.ascontiguousarray(parameters[f"{size}.start"].swapaxes(1, 2))
    weights, tally = Weights(start, parameters[f"{size}.memory"], parameters[f"{size}.bias"]), Tally.blank()
    descents = [_ClassDescent(array, schedule.class_rate) for array in weights]
    coarseness = parameters[f"{size}.coarseness"].copy()

    def fit_memory(batch: Samples, units: np.ndarray, to_units: np.ndarray, rate: float) -> None:
        gradients = memory_gradients(weights, coarseness, batch, units, to_units, tally)
        for descent, gradient, pace in zip(descents, gradients, (0.5, 1, 3), strict=True):
            descent.step(gradient, rate * pace)

    _fit(parameters, str(size), samples, schedule, random, fit_memory)
    parameters[f"{size}.start"][:] = start.swapaxes(1, 2)
    return tally
