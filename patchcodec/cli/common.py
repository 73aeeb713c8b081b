"""What all commands share."""

import contextlib
import errno
import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

import click

from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import cause_in, describe, is_closed_pipe, printable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def check_paths(*paths: str | None) -> None:
    if "" in paths:  # as from an unset shell variable; it must not mean the current folder
        raise click.UsageError("a path is empty")


def check_free(force: bool, *outputs: Path | None) -> None:
    if not force and (taken := next((path for path in outputs if path and path.exists()), None)):
        raise PatchcodecError(f"{taken} exists; use --force to overwrite it")


@contextlib.contextmanager
def going_on(path: Path, failed: list[Path]) -> Iterator[None]:
    """A bad file gets its line and joins the `failed`, and the command goes on."""
    try:
        yield
    except (PatchcodecError, OSError) as error:
        if is_closed_pipe(error):
            raise
        failed.append(path)
        click.echo(printable(f"Error: {path}: {cause_in(path, error)}"), err=True)


def one_line_errors(command: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make bad data and failed file operations end a command with one line and exit status 1."""

    @functools.wraps(command)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # These log remarks on harmless oddities, with no file name. Our readers raise on the harmful ones.
        for library in ("tifffile", "imagecodecs", "PIL"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        try:
            return command(*args, **kwargs)
        except (PatchcodecError, OSError, MemoryError) as error:
            if is_closed_pipe(error):
                raise OSError(errno.EPIPE, "") from error  # for which click ends quietly
            raise click.ClickException(printable(describe(error))) from error

    return guarded
