"""RAW files, as DNGs that are made here from a photo with simulated noise."""

import io
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import rawpy
import tifffile
from codec_samples import psnr
from noise_samples import gauss
from PIL import Image, ImageCms
from sample_files import run
from skimage import data

from patchcodec import PatchcodecError
from patchcodec.files.formats import raw
from patchcodec.files.write import image_bytes

BLACK, WHITE, NEUTRAL = 1024, 16383, np.array([0.5, 1, 0.625])
BAYER = np.array([[0, 1], [1, 2]])
X_TRANS = np.array(
    [[int(site) for site in row] for row in ("110112", "112110", "201021", "112110", "110112", "021201")]
)
FROM_XYZ = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])
PHOTO = np.pad(data.astronaut(), ((2, 2), (8, 8), (0, 0)), "edge")  # LibRaw takes no smaller X-Trans
SCENE = (PHOTO / 255) ** 2.2
SCENE[:48] = 0.004  # a neutral shadow, far under the noise
SCENE[-24:] = 4  # and a burnt-out highlight


def dng(pattern=BAYER, noise=0, orientation=1, scene=SCENE, more=()):
    """With no pattern, every pixel has all three colours."""
    counts = scene * NEUTRAL * (WHITE - BLACK) + BLACK + gauss(scene.shape, noise)
    matrix = [n for value in (NEUTRAL[:, None] * FROM_XYZ).ravel() for n in (round(value * 10000), 10000)]
    tags = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model 1"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
        (50721, "2i", 9, matrix),
        (50728, "2I", 3, [n for value in NEUTRAL for n in (int(value * 1000), 1000)]),
        (50778, "H", 1, 21),
        *more,
    ]
    if pattern is not None:
        sites = np.tile(pattern, np.array(scene.shape[:2]) // len(pattern))
        counts = np.take_along_axis(counts, sites[..., None], 2)[..., 0]
        tags += [(33421, "H", 2, pattern.shape), (33422, "B", pattern.size, pattern.ravel().tolist())]
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        np.rint(counts).clip(0, WHITE).astype(np.uint16),
        photometric="linear_raw" if pattern is None else "cfa",
        planarconfig="contig" if pattern is None else None,
        extrasamples=False,
        extratags=tags,
        datetime="2020:01:02 03:04:05",
        metadata=None,
    )
    return file.getvalue()


def developed(file, **options):
    return raw.develop(io.BytesIO(file), lambda width, height: None, **options)[0]


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, None], ids=["Bayer", "X-Trans", "linear"])
def test_noise_goes_before_development_so_shadows_stay_neutral(pattern):
    clean, noisy = (developed(dng(pattern, noise), strength=0).pixels / 257 for noise in (0, 200))
    result = developed(dng(pattern, 200)).pixels / 257
    is_straight = (SCENE[56:160] < 0.5).all(axis=2)  # highlights are compressed
    assert psnr(clean[56:160][is_straight], PHOTO[56:160][is_straight]) > 27
    assert psnr(result, clean) > psnr(noisy, clean) + 5
    shadows = [pixels[4:40].mean(axis=(0, 1)) for pixels in (clean, noisy, result)]
    assert np.abs(shadows[1] - shadows[0]).max() > 5
    assert np.abs(shadows[2] - shadows[0]).max() < 0.35 * np.abs(shadows[1] - shadows[0]).max()
    assert result[-16:].min() > 254


def test_the_tiff_is_upright_with_a_profile_and_the_cameras_exif():
    picture = developed(dng(orientation=6), strength=0)
    np.testing.assert_array_equal(picture.pixels, np.rot90(developed(dng(), strength=0).pixels, -1))
    file = image_bytes(picture, ".tif")[0]
    assert tifffile.imread(io.BytesIO(file)).dtype == np.uint16
    tags = Image.open(io.BytesIO(file)).tag_v2
    assert (tags[271], tags[272], tags[306], tags.get(274, 1)) == (
        "Maker",
        "Model 1",
        "2020:01:02 03:04:05",
        1,
    )
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(tags[34675]))
    assert not [tag for tag in tags if tag > 50000 or tag == 33422]


def test_a_stated_sigma_is_in_counts():
    clean, noisy = (developed(dng(noise=noise), strength=0).pixels / 257 for noise in (0, 200))
    assert psnr(developed(dng(noise=200), sigma=200).pixels / 257, clean) > psnr(noisy, clean) + 5


@pytest.mark.parametrize("length", [0, 300, 20000])
def test_a_damaged_file_is_named(length):
    with pytest.raises(PatchcodecError, match="damaged"):
        developed(dng()[:length])


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(PatchcodecError, match=r"patchcodec\[raw\]"):
        developed(dng())


def flat(colour):
    return np.full((96, 144, 3), colour, float)


def in_levels(scene, *more):
    return developed(dng(scene=scene, more=more), strength=0).pixels / 257


def srgb(light):
    return 255 * (1.055 * np.power(light, 1 / 2.4) - 0.055)


def opcodes(*entries):
    body = b"".join(struct.pack(">4I", code, 0x01030000, 0, len(data)) + data for code, data in entries)
    return 7, len(body) + 4, struct.pack(">I", len(entries)) + body


@pytest.mark.parametrize("brightest", [0.2, 0.8, 5])
@pytest.mark.parametrize("stops", [0, 1])
def test_exposure_is_the_files_own_whatever_is_brightest(brightest, stops):
    scene = flat((0.2, 0.1, 0.05))
    scene[:16, :16] = brightest
    pixels = in_levels(scene, (50730, "2i", 1, (stops, 1)))
    np.testing.assert_allclose(pixels[60, 60], srgb(scene[60, 60] * 2**stops), atol=0.3)


def test_highlights_that_the_sensor_held_stay_apart_and_burnt_ones_are_not_tinted():
    reds = [in_levels(flat((red, 0.4, 0.1)))[48, 72, 0] for red in (0.9, 1.2, 1.5, 1.8)]
    assert np.diff(reds).min() > 5
    for light in (1.1, 1.5, 1.8, 3):  # green saturates at 1, blue at 1.6 and red at 2
        assert np.ptp(in_levels(flat(light))[48, 72]) < 1


def test_the_picture_is_the_default_crop_of_the_active_area():
    area = (50829, "H", 4, (12, 24, 516, 528))
    crop = (50719, "H", 2, (10, 6)), (50720, "H", 2, (400, 300))
    np.testing.assert_array_equal(in_levels(SCENE, area, *crop), in_levels(SCENE, area)[6:306, 10:410])


@pytest.mark.parametrize("kind", ["maps", "radial"])
def test_a_lenses_shading_is_undone(kind):
    def gains(rows, columns):
        squares = np.add.outer((96 * (rows - 0.5)) ** 2, (144 * (columns - 0.5)) ** 2) / (48**2 + 72**2)
        return 1 + squares[..., None] * ([2.6, 2.0, 1.8] if kind == "maps" else [2.0] * 3)

    points = gains(np.linspace(0, 1, 13), np.linspace(0, 1, 17)).astype(">f4")
    heads = [
        struct.pack(">10I4dI", *site, 96, 144, 0, 1, 2, 2, 13, 17, 1 / 12, 1 / 16, 0, 0, 1)
        for site in np.ndindex(2, 2)
    ]
    maps = [(9, head + points[..., colour].tobytes()) for head, colour in zip(heads, BAYER.flat, strict=True)]
    radial = (3, struct.pack(">7d", 2, 0, 0, 0, 0, 0.5, 0.5))
    field = (51009, *opcodes(*maps)) if kind == "maps" else (51022, *opcodes(radial))
    wall = in_levels(0.3 / gains((np.arange(96) + 0.5) / 96, (np.arange(144) + 0.5) / 144), field)
    np.testing.assert_allclose(wall[4:-4, 4:-4], srgb(0.3), atol=1)


def test_x_trans_with_a_wide_margin():
    clean, noisy = (
        dng(X_TRANS, noise, scene=np.tile(SCENE, (2, 1, 1))[:540], more=[(50829, "H", 4, (12, 0, 540, 528))])
        for noise in (0, 200)
    )
    expected, before = (developed(file, strength=0).pixels / 257 for file in (clean, noisy))
    assert psnr(developed(noisy).pixels / 257, expected) > psnr(before, expected) + 4


def raf():
    """Fujifilm's own format, which leaves the EXIF to its preview."""
    exif, preview = Image.Exif(), io.BytesIO()
    exif.endian, exif[271], exif[272], exif[274] = "<", "FUJIFILM", "X-A1", 6
    exif.get_ifd(0x8769)[42036] = "A lens"
    Image.fromarray(PHOTO[:64, :96]).save(preview, "JPEG", exif=exif)
    sites = np.tile(BAYER, (128, 192))
    light = np.take_along_axis(SCENE[:256, :384] * NEUTRAL, sites[..., None], 2)[..., 0]
    counts = np.random.default_rng(0).poisson(400 * light) * 4
    size, data = struct.pack(">2H", *counts.shape), counts.astype("<u2").tobytes()
    records = {
        0x100: size,
        0x121: size,
        0x130: bytes([12] * 4),
        0x2FF0: struct.pack(">4H", 300, 600, 300, 480),
    }
    table = len(records).to_bytes(4) + b"".join(struct.pack(">2H", t, len(v)) + v for t, v in records.items())
    fields = {0xF001: 384, 0xF002: 256, 0xF003: 12, 0xF007: 256, 0xF008: len(data)}
    sensor = b"II*\0" + struct.pack("<IHHHIIIH", 8, 1, 0xF000, 13, 1, 26, 0, len(fields))
    sensor += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in fields.items())
    jpeg = preview.getvalue()
    parts = [jpeg[:2] + jpeg[jpeg.index(b"\xff\xe1") :], table, sensor.ljust(256, b"\0") + data]
    starts = np.cumsum([148, *map(len, parts)])
    head = (b"FUJIFILMCCD-RAW 0201FF129502X-A1".ljust(60, b"\0") + b"0100").ljust(84, b"\0")
    head += b"".join(struct.pack(">2I", at, len(part)) for at, part in zip(starts, parts, strict=False))
    return b"".join([head.ljust(148, b"\0"), *parts])


def with_preview():
    """As Adobe lays a DNG out: a preview, and under it the counts, in compressed tiles."""
    file = io.BytesIO()
    with (
        tifffile.TiffFile(io.BytesIO(dng(noise=100, orientation=8))) as plain,
        tifffile.TiffWriter(file) as out,
    ):
        page = plain.pages[0]
        tags = [
            tag.astuple()
            for tag in page.tags
            if tag.code in (271, 272, 274, 33421, 33422) or tag.code > 50000
        ]
        own = [tag for tag in tags if tag[0] in (33421, 33422, 50714, 50717)]
        own += [
            (50719, "H", 2, (8, 8)),
            (50720, "H", 2, (500, 480)),
            (51022, *opcodes((3, struct.pack(">7d", 1, 0, 0, 0, 0, 0.5, 0.5)))),
        ]
        out.write(
            PHOTO[:32, :32],
            subfiletype=1,
            subifds=1,
            metadata=None,
            extratags=[t for t in tags if t not in own],
        )
        coding = {
            "compression": "jpeg",
            "compressionargs": {"lossless": True, "bitspersample": 16},
            "bitspersample": 16,
        }
        out.write(page.asarray(), photometric="cfa", tile=(128, 128), metadata=None, extratags=own, **coding)
    return file.getvalue()


RAW_FILES = {
    "Bayer.dng": lambda: dng(noise=200),
    "X-Trans.dng": lambda: dng(X_TRANS, 200),
    "linear.dng": lambda: dng(None, 200),
    "preview.dng": with_preview,
    "Fujifilm.raf": raf,
}


def as_dng(file, **options):
    return raw.as_dng(io.BytesIO(file), lambda width, height: None, **options)[0]


@pytest.mark.parametrize("name", RAW_FILES)
def test_a_dng_develops_as_its_source_does(name):
    source = RAW_FILES[name]()
    direct, later = developed(source), developed(as_dng(source), strength=0)
    assert psnr(later.pixels / 257, direct.pixels / 257) > 60
    assert psnr(later.pixels / 257, developed(source, strength=0).pixels / 257) < 45
    before, after = (
        Image.open(io.BytesIO(image_bytes(each, ".png")[0])).getexif() for each in (direct, later)
    )
    assert (after[272], after.get_ifd(0x8769)) == (before[272], before.get_ifd(0x8769))


@pytest.mark.parametrize("name", RAW_FILES)
def test_a_dng_clips_no_count(name):
    source = RAW_FILES[name]()
    with rawpy.imread(io.BytesIO(source)) as expected:
        counts = tifffile.imread(io.BytesIO(as_dng(source, strength=0)))
        np.testing.assert_array_equal(np.atleast_3d(counts), np.atleast_3d(expected.raw_image)[..., :3])


def test_a_dng_keeps_its_lens_corrections_and_loses_its_noisy_preview():
    with (
        tifffile.TiffFile(io.BytesIO(with_preview())) as old,
        tifffile.TiffFile(io.BytesIO(as_dng(with_preview()))) as new,
    ):
        assert new.pages[0].tags[51022].value == old.pages[0].pages[0].tags[51022].value
        assert len(new.pages) == 1 and not new.pages[0].subifds


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
@pytest.mark.parametrize("name", ["Bayer.dng", "X-Trans.dng", "preview.dng"])
def test_darktable_develops_the_dng_as_it_does_the_source(name, tmp_path):
    pictures, source = [], RAW_FILES[name]()
    for stem, file in (("old", source), ("new", as_dng(source, strength=0))):
        (tmp_path / f"{stem}.dng").write_bytes(file)
        words = [f"{stem}.dng", f"{stem}.tif", "--core", "--configdir", "config", "--cachedir", "cache"]
        subprocess.run(["darktable-cli", *words], cwd=tmp_path, check=True, capture_output=True)
        pictures.append(tifffile.imread(tmp_path / f"{stem}.tif")[8:-8, 8:-8].astype(int))
    # Between two runs on one file, darktable itself differs by a level, and by far more along the edges.
    np.testing.assert_allclose(*pictures, rtol=0, atol=1)


def test_the_command_writes_tiff_unless_it_is_asked_for_dng(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.raf").write_bytes(raf())
    (tmp_path / "b.raw").write_bytes(np.random.default_rng(0).integers(100, 140, 2247168, "u1").tobytes())
    run("denoise", ".", "--strength", 0)
    run("denoise", "a.raf", "--format", "dng")
    run("denoise", "a.raf", "-o", "clean.DNG")
    assert tifffile.imread("a.denoised.tif").shape == (384, 256, 3)
    assert tifffile.imread("b.denoised.tif").ndim == 3  # a Kodak C330, which LibRaw knows by its size
    np.testing.assert_array_equal(tifffile.imread("a.denoised.dng"), tifffile.imread("clean.DNG"))
    assert "only a RAW file" in run("denoise", "a.denoised.tif", "-o", "c.dng", status=1).stderr
