"""Whatever a file holds beside its samples comes back, and `verify` says No if it would not."""

import io
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import (
    IPTC,
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    photo,
    png_with,
    put,
    run,
    saved,
    segment,
    tiff,
    tree,
    verified,
)

from patchcodec.batch.recipes import encode as recipe
from patchcodec.files import read as reading
from patchcodec.files.inventory import inventory_of

PIXELS, MARK = photo(96, 120), SECRET.encode()
JPEG, BMP, TIFF, PNG = saved(PIXELS, "JPEG", quality=98), saved(PIXELS, "BMP"), tiff(PIXELS), png_with(PIXELS)
GIF, WEBP, PPM = saved(PIXELS, "GIF"), saved(PIXELS, "WebP", lossless=True), saved(PIXELS, "PPM")
AVIF, JPEG_XL = saved(PIXELS, "AVIF", quality=99), bytes(imagecodecs.jpegxl_encode(PIXELS, usecontainer=True))
RESOURCE = b"8BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC


def box(name):
    return (8 + len(MARK)).to_bytes(4) + name + MARK


def webp_with_chunk():
    body = WEBP[8:] + struct.pack("<4sI", b"note", len(MARK) + 1) + MARK + b"\0"
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def with_field(*field):
    return tiff(PIXELS, extratags=[field])


# By what each adds: the suffix, the plain file, and the same with that.
ADDITIONS = {
    "after a JPEG": (".jpg", JPEG, JPEG + MARK),
    "a JPEG segment": (".jpg", JPEG, JPEG[:2] + segment(0xE9, MARK) + JPEG[2:]),
    "a JPEG's IPTC": (".jpg", JPEG, JPEG[:2] + segment(0xED, b"Photoshop 3.0\0" + RESOURCE) + JPEG[2:]),
    "a JPEG's broken EXIF": (".jpg", JPEG, JPEG[:2] + segment(0xE1, b"Exif\0\0" + MARK) + JPEG[2:]),
    "after a PNG": (".png", PNG, PNG + MARK),
    "a PNG's XMP": (
        ".png",
        PNG,
        png_with(PIXELS, (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP))),
    ),
    "a PNG's broken text": (".png", PNG, png_with(PIXELS, (b"zTXt", b"Note\0\0" + MARK))),
    "after a TIFF": (".tif", TIFF, TIFF + MARK),
    "a TIFF's field": (".tif", TIFF, with_field(65000, "s", 0, SECRET)),
    "a TIFF's IPTC": (".tif", TIFF, with_field(33723, "B", len(IPTC), IPTC)),
    "a TIFF's EXIF": (".tif", saved(PIXELS, "TIFF"), saved(PIXELS, "TIFF", exif=camera_exif().tobytes())),
    "after a BMP": (".bmp", BMP, BMP + MARK),
    "a BMP's reserved fields": (".bmp", BMP, BMP[:6] + MARK[:4] + BMP[10:]),
    "after a GIF": (".gif", GIF, GIF + MARK),
    "a GIF's comment": (".gif", GIF, saved(PIXELS, "GIF", comment=MARK)),
    "a GIF's delay": (".gif", GIF, saved(PIXELS, "GIF", duration=70)),
    "a GIF's extension": (".gif", GIF, saved(PIXELS, "GIF", loop=3)),
    "after a WebP": (".webp", WEBP, WEBP + MARK),
    "a WebP's chunk": (".webp", WEBP, webp_with_chunk()),
    "a WebP's profile": (".webp", WEBP, saved(PIXELS, "WebP", lossless=True, icc_profile=WIDE_PROFILE)),
    "after a PPM": (".ppm", PPM, PPM + MARK),
    "an AVIF's box": (".avif", AVIF, AVIF + box(b"uuid")),
    "a JPEG XL's box": (".jxl", JPEG_XL, JPEG_XL + box(b"jumb")),
}
ARCHIVE = ("encode", "photos", "-o", "archive")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lost(original, other):
    return inventory_of(io.BytesIO(original)).content_lost_in(inventory_of(io.BytesIO(other)))


def restored(suffix):
    run("decode", "archive", "-o", "back", "--format", "original")
    return Path(f"back/a{suffix}").read_bytes()


@pytest.mark.parametrize("target", ["--lossless", "--quality=40"])
@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_is_noticed_and_comes_back(name, target):
    suffix, plain, more = ADDITIONS[name]
    assert lost(more, plain) and not lost(plain, plain)
    put({f"photos/a{suffix}": more})
    run(*ARCHIVE, target)
    verified()
    back = restored(suffix)
    assert not lost(more, back)
    assert (MARK in back) >= (MARK in more)


@pytest.mark.parametrize("name", ["after a BMP", "a GIF's delay", "a WebP's chunk", "an AVIF's box"])
def test_an_encoder_that_overlooks_an_addition_gets_a_no(name, monkeypatch):
    suffix, _, more = ADDITIONS[name]
    put({f"photos/a{suffix}": more})
    monkeypatch.setattr(recipe, "losses", lambda *_, **__: [])
    run(*ARCHIVE, "--quality=40")
    assert "incomplete" in verified(status=1)[0].values()


@pytest.mark.parametrize("target", ["--lossless", "--max-error=2"])
@pytest.mark.parametrize("name", ["after a PNG", "after a BMP", "after a PPM"])
def test_a_reader_that_misreads_does_not_vouch_for_itself(name, target, monkeypatch):
    suffix, plain, _ = ADDITIONS[name]
    put({f"photos/a{suffix}": plain})
    finished = reading.finished

    def misread(picture, kind):
        (picture := finished(picture, kind)).pixels[50, 50] ^= 64
        return picture

    monkeypatch.setattr(reading, "finished", misread)
    run(*ARCHIVE, target)
    assert "different" in verified(status=1)[0].values()


def test_what_can_be_neither_coded_nor_kept_is_refused_by_name():
    put({"photos/a.bmp": BMP + MARK})
    assert "the data after its end" in run(*ARCHIVE, "--size", 3000, status=1).stderr


def test_nan_in_the_mask_of_lerc_comes_back():
    values = np.where(PIXELS[..., 0] > 200, np.nan, PIXELS[..., 0] / 3).astype(np.float32)
    strip = imagecodecs.lerc_encode(np.nan_to_num(values), masks=~np.isnan(values))
    Path("photos").mkdir()
    layout = {"shape": values.shape, "dtype": "f4", "rowsperstrip": len(values)}
    tifffile.imwrite("photos/a.tif", iter([strip]), compression="lerc", **layout)
    run(*ARCHIVE)
    verified()
    run("decode", "archive/a.pca", "--region", "0,0,120,90", "-o", "b.tif")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), values[:90])


@pytest.mark.parametrize("suffix", [".gif", ".bmp"])
def test_stripping_a_kept_palette_picture_keeps_its_indices(suffix):
    image = Image.fromarray(PIXELS).quantize()
    put({f"photos/a{suffix}": saved(image, suffix[1:], comment=MARK) + MARK})
    run(*ARCHIVE, "--strip")
    back = restored(suffix)
    assert MARK not in back
    np.testing.assert_array_equal(Image.open(io.BytesIO(back)), image)


def test_a_cloud_optimised_geotiff_is_kept_since_it_repeats_its_tiles_lengths():
    layout = b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_LEADER=SIZE_AS_UINT4\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
    ghost = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(layout) + layout
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.filehandle.write(ghost)
        writer.write(PIXELS, tile=(32, 32), compression="lzw")
    put({"photos/a.tif": file.getvalue()})
    run(*ARCHIVE, "--lossless")
    assert restored(".tif") == file.getvalue()


STRIPPED_WHOLE = {
    "a background": (".png", png_with(PIXELS, (b"bKGD", bytes([0, 1, 0, 2, 0, 3])))),
    "orientation 0": (".jpg", saved(PIXELS, "JPEG", exif=camera_exif(0))),
}


@pytest.mark.parametrize("name", STRIPPED_WHOLE)
def test_stripping_alone_is_no_reason_for_a_no(name):
    suffix, data = STRIPPED_WHOLE[name]
    put({f"photos/a{suffix}": data})
    run(*ARCHIVE, "--lossless", "--strip")
    verified()


def test_a_file_that_is_in_the_archive_as_a_copy_is_not_added_again():
    put({"photos/a.jxl": JPEG_XL, "archive/a.jxl": JPEG_XL})
    run(*ARCHIVE, "--lossless", "--copy-rest")
    assert list(tree("archive")) == ["a.jxl"]
    verified()
