import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data, draw, filters, measure

from patchcodec.cli import main
from patchcodec.pca import shapes


def scene():
    """An ellipse at 30 degrees, and a disc."""
    mask = np.zeros((120, 200), np.uint8)
    mask[draw.ellipse(50, 60, 15, 45, rotation=np.radians(30))] = 255
    mask[draw.disk((80.3, 160.6), 20)] = 255
    return mask


def axes(path, *options):
    return CliRunner().invoke(main, ["axes", str(path), *map(str, options)])


def test_agrees_with_regionprops(monkeypatch):
    monkeypatch.setattr(shapes, "STRIP_PIXELS", 5000)
    mask = data.binary_blobs(256, 0.05, volume_fraction=0.3, rng=1)
    found = shapes.measure_shapes(shapes.find_objects(mask, "dark")[0])
    assert sum(shape.angle is not None for shape in found) > 20
    for shape, region in zip(found, measure.regionprops(measure.label(mask)), strict=True):
        wanted = (region.area, *region.centroid, region.axis_major_length, region.axis_minor_length)
        assert (shape.area, shape.y, shape.x, shape.major, shape.minor) == pytest.approx(wanted, abs=1e-6)
        if shape.angle is not None:  # regionprops measures from the vertical
            assert -90 < shape.angle <= 90
            assert np.cos(np.radians(shape.angle) - region.orientation) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("plain.png", lambda m: m),
        ("bits.png", lambda m: m > 0),
        ("ones.png", lambda m: m // 255),
        ("deep.png", lambda m: m.astype("u2") * 4),
        ("on-white.png", lambda m: 255 - m),
        ("red.png", lambda m: np.dstack([m * 0 + 255, 255 - m, 255 - m])),
        ("alpha.png", lambda m: np.dstack([m * 0, m * 0, m * 0, m])),
        ("lossy.jpg", lambda m: m),
        ("lossy-on-white.jpg", lambda m: 255 - m),
        ("soft.png", lambda m: (255 * filters.gaussian(m, 1)).astype("u1")),
    ],
)
def test_masks_as_people_save_them(name, saved, tmp_path):
    Image.fromarray(saved(scene())).save(tmp_path / name)
    ellipse, disc = json.loads(axes(tmp_path / name, "--json").stdout)
    assert [ellipse[key] for key in ("x", "y", "major", "minor", "angle")] == pytest.approx(
        [60, 50, 90, 30, 30], abs=0.5
    )
    assert (disc["round"], disc["angle"]) == (True, None)


def test_touching_labels_stay_apart():
    mask = np.zeros((20, 20), np.uint16)
    mask[2:6, 2:18], mask[6:18, 2:5] = 1, 300
    found = shapes.measure_shapes(shapes.find_objects(mask)[0])
    assert [(shape.area, shape.angle) for shape in found] == [(64, 0), (36, 90)]


@pytest.mark.parametrize(("level", "areas"), [(0, []), (255, [12])])
def test_empty_and_full(level, areas):
    objects, _ = shapes.find_objects(np.full((3, 4), level, np.uint8))
    assert [shape.area for shape in shapes.measure_shapes(objects)] == areas


def test_text_and_drawing(tmp_path):
    mask, drawn = tmp_path / "mask.png", tmp_path / "drawn.png"
    Image.fromarray(scene()).save(mask)
    assert "too round" in axes(mask, "-o", drawn).stdout.splitlines()[1]
    along_major = np.array([60.5 + 40 * np.cos(np.pi / 6), 50.5 - 40 * np.sin(np.pi / 6)])
    x, y = (3 * along_major).astype(int)
    assert [0xE6, 0x19, 0x4B] in np.asarray(Image.open(drawn))[y - 2 : y + 3, x].tolist()
    assert "--force" in axes(mask, "-o", mask).stderr


def labelled():
    mask = np.zeros((40, 60), np.uint8)
    mask[2:6, 2:18], mask[6:18, 2:5], mask[20:30, 30:34], mask[32:36, 40:55] = 200, 7, 31, 31
    return mask


@pytest.mark.parametrize("form", ["grey", "palette", "deep", "float"])
def test_a_label_image_keeps_its_numbers(form, tmp_path):
    mask = labelled().astype(np.uint16) * 300 if form == "deep" else labelled()
    image = Image.fromarray(mask.astype(np.float32) if form == "float" else mask)
    if form == "palette":
        image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(40, 256, 765).tolist()])
    image.save(path := tmp_path / ("mask.tif" if form == "float" else "mask.png"))
    result = axes(path, "--json")
    wanted = [(region.label, region.area) for region in measure.regionprops(mask)]
    assert [(row["object"], row["area"]) for row in json.loads(result.stdout)] == wanted
    assert "several pieces" in result.stderr
    assert [row["object"] for row in json.loads(axes(path, "--json", "--no-labels").stdout)] == [1, 2, 3, 4]


def test_a_mask_of_classes_is_parted_unless_told(tmp_path):
    mask = np.zeros((10, 60), np.uint8)
    mask[2:8] = np.resize([1, 1, 1, 0, 2, 2, 2, 0, 0, 0], 60)
    mask[2:8, 0] = 0
    Image.fromarray(mask).save(tmp_path / "classes.png")
    assert len(json.loads(axes(tmp_path / "classes.png", "--json").stdout)) == 12
    assert len(json.loads(axes(tmp_path / "classes.png", "--json", "--labels").stdout)) == 2


def test_a_folder_becomes_one_table(tmp_path):
    (masks := tmp_path / "masks").mkdir()
    Image.fromarray(scene()).save(masks / "=a.png")
    Image.fromarray(labelled()).save(masks / "b.png")
    (masks / "cut.png").write_bytes((masks / "b.png").read_bytes()[:60])
    result = axes(masks, "--csv", "-o", masks / "drawn")
    assert (result.exit_code, result.stderr.count("cut.png")) == (1, 1)
    rows = [(row["file"], int(row["object"])) for row in csv.DictReader(result.stdout.splitlines())]
    assert rows == [("'=a.png", 1), ("'=a.png", 2), ("b.png", 7), ("b.png", 31), ("b.png", 200)]
    assert len(list((masks / "drawn").iterdir())) == 2
    axes(masks / "=a.png", masks / "b.png", "-o", tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes() == result.stdout_bytes


def test_a_reader_that_leaves_early_gets_no_complaint(tmp_path):
    Image.fromarray(scene()).save(tmp_path / "mask.png")
    command = [sys.executable, "-c", "from patchcodec.cli import main; main()", "axes", tmp_path / "mask.png"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
