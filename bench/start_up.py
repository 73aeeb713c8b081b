"""Whole commands in fresh processes: first use, start-up, and a large picture back to PNG.

Usage: python bench/start_up.py DATA
"""

import compileall
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image
from suites import COMMAND, data_folder, mosaic, publish, seconds

import patchcodec
from patchcodec.reports.common.machine import timed

NUMPY = 'python -c "import numpy"'
AVIF_TO_PNG = "from PIL import Image; Image.open('large.avif').save('pillow.png')"


def run(*words):
    subprocess.run(words, check=True, capture_output=True)


def ours(*words):
    return partial(run, COMMAND, *words, "--force")


def medians(works, rounds):
    """They take turns, so that a busy moment harms each alike."""
    times = [[timed(work)[1] for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, map(statistics.median, zip(*times, strict=True)), strict=True))


def small(photo):
    commands = {
        "patchcodec encode": ours("encode", photo, "-o", "small.pca"),
        "patchcodec decode": ours("decode", "small.pca", "-o", "small.png"),
        "patchcodec denoise": ours("denoise", photo, "-o", "clean.png"),
    }
    first = {}
    for name, command in commands.items():
        os.environ["NUMBA_CACHE_DIR"] = str(Path(name).resolve())
        first[name] = seconds(timed(command)[1])
    for name in commands:
        shutil.copytree(name, "cache", dirs_exist_ok=True)
    os.environ["NUMBA_CACHE_DIR"] = str(Path("cache").resolve())
    later = medians({NUMPY: partial(run, sys.executable, "-c", "import numpy"), **commands}, 7)
    rows = [[f"`{n}`", first.get(n, ""), seconds(t), f"{t / later[NUMPY]:.1f}"] for n, t in later.items()]
    publish("start-up", ["", "First use", "Later", "Later, against NumPy's import"], rows)


def large(pixels):
    Path("large.pca").write_bytes(patchcodec.encode(pixels))
    Image.fromarray(pixels).save("large.avif")
    ways = {
        "Pillow, from AVIF": ("pillow.png", partial(run, sys.executable, "-c", AVIF_TO_PNG)),
        "`patchcodec decode`": ("all.png", ours("decode", "large.pca", "-o", "all.png")),
        "The same, on one thread": (
            "one.png",
            ours("decode", "large.pca", "-o", "one.png", "--threads", "1"),
        ),
    }
    times = medians({name: work for name, (_, work) in ways.items()}, 3)
    pillow = times["Pillow, from AVIF"]
    rows = [
        [
            name,
            seconds(times[name]),
            f"{pillow / times[name]:.1f}",
            f"{Path(png).stat().st_size / 1e6:.1f} MB",
        ]
        for name, (png, _) in ways.items()
    ]
    publish("large-to-png", ["12 MP to PNG", "Time", "Speed against Pillow", "PNG"], rows)


if __name__ == "__main__":
    data = data_folder().resolve()
    compileall.compile_dir(Path(patchcodec.__file__).parent, quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        small(data / "kodak" / "5.png")
        large(mosaic(data, 4000, 3000))
