"""Stacks, and pictures of signed or float samples, through `encode` and `decode`."""

import zlib

import numpy as np
import pytest
import reference_stack
from codec_samples import lettered, photo, psnr
from sample_files import collection_model
from stack_samples import cube, measured, noise, rms, scenes, small_blocks

import patchcodec
from patchcodec import PatchcodecError
from patchcodec.errors import MissingModelError
from patchcodec.format import stack as container
from patchcodec.format.block import unpack_block
from patchcodec.format.series import SAMPLE_TYPES


def trip(pixels, **options):
    decoded = patchcodec.decode(patchcodec.encode(pixels, **options))
    assert (decoded.shape, decoded.dtype.name) == (pixels.shape, pixels.dtype.name)
    return decoded


def worst(a, b):
    return np.abs(a.astype(float) - b).max()


@pytest.mark.parametrize("dtype", SAMPLE_TYPES)
def test_lossless_is_bit_for_bit(dtype):
    patterns = np.frombuffer(np.random.default_rng(0).bytes(3 * 9 * 14 * SAMPLE_TYPES[dtype]), np.uint8)
    wild = (patterns & 1 if dtype == "bool" else patterns).view(dtype).reshape(3, 9, 14)
    tame = (measured(cube(8, 24, 24), 100, 1, float) - 200 - 20 * (dtype[0] != "u")).clip(-99).astype(dtype)
    for pixels in (wild, tame, -tame if dtype[0] == "f" else tame[:1, :1, :1]):
        data = patchcodec.encode(pixels, axes="ZYX", lossless=True)
        assert patchcodec.decode(data).tobytes() == pixels.tobytes()
        assert patchcodec.info(data).lossless


@pytest.mark.parametrize(
    ("dtype", "gain", "offset", "bound"),
    [
        ("u1", 200, 0, 2),
        ("i2", 4000, -2000, 7.5),
        ("u4", 2**31, 2**30, 10**5),
        ("i4", 2**31, -(2**30), 1),
        ("i8", 1000, 2**60, 3),
        ("f2", 1, 0, 0.001),
        ("f4", 1, -0.5, 0.003),
        ("f4", 100, 1e6, 0.04),
        ("f4", 1e-30, 0, 1e-33),
        ("f4", 1, 0, 1e-12),
        (">f8", 1e200, 0, 1e197),
        ("f8", 1, 0, 1e-9),
        ("f8", 1, 0, 50),
    ],
)
def test_max_error_holds_for_every_sample(dtype, gain, offset, bound):
    pixels = (np.abs(cube(8, 30, 30) + noise(0.002, (8, 30, 30))) * gain).astype(dtype)
    pixels += np.array(offset, dtype)
    for part, axes in ((pixels, "CYX"), (pixels[0], None)):
        decoded = trip(part, axes=axes, max_error=bound)
        assert (np.maximum(decoded, part) - np.minimum(decoded, part)).max() <= bound


@pytest.mark.parametrize(
    "target", [{"noise_error": 0.5}, {"quality": 60}, {"psnr": 45}, {"max_error": 0.01}, {"size": 2500}]
)
def test_what_is_not_picture_stays_and_costs_the_rest_nothing(target):
    plain = (cube(6) + noise(0.005, (6, 48, 48))).astype(np.float32)
    pixels = plain.copy()
    pixels[:, :9, :20], pixels[1, 20, 20:23], pixels[2, 40:] = -9999, (np.nan, np.inf, -np.inf), np.nan
    pixels[3, 30, 30], pixels[4] = 1e20, 0.1
    decoded, is_picture = trip(pixels, axes="TYX", nodata=-9999, **target), pixels == plain
    assert decoded[~is_picture].tobytes() == pixels[~is_picture].tobytes()
    assert rms(decoded[is_picture], plain[is_picture]) < 2 * rms(trip(plain, axes="TYX", **target), plain)


def test_nothing_else_becomes_no_data():
    pixels = measured(cube(6), 60, 3, np.int16) - 225
    assert np.array_equal(trip(pixels, axes="TYX", nodata=0, psnr=25) == 0, pixels == 0)


def test_a_float_pictures_alpha_is_exact():
    pixels = np.moveaxis(scenes(4, 30, 30), 0, 2).astype(np.float32)
    decoded = trip(pixels, psnr=30)
    assert np.array_equal(decoded[..., 3], pixels[..., 3])
    assert worst(trip(pixels, axes="YXC", psnr=30)[..., 3], pixels[..., 3]) > 0


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_the_error_is_under_half_the_noise_at_every_level(dtype):
    light = 5 + 20000 * np.repeat(np.outer(*np.sin(np.linspace([0, 1], [3, 6], 96).T))[None] ** 6, 8, 0)
    light = np.stack([light, light[:, ::-1] / 50 + 20], 1)
    pixels = np.random.default_rng(0).poisson(light).astype(dtype)
    data = patchcodec.encode(pixels, axes="TCYX", noise_error=0.5)
    errors = (patchcodec.decode(data) - pixels.astype(float)) / np.sqrt(light)
    for channel in range(2):
        order = np.argsort(light[:, channel], axis=None)
        assert max(rms(part, 0) for part in np.array_split(errors[:, channel].ravel()[order], 8)) < 0.5
    assert len(data) < 0.4 * len(patchcodec.encode(pixels, axes="TCYX", lossless=True))


def test_texture_that_planes_share_does_not_pass_for_noise():
    clean = cube(16) + 0.2 * np.linspace(1, 2, 16)[:, None, None] * noise(1, (48, 48), 1)
    pixels = measured(clean + 2, sigma=5)
    assert rms(trip(pixels, axes="CYX", noise_error=0.5), pixels) < 2.5


def test_each_band_keeps_to_its_own_noise():
    sigmas = np.geomspace(2, 40, 16)[:, None, None]
    pixels = np.rint(500 + 4000 * cube(16, 64, 64) + sigmas * noise(1, (16, 64, 64))).astype(np.uint16)
    errors = ((trip(pixels, axes="CYX", noise_error=0.5) - pixels.astype(float)) / sigmas).std((1, 2))
    assert 0.15 < errors.min() < errors.max() < 0.5


def test_labels_are_exact_also_beside_measurements():
    labels = (scenes(3, 12, 12) * 3000).astype(np.int32).repeat(5, 1).repeat(5, 2)
    pixels = np.stack([labels, measured(cube(3, 60, 60), dtype=np.int32)], 1)
    decoded = trip(pixels, axes="ZCYX", noise_error=0.5)
    assert np.array_equal(decoded[:, 0], labels)
    assert 0 < rms(decoded[:, 1], pixels[:, 1]) < 5


def test_rotating_pays_and_the_psnr_is_met():
    pixels = measured(cube(40), sigma=3)
    peak = int(np.ptp(pixels))
    data = patchcodec.encode(pixels, axes="CYX", psnr=46)
    assert 46 <= psnr(patchcodec.decode(data), pixels, peak) < 46.1
    alone = sum(len(patchcodec.encode(plane, psnr=46, white=peak, tune="psnr")) for plane in pixels[::10])
    assert len(data) < 10 * alone / 5


@pytest.mark.parametrize("target", [{"quality": 50}, {"max_error": 2}, {"lossless": True}])
def test_unrelated_pages_cost_what_they_cost_alone(target):
    pages = np.stack([lettered(128, 128), *(scenes(3, 128, 128) * 255).astype(np.uint8)])
    alone = sum(len(patchcodec.encode(page, **target)) for page in pages)
    assert len(patchcodec.encode(pages, axes="IYX", **target)) <= 1.01 * alone


def test_a_sharp_picture_that_moves_is_not_rotated_to_its_cost():
    frames = np.stack([photo(160, 190)[:, shift : shift + 160, 1] for shift in range(0, 12, 3)])
    target = {"psnr": 38, "tune": "psnr", "white": 255}
    alone = sum(len(patchcodec.encode(frame, **target)) for frame in frames)
    assert len(patchcodec.encode(frames, axes="TYX", **target)) <= 1.02 * alone


def test_a_size_is_filled_or_refused():
    pixels = measured(cube(8))
    assert 2900 < len(patchcodec.encode(pixels, axes="CYX", size=3000)) <= 3000
    assert np.array_equal(trip(pixels, axes="CYX", size=10**6), pixels)
    with pytest.raises(PatchcodecError, match="does not fit"):
        patchcodec.encode(pixels, axes="CYX", size=20)


@pytest.mark.parametrize("target", [{"psnr": 37}, {"quality": 50, "effort": 1}])
@pytest.mark.parametrize("is_moving", [False, True])
def test_a_brief_small_event_is_neither_lost_nor_ghosted(is_moving, target):
    still = measured(np.repeat(scenes(1, 48, 64), 48, 0), 1000, 10)
    spots = np.zeros(still.shape, bool)
    for frame in range(48) if is_moving else [20]:
        spots[frame, 22:25, frame + 8 : frame + 11] = True
    pixels = still + np.uint16(120) * spots
    kept = trip(pixels, axes="TYX", **target).astype(float) - still.mean(0)
    assert kept[spots].mean() > 90
    for frame, there in enumerate(spots):
        if (elsewhere := spots.any(0) & ~there).any():
            assert abs(kept[frame][elsewhere].mean()) < 12


@pytest.mark.parametrize("axes", ["TCYX", "TYXC", "YXCT", "XTYS"])
def test_planes_and_regions_are_those_of_the_whole(axes):
    order = [{"Y": 2, "X": 3, "T": 0}.get(letter, 1) for letter in axes]
    pixels = measured(cube(9, 30, 50)).reshape(3, 3, 30, 50).transpose(order)
    with small_blocks():
        data = patchcodec.encode(pixels, axes=axes, psnr=45, threads=1)
        assert data == patchcodec.encode(pixels, axes=axes, psnr=45, threads=3)
    whole, info = patchcodec.decode(data), patchcodec.info(data)
    assert (info.shape, info.axes, info.dtype, info.width) == (pixels.shape, axes, "uint16", 50)
    assert psnr(whole, pixels, np.ptp(pixels).item()) >= 45
    for index in [(), (1,), (2, -1)]:
        places = iter(index)
        part = [
            {"Y": np.s_[20:29], "X": np.s_[10:49]}.get(letter) or next(places, np.s_[:]) for letter in axes
        ]
        assert np.array_equal(
            patchcodec.decode(data, index=index, region=(10, 20, 39, 9)), whole[tuple(part)]
        )
    small = patchcodec.decode(data, fit=25)
    assert [small.shape[axes.index(letter)] for letter in "YX"] == [15, 25]
    assert small.mean() == pytest.approx(whole.mean(), rel=0.001)


def test_damage_costs_only_the_damaged_block():
    with small_blocks():
        data = patchcodec.encode(cube(8).astype(np.float32), axes="TYX", psnr=40)
    whole = patchcodec.decode(data)
    for damaged in (data[:-9] + bytes(9), data[:-9]):
        for read in (patchcodec.decode, patchcodec.info):
            with pytest.raises(PatchcodecError, match=r"checksum|cut short"):
                read(damaged)
        assert np.array_equal(patchcodec.decode(damaged, index=(3,)), whole[3])
        assert np.array_equal(patchcodec.decode(damaged, region=(0, 0, 48, 24)), whole[:, :24])
        assert patchcodec.info(damaged, salvage=True).gaps == ((24, 24, 24, 24, 0, 4, 4),)
        expected = whole.copy()
        expected[4:, 24:, 24:] = np.nan
        np.testing.assert_array_equal(patchcodec.decode(damaged, salvage=True), expected)


def test_a_stack_names_or_carries_its_model():
    model, pixels = collection_model(), measured(cube(4, 24, 24))
    named, carried = (
        patchcodec.encode(pixels, 50, axes="ZYX", model=model, embed_model=e) for e in (False, True)
    )
    with pytest.raises(MissingModelError):
        patchcodec.decode(named)
    assert patchcodec.info(named).model == model.id
    assert np.array_equal(patchcodec.decode(named, model=model), patchcodec.decode(carried))


@pytest.mark.parametrize("seed", range(24))
def test_any_small_stack_decodes_as_the_format_says(seed):
    random = np.random.default_rng(seed)
    dtype, shape = np.dtype(random.choice(list(SAMPLE_TYPES))), random.choice([1, 2, 5, 9, 17], 3)
    pixels = (cube(*shape) * 100 + noise(random.choice([0, 2]), shape)).clip(0).astype(dtype)
    target = [
        {"noise_error": 0.5},
        {"quality": 30},
        {"psnr": 35},
        {"psnr": 170},
        {"max_error": 1.5},
        {"quality": 100},
    ][seed % 6]
    data = patchcodec.encode(pixels, axes="ZYX", **target)
    decoded = patchcodec.decode(data)
    assert reference_stack.decode(data)[0][1].tobytes() == decoded.tobytes()
    assert rms(decoded, pixels) <= np.ptp(pixels.astype(float)) * 10 ** (-target.get("psnr", 0) / 20)


def test_refusals():
    pixels = photo(8, 8)
    for axes, cause in (("YX", "do not fit"), ("yxc", "capital"), ("ZZX", "one Y"), (3, "capital")):
        with pytest.raises(PatchcodecError, match=cause):
            patchcodec.encode(pixels, axes=axes)
    for array, cause in ((pixels.astype(complex), "complex"), (pixels[:0], "no samples")):
        with pytest.raises(PatchcodecError, match=cause):
            patchcodec.encode(array, axes="YXC")
    data = patchcodec.encode(pixels, axes="YXC", lossless=True)
    for options in ({"index": (3,)}, {"index": (0, 0)}, {"index": (0.5,)}, {"series": 1}):
        with pytest.raises(PatchcodecError, match=next(iter(options))):
            patchcodec.decode(data, **options)


def test_a_huge_claim_is_refused_before_anything_is_allocated():
    series = container.Series((2**13, 1024, 1024), "TYX", "float64", 32, 1024)
    with pytest.raises(PatchcodecError, match="limit"):
        patchcodec.decode(container.head_bytes(container.Header((series,)), [0] * series.groups))


def test_fill_is_exact_beside_nan():
    pixels = measured(cube(4, 64, 64), 2000, 10, "f4")
    wedge = np.add.outer(np.arange(64), np.arange(64)) < 35
    pixels[:, wedge], pixels[:, 50, 50] = 0, np.nan
    for result in (trip(pixels, axes="ZYX", quality=70), patchcodec.denoise(pixels, axes="ZYX")):
        assert not result[:, wedge].any()


def test_a_marker_in_whole_numbers_need_not_be_stated():
    pixels = measured(cube(4, 48, 48), 200, 2, "i2")
    missing = noise(1, pixels.shape) > 2
    pixels[missing] = -32768
    decoded = trip(pixels, axes="ZYX", quality=70)
    assert (decoded[missing] == -32768).all()
    assert rms(decoded, pixels) < 4


@pytest.mark.parametrize("hole", [np.nan, -9999])
def test_labels_with_holes_are_exact_and_are_not_denoised(hole):
    labels = np.random.default_rng(0).integers(1, 900, (3, 12, 12)).repeat(5, 1).repeat(5, 2).astype("f4")
    labels[:, :20, :25] = hole
    pixels = np.stack([measured(cube(3, 60, 60), 2000, 10, "f4"), labels], axis=1)
    for result in (trip(pixels, axes="TCYX", noise_error=0.5), patchcodec.denoise(pixels, axes="TCYX")):
        np.testing.assert_array_equal(result[:, 1], labels)
        assert rms(result[:, 0], pixels[:, 0]) > 1


def test_a_few_photons_cost_no_more_as_floats():
    counts = np.random.default_rng(0).poisson(0.4, (3, 48, 48)) * (cube(3, 48, 48) * 4 + 1).astype(int)
    counts[:, :8, :8] += np.arange(64).reshape(8, 8)
    pixels = counts.astype("f4")
    assert len(patchcodec.encode(pixels, axes="TYX", noise_error=0.5)) <= len(
        patchcodec.encode(pixels, axes="TYX", lossless=True)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", [{"noise_error": 0.5}, {"psnr": 45}, {"quality": 70}])
@pytest.mark.parametrize("unit", [5e-324, 1e305])
def test_the_least_and_greatest_floats_are_coded(unit, target):
    counts = np.rint(measured(cube(3, 32, 32), 1000, 20, float))
    assert rms(trip(counts * unit, axes="ZYX", **target) / unit, counts) < 15


def test_a_repeated_frame_is_stored_once():
    pixels = np.random.default_rng(0).integers(0, 256, (24, 16, 16), np.uint8)
    pixels[20] = pixels[3]
    data = patchcodec.encode(pixels, axes="TYX", lossless=True)
    np.testing.assert_array_equal(reference_stack.decode(data)[0][1], pixels)
    np.testing.assert_array_equal(patchcodec.decode(data, index=20), pixels[3])
    assert len(unpack_block(container.File(data).block(0, 0, 0), 24, 16 * 16).layers) == 23


@pytest.mark.parametrize(
    "scaled",
    [
        lambda counts: (counts * 1e-4).astype(np.float32),
        lambda counts: counts.astype(np.float32) * np.float32(2.75e-5) - np.float32(0.2),
        lambda counts: np.where(counts < 850, np.nan, counts / 4095).astype(np.float32),
        lambda counts: counts * 1e-4,
        lambda counts: np.log(counts).astype(np.float32),
    ],
)
def test_floats_with_few_values_are_exact_and_beat_deflate(scaled):
    values = scaled(np.random.default_rng(0).poisson(800 + 400 * cube(1, 400, 400)[0]))
    data = patchcodec.encode(values)
    assert patchcodec.decode(data).tobytes() == values.tobytes()
    assert len(data) < len(zlib.compress(values.tobytes()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "target", [{}, {"quality": 50}, {"psnr": 40}, {"noise_error": 0.5}, {"max_error": 1}]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_floats_raise_no_warning(dtype, target):
    values = np.finfo(dtype).max * np.random.default_rng(0).choice([-1, 1, 0.5, 0], (40, 40)).astype(dtype)
    assert np.isfinite(trip(values, **target)).all()
