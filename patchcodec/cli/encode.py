"""`patchcodec encode`"""

import re
from typing import Any

import click

from patchcodec.batch.naming import Naming
from patchcodec.cli.common import one_line_errors
from patchcodec.cli.converting import convert
from patchcodec.cli.options import (
    FiniteRange,
    components_option,
    effort_option,
    nodata_option,
    path_options,
    quality_option,
    run_options,
    whole_if_possible,
)
from patchcodec.defaults import DEFAULT_QUALITY
from patchcodec.errors import PatchcodecError


def _byte_count(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([km]?)b?", text.lower())
    size = int(float(found[1]) * {"": 1, "k": 10**3, "m": 10**6}[found[2]]) if found else 0
    if size < 1:
        raise click.BadParameter("give a number of bytes, such as 50000, 50k or 1.5M")
    return size


@click.command("encode")
@path_options
@quality_option(
    help=f"Higher is larger and closer to the original.  [default: {DEFAULT_QUALITY} for 8-bit pictures]",
)
@click.option("--lossless", is_flag=True, help="Keep every sample, and a JPEG's every byte.")
@click.option(
    "--noise-error",
    metavar="SHARE",
    type=FiniteRange(0),
    help="The rms error is at most this share of the noise, such as 0.5.",
)
@click.option("--size", metavar="BYTES", callback=_byte_count, help="The largest file allowed, such as 50k.")
@click.option("--psnr", metavar="DB", type=FiniteRange(0, min_open=True), help="The lowest PSNR allowed.")
@click.option(
    "--max-error",
    metavar="N",
    type=FiniteRange(0),
    callback=whole_if_possible,
    help="No sample is off by more than N.",
)
@click.option("--copy-rest", is_flag=True, help="Copy whatever is not encoded into the output folder.")
@click.option("--update", is_flag=True, help="Encode again the inputs that have changed, and no others.")
@click.option("--strip", is_flag=True, help="Drop private metadata, and keep the look.")
@click.option("--denoise", is_flag=True, help="Remove noise first, and spend no bits on it.")
@effort_option
@click.option("--tune", type=click.Choice(["visual", "psnr"]), help="What to make best.  [default: visual]")
@components_option
@click.option(
    "--filter",
    metavar="0..3",
    type=click.IntRange(0, 3),
    help="The decoder's filter: higher is slower to read.  [default: by quality]",
)
@nodata_option
@click.option("--model", metavar="FILE", help="A model from `train`. A copy goes beside the output.")
@run_options
@one_line_errors
def command(copy_rest: bool, **options: Any) -> None:
    """Compress pictures into .pca files.

    An INPUT is an image, a folder of them, or - for standard input. photo.jpg becomes photo.pca.
    With no target, an ordinary 8-bit picture is lossy, and everything else is exact.
    """
    from patchcodec.encoder.options import check_one_target

    try:
        check_one_target(lambda name: f"--{name.replace('_', '-')}", **options)
    except PatchcodecError as error:
        raise click.UsageError(str(error)) from error
    if options["components"] and options["model"]:
        raise click.UsageError("--components learns its own basis, so it does not go with --model")
    convert(Naming("encode", ".pca", copy_rest), **options)
