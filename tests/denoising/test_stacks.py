"""`denoise` with `axes`."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from sample_files import run
from scipy import ndimage
from stack_samples import cube, measured, noise, rms, scenes, small_blocks

import patchcodec
from patchcodec.denoising.settings import Settings
from patchcodec.denoising.stacks import components, groups, motion
from patchcodec.planes import Planes, series_for

SCENE = ndimage.gaussian_filter(scenes(1, 256, 256)[0], 0.7)


def alone(noisy):
    return np.stack([patchcodec.denoise(plane) for plane in noisy])


def test_bands_help_one_another_without_being_told_the_noise():
    clean = cube(48, 64, 64)
    noisy = clean + noise(0.05, clean.shape) * np.linspace(0.5, 1.5, 48)[:, None, None]
    result = patchcodec.denoise(np.moveaxis(noisy, 0, 2), axes="YXC")
    assert rms(np.moveaxis(result, 2, 0)[::8], clean[::8]) < 0.55 * rms(alone(noisy[::8]), clean[::8])


@pytest.mark.parametrize("kind", ["unrelated", "panning", "photons"])
def test_it_is_never_worse_than_plane_by_plane(kind):
    clean = scenes(6, 64, 80) * 200 + 5
    if kind != "unrelated":
        clean = (
            np.stack([clean[0, :, shift : shift + 64] for shift in range(0, 12, 2)])
            if kind == "panning"
            else clean[[0] * 6]
        )
    noisy = (
        np.random.default_rng(0).poisson(clean).astype(float)
        if kind == "photons"
        else clean + noise(12, clean.shape)
    )
    assert rms(patchcodec.denoise(noisy, axes="TYX"), clean) <= rms(alone(noisy), clean)


@pytest.mark.parametrize("is_moving", [False, True])
def test_a_brief_small_event_is_neither_lost_nor_ghosted(is_moving):
    still = np.repeat(scenes(1, 64, 64), 40, 0) * 200
    spots = np.zeros(still.shape, bool)
    for frame in range(40) if is_moving else [20]:
        spots[frame, 22:25, frame + 8 : frame + 11] = True
    kept = patchcodec.denoise(still + 60 * spots + noise(10, still.shape), axes="TYX") - still
    assert kept[spots].mean() > 45
    assert max(abs(kept[frame][spots.any(0) & ~there].mean()) for frame, there in enumerate(spots[:20])) < 5


def test_what_is_not_picture_stays_in_every_tile_and_group():
    clean = cube(12, 64, 64)
    noisy = measured(clean, 1000, 40, np.int16)
    noisy[:, :10, :30], noisy[5] = -1, 7
    with small_blocks(8, 40):
        result = patchcodec.denoise(noisy, axes="CYX", nodata=-1)
    is_picture = (noisy != -1) & (np.arange(12) != 5)[:, None, None]
    assert result.dtype == np.int16
    assert np.array_equal(result[~is_picture], noisy[~is_picture])
    assert rms(result[is_picture], 200 + 1000 * clean[is_picture]) < 16
    assert np.array_equal(patchcodec.denoise(noisy, axes="CYX", strength=0), noisy)


def test_a_clean_stack_is_left_nearly_as_it_is():
    clean = cube(12, 64, 64).astype(np.float32)
    assert rms(patchcodec.denoise(clean, axes="CYX"), clean) < 0.002


def test_a_fourth_sample_is_not_alpha():
    clean = np.moveaxis(scenes(8, 40, 40).reshape(2, 4, 40, 40), 1, 3)
    result = patchcodec.denoise(clean + noise(0.1, clean.shape), axes="TYXS")
    assert rms(result[..., 3], clean[..., 3]) < 0.07


def test_frames_of_a_few_photons_help_one_another():
    clean = scenes(1, 64, 64)[[0] * 16] * 1.2 + 0.1
    counts = np.random.default_rng(0).poisson(clean).astype("f4")
    assert rms(patchcodec.denoise(counts, axes="TYX"), clean) < 0.85 * rms(alone(counts[:2]), clean[:2])


def photons(light, seed=0):
    return np.random.default_rng(seed).poisson(light).astype(np.float32)


def moved(corners, side=96):
    return np.stack([ndimage.shift(SCENE, -corner, mode="reflect")[:side, :side] for corner in corners + 40])


PATHS = {
    "drift": np.arange(24)[:, None] * [1, -0.5],
    "jitter": noise(2, (24, 2)),
    "far drift": np.arange(24)[:, None] * [0, 4.0],
}


@pytest.mark.parametrize("path", PATHS)
def test_frames_that_move_help_one_another_and_stay_in_their_places(path):
    light = 2 + 20 * moved(PATHS[path])
    counts = photons(light)
    assert rms(patchcodec.denoise(counts, axes="TYX"), light) < 0.7 * rms(alone(counts[::4]), light[::4])


def test_shifts_are_found_to_a_fraction_of_a_pixel_and_none_in_a_still():
    frames = 10 * moved(PATHS["jitter"]) + noise(1, (24, 96, 96))
    misses = motion.refined(frames, motion.rough_corners(frames)) - PATHS["jitter"]
    assert misses.std(axis=0).max() < 0.15
    assert not motion.rough_corners(3 * SCENE[None, :96, :96] + noise(1, frames.shape)).any()


def test_a_shift_matches_scipy_and_can_be_undone():
    frames, distances = noise(1, (2, 45, 63)), np.array([[0.3, -0.4], [-0.1, 0.5]])
    shifted = frames.copy()
    motion.shift(shifted, distances)
    expected = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(frames[0]), distances[0])).real
    np.testing.assert_allclose(shifted[0], expected, atol=1e-5)
    even = noise(1, (2, 48, 64))
    motion.shift(there_and_back := even.copy(), distances)
    motion.shift(there_and_back, -distances)
    np.testing.assert_allclose(there_and_back, even, atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 20), (40, 20), (30, 144)])
def test_no_patch_that_passes_the_edge_is_overlooked(shape):
    signal = noise(1, (300, shape[0], 1), 1) * noise(1, (300, 1, shape[1]), 2)
    patches = (noise(1, (300, *shape)) + np.geomspace(0.02, 1e4, 300)[:, None, None] * signal).astype("f4")
    edge = components.LOCALLY_OVER_THE_EDGE * np.sqrt(shape).sum() ** 2
    strengths = np.linalg.svd(patches, compute_uv=False)[:, 0] ** 2 / edge
    found = components._may_pass_edge(patches)
    assert found[strengths > 1].all() and not found[strengths < 0.9].any()


def test_transients_keep_their_height_and_traces_get_cleaner():
    y, x = np.mgrid[:96, :96]
    cells = np.array([np.hypot(y - 15 - 22 * i, x - 15 - 22 * j) < 3.5 for i, j in np.ndindex(4, 4)])
    spikes = np.random.default_rng(0).random((16, 96)) < 0.03
    traces = 0.3 * ndimage.convolve1d(
        spikes * 1.0, np.r_[np.zeros(15), np.exp(-np.arange(16) / 4)], mode="constant"
    )
    light = (20 + 20 * SCENE[:96, :96]) * (1 + np.einsum("ct,cyx->tyx", traces, cells))
    counts = photons(light)
    true, raw, cleaned = (
        np.array([movie[:, cell].mean(axis=1) for cell in cells])
        for movie in (light, counts, patchcodec.denoise(counts, axes="TYX"))
    )
    rises = true - true.mean(axis=1, keepdims=True)
    assert np.vdot(cleaned, rises) > 0.8 * np.vdot(rises, rises)
    assert rms(cleaned, true) < rms(raw, true)


@pytest.mark.parametrize("axes", ["TYX", "TCYX"])
def test_a_long_movie_has_no_step_between_its_groups(axes):
    still = np.stack([SCENE[:64, :64], SCENE[64:128, :64]]) * 5
    clean = np.broadcast_to(still if "C" in axes else still[0], (48, *[2] * ("C" in axes), 64, 64))
    with small_blocks(16 * (clean.ndim - 2), 64):
        result = patchcodec.denoise(clean + noise(1, clean.shape), axes=axes)
    change = result[21:31].mean(axis=0) - result[:15].mean(axis=0)
    progress = np.array([np.vdot(frame, change) for frame in result[:31]]) / np.vdot(change, change)
    assert np.abs(np.diff(progress)).max() < 0.35


def test_a_group_is_the_same_whichever_was_read_before():
    noisy = SCENE[:48, :48] * 5 + noise(1, (24, 48, 48))
    with small_blocks(8, 64):
        source = Planes(series_for(noisy.shape, "TYX", noisy.dtype, None), lambda planes: noisy[planes])
    in_order = list(groups.cleaned(source, Settings(threads=1)).groups())
    np.testing.assert_array_equal(
        groups.cleaned(source, Settings(threads=2)).read(range(16, 24)), in_order[2]
    )


def test_memory_does_not_grow_with_the_length():
    def peak(frames):
        with small_blocks(16, 64):
            series = series_for((frames, 64, 64), "TYX", np.dtype(float), None)
        source = Planes(
            series, lambda planes: 5 * SCENE[:64, :64] + noise(1, (len(planes), 64, 64), planes.start)
        )
        tracemalloc.start()
        for _ in groups.cleaned(source, Settings(threads=1)).groups():
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(16)
    assert peak(320) < 1.2 * peak(48)


@pytest.mark.parametrize("top", [50, 5000, 1e7])
@pytest.mark.parametrize("frames", [3, 16])
def test_scattered_nan_and_huge_ranges_do_no_harm(top, frames):
    clean = np.stack([top * SCENE[:96, :96]] * frames)
    noisy, holes = clean + noise(1, clean.shape), np.random.default_rng(1).random(clean.shape) < 0.03
    result = patchcodec.denoise(np.where(holes, np.nan, noisy), axes="TYX")
    np.testing.assert_array_equal(np.isnan(result), holes)
    assert rms(result[~holes], clean[~holes]) < 0.7


def test_a_z_stack_of_random_texture_is_not_taken_for_noise():
    clean = ndimage.gaussian_filter(noise(1, (12, 96, 96), 1), (1, 1.5, 1.5))
    clean *= 15 / clean.std()
    assert rms(patchcodec.denoise(clean + noise(1, clean.shape), axes="ZYX"), clean) < 0.8


def test_frames_help_one_another_when_their_noise_is_not_white():
    clean = np.stack([100 * SCENE[:96, :96]] * 16)
    noisy = clean + ndimage.gaussian_filter(noise(15, clean.shape), (0, 0.7, 0.7))
    assert rms(patchcodec.denoise(noisy, axes="TYX"), clean) < 0.6 * rms(alone(noisy[:2]), clean[:2])


def test_a_band_of_bit_flags_stays():
    codes = np.array([21824, 21888, 21952, 22080, 22280, 23888, 24088, 30048, 54596, 55052])
    field = ndimage.gaussian_filter(noise(1, (96, 96)), 2)
    flags = codes[np.digitize(field / field.std(), np.linspace(-1.5, 2, 9))]
    stack = np.concatenate([measured(cube(4, 96, 96), sigma=60), flags[None]]).astype(np.uint16)
    result = patchcodec.denoise(stack, axes="CYX")
    np.testing.assert_array_equal(result[-1], flags)
    assert rms(result[:-1], stack[:-1]) > 40


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_odd_small_stacks_keep_their_shape_range_and_holes(seed):
    random = np.random.default_rng(seed)
    axes = str(random.choice(["TYX", "TYX", "TCYX", "YXC", "TYXS"]))
    lengths = {
        "T": [1, 2, 3, 7, 20],
        "C": [1, 2, 9],
        "S": [2, 3, 4],
        "Y": [1, 5, 13, 40],
        "X": [2, 11, 33, 70],
    }
    shape = [random.choice(lengths[letter]) for letter in axes]
    sides = [length if letter in "YX" else 1 for letter, length in zip(axes, shape, strict=True)]
    scene = np.broadcast_to(random.choice([0, 0.5, 50]) * random.random(sides), shape)
    pixels = 1 + (
        random.poisson(scene) if seed % 2 else 20 + scene + noise(random.choice([0, 4]), shape, seed)
    )
    holes = random.random(shape if seed % 3 else sides) < random.choice([0, 0.02, 0.6, 0.99])
    pixels = np.where(holes, 0, pixels.clip(1, 127)).astype(random.choice(["u1", ">u2", "i4", "f2", "f8"]))
    with small_blocks(8, 40):
        result = patchcodec.denoise(pixels, random.choice([None, None, 3]), effort=1, axes=axes, nodata=0)
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    np.testing.assert_array_equal(result == 0, pixels == 0)
    assert result.max() <= pixels.max()


def test_denoising_after_decoding_is_denoising_the_stack_and_leaves_its_alpha(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack = (200 * np.dstack([SCENE[:64, :64]] * 4) + 20 + noise(8, (12, 64, 64, 4))).astype(np.uint8)
    tifffile.imwrite("a.tif", stack, photometric="rgb", extrasamples=[2])
    with small_blocks(16, 96):
        run("encode", "a.tif", "--lossless")
        run("decode", "a.pca", "--denoise", "-o", "b.tif")
        run("denoise", "a.tif", "-o", "c.tif")
    result = tifffile.imread("b.tif")
    np.testing.assert_array_equal(result, tifffile.imread("c.tif"))
    np.testing.assert_array_equal(result[..., 3], stack[..., 3])
    assert rms(result[..., :3], stack[..., :3]) > 6


@pytest.mark.parametrize("repair", [None, True])
def test_hot_pixels_stay_in_a_stack_unless_it_is_to_be_repaired(repair):
    clean = np.stack([50 * SCENE[:96, :96]] * 8)
    noisy = clean + noise(1, clean.shape)
    noisy[:, 80, 10] += 300
    left = (patchcodec.denoise(noisy, axes="TYX", repair=repair) - clean)[:, 80, 10]
    np.testing.assert_allclose(left, 0 if repair else 300, atol=10)
