"""What all commands share."""

import errno
import functools
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import click

from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import describe, is_closed_pipe, printable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def check_paths(*paths: str | None) -> None:
    if "" in paths:  # as from an unset shell variable; it must not mean the current folder
        raise click.UsageError("a path is empty")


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
