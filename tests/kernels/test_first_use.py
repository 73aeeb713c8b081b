"""What a fresh process imports, compiles and says."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from codec_samples import photo
from PIL import Image

import patchcodec
from patchcodec.kernels import arguments, loading
from patchcodec.threads import cached_property, run_jobs

SMALL_KERNEL = (
    "import numpy as np; from patchcodec.patches import extract;"
    "print(extract(np.ones((12, 12), np.float32)).sum())"
)
SLOW_LIBRARIES = {"numba", "scipy", "skimage", "matplotlib", "PIL", "tifffile", "tqdm", "jinja2"}


def python(code, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run


def imported_by(*commands):
    code = "import sys; from patchcodec.cli import main\n"
    for words in commands:
        code += f"assert not main({list(map(str, words))}, standalone_mode=False)\n"
    return set(python(code + "print(*sys.modules)").stdout.splitlines()[-1].split())


def test_help_info_and_lossless_files_do_without_llvm(tmp_path):
    (tmp_path / "a.pca").write_bytes(patchcodec.encode(photo(40, 40)))
    (tmp_path / "exact.pca").write_bytes(patchcodec.encode(photo(40, 40), lossless=True))
    modules = imported_by(["--help"], ["info", tmp_path / "a.pca"], ["decode", tmp_path / "exact.pca"])
    assert "llvmlite" not in modules


def test_once_compiled_the_commands_load_no_slow_library(tmp_path):
    Image.fromarray(photo(100, 120)).save(tmp_path / "a.png")
    commands = (
        ["encode", tmp_path / "a.png", "--force"],
        ["decode", tmp_path / "a.pca", "-o", tmp_path / "b.png", "--force"],
        ["denoise", tmp_path / "a.png", "-o", tmp_path / "c.png", "--force"],
    )
    imported_by(*commands)
    assert not imported_by(*commands) & SLOW_LIBRARIES


def test_each_processor_and_setting_compiles_once_and_says_so(tmp_path):
    def compiles(**settings):
        run = python(SMALL_KERNEL, NUMBA_CACHE_DIR=tmp_path, **settings)
        assert run.stdout == "144.0\n" and len(run.stderr.splitlines()) == run.stderr.count("compiling")
        return run.stderr.count("compiling")

    settings = [{}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": 1}]
    assert [compiles(**each) for each in 2 * settings] == [1, 1, 1, 0, 0, 0]
    for entry in (tmp_path / "patchcodec").iterdir():
        entry.write_bytes(entry.read_bytes()[:500] + bytes(500) + entry.read_bytes()[1000:])
    assert [compiles(), compiles(NUMBA_NUM_THREADS=1)] == [1, 0]


def test_no_folder_needs_to_be_writable(tmp_path):
    (tmp_path / "file").touch()
    assert python(SMALL_KERNEL, NUMBA_CACHE_DIR=tmp_path / "file" / "cache").stdout == "144.0\n"


def test_a_disabled_compiler_is_named_in_one_line(tmp_path):
    (tmp_path / "a.pca").write_bytes(patchcodec.encode(photo(40, 40)))
    command = [sys.executable, "-c", "from patchcodec.cli import main; main()", "decode", tmp_path / "a.pca"]
    run = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    (line,) = run.stderr.splitlines()
    assert run.returncode == 1 and "NUMBA_DISABLE_JIT" in line


CHECKED = """
import sys, numpy as np
from patchcodec.kernels.jit import inner, kernel
from patchcodec.kernels.simd import load, total

@inner
def four(array, at):
    return total(load(array, at, 4))

@kernel
def read(array, index, at):
    return array[index] + four(array, at)

for index, at in (7, 4), (8, 4), (7, 5), (7, -1):
    try:
        print(read(np.arange(8), index, at))
    except IndexError:
        print("refused")
print("numba" in sys.modules)
"""


def test_bounds_checks_raise_from_new_and_from_cached_code(tmp_path):
    for is_new in True, False:
        said = python(CHECKED, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path).stdout.split()
        assert said == ["29", "refused", "refused", "refused", str(is_new)]


NUMBAS_HELPER = """
import math
from patchcodec.kernels.jit import kernel
print(kernel(lambda number: math.frexp(number))(12.0))
"""


def test_cached_code_finds_the_functions_that_numba_has_in_c(tmp_path):
    assert [python(NUMBAS_HELPER, NUMBA_CACHE_DIR=tmp_path).stdout for _ in range(2)] == ["(0.75, 4)\n"] * 2


FORK = """
import os, signal, sys, threading, time, numpy as np
from patchcodec.patches import assemble, extract

signal.alarm(120)  # a deadlock must fail the test, not hang it
plane, sums = np.ones((12, 12), np.float32), []
threads = [threading.Thread(target=lambda: sums.append(extract(plane).sum())) for _ in range(3)]
for thread in threads:
    thread.start()
while "numba" not in sys.modules:
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(100)
    os._exit(int(assemble(extract(plane), plane.shape).sum()))
for thread in threads:
    thread.join()
print(*sums, os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_other_threads_compile(tmp_path):
    assert python(FORK, NUMBA_CACHE_DIR=tmp_path).stdout == "144.0 144.0 144.0 144\n"


@pytest.mark.parametrize("module", ["llvmlite.binding.ffi", "numba.core.datamodel.models", "numba.np.linalg"])
def test_ctrl_c_in_the_first_use_leaves_the_process_working(module, tmp_path):
    code = f"""
import signal, sys
class Press:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Press())
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    {SMALL_KERNEL}
except KeyboardInterrupt:
    {SMALL_KERNEL}; print("again")
"""
    assert python(code, NUMBA_CACHE_DIR=tmp_path).stdout == "144.0\nagain\n"


def test_a_property_that_one_thread_works_out_holds_up_no_other():
    meeting = threading.Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def value(self):
            return meeting.wait()

    assert sorted(run_jobs(lambda slow: slow.value, [Slow(), Slow()], 2)) == [0, 1]


def test_a_symbol_that_cannot_be_found_is_named():
    with pytest.raises(patchcodec.PatchcodecError, match="needs no_such_function, which"):
        loading.MachineCode({"symbols": np.array(["entry", "memcpy", "no_such_function"])}, (tuple,))


def test_another_way_of_passing_values_is_noticed_before_a_kernel_runs(monkeypatch):
    def with_another_size(value, words):
        kind = arguments.flatten(value, words)
        words[2], words[3] = words[3], words[2]
        return kind

    loading._check_conventions.__wrapped__()
    monkeypatch.setattr(loading, "flatten", with_another_size)
    with pytest.raises(patchcodec.PatchcodecError, match="is not supported"):
        loading._check_conventions.__wrapped__()
