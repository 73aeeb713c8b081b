"""From a kernel to an object file. With `lowering.py`, this is all that touches numba."""

import functools
import logging
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import typeof_impl
from numba.np.numpy_support import as_dtype

from patchcodec.errors import PatchcodecError
from patchcodec.kernels import cpu, lowering
from patchcodec.kernels.arguments import Kind, word_types
from patchcodec.kernels.cache import Arrays
from patchcodec.kernels.jit import Kernel, Operation
from patchcodec.threads import check_stopped

_OPTIONS: dict[str, Any] = {
    # Kernels never allocate: their callers hand them buffers. That lets us turn reference counting off,
    # which would otherwise cost atomic operations for every array in every state tuple at every call.
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},  # nothing that a decoder computes is a float
}


# numba's `reshape` gets its strides from a function in C, which only a process with numba has. This takes
# its place. It takes the array to be in C order, so a kernel must not reshape what it has transposed.
_RESHAPE = """
define i32 @numba_attempt_nocopy_reshape(
    i64 %old_axes, ptr %old_shape, ptr %old_strides, i64 %axes, ptr %shape, ptr %strides, i64 %item, i32 %is_f
) alwaysinline {
start:
    br label %next
next:
    %left = phi i64 [%axes, %start], [%axis, %fill]
    %stride = phi i64 [%item, %start], [%wider, %fill]
    %is_done = icmp eq i64 %left, 0
    br i1 %is_done, label %done, label %fill
fill:
    %axis = sub i64 %left, 1
    %stride_at = getelementptr i64, ptr %strides, i64 %axis
    store i64 %stride, ptr %stride_at
    %length_at = getelementptr i64, ptr %shape, i64 %axis
    %length = load i64, ptr %length_at
    %wider = mul i64 %stride, %length
    br label %next
done:
    ret i32 1
}
"""


class _Library(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass


class _NoMachineCode(JITCPUCodegen):
    """numba would optimise and assemble a function again with each caller. We do it once, for the kernel."""

    _library_class = _Library

    def _add_module(self, module: Any) -> None:
        pass

    def set_env(self, env_name: str, env: Any) -> None:
        pass


_CODEGEN = _NoMachineCode("patchcodec")


class _Pipeline(Compiler):
    def define_pipelines(self) -> Any:
        check_stopped()
        self.state.library = _CODEGEN.create_library(self.state.func_id.func_qualname)
        return super().define_pipelines()


@functools.cache
def _dispatcher(kernel: Kernel) -> Any:
    compiled: Any = numba.njit(**_OPTIONS, forceinline=kernel.is_inline, pipeline_class=_Pipeline)(
        kernel.function
    )
    # Left alone, numba would compile a function again for every constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, keywords: template(tuple(map(types.unliteral, args)), keywords)
    return compiled


@typeof_impl.register(Kernel)
def _type_of_kernel(kernel: Kernel, _: Any) -> Any:
    return types.Dispatcher(_dispatcher(kernel))


@typeof_impl.register(Operation)
def _type_of_operation(operation: Operation, _: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(getattr(lowering, operation.name))


def _numba_type(kind: Kind) -> Any:
    form, *details = kind
    if form is np.ndarray:
        dtype, axes, is_contiguous, is_writable = details
        layout: Any = "C" if is_contiguous else "A"
        return types.Array(numba.from_dtype(dtype), axes, layout, readonly=not is_writable)
    if issubclass(form, tuple):
        return types.BaseTuple.from_types([_numba_type(member) for member in details], form)
    return numba.from_dtype(details[0]) if form is np.generic else types.none


def _result_names(result: Any) -> np.ndarray:
    """The dtype of a number, or of each number in a tuple. An empty name stands for no result."""
    is_tuple = isinstance(result, types.BaseAnonymousTuple)
    members = list(result) if is_tuple else [result]
    if result == types.none:
        return np.array("")
    if not all(isinstance(member, types.Number | types.Boolean) for member in members):
        raise TypeError(f"a kernel cannot return {result} to Python")
    names = [as_dtype(types.unliteral(member)).name for member in members]
    return np.array(names if is_tuple else names[0])


@functools.cache
def _announce() -> None:
    logging.getLogger("patchcodec").warning("patchcodec: compiling for this machine; this happens once")


def _optimise(module: Any, entry: str, machine: Any) -> None:
    helper = llvm.parse_assembly(_RESHAPE)
    helper.triple, helper.data_layout = module.triple, module.data_layout
    module.link_in(helper)
    # A function that nothing outside can call loses the arguments that it does not use.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def unsupported() -> PatchcodecError:
    return PatchcodecError(f"numba {numba.__version__} is not supported: it passes values in a new way")


def compile_kernel(kernel: Kernel, kind: Kind) -> Arrays:
    """The object file, its entry point followed by the symbols that it imports, and its result's type."""
    if vars(numba.config)["DISABLE_JIT"]:
        raise PatchcodecError("NUMBA_DISABLE_JIT is set, but patchcodec cannot run uncompiled: unset it")
    _announce()
    dispatcher, arguments = _dispatcher(kernel), tuple(_numba_type(kind))
    dispatcher.compile(arguments)
    compiled = dispatcher.overloads[arguments]
    module, entry = llvm.parse_assembly(compiled.library.get_llvm_str()), compiled.fndesc.mangled_name
    if len(list(module.get_function(entry).arguments)) != 2 + len(word_types(kind)):
        raise unsupported()
    machine = cpu.target_machine()
    _optimise(module, entry, machine)
    declared = [
        symbol.name for symbol in (*module.functions, *module.global_variables) if symbol.is_declaration
    ]
    return {
        "code": np.frombuffer(machine.emit_object(module), np.uint8),
        "symbols": np.array([entry, *(name for name in declared if not name.startswith("llvm."))]),
        "result": _result_names(compiled.signature.return_type),
    }


def provide_helpers() -> None:
    """Let LLVM find numba's functions in C. A kernel that needs one, as `math.frexp` does, starts slowly."""
    cpu_target.target_context.refresh()
