"""Stacks against SZ3, SPERR, JPEG-LS and coding each plane alone: `python bench/stacks.py DATA`.

Further words choose among the tables: sizes, bounds, speed.
"""

import argparse
import math
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from suites import publish
from threadpoolctl import threadpool_limits

import patchcodec


def stacks(folder):
    """By name: the array, its axes, the PSNRs and the bounds to try."""
    positions = tifffile.imread(next(folder.glob("*.ome.tif")))
    return {
        "Cube": (tifffile.imread(folder / "cube.tif"), "CYX", (46, 52), (0, 4, 32)),
        "Embryo": (tifffile.imread(folder / "embryo.tif"), "TYX", (44,), (0, 1, 4)),
        "OME-TIFF, first position": (np.ascontiguousarray(positions[:, 0]), "TYX", (50,), (0, 64, 512)),
    }


def psnr(stack, other):
    return 10 * math.log10(float(np.ptp(stack)) ** 2 / np.mean(np.square(stack.astype(float) - other)))


def rounded(values, like):
    return np.rint(values).clip(0, np.iinfo(like.dtype).max)


def sz3(stack, bound):
    data = imagecodecs.sz3_encode(stack.astype(np.float32), mode="abs", abs=bound)
    return len(data), rounded(imagecodecs.sz3_decode(data, stack.shape, np.float32), stack)


def sperr(stack, level):
    data = imagecodecs.sperr_encode(stack.astype(np.float32), level, "psnr", numthreads=1)
    return len(data), rounded(imagecodecs.sperr_decode(data, numthreads=1), stack)


def jpeg_ls(stack, bound):
    files = [imagecodecs.jpegls_encode(plane, level=bound) for plane in stack]
    return sum(map(len, files)), np.stack([imagecodecs.jpegls_decode(data) for data in files])


def ours(stack, axes, **target):
    data = patchcodec.encode(stack, axes=axes, threads=1, **target)
    return len(data), patchcodec.decode(data, threads=1)


def alone(stack, **target):
    files = [patchcodec.encode(plane, threads=1, preview=False, **target) for plane in stack]
    return sum(map(len, files)), np.stack([patchcodec.decode(data, threads=1) for data in files])


def alone_at(stack, wanted):
    """Each plane at the error that the PSNR allows. An 8-bit picture's peak is always 255."""
    if stack.itemsize == 1:
        return alone(stack, psnr=wanted + 20 * math.log10(255 / np.ptp(stack)), tune="psnr")
    return alone(stack, psnr=wanted, white=int(np.ptp(stack)), tune="psnr")


def least_size(stack, wanted, code, coarse, fine):
    """Of the settings between these that reach the PSNR."""
    size = None
    for _ in range(12):
        found, decoded = code(stack, setting := math.sqrt(coarse * fine))
        coarse, fine, size = (
            (coarse, setting, found) if psnr(stack, decoded) >= wanted else (setting, fine, size)
        )
    return size


def bits(stack, *sizes):
    return [f"{8 * size / stack.size:.3f}" for size in sizes]


def sizes(chosen):
    rows = []
    for name, (stack, axes, psnrs, _) in chosen.items():
        for wanted in psnrs:
            results = [ours(stack, axes, psnr=wanted), alone_at(stack, wanted)]
            assert all(psnr(stack, decoded) >= wanted for _, decoded in results)
            error = np.ptp(stack) * 10 ** (-wanted / 20)
            peers = (
                least_size(stack, wanted, sz3, 16 * error, error),
                least_size(stack, wanted, sperr, wanted - 6, wanted + 6),
            )
            rows.append([name, wanted, *bits(stack, *(size for size, _ in results), *peers)])
    publish("stack_sizes", ["Stack", "PSNR", "patchcodec", "Plane by plane", "SZ3", "SPERR"], rows)


def bounds(chosen):
    """SZ3 is given a bound that its result keeps once rounded to whole numbers."""
    rows = []
    for name, (stack, axes, _, errors) in chosen.items():
        for bound in errors:
            results = ours(stack, axes, max_error=bound), alone(stack, max_error=bound)
            results += sz3(stack, bound + 0.49), *([jpeg_ls(stack, bound)] if bound <= 255 else [])
            assert all(np.abs(decoded - stack.astype(float)).max() <= bound for _, decoded in results)
            rows.append([name, bound, *bits(stack, *(size for size, _ in results)), "cannot"][:6])
    publish("stack_bounds", ["Stack", "`max_error`", "patchcodec", "Plane by plane", "SZ3", "JPEG-LS"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds stacks")
    parser.add_argument("tables", nargs="*", default=["sizes", "bounds"])
    options = parser.parse_args()
    found = stacks(options.data / "stacks")
    with threadpool_limits(1):
        for table in (sizes, bounds):
            if table.__name__ in options.tables:
                table(found)
