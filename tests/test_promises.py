"""The same arrays, as pictures, stacks, files and Zarr chunks, are held to the same promises."""

import os

import numpy as np
import pytest
import tifffile
from sample_files import photo, run

import patchcodec

zarr = pytest.importorskip("zarr")
PatchCodec = pytest.importorskip("patchcodec.zarr").PatchCodec

SIGMA, TOP = 6, 127
TYPES = ["u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8"]
if os.name != "nt":  # there NumPy has two types of uint32, and Zarr knows only one
    TYPES.append("u4")


def as_picture(plane, _, **options):
    return patchcodec.decode(patchcodec.encode(plane, **options))


def as_stack(plane, _, **options):
    return patchcodec.decode(patchcodec.encode(np.stack([plane.T, plane]), axes="TYX", **options))[1]


def as_file(plane, folder, **options):
    tifffile.imwrite(folder / "a.tif", plane, imagej=plane.dtype.char in "BHf")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    run("encode", folder / "a.tif", *flags)
    run("verify", folder / "a.pca", "--against", folder / "a.tif")
    run("decode", folder / "a.pca", "-o", folder / "b.tif")
    return tifffile.imread(folder / "b.tif")


def as_chunks(plane, _, **options):
    codec = PatchCodec(**options or {"lossless": True})  # an array must state its target
    return zarr.create_array({}, data=plane, chunks=(96, 64), serializer=codec, compressors=None)[:]


def measurement(dtype, seed):
    """A scene with white noise, a saturated corner and a constant border."""
    random = np.random.default_rng(seed)
    scene = 30 + photo(12, 12, 1, seed=seed).repeat(8, 0).repeat(8, 1) / 4
    plane = (scene + random.normal(0, SIGMA, scene.shape)).clip(1, TOP)
    plane[:20, :20], plane[:, -17:] = TOP, 0
    return (plane if dtype[0] == "f" else np.rint(plane)).astype(dtype)


pytestmark = [
    pytest.mark.parametrize("way", [as_picture, as_stack, as_file, as_chunks]),
    pytest.mark.parametrize(("seed", "dtype"), list(enumerate(TYPES))),
]


def test_with_no_target_data_is_exact(way, seed, dtype, tmp_path):
    plane = measurement(dtype, seed) // (4 if dtype == "u1" else 1)  # or it would be an ordinary picture
    back = way(plane, tmp_path)
    assert back.dtype == plane.dtype and back.tobytes() == plane.tobytes()


def test_a_bound_holds_and_no_data_stays_apart(way, seed, dtype, tmp_path):
    plane, bound = measurement(dtype, seed), 1 + seed % 3
    plane[40, 40:44] = 1
    back = way(plane, tmp_path, max_error=bound, nodata=0)
    assert 0 < np.abs(back - plane.astype(float)).max() <= bound
    assert np.array_equal(back == 0, plane == 0)


def test_coding_to_the_noise_keeps_the_mean_and_what_has_no_noise(way, seed, dtype, tmp_path):
    plane = measurement(dtype, seed)
    errors = way(plane, tmp_path, noise_error=0.5) - plane.astype(float)
    assert not errors[:20, :20].any() and not errors[:, -17:].any()
    noisy = errors[20:, :-17]
    assert 0 < np.sqrt(np.mean(noisy**2)) < 0.55 * SIGMA
    assert abs(noisy.mean()) < 0.005 * plane.mean()
