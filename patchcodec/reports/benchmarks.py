"""The two benchmarks as functions. `patchcodec bench` calls these."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from patchcodec.errors import PatchcodecError
from patchcodec.reports.codecs import coders
from patchcodec.reports.codecs.bench import crops_at_equal_size, measure_codecs
from patchcodec.reports.codecs.curves import read_curves
from patchcodec.reports.codecs.page import write_codec_page
from patchcodec.reports.common.journal import Journal
from patchcodec.reports.common.methods import Choice, choose
from patchcodec.reports.common.page import claim_folder
from patchcodec.reports.common.samples import named_images
from patchcodec.reports.common.trial import Results, Trial, comparable, grouped, spread
from patchcodec.reports.denoisers import adapters, noisy
from patchcodec.reports.denoisers.bench import denoised_crops, measure_denoisers
from patchcodec.reports.denoisers.page import write_denoise_page
from patchcodec.threads import Progress

Place = str | PathLike[str]
DEFAULT_METRICS = ("psnr", "ssim")
DEFAULT_SIGMAS = (25,)
JOURNAL = "progress.jsonl"


def bench_codecs(
    inputs: Place | Iterable[Place],
    output: Place,
    codecs: Choice = None,
    *,
    efforts: Iterable[int] = coders.DEFAULT_EFFORTS,
    tunings: Iterable[str] = coders.TUNINGS,
    qualities: Sequence[int] | None = None,
    avif_speeds: Iterable[int] = coders.DEFAULT_AVIF_SPEEDS,
    curves: Iterable[Place] = (),
    crops: int = 1,
    metrics: Iterable[str] = DEFAULT_METRICS,
    repeats: int = 1,
    timed: int | None = None,
    fresh: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Results:
    """Measure codecs on images and folders of them, write the page into `output`, and return its figures.

    `codecs` lists built-in names, texts such as "mine.py:name", and objects that have `settings`,
    `encode(pixels, setting)` and `decode(data)`. The rest are the command's options: see docs/reports.md.
    """
    chosen = choose(
        codecs, coders.lineup(sorted(efforts), tunings, sorted(avif_speeds), qualities), coders.adopt
    )
    read_in = [curve for path in curves for curve in read_curves(Path(path))]
    images, trial = _images(inputs, output), _trial(metrics, repeats, timed, progress)
    trial.journal = _claim(Path(output), "codecs", fresh, force)
    results = measure_codecs(images, chosen, trial)
    rows = grouped(results["rows"], "image")
    details = {
        name: crops_at_equal_size(images[name], rows[name], chosen, trial)
        for name in spread(list(rows), crops)
    }
    return write_codec_page(Path(output), results, read_in, details)


def bench_denoisers(
    inputs: Place | Iterable[Place],
    output: Place,
    denoisers: Choice = None,
    *,
    efforts: Iterable[int] = adapters.DEFAULT_EFFORTS,
    sigmas: Sequence[float] | None = None,
    pairs: tuple[str, str] | None = None,
    metrics: Iterable[str] = DEFAULT_METRICS,
    repeats: int = 1,
    timed: int | None = None,
    fresh: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Results:
    """Measure denoisers as `bench_codecs` does codecs. A denoiser is any function of `(pixels, sigma)`."""
    if sigmas and pairs:
        raise PatchcodecError("sigmas adds noise and pairs brings its own; give only one")
    images, trial = _images(inputs, output), _trial(metrics, repeats, timed, progress)
    pairs = pairs or (None if sigmas else noisy.guess_marks(images))
    cases = (
        noisy.from_pairs(images, *pairs)
        if pairs
        else noisy.with_added_noise(images, sigmas or DEFAULT_SIGMAS)
    )
    chosen = choose(denoisers, adapters.lineup(sorted(efforts), white_noise=not pairs), adapters.adopt)
    trial.journal = _claim(Path(output), "denoisers", fresh, force)
    results, details = measure_denoisers(cases, chosen, trial), {}
    for noise, rows in grouped(comparable(results)[0], "noise").items():
        image, worked = rows[0]["image"], [each for each in chosen if each.name in grouped(rows, "method")]
        details[noise] = (
            image,
            denoised_crops(cases[noise][image](), worked, results["strengths"][noise], trial),
        )
    return write_denoise_page(Path(output), results, details)


def _images(inputs: Place | Iterable[Place], output: Place) -> dict[str, Path]:
    return named_images(map(Path, [inputs] if isinstance(inputs, str | PathLike) else inputs), Path(output))


def _trial(metrics: Iterable[str], repeats: int, timed: int | None, progress: Progress | None) -> Trial:
    trial = Trial(list(dict.fromkeys(["psnr", *metrics])), max(repeats, 1), timed)
    trial.progress = progress or trial.progress
    return trial


def _claim(output: Path, subject: str, fresh: bool, force: bool) -> Journal:
    claim_folder(output, f"bench {subject}", force)
    if fresh:
        (output / JOURNAL).unlink(missing_ok=True)
    return Journal(output / JOURNAL)
