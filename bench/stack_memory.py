"""The commands' peak memory on a made-up time-lapse: `python bench/stack_memory.py [GIGABYTES] [FOLDER]`.

It needs a little over twice the stack's size on disk, and runs on Linux and macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from skimage import data
from suites import publish

SIDE, SIGMA = 1024, 12


def frames(count):
    """A photo that fades, with a spot that moves over it, and noise."""
    scene, random = np.tile(data.camera(), (2, 2)).astype(np.float32), np.random.default_rng(0)
    for number in range(count):
        frame = 200 + scene * np.float32(8 - 4 * number / count)
        frame[500:508, number % SIDE : number % SIDE + 8] += 1000
        yield np.rint(frame + SIGMA * random.standard_normal(scene.shape, np.float32)).astype(np.uint16)


def command(*arguments):
    """Its peak memory in MB, and its seconds."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", "from patchcodec.cli import main; main()", *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return (
        f"{usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024) / 1e6:.0f}",
        f"{time.perf_counter() - start:.0f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gigabytes", type=float, nargs="?", default=4.3)
    parser.add_argument("folder", type=Path, nargs="?")
    options = parser.parse_args()
    count = round(options.gigabytes * 1e9 / (2 * SIDE**2))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        source, coded, back = (Path(folder, name) for name in ("stack.tif", "stack.pca", "back.tif"))
        layout = {"shape": (count, SIDE, SIDE), "dtype": np.uint16, "metadata": {"axes": "TYX"}}
        tifffile.imwrite(source, frames(count), imagej=True, truncate=True, **layout)
        size = f"{source.stat().st_size / 1e9:.1f}"
        rows = [["`encode`", size, *command("encode", source)]]
        rows.append(["`decode`", size, *command("decode", coded, "-o", back)])
        for number in (0, count // 2, count - 1):
            assert np.array_equal(tifffile.memmap(back)[number], tifffile.memmap(source)[number])
    publish("stack_memory", ["Command", "Stack, GB", "Peak memory, MB", "Seconds"], rows)
