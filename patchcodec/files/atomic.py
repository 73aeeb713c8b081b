"""Writing a file so that it appears whole or not at all."""

import contextlib
import errno
import os
import re
import stat
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

# A scratch file is named after a checksum of its target, whose own name may be as long as a name can be.
_SCRATCH = re.compile(r"\.patchcodec-([0-9a-f]{8})-[0-9a-f]{12}\.part")


def _mark(target: Path) -> str:
    return f"{zlib.crc32(os.fsencode(target.name)):08x}"


def is_scratch(path: Path) -> bool:
    """Whether `path` is a write in progress, or what a killed one left."""
    return _SCRATCH.fullmatch(path.name) is not None


def _mode(path: Path) -> int:
    """0 where there is no file."""
    try:
        return path.stat().st_mode
    except OSError:
        return 0


def is_stream(path: Path) -> bool:
    """Whether `path` is a device or a named pipe, which must be written into and never replaced."""
    return stat.S_IFMT(_mode(path)) in (stat.S_IFCHR, stat.S_IFIFO)


def write_atomic(
    path: str | os.PathLike[str], data: bytes, *, overwrite: bool = True, like: os.stat_result | None = None
) -> None:
    """Write `data` to `path`, making its folder. Whatever goes wrong, a file already there stays whole.

    The file takes its date from `like`, and is no more widely readable than that or the file it replaces.
    """
    target = Path(path)
    old_mode = _mode(target)
    if old_mode and is_stream(target):
        target.write_bytes(data)
        return
    mode = 0o666 & (like.st_mode if like else 0o666) & (old_mode or 0o666)
    target = target.resolve() if old_mode else target  # a link stays, and its file is replaced
    scratch = target.with_name(f".patchcodec-{_mark(target)}-{os.urandom(6).hex()}.part")
    try:
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode | 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if like:
            os.utime(scratch, ns=(like.st_atime_ns, like.st_mtime_ns))
        if overwrite:
            scratch.replace(target)
        else:
            _publish_new(scratch, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _publish_new(scratch: Path, target: Path) -> None:
    """Unlike a rename, a link fails if someone else made the target meanwhile."""
    try:
        target.hardlink_to(scratch)
    except OSError:  # the target exists, or the file system has no links, as on memory cards
        if target.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
        scratch.replace(target)


def remove_scratch(targets: Iterable[Path]) -> None:
    """Remove what killed writes of these targets left behind."""
    marks = defaultdict(set)
    for target in targets:
        marks[target.parent].add(_mark(target))
    for folder, wanted in marks.items():
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (found := _SCRATCH.fullmatch(entry.name)) and found[1] in wanted:
                    Path(entry).unlink()
