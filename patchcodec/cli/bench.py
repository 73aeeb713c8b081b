"""`patchcodec bench`."""

from collections.abc import Callable
from typing import Any

import click

from patchcodec.cli.common import one_line_errors
from patchcodec.cli.options import PATH, Several, inputs_argument, together
from patchcodec.files.messages import printable

shared_options = together(
    inputs_argument(kind=PATH),
    click.option("-o", "--output", type=PATH, required=True, help="The folder to write."),
    click.option(
        "--metrics",
        type=Several(click.Choice(["psnr", "ssim", "ms-ssim", "ssimulacra2"])),
        default="psnr,ssim",
        show_default=True,
        help="Any of psnr, ssim, ms-ssim and the slow ssimulacra2.",
    ),
    click.option("--repeats", type=click.IntRange(min=1), default=1, help="Time each call as the best of N."),
    click.option("--timed", type=click.IntRange(min=0), help="Time only N of the images.  [default: all]"),
    click.option("--fresh", is_flag=True, help="Measure again what an earlier run in this folder measured."),
    click.option("--force", is_flag=True, help="Write into a folder that holds other files."),
    click.option("--quiet", is_flag=True, help="Show no progress."),
    one_line_errors,
)


def _run(benchmark: Callable[..., dict[str, Any]], quiet: bool, **options: Any) -> None:
    from tqdm import tqdm

    with tqdm(desc="measuring", disable=quiet or None, mininterval=1, leave=False) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        results = benchmark(progress=progress, **options)
    for name in results["skipped"]:
        click.echo(f"Skipped {name}: not installed", err=True)
    for failure in results["failures"]:
        # A reader names the file itself.
        parts = failure.values() if failure["method"] else [failure["error"]]
        click.echo(printable("Error: " + ": ".join(parts)), err=True)
    click.echo(printable(options["output"] / "index.html"), err=True)
    if results["failures"]:
        raise SystemExit(1)


@click.group("bench")
def command() -> None:
    """Compare with other codecs and denoisers on your own images. Run it again to resume."""


@command.command()
@shared_options
@click.option(
    "--codecs", type=Several(click.STRING), help="Only these, such as patchcodec,webp,mine.py:name."
)
@click.option("--efforts", type=Several(click.IntRange(1, 9)), default="1,4", show_default=True)
@click.option(
    "--tunings", type=Several(click.Choice(["psnr", "visual"])), default="psnr,visual", show_default=True
)
@click.option("--qualities", type=Several(click.IntRange(0, 100)), help="The points of our curves.")
@click.option("--avif-speeds", type=Several(click.IntRange(0, 10)), default="6", show_default=True)
@click.option("--curves", type=PATH, multiple=True, help="Also draw this curve, in CompressAI's layout.")
@click.option("--crops", type=click.IntRange(min=0), default=1, help="Show crops of N images.  [default: 1]")
def codecs(**options: Any) -> None:
    """Rate-distortion curves, BD-rates, speeds and crops at equal size.

    A codec of your own is any object with settings, encode(pixels, setting) and decode(data).
    """
    from patchcodec.reports.benchmarks import bench_codecs

    _run(bench_codecs, **options)


@command.command()
@shared_options
@click.option(
    "--denoisers", type=Several(click.STRING), help="Only these, such as patchcodec,opencv,mine.py:name."
)
@click.option("--efforts", type=Several(click.IntRange(1, 9)), default="4", show_default=True)
@click.option(
    "--sigmas",
    "--sigma",
    type=Several(click.FloatRange(0, 255, min_open=True)),
    help="Noise to add.  [default: 25]",
)
@click.option(
    "--pairs", nargs=2, metavar="NOISY CLEAN", help="The parts of the names in which a pair differs."
)
def denoisers(**options: Any) -> None:
    """Quality and speed, with added noise or on pairs of noisy and clean pictures.

    Names that pair up by _real and _mean, noisy and clean, or NOISY and GT are taken as pairs.
    A denoiser of your own is any function of (pixels, sigma).
    """
    from patchcodec.reports.benchmarks import bench_denoisers

    _run(bench_denoisers, **options)
