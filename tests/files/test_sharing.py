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
