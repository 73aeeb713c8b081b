"""What the measuring scripts share: their command line, their stored results and their made-up inputs."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

from patchcodec.files.atomic import write_atomic
from patchcodec.reports.common.machine import describe_machine
from patchcodec.reports.common.page import to_json
from patchcodec.reports.common.samples import named_images, read_pixels
from patchcodec.reports.common.trial import spread
from patchcodec.reports.denoisers import noisy

# For a trial run: where to store results instead, and how many images of each set to use.
COMMAND = shutil.which("patchcodec", path=Path(sys.executable).parent)
RESULTS = Path(os.environ.get("BENCH_RESULTS", Path(__file__).parent / "results"))
LIMIT = int(os.environ.get("BENCH_LIMIT", 0)) or None
SENSOR_PEAK, PHOTONS_PER_LEVEL = 4095, 4


def command_line(jobs=()):
    """The folder of images, and those of `jobs` whose names hold any of the further arguments."""
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder of images that docs/benchmarks.md describes")
    if jobs:
        parser.add_argument("only", nargs="*", help=f"parts of any of these names: {' '.join(jobs)}")
    options = parser.parse_args()
    return options.data, [job for job in jobs if any(part in job for part in options.only or [""])]


def data_folder():
    return command_line()[0]


def publish(name, head, rows):
    """Print a finished table and store it, for write_docs.py to put where a page asks for `name`."""
    rows = [list(map(str, row)) for row in rows]
    print("\n".join(" | ".join(row) for row in [head, *rows]), flush=True)
    store(f"tables/{name}", {"machine": describe_machine(), "head": head, "rows": rows})


def store(name, results):
    """A row to a line, with seven digits to a number."""
    if results.get("failures"):
        raise RuntimeError(f"{name}: {results['failures'][0]}")
    results = json.loads(to_json(results), parse_float=lambda text: float(f"{float(text):.7g}"))
    write_atomic(RESULTS / f"{name}.json", json.dumps(results).replace("}, {", "},\n{").encode() + b"\n")


def stored(name):
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def scores_of(suite):
    """The stored rows of all methods on one set of images, as if from a single run."""
    parts = [json.loads(path.read_bytes()) for path in sorted((RESULTS / "scores" / suite).glob("*.json"))]
    return {
        "metrics": ["psnr"],
        "failures": [],
        "methods": {name: method for part in parts for name, method in part["methods"].items()},
        "rows": [row for part in parts for row in part["rows"]],
    }


def some(named, count=None):
    """`count` of a dictionary's entries, evenly spread."""
    return dict(spread(spread(list(named.items()), count), LIMIT))


def images(folder, count=None):
    return some(named_images([folder]), count)


def real_pairs(folder, count=None):
    """The noisy and clean pairs in a folder, as the denoisers' benchmark takes them."""
    found = {name: path for name, path in named_images([folder]).items() if name != "streaked.tif"}
    ((noise, loaders),) = noisy.from_pairs(found, *noisy.guess_marks(found)).items()
    return {noise: some(loaders, count)}


def mosaic(data, width, height):
    """The large photos side by side, over and over."""
    photos = [read_pixels(path) for path in images(data / "large").values()]
    rows, columns = np.min([photo.shape[:2] for photo in photos], axis=0)
    grid = [
        [photos[(2 * y + x) % len(photos)][:rows, :columns] for x in range(-(-width // columns))]
        for y in range(-(-height // rows))
    ]
    return np.ascontiguousarray(np.vstack([np.hstack(row) for row in grid])[:height, :width])


def as_sensor(pixels):
    """An 8-bit photo as a 12-bit sensor would give it, with photon noise, in 16 bits."""
    photons = np.random.default_rng(0).poisson(pixels * (SENSOR_PEAK * PHOTONS_PER_LEVEL / 255))
    return (photons // PHOTONS_PER_LEVEL).clip(0, SENSOR_PEAK).astype(np.uint16)


def seconds(value):
    return (
        f"{1000 * value:.2g} ms" if value < 0.0995 else f"{value:.2f} s" if value < 10 else f"{value:.0f} s"
    )
