"""The Pillow plug-in."""

import io

import imageio.v3 as imageio
import numpy as np
import pytest
import skimage.io
from PIL import Image
from sample_files import (
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    collection_model,
    displayed,
    distance,
    opened,
    photo,
    run,
    saved,
)

import patchcodec
import patchcodec.pillow


@pytest.mark.parametrize(
    ("channels", "dtype"), [(1, np.uint8), (2, np.uint8), (3, np.uint8), (4, np.uint8), (1, np.uint16)]
)
def test_pillow_codes_as_the_functions_do(channels, dtype):
    pixels = photo(channels=channels, dtype=dtype)
    data = saved(pixels, "PCA", quality=40, effort=2, filter=0)
    assert data == patchcodec.encode(pixels, quality=40, effort=2, filter=0, transparent=channels in (2, 4))
    assert opened(data).mode == Image.fromarray(pixels).mode
    np.testing.assert_array_equal(opened(data), patchcodec.decode(data))


def test_pillow_expands_palettes():
    image = opened(saved(Image.fromarray(photo()).quantize(8), "PNG", transparency=0))
    np.testing.assert_array_equal(opened(saved(image, "PCA", lossless=True)), image.convert("RGBA"))


def test_pillow_reads_metadata_without_decoding(monkeypatch):
    jpeg = saved(photo(), "JPEG", exif=camera_exif(6), icc_profile=WIDE_PROFILE, xmp=XMP, dpi=(300, 150))
    data = saved(opened(jpeg), "PCA", lossless=True)
    stripped = saved(opened(jpeg), "PCA", lossless=True, strip=True)
    for file in (data, stripped, run("decode", "-", stdin=data).stdout_bytes):
        np.testing.assert_array_equal(displayed(file), displayed(jpeg))
    assert dict(opened(stripped).getexif()) == {274: 6}
    monkeypatch.setattr(patchcodec, "decode", None)
    image = opened(data)
    assert (image.format, image.size, image.getexif()[315]) == ("PCA", (36, 24), SECRET)
    assert (image.info["icc_profile"], image.info["xmp"], image.info["dpi"]) == (
        WIDE_PROFILE,
        XMP,
        (300, 150),
    )


def test_pillow_refusals():
    with pytest.raises(OSError, match="16-bit colour"):
        opened(patchcodec.encode(photo(dtype=np.uint16)))
    with pytest.raises(OSError):
        opened(patchcodec.encode(photo())[:-5]).load()
    with pytest.raises(OSError, match="cannot write mode"):
        saved(Image.new("CMYK", (2, 2)), "PCA")


def test_pillow_finds_or_carries_a_model(tmp_path):
    model = collection_model()
    (tmp_path / "a.pca").write_bytes(patchcodec.encode(photo(), model=model))
    with pytest.raises(OSError, match=model.id), Image.open(tmp_path / "a.pca") as image:
        image.load()
    model.save(tmp_path / f"{model.id}.pcamodel")
    np.testing.assert_array_equal(Image.open(tmp_path / "a.pca"), opened(saved(photo(), "PCA", model=model)))


@pytest.mark.filterwarnings("ignore")
def test_imageio_and_scikit_image(tmp_path):
    imageio.imwrite(tmp_path / "a.pca", photo(), plugin="pillow", lossless=True)
    skimage.io.imsave(tmp_path / "b.pca", photo())
    np.testing.assert_array_equal(imageio.imread(tmp_path / "a.pca"), photo())
    np.testing.assert_array_equal(
        skimage.io.imread(tmp_path / "b.pca"), patchcodec.decode(patchcodec.encode(photo()))
    )


def entries(image, **options):
    return patchcodec.info(saved(image, "PCA", lossless=True, **options)).metadata


def test_pillow_carries_a_white_level_only_while_it_holds():
    deep, few = photo(channels=1, dtype=np.uint16) >> 4, photo(channels=1) // 17 * 17
    deep, few = (
        opened(patchcodec.encode(a, lossless=True, metadata={"max": white}))
        for a, white in ((deep, b"4095"), (few, b"15"))
    )
    assert entries(deep.crop((2, 2, 9, 9))) == {"max": b"4095"} and entries(few.rotate(180)) == {"max": b"15"}
    for changed in (
        deep.point(lambda value: value * 16),
        deep.convert("L"),
        few.resize((50, 50)),
        few.convert("I"),
    ):
        assert entries(changed) == {}


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "WebP", "PCA"])
def test_pillow_saves_the_exif_that_the_image_has_now(kind, tmp_path):
    (tmp_path / "a").write_bytes(saved(photo(), kind, exif=camera_exif().tobytes()))
    image = Image.open(tmp_path / "a")
    assert not opened(saved(image, "PCA", lossless=True)).getexif().get_ifd(34853)
    assert b"\0\0\0\x34\0\0\0\1" not in entries(image)["exif"]  # the 52 degrees
    asked = saved(image, "PCA", lossless=True, exif=camera_exif().tobytes())
    assert opened(asked).getexif().get_ifd(34853) == camera_exif()[34853]
    del image.getexif()[315], image.getexif()[34853]
    image.getexif().get_ifd(34665)[36867] = "2001:01:01 00:00:00"
    back = opened(saved(image, "PCA", lossless=True)).getexif()
    assert (back[271], back.get_ifd(34665)[36867]) == ("Maker", "2001:01:01 00:00:00")
    assert not {315, 34853, 273} & back.keys() and SECRET.encode() not in entries(image)["exif"]


def test_pillow_keeps_untouched_exif_as_it_is_and_obeys_info():
    del (exif := camera_exif())[34853]
    block = exif.tobytes() + b"what no field points to"
    image = opened(saved(photo(), "JPEG", exif=block))
    assert image.getexif().get_ifd(34665) and entries(image)["exif"] == block[6:]
    assert "exif" not in entries(image, exif=b"")
    del image.info["exif"]
    assert "exif" not in entries(image)
    new = Image.fromarray(photo())
    new.getexif()[271] = "Maker"
    assert dict(opened(saved(new, "PCA", lossless=True)).getexif()) == {271: "Maker"}


@pytest.mark.parametrize("box", [(40, 40), (100, 17), (33.5, 500), (500, 500)])
def test_pillows_thumbnail_and_draft_ask_for_a_small_picture(box, monkeypatch):
    pixels, fits, decode = photo(90, 131), [], patchcodec.decode
    data, expected = patchcodec.encode(pixels, lossless=True), Image.fromarray(pixels)
    monkeypatch.setattr(
        patchcodec, "decode", lambda *a, **k: fits.append(k["fit"]) or decode(*a, **k), raising=False
    )
    draft = opened(data)
    with Image.open(io.BytesIO(data)) as image:
        for each in (image, expected):
            each.thumbnail(box)
    assert image.size == expected.size and distance(np.asarray(image), np.asarray(expected)) < 4
    assert fits == [None] if box == (500, 500) else fits[0] - max(image.size) in (0, 1)
    draft.draft("RGB", (30, 30))
    assert np.array_equal(draft, decode(data, fit=44)) and draft.size == (44, 30)


def test_pillow_spends_nothing_under_zero_alpha():
    pixels = photo(96, 96, 4)
    pixels[:, :20, 3], pixels[:, 20:, 3] = 255, 0
    assert len(saved(pixels, "PCA")) < 0.7 * len(saved(pixels, "PCA", transparent=False))


def test_pillow_opens_a_kept_jpeg_and_names_a_stack():
    jpeg = saved(photo(), "JPEG", exif=camera_exif(6))
    image = opened(run("encode", "-", "--lossless", stdin=jpeg).stdout_bytes)
    assert (image.size, image.getexif()[315], image.getexif()[274]) == ((24, 36), SECRET, 1)
    np.testing.assert_array_equal(image, displayed(jpeg))
    with pytest.raises(OSError, match="stack"):
        opened(patchcodec.encode(np.stack([photo(channels=1)] * 3), axes="ZYX", lossless=True))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "int32", "float16", "float32"])
def test_pillow_and_imageio_open_any_single_plane_that_they_can_hold(dtype, tmp_path):
    plane = (photo(channels=1) / 2 - 60).astype(dtype) if dtype != "bool" else photo(channels=1) > 120
    patchcodec.imwrite(tmp_path / "a.pca", plane[None], axes="TYX", lossless=True)
    np.testing.assert_array_equal(opened((tmp_path / "a.pca").read_bytes()), plane)
    np.testing.assert_array_equal(imageio.imread(tmp_path / "a.pca"), plane)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_pillow_saves_signed_and_float_planes(dtype):
    plane = (photo(channels=1) * 1000.25 - 70000).astype(dtype)
    np.testing.assert_array_equal(opened(saved(plane, "PCA", lossless=True)), plane, strict=True)
