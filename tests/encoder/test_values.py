"""Values that are not a display's: fill, no-data, curves, measurements, mosaics and labels."""

import numpy as np
import pytest
from codec_samples import lettered, photo, psnr
from golden.make import cut_to_a_wedge, mosaic, negative
from scipy.ndimage import gaussian_filter, grey_dilation
from skimage import data as samples

from patchcodec import decode, encode, info
from patchcodec.analysis.fill import find_fill
from patchcodec.analysis.inpainting import fill_smoothly
from patchcodec.analysis.labels import is_labels
from patchcodec.analysis.mosaic import is_mosaic
from patchcodec.api import encode_measured
from patchcodec.encoder import source
from patchcodec.format.decoder.values import SITES
from patchcodec.format.image import File

SIDE = 168
COLOUR, GREY = photo(SIDE, SIDE), photo(SIDE, SIDE)[..., 1]
SMOOTH = gaussian_filter(GREY / 255, 2)


def trip(pixels, *options, **named):
    return decode(encode(pixels, *options, **named))


def rms(a, b=0.0):
    return np.sqrt(np.mean((np.asarray(a, float) - b) ** 2))


def u16(values):
    return np.rint(values).clip(0, 65535).astype(np.uint16)


def framed(pixels, kind, random):
    """With something that is not picture in the first 40 columns."""
    out, far = pixels.copy(), 0 if pixels.mean() > 30000 else 65535
    if kind == "margin":
        out[:, :40] = far
    elif kind == "frame":
        out[:, :1] = far
    elif kind == "wedge":
        out[np.indices(out.shape[:2])[1] < np.linspace(0, 40, len(out))[:, None]] = far
    elif kind == "hole":
        out[40:120, 8:38] = far
    elif kind == "noisy margin":
        out[:, :40] = np.abs(far - random.integers(30, size=out[:, :40].shape))
    elif kind == "hot pixels":
        out[random.integers(len(out), size=200), random.integers(40, size=200)] = far
    return out


@pytest.mark.parametrize("seed", range(28))
def test_offsets_gains_curves_borders_and_fill_leave_the_picture_its_quality(seed):
    random = np.random.default_rng(seed)
    shown = COLOUR if seed % 2 else GREY
    power, white = random.choice([1, 1.5, 2.2]), 2 ** random.uniform(12, 15.5)
    offset = random.uniform(0, 65535 - white) * (random.random() < 0.7)
    border = ["none", "margin", "wedge", "hole", "noisy margin", "hot pixels", "frame"][seed // 2 % 7]
    stored = framed(u16(offset + white * (shown / 255) ** power), border, random)

    def as_shown(values):
        return 255 * ((values[:, 48:] - offset) / white).clip(0) ** (1 / power)

    back = trip(stored, 70)
    assert rms(as_shown(stored), as_shown(back)) < 1.5 * rms(shown[:, 48:], trip(shown, 70)[:, 48:])
    if border in ("margin", "wedge", "hole"):
        is_fill = stored == stored[100, 10]
        assert (back[is_fill] == stored[is_fill]).mean() > 0.995


@pytest.mark.parametrize("picture", [COLOUR, samples.coffee()[100:268, 200:368]])
def test_a_negative_survives_being_inverted(picture):
    back = trip(negative(picture), 70).clip(1) / (np.array([0.8, 0.4, 0.22]) * 65535)
    inverted = 255 * (0.004 * (back ** (-1 / 0.55) - 1)).clip(0, 1) ** (1 / 2.2)
    assert psnr(picture, inverted) > psnr(picture, trip(picture)) - 2


@pytest.mark.parametrize("noise", [0, 3])
def test_a_bright_object_on_a_plain_background_costs_what_it_does_in_8_bits(noise):
    scene = np.random.default_rng(0).normal(1000, noise, (400, 400))
    scene[100:160, 200:260] += 240.0 * GREY[:60, :60]
    assert len(encode(u16(scene), 70)) < 2 * len(encode(np.uint8(scene / 257), 70))


@pytest.mark.parametrize(
    "options", [{}, {"quality": 20}, {"psnr": 45}, {"size": 3000}, {"max_error": 2}, {"lossless": True}]
)
@pytest.mark.parametrize("nodata", [0, 40, 255])
def test_no_data_stays_and_nothing_else_becomes_it(monkeypatch, nodata, options):
    monkeypatch.setattr(source, "TILE_SIZE", 48)
    ground = cut_to_a_wedge(np.uint8((1.5 * GREY[:120, :100] - 40).clip(0, 255)), nodata)
    back = trip(ground, nodata=nodata, **options)
    np.testing.assert_array_equal(back == nodata, ground == nodata)
    assert np.abs(back.astype(int) - ground).max() <= options.get("max_error", 255)


@pytest.mark.parametrize("nodata", [-9999, float("nan"), 0.5, 256])
def test_a_no_data_value_that_cannot_occur_marks_nothing(nodata):
    assert encode(GREY, nodata=nodata) == encode(GREY)


@pytest.mark.parametrize("stated", [False, True])
def test_padding_is_exact_and_does_not_count_towards_psnr(stated):
    padded, valid = np.pad(COLOUR[:60], ((0, 200), (0, 90), (0, 0))), np.zeros((260, SIDE + 90), bool)
    valid[:60, :SIDE] = True
    back = trip(padded, psnr=38, valid=valid if stated else None)
    assert not back[~valid].any()
    assert 38 <= psnr(padded[valid], back[valid]) < 38.5


def test_the_peak_above_8_bits_is_the_white_level_or_the_range():
    pixels = 8 * GREY.astype(np.uint16) + 1000
    for white, peak in ((4095, 4095), (None, int(np.ptp(pixels)))):
        assert 40 <= psnr(pixels, trip(pixels, psnr=40, white=white), peak) < 40.5


def test_hidden_colour_costs_nothing_but_only_under_real_alpha():
    inside = (np.hypot(*(np.indices((SIDE, SIDE)) - 84)) < 50)[..., None]
    junk = np.random.default_rng(0).integers(256, size=COLOUR.shape)
    black, noisy = (
        np.uint8(np.dstack([np.where(inside, COLOUR, hidden), 255 * inside])) for hidden in (0, junk)
    )
    assert len(encode(noisy, transparent=True)) < 1.05 * len(encode(black, transparent=True))
    assert not info(encode(noisy, transparent=True)).lossless
    assert psnr(noisy, trip(noisy)) > 25
    np.testing.assert_array_equal(trip(noisy, lossless=True, transparent=True), noisy)
    assert np.abs(trip(noisy, max_error=3, transparent=True).astype(int) - noisy).max() <= 3


@pytest.mark.parametrize(
    ("dark", "bright", "gain", "offset"),
    [(100, 3000, 1, 0), (8, 100, 1, 100), (20, 500, 16, 30000), (900, 60000, 1, 0)],
)
def test_a_measurement_is_off_by_half_its_noise_at_about_two_fifths_of_the_bytes(dark, bright, gain, offset):
    expected = dark + bright * SMOOTH**4
    counts = u16(np.random.default_rng(0).poisson(expected) * gain + offset)
    data = encode(counts, noise_error=0.5)
    error = (decode(data) - counts.astype(float)) / (gain * np.sqrt(expected))
    for part in np.array_split(error.ravel()[expected.argsort(axis=None)], 5):
        assert rms(part) <= 0.5
    assert len(data) < 0.42 * len(encode(counts, lossless=True))


@pytest.mark.parametrize(("sigma", "span"), [(0.6, 100), (1.2, 500), (2, 60000), (8, 0), (300, 20000)])
def test_even_noise_bounds_the_error_at_any_range(sigma, span):
    frame = u16(
        2000 + span * gaussian_filter(SMOOTH, 6) + np.random.default_rng(0).normal(0, sigma, SMOOTH.shape)
    )
    assert rms(frame, trip(frame, noise_error=0.5)) <= 0.5 * np.hypot(sigma, 0.29)


@pytest.mark.parametrize("part", [np.s_[::2, ::2], np.s_[200:456, 128:384]])
def test_a_lawn_is_not_taken_for_noise(part):
    """With the photo's own, the noise is about 11. The grass is up to ten times as strong, and as white."""
    frame = u16(200 + 11.76 * samples.camera()[part] + np.random.default_rng(0).normal(0, 8, (256, 256)))
    assert rms(frame, trip(frame, noise_error=0.5)) < 9


@pytest.mark.parametrize("effort", [1, 2, 3])
@pytest.mark.parametrize("axes", [None, "YX"])
def test_a_low_effort_keeps_to_the_noise_too(effort, axes):
    frame = u16(2000 + 300 * SMOOTH + np.random.default_rng(0).normal(0, 12, SMOOTH.shape))
    assert rms(frame, trip(frame, effort=effort, axes=axes, noise_error=0.5)) <= 6


def test_the_quiet_part_of_a_frame_sets_the_error():
    sigma = np.where(np.arange(SIDE) < SIDE // 2, 10, 30)
    frame = u16(2000 + 300 * SMOOTH + sigma * np.random.default_rng(0).normal(size=SMOOTH.shape))
    assert rms(((trip(frame, noise_error=0.5) - frame.astype(float)) / sigma)[:, sigma == 10]) < 0.6


@pytest.mark.parametrize("dark", [np.s_[:, ::16], np.s_[100:115, 100:115]])
def test_a_dark_feature_too_small_to_measure_keeps_to_its_own_noise(dark):
    expected = np.full((256, 256), 20000)
    expected[dark] = 100
    frame = u16(np.random.default_rng(0).poisson(expected))
    assert rms(frame[dark], trip(frame, noise_error=0.5)[dark]) <= 0.5 * np.sqrt(100)


@pytest.mark.parametrize("sky", [3, 6])
def test_sources_of_two_photons_keep_their_flux(sky):
    is_source = np.logical_and(*(np.mgrid[:1024, :1024] % 8 < 3))
    frame = u16(np.random.default_rng(0).poisson(sky + 2 * is_source))
    before, after = (
        one[is_source].mean() - one[~is_source].mean() for one in (frame, trip(frame, noise_error=0.5))
    )
    assert after == pytest.approx(before, rel=0.02)


def test_saturation_is_exact_beside_a_bad_pixel():
    frame = u16(np.random.default_rng(0).poisson(200 + 2000 * SMOOTH).clip(0, 4095))
    frame[::9, ::7], frame[3, 3] = 4095, 65535
    np.testing.assert_array_equal(trip(frame, noise_error=0.5) == 4095, frame == 4095)


def test_stars_are_not_taken_for_noise():
    random, sky = np.random.default_rng(0), np.zeros((256, 256))
    sky[random.integers(256, size=200), random.integers(256, size=200)] = 2000 * random.pareto(0.8, 200)
    expected = (30 + gaussian_filter(sky, 1)).clip(0, 60000)
    frame = u16(random.poisson(expected) + 500)
    error = (trip(frame, noise_error=0.5) - frame.astype(float)) / np.sqrt(expected)
    assert max(rms(error[expected > 300]), rms(error)) < 0.52


@pytest.mark.parametrize("shape", [(SIDE, SIDE), (101, 75)])
def test_a_mosaic_is_coded_as_its_planes(shape):
    raw = mosaic(photo(*shape))
    data = encode(raw, 60)
    assert File(data).header.is_mosaic
    back = decode(data)
    for site in SITES:
        assert np.abs(gaussian_filter(back[site] - raw[site].astype(float), 3)).max() < 25
    np.testing.assert_array_equal(decode(data, region=(7, 9, 30, 41)), back[9:50, 7:37])


def label_images():
    random = np.random.default_rng(0)
    field = gaussian_filter(random.normal(size=(200, 200)), 5)
    classes = np.digitize(field, np.quantile(field, [0.2, 0.4, 0.6, 0.8]))
    seeds = random.integers(200, size=(600, 2, 1, 1))
    cells = np.hypot(*(np.indices((200, 200)) - seeds).swapaxes(0, 1)).argmin(0)
    speck = np.zeros((900, 700), np.uint8)
    speck[500:504, 301:305] = 1
    return {
        "classes": classes.astype(np.uint8),
        "classified pixels": np.digitize(GREY, [60, 90, 120, 150, 180]).astype(np.uint8),
        "instances": cells.astype(np.uint16),
        "instances in 8 bits": (cells % 256).astype(np.uint8),
        "coloured": random.integers(256, size=(600, 3), dtype=np.uint8)[cells],
        "speck": speck,
        "points": (points := random.integers(5000, size=(96, 96), dtype=np.uint16))
        * (random.random((96, 96)) < 0.01),
        "small cells": grey_dilation(points * (random.random((96, 96)) < 0.05), size=5),
    }


@pytest.mark.parametrize("name", label_images())
def test_labels_are_exact(name):
    labels = label_images()[name]
    np.testing.assert_array_equal(trip(labels), labels)
    np.testing.assert_array_equal(trip(labels, noise_error=0.5), labels)


@pytest.mark.parametrize("name", ["camera", "coffee", "chelsea", "text", "brick", "moon"])
def test_ordinary_pictures_are_taken_for_nothing_else(name):
    pixels = getattr(samples, name)()
    assert find_fill(pixels) is None and not is_mosaic(np.atleast_3d(pixels)[..., 0])
    assert not is_labels(np.atleast_3d(pixels)[..., 0])


def test_the_paper_of_a_page_is_not_fill():
    assert find_fill(np.pad(lettered(300, 400), 30, constant_values=250)) is None


def test_smooth_filling_keeps_the_picture_and_continues_it():
    ramp, mask = np.add.outer(np.arange(60.0), np.arange(70.0)), np.zeros((60, 70), bool)
    mask[20:35, 25:41] = True
    filled = fill_smoothly(np.where(mask, np.nan, ramp), mask)
    np.testing.assert_array_equal(filled[~mask], ramp[~mask])
    assert np.abs(filled - ramp).max() < 5


@pytest.mark.parametrize(
    "options",
    [{"quality": 70}, {"quality": 20}, {"quality": 100}, {"max_error": 3}, {"quality": 70, "effort": 9}],
)
def test_the_errors_that_the_encoder_states_are_those_of_the_file(monkeypatch, options):
    monkeypatch.setattr(source, "TILE_SIZE", 48)
    for pixels in (COLOUR[:70, :100], mosaic(COLOUR[:70, :100])):
        data, encoded = encode_measured(pixels, **options)
        back, peak = decode(data), 255 if pixels.ndim == 3 else int(np.ptp(pixels))
        assert data == encode(pixels, **options)
        assert encoded.psnr == pytest.approx(psnr(pixels, back, peak))
        assert encoded.worst_error == np.abs(back.astype(int) - pixels).max()
