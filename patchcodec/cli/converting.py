"""Running `encode`, `decode` or `denoise` over its inputs."""

import atexit
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from patchcodec.batch.engines import Engine, Threads
from patchcodec.batch.loop import Abandoned
from patchcodec.batch.models import read_model
from patchcodec.batch.naming import Naming
from patchcodec.batch.plan import STANDARD, UsageError, plan
from patchcodec.batch.run import Batch, Overwriting
from patchcodec.batch.work import Order
from patchcodec.cli.common import check_paths
from patchcodec.cli.progress import Reporter
from patchcodec.errors import PatchcodecError
from patchcodec.files.atomic import discard_scratch

INTERRUPTED = 130  # what a shell reports for Ctrl-C
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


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
