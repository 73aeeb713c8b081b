import json
import os
import subprocess
import sys
from pathlib import Path


def run_with_bounds_checks(*arguments):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_damage_gives_pixels_or_our_error():
    run = run_with_bounds_checks(str(Path(__file__).parents[1] / "fuzzing.py"), "3000")
    assert run.returncode == 0, run.stderr[-3000:]
    outcomes = json.loads(run.stdout)
    assert outcomes["refused"] > 1000 and outcomes["decoded"] > 200


def test_the_bounds_checks_cover_vectors():
    stray = (
        "import numpy as np; from patchcodec.encoder.search.tuning import _cell_moments as kernel;"
        "kernel(np.zeros((30, 27), np.int16), *np.zeros((2, 1, 1), np.float32))"
    )
    assert "IndexError" in run_with_bounds_checks("-c", stray).stderr
