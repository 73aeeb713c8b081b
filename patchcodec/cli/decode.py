"""`patchcodec decode`"""

import re
from typing import Any

import click

from patchcodec.batch.naming import Naming
from patchcodec.cli.common import one_line_errors
from patchcodec.cli.converting import convert
from patchcodec.cli.options import format_option, path_options, quality_option, run_options
from patchcodec.defaults import ORIGINAL


def _region(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,10},\d{1,10}(,0*[1-9]\d{0,9}){2}", text.replace(" ", "")):
        raise click.BadParameter("give left, top, width and height in pixels, such as 0,0,640,480")
    return tuple(map(int, text.replace(" ", "").split(",")))


def _index(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"-?\d{1,10}(,-?\d{1,10})*", text.replace(" ", "")):
        raise click.BadParameter("give whole numbers that count from 0, such as 3 or 3,0")
    return tuple(map(int, text.replace(" ", "").split(",")))


@click.command("decode")
@path_options
@format_option(ORIGINAL, help='"original" gives each file its own name and format back.')
@quality_option(help="Of a JPEG, WebP, AVIF or JPEG XL output.  [default: 95, or the original's]")
@click.option("--strip", is_flag=True, help="Leave out private metadata, and keep the look.")
@click.option("--fit", metavar="N", type=click.IntRange(1), help="Shrink it until no side is longer than N.")
@click.option("--region", metavar="X,Y,W,H", callback=_region, help="Decode only this rectangle.")
@click.option(
    "--index", metavar="I,J", callback=_index, help="Of a stack, only this place on the leading axes."
)
@click.option(
    "--series", metavar="N", type=click.IntRange(0), help="Of several stacks in a file, only this one."
)
@click.option(
    "--salvage", is_flag=True, help="Fill in the damaged parts, say where they are, and exit with 1."
)
@click.option("--denoise", is_flag=True, help="Remove noise from the decoded picture.")
@click.option("--model", metavar="FILE", help="The picture's model, if it does not lie beside it.")
@run_options
@one_line_errors
def command(suffix: str | None, **options: Any) -> None:
    """Turn .pca files back into ordinary images.

    An INPUT is a .pca file, a folder of them, or - for standard input. photo.pca becomes photo.png,
    unless the suffix of OUT picks TIFF, JPEG, WebP, AVIF, JPEG XL or PNM. A stack becomes a TIFF.
    """
    convert(Naming("decode", suffix), **options)
