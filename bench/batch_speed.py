"""The figures of docs/files.md: python bench/batch_speed.py DATA

DATA holds kodak and large. Needs Linux or macOS, for the peak memory of a child process.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import patchcodec
from patchcodec.files.find import find_images
from patchcodec.files.read import read_image
from patchcodec.reports.machine import describe_machine, timed
from patchcodec.threads import thread_count

FILES, SIDE, ROUNDS = 1000, 256, 3
# A child of this large process would inherit its peak memory, so a small one stands between.
LAUNCHER = """import os, sys
print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"""


def command(*arguments):
    """Seconds and peak megabytes of the whole process."""
    program = [
        sys.executable,
        "-c",
        "from patchcodec.cli import main; main()",
        *map(str, arguments),
        "--quiet",
    ]
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *program], capture_output=True, check=True)
    assert b"Error" not in done.stderr, done.stderr
    return time.perf_counter() - start, int(done.stdout) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def write_crops(photos, folder, count, side):
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(count):
        photo = photos[number % len(photos)]
        top, left = (random.integers(length - side) for length in photo.shape[:2])
        Image.fromarray(photo[top : top + side, left : left + side]).save(
            folder / f"{number}.jpg", quality=92
        )


def on_all_cores(work, items):
    with ThreadPoolExecutor(thread_count(None)) as pool:
        return timed(lambda: list(pool.map(work, items)))[1]


def encode_array(pixels):
    return patchcodec.encode(pixels, threads=1)


def encode_file(path):
    path.with_suffix(".bytes").write_bytes(encode_array(np.asarray(Image.open(path))))


def small_photos(photos, work):
    write_crops(photos, work / "small", FILES, SIDE)
    paths = find_images([work / "small"])
    arrays = [read_image(path).pixels for path in paths]
    encode_array(arrays[0])
    rounds = []
    for _ in range(ROUNDS):  # in turns, so that a busy moment falls on all
        shutil.rmtree(work / "out", ignore_errors=True)
        folder = command("encode", work / "small", "-o", work / "out")[0]
        rounds.append((folder, on_all_cores(encode_array, arrays), on_all_cores(encode_file, paths)))
        for path in paths:
            path.with_suffix(".bytes").unlink()
    folder, in_memory, on_files = np.min(rounds, axis=0)
    print(f"{FILES} JPEGs, the command: {folder:.2f} s")
    print(f"the warm function on arrays: {in_memory:.2f} s; the command has {in_memory / folder:.0%} of it")
    print(f"the same with reading and writing: {on_files:.2f} s; {on_files / folder:.0%}")
    print(f"the command again, all done: {command('encode', work / 'small', '-o', work / 'out')[0]:.2f} s")


def memory_by_count(photos, work):
    for count in (FILES, 10 * FILES):
        write_crops(photos, work / f"tiny{count}", count, 24)
        print(f"{count} tiny files: {command('encode', work / f'tiny{count}')[1]:.0f} MB")


def single_files(data, photos, work):
    large = read_image(find_images([data / "large"])[0]).pixels
    for name, pixels in {"768x512": photos[0], "12 MP": np.tile(large, (3, 3, 1))[:3000, :4000]}.items():
        Image.fromarray(pixels).save(work / "one.jpg", quality=92)
        for action, source in (("encode", "one.jpg"), ("decode", "one.pca")):
            seconds, peak = np.min([command(action, work / source, "--force") for _ in range(ROUNDS)], axis=0)
            print(f"{action} {name}: {seconds:.2f} s, {peak:.0f} MB")


def main(data):
    print(describe_machine(), f"{thread_count(None)} threads")
    photos = [read_image(path).pixels for path in find_images([data / "kodak"])]
    with tempfile.TemporaryDirectory() as work:
        small_photos(photos, Path(work))
        memory_by_count(photos, Path(work))
        single_files(data, photos, Path(work))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
