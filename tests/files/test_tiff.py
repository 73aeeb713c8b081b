"""TIFFs whose pages, colours or levels are easily misread."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import distance, opened, photo, read, run, saved, tiff

from patchcodec import PatchcodecError
from patchcodec.files.metadata import edits
from patchcodec.files.metadata.directory import Directories, find
from patchcodec.files.picture import Picture, SeveralPictures
from patchcodec.files.write import image_bytes

PHOTO = photo(64, 96)
YCBCR = np.asarray(Image.fromarray(PHOTO).convert("YCbCr"))
VALID = np.add(*np.indices((64, 96))) > 30
REDUCED, MASK = {"subfiletype": 1}, {"subfiletype": 4, "photometric": "mask"}


def pages(*each, **file_options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **file_options) as writer:
        for pixels, options in each:
            writer.write(pixels, metadata=None, **options)
    return file.getvalue()


def by_hand(strip, fields):
    """A TIFF of the photo's size, with `strip` at 8. Values are lists of shorts, or bytes of rationals."""
    strip += bytes(len(strip) % 2)
    layout = {256: [96], 257: [64], 258: [8] * 3, 262: [6], 273: [8], 277: [3], 278: [64], 279: [len(strip)]}
    entries, values = [], b""
    for tag, value in sorted((layout | fields).items()):
        kind, count = (5, len(value) // 8) if isinstance(value, bytes) else (3, len(value))
        slot = value if kind == 5 else struct.pack(f"<{count}H", *value)
        if len(slot) > 4:
            slot, values = struct.pack("<I", 8 + len(strip) + len(values)), values + slot
        entries.append(struct.pack("<HHI4s", tag, kind, count, slot))
    head = b"II*\0" + struct.pack("<I", 8 + len(strip) + len(values))
    return head + strip + values + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)


def subsampled(across, down):
    units = YCBCR.reshape(64 // down, down, 96 // across, across, 3).swapaxes(1, 2)
    units = units.reshape(-1, across * down, 3)
    return np.hstack([units[..., 0], units[..., 1:].mean(1).round()]).astype(np.uint8).tobytes()


@pytest.mark.parametrize("sampling", [(1, 1), (2, 1), (2, 2), (4, 2)])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_subsampled_ycbcr_is_read_and_turned_once(sampling, orientation):
    data = by_hand(zlib.compress(subsampled(*sampling)), {259: [8], 274: [orientation], 530: sampling})
    assert distance(read(data).pixels, np.rot90(PHOTO, {1: 0, 3: 2, 6: 3}[orientation])) < 2.5
    with pytest.raises(PatchcodecError, match="damaged"):
        read(data[:500] + bytes(50) + data[550:])


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "jpeg", "planarconfig": "separate"},
        {"compression": "lzw", "planarconfig": "separate", "byteorder": ">", "bigtiff": True},
        {"compression": "png", "tile": (32, 32)},
    ],
)
def test_ycbcr_in_other_layouts(options):
    stored = np.moveaxis(YCBCR, 2, 0) if "planarconfig" in options else YCBCR
    picture = read(tiff(stored, photometric="ycbcr", subsampling=(1, 1), **options))
    assert distance(picture.pixels, PHOTO) < 2.5
    assert not picture.exact


@pytest.mark.parametrize("levels", [(0, 255, 128, 255, 128, 255), (16, 235, 128, 240, 128, 240)])
@pytest.mark.parametrize("weights", [(2990, 5870, 1140), (2126, 7152, 722)])
def test_ycbcr_of_either_depth_has_libtiffs_colours(levels, weights):
    fields = {529: np.array([(each, 10000) for each in weights], "<u4").tobytes(), 530: [1, 1]}
    fields[532] = np.array([(each, 1) for each in levels], "<u4").tobytes()
    data = by_hand(YCBCR.tobytes(), fields)
    expected = imagecodecs.tiff_decode(data)
    assert np.array_equal(read(data).pixels, expected)
    for scale in (1, 256):
        fields |= {258: [16] * 3, 532: np.array([(each * scale, 1) for each in levels], "<u4").tobytes()}
        deep = read(by_hand((YCBCR.astype("<u2") * 256).tobytes(), fields)).pixels
        assert distance(deep / 257, expected) < 1


@pytest.mark.parametrize("compression", [6, 7, 33007, 34892])
def test_a_jpeg_inside_is_converted_once(compression):
    jpeg = saved(PHOTO, "JPEG", quality=95)
    assert distance(read(by_hand(jpeg, {259: [compression]})).pixels, PHOTO) < 3.5


def test_old_style_jpeg_whose_strip_has_no_header():
    jpeg = saved(PHOTO, "JPEG", quality=95)
    scan = jpeg.index(b"\xff\xda") + 14
    fields = {259: [6], 273: [8 + scan], 279: [len(jpeg) - scan], 512: [1], 513: [8], 514: [scan]}
    assert distance(read(by_hand(jpeg, fields)).pixels, PHOTO) < 3.5


def test_an_unknown_compression_is_named():
    with pytest.raises(PatchcodecError, match="compression JBIG is not supported"):
        read(by_hand(bytes(100), {259: [34661], 262: [2]}))


def test_dicom_that_starts_as_a_tiff_is_named():
    with pytest.raises(PatchcodecError, match="DICOM"):
        read(by_hand(bytes(120) + b"DICM" + PHOTO.tobytes(), {262: [2], 273: [132]}), ".tif")


def reduced(factor):
    return np.asarray(Image.fromarray(PHOTO).reduce(factor))


@pytest.mark.parametrize(
    "each",
    [
        [(PHOTO, {"tile": (32, 32)}), (reduced(4), REDUCED), (reduced(2), REDUCED | {"compression": "jpeg"})],
        [(reduced(4), REDUCED), (PHOTO, {})],
        [(reduced(4), REDUCED), (PHOTO, REDUCED), (reduced(2), REDUCED)],
        [(reduced(4), REDUCED | {"subifds": 1}), (PHOTO, {})],
    ],
)
def test_the_largest_page_is_the_picture(each):
    picture = read(pages(*each))
    assert np.array_equal(picture.pixels, PHOTO)
    assert not picture.notes


def test_a_slide_is_its_largest_page_and_its_label_is_named():
    about = {"description": "Aperio Image Library v10\r\n96x64|AppMag = 20", "tile": (32, 32)}
    picture = read(pages((PHOTO, about), (reduced(4), {}), (photo(20, 20), {"description": "label 20x20"})))
    assert np.array_equal(picture.pixels, PHOTO)
    assert "label" in picture.notes[0]


@pytest.mark.parametrize(
    "each",
    [
        [(PHOTO, {}), (photo(32, 48, seed=9), {})],
        [(PHOTO, {}), (PHOTO[:20, :20], {})],
        [(PHOTO, {}), (reduced(2), {})],
        [(PHOTO, REDUCED), (PHOTO[::-1], REDUCED)],
        [(PHOTO.astype(np.float32), {"photometric": "rgb"}), (VALID, MASK)],
    ],
)
def test_pages_with_something_of_their_own_are_not_dropped(each):
    with pytest.raises(SeveralPictures):
        read(pages(*each))


def test_fields_come_from_the_picture_and_then_from_its_thumbnail():
    first = REDUCED | {"resolution": (72, 72), "software": "small", "extratags": [(271, "s", 0, "Maker")]}
    picture = read(pages((reduced(4), first), (PHOTO, {"resolution": (300, 300), "software": "large"})))
    fields = opened(image_bytes(picture, ".tif")[0]).getexif()
    assert [fields[tag] for tag in (271, 282, 305)] == ["Maker", 300, "large"]


@pytest.mark.parametrize(("channels", "dtype"), [(1, np.uint16), (3, np.uint8), (4, np.uint8)])
def test_a_mask_page_is_transparency(channels, dtype):
    pixels = photo(64, 96, channels, dtype)
    overviews = (pixels[::2, ::2], REDUCED), (VALID[::2, ::2], MASK | {"subfiletype": 5})
    picture = read(pages((pixels, {}), (VALID, MASK), *overviews))
    colour = np.atleast_3d(pixels)[..., :3]
    alpha = pixels[..., 3] if channels == 4 else np.iinfo(dtype).max
    assert np.array_equal(picture.pixels, np.dstack([colour, VALID * alpha]))
    assert picture.is_transparent


def test_only_stated_alpha_is_transparency():
    for extra, expected in (("unassalpha", True), ("unspecified", False)):
        assert (
            read(tiff(photo(channels=4), photometric="rgb", extrasamples=[extra])).is_transparent == expected
        )
    assert not read(by_hand(photo(64, 96, 4).tobytes(), {258: [8] * 4, 262: [2], 277: [4]})).is_transparent


@pytest.mark.parametrize(("largest", "white"), [(3000, None), (3500, None), (4095, 4095), (2047, None)])
def test_the_largest_sample_value_is_white_only_as_a_whole_range(largest, white):
    pixels = np.array([[0, 3000]], np.uint16)
    assert read(tiff(pixels, extratags=[(281, "H", 1, largest)])).white == white


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("white", [1000, 4095])
def test_our_own_tiff_keeps_its_white(channels, white):
    pixels = np.minimum(photo(channels=channels, dtype=np.uint16) >> 4, white)
    assert read(image_bytes(Picture(pixels, {"max": b"%d" % white}), ".tif")[0]).white == white


@pytest.mark.parametrize(
    ("text", "dtype", "options", "expected"),
    [
        ("65535", np.uint16, {}, 65535),
        ("0.0", np.uint8, {}, 0),
        ("-9999", np.uint8, {}, None),
        ("-9999.5", np.float32, {}, -9999.5),
        ("0", np.uint8, {"photometric": "miniswhite"}, 255),
        ("3", np.uint8, {"bitspersample": 4}, 51),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_no_data_follows_the_samples_and_survives_stripping(text, dtype, options, expected):
    picture = read(tiff(np.ones((4, 4), dtype), extratags=[(42113, "s", 0, text)], **options))
    assert picture.nodata == expected
    picture.metadata = edits.stripped(picture.metadata)
    assert read(image_bytes(picture, ".tif")[0]).nodata == expected


@pytest.mark.parametrize("name", [b"", b"SONY DSC \0\0\0"])
def test_a_maker_note_still_finds_its_values_after_the_move(name):
    lens, blank = b"A lens of 50 mm\0", b"?" * 48
    fields = Image.Exif()
    fields[34665] = {37500: blank}
    data = saved(PHOTO, "TIFF", exif=fields.tobytes())
    directory = struct.pack("<HHHIII", 1, 149, 2, len(lens), data.index(blank) + len(name) + 18, 0)
    data = data.replace(blank, (name + directory + lens).ljust(48))
    for suffix in (".tif", ".jpg"):
        written = image_bytes(read(data), suffix)[0]
        written = written[written.index(b"II*\0") :]
        note = find(Directories(written).fields, 34665, 37500)
        assert find(Directories(written, start=note.at + len(name)).fields, 149).value == lens


@pytest.mark.parametrize("nodata", [0, 255])
def test_a_maps_classes_and_no_data_come_back_from_under_their_palette(nodata, tmp_path):
    classes, colormap = np.where(VALID, PHOTO[..., 0] // 2 + 1, nodata), np.zeros((3, 256), np.uint16)
    colormap[:, 1:130] = 257 * np.random.default_rng(0).integers(1, 256, (3, 129))
    source = tiff(classes.astype(np.uint8), colormap=colormap, extratags=[(42113, "s", 0, str(nodata))])
    (tmp_path / "a.tif").write_bytes(source)
    run("encode", tmp_path / "a.tif")
    run("decode", tmp_path / "a.pca", "--format", "original", "-o", tmp_path / "b.tif")
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), classes)
    picture = read(source)
    picture.pixels[0, 0] = 1, 2, 3
    assert read(image_bytes(picture, ".tif")[0]).nodata is None


def test_a_cut_stack_is_no_single_picture_but_a_plane_with_its_description_is():
    stack = tiff(np.stack([PHOTO[..., 0]] * 5), imagej=True, truncate=True)
    with pytest.raises(SeveralPictures):
        read(stack[: len(stack) // 2])
    plane = tiff(PHOTO[..., 0], description="ImageJ=1.53\nimages=5\nslices=5\n", metadata=None)
    assert np.array_equal(read(plane).pixels, PHOTO[..., 0])
