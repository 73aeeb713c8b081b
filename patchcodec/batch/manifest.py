"""The manifest of an archive: a line of JSON for each file, with its checksum and its original's name.

A run appends a line as each file lands, and the last line for a file counts. So a kill loses at most one,
and two runs do not disturb each other. docs/format.md specifies it.
"""

import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from patchcodec.files.atomic import appending, write_atomic

NAME = "patchcodec-manifest.txt"
_HEADING = b"# patchcodec manifest, version 1\n"


class Entry(NamedTuple):
    """Names count from the manifest's folder, with / between their parts."""

    file: str
    sha256: str
    original: str = ""  # a model has none
    copy: bool = False  # it is the original as it was
    stale: bool = False  # another file has taken the original's name since
    source: str = ""  # the original's SHA-256, where that is known and not private
    options: str = ""  # empty where they are not known
    said: Any = None  # what the run said of the file, for a later one to repeat

    def line(self) -> bytes:
        fields = {name: value for name, value in self._asdict().items() if value}
        return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def sha256_of(stream: BinaryIO) -> str:
    stream.seek(0)
    return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _is_inside(name: object) -> bool:
    """A name goes into a path, and must not lead out of the folder on any system."""
    if not isinstance(name, str) or "\0" in name or Path(name).anchor:
        return False
    return not {"", ".", ".."} & set(name.replace(os.sep, "/").split("/"))


def _parsed(line: bytes) -> Entry | None:
    """Keys that a later release adds are passed over."""
    try:
        entry = Entry(**{name: value for name, value in json.loads(line).items() if name in Entry._fields})
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    is_text = all(isinstance(text, str) for text in (entry.sha256, entry.source, entry.options))
    is_sound = is_text and _is_inside(entry.file) and (entry.original == "" or _is_inside(entry.original))
    return entry if is_sound else None


def _append(file: BinaryIO, entry: Entry) -> None:
    """What a kill left of a line is dropped. An editor may leave a whole one without its end."""
    file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
    if file.read(1) not in (b"", b"\n"):
        file.seek(0)
        last = file.read().rpartition(b"\n")[2]
        if _parsed(last):
            file.write(b"\n")
        else:
            file.truncate(file.tell() - len(last))
    file.write(entry.line() if file.seek(0, os.SEEK_END) else _HEADING + entry.line())


def _folders_of(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


class Manifest:
    """Any thread may use it."""

    def __init__(self, folder: Path, path: Path | None = None) -> None:
        self.folder, self.path, self._lock = folder, path or folder / NAME, threading.Lock()
        self._has_changed = False
        self._load()

    def _load(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.folders: set[str] = set()  # that hold a listed file
        self.bad_lines: list[int] = []
        self._current: dict[str, str] = {}  # the file that has each original's name
        self._folders_of_originals: set[str] = set()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if entry := _parsed(line):
                    self._take(entry)
                elif line.endswith(b"\n") and line.strip() and not line.startswith(b"#"):
                    self.bad_lines.append(number)  # a last line without its end is what a kill left

    def _rivals(self, original: str) -> list[str]:
        """The names of current originals that cannot be restored beside this one."""
        names = [original, *_folders_of(original)]
        if original in self._folders_of_originals:
            names += [name for name in self._current if name.startswith(f"{original}/")]
        return [name for name in names if name in self._current]

    def _take(self, entry: Entry) -> None:
        if (old := self.entries.get(entry.file)) and self._current.get(old.original) == entry.file:
            del self._current[old.original]
        if entry.original and not entry.stale:
            for name in self._rivals(entry.original):
                file = self._current.pop(name)
                self.entries[file] = self.entries[file]._replace(stale=True)
            self._current[entry.original] = entry.file
            self._folders_of_originals.update(_folders_of(entry.original))
        self.entries[entry.file] = entry
        self.folders.update(_folders_of(entry.file))

    def name_of(self, path: Path) -> str:
        """For a path whose folder has no links in it."""
        return PurePosixPath(*path.relative_to(self.folder).parts).as_posix()

    def record(self, entry: Entry) -> None:
        with self._lock:
            if self.entries.get(entry.file) != entry:
                with appending(self.path) as file:
                    _append(file, entry)
                self._take(entry)
                self._has_changed = True

    def tidy(self, found: Iterable[Entry] = ()) -> None:
        """Leave one line for each file, in order of name. Files that were `found` unlisted get theirs."""
        found = list(found)
        if not (found or self._has_changed):
            return
        # Windows replaces no open file. The lines are then all there, and only not in order.
        with self._lock, contextlib.suppress(PermissionError), appending(self.path) as file:
            self._load()
            for entry in (entry for entry in found if entry.file not in self.entries):
                self._take(entry := entry._replace(stale=bool(self._rivals(entry.original))))
                _append(file, entry)
            file.flush()
            if not self.bad_lines:  # they may still tell a person something
                lines = (self.entries[name].line() for name in sorted(self.entries))
                write_atomic(self.path, b"".join([_HEADING, *lines]))
