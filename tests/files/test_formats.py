"""Pixels in and out of each format, against other libraries; and what must be refused."""

import io
import os
import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms
from sample_files import (
    camera_exif,
    cmyk_profile,
    displayed,
    distance,
    opened,
    photo,
    png_chunk,
    png_with,
    read,
    saved,
    tiff,
)

from patchcodec import PatchcodecError
from patchcodec.files.picture import Picture
from patchcodec.files.read import read_image
from patchcodec.files.write import image_bytes

LAYOUTS = [(channels, dtype) for channels in (1, 2, 3, 4) for dtype in (np.uint8, np.uint16)]
SHARED = Path(os.environ.get("PATCHCODEC_DATA", "absent"), "files")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="PATCHCODEC_DATA is not set")


def assert_same(found, expected):
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("channels", "dtype"), LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (1, 3), (3, 1), (24, 36)])
def test_exact_formats_keep_every_sample(channels, dtype, shape):
    pixels = photo(*shape, channels, dtype)
    turned_view = pixels.swapaxes(0, 1).copy().swapaxes(0, 1)
    files = {suffix: image_bytes(Picture(turned_view), suffix) for suffix in (".png", ".tif", ".pnm")}
    for data, notes in files.values():
        assert not notes
        assert_same(read(data).pixels, pixels)
        assert read(data).metadata == {}
    assert_same(imagecodecs.tiff_decode(files[".tif"][0]).reshape(pixels.shape), pixels)
    if channels in (1, 3):
        for data, _ in files.values():
            by_opencv = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            assert_same(by_opencv[..., ::-1] if channels == 3 else by_opencv, pixels)


@pytest.mark.parametrize(("channels", "dtype"), LAYOUTS)
@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif"])
def test_lossy_formats_scale_depth_and_say_what_they_drop(channels, dtype, suffix):
    data, notes = image_bytes(Picture(photo(channels=channels, dtype=dtype)), suffix)
    expected = Image.fromarray(photo(channels=channels)).convert("RGBA")
    is_flattened = suffix == ".jpg" and channels in (2, 4)
    if is_flattened:
        expected = Image.alpha_composite(Image.new("RGBA", expected.size, "white"), expected)
    assert distance(displayed(data, "RGBA"), np.asarray(expected)) < 3
    assert any("16-bit" in note for note in notes) == (dtype == np.uint16)
    assert any("transparency" in note for note in notes) == is_flattened


def test_jpeg_is_written_at_quality_95_with_full_chroma():
    image = opened(image_bytes(Picture(photo()), ".jpg")[0])
    assert image.quantization == opened(saved(photo(), "JPEG", quality=95)).quantization
    assert {layer[1:3] for layer in image.layer} == {(1, 1)}


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[("PNG", mode, {"transparency": 0}) for mode in ("P", "L")],
        *[("JPEG", mode, {"progressive": True}) for mode in ("L", "RGB")],
        *[("TIFF", mode, {"compression": "tiff_lzw"}) for mode in ("1", "L", "LA", "P", "PA", "RGB", "RGBA")],
        *[("TIFF", mode, {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr")],
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "RGB", {"subsampling": "4:2:2", "restart_marker_rows": 1}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "YCbCr", {}),
        ("TIFF", "CMYK", {}),
        ("JPEG", "CMYK", {}),
        *[("WebP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (False, True)],
        *[("AVIF", mode, {"subsampling": "4:4:4"}) for mode in ("RGB", "RGBA")],
        ("AVIF", "L", {}),
        *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")],
        *[("GIF", mode, {}) for mode in ("L", "P")],
        ("GIF", "P", {"transparency": 0}),
        *[("PPM", mode, {}) for mode in ("1", "L", "RGB")],
    ],
)
def test_files_look_as_they_do_in_pillow(kind, mode, options):
    source = Image.fromarray(photo(channels=4 if mode in ("RGBA", "LA") else 3))
    data = saved(
        source.quantize(16).convert(mode) if mode in ("P", "PA") else source.convert(mode), kind, **options
    )
    pixels = read(data, ".dat").pixels
    assert distance(np.asarray(Image.fromarray(pixels).convert("RGBA")), displayed(data, "RGBA")) < 0.5
    assert (pixels.ndim == 2) == (mode in ("1", "L") and "transparency" not in options)


@pytest.mark.parametrize(
    "options",
    [
        {"planarconfig": "separate"},
        {"byteorder": ">"},
        {"bigtiff": True, "description": "gain 3"},
        {"tile": (16, 16), "compression": "zstd"},
    ],
)
def test_tiff_layouts(options):
    pixels = photo(dtype=np.uint16)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    assert_same(read(tiff(stored, photometric="rgb", **options)).pixels, pixels)


def test_tiff_interpretations():
    grey = photo(channels=1)
    ramp = np.tile(np.arange(256, dtype=np.uint16), (3, 1))
    assert_same(read(tiff(grey, photometric="miniswhite")).pixels, 255 - grey)
    for scale in (1, 256, 257):
        assert_same(read(tiff(grey, photometric="palette", colormap=ramp * scale)).pixels, grey)
    stretched = read(tiff(grey, photometric="palette", colormap=np.minimum(ramp * 2, 255) * 256))
    assert not stretched.exact and "palette" in stretched.notes[0]
    twelve = photo(channels=1, dtype=np.uint16) >> 4
    assert_same(read(tiff(twelve, bitspersample=12)).pixels, twelve)
    assert_same(read(tiff(grey >> 4, bitspersample=4)).pixels, (grey >> 4) * 17)
    assert_same(read(tiff(grey[None, None], metadata={"axes": "TZYX"})).pixels, grey)


def test_premultiplied_tiff_looks_right_and_comes_back_exactly():
    stored = np.asarray(Image.fromarray(photo(channels=4)).convert("RGBa"))
    data = tiff(stored, photometric="rgb", extrasamples=["assocalpha"])
    picture = read(data)
    assert distance(picture.pixels, displayed(data, "RGBA")) < 1
    with tifffile.TiffFile(io.BytesIO(image_bytes(picture, ".tif")[0])) as file:
        assert_same(file.asarray(), stored)
        assert file.pages[0].extrasamples == (1,)


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_smaller_copy_does_not_make_a_tiff_a_stack(subifds):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(photo(), subifds=subifds)
        writer.write(photo()[::2, ::2], subfiletype=1)
    assert_same(read(file.getvalue()).pixels, photo())


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P5\n# camera 3\n2 1\n4095\n\0\x64\x0f\xff", np.array([[100, 4095]], np.uint16)),
        (b"P2 2 1 1023 # a remark\n100\n1023", np.array([[100, 1023]], np.uint16)),
        (b"P6 1 1 65535\n\1\0\1\1\0\0", np.array([[[256, 257, 0]]], np.uint16)),
        (b"P3\r\n1 1\r\n255\r\n1 2 3\r\n", np.array([[[1, 2, 3]]], np.uint8)),
        (b"P5\r\n2 1\r\n255\r\n\1\2", np.array([[1, 2]], np.uint8)),
        (b"P5 2 1 255\n\n#", np.array([[10, 35]], np.uint8)),
        (b"P5 2 1 15\n\1\x0f", np.array([[17, 255]], np.uint8)),
        (b"P1 3 1\n01 0", np.array([[255, 0, 255]], np.uint8)),
    ],
)
def test_pnm_samples(data, expected):
    assert_same(read(data).pixels, expected)


@pytest.mark.parametrize("data", [b"P5\n# gain 3\n2 1\n4095\n\0\x64\x0f\xff", b"P5\n3 1\n100\n\0\x21\x64"])
def test_pnm_comes_back_with_its_white_level(data):
    assert image_bytes(read(data), ".pgm") == (data, [])


def test_eight_bits_are_scaled_from_the_white_level():
    data, _ = image_bytes(read(b"P5 1 1 4095\n\x08\0"), ".jpg")
    assert displayed(data, "L")[0, 0] == 128


def test_deep_avif_heic_and_jpeg_keep_their_depth():
    pixels = photo(dtype=np.uint16)
    for bits in (10, 12):
        data = imagecodecs.avif_encode(pixels >> 16 - bits, 100, bitspersample=bits, primaries=9, transfer=16)
        picture = read(bytes(data))
        assert_same(picture.pixels >> 16 - bits, pixels >> 16 - bits)
        assert picture.metadata == {"cICP": bytes([9, 16, 0, 1])}
    file = io.BytesIO()
    pillow_heif.from_bytes("RGB;16", (36, 24), pixels.tobytes()).save(file, quality=-1, chroma=444)
    assert distance(read(file.getvalue()).pixels, pixels) < 80
    grey = pixels[..., 0] >> 4
    assert distance(read(bytes(imagecodecs.jpeg8_encode(grey, 100, bitspersample=12))).pixels, grey) < 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_is_turned_once(orientation):
    file = io.BytesIO()
    heic = pillow_heif.from_bytes("RGB", (36, 24), photo().tobytes())
    heic.save(file, quality=-1, chroma=444, exif=camera_exif(orientation).tobytes())
    expected = displayed(saved(photo(), "PNG", exif=camera_exif(orientation)))
    written, _ = image_bytes(read(file.getvalue()), ".png")
    assert distance(displayed(written), expected) < 2
    assert opened(written).getexif()[271] == "Maker"


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_goes_through_its_profile(kind):
    data = saved(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), kind, icc_profile=cmyk_profile())
    expected = ImageCms.profileToProfile(
        opened(data), io.BytesIO(cmyk_profile()), ImageCms.createProfile("sRGB"), outputMode="RGB"
    )
    picture = read(data)
    assert distance(picture.pixels, np.asarray(expected)) < 2
    assert picture.pixels[0, 0, 0] > 200 > picture.pixels[0, 0, 2]
    assert picture.metadata["icc"][16:20] == b"RGB "
    assert not picture.exact


def frames(kind):
    return saved(photo(), kind, save_all=True, append_images=[Image.fromarray(photo(seed=1))])


def raw_with_preview():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(photo(), subifds=1, subfiletype=1)
        writer.write(photo(48, 72, 1, np.uint16), photometric="cfa")
    return file.getvalue()


STACK = np.stack([photo(channels=1)] * 10)
PLAIN_PNG = png_with(photo())


@pytest.mark.parametrize(
    ("make", "suffix", "cause"),
    [
        *[(lambda kind=kind: frames(kind), ".png", "animation") for kind in ("PNG", "GIF", "WebP", "AVIF")],
        (lambda: frames("TIFF"), ".tif", "multi-page"),
        (lambda: tiff(STACK, imagej=True, truncate=True), ".tif", "or a stack"),
        (lambda: tiff(STACK, ome=True), ".tif", "stack"),
        (lambda: tiff(STACK, photometric="minisblack", planarconfig="separate"), ".tif", "or a stack"),
        (lambda: b"P5 1 1 255\n\0P5 1 1 255\n\0", ".pgm", "several frames"),
        (raw_with_preview, ".tif", "RAW"),
        (lambda: tiff(photo(), extratags=[(50706, "B", 4, (1, 4, 0, 0))]), ".tif", "RAW"),
        (lambda: tiff(photo()), ".NEF", "RAW"),
        (lambda: b"FUJIFILMCCD-RAW 0201" + saved(photo(), "JPEG"), ".jpg", "RAW"),
        (lambda: saved(photo(), "JPEG2000"), ".jpg", "JPEG 2000"),
        (lambda: tiff(photo(), photometric="cielab"), ".tif", "CIELAB"),
        (lambda: saved(photo(), "JPEG")[:-200] + bytes(200), ".jpg", "cut short"),
        (lambda: b"some text", ".png", "not an image"),
        (lambda: b"", ".png", "empty"),
        (lambda: PLAIN_PNG[:-13] + bytes([PLAIN_PNG[-13] ^ 1]) + PLAIN_PNG[-12:], ".png", "checksum"),
        (lambda: b"P5 1 1 100\n\xff", ".pgm", "range"),
    ],
)
def test_refusals_name_their_cause(make, suffix, cause):
    with pytest.raises(PatchcodecError, match=cause):
        read(make(), suffix)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WebP", "AVIF", "BMP", "GIF", "PPM"])
def test_a_cut_file_is_refused_or_whole(kind):
    data = saved(photo(), kind)
    whole, refused = read(data).pixels, 0
    for length in [*range(0, len(data), 13), *range(len(data) - 8, len(data))]:
        try:
            assert_same(read(data[:length]).pixels, whole)
        except PatchcodecError:
            refused += 1
    assert refused >= len(data) // 13


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "WebP", "AVIF", "BMP", "GIF", "PPM"])
def test_a_damaged_file_is_refused_or_can_be_written_again(kind, tmp_path):
    data = np.frombuffer(saved(photo(), kind, exif=camera_exif(6).tobytes(), dpi=(72, 96)), np.uint8)
    random = np.random.default_rng(1)
    for _ in range(60):
        damaged = data.copy()
        damaged[random.integers(0, min(400, len(data)), 2)] = random.integers(0, 256, 2)
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            picture = read_image(tmp_path / "damaged", max_pixels=10**6)
        except PatchcodecError:
            continue
        assert_same(read(image_bytes(picture, ".tif")[0]).pixels, picture.pixels)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WebP", "AVIF", "BMP", "GIF", "PPM"])
def test_the_pixel_limit_holds_for_each_format(kind, tmp_path):
    (tmp_path / "a").write_bytes(saved(photo(), kind))
    assert read_image(tmp_path / "a", max_pixels=36 * 24).pixels.shape[:2] == (24, 36)
    with pytest.raises(PatchcodecError, match=r"36x24.*--max-pixels"):
        read_image(tmp_path / "a", max_pixels=36 * 24 - 1)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WebP", "AVIF", "BMP", "GIF", "PPM"])
def test_pillows_own_limit_does_not_apply(kind, monkeypatch):
    data = saved(photo(), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read(data).pixels.shape[:2] == (24, 36)


def test_bombs_are_refused(tmp_path):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 10**5, 10**5, 8, 2, 0, 0, 0))
    (tmp_path / "wide.png").write_bytes(PLAIN_PNG[:8] + header + PLAIN_PNG[33:])
    with pytest.raises(PatchcodecError, match="100000x100000"):
        read_image(tmp_path / "wide.png")
    packer = zlib.compressobj(1)
    zeros = b"".join(packer.compress(bytes(2**24)) for _ in range(17)) + packer.flush()
    with pytest.raises(PatchcodecError, match="metadata is past the limit"):
        read(png_with(photo(), (b"iCCP", b"bomb\0\0" + zeros)))


@needs_shared
def test_pngsuite():
    paths = sorted((SHARED / "pngsuite").glob("*.png"))
    assert len(paths) > 170
    for path in paths:
        if path.name.startswith("x"):
            with pytest.raises(PatchcodecError):
                read_image(path)
            continue
        picture = read_image(path)
        data, notes = image_bytes(picture, ".png")
        assert not notes
        assert read(data).metadata.items() >= picture.metadata.items(), path
        before, after = (
            cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            for file in (path.read_bytes(), data)
        )
        assert_same(after, before)
        assert opened(data).text == Image.open(path).text


@needs_shared
def test_shared_orientations_and_microscope_file():
    for path in (SHARED / "orientation").glob("*.jpg"):
        assert_same(read_image(path).pixels, displayed(path.read_bytes()))
    (path,) = (SHARED / "sixteen-bit").iterdir()
    data, notes = image_bytes(read_image(path), ".tif")
    assert not notes
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(io.BytesIO(data)) as after:
        assert_same(after.asarray(), before.asarray())
        for tag in ("ImageDescription", "XResolution", "Software", "DateTime", "XMP", "ExifTag"):
            assert after.pages[0].tags[tag].value == before.pages[0].tags[tag].value
