"""Adapts the default model to a collection of images, and measures what that saves."""

import functools
import heapq
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from patchcodec.api import decode, encode
from patchcodec.defaults import DEFAULT_QUALITY
from patchcodec.encoder.colour import measure_colour
from patchcodec.encoder.search.nodes import Breadth
from patchcodec.encoder.search.tuning import TUNES, tune_for
from patchcodec.errors import PatchcodecError
from patchcodec.files.model_file import Model as ModelFile
from patchcodec.format.image import Colour
from patchcodec.format.layout import SIZES
from patchcodec.format.model import Model, default_model
from patchcodec.format.series import colour_count
from patchcodec.format.shapes import filter_layers
from patchcodec.planes import checked_picture
from patchcodec.threads import Progress, one_blas_thread, run_jobs, thread_count
from patchcodec.training.classes import RunningClasses
from patchcodec.training.filter_examples import filter_example
from patchcodec.training.filter_tuning import tune_filter
from patchcodec.training.networks import BATCH, Schedule
from patchcodec.training.parameters import from_model, to_arrays
from patchcodec.training.rounds import Exercise, gather_samples, refit
from patchcodec.training.samples import Samples

PIECE = 384  # images are learnt from, and judged on, in pieces no larger than this
KEPT_SAMPLES = 48_000_000  # in the pieces held in memory
MOST_PIECES = 4000
HELD_ASIDE = 5  # one image in so many
ROUNDS = 20
RATE = 1.5e-3
STEPS = ROUNDS + 1
ROUND_SAMPLES = 24_000_000
OWN_CLASS_WEIGHTS = 300_000  # in the classes that are fitted anew: this bounds the size of the model file
SCATTER_MEMORY = 0.92  # high, as a small collection has few patches per class
BREADTH = Breadth(tries=(3, 5, 5), class_margin=5, split_margin=4, least_last=1.3)
TRIAL_QUALITIES = (DEFAULT_QUALITY - 15, DEFAULT_QUALITY, DEFAULT_QUALITY + 15)

Piece = tuple[np.ndarray, dict[str, Colour]]  # with the colour of its whole picture, by tune


@dataclass(frozen=True)
class Training:
    """A model, and what it did for the images that were held aside, at default settings and equal PSNR."""

    model: ModelFile
    images: int
    held_aside: int
    saving: float  # as a share of the bytes
    bytes_saved: float  # per image

    @property
    def images_to_pay(self) -> int | None:
        """How many images it takes to save the size of the model file; None if they never do."""
        return math.ceil(len(self.model.to_bytes()) / self.bytes_saved) if self.bytes_saved > 0 else None

    def describe(self, collection_size: int | None = None) -> str:
        count, needed = collection_size or self.images, self.images_to_pay
        aside = f"the {self.held_aside} of {self.images} images held aside"
        if needed is None:
            return f"Not worth it: this model saves nothing on {aside}."
        facts = (
            f"The model saves {self.saving:.1%} on {aside}. "
            f"{needed:,} images pay for its {len(self.model.to_bytes()):,} bytes"
        )
        return facts + ("." if needed <= count else f", so it is not worth it for only these {count:,}.")


class _Reservoir:
    """A fair sample of the pieces that it is offered, within a budget."""

    def __init__(self, budget: int, random: np.random.Generator) -> None:
        self.budget, self.random, self.images, self.samples_seen = budget, random, 0, 0
        self._heap: list[tuple[float, int, Piece]] = []

    def offer(self, pixels: np.ndarray) -> None:
        self.images += 1
        self.samples_seen += pixels.size
        colours = {name: measure_colour(pixels, chroma_weight=TUNES[name].chroma_weight) for name in TUNES}
        for strip in np.array_split(pixels, -(-pixels.shape[0] // PIECE)):
            for piece in np.array_split(strip, -(-pixels.shape[1] // PIECE), 1):
                heapq.heappush(self._heap, (self.random.random(), id(copy := piece.copy()), (copy, colours)))
                self.budget -= piece.size
                while self.budget < 0 or len(self._heap) > MOST_PIECES:
                    self.budget += heapq.heappop(self._heap)[2][0].size

    def pieces(self) -> list[Piece]:
        return [piece for _, _, piece in self._heap]


def _exercises(pieces: Sequence[Piece], random: np.random.Generator) -> list[Exercise]:
    """Shifted, so that no patch is seen twice, but never turned: a collection may well have an up."""
    total = sum(pixels.size for pixels, _ in pieces)
    count = min(len(pieces) * ROUND_SAMPLES // total, 8 * len(pieces), MOST_PIECES)
    exercises = []
    for index in random.integers(len(pieces), size=count):
        pixels, colours = pieces[index]
        y, x = (random.integers(min(SIZES[0], length // 8) + 1) for length in pixels.shape[:2])
        name = "visual" if random.random() < 0.5 else "psnr"
        quality = random.triangular(15, DEFAULT_QUALITY, 105)
        exercises.append(Exercise(pixels[y:, x:], quality, tune_for(name, pixels.shape[2]), colours[name]))
    return exercises


def _busiest_classes(model: Model, samples: Sequence[Samples]) -> list[list[int]]:
    """By level, the classes that code most for their size, of those with enough patches to be fitted."""
    options = []
    for level, (size, part) in enumerate(zip(SIZES, samples, strict=True)):
        stored = len(model.arrays[f"{size}.basis"])
        weights = model.arrays[f"{size}.basis"][0].size + 40 * size * (size + 9)
        patches = part.take(np.flatnonzero(part.class_ >= 0))
        counts = np.bincount(patches.class_ % stored, minlength=stored)
        work = np.bincount(patches.class_ % stored, 3 + np.count_nonzero(patches.indices, 1), stored)
        options += [
            (work[k] / weights, weights, level, k) for k in range(stored) if counts[k] > 4 * size * size
        ]
    chosen: list[list[int]] = [[] for _ in SIZES]
    room = OWN_CLASS_WEIGHTS
    for _, weights, level, class_ in sorted(options, reverse=True):
        if weights <= room:
            room -= weights
            chosen[level].append(class_)
    return chosen


def _adapt(
    pieces: Sequence[Piece], random: np.random.Generator, threads: int, progress: Progress
) -> ModelFile:
    base = model = default_model()
    parameters, own = from_model(base), None
    shapes = {size: base.arrays[f"{size}.reduce"].shape for size in SIZES}
    levels = [
        RunningClasses(size, stored, rank, SCATTER_MEMORY) for size, (stored, rank, _) in shapes.items()
    ]
    for done in range(ROUNDS):
        samples = gather_samples(model, _exercises(pieces, random), BREADTH, threads)
        own = own or _busiest_classes(base, samples)
        steps = min(max(len(part.step) for part in samples) // BATCH + 1, 200)
        prior = Schedule(steps, RATE * (1.1 - done / ROUNDS), class_rate=0)
        # The last rounds leave the classes alone, so that the networks can settle on them.
        jobs = [
            functools.partial(level.update, parameters, part, class_)
            for level, part, own_classes in zip(levels, samples, own, strict=True)
            for class_ in own_classes * (done < ROUNDS - 2)
        ]
        refit(parameters, samples, (prior, prior._replace(steps=steps // 2)), jobs, random, threads)
        model = Model.from_arrays(to_arrays(parameters, base), base, level=1)
        progress(done + 1, STEPS)
    examples = run_jobs(functools.partial(filter_example, model), _exercises(pieces, random), threads)
    layers = tune_filter(filter_layers(base.arrays, 1), examples, random)
    return ModelFile.from_arrays(
        to_arrays(parameters, base) | {f"filter1.{i}": a for i, a in enumerate(layers)}, base
    )


def _curve(pieces: Sequence[Piece], model: Model, threads: int) -> np.ndarray:
    """The logarithms of the total bytes and of the total squared error, at each trial quality."""

    def measure(quality: int, piece: Piece) -> tuple[int, float]:
        data = encode(piece[0], quality, model=model, threads=1)
        return len(data), np.square(decode(data, model=model, threads=1) - piece[0].astype(float)).sum()

    totals = [np.sum(run_jobs(functools.partial(measure, q), pieces, threads), 0) for q in TRIAL_QUALITIES]
    return np.log(np.maximum(totals, 1)).T


def adapt(
    images: Iterable[np.ndarray], seed: int = 0, threads: int | None = None, progress: Progress | None = None
) -> Training:
    """As `train`, with the measurements beside the model."""
    random = np.random.default_rng(seed)
    threads = thread_count(threads)
    progress = progress or (lambda *_: None)
    learnt, aside = _Reservoir(KEPT_SAMPLES, random), _Reservoir(KEPT_SAMPLES // 8, random)
    for index, image in enumerate(images):
        pixels = np.atleast_3d(checked_picture(image))
        (aside if index % HELD_ASIDE == 1 else learnt).offer(pixels[..., : colour_count(pixels.shape[2])])
    if not aside.images:
        raise PatchcodecError("training needs at least two images: one to learn from, and one to test on")
    with one_blas_thread():
        model = _adapt(learnt.pieces(), random, threads, progress)
    (old_sizes, old_errors), (sizes, errors) = (
        _curve(aside.pieces(), m, threads) for m in (default_model(), model)
    )
    progress(STEPS, STEPS)
    before = math.exp(np.interp(-errors[1], -old_errors, old_sizes) if np.ptp(old_errors) else old_sizes[1])
    saved = before - math.exp(sizes[1])
    per_image = saved * aside.samples_seen / sum(pixels.size for pixels, _ in aside.pieces()) / aside.images
    return Training(model, learnt.images + aside.images, aside.images, saved / before, per_image)


def train(
    images: Iterable[np.ndarray], seed: int = 0, threads: int | None = None, progress: Progress | None = None
) -> ModelFile:
    """Adapt the default model to a collection. What that saves is logged, and `patchcodec.adapt` returns it.

    Args:
        images: two or more arrays as `encode` takes them. They are read once, and only a sample is kept.
        seed: the same images and seed give the same model on the same machine.
        threads: all cores by default.
        progress: is called with the steps done and the steps in all.
    """
    training = adapt(images, seed, threads, progress)
    logging.getLogger("patchcodec").info(training.describe())
    return training.model
