"""`patchcodec denoise`"""

from typing import Any

import click

from patchcodec.batch.naming import Naming
from patchcodec.cli.common import one_line_errors
from patchcodec.cli.converting import convert
from patchcodec.cli.options import (
    FiniteRange,
    components_option,
    effort_option,
    format_option,
    nodata_option,
    path_options,
    quality_option,
    run_options,
)


@click.command("denoise")
@path_options
@format_option("dng", help='"dng" keeps a RAW file RAW.')
@quality_option(help="Of a JPEG, WebP or AVIF output.  [default: 95, or a JPEG's own if higher]")
@click.option(
    "--sigma", metavar="S", type=FiniteRange(0), help="Assume white noise of S levels, and measure nothing."
)
@click.option(
    "--strength",
    metavar="F",
    type=FiniteRange(0, 4),
    help="Under 1 removes that share of the noise, and over 1 smooths more.  [default: 1]",
)
@click.option(
    "--repair/--no-repair",
    default=None,
    help="Repair hot pixels and stripes.  [default: in 8-bit colour pictures and RAW files]",
)
@nodata_option
@effort_option
@components_option
@run_options
@one_line_errors
def command(suffix: str | None, **options: Any) -> None:
    """Remove noise from pictures.

    An INPUT is an image, a folder of them, or - for standard input. photo.jpg becomes
    photo.denoised.jpg, and a RAW file a TIFF unless OUT is a .dng.
    The noise is measured from each picture.
    """
    convert(Naming("denoise", suffix), **options)
