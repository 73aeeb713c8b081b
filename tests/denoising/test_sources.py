"""What cameras, scanners and instruments really give: patchy noise, film, hot pixels, mosaics and holes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from codec_samples import psnr
from noise_samples import FACE, as_bytes, gauss, rmse
from scipy.ndimage import gaussian_filter
from skimage import data

from patchcodec import denoise
from patchcodec.denoising import denoise_measured, measure_noise, tiles
from patchcodec.denoising.faults.repair import repaired
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.network.shrink import Network
from patchcodec.threads import Stopped, stopped_by

GREY = FACE[..., 1]
BOTH = pytest.mark.parametrize("clean", [FACE, GREY], ids=["colour", "grey"])


def blurred(pixels, sigma):
    return gaussian_filter(pixels.astype(float), sigma, axes=(0, 1))


@pytest.mark.parametrize(
    ("clean", "kind", "grain"),
    [(clean, kind, 0) for clean in (FACE, GREY) for kind in ("blur", "gradient", "sharp", "weak noise")]
    + [(FACE, "blur", 0.7), (FACE, "gradient", 0.7)],
)
def test_a_quiet_part_does_not_switch_the_denoiser_off(clean, kind, grain):
    noise = blurred(gauss(clean.shape), grain)
    noisy = as_bytes(clean + noise * (12 / noise.std()))
    quiet = {
        "blur": blurred(clean, 8),
        "gradient": np.linspace(np.full_like(clean[0], 90), 200, len(clean)),
        "sharp": clean,
        "weak noise": clean + gauss(clean.shape, 2, 1),
    }[kind]
    patchy = np.concatenate([as_bytes(quiet[:75]), noisy[75:]])
    result, expected = denoise(patchy), denoise(noisy)
    assert psnr(result[75:], clean[75:]) > psnr(expected[75:], clean[75:]) - 1
    assert rmse(result[75:80], clean[75:80]) < 1.3 * rmse(expected[75:80], clean[75:80])  # no seam
    wanted = clean if kind == "weak noise" else patchy
    assert rmse(result[:40], wanted[:40]) < (5 if clean.ndim == 2 else 3)  # grey hair is much like noise


def test_the_measurement_is_of_the_noisy_part():
    patchy = as_bytes(blurred(FACE, 8) + gauss(FACE.shape, 12) * (np.arange(192) >= 96)[:, None])
    noise = measure_noise(patchy)
    assert noise.sigma == pytest.approx(12, rel=0.1)
    assert "in 50% of the picture" in noise.describe()
    assert [zone["share"] for zone in noise.to_json()["zones"]] == [0.5, 0.5]
    np.testing.assert_array_equal(denoise(patchy, noise=noise), denoise(patchy))


@pytest.mark.parametrize("name", ["grass", "gravel", "camera"])
@pytest.mark.parametrize("tint", [[1], [0.7, 1, 0.5]], ids=["grey", "colour"])
def test_clean_texture_beside_a_clean_sky_stays(name, tint):
    picture = getattr(data, name)()[256:, 256:, None] * np.array(tint, float)
    picture[:90] = np.linspace(150, 220, 90)[:, None, None]
    assert psnr(denoise(as_bytes(picture)), as_bytes(picture)) > 50


def test_it_says_when_it_finds_noise_and_removes_none():
    texture, noisy = data.gravel()[:256, :256], as_bytes(GREY + gauss(GREY.shape, 9))
    kept, cleaned = denoise_measured(texture), denoise_measured(noisy)
    np.testing.assert_array_equal(kept.pixels, texture)
    assert kept.remark.startswith("none removed") and "--sigma" in kept.remark
    assert cleaned.remark.startswith(f"removed noise of {rmse(cleaned.pixels, noisy):.3g} levels")
    assert denoise_measured(np.zeros((9, 9), np.uint8)).remark.startswith("no noise found")


@pytest.mark.parametrize("rest", ["blank", "no data"])
def test_tiles_with_nothing_to_remove_skip_the_network(monkeypatch, rest):
    picture = np.zeros((128, 1280))
    picture[:, :200] = 100 + gauss((128, 200), 10)
    widths, find_noise = [], Network.find_noise
    monkeypatch.setattr(tiles, "LONGEST", 256)
    monkeypatch.setattr(
        Network, "find_noise", lambda *args: widths.append(args[1].shape[2]) or find_noise(*args)
    )
    result = denoise(as_bytes(picture), nodata=0 if rest == "no data" else None)
    assert sum(width > 256 for width in widths) == 1
    assert rmse(result[:, :200], 100) < 2
    np.testing.assert_array_equal(result[:, 256:], as_bytes(picture[:, 256:]))


@pytest.mark.parametrize("toning", [[1, 1, 1], [0.9, 1, 1.2]], ids=["neutral", "sepia"])
@pytest.mark.parametrize("colour_noise", [0, 0.7, 2])
def test_black_and_white_film_scanned_in_colour(toning, colour_noise):
    def scanned(grey):
        return 255 * (grey.clip(0, 255)[..., None] / 255) ** np.array(toning)

    grainy = GREY + gauss(GREY.shape, 10)
    scan = as_bytes(scanned(grainy) + gauss(FACE.shape, colour_noise, 1))
    assert psnr(denoise(scan), scanned(GREY)) > psnr(denoise(as_bytes(grainy)), GREY) - 0.7


@BOTH
@pytest.mark.parametrize(("scale", "stuck"), [(1, 255), (1, 0), (200, 65535)])
def test_hot_and_dead_pixels_go(clean, scale, stuck):
    clean = 0.3 * clean + 90
    noisy = np.rint((clean + gauss(clean.shape, 3)) * scale).astype(np.uint8 if scale == 1 else np.uint16)
    faulty = np.random.default_rng(1).random(clean.shape) < 0.001
    noisy[faulty] = stuck
    errors = [
        np.abs(pixels / scale - clean)[faulty].mean() for pixels in (noisy, denoise(noisy, repair=True))
    ]
    assert errors[1] < 0.2 * errors[0]


@pytest.mark.parametrize(
    ("tint", "width"), [([1], 0.6), ([1, 0.8, 0.6], 0), ([1, 0, 0], 0.7)], ids=["grey", "sharp", "red"]
)
def test_stars_over_a_landscape_stay(tint, width):
    points = np.zeros((192, 192))
    points[8::16, 8::16] = 1
    stars = blurred(points, width)[..., None] * tint
    clean = 0.2 * FACE[..., : len(tint)] + 10 + 150 * stars / stars.max()
    result = denoise(as_bytes(clean + gauss(clean.shape, 3)))
    assert (result[8::16, 8::16, 0] / clean[8::16, 8::16, 0]).min() > 0.8


@pytest.mark.parametrize("phase", [(0, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("light", [1, 0.02])
def test_a_bayer_mosaic_keeps_its_colour_and_loses_its_hot_pixels(phase, light):
    sites = np.tile([[0, 1], [1, 2]], (96, 96))
    colours = (FACE / 255) ** 2.2 * [1500, 3000, 1800] * light
    expected = np.take_along_axis(colours, sites[..., None], 2)[phase[0] :, phase[1] :, 0] + 256
    counts = (np.random.default_rng(0).poisson(expected - 256) + 256).astype(np.uint16)
    before = rmse(counts, expected)
    counts[20::41, 20::41] = 16383
    result = denoise(counts, repair=True)
    assert rmse(np.delete(result, np.s_[20::41], 0), np.delete(expected, np.s_[20::41], 0)) < 0.95 * before
    assert result.max() < 4000


@BOTH
@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("f4", np.nan), ("f8", -np.inf), ("f4", -3.4028235e38), ("i2", -9999), ("u2", 65535)],
)
def test_no_data_is_kept_and_harms_nothing(clean, dtype, nodata):
    noisy = (clean + 100.0 + gauss(clean.shape, 10)).astype(dtype)
    holes = np.random.default_rng(1).random(clean.shape) < 0.01
    holes[:, :70] = True
    holed = np.where(holes, np.array(nodata, dtype), noisy)
    result = denoise(holed, nodata=nodata if np.isfinite(nodata) else None)
    np.testing.assert_array_equal(result[holes], holed[holes])
    assert rmse(result[~holes], clean[~holes] + 100.0) < 1.08 * rmse(
        denoise(noisy)[~holes], clean[~holes] + 100.0
    )
    assert result[~holes].mean() == pytest.approx(holed[~holes].mean(), rel=1e-4)


def test_no_sample_turns_into_no_data():
    heights = np.rint(gauss((64, 64), 5)).astype(np.int16)
    np.testing.assert_array_equal(denoise(heights, nodata=0) == 0, heights == 0)


@pytest.mark.parametrize("pixels", [np.full((40, 40), np.nan), np.array([[0, np.nan]]), np.array([[np.inf]])])
def test_a_picture_of_holes_comes_back(pixels):
    np.testing.assert_array_equal(denoise(pixels), pixels)


@BOTH
def test_a_further_channel_of_data_is_denoised(clean):
    clean = np.dstack([clean, GREY.T])
    result = denoise_measured(as_bytes(clean + gauss(clean.shape, 10)), alpha=False).pixels
    assert np.sqrt(np.square(result - clean.astype(float)).mean(axis=(0, 1))).max() < 5.5


@pytest.mark.parametrize(("dtype", "gain"), [("u1", 10), ("u2", 2000), ("f4", 0.03)])
def test_counts_in_colour_keep_their_mean(dtype, gain):
    counts = (np.random.default_rng(0).poisson((FACE / 255) ** 2 * 8) * gain).astype(dtype)
    np.testing.assert_allclose(denoise(counts).mean(axis=(0, 1)), counts.mean(axis=(0, 1)), rtol=0.002)


@pytest.mark.parametrize(
    ("channels", "dtype", "is_repaired"),
    [(3, "u1", True), (1, "u1", False), (3, "u2", False), (1, "f4", False)],
)
def test_single_pixels_are_repaired_unasked_only_in_photos(channels, dtype, is_repaired):
    clean = 0.3 * FACE[..., :channels] + 40
    noisy, places = clean + gauss(clean.shape, 3), np.s_[8::24, 8::24, 0]
    noisy[places] += 120
    kept = (denoise(noisy.astype(dtype)) - clean)[places] / 120
    assert kept.mean() < 0.2 if is_repaired else kept.min() > 0.85


def test_a_faint_checker_is_no_mosaic():
    clean = blurred(GREY, 2)
    noisy, checker = clean + gauss(clean.shape, 14), 0.6 * (-1.0) ** np.indices(clean.shape).sum(0)
    assert rmse(denoise(noisy + checker), clean) < 1.08 * rmse(denoise(noisy), clean)


def test_streaks():
    streaks = gaussian_filter(gauss(GREY.shape, 25), 1.5, axes=1)
    assert rmse(denoise(GREY + streaks), GREY) < 0.65 * streaks.std()


@BOTH
@pytest.mark.parametrize("along", [0, 1])
def test_stripes_go_only_with_repair(clean, along):
    clean = np.atleast_3d(clean).astype(float)
    noisy = as_bytes(clean + gauss(clean.shape, 8) + np.expand_dims(gauss((192, 1), 5, 1), along))
    left = [
        (pixels - clean).mean(axis=(along, 2)).std()
        for pixels in (noisy, denoise(noisy, repair=True), denoise(noisy, repair=False))
    ]
    assert left[1] < 0.45 * left[0]
    assert left[2] > 0.8 * left[0]


@pytest.mark.parametrize(
    "lines", [6 * np.sin(np.arange(192)), 60 * (gauss(192) > 0)], ids=["blind", "bar code"]
)
def test_lines_in_the_scene_are_not_taken_for_stripes(lines):
    clean = 60 + GREY / 3 + lines[:, None]
    layer = Layer.of((clean + gauss(clean.shape, 5))[..., None], None)
    assert repaired([layer], 1)[0] is layer


def test_a_small_code_on_a_clean_page_stays():
    page = np.full((300, 300), 255, np.uint8)
    page[60:255, 30:225] = np.kron(255 * (gauss((65, 65)) > 0), np.ones((3, 3)))
    assert psnr(denoise(page), page) > 45


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_odd_small_pictures_keep_their_shape_range_and_holes(seed):
    random = np.random.default_rng(seed)
    shape = (*random.choice([1, 2, 5, 17, 40, 47, 48, 50, 65, 130], 2), random.integers(1, 5))
    pixels = 60 + gauss(shape, random.choice([0, 0.3, 8]), seed)
    for flaw in random.integers(5, size=2):
        place, change = [
            (np.s_[: shape[0] // 2], 60 - pixels[: shape[0] // 2]),
            (np.s_[::2, ::2], 20),
            (np.s_[::23, ::19, 0], 40),
            (np.s_[:], gauss((shape[0], 1, 1), 4)),
            (np.s_[:0], 0),
        ][flaw]
        pixels[place] += change
    holes = random.random(shape) < random.choice([0, 0.01, 0.5, 0.97])
    pixels = np.where(holes, 0, pixels.clip(1, 127)).astype(
        random.choice(["u1", ">u2", "i1", "u4", "f2", "f8"])
    )
    result = denoise(pixels, effort=1, nodata=0)
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    np.testing.assert_array_equal(result == 0, holes)
    assert result.max() <= pixels.max()


def test_work_stops_inside_a_tile(monkeypatch):
    stop, views, find_noise = threading.Event(), [], Network.find_noise
    monkeypatch.setattr(Network, "find_noise", lambda *args: (stop.set(), views.append(find_noise(*args))))
    with stopped_by(stop), pytest.raises(Stopped):
        denoise(GREY, 10, effort=9)
    assert not views


def test_overlapping_calls_leave_blas_as_it_was():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        denoise(GREY, 10, progress=lambda *_: (first_in.set(), second_in.wait(60)))
        first_out.set()

    def second():
        first_in.wait(60)
        denoise(GREY, 10, progress=lambda *_: (second_in.set(), first_out.wait(60)))

    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = threadpoolctl.threadpool_info()
        for job in [pool.submit(first), pool.submit(second)]:
            job.result()
        assert threadpoolctl.threadpool_info() == before
