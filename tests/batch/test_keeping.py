"""Sources that are kept as they are: when that happens, what it costs, and reading them."""

import io
import json
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import reference_kept
import tifffile
from golden.kept.make import HASHES, HERE, digest
from PIL import Image
from sample_files import (
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    displayed,
    distance,
    photo,
    read,
    run,
    saved,
    tiff,
)

import patchcodec
import patchcodec.pillow
from patchcodec.errors import PatchcodecError
from patchcodec.format import kept as container

EXPECTED = json.loads(HASHES.read_text())
NOISY = (photo(160, 200) + np.random.default_rng(0).normal(0, 6, (160, 200, 1))).clip(0, 255).astype(np.uint8)
PRIVATE = {"exif": camera_exif(6), "xmp": XMP, "icc_profile": WIDE_PROFILE}
CAMERA = saved(NOISY, "JPEG", quality=92, comment=SECRET, **PRIVATE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoded(name, source, *options):
    Path(name).write_bytes(source)
    record = json.loads(run("encode", name, "-o", "a.pca", "--force", "--json", *options).stdout)
    return Path("a.pca").read_bytes(), record


def restored(data, *options, status=0):
    return run("decode", "-", "--format", "original", *options, stdin=data, status=status).stdout_bytes


@pytest.mark.parametrize("name", EXPECTED)
def test_golden_files(name):
    data, expected = (HERE / name).read_bytes(), EXPECTED[name]
    source, shape, _ = reference_kept.unpack(data)
    assert (digest(source), list(shape)) == (expected["source"], expected["shape"])
    assert reference_kept.source_name(data, Path(name).stem) == Path(name).stem
    assert restored(data) == source
    assert digest(patchcodec.decode(data)) == expected["pixels"]
    assert name == "pages.tif.pca" or patchcodec.info(data).metadata == read(source).metadata


def test_the_golden_files_have_every_layout():
    assert {path.name for path in HERE.glob("*.pca")} == set(EXPECTED)
    layouts = {tuple(reference_kept.unpack((HERE / name).read_bytes())[2]) for name in EXPECTED}
    assert layouts >= {(0,), (2,), (0, 2), (1, 2, 1)}


def test_a_jpeg_is_kept_smaller_and_reads_as_it_did():
    data, record = encoded("a.jpg", CAMERA, "--lossless")
    assert len(data) < 0.9 * len(CAMERA) and (record["lossy"], record["kept"]) == (False, "JPEG")
    assert restored(data) == reference_kept.unpack(data)[0] == CAMERA
    upright = displayed(CAMERA)
    np.testing.assert_array_equal(patchcodec.decode(data), upright)
    np.testing.assert_array_equal(patchcodec.decode(data, region=(3, 5, 40, 170)), upright[5:175, 3:43])
    assert patchcodec.decode(data, fit=50).shape == (50, 40, 3)
    run("decode", "a.pca")
    for image in map(Image.open, ("a.pca", "a.png")):
        np.testing.assert_array_equal(image, upright)
        assert (image.info["icc_profile"], image.getexif()[315], image.getexif()[274]) == (
            WIDE_PROFILE,
            SECRET,
            1,
        )
    with pytest.raises(PatchcodecError, match="max_pixels"):
        patchcodec.decode(data, max_pixels=100)


def test_describing_a_kept_jpeg_unpacks_no_picture(monkeypatch):
    data, _ = encoded("a.jpg", CAMERA + b"a trailer", "--lossless")
    monkeypatch.setattr(imagecodecs, "jpegxl_decode_jpeg", None)
    header = patchcodec.info(data)
    assert (header.kept, header.lossless, header.metadata) == (
        "JPEG",
        True,
        read(CAMERA + b"a trailer").metadata,
    )


def test_a_long_video_after_a_jpeg_does_not_stop_transcoding():
    source = CAMERA + np.random.default_rng(0).bytes(5_000_000)
    data, _ = encoded("a.jpg", source, "--lossless")
    assert len(data) < len(source) - 0.1 * len(CAMERA) and restored(data) == source


def test_a_jpeg_that_does_not_come_back_is_kept_plain(monkeypatch):
    unpack = imagecodecs.jpegxl_decode_jpeg
    monkeypatch.setattr(imagecodecs, "jpegxl_decode_jpeg", lambda *a, **k: unpack(*a, **k)[:-3] + b"abc")
    data, _ = encoded("a.jpg", CAMERA, "--lossless")
    assert CAMERA in data and len(data) < len(CAMERA) + 100


def test_a_jpeg_is_not_transcoded_in_vain(monkeypatch):
    monkeypatch.setattr(imagecodecs, "jpegxl_encode_jpeg", None)
    assert encoded("a.jpg", saved(NOISY, "JPEG", quality=98), "-q", 30)[1]["lossy"]


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
@pytest.mark.parametrize(
    "target", [[], ["-q", 90], ["--psnr", 45], ["--max-error", 1], ["--size", "1M"], ["--lossless"]]
)
def test_a_compressed_file_neither_grows_nor_loses(kind, target):
    source = saved(NOISY, kind, quality=20)
    data, record = encoded(f"a.{kind}", source, *target)
    assert len(data) < len(source) + 100 and not record["lossy"] and restored(data) == source


PAGES = np.stack([NOISY, NOISY[::-1], NOISY[:, ::-1]])
STACKS = {
    "jpeg pages": tiff(PAGES, compression="jpeg", compressionargs={"level": 15}),
    "float map": tiff(np.tile(np.random.default_rng(0).random((3, 3), "f4"), (30, 40)), compression="lzma"),
}


@pytest.mark.parametrize("target", [["-q", 90], ["--lossless"]])
@pytest.mark.parametrize("name", STACKS)
def test_a_compressed_stack_neither_grows_nor_loses(name, target):
    data, record = encoded("a.tif", source := STACKS[name], *target)
    assert len(data) < len(source) + 100 and not record["lossy"]
    array, header = tifffile.imread("a.tif"), patchcodec.info(data)
    np.testing.assert_array_equal(patchcodec.decode(data), array, strict=True)
    assert (header.shape, header.dtype, header.lossless, header.gaps) == (array.shape, array.dtype, True, ())
    assert restored(data) == source and (not record["kept"] or reference_kept.unpack(data)[0] == source)
    assert run("verify", "a.pca", "--against", "a.tif").stdout.startswith("Yes")
    for other in (source[:-9], b"no picture", tiff(array[..., ::-1])):
        Path("a.tif").write_bytes(other)
        assert run("verify", "a.pca", "--against", "a.tif", status=1).stdout.startswith("Different")


def test_a_kept_stack_reads_as_any_stack():
    data, record = encoded("a.tif", source := STACKS["jpeg pages"], "--lossless")
    array = tifffile.imread("a.tif")
    assert record["kept"] == patchcodec.info(data).kept == "TIFF"
    np.testing.assert_array_equal(
        patchcodec.decode(data, index=(1,), region=(3, 5, 9, 7)), array[1, 5:12, 3:12]
    )
    assert patchcodec.decode(data, fit=50).shape == (3, 40, 50, 3)
    run("decode", "a.pca", "-o", "back/")
    run("decode", "a.pca", "--index", 2, "-o", "page.png")
    assert (
        Path("back/a.tif").read_bytes() == source and (np.asarray(Image.open("page.png")) == array[2]).all()
    )
    assert encoded("a.tif", source, "--lossless", "--strip")[1]["kept"] is None
    with tifffile.TiffFile(io.BytesIO(source)) as file:
        at = data.index(source) + file.pages[1].dataoffsets[0]
    damaged = data[:at] + bytes(200) + data[at + 200 :]
    with pytest.raises(PatchcodecError, match="damaged"):
        patchcodec.decode(damaged)
    np.testing.assert_array_equal(patchcodec.decode(damaged, salvage=True)[::2], array[::2])
    assert patchcodec.info(damaged, salvage=True).gaps and restored(damaged, "--salvage", status=1)


def test_a_size_holds_whichever_way_it_is_met():
    exact = len(encoded("a.jpg", CAMERA, "--lossless")[0])
    for size in (exact, exact - 1, exact // 3):
        data, record = encoded("a.jpg", CAMERA, "--size", size)
        assert len(data) <= size and record["lossy"] == (size < exact)
    least = run("encode", "a.jpg", "--size", 9, "--force", status=1).stderr.split()[-1]
    assert len(encoded("a.jpg", CAMERA, "--size", least)[0]) <= int(least)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
def test_stripping_removes_private_data_from_what_would_be_kept(kind):
    source = saved(NOISY, kind, quality=20, **PRIVATE)
    data, _ = encoded(f"a.{kind}", source, "--strip")
    back = restored(data)
    assert len(data) < len(source) + 100 and SECRET.encode() not in data + back + b"".join(
        patchcodec.info(data).metadata.values()
    )
    assert distance(displayed(back), displayed(source)) == 0
    exif = Image.Exif()
    exif[274] = 6
    if kind != "AVIF":  # that keeps the length of its metadata
        assert (
            encoded(
                f"a.{kind}", saved(NOISY, kind, quality=20, exif=exif, icc_profile=WIDE_PROFILE), "--strip"
            )[0]
            == data
        )


@pytest.mark.parametrize("extra", ["", "alpha", "thumbnail", "box"])
def test_a_stripped_heic_is_kept_only_if_all_of_it_is_understood(extra):
    pillow_heif = pytest.importorskip("pillow_heif")
    image = pillow_heif.from_pillow(Image.fromarray(NOISY).convert("RGBA" if extra == "alpha" else "RGB"))
    image.info["thumbnails"] = [64] * (extra == "thumbnail")
    image.save("a.heic", quality=20, exif=camera_exif().tobytes(), xmp=XMP, icc_profile=WIDE_PROFILE)
    box = (8 + len(SECRET)).to_bytes(4) + b"uuid" + SECRET.encode()
    source = Path("a.heic").read_bytes() + box * (extra == "box")
    data, record = encoded("a.heic", source, "--strip")
    assert len(data) < len(source) + 100 and SECRET.encode() not in data
    assert set(patchcodec.info(data).metadata) <= {"icc"} and bool(record["kept"]) == (extra in ("", "alpha"))
    assert not record["kept"] or np.array_equal(patchcodec.decode(data), read(source).pixels)


@pytest.mark.parametrize("options", [["--denoise", "--lossless"], ["--components", 3, "-q", 100]])
def test_options_that_change_the_pixels_still_apply(options):
    data, record = encoded("a.jpg", CAMERA, *options)
    assert record["lossy"] and distance(patchcodec.decode(data), displayed(CAMERA)) > 0.5


def test_a_jpeg_output_is_not_coded_again_unless_it_must_turn():
    upright = saved(NOISY, "JPEG", quality=60)
    for source in (upright, CAMERA):
        encoded("a.jpg", source, "--lossless")
        back = run("decode", "a.pca", "-o", "-", "--format", "jpg").stdout_bytes
        assert (back == source) == (source is upright)
        assert (
            len(run("decode", "a.pca", "-o", "-", "--format", "jpg", "-q", 10).stdout_bytes) < len(back) / 2
        )


def test_a_kept_heic_comes_back_without_the_extra(monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(Image.fromarray(NOISY)).save("a.heic", quality=30)
    source = Path("a.heic").read_bytes()
    data, _ = encoded("a.heic", source, "--lossless")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert restored(data) == source and patchcodec.info(data).width == 200
    assert run("verify", "a.pca", "--against", "a.heic").stdout.startswith("Yes")
    assert "patchcodec[heic]" in run("decode", "a.pca", status=1).stderr


def test_a_large_kept_photo_has_a_preview_only_if_that_does_not_make_it_grow():
    large = Image.fromarray(photo(240, 300)).resize((1700, 1280), Image.BICUBIC)
    source = saved(large, "JPEG", quality=95)
    data, _ = encoded("a.jpg", source, "--lossless")
    assert patchcodec.info(data).has_preview
    small = np.asarray(large.resize((256, 193), Image.BOX))
    assert distance(patchcodec.decode(data, fit=256), small) < 8
    damaged = data[:-1000]
    assert distance(patchcodec.decode(damaged, salvage=True), np.asarray(large)) < 10
    source = saved(large.convert("CMYK"), "JPEG", quality=20)
    assert len(encoded("a.jpg", source, "--lossless")[0]) < len(source) + 100


@pytest.mark.parametrize("damage", [lambda d: d[:-1], lambda d: d[:-99] + bytes([d[-99] ^ 1]) + d[-98:]])
def test_damage_is_refused_unless_salvaged(damage):
    data = damage(encoded("a.jpg", CAMERA, "--lossless")[0])
    for call in (patchcodec.decode, patchcodec.info):
        with pytest.raises(PatchcodecError, match=r"damaged|cut short"):
            call(data)
    assert not restored(data, status=1)
    header = patchcodec.info(data, salvage=True)
    assert header.gaps == ((0, 0, 160, 200),) and header.metadata["icc"] == WIDE_PROFILE
    assert displayed(restored(data, "--salvage", status=1)).shape == (200, 160, 3)


@pytest.mark.parametrize("size", [(8, 8), (256, 128), (120, 100), (640, 360), (513, 7), (9, 8200)])
def test_a_transcoded_picture_of_another_size_is_refused_before_it_is_unpacked(size):
    jpeg = saved(Image.new("L", size), "JPEG")
    parts = [container.transcoded(jpeg, 1)]
    assert container.joined(container.Shape(*size, 1, 8), parts, 1) == jpeg
    with pytest.raises(PatchcodecError, match="damaged"):
        container.joined(container.Shape(size[0], size[1] - 1, 1, 8), parts, 1)
