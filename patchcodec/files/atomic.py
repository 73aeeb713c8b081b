"""Writing a file so that it appears whole or not at all."""

import contextlib
import errno
import io
import os
import re
import stat
import sys
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Self, cast

if sys.platform != "win32":
    import fcntl

# A scratch file is named after a checksum of its target, whose own name may be as long as a name can be.
_SCRATCH = re.compile(r"\.patchcodec-([0-9a-f]{8})-[0-9a-f]{12}\.part")
_MOST_IN_MEMORY = 2**26
_OWN_SCRATCH: set[Path] = set()  # that of this process's unfinished files


def _mark(target: Path) -> str:
    return f"{zlib.crc32(os.fsencode(target.name)):08x}"


def is_scratch(path: Path) -> bool:
    """Whether `path` is a write in progress, or what a killed one left."""
    return _SCRATCH.fullmatch(path.name) is not None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def is_stream(path: Path) -> bool:
    """Whether `path` is a device or a named pipe, which must be written into and never replaced."""
    return (status := _status(path)) is not None and stat.S_IFMT(status.st_mode) in (
        stat.S_IFCHR,
        stat.S_IFIFO,
    )


def emptied(file: BinaryIO) -> BinaryIO:
    file.seek(0)
    file.truncate()
    return file


@contextlib.contextmanager
def scratch_stream(size: int) -> Iterator[BinaryIO]:
    """For a file of about so many bytes that is only looked at. A large one is a temporary file."""
    if size <= _MOST_IN_MEMORY:
        yield io.BytesIO()
        return
    with tempfile.NamedTemporaryFile() as named:  # tifffile needs a name
        yield cast(BinaryIO, named.file)


class AtomicFile:
    """A hidden file that `publish` turns into `path`. Whatever goes wrong, a file already there stays whole.

    The file takes its date from `like`, and is no more widely readable than that or the file it replaces.
    """

    def __init__(
        self, path: str | os.PathLike[str], like: os.stat_result | None = None, is_copy: bool = False
    ) -> None:
        self._widest_mode = 0o777 if is_copy and like else 0o666  # a copied script can still be run
        self._path, self._like, self._old = Path(path), like, _status(Path(path))
        self._target = self._path.resolve() if self._old else self._path  # a link stays
        self._scratch = self._target.with_name(
            f".patchcodec-{_mark(self._target)}-{os.urandom(6).hex()}.part"
        )
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # on a full disk, closing fails as the last write did
                self._file.close()
            _discard(self._scratch)
        if isinstance(error, OSError) and error.filename == os.fspath(self._scratch):
            raise OSError(error.errno, error.strerror, os.fspath(self._path)) from error

    def open(self) -> BinaryIO:
        """The empty file, to write and read. Neither it nor its folder exists before the first call."""
        if self._file:
            return emptied(self._file)
        if not self._target.parent.exists():
            self._target.parent.mkdir(parents=True, exist_ok=True)
        limits = [status for status in (self._like, self._old) if status]
        mode = self._widest_mode
        for status in limits:
            mode &= status.st_mode if status is self._like else status.st_mode | 0o111
        while not (self._file and _hold(self._file, self._scratch)):
            self._file = open(  # noqa: SIM115
                self._scratch, "xb+", opener=lambda name, flags: os.open(name, flags, mode | 0o600)
            )
        _OWN_SCRATCH.add(self._scratch)
        _limit_readers(self._file.fileno(), limits)
        return self._file

    @property
    def file(self) -> BinaryIO:
        """What has been written."""
        return self._file or self.open()

    def publish(self, overwrite: bool) -> list[str]:
        """Returns notes on what the destination could not keep."""
        file, notes = self.file, []
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":  # it renames no open file
            file.close()
        try:
            if self._like:
                os.utime(self._scratch, ns=(self._like.st_atime_ns, self._like.st_mtime_ns))
        except OSError:
            notes.append(f"{self._path} could not be given the input's date")
        if overwrite:
            self._scratch.replace(self._target)
        else:
            _publish_new(self._scratch, self._path)
        return notes


def _hold(file: BinaryIO, scratch: Path) -> bool:
    """Keep another run's `remove_scratch` away. False if that came between making the file and this.

    Windows needs no lock, since it removes no open file.
    """
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
    return scratch.exists()


@contextlib.contextmanager
def appending(path: Path) -> Iterator[BinaryIO]:
    """A file at its end, which no other run writes meanwhile, even if one has just replaced it."""
    while True:
        with path.open("ab+") as file:
            if _hold(file, path) and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                file.seek(0, os.SEEK_END)
                yield file
                return


def _limit_readers(descriptor: int, limits: list[os.stat_result]) -> None:
    """The same permission bits admit other people once the file belongs to another group."""
    groups = {status.st_gid for status in limits if (status.st_mode >> 3 ^ status.st_mode) & 0o6}
    if not groups or groups == {os.fstat(descriptor).st_gid}:
        return
    with contextlib.suppress(OSError):  # only its members may give a file to a group
        os.fchown(descriptor, -1, min(groups))
    if groups != {(own := os.fstat(descriptor)).st_gid}:
        common = own.st_mode >> 3 & own.st_mode & 0o7
        with contextlib.suppress(OSError):  # memory cards have one mode for all files
            os.fchmod(descriptor, own.st_mode & 0o700 | common << 3 | common)


def _publish_new(scratch: Path, target: Path) -> None:
    """Unlike a rename, a link fails if someone else made the target meanwhile."""
    try:
        target.hardlink_to(scratch)
    except OSError:  # the target exists, or the file system has no links, as on memory cards
        if target.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(target)) from None
        scratch.replace(target)


def write_atomic(
    path: str | os.PathLike[str], data: bytes, *, overwrite: bool = True, like: os.stat_result | None = None
) -> None:
    """Write `data` to `path` through an `AtomicFile`, or straight into a device or a pipe."""
    if is_stream(Path(path)):
        Path(path).write_bytes(data)
        return
    with AtomicFile(path, like) as file:
        try:
            file.open().write(data)
            file.publish(overwrite)
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _discard(scratch: Path) -> None:
    with contextlib.suppress(OSError):
        scratch.unlink()
    _OWN_SCRATCH.discard(scratch)


def discard_scratch() -> None:
    """For a process that is about to end without waiting for its threads."""
    for scratch in list(_OWN_SCRATCH):
        _discard(scratch)


def remove_scratch(targets: Iterable[Path]) -> None:
    """Remove what killed writes of these targets left behind, but not what a living run is writing."""
    marks = defaultdict(set)
    for target in targets:
        marks[target.parent].add(_mark(target))
    for folder, wanted in marks.items():
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (found := _SCRATCH.fullmatch(entry.name)) and found[1] in wanted:
                    with contextlib.suppress(OSError):
                        _remove_unless_held(Path(entry))


def _remove_unless_held(scratch: Path) -> None:
    if sys.platform == "win32":
        return scratch.unlink()
    with scratch.open("rb+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                return None
        return scratch.unlink()
