"""Keeping a collection's model beside its pictures, and finding it there."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from patchcodec.batch.work import parse_model
from patchcodec.errors import MODEL_SUFFIX, MissingModelError, PatchcodecError
from patchcodec.files.atomic import write_atomic
from patchcodec.limits import MAX_MODEL_BYTES

Result = TypeVar("Result")


def read_model(path: Path) -> bytes:
    """The bytes of a model file, once they are known to be one."""
    status = path.stat()
    return _read_model(path.absolute(), status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=4)
def _read_model(path: Path, *_version: int) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_MODEL_BYTES + 1)
    try:
        parse_model(data)
    except MissingModelError:
        raise
    except PatchcodecError as error:
        raise type(error)(f"{path}: {error}") from error
    return data


def model_beside(image: Path, missing: MissingModelError) -> bytes:
    """The model that `missing` asks for, from the folder of the image or of the file that it links to."""
    for folder in (image.parent, image.resolve().parent):
        if (path := folder / f"{missing.model_id}{MODEL_SUFFIX}").is_file():
            return read_model(path)
    raise missing


def parsed_model_beside(image: Path, missing: MissingModelError) -> Any:
    return parse_model(model_beside(image, missing))


def with_model(image: Path, given: bytes | None, use: Callable[[bytes | None], Result]) -> Result:
    """`use` the given model or, if that turns out not to be the image's, the one beside the image."""
    try:
        return use(given)
    except MissingModelError as missing:
        return use(model_beside(image, missing))


class ModelCopies:
    """Sees to it that each folder that gets a picture has a sound copy of the model."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._supplied: set[Path] = set()
        self._lock = threading.Lock()

    def supply(self, folder: Path) -> Path:
        path = folder / f"{parse_model(self._model).id}{MODEL_SUFFIX}"
        with self._lock:
            if folder not in self._supplied:
                if path.is_symlink():  # what it leads to may be moved or deleted
                    path.unlink()
                if not (path.is_file() and path.read_bytes() == self._model):
                    write_atomic(path, self._model)
                self._supplied.add(folder)
        return path
