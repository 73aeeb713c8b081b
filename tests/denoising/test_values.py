"""What is not picture, and what is not noise, in a single picture."""

import numpy as np
import pytest
from stack_samples import noise, rms, scenes

import patchcodec

CLEAN = (scenes(1, 64, 64)[0] * 1000 + 100).astype("f4")
NOISY = CLEAN + noise(80, CLEAN.shape).astype("f4")


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
def test_labels_stay(dtype):
    cells = np.random.default_rng(0).integers(0, 200, (16, 16))
    labels = cells.repeat(5, 0).repeat(5, 1).astype(dtype)
    np.testing.assert_array_equal(patchcodec.denoise(labels), labels)


def test_a_few_photons_are_not_labels():
    counts = np.random.default_rng(0).poisson(light := CLEAN / 2000).astype("f4")
    assert rms(patchcodec.denoise(counts), light) < 0.4 * rms(counts, light)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_an_unstated_marker_is_as_a_stated_one(dtype):
    pixels = NOISY.astype(dtype)
    pixels[::7, ::9] = -9999
    np.testing.assert_array_equal(patchcodec.denoise(pixels), patchcodec.denoise(pixels, nodata=-9999))


def test_fill_stays_beside_nan():
    pixels, wedge = NOISY.copy(), np.add.outer(np.arange(64), np.arange(64)) < 35
    pixels[wedge], pixels[50, 50] = 3000, np.nan
    assert (patchcodec.denoise(pixels)[wedge] == 3000).all()


@pytest.mark.parametrize("axes", [None, "TYX"])
def test_padding_of_any_values_stays_when_denoising_comes_first(axes):
    pixels, valid = (
        NOISY.astype("u2") if axes is None else np.stack([NOISY] * 3),
        np.indices((64, 64))[1] < 40,
    )
    back = patchcodec.decode(patchcodec.encode(pixels, psnr=60, axes=axes, valid=valid, denoise=True))
    np.testing.assert_array_equal(back[..., 40:], pixels[..., 40:])
    assert rms(back[..., :40], CLEAN[:, :40]) < 0.7 * rms(pixels[..., :40], CLEAN[:, :40])


def test_an_exact_file_remembers_its_no_data_for_denoising_afterwards():
    pixels = NOISY.clip(1).astype("u2") * (np.random.default_rng(0).random(NOISY.shape) > 0.15)
    data = patchcodec.encode(pixels, lossless=True, nodata=0)
    np.testing.assert_array_equal(patchcodec.decode(data), pixels)
    np.testing.assert_array_equal(patchcodec.decode(data, denoise=True) == 0, pixels == 0)
