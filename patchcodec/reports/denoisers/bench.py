"""Running denoisers side by side, each peer at the strength that suits it best."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from patchcodec.analysis.sampling import middle_of
from patchcodec.errors import PatchcodecError
from patchcodec.reports.common.journal import digest, picture_from_text, picture_to_text
from patchcodec.reports.common.machine import timed
from patchcodec.reports.common.methods import checked_output
from patchcodec.reports.common.metrics import psnr
from patchcodec.reports.common.samples import busiest
from patchcodec.reports.common.trial import Results, Row, Trial, noting_failure, spread
from patchcodec.reports.denoisers.adapters import Denoiser
from patchcodec.reports.denoisers.noisy import Cases, Pair

CROP_SIDE = 144
MARGIN = 72
COARSE_STEPS = (-1, 0, 1, 2)  # in doublings of a strength
FINE_STEPS = (1 / 2, 1 / 4, 1 / 8)
FURTHEST_STEP = 5
WORTHWHILE_DB = 1e-3
NOISY = Denoiser("noisy", "Noisy input", "as given", "none", lambda noisy, sigma: noisy)


def measure_denoisers(cases: Cases, denoisers: Sequence[Denoiser], trial: Trial) -> Results:
    results = trial.begin(denoisers)
    results["strengths"] = {}
    results["methods"] = {NOISY.name: {"label": NOISY.label, "version": "", "recipe": ""}} | results[
        "methods"
    ]
    denoisers = [NOISY, *(denoiser for denoiser in denoisers if denoiser.version)]
    done, total = 0, len(denoisers) * sum(map(len, cases.values()))

    def measure(denoiser: Denoiser, pair: Pair, factors: list[float], repeats: int) -> tuple[Row, Row]:
        trial.warm_up(denoiser.name, pair.noisy, lambda corner: denoiser.run(corner, pair.sigma, *factors))
        copies = [pair.noisy.copy() for _ in range(repeats)]  # a denoiser may write into its input
        output, seconds = timed(lambda: denoiser.run(copies.pop(), pair.sigma, *factors), repeats)
        output = _as_saved(output, pair)
        facts = {"exact": np.array_equal(output, pair.clean), **trial.scores(pair.clean, output)}
        return facts, {} if denoiser is NOISY else {"seconds": seconds}

    with threadpool_limits(1):
        for noise, loaders in cases.items():
            to_time, crops = set(spread(list(loaders), trial.timed)), cache(partial(_tuning_crops, loaders))
            strengths = results["strengths"][noise] = {}
            for name, load in loaders.items():
                with noting_failure(results, name):
                    pair = load()
                    height, width = pair.clean.shape[:2]
                    results["images"][name] = {"width": width, "height": height, "notes": pair.notes}
                    for denoiser in denoisers:
                        with noting_failure(results, name, denoiser.name):
                            factors = strengths[denoiser.name] = _strengths(denoiser, crops, trial)
                            work = partial(measure, denoiser, pair, factors)
                            row = trial.row([*_key(denoiser, pair), factors], name in to_time, work)
                            results["rows"].append(
                                {"image": name, "noise": noise, "method": denoiser.name} | row
                            )
                        trial.progress(done := done + 1, total)
    return results


def denoised_crops(
    pair: Pair, denoisers: Sequence[Denoiser], strengths: Row, trial: Trial
) -> dict[str, tuple[np.ndarray, float]]:
    """One detail by each denoiser, with its PSNR. To save time, each sees only a margin around it."""
    top, left = (part.start for part in busiest(pair.clean, CROP_SIDE))
    y, x = max(top - MARGIN, 0), max(left - MARGIN, 0)
    around = np.s_[y : top + CROP_SIDE + MARGIN, x : left + CROP_SIDE + MARGIN]
    detail = np.s_[top - y : top - y + CROP_SIDE, left - x : left - x + CROP_SIDE]

    def run(denoiser: Denoiser) -> str:
        output = _denoised(denoiser, _cropped(pair, around), strengths[denoiser.name])
        return picture_to_text(np.rint(output[detail]).astype(np.uint8))

    crops = {"clean": pair.clean[around][detail]}
    for denoiser in (NOISY, *denoisers):
        key = ["crop", _key(denoiser, pair), strengths[denoiser.name]]
        with contextlib.suppress(Exception):  # a crop is not worth losing the page for
            crops[denoiser.name] = picture_from_text(trial.journal.recall(key, partial(run, denoiser)))
    return {name: (pixels, psnr(crops["clean"], pixels)) for name, pixels in crops.items()}


def best_factors(score: Callable[[tuple[float, ...]], float], count: int) -> list[float]:
    """Where `score` peaks: a coarse look along each factor, then a climb in ever smaller steps."""
    height = cache(lambda steps: score(tuple(2.0**step for step in steps)))
    best: tuple[float, ...] = (0.0,) * count
    for axis in range(count):  # a strength that is too low does nothing at all, and gives no slope to climb
        best = max(((*best[:axis], step, *best[axis + 1 :]) for step in COARSE_STEPS), key=height)
    for stride in FINE_STEPS:
        while True:
            moves = [tuple(best + move) for move in stride * np.vstack([np.eye(count), -np.eye(count)])]
            step = max((move for move in moves if np.abs(move).max() <= FURTHEST_STEP), key=height)
            if not height(step) > height(best) + WORTHWHILE_DB:
                break
            best = step
    return [float(2.0**step) for step in best]


def _strengths(denoiser: Denoiser, crops_of: Callable[[int, int], list[Pair]], trial: Trial) -> list[float]:
    if not denoiser.strengths:
        return []
    crops = crops_of(*denoiser.tuning_crops)

    def score(factors: tuple[float, ...]) -> float:
        return float(np.mean([psnr(crop.clean, _denoised(denoiser, crop, factors)) for crop in crops]))

    key = ["strengths", *(_key(denoiser, crop) for crop in crops)]
    return trial.journal.recall(key, lambda: best_factors(score, denoiser.strengths))


def _tuning_crops(loaders: Mapping[str, Callable[[], Pair]], count: int, side: int) -> list[Pair]:
    crops = []
    for load in spread(list(loaders.values()), count):
        with contextlib.suppress(PatchcodecError, OSError):  # it is named when its turn comes
            pair = load()
            crops.append(_cropped(pair, middle_of(pair.clean.shape, side)))
    return crops


def _cropped(pair: Pair, window: tuple[slice, slice]) -> Pair:
    return pair._replace(noisy=pair.noisy[window].copy(), clean=pair.clean[window].copy())


def _denoised(denoiser: Denoiser, pair: Pair, factors: Sequence[float]) -> np.ndarray:
    return _as_saved(denoiser.run(pair.noisy.copy(), pair.sigma, *factors), pair)


def _as_saved(output: object, pair: Pair) -> np.ndarray:
    """Clipped; and rounded if the input was, since some methods give back the type that they get."""
    picture = checked_output(output, pair.clean.shape)
    return np.rint(picture) if pair.noisy.dtype == np.uint8 else picture


def _key(denoiser: Denoiser, pair: Pair) -> list[object]:
    return [
        denoiser.name,
        denoiser.version,
        denoiser.recipe,
        digest(pair.noisy),
        digest(pair.clean),
        pair.sigma,
    ]
