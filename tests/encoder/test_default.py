"""With no target, an ordinary 8-bit picture is lossy, and everything else is exact."""

import json

import numpy as np
import pytest
from PIL import Image
from sample_files import photo, run, saved, tiff

import patchcodec

GREY, COLOUR = photo(120, 120, 1), photo(120, 120)
GEOTIFF = [(33550, "d", 3, (1, 1, 0))]


@pytest.mark.parametrize(
    ("data", "target", "why"),
    [
        (tiff(COLOUR), "quality 70", "ordinary"),
        (saved(GREY, "BMP"), "quality 70", "ordinary"),
        (tiff(GREY * np.uint16(9)), "exact", "uint16"),
        (tiff(GREY / np.float32(7)), "exact", "float32"),
        (tiff(np.stack([GREY, GREY.T])), "exact", "stack"),
        (tiff(GREY, imagej=True), "exact", "ImageJ"),
        (tiff(COLOUR, ome=True), "exact", "OME"),
        (tiff(COLOUR, extratags=GEOTIFF), "exact", "GeoTIFF"),
        (saved(Image.fromarray(COLOUR).quantize(), "PNG"), "exact", "palette"),
        (tiff(GREY // 4), "exact", "few values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_file_says_which_default_applied_and_why(data, target, why, tmp_path):
    (tmp_path / "a").write_bytes(data)
    record = json.loads(run("encode", tmp_path / "a", "--json").stdout)
    assert (record["target"], record["is_default"]) == (target, True) and why in record["why"]
    assert patchcodec.info((tmp_path / "a.pca").read_bytes()).lossless == (target == "exact")
