"""Outputs that follow a quality or their source, stripping without recoding, and PNG's strips."""

import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin
from sample_files import (
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    displayed,
    distance,
    opened,
    photo,
    read,
    saved,
    tiff,
)

from patchcodec import PatchcodecError
from patchcodec.files import origin
from patchcodec.files.metadata import exif
from patchcodec.files.picture import Picture
from patchcodec.files.read import metadata_in
from patchcodec.files.write import image_bytes, stripped_file

PHOTO = photo(128, 192)
CAMERA_TABLES = [list(range(2, 66)), list(range(70, 6, -1))]


def as_origin_says(picture, text):
    kind, coding = origin.parse(text)
    return image_bytes(Picture(picture.pixels, picture.metadata, kind=kind), "", coding)


def stripped(data):
    return stripped_file(io.BytesIO(data), read(data).kind)


def like_original(data, quality=None):
    picture = read(data)
    return as_origin_says(picture, origin.text_of(picture) + (b" quality=%d" % quality if quality else b""))


def heic(quality, **options):
    file = io.BytesIO()
    pillow_heif.from_bytes("RGB", (192, 128), PHOTO.tobytes()).save(file, quality=quality, **options)
    return file.getvalue()


SOURCES = {
    "webp": lambda: saved(PHOTO, "WebP", quality=60),
    "avif": lambda: saved(PHOTO, "AVIF", quality=50),
    "fine avif": lambda: saved(PHOTO, "AVIF", quality=98),
    "heic": lambda: heic(40, exif=camera_exif().tobytes(), icc_profile=WIDE_PROFILE),
    "jpeg of 12 bits": lambda: imagecodecs.jpeg8_encode(PHOTO.astype(np.uint16) * 16, 80, bitspersample=12),
    "jpeg in tiff": lambda: tiff(PHOTO, compression="jpeg", compressionargs={"level": 70}),
}
EXACT_SOURCES = {
    "webp": lambda: saved(photo(128, 192, 4), "WebP", lossless=True, exact=True),
    "jpeg": lambda: imagecodecs.jpeg8_encode(photo(64, 64, 1, np.uint16), lossless=True, bitspersample=16),
    "tiff": lambda: tiff(PHOTO),
    "lzw": lambda: tiff(PHOTO, compression="lzw", predictor=True),
    "fax": lambda: saved(Image.fromarray(PHOTO).convert("1"), "TIFF", compression="packbits"),
    "gif": lambda: saved(PHOTO, "GIF", transparency=3, comment="hello"),
    "grey gif": lambda: saved(PHOTO[..., 0], "GIF"),
    **{f"bmp {mode}": lambda mode=mode: saved(Image.fromarray(PHOTO).convert(mode), "BMP") for mode in "1LP"},
    "bmp": lambda: saved(photo(channels=4), "BMP", dpi=(300, 300)),
    **{f"png {mode}": lambda mode=mode: saved(Image.fromarray(PHOTO).convert(mode), "PNG") for mode in "1P"},
    "png with alpha in its palette": lambda: saved(Image.fromarray(photo(128, 192, 4)).quantize(16), "PNG"),
    "pbm": lambda: saved(Image.fromarray(PHOTO).convert("1"), "PPM"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_lossy_source_comes_back_at_about_its_size(name):
    source = bytes(SOURCES[name]())
    data, notes = like_original(source)
    before, after = read(source), read(data)
    assert (after.kind, after.metadata.keys(), notes) == (before.kind, before.metadata.keys(), [])
    assert 0.85 < len(data) / len(source) < 1.2
    assert distance(after.pixels, before.pixels) < 0.012 * (before.white or 255)
    assert len(like_original(source, 10)[0]) < 0.8 * len(data)


@pytest.mark.parametrize("name", EXACT_SOURCES)
def test_an_exact_source_comes_back_exact_at_about_its_size(name):
    source = bytes(EXACT_SOURCES[name]())
    data, notes = like_original(source)
    before, after = read(source), read(data)
    assert (after.kind, after.coding, after.metadata, notes) == (
        before.kind,
        before.coding,
        before.metadata,
        [],
    )
    assert np.array_equal(
        *(
            np.asarray(Image.fromarray(each.pixels).convert("RGBA").convert("RGBa"))
            for each in (before, after)
        )
    )
    assert 0.8 < len(data) / len(source) < 1.2


@pytest.mark.parametrize("kind", ["GIF", "BMP", "PNG"])
def test_a_full_palette_of_close_colours_comes_back(kind):
    image = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16))
    image.putpalette(bytes(100 + level for colour in np.ndindex(8, 8, 4) for level in colour))
    restored = Image.open(io.BytesIO(like_original(saved(image, kind))[0]))
    assert np.array_equal(restored.convert("RGB"), image.convert("RGB"))


@pytest.mark.parametrize(
    "options",
    [
        {"quality": 40},
        {"quality": 88, "subsampling": 1, "progressive": True},
        {"qtables": CAMERA_TABLES, "subsampling": 0},
    ],
)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_comes_back_with_its_tables(options, mode):
    source = saved(Image.fromarray(PHOTO).convert(mode), "JPEG", **options)
    before, after = opened(source), opened(like_original(source)[0])
    assert (after.quantization, after.info.get("progressive")) == (
        before.quantization,
        before.info.get("progressive"),
    )
    assert mode == "L" or after.layer == before.layer
    assert len(origin.text_of(read(source))) < 45 or "qtables" in options


@pytest.mark.parametrize("entry", [b"JPEG tables=zz", b"WebP rate=x", b"AVIF chroma=9"])
def test_a_damaged_origin_is_one_clear_error(entry):
    with pytest.raises(PatchcodecError, match="cannot write"):
        as_origin_says(Picture(photo()), entry)


def test_a_png_needs_no_origin():
    assert origin.text_of(read(saved(photo(), "PNG"))) == origin.USUAL
    assert read(as_origin_says(Picture(photo()), b"")[0]).kind == "PNG"


def test_a_gif_keeps_its_profile_and_xmp():
    metadata = {"icc": WIDE_PROFILE, "xmp": XMP}
    data, _ = as_origin_says(Picture(photo(), metadata), b"GIF")
    assert read(data).metadata == metadata
    assert distance(displayed(data), photo()) < 3


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif"])
def test_quality_decides_the_size(suffix):
    low, high, usual = (
        image_bytes(Picture(photo(48, 64)), suffix, coding)[0]
        for coding in ({"quality": "20"}, {"quality": "95"}, {})
    )
    assert len(low) < len(high) / 2 and high == usual


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_avif_does_not_depend_on_threads(dtype):
    picture = Picture(photo(150, 200, dtype=dtype))
    assert len({image_bytes(picture, ".avif", {"quality": "40"}, threads)[0] for threads in (1, 3, 16)}) == 1


@pytest.mark.parametrize(
    ("suffix", "longest"), [(".avif", 32768), (".webp", 16383), (".jpg", 65500), (".png", 10**6)]
)
def test_nothing_is_written_that_cannot_be_read(suffix, longest):
    assert read(image_bytes(Picture(np.zeros((1, longest), np.uint8)), suffix)[0]).pixels.shape[1] == longest
    with pytest.raises(PatchcodecError, match=f"over {longest} pixels a side"):
        image_bytes(Picture(np.zeros((longest + 1, 1), np.uint8)), suffix)


def test_an_avif_beyond_its_library_is_not_called_damaged():
    with pytest.raises(PatchcodecError, match="AVIF of over 32768"):
        read(saved(np.zeros((1, 32770), np.uint8), "AVIF", speed=10))


def large_pictures():
    random, text = np.random.default_rng(0), np.full((700, 900, 3), 255, np.uint8)
    letters = random.integers(0, 256, (20, 10, 6, 1), np.uint8)
    for top in range(0, 690, 25):
        text[top : top + 10] = np.hstack(letters[random.integers(0, 20, 150)])
    smooth = np.asarray(Image.fromarray(photo(300, 300)).resize((900, 700)))
    return [smooth, text, smooth[..., :2] * np.uint16(201), random.integers(0, 256, (9000, 1, 3), np.uint8)]


@pytest.mark.parametrize("pixels", large_pictures())
def test_a_png_in_strips_is_whole_and_no_larger_than_libpngs(pixels):
    data = image_bytes(Picture(pixels), ".png", threads=3)[0]
    assert data == image_bytes(Picture(pixels), ".png")[0]
    assert np.array_equal(imagecodecs.png_decode(data), pixels)
    opened(data).load()  # unlike libpng, Pillow insists on the stream's checksum
    assert len(data) <= 1.01 * len(imagecodecs.png_encode(pixels, 2, out=2 * pixels.nbytes))


def test_plain_pictures_load_no_slow_module():
    script = """if True:
        import io, sys
        from patchcodec.files.read import read_stream
        from patchcodec.files.write import image_bytes
        png, _ = image_bytes(read_stream(io.BytesIO(sys.stdin.buffer.read()), max), ".png")
        print(*sys.modules)"""
    for kind, unwanted in (("PNG", {"patchcodec.files.metadata.edits", "fractions"}), ("JPEG", set())):
        done = subprocess.run(
            [sys.executable, "-c", script], input=saved(photo(), kind), capture_output=True, check=True
        )
        assert not ({"PIL", "tifffile"} | unwanted) & set(done.stdout.decode().split())


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "CMYK", {}),
        ("PNG", "P", {"transparency": 0}),
        ("WebP", "RGBA", {}),
    ],
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_stripped_file_keeps_its_pixels_and_look_and_nothing_private(kind, mode, options, orientation):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET)
    private = {"exif": camera_exif(orientation), "xmp": XMP, "comment": SECRET, "pnginfo": text}
    image = Image.fromarray(photo(channels=4)).convert("RGB").convert(mode)
    source = (
        saved(image, kind, icc_profile=WIDE_PROFILE, dpi=(300, 300), **private, **options) + SECRET.encode()
    )
    data = stripped(source)
    assert SECRET.encode() not in data and b"Maker" not in data
    assert np.array_equal(displayed(data, "RGBA"), displayed(source, "RGBA"))
    assert np.array_equal(read(data).pixels, read(source).pixels)
    assert opened(data).info["icc_profile"] == WIDE_PROFILE
    assert kind == "WebP" or round(opened(data).info["dpi"][0]) == 300
    assert stripped_file(io.BytesIO(tiff(photo())), "TIFF") is None


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "L"), ("JPEG", "CMYK"), ("WebP", "RGBA")]
)
def test_a_description_is_that_of_the_upright_picture(kind, mode):
    data = saved(Image.fromarray(photo(channels=4)).convert(mode), kind, exif=camera_exif(8))
    picture = read(data)
    assert metadata_in(io.BytesIO(data)) == picture.metadata
    assert (exif.date(picture.metadata["exif"]), exif.camera(picture.metadata["exif"])) == (
        "2020-01-02 03:04:05",
        "Maker",
    )
