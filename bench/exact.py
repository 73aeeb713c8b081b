"""Exact coding beside JPEG XL and Blosc, and the bounded targets' speed: python bench/exact.py DATA"""

import imagecodecs
import numpy as np
import stacks
from sample_values import frames
from suites import data_folder, images, publish
from threadpoolctl import threadpool_limits

import patchcodec
from patchcodec.reports.common.machine import timed
from patchcodec.reports.common.samples import read_pixels

REPEATS = 5


def ours(axes, **options):
    return (
        lambda samples: [patchcodec.encode(samples, axes=axes, threads=1, **options)],
        lambda files: patchcodec.decode(files[0], threads=1),
    )


def jpeg_xl(axes):
    """A stack goes plane by plane."""
    options = {"lossless": True, "effort": 3, "numthreads": 1}
    return (
        lambda samples: [
            imagecodecs.jpegxl_encode(one, **options) for one in (samples if axes else [samples])
        ],
        lambda files: [imagecodecs.jpegxl_decode(file, numthreads=1) for file in files],
    )


def blosc(dtype):
    """As Zarr has it by default: Zstandard at level 5, on shuffled bytes."""
    options = {"level": 5, "compressor": "zstd", "shuffle": 1, "typesize": dtype.itemsize, "numthreads": 1}
    return (
        lambda samples: [imagecodecs.blosc_encode(samples.tobytes(), **options)],
        lambda files: np.frombuffer(imagecodecs.blosc_decode(files[0], numthreads=1), dtype),
    )


def cell(samples, coder, is_exact=True):
    encode, decode = coder
    decoded = decode(files := encode(samples))
    if is_exact and not np.array_equal(np.ravel(decoded), samples.ravel()):
        raise RuntimeError("a codec was not exact")
    works = lambda: encode(samples), lambda: decode(files)
    speeds = [samples.nbytes / 1e6 / timed(work, REPEATS)[1] for work in works]
    return f"{8 * sum(map(len, files)) / samples.size:.2f}; {speeds[0]:.0f}, {speeds[1]:.0f}"


def main(data):
    measured = {name: (frame, None) for name, frame in frames(data).items()}
    measured |= {name: stack[:2] for name, stack in stacks.stacks(data / "stacks").items()}
    photo = {"A 3 MP photo": (read_pixels(*images(data / "large", 1).values()), None)}
    rows = []
    for name, (samples, axes) in (photo | measured).items():
        coders = (
            ours(axes, lossless=True),
            jpeg_xl(axes),
            ours(axes, lossless=True, effort=1),
            blosc(samples.dtype),
        )
        rows.append([name, *(cell(samples, coder) for coder in coders)])
    publish(
        "exact",
        ["Bits; MB/s to encode and decode", "Ours", "JPEG XL, effort 3", "`--effort 1`", "Blosc"],
        rows,
    )
    rows = [
        [
            name,
            *(
                cell(samples, ours(axes, **target), False)
                for target in ({"max_error": 8}, {"noise_error": 0.5})
            ),
        ]
        for name, (samples, axes) in measured.items()
        if samples.itemsize == 2
    ]
    publish("bounded", ["Bits; MB/s to encode and decode", "`--max-error 8`", "`--noise-error 0.5`"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(data_folder())
