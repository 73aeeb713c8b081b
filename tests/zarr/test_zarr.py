"""The Zarr codec."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from sample_files import (
    collection_model,
    photo,
)
from stack_samples import cube, measured, rms

import patchcodec
from patchcodec import PatchcodecError

zarr = pytest.importorskip("zarr")
numcodecs = pytest.importorskip("numcodecs")
PatchCodec = pytest.importorskip("patchcodec.zarr").PatchCodec
PatchCompressor = pytest.importorskip("patchcodec.zarr").PatchCompressor


def volume(shape, dtype=np.uint8):
    return np.resize(photo(64, 60, 1, dtype), shape)


def create(store, shape, chunks, dtype, shards=None, **options):
    codec = PatchCodec(**options)
    return zarr.create_array(
        store, shape=shape, chunks=chunks, shards=shards, dtype=dtype, serializer=codec, compressors=None
    )


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((), ()),
        ((70,), (32,)),
        ((50, 60), (32, 32)),
        ((50, 60, 3), (32, 32, 3)),
        ((30, 60, 2), (32, 60, 1)),
        ((5, 30, 60), (2, 30, 60)),
        ((2, 2, 3, 14, 60), (1, 2, 2, 14, 60)),
        ((2, 14, 20, 4), (2, 14, 20, 4)),
    ],
)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
def test_zarr_holds_its_bound_for_any_axes(shape, chunks, dtype):
    values = volume(shape, np.dtype(dtype).type)
    array = create({}, shape, chunks, dtype, max_error=2)
    array[...] = values
    assert np.abs(array[...] - values.astype(int)).max() <= 2


@pytest.mark.parametrize("shards", [None, (4, 48, 60)])
def test_zarr_error_does_not_grow_with_partial_writes(shards):
    values = volume((4, 48, 60))
    array = create({}, values.shape, (4, 24, 60), "u1", shards, max_error=4)
    for plane in range(2):
        array[plane] = values[plane]
    for top in range(0, 48, 6):
        array[2:, top : top + 6] = values[2:, top : top + 6]
    errors = np.abs(array[...] - values.astype(int))
    assert errors.max() <= 4
    np.testing.assert_array_equal(
        array[1, :24], patchcodec.decode(patchcodec.encode(values[1, :24], max_error=4, tune="psnr"))
    )


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_zarr_rotates_a_chunk_and_a_later_write_leaves_the_other_planes(dtype):
    values, stores = measured(cube(), sigma=2, dtype=dtype), ({}, {})
    for store, depth in zip(stores, (1, len(values)), strict=True):
        array = create(store, values.shape, (depth, 48, 48), dtype, max_error=12)
        array[...] = values
    alone, together = (sum(len(data) for name, data in store.items() if name[0] == "c") for store in stores)
    assert together < alone / 3
    expected = array[...]
    assert np.abs(expected - values.astype(float)).max() <= 12
    for plane, new in ((3, values[9]), (5, 0), (3, values[1]), (5, values[2])):
        array[plane] = expected[plane] = new
        np.testing.assert_array_equal(array[...], expected)


@pytest.mark.parametrize("depth", [1, 4])
def test_zarr_padding_is_not_picture(depth):
    values = (cube(3, 72, 72) * 255).astype(np.uint8)
    array = create({}, values.shape, (depth, 64, 64), "u1", psnr=40)
    array[...] = values
    assert (
        max(rms(array[part], values[part]) for part in (np.s_[:], np.s_[:, 64:], np.s_[:, 64:, 64:])) <= 2.55
    )


def test_a_chunk_of_one_file_for_each_plane_still_opens(tmp_path):
    values, array = volume((3, 24, 36)), create(tmp_path, (3, 24, 36), (3, 24, 36), "u1", lossless=True)
    files = [patchcodec.encode(plane, lossless=True) for plane in values]
    (tmp_path / "c/0/0").mkdir(parents=True)
    (tmp_path / "c/0/0/0").write_bytes(b"".join(len(data).to_bytes(4, "little") + data for data in files))
    np.testing.assert_array_equal(array[...], values)


def test_the_recipe_in_the_docs_keeps_every_series(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = measured(cube(6, 24, 30)).reshape(3, 2, 24, 30), measured(cube(1, 20, 20))[0]
    with tifffile.TiffWriter("stack.tif", ome=True) as writer:
        for array in arrays:
            writer.write(array, photometric="minisblack")
    page = (Path(__file__).parents[2] / "docs/integrations.md").read_text(encoding="utf-8")
    exec(next(code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "zarr" in code), {})
    for number, array in enumerate(arrays):
        assert np.abs(zarr.open_array(f"stack.zarr/{number}")[...] - array.astype(int)).max() <= 2


def test_a_zarr_array_carries_what_decodes_it(tmp_path):
    model, pixels = collection_model(), photo(48, 48)
    create(tmp_path, pixels.shape, pixels.shape, "u1", quality=50, model=model)[...] = pixels
    assert json.loads((tmp_path / "zarr.json").read_text())["codecs"][0]["name"] == "patchcodec"
    script = "import sys, numpy, zarr; numpy.save(sys.stdout.buffer, zarr.open_array(sys.argv[1])[...])"
    output = subprocess.run(
        [sys.executable, "-c", script, tmp_path], check=True, stdout=subprocess.PIPE
    ).stdout
    expected = patchcodec.decode(patchcodec.encode(pixels, quality=50, tune="psnr", model=model), model=model)
    np.testing.assert_array_equal(np.load(io.BytesIO(output)), expected)


def test_zarr_refusals(tmp_path):
    for options in ({}, {"quality": 50, "max_error": 2}):
        with pytest.raises(PatchcodecError, match="exactly one"):
            PatchCodec(**options)
    for options in (
        {"quality": 200},
        {"max_error": -1},
        {"psnr": 40, "effort": 0},
        {"psnr": 40, "tune": "x"},
    ):
        with pytest.raises(PatchcodecError, match="must be"):
            PatchCodec(**options)
    with pytest.raises(PatchcodecError, match="complex"):
        create({}, (4, 4), (4, 4), "c8", quality=50)
    array = create(tmp_path, (24, 36), (24, 36), "u1", lossless=True)
    array[...] = photo(channels=1)
    (tmp_path / "c/0/0").write_bytes((tmp_path / "c/0/0").read_bytes()[:-1])
    with pytest.raises(PatchcodecError, match="cut short"):
        array[...]


def create_in_format_2(store, shape, chunks, dtype, codec, **options):
    return zarr.create_array(
        store, shape=shape, chunks=chunks, dtype=dtype, compressors=codec, zarr_format=2, **options
    )


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((70,), (32,)),
        ((5, 1, 60), (4, 1, 60)),
        ((6, 60, 2), (1, 60, 2)),
        ((50, 60), (32, 32)),
        ((50, 60, 3), (32, 32, 3)),
        ((2, 1, 5, 30, 60), (1, 1, 3, 32, 60)),
    ],
)
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("order", "CF")
def test_format_2_holds_its_bound_through_partial_writes(shape, chunks, dtype, order):
    data = volume(shape).astype(dtype)
    array = create_in_format_2({}, shape, chunks, dtype, PatchCompressor(max_error=3), order=order)
    for start in range(0, shape[-1], 7):
        array[..., start : start + 7] = data[..., start : start + 7]
    assert np.abs(array[...].astype(float) - data).max() <= 3


def test_format_2_is_exact_behind_a_filter_of_differences():
    data = volume((40, 60), np.uint16)
    array = create_in_format_2(
        {}, data.shape, data.shape, "u2", PatchCompressor(max_error=50), filters=numcodecs.Delta("u2")
    )
    array[...] = data
    np.testing.assert_array_equal(array[...], data)


def test_format_2_is_small_and_opens_in_a_program_that_never_imports_patchcodec(tmp_path):
    data = measured(cube(8)).reshape(1, 1, 8, 48, 48)
    create_in_format_2(tmp_path, data.shape, data.shape, "u2", PatchCompressor(max_error=40))[...] = data
    assert json.loads((tmp_path / ".zarray").read_text())["compressor"]["id"] == "patchcodec"
    assert (tmp_path / "0.0.0.0.0").stat().st_size < data.nbytes / 4
    program = "import sys, numpy, zarr; numpy.save(sys.argv[1] + '/out', zarr.open(sys.argv[1])[...])"
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert np.abs(np.load(tmp_path / "out.npy").astype(float) - data).max() <= 40


def test_a_stated_fill_value_is_no_data():
    samples = measured(cube(1, 60, 60))[0]
    fill = int(np.median(samples))
    codec = PatchCodec(max_error=9)
    array = zarr.create_array({}, data=samples, fill_value=fill, serializer=codec, compressors=None)
    assert (array[:] != samples).any() and np.array_equal(array[:] == fill, samples == fill)


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize("shards", [None, (60, 60)])
def test_a_bound_holds_behind_a_filter(shards):
    samples, filters = measured(cube(1, 60, 60))[0], [zarr.codecs.numcodecs.Delta(dtype="u2")]
    options = {"filters": filters, "serializer": PatchCodec(max_error=2), "compressors": None}
    array = zarr.create_array({}, data=samples, chunks=(30, 30), shards=shards, **options)
    assert np.abs(array[:] - samples.astype(int)).max() <= 2
