"""What `encode`, `decode` and `denoise` share: their options, and running them over their inputs."""

import atexit
import contextlib
import functools
import gc
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click

from patchcodec.batch.engines import Engine, Threads
from patchcodec.batch.loop import Abandoned
from patchcodec.batch.models import read_model
from patchcodec.batch.naming import Naming
from patchcodec.batch.plan import STANDARD, UsageError, plan
from patchcodec.batch.run import Batch, Overwriting
from patchcodec.batch.work import ORIGINAL, Order
from patchcodec.cli.common import check_paths
from patchcodec.cli.progress import Reporter
from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.errors import PatchcodecError
from patchcodec.files.atomic import discard_scratch

Command = TypeVar("Command", bound=Callable[..., None])

INTERRUPTED = 130  # what a shell reports for Ctrl-C
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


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
json_option = click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each file.")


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


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, add: add(inner), reversed(options), command)


# In a command's help, its own options stand between these two.
path_options = _together(
    click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False)),
    click.option(
        "-o",
        "--output",
        metavar="OUT",
        type=click.Path(readable=False),
        help="A file, a folder, or - for standard output.",
    ),
    click.option("--force", is_flag=True, help="Overwrite outputs that exist."),
)
run_options = _together(
    click.option("--quiet", is_flag=True, help="Print only errors, and notes on what was not kept."),
    json_option,
    threads_option,
    max_pixels_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler."),
)


@contextlib.contextmanager
def ending_on_interrupt(finish: Callable[[], None], message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        finish()
        click.echo(message, err=True)
        if isinstance(interrupt, Abandoned):  # an ordinary exit would wait for the thread
            discard_scratch()
            os._exit(INTERRUPTED)
        sys.exit(INTERRUPTED)


def _engine(scheduler: str | None, threads: int | None, files: int) -> Engine:
    if not scheduler:
        return Threads(threads, files)
    from patchcodec.batch.cluster import Cluster

    return Cluster(scheduler)


def convert(
    naming: Naming,
    inputs: tuple[str, ...],
    output: str | None,
    force: bool,
    threads: int | None,
    max_pixels: int | None,
    scheduler: str | None,
    quiet: bool,
    as_json: bool,
    model: str | None = None,
    update: bool = False,
    **options: Any,
) -> None:
    """Run a command and exit with its status. `options` are those that concern the picture."""
    check_paths(*inputs, output)
    try:
        planned = plan(inputs, output, naming)
    except UsageError as error:
        raise click.UsageError(str(error)) from error
    to_stdout = any(job.target == STANDARD for job in planned.jobs)
    if to_stdout and sys.stdout.isatty():
        raise click.UsageError("standard output is a terminal; name a file with -o, or redirect it")

    # Searching NumPy's many objects for garbage, as it loads and again at exit, slows a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)

    # A flag that is off was not given, unless it is one that can be turned off.
    given = {
        name: value
        for name, value in options.items()
        if value is not None and (value is not False or name == "repair")
    }
    model_bytes = read_model(Path(model)) if model else None
    engine = _engine(scheduler, threads, sum(not job.is_copy for job in planned.jobs))
    overwriting: Overwriting = "all" if force else "outdated" if update else "nothing"
    reporter = Reporter(planned, naming, quiet, as_json, json_to_stderr=to_stdout)
    with ending_on_interrupt(reporter.finish, "Interrupted. Run the same command again to finish."):
        for outcome in planned.left_out:
            reporter.report(outcome)
        batch = Batch(planned, Order(naming.command, given, max_pixels), model_bytes, overwriting, engine)
        batch.run(reporter)
    if "strip" in given and reporter.counts["copied"]:
        reporter.say("Note: --strip does not apply to the copied files, which keep any private data")
    reporter.finish()
    if reporter.counts["failed"] or reporter.counts["salvaged"]:
        sys.exit(1)
    if not planned.jobs:
        raise PatchcodecError(f"found nothing to {naming.command}")
