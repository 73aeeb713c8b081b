"""The napari reader, against napari's own model of a viewer, which needs no screen."""

import numpy as np
import pytest
import tifffile
from sample_files import photo, run, saved
from stack_samples import cube, measured

import patchcodec
from patchcodec.napari import get_reader

ViewerModel = pytest.importorskip("napari.components").ViewerModel
npe2 = pytest.importorskip("npe2")

STACK = measured(cube(24, 20, 30)).reshape(4, 3, 2, 20, 30)


def layers_of(path):
    npe2.PluginManager.instance().discover()
    return ViewerModel().open(path, plugin="patchcodec")


OME = {"PhysicalSizeX": 250, "PhysicalSizeY": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}
OME |= {"PhysicalSizeZ": 2, "TimeIncrement": 5, "Channel": {"Name": ["DAPI", "GFP"]}}
IMAGEJ = {"spacing": 2, "unit": "um", "finterval": 5}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"ome": True, "metadata": {"axes": "TZCYX"} | OME}, ["a DAPI", "a GFP"]),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"axes": "TZCYX"} | IMAGEJ}, ["a C0", "a C1"]),
    ],
)
def test_a_stack_has_its_channels_and_scale_and_stays_lazy(tmp_path, options, names):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    run("encode", tmp_path / "a.tif", "--lossless")
    layers = layers_of(tmp_path / "a.pca")
    assert [layer.name for layer in layers] == names
    for channel, layer in enumerate(layers):
        assert not isinstance(layer.data, np.ndarray)
        np.testing.assert_array_equal(layer.data, STACK[:, :, channel])
        np.testing.assert_allclose(layer.scale, (5, 2, 0.25, 0.25))


def test_a_photo_is_one_layer_in_colour(tmp_path):
    patchcodec.imwrite(tmp_path / "a.pca", photo(40, 50), lossless=True)
    (layer,) = layers_of(tmp_path / "a.pca")
    assert layer.rgb
    np.testing.assert_array_equal(layer.data, photo(40, 50))


def test_bands_that_come_last_get_a_slider(tmp_path):
    bands = measured(cube(12, 20, 30))
    patchcodec.imwrite(tmp_path / "a.pca", np.moveaxis(bands, 0, -1), axes="YXC", lossless=True)
    (layer,) = layers_of(tmp_path / "a.pca")
    np.testing.assert_array_equal(layer.data, bands)


def test_other_files_are_left_to_other_readers(tmp_path):
    (tmp_path / "a.pca").write_bytes(saved(photo(), "PNG"))
    assert get_reader(str(tmp_path / "a.pca")) is None
    assert get_reader(str(tmp_path)) is None
