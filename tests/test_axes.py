import json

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
