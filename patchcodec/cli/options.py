"""The options, and the types of options, that several commands share."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from patchcodec.defaults import DEFAULT_EFFORT, ORIGINAL

Command = TypeVar("Command", bound=Callable[..., None])

PATH = click.Path(path_type=Path)
TYPED_PATH = click.Path(readable=False)  # the text itself, in which - or a slash at the end means something


class Several(click.ParamType):
    """Values with commas between them. For whole numbers, 4-6 stands for 4,5,6."""

    name = "list"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        values: list[Any] = []
        for part in value.split(","):
            ends = part.split("-", 1) if isinstance(self.each, click.IntRange) else [part]
            first, *last = sorted(self.each.convert(end.strip(), param, ctx) for end in ends)
            values += range(first, last[0] + 1) if last else [first]
        return tuple(dict.fromkeys(values))


class FiniteRange(click.FloatRange):
    """click's own range lets "nan" through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def whole_if_possible(
    _context: click.Context, _option: click.Parameter, number: float | None
) -> float | None:
    return int(number) if number is not None and number.is_integer() and abs(number) < 2**53 else number


effort_option = click.option(
    "--effort",
    metavar="N",
    type=click.IntRange(1, 9),
    help=f"Higher is slower and better.  [default: {DEFAULT_EFFORT}]",
)
nodata_option = click.option(
    "--nodata",
    metavar="V",
    type=float,
    callback=whole_if_possible,
    help="Samples of this value are not picture, and stay as they are.  [default: a GeoTIFF's own]",
)
quality_option = functools.partial(click.option, "-q", "--quality", type=FiniteRange(0, 100))
threads_option = click.option("--threads", metavar="N", type=click.IntRange(1), help="[default: all cores]")
max_pixels_option = click.option(
    "--max-pixels", metavar="N", type=click.IntRange(1), help="Refuse larger pictures.  [default: 2^28]"
)
force_option = click.option("--force", is_flag=True, help="Overwrite outputs that exist.")
components_option = click.option(
    "--components", metavar="K", type=click.IntRange(1, 144), help="Textbook PCA with K components."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each file.")


def inputs_argument(metavar: str = "INPUT...", kind: click.Path = TYPED_PATH) -> Callable[[Command], Command]:
    return click.argument("inputs", metavar=metavar, nargs=-1, required=True, type=kind)


def format_option(*more: str, help: str = "") -> Callable[[Command], Command]:
    return click.option(
        "--format",
        "suffix",
        type=click.Choice(
            ["png", "tif", "tiff", "jpg", "jpeg", "webp", "avif", "jxl", "pnm", *more], case_sensitive=False
        ),
        callback=lambda _context, _option, name: name if name in (None, ORIGINAL) else f".{name}",
        help=f"The format to write where OUT is a folder or a pipe. {help}",
    )


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, add: add(inner), reversed(options), command)


# In a command's help, its own options stand between these two.
path_options = together(
    inputs_argument(),
    click.option(
        "-o",
        "--output",
        metavar="OUT",
        type=TYPED_PATH,
        help="A file, a folder, or - for standard output.",
    ),
    force_option,
)
run_options = together(
    click.option("--quiet", is_flag=True, help="Print only errors, and notes on what was not kept."),
    json_option,
    threads_option,
    max_pixels_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler."),
)
