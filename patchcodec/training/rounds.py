"""One round of training: encode some pictures with the model so far, then refit it to those choices."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from patchcodec.encoder.colour import measure_colour, to_planes
from patchcodec.encoder.search.nodes import Breadth, start_search
from patchcodec.encoder.search.tuning import Tune, choose_patches, steps_for
from patchcodec.format.decoder.patches.tile import Tile
from patchcodec.format.image import Colour, Steps
from patchcodec.format.layout import LEVELS, SIZES
from patchcodec.format.model import Model
from patchcodec.threads import run_jobs
from patchcodec.training.memory import Tally
from patchcodec.training.networks import Schedule, fit_prior, fit_scout
from patchcodec.training.parameters import Parameters
from patchcodec.training.samples import Samples, collect, join

FEWEST_NODES = 500  # that a network is fitted to
TABLE_INERTIA = 100  # a table's former chances count as this many symbols


class Exercise(NamedTuple):
    """A piece of a picture, and how to encode it."""

    pixels: np.ndarray
    quality: float
    tune: Tune
    colour: Colour  # of the whole picture, where the piece alone would mislead

    @classmethod
    def of(cls, pixels: np.ndarray, quality: float, tune: Tune) -> "Exercise":
        return cls(pixels, quality, tune, measure_colour(pixels, chroma_weight=tune.chroma_weight))

    def planes(self) -> np.ndarray:
        return to_planes(self.pixels, self.colour)

    def steps(self) -> Steps:
        return steps_for(self.quality, self.tune, self.colour)

    def search(self, model: Model, breadth: Breadth) -> tuple[np.ndarray, Tile]:
        source, (height, width, _) = self.planes(), self.pixels.shape
        return source, choose_patches(model, source, (height, width), self.steps(), self.tune, breadth)


def gather_samples(
    model: Model, exercises: Sequence[Exercise], breadth: Breadth, threads: int | None
) -> list[Samples]:
    """The encoder's choices, by level."""

    def encode(exercise: Exercise) -> list[Samples]:
        source, tile = exercise.search(model, breadth)
        search = start_search(model, source, breadth, exercise.tune.bit_price)
        return [collect(tile, search, level) for level in range(LEVELS)]

    return run_jobs(join, list(zip(*run_jobs(encode, exercises, threads), strict=True)), threads)


def refit(
    parameters: Parameters,
    samples: Sequence[Samples],
    schedules: tuple[Schedule, Schedule],
    class_jobs: Sequence[Callable[[], None]],
    random: np.random.Generator,
    threads: int | None,
) -> None:
    """Fit the priors and the scouts by their `schedules`, and run `class_jobs`, all side by side."""
    # The networks must see the classes that made the samples, whichever job runs first.
    frozen = parameters | {
        name: array.copy() for name, array in parameters.items() if name.endswith(".coarseness")
    }
    jobs: list[Callable[[], Tally | None]] = [
        functools.partial(fit, frozen, size, level, schedule, random.spawn(1)[0])
        for fit, schedule in zip((fit_prior, fit_scout), schedules, strict=True)
        for size, level in zip(SIZES, samples, strict=True)
        if len(level.step) >= FEWEST_NODES
    ]
    tallies = [tally for tally in run_jobs(lambda job: job(), [*jobs, *class_jobs], threads) if tally]
    magnitudes, stops = (np.sum(counts, 0) for counts in zip(Tally.blank(), *tallies, strict=True))
    magnitudes += TABLE_INERTIA * parameters["magnitudes"]
    parameters["magnitudes"] = magnitudes / magnitudes.sum(1, keepdims=True)
    parameters["stops"] = (stops[:, 1] + TABLE_INERTIA * parameters["stops"]) / (stops.sum(1) + TABLE_INERTIA)
