"""Noise that grows with the light, and bright points."""

import numpy as np
import pytest
from noise_samples import FACE, gauss, rmse
from scipy import ndimage

from patchcodec import denoise
from patchcodec.denoising import measure_noise
from patchcodec.denoising.variance import Curve, stabiliser

LIGHT = ndimage.gaussian_filter(FACE[..., 1] / 255, 3)


@pytest.mark.parametrize("curve", [Curve(100, 40), Curve(0, 0.5, is_logarithm=True)])
def test_a_curve_has_its_inverse_on_both_sides_of_its_knee(curve):
    samples = np.linspace(-50, 5000, 999)
    np.testing.assert_allclose(
        curve.black + curve.knee * curve.light(curve.forward(samples)), samples, atol=1e-9
    )


def test_a_sensors_noise_is_even_along_its_curve():
    photons = np.geomspace(20, 5000, 8)
    curve, sigma = stabiliser(100 + 3 * photons, 3 * np.sqrt(photons + 4), least_photons=10)
    counts = 100 + 3 * (np.random.default_rng(0).poisson(photons, (20000, 8)) + gauss((20000, 8), 2))
    np.testing.assert_allclose(curve.forward(counts).std(axis=0), sigma, rtol=0.04)
    assert stabiliser(photons, np.full(8, 5.0), least_photons=10) == (None, 5)


def test_counts_keep_their_level_in_the_dark_and_in_the_light():
    light = 12 + 3000 * LIGHT**3
    counts = np.random.default_rng(0).poisson(light).astype(np.float32)
    noise = measure_noise(counts)
    result = denoise(counts, noise=noise)
    assert noise.stabilised
    np.testing.assert_array_equal(result, denoise(counts))
    for part in (light < 30, light > 1000):
        assert result[part].mean() == pytest.approx(counts[part].mean(), rel=0.004)
        assert rmse(result[part], light[part]) < 0.5 * rmse(counts[part], light[part])


@pytest.mark.parametrize("looks", [1, 4])
def test_speckle_leaves_no_black_blotches_and_its_targets_stay(looks):
    ground, targets = np.exp(5 * LIGHT), np.s_[20::50, 20::50]
    speckled = ground * np.random.default_rng(0).gamma(looks, 1 / looks, ground.shape)
    speckled[targets] = 1000 * ground[targets]
    ratios = denoise(speckled) / ground
    np.testing.assert_allclose(ratios[targets], 1000, rtol=0.01)
    ratios[targets] = 1
    assert np.mean(ratios < 0.25) < 0.001
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert np.log(ratios).std() < 0.3 / looks**0.3


@pytest.mark.parametrize("is_counts", [False, True])
def test_bright_stars_do_not_keep_the_sky_around_them_noisy(is_counts):
    points = np.zeros((192, 192))
    points[20::38, 20::38] = np.geomspace(1e4, 1e7, 25).reshape(5, 5)
    stars = ndimage.gaussian_filter(points, 1.2)
    light = 36 + stars
    noisy = np.random.default_rng(0).poisson(light) * 1.0 if is_counts else light + gauss(light.shape, 6)
    result, is_near = denoise(noisy), ndimage.binary_dilation(stars > 0.1, iterations=4) & (stars <= 0.1)
    assert rmse(result[is_near], light[is_near]) < 1.5
    np.testing.assert_allclose(result[points > 0], noisy[points > 0], rtol=1e-3, atol=12)
