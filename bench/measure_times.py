"""The second pass: times, side by side on one thread. Run it after the first, on a quiet machine.

    python bench/measure_times.py DATA [PART OF A NAME ...]

Each codec is timed on every image of a set, at the one setting at which its stored curve has a common score.
"""

import time
from dataclasses import replace
from functools import partial

import features
import lineups
import numpy as np
from suites import command_line, images, real_pairs, scores_of, store
from threadpoolctl import threadpool_limits

from patchcodec.defaults import DEFAULT_QUALITY
from patchcodec.reports.codecs.bench import measure_codecs
from patchcodec.reports.common.trial import Trial, grouped, mean_of
from patchcodec.reports.denoisers.bench import measure_denoisers
from patchcodec.reports.denoisers.noisy import with_added_noise

COMMON_PSNR = {"kodak": 36, "large": 39, "efforts": 36}  # about the middle of the curves
BM3D_CORNER = np.s_[:256, :256]


def mean_scores(suite, coder, metric):
    rows = grouped(scores_of(suite)["rows"], "method")[coder.name]
    return {setting: mean_of(own, metric) for setting, own in grouped(rows, "setting").items()}


def matched(suite, coder, metric, score):
    """The coder, with only the setting that gives this mean score."""
    scores = mean_scores(suite, coder, metric)
    settings = sorted(scores, key=scores.get)
    setting = float(np.interp(score, [scores[each] for each in settings], settings))
    return replace(coder, settings=(round(setting) if isinstance(settings[0], int) else round(setting, 2),))


def race(suite, lineup, metric, repeats, name, data):
    if metric == "psnr":
        score = COMMON_PSNR[suite]
    else:
        score = mean_scores(suite, lineups.DEFAULTS, metric)[DEFAULT_QUALITY]
    folder, count = lineups.SETS[suite]
    lineup = [matched(suite, coder, metric, score) for coder in lineup]
    results = measure_codecs(images(data / folder, count), lineup, Trial(lineups.PSNR, repeats))
    store(f"times/{name}", results | {"score": score})


def denoise(name, data):
    cases = with_added_noise(images(data / "kodak"), [25])
    store(
        f"times/{name}",
        measure_denoisers(cases, lineups.denoisers("patchcodec-e4", "opencv-nlm"), Trial(lineups.PSNR)),
    )


def denoise_whole(name, data):
    lineup = lineups.denoisers("patchcodec-e4", "opencv-nlm", white_noise=False)
    store(
        f"times/{name}", measure_denoisers(real_pairs(data / "whole-photos"), lineup, Trial(lineups.PSNR, 2))
    )


def denoise_corner(name, data):
    """On a corner of one image, since BM3D takes about a minute on the whole."""
    ((noise, loaders),) = with_added_noise(images(data / "kodak", 1), [25]).items()
    ((image, load),) = loaders.items()
    pair = load()
    pair = pair._replace(noisy=pair.noisy[BM3D_CORNER], clean=pair.clean[BM3D_CORNER])
    lineup = lineups.denoisers("patchcodec-e4", "bm3d")
    store(f"times/{name}", measure_denoisers({noise: {image: lambda: pair}}, lineup, Trial(lineups.PSNR)))


FOR_PSNR = [lineups.for_psnr(4), lineups.for_psnr(1), lineups.avif(6, True)]
JOBS = {
    "kodak-looks": partial(race, "kodak", lineups.FOR_THE_EYE, "ssimulacra2", 2),
    "large-looks": partial(race, "large", lineups.FOR_THE_EYE, "ssimulacra2", 2),
    "kodak-psnr": partial(race, "kodak", [*FOR_PSNR, *lineups.OLDER], "psnr", 2),
    "large-psnr": partial(race, "large", [*FOR_PSNR, lineups.OLDER[0]], "psnr", 1),
    "efforts": partial(race, "efforts", [coder for coder, _ in lineups.CODECS["efforts"]], "psnr", 1),
    "denoise-kodak": denoise,
    "denoise-whole": denoise_whole,
    "denoise-corner": denoise_corner,
    "features": features.each_feature,
    "scale": features.scale,
}

if __name__ == "__main__":
    data, names = command_line(JOBS)
    for name in names:
        start = time.perf_counter()
        with threadpool_limits(1):
            JOBS[name](name, data)
        print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
