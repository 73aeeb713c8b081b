"""Denoising stacks, beside plane by plane, local MP-PCA and BM4D: `python bench/stack_denoising.py DATA`.

BM4D is the package of that name, and takes some minutes. It is left out where it is not installed.
"""

from importlib.util import find_spec
from itertools import product

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from suites import data_folder, publish, seconds
from threadpoolctl import threadpool_limits

import patchcodec
from patchcodec.reports.common.machine import timed

NOISE = 0.06  # of a real stack's range
GAIN, BLACK = 4, 100  # of the made-up camera
PATCH, STRIDE = 12, 6
Y, X = np.mgrid[:128, :128]
CELLS = np.array([np.hypot(Y - 20 - 22 * i, X - 20 - 22 * j) < 3.5 for i, j in np.ndindex(5, 5)])


def movies(data, random):
    """Photons for each sample. The scenes are real frames with little noise."""
    cells, brain = (
        np.asarray(Image.open(data / f"microscope-noise/clean/{name}_1.png"), float)
        for name in ("Confocal_BPAE_G", "TwoPhoton_MICE")
    )
    scene, brain = 7 * cells / cells.mean() + 2, 16 * brain[:128, :128] / brain.mean() + 5
    decay = np.r_[np.zeros(15), np.exp(-np.arange(16) / 4)]
    traces = 0.3 * ndimage.convolve1d((random.random((25, 96)) < 0.03) * 1.0, decay, mode="constant")
    shaken = [ndimage.shift(scene, random.normal(0, 2, 2)).clip(0) for _ in range(24)]
    wide = np.pad(scene, (0, 64), "reflect")
    return {
        "Calcium": brain * (1 + np.einsum("ct,cyx->tyx", traces, CELLS)),
        "Still": np.stack([scene[100:228, 100:228]] * 24),
        "Drifting": np.stack([scene[100 + t : 228 + t, 100 + t : 228 + t] for t in range(24)]),
        "Jittering": np.stack(shaken)[:, 100:228, 100:228],
        "Drifting, 64 frames of 512x512": np.stack([wide[t : 512 + t, t : 512 + t] for t in range(64)]),
    }


def evened(counts):
    """Anscombe's root, along which the noise of counts has a sigma of 1."""
    return 2 * np.sqrt(np.maximum((counts - float(BLACK)) / GAIN, 0) + 3 / 8)


def local_mp_pca(stack):
    """After Veraart et al. (2016), told sigma: each patch keeps the components over the edge of noise."""
    total, weight = np.zeros_like(stack), np.zeros(stack.shape[1:])
    edge = np.sqrt(len(stack)) + PATCH
    for y, x in product(*({*range(0, side - PATCH, STRIDE), side - PATCH} for side in stack.shape[1:])):
        window = np.s_[..., y : y + PATCH, x : x + PATCH]
        rows = stack[window].reshape(len(stack), -1)
        mean = rows.mean(axis=1, keepdims=True)
        courses, strengths, shapes = np.linalg.svd(rows - mean, full_matrices=False)
        total[window] += (mean + courses * (strengths * (strengths > edge)) @ shapes).reshape(
            -1, PATCH, PATCH
        )
        weight[window] += 1
    return total / weight


def bm4d(stack):
    import bm4d

    profile = bm4d.BM4DProfile()
    profile.num_threads = 1
    return bm4d.bm4d(stack, 1, profile)


def results(noisy, axes, even):
    """Each method's result on the `even` scale, and its time. Only the peers are given that scale."""
    ours = timed(lambda: patchcodec.denoise(noisy, axes=axes, threads=1), 3)
    alone = timed(lambda: np.stack([patchcodec.denoise(plane, threads=1) for plane in noisy]), 3)
    found = [(even(result), time) for result, time in (ours, alone)]
    found.append(timed(lambda: local_mp_pca(even(noisy))))
    has_bm4d = find_spec("bm4d") and noisy.size < 2**21
    return [*found, timed(lambda: bm4d(even(noisy))) if has_bm4d else None]


def row(name, noisy, truth, found):
    before = np.mean(np.square(noisy - truth))
    cells = [
        f"{10 * np.log10(before / np.mean(np.square(each[0] - truth))):.1f} dB, {seconds(each[1])}"
        if each
        else "not run"
        for each in found
    ]
    return [name, *cells]


def transients(noisy, truth, found):
    true, raw, *cleaned = (
        np.array([movie[:, cell].mean(axis=1) for cell in CELLS])
        for movie in (truth, noisy, *(each[0] for each in found if each))
    )
    rises, missing = true - true.mean(axis=1, keepdims=True), ["not run"] * found.count(None)
    return [
        [
            "Height of transients",
            *(f"{np.vdot(each, rises) / np.vdot(rises, rises):.0%}" for each in cleaned),
            *missing,
        ],
        [
            "Error of traces, against raw",
            *(f"{np.std(each - true) / np.std(raw - true):.2f}" for each in cleaned),
            *missing,
        ],
    ]


if __name__ == "__main__":
    data, random, rows = data_folder(), np.random.default_rng(1), []
    methods = ["patchcodec", "Plane by plane", "Local MP-PCA", "BM4D"]
    with threadpool_limits(1):
        patchcodec.denoise(random.normal(size=(8, 64, 64)), axes="TYX")
        for name, photons in movies(data, random).items():
            counts, truth = (
                (GAIN * random.poisson(photons) + BLACK).astype(np.uint16),
                evened(GAIN * photons + BLACK),
            )
            found = results(counts, "TYX", evened)
            rows.append(row(name, evened(counts), truth, found))
            if name == "Calcium":
                publish(
                    "stack_transients", ["Calcium movie", *methods], transients(evened(counts), truth, found)
                )
        for name, axes in (("Cube", "CYX"), ("Embryo", "TYX")):
            truth = tifffile.imread(data / f"stacks/{name.lower()}.tif").squeeze()
            truth = truth / (NOISE * np.ptp(truth))
            noisy = truth + random.normal(size=truth.shape)
            rows.append(row(name, noisy, truth, results(noisy, axes, np.asarray)))
    publish("stack_denoising", ["Gain in PSNR, and time", *methods], rows)
