"""Metadata through reading, editing and writing, as other libraries then see it."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, IptcImagePlugin, PngImagePlugin
from sample_files import (
    IPTC,
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    displayed,
    distance,
    exif_with_thumbnail,
    opened,
    photo,
    png_chunk,
    png_with,
    read,
    saved,
    segment,
    tiff,
)

from patchcodec.files.metadata import edits
from patchcodec.files.picture import Picture
from patchcodec.files.write import image_bytes

KINDS = {"PNG": ".png", "JPEG": ".jpg", "TIFF": ".tif", "WebP": ".webp", "AVIF": ".avif"}
GAIN_MAP_XMP = (
    b'<rdf:Description xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:GainMapMax="2.3"/>'
)
VIDEO = b"\0\0\0\x18ftypmp42" + SECRET.encode() + b"\xff\xd9 and more"


def converted(data, suffix, strip=False):
    picture = read(data)
    if strip:
        picture.metadata = edits.stripped(picture.metadata)
    return image_bytes(picture, suffix)


def tagged(kind, orientation=1):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    exif = camera_exif(orientation)
    if kind == "TIFF":
        exif[700] = XMP
    return saved(photo(), kind, exif=exif.tobytes(), icc_profile=WIDE_PROFILE, xmp=XMP, pnginfo=text)


@pytest.mark.parametrize("source", KINDS)
@pytest.mark.parametrize("suffix", KINDS.values())
def test_profile_exif_and_xmp_survive_between_all_formats(source, suffix):
    data, notes = converted(tagged(source), suffix)
    image = opened(data)
    exif = image.getexif()
    assert not notes
    assert (image.info["icc_profile"], image.info["xmp"]) == (WIDE_PROFILE, XMP)
    assert exif[315] == SECRET
    assert exif.get_ifd(34665) == camera_exif()[34665]
    assert exif.get_ifd(34853) == camera_exif()[34853]


@pytest.mark.parametrize("suffix", KINDS.values())
def test_maker_notes_stay_at_their_offset(suffix):
    block = camera_exif().tobytes()[6:]
    data, _ = converted(tagged("JPEG", orientation=6), suffix)
    assert data[data.index(block[:4]) :].index(b"maker note") == block.index(b"maker note")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("source", KINDS)
def test_outputs_display_as_their_inputs(source, orientation):
    data = tagged(source, orientation)
    for suffix, strip in ((".png", False), (".jpg", False), (".tif", False), (".ppm", False), (".png", True)):
        assert distance(displayed(converted(data, suffix, strip)[0]), displayed(data)) < 3


def test_turning_swaps_sizes_and_resolution_and_resets_xmp():
    xmp = XMP.replace(b"dc:source", b'tiff:Orientation="6" dc:source')
    image = opened(converted(saved(photo(), "JPEG", exif=camera_exif(6), xmp=xmp, dpi=(100, 200)), ".jpg")[0])
    assert image.size == (24, 36)
    assert [image.getexif().get_ifd(34665)[tag] for tag in (40962, 40963)] == [24, 36]
    assert image.info["dpi"] == (200, 100)
    assert b'tiff:Orientation="1"' in image.info["xmp"]


@pytest.mark.parametrize("source", ["PNG", "JPEG", "TIFF", "BMP"])
@pytest.mark.parametrize("suffix", KINDS.values())
@pytest.mark.parametrize("strip", [False, True])
def test_resolution_survives(source, suffix, strip):
    data, notes = converted(saved(photo(), source, dpi=(300, 150)), suffix, strip)
    exif = opened(data).getexif()
    dpi = opened(data).info.get("dpi") or [exif[tag] * (2.54 if exif[296] == 3 else 1) for tag in (282, 283)]
    assert not notes
    assert list(map(float, dpi)) == pytest.approx([300, 150], abs=0.02)


@pytest.mark.parametrize("between", [".tif", ".png", ".jpg"])
def test_microscope_fields_survive(between):
    original = tiff(
        photo(channels=1),
        resolution=((40000, 13), (40000, 13)),
        description="Exposure: 120 ms\r\nGain: 2",
        extratags=[(65001, "d", 2, (1.5, 2.5))],
    )
    with tifffile.TiffFile(io.BytesIO(converted(converted(original, between)[0], ".tif")[0])) as file:
        page = file.pages[0]
        assert page.description == "Exposure: 120 ms\r\nGain: 2"
        assert page.tags[65001].value == (1.5, 2.5)
        assert page.get_resolution("inch")[0] == pytest.approx(40000 / 13, rel=1e-5)


@pytest.mark.parametrize("between", [".tif", ".png", ".jpg"])
def test_iptc_and_comment_survive(between):
    resources = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + struct.pack(">I", len(IPTC)) + IPTC
    data, notes = converted(saved(photo(), "JPEG", extra=segment(0xED, resources), comment="Grüße"), between)
    again = converted(data, ".jpg")[0]
    assert not notes
    assert IptcImagePlugin.getiptcinfo(opened(again))[2, 120] == SECRET.encode()
    assert "Grüße".encode() in again


def test_png_text_survives_and_is_named_elsewhere():
    text = PngImagePlugin.PngInfo()
    text.add_text("parameters", "seed 3")
    text.add_text("Comment", "plain")
    text.add_text("Long", "x" * 999, zip=True)
    text.add_itxt("Title", "日本", lang="ja")
    data = saved(photo(), "PNG", pnginfo=text)
    assert opened(converted(data, ".png")[0]).text == opened(data).text
    assert "PNG text" in converted(data, ".jpg")[1][0]


def test_hdr_tags_are_written_or_named():
    pq = (b"cICP", bytes([9, 16, 0, 1]))
    data = png_with(photo(1, 1), pq)
    assert png_chunk(*pq) in converted(data, ".png", strip=True)[0]
    assert b"nclx\0\x09\0\x10" in converted(data, ".avif")[0]
    for suffix in (".jpg", ".tif", ".webp", ".ppm"):
        assert "cICP" in converted(data, suffix)[1][0]


def test_blocks_larger_than_a_jpeg_segment():
    exif = Image.Exif()
    exif[270] = "d" * 70000
    metadata = {"icc": WIDE_PROFILE + bytes(70000), "exif": exif.tobytes()[6:], "xmp": XMP + b" " * 70000}
    data, notes = image_bytes(Picture(photo(), metadata), ".jpg")
    image = opened(data)
    header = len(b"http://ns.adobe.com/xmp/extension/\0") + 40
    assert not notes
    assert (image.info["icc_profile"], image.getexif()[270]) == (metadata["icc"], exif[270])
    assert (
        b"".join(piece[header:] for _, piece in image.applist if b"xmp/extension" in piece[:40])
        == metadata["xmp"]
    )


@pytest.mark.parametrize("source", KINDS)
def test_strip_keeps_only_the_look(source):
    assert edits.stripped(read(tagged(source, 6)).metadata) == {"icc": WIDE_PROFILE}


def test_strip_keeps_a_cameras_adobe_rgb_mark():
    exif = camera_exif()
    exif[34665] = {40961: 0xFFFF, 40965: {1: "R03"}, 42033: SECRET}
    data, _ = converted(saved(photo(), "JPEG", exif=exif.tobytes()), ".jpg", strip=True)
    assert opened(data).getexif().get_ifd(40965) == {1: "R03"}
    assert SECRET.encode() not in data


def test_previews_are_dropped_and_the_rest_is_kept():
    thumbnail = saved(photo(8, 8), "JPEG")
    resources = b"Photoshop 3.0\0" + b"8BIM\4\x0c\0\0" + struct.pack(">I", len(thumbnail)) + thumbnail
    xmp = XMP + b"<xmp:Thumbnails>base64</xmp:Thumbnails>"
    picture = read(
        saved(photo(), "JPEG", exif=exif_with_thumbnail(thumbnail), xmp=xmp, extra=segment(0xED, resources))
    )
    assert thumbnail in picture.metadata["exif"]
    edits.drop_previews(picture.metadata)
    data, _ = image_bytes(picture, ".jpg")
    assert thumbnail[-40:] not in data
    assert opened(data).info["xmp"] == XMP
    assert dict(opened(data).getexif()) == {271: "Cam"}
    assert not opened(data).getexif().get_ifd(-1)


def phone_jpeg(orientation):
    """A picture, its gain map, and a video, as Android phones write them."""
    gain_map = Image.fromarray(photo(12, 18, 1, seed=2))
    gain_map.encoderinfo = {"xmp": GAIN_MAP_XMP, "comment": SECRET}
    return (
        saved(photo(), "MPO", save_all=True, append_images=[gain_map], exif=camera_exif(orientation)) + VIDEO
    )


def second_picture(data):
    with opened(data) as image:
        entry = image._getmp()[0xB002][1]
        start = data.index(b"MPF\0") + 4 + entry["DataOffset"]
        return opened(data[start : start + entry["Size"]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_gain_map_and_video_come_back_in_a_jpeg(orientation):
    original = phone_jpeg(orientation)
    assert distance(read(original).pixels, displayed(original)) == 0
    for strip in (False, True):
        data, notes = converted(original, ".jpg", strip)
        assert not notes
        # The gain map lies as the stored pixels do, so those must not have turned.
        assert distance(np.asarray(opened(data)), np.asarray(opened(original))) < 3
        assert distance(displayed(data), displayed(original)) < 3
        assert second_picture(data).tobytes() == second_picture(original).tobytes()
        assert second_picture(data).info["xmp"] == GAIN_MAP_XMP
        assert data.endswith(VIDEO) == (SECRET.encode() in data) == (not strip)


def test_what_a_format_cannot_hold_is_named():
    (note,) = converted(phone_jpeg(1), ".png")[1]
    assert "gain map" in note and "video" in note
    (note,) = converted(tagged("JPEG"), ".ppm")[1]
    assert all(name in note for name in ("colour profile", "EXIF", "XMP"))


@pytest.mark.filterwarnings("ignore")
def test_damaged_exif_never_stops_a_picture():
    block = np.frombuffer(camera_exif(6).tobytes()[6:], np.uint8)
    random = np.random.default_rng(0)
    for _ in range(150):
        damaged = block[: random.integers(1, 2 * len(block))].copy()
        damaged[random.integers(0, len(damaged), 3)] = random.integers(0, 256, 3)
        picture = read(
            saved(photo(8, 8), "JPEG", extra=segment(0xE1, b"Exif\0\0" + damaged.tobytes()), dpi=(9, 9))
        )
        edits.drop_previews(picture.metadata)
        assert "res" in edits.stripped(picture.metadata)
        for suffix in KINDS.values():
            assert read(image_bytes(picture, suffix)[0]).pixels.shape == (8, 8, 3)
