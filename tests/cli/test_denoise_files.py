"""What `denoise` makes of a photographer's files."""

import json
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from noise_samples import FACE, as_bytes, gauss, rmse
from PIL import Image, PngImagePlugin
from sample_files import run
from scipy.ndimage import gaussian_filter
from skimage import data

from patchcodec import denoise
from patchcodec.denoising import tiles

NOISY = as_bytes(FACE + gauss(FACE.shape, 10))
CLEAN = np.dstack([data.gravel()[:192, :192]] * 3)
UNEVEN_TABLES = [[1, 30] * 32, [40, 2] * 32]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def steps(path):
    return np.array(list(Image.open(path).quantization.values()))


@pytest.mark.parametrize("options", [{"quality": 60}, {"quality": 99}, {"qtables": UNEVEN_TABLES}])
def test_a_jpeg_is_quantised_no_more_coarsely_than_its_source_or_the_usual_one(options):
    Image.fromarray(NOISY).save("a.jpg", **options)
    Image.fromarray(NOISY).save("usual.jpg", quality=95)
    run("denoise", "a.jpg", "--sigma", 5)
    np.testing.assert_array_equal(steps("a.denoised.jpg"), np.minimum(steps("a.jpg"), steps("usual.jpg")))
    run("denoise", "a.jpg", "-q", 95, "-o", "asked.jpg")
    np.testing.assert_array_equal(steps("asked.jpg"), steps("usual.jpg"))


def test_a_lossless_webp_stays_lossless():
    Image.fromarray(NOISY).save("a.webp", lossless=True)
    run("denoise", "a.webp")
    np.testing.assert_array_equal(Image.open("a.denoised.webp"), denoise(NOISY))


@pytest.mark.parametrize("suffix", ["jpg", "webp", "heic"])
@pytest.mark.parametrize("source", ["in", "in/a"])
def test_a_file_that_loses_no_noise_comes_out_as_it_went_in(suffix, source):
    Path("in").mkdir()
    image = Image.fromarray(np.full_like(CLEAN, 90) if suffix == "webp" else CLEAN)
    (pillow_heif.from_pillow(image) if suffix == "heic" else image).save(f"in/a.{suffix}", quality=90)
    said = run("denoise", source if source == "in" else f"{source}.{suffix}", "-o", "out/").stderr
    assert "--sigma" in said
    assert [path.read_bytes() for path in Path("out").iterdir()] == [Path(f"in/a.{suffix}").read_bytes()]


def test_it_says_how_much_went():
    Image.fromarray(NOISY).save("a.png")
    result = run("denoise", "a.png", "--json")
    removed = rmse(np.asarray(Image.open("a.denoised.png")), NOISY)
    assert json.loads(result.stdout)["removed"] == pytest.approx(removed, rel=1e-4)
    assert f"removed noise of {removed:.3g} levels" in result.stderr


@pytest.mark.parametrize(("flag", "repair"), [("--repair", True), ("--no-repair", False)])
@pytest.mark.parametrize("channels", [np.s_[:], 1], ids=["colour", "grey"])
def test_repair_can_be_turned_on_and_off(flag, repair, channels):
    pixels = as_bytes(0.3 * FACE + 40 + gauss(FACE.shape, 3))
    pixels[50, 50, 1] = 255
    Image.fromarray(pixels[..., channels]).save("a.png")
    run("denoise", "a.png", flag)
    assert (np.asarray(Image.open("a.denoised.png"))[50, 50].max() < 200) == repair


def test_intensities_under_a_colour_table_are_denoised_as_intensities():
    table = (3 * np.arange(256) - np.array([[0], [255], [510]])).clip(0, 255).astype(np.uint16) * 256
    tifffile.imwrite("a.tif", NOISY[..., 1], imagej=True, colormap=table)
    run("denoise", "a.tif")
    with tifffile.TiffFile("a.denoised.tif") as file:
        np.testing.assert_array_equal(file.asarray(), denoise(NOISY[..., 1]))
        np.testing.assert_array_equal(file.pages[0].colormap, table)


@pytest.mark.parametrize(("full_width", "is_closed"), [(256, True), (999, False)])
def test_a_full_panorama_has_no_seam(full_width, is_closed):
    sky = 128 + gaussian_filter(gauss((128, 256, 3), 1200), (20, 20, 0), mode="wrap")
    text = PngImagePlugin.PngInfo()
    text.add_itxt(
        "XML:com.adobe.xmp",
        '<x GPano:ProjectionType="equirectangular" GPano:CroppedAreaImageWidthPixels="256">'
        f"<GPano:FullPanoWidthPixels>{full_width}</GPano:FullPanoWidthPixels></x>",
    )
    Image.fromarray(as_bytes(sky + gauss(sky.shape, 15, 1))).save("a.png", pnginfo=text)
    run("denoise", "a.png")
    clean = np.asarray(Image.open("a.denoised.png"))
    assert (rmse(clean[:, 0], clean[:, -1]) < 1.5 * rmse(clean[:, 1:], clean[:, :-1])) == is_closed


def test_a_wall_loses_its_grain_far_from_any_edge_as_it_does_near_one(monkeypatch):
    wall = np.linspace([90, 100, 110], [150, 140, 130], 768)[None].repeat(768, axis=0)
    grain = gaussian_filter(gauss(wall.shape, 4) + gauss((768, 768, 1), 5, 1), (0.6, 0.6, 0))
    Image.fromarray(as_bytes(wall + grain)).save("wall.jpg", quality=96)
    noisy = np.asarray(Image.open("wall.jpg"))
    monkeypatch.setattr(tiles, "UNCUT", 512)
    left = np.square(denoise(noisy) - wall).reshape(24, 32, 24, -1).mean(axis=(1, 3))
    assert left.max() < 0.15 * np.square(noisy - wall).mean()
