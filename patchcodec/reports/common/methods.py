"""Who takes part in a benchmark: built-in methods by name, and users' own by `file.py:name` or as objects."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeVar

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import describe, printable

GROUPS = ("patchcodec", "textbook", "opencv", "skimage")  # each stands for the names that begin with it
RESERVED = ("noisy", "clean", "original")  # the pages' own crops
Choice = str | Iterable[Any] | None


class Method(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def version(self) -> str | None: ...
    @property
    def recipe(self) -> str: ...


Kind = TypeVar("Kind", bound=Method)


def choose(choice: Choice, built_in: Sequence[Kind], adopt: Callable[[Any, str, str], Kind]) -> list[Kind]:
    """The built-in methods that `choice` names, or all for None, and then the user's own.

    `adopt(thing, name, version)` makes a method of a user's object.
    """
    if choice is None:
        return list(built_in)
    items = choice.split(",") if isinstance(choice, str) else list(_pairs(choice))
    names = {item for item in items if isinstance(item, str) and ":" not in item}
    keys = [_keys(each) for each in built_in]
    if unknown := names.difference(*keys):
        known = ", ".join(sorted(set().union(*keys)))
        raise PatchcodecError(f"{min(unknown)!r} is not one of {known}; give your own as FILE.py:NAME")
    chosen = [each for each, own in zip(built_in, keys, strict=True) if own & names]
    taken = {*RESERVED, *(each.name for each in built_in)}
    for item in items:
        if not isinstance(item, str) or item not in names:
            label, thing, source = _load(item) if isinstance(item, str) else _given(*item)
            name = _free_name(label, taken)
            taken.add(name.lower())
            chosen.append(adopt(thing, name, _version(thing, source)))
    return chosen


def checked_output(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A method's picture, as float32 within 0 to 255."""
    output = np.asarray(output)
    if output.shape not in (shape, (*shape, 1)):
        raise PatchcodecError(f"it gave back the shape {output.shape} for {shape}")
    if not np.isfinite(output).all():
        raise PatchcodecError("it gave back NaN or infinity")
    return output.reshape(shape).astype(np.float32).clip(0, 255)


def _pairs(choice: Iterable[Any]) -> Iterable[Any]:
    """Text as it is, and each object with its name."""
    if isinstance(choice, Mapping):
        return choice.items()
    return [item if isinstance(item, str) else (_name_of(item), item) for item in choice]


def _name_of(thing: Any) -> str:
    return getattr(thing, "name", None) or getattr(thing, "__name__", type(thing).__name__)


def _keys(method: Method) -> set[str]:
    group = method.name.partition("-")[0]
    return {method.name, getattr(method, "family", method.name), *({group} & set(GROUPS))}


def _free_name(label: str, taken: set[str]) -> str:
    """A name that files can have, and that no other method has in any case."""
    name = plain = re.sub(r"[^\w.-]+", "-", str(label)).strip("-.") or "own"
    number = 1
    while name.lower() in taken:
        number += 1
        name = f"{plain}-{number}"
    return name


def _load(text: str) -> tuple[str, Any, bytes | None]:
    """The name, the object and the source behind `file.py:name` or `package.module:name`."""
    place, _, name = text.rpartition(":")
    try:
        module = _run_file(Path(place)) if place.endswith(".py") else import_module(place)
        thing = getattr(module, name)
        return name, thing() if isinstance(thing, type) else thing, _read_source(module)
    except (Exception, SystemExit) as error:  # whatever the user's code raises
        raise PatchcodecError(f"could not load {text}: {describe(error)}") from error


def _given(name: str, thing: Any) -> tuple[str, Any, bytes | None]:
    """The same for an object. Its source is the file that defines its work, with the values that it holds."""
    work = getattr(thing, "encode", thing)
    function = work.func if isinstance(work, partial) else work
    source = _read_source(function if inspect.isroutine(function) else type(function))
    cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    held = repr([work, cells, getattr(thing, "__dict__", None)])
    return name, thing, source and source + re.sub(" at 0x[0-9a-fA-F]+", "", held).encode()


def _run_file(path: Path) -> ModuleType:
    """As Python runs a script: from its source, never from cached bytecode, with its neighbours in reach."""
    code, path = compile(path.read_bytes(), path, "exec"), path.resolve()
    module = ModuleType(f"patchcodec_method_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(code, vars(module))
    return module


def _read_source(thing: Any) -> bytes | None:
    try:
        return Path(inspect.getfile(thing)).read_bytes()
    except (TypeError, OSError):  # typed into a prompt or a notebook, or compiled
        return None


def _version(thing: Any, source: bytes | None) -> str:
    """Results are resumed only under the same version, so one that cannot be known must never recur."""
    stated = printable(getattr(thing, "version", None) or "")
    if source:
        return f"{stated} source {hashlib.sha256(source).hexdigest()[:8]}".lstrip()
    return stated or f"unknown, run {os.urandom(4).hex()}"
