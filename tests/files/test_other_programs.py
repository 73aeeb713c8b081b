"""Files with the habits of particular cameras and editors."""

import io
import json
import re
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import SECRET, distance, opened, photo, read, run, saved, segment, tiff

from patchcodec import PatchcodecError
from patchcodec.files.metadata import edits
from patchcodec.files.picture import Picture
from patchcodec.files.write import image_bytes

LAYERS = b"Adobe Photoshop Document Data Block\0" + SECRET.encode() * 10_000


def bmp_with_masks(words, masks, top_down):
    height, width = words.shape
    rows = b"".join(
        row.tobytes().ljust(-(-row.nbytes // 4) * 4, b"\0") for row in words[:: 1 if top_down else -1]
    )
    header = struct.pack(
        "<IiiHHI20x4I", 56, width, -height if top_down else height, 1, 8 * words.itemsize, 3, *masks
    )
    return b"BM" + struct.pack("<I4xI", 70 + len(rows), 70) + header + rows


def through_region(tmp_path, data, suffix):
    (tmp_path / "in").write_bytes(data)
    run("encode", tmp_path / "in", "--lossless", "-o", tmp_path / "a.pca")
    result = run("decode", tmp_path / "a.pca", "--region", "4,4,10,8", "-o", tmp_path / f"out{suffix}")
    return (tmp_path / f"out{suffix}").read_bytes(), result.stderr


@pytest.mark.parametrize("top_down", [False, True])
@pytest.mark.parametrize("depths", [(5, 5, 5, 1), (4, 4, 4, 4), (8, 8, 8, 8), (10, 10, 10, 2)])
def test_a_bmp_keeps_the_alpha_under_its_mask(depths, top_down):
    whites, shifts = 2 ** np.array(depths) - 1, np.cumsum((0, *depths[:3]))
    values = np.random.default_rng(0).integers(0, whites + 1, (4, 7, 4))
    words = (values << shifts).sum(axis=2).astype(f"<u{sum(depths) // 8}")
    data = bmp_with_masks(words, whites << shifts, top_down)
    assert np.abs(read(data).pixels - values / whites * (65535 if depths[0] > 8 else 255)).max() <= 0.5
    with pytest.raises(PatchcodecError, match="cut short"):
        read(data[:-5])


def test_the_fourth_byte_of_a_plain_bmp_is_alpha_unless_it_is_padding():
    def plain_bmp(pixels):
        height, width, _ = pixels.shape
        header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + pixels.size, 54, 40, width, height, 1, 32)
        return header + pixels[::-1, :, [2, 1, 0, 3]].tobytes()

    pixels = photo(channels=4)
    assert np.array_equal(read(plain_bmp(pixels)).pixels, pixels)
    for padding in (0, 255):
        pixels[..., 3] = padding
        assert np.array_equal(read(plain_bmp(pixels)).pixels, pixels[..., :3])


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(options):
    for seed in range(12):
        data = saved(photo(48, 64, seed=seed), "JPEG", **options)
        assert np.array_equal(read(data[:-2]).pixels, np.asarray(opened(data)))
        for missing in range(4, 80, 3):
            with pytest.raises(PatchcodecError, match="cut short"):
                read(data[:-missing])


def test_a_tiff_of_separate_jpeg_planes():
    planes = np.moveaxis(photo(), 2, 0)
    data = tiff(planes, photometric="rgb", planarconfig="separate", compression="jpeg")
    assert distance(read(data.replace(b"JFIF", b"None")).pixels, photo()) < 3  # libtiff writes no JFIF


@pytest.mark.parametrize("suffix", [".png", ".ppm"])
def test_alpha_of_twelve_bits_keeps_its_look(suffix):
    pixels = np.array([[[1000, 2000, 3000, 4095], [0, 0, 0, 0], [0, 0, 0, 2048]]], np.uint16)
    back = read(image_bytes(Picture(pixels, {"max": b"4095"}), suffix)[0])
    wanted = pixels if suffix == ".png" else [[[1000, 2000, 3000], [4095] * 3, [2047] * 3]]
    assert np.abs(back.pixels / int(back.metadata.get("max", 65535)) * 4095 - wanted).max() < 1


@pytest.mark.parametrize("suffix", [".tif", ".png", ".jpg", ".webp"])
def test_photoshop_layers_go_only_into_a_tiff(suffix):
    tags = [(315, "s", 0, "An artist", False), (37724, 7, len(LAYERS), LAYERS, False)]
    data, notes = image_bytes(read(tiff(photo(), extratags=tags)), suffix)
    assert opened(data).getexif()[315] == "An artist"
    if suffix == ".tif":
        assert LAYERS in data
    else:
        assert SECRET.encode() not in data
        assert len(data) < 10_000
        assert "Photoshop layers" in notes[0]


def test_a_region_has_neither_the_layers_nor_the_map_position_of_the_whole(tmp_path):
    tags = [(33922, 12, 6, (0, 0, 0, 500, 900, 0), False), (37724, 7, len(LAYERS), LAYERS, False)]
    data, notes = through_region(tmp_path, tiff(photo(), extratags=tags), ".tif")
    assert not {33922, 37724} & opened(data).getexif().keys()
    assert SECRET.encode() not in data
    assert "GeoTIFF" in notes
    assert "layers" in notes


def test_a_denoised_picture_does_not_hide_behind_its_noisy_layers(tmp_path):
    (tmp_path / "a.tif").write_bytes(tiff(photo(), extratags=[(37724, 7, len(LAYERS), LAYERS, False)]))
    result = run("denoise", tmp_path / "a.tif")
    assert "layers" in result.stderr
    assert SECRET.encode() not in (tmp_path / "a.denoised.tif").read_bytes()


def test_a_region_of_a_portrait_does_not_carry_the_whole_picture(tmp_path):
    plain = saved(photo(), "JPEG")
    xmp = b"http://ns.adobe.com/xmp/extension/\0" + bytes(40) + b'GImage:Data="%b"' % SECRET.encode()
    data, notes = through_region(tmp_path, plain[:2] + segment(0xE1, xmp) + plain[2:], ".jpg")
    assert SECRET.encode() not in data
    assert "extended XMP" in notes


def test_a_region_of_an_ome_tiff_states_its_own_size():
    picture = read(tiff(photo(channels=1), ome=True, metadata={"PhysicalSizeX": 3}))
    picture.pixels = picture.pixels[:8, :10]
    edits.fit_to_crop(picture)
    with tifffile.TiffFile(io.BytesIO(image_bytes(picture, ".tif")[0])) as file:
        stated = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (stated["SizeX"], stated["SizeY"], stated["PhysicalSizeX"]) == (10, 8, 3)


def test_axes_reads_standard_input():
    mask = Image.new("L", (20, 20))
    mask.paste(255, (2, 3, 12, 6))
    (found,) = json.loads(run("axes", "-", "--json", stdin=saved(mask, "PNG")).stdout)
    assert (found["area"], found["x"], found["y"]) == (30, 6.5, 4)


def test_training_names_a_bad_file_once(tmp_path):
    (tmp_path / "bad.png").write_text("text")
    assert run("train", tmp_path, "-o", tmp_path / "model", status=1).stderr.count("bad.png") == 1


RAMP = np.arange(256, dtype=np.uint16)
LOOK_UP_TABLES = {
    "green": [0 * RAMP, 256 * RAMP, 0 * RAMP],
    "inverted": [257 * RAMP[::-1]] * 3,
    "false colour of 16 bits": np.random.default_rng(0).integers(0, 65536, (3, 256)),
}


@pytest.mark.parametrize("name", LOOK_UP_TABLES)
def test_measurements_under_a_palette_come_back_in_a_tiff(name, tmp_path):
    values, colormap = photo(channels=1), np.array(LOOK_UP_TABLES[name], np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, colormap=colormap)
    run("encode", tmp_path / "a.tif", "--lossless")
    run("decode", tmp_path / "a.pca", "-o", tmp_path / "back.tif")
    with tifffile.TiffFile(tmp_path / "back.tif") as file:
        assert np.array_equal(file.asarray(), values)
        assert np.array_equal(file.pages[0].colormap, colormap)
    assert "values under the palette" in run("decode", tmp_path / "a.pca").stderr


def test_colours_outside_the_palette_are_written_as_they_are():
    picture = read(tiff(photo(channels=1), colormap=np.array(LOOK_UP_TABLES["green"])))
    picture.pixels[-1, -1] = 255
    assert np.array_equal(tifffile.imread(io.BytesIO(image_bytes(picture, ".tif")[0])), picture.pixels)


SAMSUNG_INDEX = b"SEFHj\0\0\0\1\0\0\0\x18\0\0\0SEFT"


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("start", [b"\0\0\1\n", b"\0" * 300 + b"\xff\xd9", b"\0\0\xff\xd3" * 9, b"\xff\xe1"])
def test_a_panorama_whose_scan_runs_into_its_trailer(options, start):
    plain = saved(photo(48, 64), "JPEG", **options)
    trailer = start + np.random.default_rng(0).bytes(20_000) + SAMSUNG_INDEX
    header = plain.index(b"\xff\xda")
    as_samsung = plain if "progressive" in options else plain[: header + 11] + bytes(3) + plain[header + 14 :]
    picture = read(as_samsung[:-2] + trailer)
    assert np.array_equal(picture.pixels, np.asarray(opened(plain)))
    assert picture.metadata["tail"] == trailer
    with pytest.raises(PatchcodecError, match=r"cut short|damaged"):
        read(as_samsung[:-300] + b"\xff\xe1" + trailer)


def test_a_progressive_jpeg_cut_between_scans_is_refused():
    data = saved(photo(), "JPEG", progressive=True)
    with pytest.raises(PatchcodecError, match="cut short"):
        read(data[: data.rindex(b"\xff\xc4")])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 4}])
def test_a_hole_in_a_jpegs_scan_is_damage(options):
    data = saved(photo(128, 128), "JPEG", quality=95, **options)
    with pytest.raises(PatchcodecError, match="damaged"):
        read(data[:-900] + data[-400:])


def test_padding_in_a_jpeg_is_no_damage():
    data = saved(photo(), "JPEG")
    between_tables, before_end = (
        data.replace(marker, b"\0" * 40 + marker) for marker in (b"\xff\xdb", b"\xff\xd9")
    )
    for padded in (between_tables, before_end):
        assert np.array_equal(read(padded).pixels, read(data).pixels)
    assert not read(between_tables).damage
    assert "stray bytes" in read(before_end).damage[0]


@pytest.mark.parametrize(("marker", "name"), [(b"\xff\xc5", "hierarchical"), (b"\xff\xf7", "JPEG-LS")])
def test_other_kinds_of_jpeg_are_named(marker, name):
    with pytest.raises(PatchcodecError, match=f"{name}.* is not supported"):
        read(saved(photo(), "JPEG").replace(b"\xff\xc0", marker))


def test_a_bmp_that_wraps_a_png_is_not_called_damaged():
    data = saved(photo(), "BMP")
    with pytest.raises(PatchcodecError, match="kind that is not supported"):
        read(data[:30] + b"\5" + data[31:])


def test_what_is_cut_after_a_jpegs_end_gets_a_note():
    pair = saved(photo(), "MPO", save_all=True, append_images=[Image.fromarray(photo(seed=1))])
    video = saved(photo(), "JPEG") + b"\0\0\0\x10ftypmp42\0\0\0\0" + b"\0\0\0\x6cmdat" + b"x" * 100
    assert not read(pair).damage and not read(video).damage
    for cut in (pair[:-50], pair[:-50] + bytes(50), pair[: pair.rindex(b"\xff\xd8")], video[:-50]):
        assert "cut short" in read(cut).damage[0]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp"])
@pytest.mark.parametrize("shape", [(72, 72), (2, 1)])
def test_a_pixel_shape_does_not_outrank_a_real_resolution(suffix, shape):
    exif = Image.Exif()
    exif.update({282: 300, 283: 300, 296: 2})
    data = bytearray(saved(photo(), "JPEG", exif=exif, dpi=shape))
    data[data.index(b"JFIF\0") + 7] = 0
    image = opened(image_bytes(read(bytes(data)), suffix)[0])
    assert round(float(image.info.get("dpi", [image.getexif()[282]])[0])) == image.getexif()[282] == 300


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_tagged_face_is_found_in_the_upright_picture(orientation):
    pixels, exif = np.zeros((40, 80), np.uint8), Image.Exif()
    pixels[8:16, 48:72], exif[274] = 255, orientation
    area = (
        b'<mwg-rs:Area stArea:x="0.75" stArea:w="0.3" stArea:h="0.2"><stArea:y>0.3</stArea:y></mwg-rs:Area>'
    )
    source = saved(pixels, "JPEG", exif=exif, xmp=b"<mwg-rs:Regions>%b</mwg-rs:Regions>" % area)
    image = opened(image_bytes(read(source), ".png")[0])
    stated = {
        name: float(value) for name, value in re.findall(rb'stArea:(.)[=">]+([\d.]+)', image.info["xmp"])
    }
    left, top, right, bottom = np.divide(image.point(lambda level: level > 128).getbbox(), image.size * 2)
    seen = {b"x": (left + right) / 2, b"y": (top + bottom) / 2, b"w": right - left, b"h": bottom - top}
    assert stated == pytest.approx(seen)
