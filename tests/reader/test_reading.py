"""Reading a file smaller, and reading what is left of a damaged one."""

import numpy as np
import pytest
from codec_samples import photo, psnr
from PIL import Image

from patchcodec import PatchcodecError, decode, encode, info
from patchcodec.encoder import source
from patchcodec.format.decoder import tiles as decoder


def by_pillow(pixels, like):
    return np.asarray(Image.fromarray(pixels).resize(like.shape[1::-1], Image.Resampling.BOX))


@pytest.fixture(scope="module")
def large():
    pixels = np.asarray(Image.fromarray(photo(400, 360)).resize((1400, 1600), Image.Resampling.BICUBIC))
    pixels = np.uint8((pixels + np.random.default_rng(0).normal(0, 4, (1600, 1400, 1))).clip(0, 255))
    return pixels, encode(pixels, 80, effort=1)


def test_a_preview_costs_about_a_hundredth(large):
    pixels, data = large
    plain = encode(pixels, 80, effort=1, preview=False)
    assert info(data).has_preview and not info(plain).has_preview
    assert len(plain) < len(data) < 1.015 * len(plain)
    assert not info(encode(photo(300, 300))).has_preview


def test_fit_uses_the_preview_alone_where_that_is_large_enough(large, monkeypatch):
    pixels, data = large
    assert psnr(by_pillow(pixels, larger := decode(data, fit=400)), larger) > 40
    finished, finish = [], decoder._Decoding.finish
    monkeypatch.setattr(decoder._Decoding, "finish", lambda job, tile: finished.append(finish(job, tile)))
    small = decode(data, fit=256)
    assert (small.shape, len(finished)) == ((256, 224, 3), 1)
    assert psnr(by_pillow(pixels, small), small) > 30


@pytest.mark.parametrize(("fit", "shape"), [(30, (20, 30)), (1, (1, 1)), (500, (60, 90))])
def test_fit_works_without_a_preview(fit, shape):
    pixels = photo(60, 90)[..., 0]
    small = decode(encode(pixels, lossless=True), fit=fit)
    assert small.shape == shape and np.abs(small.astype(int) - by_pillow(pixels, small)).max() <= 1


def test_hidden_colour_does_not_tint_a_small_picture():
    pixels = np.zeros((30, 30, 4), np.uint8)
    pixels[:, :16], pixels[:, 16:] = (200, 0, 0, 255), (0, 255, 0, 0)
    assert decode(encode(pixels, lossless=True), fit=10)[0, 5].tolist() == [198, 2, 0, 85]


@pytest.mark.parametrize("fit", [0, 1.5, True, "big"])
def test_a_wrong_fit_is_named(fit):
    with pytest.raises(PatchcodecError, match="fit"):
        decode(encode(photo(8, 8)), fit=fit)


@pytest.mark.parametrize("options", [{"filter": 0}, {"filter": 1}, {"lossless": True}])
@pytest.mark.parametrize("spoil", [lambda data: data[:-5], lambda data: data[:-5] + bytes(5)])
def test_damage_costs_only_the_damaged_tile(monkeypatch, options, spoil):
    monkeypatch.setattr(source, "TILE_SIZE", 48)
    data = encode(photo(96, 130), **options)
    whole, damaged = decode(data), spoil(data)
    assert info(damaged, salvage=True).gaps == ((96, 48, 34, 48),) and not info(data, salvage=True).gaps
    for ways in ({}, {"fit": 20}, {"region": (90, 40, 10, 10)}):
        with pytest.raises(PatchcodecError):
            decode(damaged, **ways)
    saved = decode(damaged, salvage=True)
    assert (saved[48:, 96:] == 127).all()
    np.testing.assert_array_equal(decode(damaged, region=(0, 0, 96, 96)), saved[:, :96])
    np.testing.assert_array_equal(saved[:, :72], whole[:, :72])
    assert psnr(saved[:, :96], whole[:, :96]) > 50


def test_a_gap_is_filled_from_the_preview(large):
    pixels, data = large
    assert psnr(pixels, decode(data[: len(data) // 2], salvage=True)) > 27


def test_the_least_size_that_is_named_works():
    for pixels in (photo(99, 99), photo(200, 30)[..., 0], photo(40, 40).astype(np.uint16) * 99):
        with pytest.raises(PatchcodecError, match="least") as refusal:
            encode(pixels, size=10)
        least = int(str(refusal.value).split()[-1])
        assert len(encode(pixels, size=least)) <= least
