"""Turning errors and users' text into single lines."""

from patchcodec.errors import PatchcodecError


def printable(text: object) -> str:
    """`text` with line breaks, terminal escapes and undecodable bytes spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def describe(error: BaseException) -> str:
    """The cause of an error, as one line."""
    if isinstance(error, MemoryError):
        return "not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, PatchcodecError | OSError) else f"{type(error).__name__}: {error}"


def missing_extra(purpose: str, extra: str) -> PatchcodecError:
    return PatchcodecError(f"{purpose} needs an extra: pip install 'patchcodec[{extra}]'")
