"""What a fresh process imports, compiles and says."""

import os
import subprocess
import sys

from codec_samples import photo

import patchcodec

SMALL_KERNEL = (
    "import numpy as np; from patchcodec.patches import extract;"
    "print(extract(np.ones((12, 12), np.float32)).sum())"
)


def python(code, **environment):
    run = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return run


def test_help_info_and_lossless_files_do_without_numba(tmp_path):
    (tmp_path / "a.pca").write_bytes(patchcodec.encode(photo(40, 40)))
    python(
        "import sys, numpy, patchcodec; from patchcodec.cli import main\n"
        f"for words in (['--help'], ['info', {str(tmp_path / 'a.pca')!r}]):\n"
        "    main(words, standalone_mode=False)\n"
        "patchcodec.decode(patchcodec.encode(numpy.ones((4, 4), 'u1'), lossless=True))\n"
        "assert 'numba' not in sys.modules"
    )


def test_compiling_is_announced_once(tmp_path):
    first, second = (python(SMALL_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.stderr.count("compiling"), second.stderr) == (1, "")


def test_no_folder_needs_to_be_writable(tmp_path):
    (tmp_path / "file").touch()
    assert python(SMALL_KERNEL, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache")).stdout == "144.0\n"
