import io
import json

import numpy as np
import pytest
from codec_samples import psnr
from noise_samples import FACE, as_bytes, gauss, rmse
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.restoration import denoise_nl_means

from patchcodec import PatchcodecError, denoise
from patchcodec.denoising import measure_noise, tiles


@pytest.mark.parametrize("clean", [FACE, FACE[..., 1]], ids=["colour", "grey"])
@pytest.mark.parametrize("sigma", [15, 50])
def test_white_noise_told_or_not_beats_non_local_means(clean, sigma):
    noisy = clean + gauss(clean.shape, sigma)
    peer = denoise_nl_means(
        noisy, 5, 6, 0.6 * sigma, sigma=sigma, channel_axis=2 if clean.ndim == 3 else None
    )
    told = psnr(denoise(noisy, sigma), clean)
    assert told > psnr(peer, clean) + 1
    assert psnr(denoise(noisy), clean) > told - 0.15


def test_quality_rises_with_effort():
    noisy = FACE + gauss(FACE.shape, 25)
    scores = [psnr(denoise(noisy, 25, effort), FACE) for effort in range(1, 10)]
    assert np.all(np.diff(scores) > 0)


def test_blotchy_noise_that_went_through_jpeg():
    noise = gaussian_filter(gauss(FACE.shape, 18), (0.7, 0.7, 0)) + gaussian_filter(
        gauss(FACE.shape, 40, 1), (3, 3, 0)
    )
    file = io.BytesIO()
    Image.fromarray(as_bytes(FACE + noise)).save(file, "JPEG", quality=90)
    noisy = np.asarray(Image.open(file))
    assert psnr(denoise(noisy), FACE) > psnr(noisy, FACE) + 2


@pytest.mark.parametrize("name", ["astronaut", "coffee", "camera", "grass", "gravel"])
def test_clean_photos_are_left_nearly_alone(name):
    photo = getattr(data, name)()
    assert psnr(denoise(photo), photo) > 45


@pytest.mark.parametrize("width", [0, 0.8])
@pytest.mark.parametrize("sigma", [0, 2])
def test_stars_survive(width, sigma):
    random = np.random.default_rng(0)
    points = (random.random((160, 160)) < 0.004) * random.uniform(80, 200, (160, 160))
    sky = 20 + gaussian_filter(points, width) * (4 if width else 1)
    result = denoise(as_bytes(sky + gauss(sky.shape, sigma)))
    assert psnr(result, sky) > 45
    assert np.mean(result[points > 0] / sky[points > 0]) > 0.95


@pytest.mark.parametrize("photons", [0.3, 3, 300])
@pytest.mark.parametrize("offset", [0, 32768])
def test_dark_frames_keep_their_mean(photons, offset):
    light = np.tile(np.linspace(0.5, 1.5, 128) * photons, (128, 1))
    counts = np.random.default_rng(0).poisson(light)
    result = denoise((counts + offset).astype(np.uint16)).astype(float) - offset
    assert result.mean() == pytest.approx(counts.mean(), rel=0.005)
    assert result[:, :64].mean() == pytest.approx(counts[:, :64].mean(), rel=0.03)
    assert rmse(result, light) < (0.9 if photons < 1 else 0.3) * rmse(counts, light)


def test_depth_and_scale_do_not_matter():
    noisy = as_bytes(FACE[:48, :48] + gauss((48, 48, 3), 12))
    expected = denoise(noisy.astype(float))
    assert rmse(expected, noisy) > 8
    for dtype, scale in [
        ("u1", 1),
        ("u2", 257),
        (">u2", 16),
        ("i2", 100),
        ("i4", 1e6),
        ("f2", 1 / 255),
        ("f4", 1e-30),
        ("f4", 1e30),
        ("f8", 1e200),
    ]:
        given = (noisy * float(scale)).astype(dtype)
        result = denoise(given)
        assert result.dtype == given.dtype
        assert np.abs(result.astype(float) / scale - expected).max() < 0.6, dtype
        told = denoise(given, 12 * scale).astype(float) / scale
        assert rmse(told, expected) < 1.5, dtype


def test_a_14_bit_ramp_is_denoised_at_its_own_depth():
    ramp = np.tile(np.linspace(200, 16183, 32), (32, 1))
    noisy = (ramp + gauss(ramp.shape, 60)).astype(np.uint16)
    assert rmse(denoise(noisy), ramp) < 35


def test_a_shallow_gradient_stays_smooth():
    sky = np.linspace([60, 110, 200], [66, 118, 210], 256)[None].repeat(32, axis=0)
    result = denoise(as_bytes(sky + gauss(sky.shape, 3)))
    assert rmse(result, sky) < 0.5
    assert np.abs(np.diff(result.astype(int), axis=1)).max() <= 1


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 1025), (1025, 1), (2, 3, 3), (8, 8, 1), (17, 9, 2), (15, 770, 4)]
)
@pytest.mark.parametrize("options", [{}, {"sigma": 9, "effort": 9}, {"components": 5}])
def test_any_shape_comes_back_with_its_alpha(shape, options):
    noisy = as_bytes(128 + gauss(shape, 9))
    noisy.flags.writeable = False
    result = denoise(noisy, **options)
    assert (result.shape, result.dtype) == (shape, np.uint8)
    assert rmse(result, 128) <= rmse(noisy, 128)
    if shape[2:] in [(2,), (4,)]:
        np.testing.assert_array_equal(result[..., -1], noisy[..., -1])


def test_grey_saved_as_rgb_stays_grey():
    grey = as_bytes(FACE[..., 1] + gauss(FACE.shape[:2], 15))
    np.testing.assert_array_equal(denoise(np.dstack([grey] * 3)), np.dstack([denoise(grey)] * 3))


@pytest.mark.parametrize("bright", [1.0, 1e4, 3e38])
@pytest.mark.parametrize("sigma", [None, 1e-4, 1e-300, 1e300])
@pytest.mark.parametrize("effort", [4, 6])
def test_finite_input_gives_finite_output(bright, sigma, effort):
    pixels = gauss((32, 32), 1e-4).astype(np.float32)
    pixels[9, 9] = bright
    assert np.isfinite(denoise(pixels, sigma, effort)).all()


def test_one_bright_point_does_not_stop_denoising():
    frame = (500 + gauss((96, 96), 8)).astype(np.uint16)
    frame[40, 40] = 65535
    result = denoise(frame)
    assert result[40, 40] > 64000
    result[40, 40] = 500
    assert rmse(result, 500) < 3


def test_a_black_border_does_not_hide_the_noise():
    framed = np.pad(as_bytes(FACE + gauss(FACE.shape, 15)), [(64, 64), (0, 0), (0, 0)])
    result = denoise(framed)
    assert psnr(result[64:-64], FACE) > 32
    assert not result[:48].any()


@pytest.mark.parametrize("options", [{}, {"effort": 6}, {"components": 15}])
def test_tiles_and_threads_leave_no_trace(monkeypatch, options):
    noisy = data.astronaut()[:200, 100:450] + gauss((200, 350, 3), 25)
    whole = denoise(noisy, **options)
    monkeypatch.setattr(tiles, "UNCUT", 128)
    monkeypatch.setattr(tiles, "LONGEST", 128)
    calls = []
    tiled = denoise(noisy, threads=1, progress=lambda *call: calls.append(call), **options)
    assert calls == [(done, 6) for done in range(1, 7)]
    np.testing.assert_array_equal(denoise(noisy, threads=3, **options), tiled)
    assert rmse(tiled, whole) < 0.125  # a two-hundredth of the noise


def test_a_flat_field_shows_no_grid():
    result = denoise(128 + gauss((256, 1600), 20)) - 128
    assert result.std() < 1.2
    assert np.abs(np.diff(result, axis=1)).mean(axis=0).max() < 0.25
    assert result.reshape(16, 16, 100, 16).mean(axis=(0, 2)).std() < 0.1


def test_strength():
    noisy = FACE + gauss(FACE.shape, 15)
    plain = denoise(noisy)
    np.testing.assert_array_equal(denoise(noisy, strength=0), noisy)
    np.testing.assert_array_equal(denoise(noisy, sigma=0), noisy)
    np.testing.assert_allclose(denoise(noisy, strength=0.5), (plain + noisy) / 2, atol=1e-6)
    roughness = [np.abs(np.diff(denoise(noisy, strength=each), axis=0)).mean() for each in (1, 1.5, 2, 4)]
    assert np.all(np.diff(roughness) < 0)


@pytest.mark.parametrize("components", [3, 15, 144])
def test_textbook_filter_matches_a_plain_svd(components):
    noisy = FACE[:40, :52, 1] + gauss((40, 52), 10)
    windows = [np.s_[y : y + 12, x : x + 12] for y in range(0, 29, 4) for x in range(0, 41, 4)]
    rows = np.array([noisy[window].ravel() for window in windows])
    mean = rows.mean(axis=0)
    basis = np.linalg.svd(rows - mean)[2][:components]
    total, count = np.zeros((2, 40, 52))
    for window, row in zip(windows, (rows - mean) @ basis.T @ basis + mean, strict=True):
        total[window] += row.reshape(12, 12)
        count[window] += 1
    expected = total / count + (noisy - total / count).mean()
    np.testing.assert_allclose(
        denoise(noisy, components=components), expected.clip(noisy.min(), noisy.max()), atol=0.01
    )


def test_a_measurement_can_be_reused():
    noisy = as_bytes(FACE + gauss(FACE.shape, 15))
    np.testing.assert_array_equal(denoise(noisy, noise=measure_noise(noisy)), denoise(noisy))
    with pytest.raises(PatchcodecError, match="grey"):
        denoise(noisy[..., 0], noise=measure_noise(noisy))


@pytest.mark.parametrize("shape", [(64, 64), (200, 200, 3), (40, 3000)])
def test_white_noise_is_measured(shape):
    noise = measure_noise(1000 + gauss(shape, 7))
    assert noise.sigma == pytest.approx(7, rel=0.07)
    assert noise.is_white
    assert not measure_noise(gaussian_filter(gauss(shape, 7), 0.7, axes=(0, 1))).is_white
    assert f"sigma {noise.sigma:.3g}" in noise.describe()


def test_the_report_tells_planes_brightness_and_scales_apart():
    light = np.tile(np.linspace(100, 1600, 400), (400, 1))
    blotches = gaussian_filter(gauss(light.shape, 30, 1), 2)
    pixels = (light + np.sqrt(light) * gauss(light.shape))[..., None] + blotches[..., None] * [1, 0, -1]
    report = json.loads(json.dumps(measure_noise(pixels).to_json(), allow_nan=False))
    luma, red_blue, other = report["planes"].values()
    np.testing.assert_allclose(luma["by_brightness"], np.sqrt(3 * np.array(report["brightness"])), rtol=0.15)
    assert red_blue["by_scale"][2] > 4 * red_blue["by_scale"][0]
    assert red_blue["by_component"][0] > 20 * red_blue["by_component"][-1]
    assert other["sigma"] < 0.01


def test_a_blank_picture_has_no_noise():
    assert measure_noise(np.full((20, 20, 3), 9, np.uint8)).describe() == "no noise found"


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.array([[-1e308, 1e308]]), {}, "span"),
        (FACE, {"nodata": "none"}, "nodata"),
        (np.zeros((4, 4), bool), {}, "bool"),
        (np.zeros((4, 4), complex), {}, "complex"),
        (np.zeros((4, 4, 5)), {}, "shape"),
        (np.zeros((0, 4)), {}, "shape"),
        ([[1]], {}, "array"),
        (FACE, {"max_pixels": 100}, "limit"),
        (FACE, {"sigma": -1}, "sigma"),
        (FACE, {"sigma": np.nan}, "sigma"),
        (FACE, {"effort": 10}, "effort"),
        (FACE, {"components": 145}, "components"),
        (FACE, {"strength": -1}, "strength"),
        (FACE, {"threads": 0}, "threads"),
    ],
)
def test_bad_input_is_refused_by_name(pixels, options, cause):
    with pytest.raises(PatchcodecError, match=cause):
        denoise(pixels, **options)


def test_a_strong_channel_does_not_spill_into_weak_or_empty_ones():
    grey = FACE[..., 1].astype(float)
    clean = np.dstack([100 * grey + 3000, grey[::-1] + 200, 0 * grey])
    noisy = np.rint(clean + np.random.default_rng(0).normal(size=clean.shape) * [600, 4, 0]).astype(np.uint16)
    strong, weak, empty = np.sqrt(np.square(denoise(noisy) - clean).mean((0, 1)))
    assert strong < 480 and weak < 3.5 and empty == 0


def test_the_textbook_filter_takes_no_notice_of_sigma():
    np.testing.assert_array_equal(denoise(FACE, sigma=25, components=15), denoise(FACE, components=15))
