"""Trains the codec's classes and networks from nothing, on photos."""

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from patchcodec.encoder import units
from patchcodec.encoder.search.nodes import Breadth, start_search
from patchcodec.format.decoder.patches import tile as fields
from patchcodec.format.decoder.patches.packing import pack, start_tile
from patchcodec.format.layout import MEMORY, OCTAVE, SIDE_FEATURES, SIZES, context_length
from patchcodec.format.model import Model
from patchcodec.threads import run_jobs
from patchcodec.training import classes
from patchcodec.training.classes import RunningClasses
from patchcodec.training.exercises import draw_exercises
from patchcodec.training.networks import Schedule, fit_scout
from patchcodec.training.parameters import Parameters, to_arrays
from patchcodec.training.rounds import Exercise, gather_samples, refit
from patchcodec.training.samples import Samples, collect, join


class Shape(NamedTuple):
    """Of one level of the model."""

    stored: int  # classes; each has a transposed twin
    kept: int
    rank: int
    prior: tuple[int, int]  # looks and hidden units
    scout: tuple[int, int]


SHAPES = {
    24: Shape(15, 224, 32, (32, 64), (80, 96)),
    12: Shape(63, 144, 32, (64, 96), (128, 160)),
    6: Shape(31, 36, 16, (48, 64), (96, 128)),
}
PACE = 9
SCATTER_MEMORY = 0.75
SETTLED_SHARE = 0.15  # of the rounds, at the end, in which the classes stay as they are
BREADTH = Breadth(tries=(4, 8, 8), class_margin=7, split_margin=5, least_last=1.3)
_FIRST_PATCHES = 150_000  # per level, to cluster
_log = logging.getLogger("patchcodec")


def _blank_parameters(random: np.random.Generator) -> Parameters:
    def noise(deviation: float, *shape: int) -> np.ndarray:
        return deviation * random.standard_normal(shape)

    symbols, stops = units.first_tables()
    parameters = {"pace": np.array([PACE])}
    for size, (stored, kept, rank, prior, scout) in SHAPES.items():
        area, context = size * size, context_length(size)
        for prefix, inputs, (looks, hidden) in (
            (f"{size}", context, prior),
            (f"search.{size}", context + area, scout),
        ):
            look = noise(inputs**-0.5, looks, inputs)
            parameters[f"{prefix}.look"] = look - look.mean(1, keepdims=True)
            parameters[f"{prefix}.hidden"] = noise(0.05, hidden, looks + SIDE_FEATURES)
            parameters[f"{prefix}.choice"] = noise(0.01, 2 * stored + 1, hidden)
        # Each unit of memory starts by listening to a stretch of positions, and by speaking of the next.
        place = np.sqrt(np.arange(kept + 1) / kept)[:, None] * MEMORY - np.arange(MEMORY)
        inflow, says = 0.15 * np.exp(-(place**2) / 4), 0.3 * np.exp(-((place - 1) ** 2) / 4)
        bias = np.stack(
            [units.UNIT_SCALE + 1 - np.linspace(0, 3, kept + 1), np.full(kept + 1, units.EVEN_ODDS - 1)], 1
        )
        parameters |= {
            f"{size}.start": np.tile(0.02 + noise(0.02, MEMORY, prior[1]), (2 * stored, 1, 1)),
            f"{size}.memory": np.tile(np.stack([inflow, says, -says], 1), (stored, 1, 1, 1)),
            f"{size}.bias": np.tile(bias, (stored, 1, 1)),
            f"{size}.reduce": np.zeros((stored, rank, context)),
            f"{size}.expand": np.zeros((stored, area, rank)),
            f"{size}.basis": np.zeros((stored, kept, area)),
            f"{size}.coarseness": np.zeros((stored, kept)),
            f"search.{size}.tail": np.zeros((stored, kept + 1)),
        }
    return {name: array.astype(np.float32) for name, array in parameters.items()} | {
        "magnitudes": symbols,
        "stops": stops,
    }


def _uncoded_samples(model: Model, level: int, exercise: Exercise) -> Samples:
    """The patches of one size that have some detail, with the picture itself as their context."""
    source, (height, width, _) = exercise.planes(), exercise.pixels.shape
    tile = start_tile(pack(model, True), exercise.steps(), height, width, stream=None)
    tile.planes[:], tile.cells[..., fields.DEPTH] = source, level * OCTAVE
    samples = collect(tile, start_search(model, source, BREADTH, 0), level)
    patches = classes.in_steps(samples)[:, context_length(SIZES[level]) :]
    return samples.take(np.flatnonzero(patches.var(1) * patches.shape[1] > 12)[:: 3**level])


def _class_jobs(
    level: RunningClasses, parameters: Parameters, samples: Samples
) -> list[functools.partial[None]]:
    return [functools.partial(level.update, parameters, samples, class_) for class_ in range(level.stored)]


def _start(
    parameters: Parameters,
    levels: list[RunningClasses],
    exercises: list[Exercise],
    random: np.random.Generator,
    threads: int | None,
) -> None:
    """Cluster the first classes, and teach the scouts to find them."""
    model = Model.from_arrays(to_arrays(parameters), level=1)
    jobs = []
    for level, size in enumerate(SIZES):
        samples = join(run_jobs(functools.partial(_uncoded_samples, model, level), exercises, threads))
        samples = samples.take(random.permutation(len(samples.step))[:_FIRST_PATCHES])
        samples = samples._replace(
            class_=classes.first_classes(classes.in_steps(samples), size, SHAPES[size].stored, random)
        )
        schedule = Schedule(min(len(exercises), 600), 4e-3, 0)
        jobs.append(functools.partial(fit_scout, parameters, size, samples, schedule, random.spawn(1)[0]))
        jobs += _class_jobs(levels[level], parameters, samples)
    run_jobs(lambda job: job(), jobs, threads)


def train_photo_model(
    photos: Sequence[np.ndarray], rounds: int, crops: int, seed: int, threads: int | None = None
) -> Iterator[Parameters]:
    """Yield the model after each round of `crops` crops."""
    random = np.random.default_rng(seed)
    parameters = _blank_parameters(random)
    levels = [RunningClasses(size, s.stored, s.rank, SCATTER_MEMORY) for size, s in SHAPES.items()]
    _start(parameters, levels, draw_exercises(photos, crops, random), random, threads)
    for done in range(rounds):
        progress = done / rounds
        model = Model.from_arrays(to_arrays(parameters), level=1)
        # Until the scouts have seen a split, both ways are always tried.
        breadth = BREADTH if done else BREADTH._replace(split_margin=100)
        samples = gather_samples(model, draw_exercises(photos, crops, random), breadth, threads)
        rate = 4e-3 * (1.02 - progress)
        schedule = Schedule(max(crops * 2 // 5, 200), rate, 0.3)
        jobs = [
            job
            for level, part in zip(levels, samples, strict=True)
            for job in _class_jobs(level, parameters, part)
        ]
        refit(
            parameters,
            samples,
            (schedule, schedule),
            jobs if progress < 1 - SETTLED_SHARE else [],
            random,
            threads,
        )
        _log.info("round %d of %d: %s nodes", done + 1, rounds, [len(part.step) for part in samples])
        yield parameters
