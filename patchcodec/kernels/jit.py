"""The decorators that make kernels.

numba takes longer to start than a photo takes to decode, so it is loaded only to compile. A kernel's
machine code is kept in the cache, under its fingerprint and its arguments' types, and called through ctypes.
"""

import functools
import inspect
import logging  # noqa: F401 (see _LOADING)
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from patchcodec.kernels.arguments import Kind, flatten
from patchcodec.threads import interrupts_held

Function = TypeVar("Function", bound=Callable[..., Any])

# Inside kernels: an integer of any width as 64 bits, so that a callee compiles for one type only.
wide = cast(Callable[[Any], int], np.int64)

# One thread at a time is in LLVM. A fork waits for it, or the child would inherit locks that nobody frees.
# It must do so before it takes the lock of `logging`, which numba needs: so that module registers first.
_LOADING = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release
    )


class Kernel:
    """A function that is compiled for each set of argument types that it meets. It releases the GIL."""

    def __init__(self, function: Callable[..., Any], is_inline: bool = False) -> None:
        functools.update_wrapper(self, function)
        self.function, self.is_inline = function, is_inline
        self._loaded: dict[Kind, Callable[[list[Any]], Any]] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self.function.__code__.co_argcount:
            bound = inspect.signature(self.function).bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        words: list[Any] = []
        kind = flatten(arguments, words)
        return (self._loaded.get(kind) or self._load(kind))(words)

    def _load(self, kind: Kind) -> Callable[[list[Any]], Any]:
        with _LOADING, interrupts_held():  # a half-imported numba never works again
            from patchcodec.kernels.loading import load  # LLVM is slow to import

            if kind not in self._loaded:
                self._loaded[kind] = load(self, kind)
            return self._loaded[kind]


class Operation:
    """Stands in kernels for the function of the same name in `lowering.py`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<vector operation {self.name}>"


def kernel(function: Function) -> Function:
    """Compile a function that Python calls.

    It takes arrays, records, numbers and (named) tuples of them, and returns nothing, a number or a tuple
    of numbers. It never allocates: its caller hands it buffers.
    """
    return cast(Function, Kernel(function))


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. It may also take and return vectors and views of arrays."""
    return cast(Function, Kernel(function))


def inline(function: Function) -> Function:
    """As `inner`, for a function so short or so hot that a call would cost more than its body."""
    return cast(Function, Kernel(function, is_inline=True))


def operation(declaration: Callable[..., Any]) -> Any:
    """Declare an operation that is written in LLVM's instructions."""
    return Operation(declaration.__name__)
