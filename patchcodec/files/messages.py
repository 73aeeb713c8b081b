"""Turning errors and users' text into single lines."""

import errno
import os
from collections.abc import Sequence

from patchcodec.errors import PatchcodecError

_MOST_GAPS = 12  # in a line; the JSON has them all


class MissingExtraError(PatchcodecError):
    """An optional package is not installed."""


def printable(text: object) -> str:
    """`text` with line breaks, terminal escapes and undecodable bytes spelled out."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def describe(error: BaseException) -> str:
    """The cause of an error, as one line."""
    if isinstance(error, MemoryError):
        return "not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, PatchcodecError | OSError) else f"{type(error).__name__}: {error}"


def cause_in(path: object, error: BaseException) -> str:
    """The same, for a line that names the file already."""
    return describe(error).removeprefix(f"{path}: ")


def missing_extra(purpose: str, extra: str) -> MissingExtraError:
    return MissingExtraError(f"{purpose} needs an extra: pip install 'patchcodec[{extra}]'")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def gaps_in_words(gaps: Sequence[Sequence[object]]) -> str:
    """Boxes as `--region` takes them."""
    listed = [",".join(map(str, gap[:4])) for gap in gaps[:_MOST_GAPS]]
    if len(gaps) > _MOST_GAPS:
        listed.append(f"and {len(gaps) - _MOST_GAPS} more")
    return " ".join(listed)


def is_closed_pipe(error: BaseException) -> bool:
    """Whether the reader of the output has had enough. Windows calls that write an invalid argument."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and is_invalid)
