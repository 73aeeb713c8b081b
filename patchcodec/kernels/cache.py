"""A folder of things that are slow to make. Whatever happens to it, the only cost is making them again.

An entry is named by a digest of all that it was made from, and ends in a checksum of that name and its
contents. Entries are machine code, so what others can write is not used. With no folder, nothing is kept.
"""

import contextlib
import functools
import hashlib
import json
import logging
import math
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import imagecodecs
import numpy as np
import platformdirs

Arrays = Mapping[str, np.ndarray]

MAX_BYTES = 512 << 20
_SUFFIX = ".kept"  # a new layout of entries needs a new suffix
_NUMBER_BYTES = 4
_LINE = 64  # arrays start on cache lines, where vectors load twice as fast
_USE_NOTED_EVERY = 3600  # seconds

# Threads that want the same entry take turns, and then share one copy of it.
_TURNS: dict[str, threading.Lock] = {}
_IN_USE: WeakValueDictionary[str, np.ndarray] = WeakValueDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_TURNS.clear)


def cached_arrays(name: str, key: str, make: Callable[[], Arrays]) -> Arrays:
    """The arrays of numbers that `make` gives, which is called only if no sound entry has this name and key.

    `key` must change whenever the arrays would. They come back C-contiguous, each on a cache line, and
    must not be changed.
    """
    entry = f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}{_SUFFIX}"
    with _TURNS.setdefault(entry, threading.Lock()):
        if (content := _IN_USE.get(entry)) is None:
            content = _IN_USE[entry] = _read_or_make(entry, make)
    return _split(content)


def _read_or_make(entry: str, make: Callable[[], Arrays]) -> np.ndarray:
    if (folder := _folder()) is None or not _is_ready(folder):
        return _join(make())
    with contextlib.suppress(OSError):
        if (content := _read(folder / entry)) is not None:
            return content
    content = _join(make())
    with contextlib.suppress(OSError):
        _write(folder / entry, content)
        _trim(folder)
    return content


def _folder() -> Path | None:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "patchcodec")
    with contextlib.suppress(RuntimeError, KeyError, OSError):  # a user may have no home
        if (usual := Path(platformdirs.user_cache_dir(), "patchcodec")).is_absolute():
            return usual
    return None


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and the system can write it. Windows guards a user's cache in other ways."""
    if sys.platform == "win32":
        return True
    # Many systems give each user a group of their own, which has the user's number and may write.
    others = (
        stat.S_IWOTH if status.st_gid == os.geteuid() == os.getegid() != 0 else stat.S_IWOTH | stat.S_IWGRP
    )
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & others


@functools.cache
def _warn_of(folder: Path) -> None:
    logging.getLogger("patchcodec").warning("patchcodec: others can write to %s, so it is not used", folder)


def _is_ready(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(0o755, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return True
        _warn_of(folder)
    return False


def _checksum(path: Path, content: Any) -> bytes:
    of_name = imagecodecs.deflate_crc32(path.name.encode())
    return imagecodecs.deflate_crc32(content.data, of_name).to_bytes(_NUMBER_BYTES, "little")


def _read(path: Path) -> np.ndarray | None:
    # Read rather than mapped: a mapped file could change after its check.
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if not (_NUMBER_BYTES < status.st_size <= MAX_BYTES and _is_private(status)):
            return None
        content = _on_a_line(status.st_size - _NUMBER_BYTES)
        file.readinto(content.data)
        if file.read() != _checksum(path, content):
            return None
    if time.time() - status.st_mtime > _USE_NOTED_EVERY:
        with contextlib.suppress(OSError):
            os.utime(path)
    return content


def _write(path: Path, content: np.ndarray) -> None:
    draft = path.with_name(f"{os.getpid()}-{threading.get_ident()}-{path.name}")
    try:
        draft.touch(0o644)
        with draft.open("wb") as file:
            file.write(content.data)
            file.write(_checksum(path, content))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Large and long unused entries go first. The small ones are kernels, which are the slowest to make."""
    entries = {path: path.stat() for path in folder.glob(f"*{_SUFFIX}")}
    room, soon = MAX_BYTES, time.time() + _USE_NOTED_EVERY
    for path in sorted(entries, key=lambda path: entries[path].st_size * (soon - entries[path].st_mtime)):
        room -= entries[path].st_size
        if room < 0:
            with contextlib.suppress(OSError):
                path.unlink()


def _on_a_line(size: int) -> np.ndarray:
    room = np.zeros(size + _LINE, np.uint8)
    # Views of a plain slice would keep only `room` alive, and `_IN_USE` would forget the slice.
    return np.frombuffer(room[-room.ctypes.data % _LINE :][:size].data, np.uint8)


def _whole_lines(size: int) -> int:
    return size + -size % _LINE


def _join(arrays: Arrays) -> np.ndarray:
    """The length of a table in JSON, the table, and the arrays."""
    table = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()]).encode()
    parts = [len(table).to_bytes(_NUMBER_BYTES, "little") + table, *(a.tobytes() for a in arrays.values())]
    content, at = _on_a_line(sum(_whole_lines(len(part)) for part in parts)), 0
    for part in parts:
        content[at : at + len(part)] = np.frombuffer(part, np.uint8)
        at += _whole_lines(len(part))
    return content


def _split(content: np.ndarray) -> Arrays:
    at = _NUMBER_BYTES + int.from_bytes(content[:_NUMBER_BYTES].tobytes(), "little")
    arrays = {}
    for name, dtype, shape in json.loads(content[_NUMBER_BYTES:at].tobytes()):
        arrays[name] = np.frombuffer(content, dtype, math.prod(shape), _whole_lines(at)).reshape(shape)
        at = _whole_lines(at) + arrays[name].nbytes
    return arrays
