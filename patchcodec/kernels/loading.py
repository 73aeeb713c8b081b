"""A kernel's machine code, from the cache or else the compiler, as something that Python can call."""

import ctypes
import functools
import pickle
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.kernels import cpu
from patchcodec.kernels.arguments import Kind, flatten, word_types
from patchcodec.kernels.cache import Arrays, cached_arrays
from patchcodec.kernels.fingerprint import fingerprint
from patchcodec.kernels.jit import Kernel


class _Failure(ctypes.Structure):
    """The start of what numba's code leaves when it raises: a pickle of the class and the arguments."""

    _fields_ = (("address", ctypes.c_void_p), ("size", ctypes.c_int32))


def _find_symbols(names: list[str]) -> None:
    """LLVM would end the process, or link a call to address 0."""
    if not all(map(llvm.address_of_symbol, names)):
        from patchcodec.kernels.compiler import provide_helpers

        provide_helpers()
    if missing := [name for name in names if not llvm.address_of_symbol(name)]:
        raise PatchcodecError(f"compiled code needs {', '.join(missing)}, which this system does not provide")


class MachineCode:
    """A kernel for one kind of arguments, linked into this process. It is called with their words."""

    def __init__(self, kept: Arrays, kind: Kind) -> None:
        entry, *imports = kept["symbols"].tolist()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), cpu.target_machine())
        _find_symbols(imports)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(kept["code"].tobytes()))
        self._engine.finalize_object()
        # numba's convention: a place for the result, a place for a failure, and then the arguments.
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *word_types(kind))
        self._function = prototype(self._engine.get_function_address(entry))
        self._is_tuple = kept["result"].ndim > 0
        self._results = [np.dtype(name) for name in kept["result"].ravel().tolist() if name]
        self._result = np.dtype([("", dtype) for dtype in self._results], align=True)
        self._room = ctypes.c_int64 * (len(self._results) + 1)

    def __call__(self, words: list[Any]) -> Any:
        result, failure = self._room(), ctypes.c_void_p()
        if self._function(result, ctypes.byref(failure), *words) > 0:
            assert failure.value
            pickled = _Failure.from_address(failure.value)
            error, arguments, _ = pickle.loads(ctypes.string_at(pickled.address, pickled.size))
            raise error(*arguments or ())
        if not self._results:
            return None
        numbers = np.frombuffer(memoryview(result), self._result, 1).item()
        return numbers if self._is_tuple else numbers[0]


def _probe(grid: np.ndarray, others: tuple[Any, ...]) -> tuple[int, float, int]:
    """It takes and returns each sort of value that a kernel may, and it can fail."""
    record, small, share, is_failing = others
    if is_failing:
        raise ValueError("as asked")
    record["total"] = grid[1, 2] + small
    return grid.shape[1], share * grid[2, 1], grid.size


@functools.cache
def _check_conventions() -> None:
    """How numba passes values is not documented. If that had changed, kernels would corrupt memory."""
    from patchcodec.kernels.compiler import compile_kernel, unsupported

    grid, record = np.arange(24, dtype=np.int16).reshape(3, 8)[:, ::2], np.zeros(1, [("total", np.int64)])[0]
    words: list[Any] = []
    kind = flatten((grid, (record, np.int8(-5), np.float32(0.5), False)), words)
    probe = MachineCode(compile_kernel(Kernel(_probe), kind), kind)
    if (probe(words), record["total"]) == ((4, 9.0, 12), 7):
        try:
            probe([*words[:-1], True])
        except ValueError as error:
            if error.args == ("as asked",):
                return
    raise unsupported()


def load(kernel: Kernel, kind: Kind) -> MachineCode:
    def compile_now() -> Arrays:
        from patchcodec.kernels.compiler import compile_kernel

        _check_conventions()
        return compile_kernel(kernel, kind)

    return MachineCode(cached_arrays(kernel.function.__name__, fingerprint(kernel, kind), compile_now), kind)
