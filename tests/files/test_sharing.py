"""Ways out of an archive: JPEG XL, and files without private data."""

import shutil
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from sample_files import (
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    displayed,
    distance,
    opened,
    photo,
    png_with,
    read,
    run,
    saved,
)

needs_libjxl = pytest.mark.skipif(not shutil.which("cjxl"), reason="libjxl's programs are not installed")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_jpeg_xl_is_written_and_read_without_loss(channels, dtype):
    pixels = photo(channels=channels, dtype=dtype)
    Path("a.png").write_bytes(png_with(pixels))
    run("encode", "a.png", "--lossless")
    run("decode", "a.pca", "--format", "jxl")
    assert np.array_equal(imagecodecs.jpegxl_decode(data := Path("a.jxl").read_bytes()), pixels)
    assert np.array_equal(read(data).pixels, pixels)


def test_a_kept_jpeg_leaves_as_the_jpeg_xl_inside_it():
    Path("a.jpg").write_bytes(original := saved(photo(96, 96), "JPEG", exif=camera_exif(6), xmp=XMP))
    run("encode", "a.jpg", "--lossless")
    run("decode", "a.pca", "-o", "a.jxl")
    assert imagecodecs.jpegxl_decode_jpeg(data := Path("a.jxl").read_bytes()) == original
    assert distance(read(data).pixels, displayed(original)) < 1


@needs_libjxl
@pytest.mark.parametrize("options", [["-d", "0"], ["-d", "1"], ["-d", "1", "--container=1", "-p"]])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_files_of_libjxl_are_read_and_archived(options, channels):
    Path("source.png").write_bytes(saved(pixels := photo(70, 90, channels), "PNG"))
    subprocess.run(["cjxl", "source.png", "a.jxl", *options], check=True, capture_output=True)
    assert distance(read(Path("a.jxl").read_bytes()).pixels, pixels) < 4
    run("encode", "a.jxl", "--lossless")
    run("verify", "a.pca", "--against", "a.jxl")


@needs_libjxl
def test_libjxl_reads_ours_with_its_metadata():
    Path("a.png").write_bytes(saved(photo(), "PNG", exif=camera_exif()))
    run("encode", "a.png", "--lossless")
    run("decode", "a.pca", "-o", "a.jxl")
    subprocess.run(["djxl", "a.jxl", "b.png"], check=True, capture_output=True)
    assert np.array_equal(np.asarray(Image.open("b.png")), photo())
    assert SECRET.encode() in read(Path("a.jxl").read_bytes()).metadata["exif"]


@pytest.mark.parametrize("target", ["--lossless", "--quality=50"])
@pytest.mark.parametrize("form", ["original", "png", "jpg", "tif", "webp", "jxl"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_decode_strips_private_data_and_keeps_the_look(suffix, form, target):
    Image.fromarray(photo(96, 120)).save(
        f"a.{suffix}", exif=camera_exif().tobytes(), xmp=XMP, icc_profile=WIDE_PROFILE
    )
    run("encode", f"a.{suffix}", target)
    run("decode", "a.pca", "-o", "plain/", "--format", form)
    run("decode", "a.pca", "-o", "shared/", "--format", form, "--strip")
    plain, shared = (next(Path(folder).iterdir()).read_bytes() for folder in ("plain", "shared"))
    assert SECRET.encode() in b"".join(read(plain).metadata.values())
    assert SECRET.encode() not in shared + b"".join(read(shared).metadata.values())
    assert read(shared).metadata.get("icc") == read(plain).metadata.get("icc")
    assert distance(read(shared).pixels, read(plain).pixels) < 3


def shown_as_srgb(pixels, profile):
    return imagecodecs.cms_transform(
        pixels, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    )


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "jxl"])
def test_colour_tags_become_a_profile_where_a_format_has_no_tags(suffix):
    pixels = photo(64, 64)
    Path("a.png").write_bytes(png_with(pixels, (b"cICP", bytes([12, 13, 0, 1]))))  # Display P3
    run("encode", "a.png", "--lossless")
    run("decode", "a.pca", "-o", f"b.{suffix}", "--quality", 99)
    p3_to_srgb = np.array([[1.2249, -0.2247, 0], [-0.0420, 1.0419, 0], [-0.0197, -0.0786, 1.0979]])
    light = (((pixels / 255 + 0.055) / 1.055) ** 2.4 @ p3_to_srgb.T).clip(0.001, 1)
    expected, written = 255 * (1.055 * light ** (1 / 2.4) - 0.055), read(Path(f"b.{suffix}").read_bytes())
    profile = written.metadata.get("icc")
    shown = shown_as_srgb(written.pixels, profile) if profile else written.pixels
    assert distance(shown, expected) < 0.6 * distance(pixels, expected)


@pytest.mark.parametrize("when", ["encode", "decode"])
@pytest.mark.parametrize("pages", [1, 2])
def test_a_stripped_tiff_is_shown_as_before(pages, when):
    image, fields = Image.fromarray(photo()), {274: 6, 315: SECRET}
    more = {"save_all": True, "append_images": [image] * (pages - 1)}
    Path("a.tif").write_bytes(saved(image, "TIFF", tiffinfo=fields, icc_profile=WIDE_PROFILE, **more))
    run("encode", "a.tif", "--lossless", *["--strip"] * (when == "encode"))
    run("decode", "a.pca", "-o", "b.tif", *["--strip"] * (when == "decode"))
    data = Path("b.tif").read_bytes()
    assert SECRET.encode() not in data and opened(data).info["icc_profile"] == WIDE_PROFILE
    np.testing.assert_array_equal(displayed(data), np.rot90(photo(), -1))


@pytest.mark.parametrize("channels", [3, 4])
def test_stripping_a_heic_takes_its_thumbnail_and_leaves_its_coding(channels):
    pillow_heif = pytest.importorskip("pillow_heif")
    source = pillow_heif.from_pillow(Image.fromarray(photo(128, 128, channels)))
    source.info["thumbnails"] = [64]
    source.save("a.heic", exif=camera_exif(6).tobytes())
    run("encode", "a.heic", "--lossless", "--strip")
    run("verify", "a.pca", "--against", "a.heic")
    run("decode", "a.pca", "-o", "b.heic", "--format", "original")
    before, after = pillow_heif.open_heif("a.heic"), pillow_heif.open_heif("b.heic")
    assert before.info["thumbnails"] and not after.info["thumbnails"] and len(after) == 1
    assert SECRET.encode() not in Path("b.heic").read_bytes()
    np.testing.assert_array_equal(after, before)


@needs_libjxl
def test_a_stripped_jpeg_xl_keeps_its_colour_space():
    Path("a.png").write_bytes(saved(photo(), "PNG", icc_profile=WIDE_PROFILE))
    subprocess.run(["cjxl", "a.png", "a.jxl", "-d", "0", "--container=1"], check=True, capture_output=True)
    Path("a.jxl").write_bytes(Path("a.jxl").read_bytes() + (8 + len(XMP)).to_bytes(4) + b"xml " + XMP)
    run("encode", "a.jxl", "--strip")
    run("decode", "a.pca", "-o", "b.jxl")
    subprocess.run(["djxl", "b.jxl", "b.png"], check=True, capture_output=True)
    assert SECRET.encode() not in Path("b.jxl").read_bytes()
    assert Image.open("b.png").info["icc_profile"] == WIDE_PROFILE
