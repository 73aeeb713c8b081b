import gc
import io
import itertools
import weakref

import numpy as np
import pytest
from codec_samples import astronaut, lettered, photo, psnr
from PIL import Image

import patchcodec
from patchcodec import PatchcodecError, decode, encode, info
from patchcodec.encoder import source
from patchcodec.format.decoder import tiles as decoder
from patchcodec.format.decoder.tiles import patch_map


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(source, "TILE_SIZE", 48)


def sensor(pixels, gain=16, offset=0):
    """As from a 12-bit camera, with photon noise."""
    return (np.random.default_rng(0).poisson(pixels * float(gain)) + offset).astype(np.uint16)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [None, 1, 2, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (1, 1025), (1025, 1), (2, 3), (25, 47), (13, 769)])
def test_shape_and_dtype_come_back_and_alpha_is_exact(size, channels, dtype):
    colour = photo(*size) if dtype == np.uint8 else sensor(photo(*size), 200)
    alpha = np.random.default_rng(1).integers(np.iinfo(dtype).max + 1, size=size).astype(dtype)
    pixels = np.dstack([colour, alpha])[
        ..., {None: 0, 1: [0], 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[channels]
    ]
    decoded = decode(encode(pixels, 85))
    assert (decoded.shape, decoded.dtype) == (pixels.shape, pixels.dtype)
    assert psnr(pixels, decoded, np.iinfo(dtype).max) > 36
    if channels in (2, 4):
        np.testing.assert_array_equal(decoded[..., -1], alpha)
    exact = encode(pixels, lossless=True)
    np.testing.assert_array_equal(decode(exact), pixels, strict=True)
    assert info(exact).lossless


def test_how_an_array_lies_in_memory_does_not_matter():
    pixels = sensor(photo(40, 50))
    frozen = np.frombuffer(pixels.tobytes(), np.uint16).reshape(pixels.shape)
    for form in (np.asfortranarray(pixels), pixels.astype(">u2"), pixels[::-1].copy()[::-1], frozen):
        assert encode(form) == encode(pixels)


@pytest.mark.parametrize("tune", ["visual", "psnr"])
def test_higher_quality_is_larger_and_closer(tune):
    pixels = photo(200, 200)
    files = [encode(pixels, quality, tune=tune) for quality in range(0, 101, 5)]
    assert np.diff([len(data) for data in files]).min() > 0
    assert np.diff([psnr(pixels, decode(data)) for data in files]).min() > 0.4


def test_more_effort_gives_fewer_bytes_at_one_psnr():
    sizes = [len(encode(photo(240, 240), psnr=35, effort=effort, tune="psnr")) for effort in (1, 3, 5, 7, 9)]
    assert sizes == sorted(set(sizes), reverse=True)


@pytest.mark.parametrize(
    ("options", "size", "decibels"),
    [({}, 17530, 37.66), ({"effort": 1}, 18922, 37.07), ({"tune": "psnr"}, 29409, 41.16)],
)
def test_compression_does_not_slip(options, size, decibels):
    """Against what the encoder has reached before. Here a dB costs about 23% more bytes."""
    pixels = astronaut()[:384]
    data = encode(pixels, **options)
    assert len(data) * 1.23 ** (decibels - psnr(pixels, decode(data))) < 1.015 * size


def test_more_tiles_than_are_decoded_at_once(small_tiles, monkeypatch):
    pixels = photo(400, 420)
    data = encode(pixels, 20, effort=1, filter=1)
    assert info(data).tiles == 81 > decoder._BATCH_TILES
    decoded = decode(data)
    monkeypatch.setattr(decoder, "_BATCH_TILES", 81)
    np.testing.assert_array_equal(decoded, decode(data))
    assert psnr(pixels, decoded) > 27


def test_a_picture_is_freed_as_soon_as_it_is_encoded():
    pixels = sensor(photo(60, 60))
    alive = weakref.ref(pixels)
    gc.disable()
    try:
        encode(pixels)
        del pixels
        assert alive() is None
    finally:
        gc.enable()


def test_grey_is_coded_as_well_as_the_same_picture_in_colour():
    grey = photo(200, 200)[..., 1]
    as_colour = decode(encode(np.dstack([grey] * 3), tune="psnr"))[..., 1]
    assert psnr(grey, decode(encode(grey, tune="psnr"))) == pytest.approx(psnr(grey, as_colour), abs=0.3)


def test_threads_change_nothing(small_tiles):
    pixels = photo(150, 170)
    data = encode(pixels, threads=1)
    assert data == encode(pixels, threads=4)
    np.testing.assert_array_equal(decode(data, threads=1), decode(data, threads=4))


@pytest.mark.parametrize("options", [{"quality": 30}, {"quality": 30, "effort": 9}, {"max_error": 4}])
def test_a_region_is_that_crop_of_the_whole(small_tiles, options):
    pixels, random = photo(130, 150).copy(), np.random.default_rng(0)
    pixels[48:96, 48:96] = np.eye(48, dtype=np.uint8)[..., None] * np.uint8(
        [250, 0, 90]
    )  # an exact tile among the others
    data = encode(pixels, **options)
    whole = decode(data)
    assert info(data).exact_tiles == 1 or "max_error" in options
    for _ in range(20):
        (top, bottom), (left, right) = (np.sort(random.choice(n + 1, 2, replace=False)) for n in (130, 150))
        part = decode(data, region=(left, top, right - left, bottom - top))
        np.testing.assert_array_equal(part, whole[top:bottom, left:right])


def test_a_region_reads_only_the_tiles_it_needs(small_tiles):
    data = bytearray(encode(photo(150, 150)))
    expected = decode(data)[:20, :20]
    data[-6] ^= 1
    np.testing.assert_array_equal(decode(data, region=(0, 0, 20, 20)), expected)
    with pytest.raises(PatchcodecError, match="checksum"):
        decode(data)


@pytest.mark.parametrize("bound", [0, 1, 2, 7, 300, 10**6])
def test_no_sample_is_further_off_than_the_bound(small_tiles, bound):
    noise = np.random.default_rng(0).integers(0, 65536, (50, 60, 3)).astype(np.uint16)
    harsh = (noise > 30000).astype(np.uint8) * 255
    for pixels in (photo(70, 60), sensor(photo(50, 70))[..., 0], noise, harsh, lettered(60, 60)):
        data = encode(pixels, max_error=bound)
        assert np.abs(decode(data).astype(int) - pixels).max() <= info(data).max_error <= bound


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.8, 0.97, 1.1])
@pytest.mark.parametrize("deep", [False, True])
def test_size_is_a_ceiling_that_gets_filled(share, deep):
    pixels = sensor(photo(160, 160), 100) if deep else photo(160, 160)
    metadata = {"note": bytes(range(100))}
    size = int(share * len(encode(pixels, lossless=True))) + 200
    data = encode(pixels, size=size, metadata=metadata)
    assert len(data) <= size
    assert len(data) >= 0.97 * size or np.array_equal(decode(data), pixels)


def test_an_impossible_size_names_the_least():
    with pytest.raises(PatchcodecError, match=r"least it takes is \d+"):
        encode(photo(99, 99), size=20)


@pytest.mark.parametrize(("deep", "floor"), [(False, 22), (False, 41.5), (False, 51), (True, 36), (True, 61)])
def test_psnr_is_a_floor_that_is_not_overshot(deep, floor):
    pixels = sensor(photo(120, 120)) if deep else photo(120, 120)
    assert (
        floor
        <= psnr(pixels, decode(encode(pixels, psnr=floor)), np.ptp(pixels).item() if deep else 255)
        < floor + 0.5
    )


@pytest.mark.parametrize(
    ("gain", "offset", "hot"), [(16, 0, False), (16, 32768, False), (16, 0, True), (1, 0, True)]
)
def test_sixteen_bits_are_coded_within_the_range_that_they_use(gain, offset, hot):
    pixels = sensor(photo(150, 150)[..., 1], gain, offset)
    if hot:
        pixels[70, 70] = 65535
    data = encode(pixels, noise_error=0.5)
    decoded = decode(data)
    assert psnr(pixels, decoded, 255 * gain) > 33
    assert abs(int(decoded[70, 70]) - int(pixels[70, 70])) < np.sqrt(65535 * gain) / 2
    assert not info(data).lossless


def test_a_burnt_out_spot_or_a_strong_channel_does_not_wipe_out_the_rest():
    faint = 2 * photo(150, 150)[..., 1].astype(np.uint16) + 100
    spotted = faint.copy()
    spotted[:12, :12] = 65535
    decoded = decode(encode(spotted))
    assert psnr(faint[30:], decoded[30:], 510) > 30 and decoded[:12, :12].min() > 65000
    decoded = decode(encode(np.dstack([100 * faint[::-1], faint, 0 * faint])))
    assert psnr(faint, decoded[..., 1], 510) > 28 and decoded[..., 2].max() <= 1


@pytest.mark.parametrize("size", [2200, 4000, 9000])
def test_the_textbook_codec_fills_a_size_too(size):
    assert 0.97 * size <= len(encode(sensor(photo(96, 96), 200), components=6, size=size)) <= size


def test_a_drawing_is_stored_exactly_where_that_is_smaller():
    y, x = np.indices((64, 64))
    drawing = np.array([[255, 255, 255], [200, 0, 0], [0, 0, 90]], np.uint8)[
        ((x - 30) ** 2 + (y - 20) ** 2) // 90 % 3
    ]
    data = encode(drawing)
    assert info(data).lossless
    np.testing.assert_array_equal(decode(data), drawing)


@pytest.mark.parametrize("quality", [70, 100])
def test_patterns_are_no_larger_than_their_png(quality):
    random, (y, x) = np.random.default_rng(0), np.indices((800, 900))
    stripes = np.tile(random.integers(0, 256, (1, 900, 3), np.uint8), (800, 1, 1))
    for pixels in (stripes, np.tile(lettered(36, 300), (22, 3)), np.uint8((x // 7 + y // 7) % 2 * 255)):
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", optimize=True)
        assert len(encode(pixels, quality)) <= png.tell()


def test_repeated_text_is_copied():
    page = lettered(300, 400)
    # The same ink, but with too much noise for any square to repeat.
    unrepeatable = page + np.random.default_rng(0).integers(0, 2, page.shape, np.uint8)
    data = encode(page, 30)
    assert not info(data).lossless
    assert len(data) < 0.5 * len(encode(unrepeatable, 30))
    assert psnr(page, decode(data)) > psnr(unrepeatable, decode(encode(unrepeatable, 30))) - 1


@pytest.mark.parametrize("components", [1, 3, 6, 16, 60])
def test_the_textbook_codec_matches_the_exact_projection(components):
    pixels = astronaut()[:360, :360]
    patches = pixels.reshape(30, 12, 30, 12, 3).transpose(4, 0, 2, 1, 3).reshape(3, -1, 144).astype(float)
    mean = patches.mean(1, keepdims=True)
    basis = np.linalg.svd((patches - mean).reshape(-1, 144), full_matrices=False)[2][:components]
    exact = psnr(patches, np.clip((patches - mean) @ basis.T @ basis + mean, 0, 255))
    data = encode(pixels, 100, components=components)
    reached = psnr(pixels, decode(data))
    assert reached == pytest.approx(exact, abs=0.3) or 38 < reached < exact
    coded = patch_map(data)
    assert (set(coded["size"]), coded["k"].max(), info(data).components) == ({12}, components, components)


@pytest.mark.parametrize("pixels", [photo(1, 1), photo(12, 24), np.full((30, 30), 7, np.uint8)])
def test_the_textbook_codec_uses_the_components_that_there_are(pixels):
    assert psnr(pixels, decode(encode(pixels, 100, components=60))) > 40


def test_the_patch_map_covers_each_plane_once_and_accounts_for_the_bytes():
    data = encode(photo(240, 240), tune="psnr")
    coded, cover = patch_map(data), np.zeros((3, 240, 240), int)
    for plane, y, x, size, _, _ in coded.tolist():
        cover[plane, y : y + size, x : x + size] += 1
    assert (cover == 1).all()
    assert 0.95 * len(data) < coded["bits"].sum() / 8 < len(data)


def test_metadata_comes_back():
    metadata = {"exif": bytes(range(256)) * 9, "näme": b""}
    assert info(encode(photo(9, 9), metadata=metadata)).metadata == metadata


def test_every_cut_and_every_changed_byte_is_refused(small_tiles):
    data = encode(np.dstack([photo(20, 60), lettered(20, 60)]), metadata={"a": b"b"})
    changed = (data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in range(len(data)))
    for damaged in itertools.chain((data[:at] for at in range(len(data))), changed, [data + b"\0"]):
        for read in (decode, info):
            with pytest.raises(PatchcodecError):
                read(damaged)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"\x89PNG" + data[4:], "not a patchcodec file"),
        (lambda data: data[:4] + b"\2" + data[5:], "version 2"),
        (lambda data: data[:-9], "cut short"),
        (lambda data: data[:-9] + bytes(9), "checksum"),
        (lambda data: "photo.pca", "not str"),
    ],
)
def test_a_bad_file_names_its_cause(spoil, cause):
    with pytest.raises(PatchcodecError, match=cause):
        decode(spoil(encode(photo(40, 40))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pixels": np.zeros((8, 8), np.complex64)}, "complex64"),
        ({"filter": 4}, "filter"),
        ({"nodata": "none"}, "nodata"),
        ({"valid": np.ones((8, 7), bool)}, "valid"),
        ({"pixels": np.zeros((8, 8, 5), np.uint8)}, "shape"),
        ({"pixels": np.zeros((0, 8), np.uint8)}, "shape"),
        ({"pixels": [[1], [2, 3]]}, "rectangular"),
        ({"pixels": np.broadcast_to(np.uint8(0), (2**15, 2**14))}, "limit"),
        ({"quality": 101}, "quality"),
        ({"quality": float("nan")}, "quality"),
        ({"quality": 5, "size": 900}, "only one"),
        ({"lossless": True, "psnr": 30}, "only one"),
        ({"effort": 0}, "effort"),
        ({"tune": "ssim"}, "tune"),
        ({"components": 145}, "components"),
        ({"max_error": -1}, "max_error"),
        ({"model": "my.pcamodel"}, "Model"),
        ({"threads": 0}, "threads"),
        ({"metadata": {"a": "b"}}, "metadata"),
    ],
)
def test_a_wrong_argument_is_named(options, cause):
    with pytest.raises(PatchcodecError, match=cause):
        encode(**{"pixels": photo(8, 8)} | options)


@pytest.mark.parametrize(
    "region", [(0, 0, 0, 1), (-1, 0, 2, 2), (5, 5, 4, 1), (0, 0, 1), (0, 0, 1.5, 1), "all"]
)
def test_a_wrong_region_is_named(region):
    with pytest.raises(PatchcodecError, match="region"):
        decode(encode(photo(8, 8)), region=region)


def test_encoding_with_denoise_spends_no_bits_on_noise():
    clean = photo(128, 128)
    noisy = np.clip(clean + np.random.default_rng(0).normal(0, 15, clean.shape), 0, 255).astype(np.uint8)
    plain, cleaned = encode(noisy, 80), encode(noisy, 80, denoise=True)
    assert len(cleaned) < len(plain) / 2
    assert (
        min(psnr(clean, decode(cleaned)), psnr(clean, decode(plain, denoise=True)))
        > psnr(clean, decode(plain)) + 3
    )


def test_the_pixel_limit_is_checked_before_decoding():
    with pytest.raises(PatchcodecError, match="max-pixels"):
        patchcodec.decode(encode(photo(8, 8)), max_pixels=63)
