"""`imread`, `imwrite` and `open`."""

import pickle
import tracemalloc

import numpy as np
import pytest
import tifffile
from sample_files import camera_exif, collection_model, displayed, photo, run, saved
from stack_samples import cube, measured, small_blocks

import patchcodec
from patchcodec import PatchcodecError
from patchcodec.format.decoder.block import load_layer
from patchcodec.reader import stack as stack_reading


def random_index(random, shape):
    """Of every kind that NumPy takes. Arrays in one index share their length, or they could not broadcast."""

    def bound(length):
        return None if random.random() < 0.3 else int(random.integers(-length - 2, length + 3))

    def part(length):
        return [
            int(random.integers(-length, length)),
            slice(bound(length), bound(length)),
            slice(bound(length), bound(length), int(random.choice([-7, -1, 2, 30]))),
            random.integers(-length, length, 3).tolist(),
            random.permutation(length) < 3 if length >= 3 else slice(None),
        ][random.integers(5)]

    parts = [part(length) for length in shape]
    first, last = sorted(random.integers(0, len(shape) + 1, 2))
    if random.random() < 0.5:
        parts[first:last] = [...]
    if random.random() < 0.2:
        parts.insert(first, None)
    return tuple(parts)


@pytest.fixture(params=["grey", "wide", "TCYX", "ZYXS", "YXC", "kept"])
def path(request, tmp_path):
    path, bands = tmp_path / "a.pca", measured(cube(12, 50, 60))
    if request.param == "kept":
        (tmp_path / "a.jpg").write_bytes(saved(photo(50, 60), "JPEG"))
        run("encode", tmp_path / "a.jpg", "--lossless")
    elif request.param == "grey":
        patchcodec.imwrite(path, photo(50, 60, 1))
    elif request.param == "wide":
        patchcodec.imwrite(path, np.tile(photo(30, 200), (1, 9, 1)), effort=1)
    else:
        stacks = {
            "TCYX": bands.reshape(4, 3, 50, 60).astype(np.float32),
            "ZYXS": np.moveaxis(bands.reshape(4, 3, 50, 60), 1, -1),
            "YXC": np.moveaxis(bands, 0, -1).astype(np.int16),
        }
        with small_blocks():
            patchcodec.imwrite(path, stacks[request.param], axes=request.param, max_error=20)
    return path


def test_any_index_gives_what_numpy_would(path):
    whole, random = patchcodec.decode(path.read_bytes()), np.random.default_rng(0)
    np.testing.assert_array_equal(patchcodec.imread(path), whole, strict=True)
    with patchcodec.open(path) as lazy:
        assert (lazy.shape, lazy.dtype, lazy.ndim) == (whole.shape, whole.dtype, whole.ndim)
        assert lazy.info == patchcodec.info(path.read_bytes())
        np.testing.assert_array_equal(np.asarray(lazy), whole, strict=True)
        for key in [whole > whole.mean(), [], *(random_index(random, whole.shape) for _ in range(40))]:
            np.testing.assert_array_equal(lazy[key], whole[key], err_msg=repr(key), strict=True)
        for key in (len(whole), 0.5, (0,) * 6):
            with pytest.raises(IndexError):
                lazy[key]
    with pytest.raises(PatchcodecError, match="closed"):
        lazy[0]


def test_dask_and_other_processes_read_it(path):
    dask_array = pytest.importorskip("dask.array")
    whole = patchcodec.imread(path)
    with patchcodec.open(path) as lazy, pickle.loads(pickle.dumps(lazy)) as copy:
        np.testing.assert_array_equal(dask_array.from_array(lazy, lazy.chunks)[1::2].compute(), whole[1::2])
        np.testing.assert_array_equal(copy[-1], whole[-1])


def test_dask_tells_a_file_from_the_one_that_replaced_it(tmp_path):
    dask_array = pytest.importorskip("dask.array")
    both = []
    for value in (3, 5):
        patchcodec.imwrite(tmp_path / "a.pca", np.full((9, 9), value, np.uint8), lossless=True)
        both.append(dask_array.from_array(patchcodec.open(tmp_path / "a.pca")))
    assert (both[1] - both[0]).max().compute() == 2


def test_a_slice_decodes_its_own_blocks_and_reads_little_else(tmp_path, monkeypatch):
    frames = np.random.default_rng(0).integers(0, 60000, (200, 96, 96), np.uint16)
    with small_blocks(group=4, tile=48):
        patchcodec.imwrite(tmp_path / "a.pca", frames, axes="TYX", lossless=True, effort=1)
    patchcodec.imread(tmp_path / "a.pca", index=0)  # loads the kernels
    asked, read = [], stack_reading.StoredStack.read
    monkeypatch.setattr(
        stack_reading.StoredStack, "read", lambda *given: asked.append(given[2]) or read(*given)
    )
    tracemalloc.start()
    with patchcodec.open(tmp_path / "a.pca") as lazy:
        found = lazy[::100, 50:60, -20:]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(found, frames[::100, 50:60, -20:])
    assert sorted(planes.start for planes in asked) == [0, 100]
    assert peak < frames.nbytes / 5


def test_the_planes_of_a_group_share_the_work(tmp_path, monkeypatch):
    patchcodec.imwrite(tmp_path / "a.pca", measured(cube(12), gain=4321), axes="CYX", max_error=50)
    whole, decoded = patchcodec.imread(tmp_path / "a.pca"), []
    monkeypatch.setattr(
        stack_reading, "load_layer", lambda *given: decoded.append(given[0].data) or load_layer(*given)
    )
    np.testing.assert_array_equal(list(patchcodec.open(tmp_path / "a.pca")), whole)
    assert len(decoded) == len(set(map(bytes, decoded))) > 0


def test_a_series_is_chosen_by_its_number(tmp_path):
    both = [measured(cube(3, 20, 30)), measured(cube(5, 16, 16))]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for series in both:
            writer.write(series, photometric="minisblack")
    run("encode", tmp_path / "a.tif", "--lossless")
    for place, series in enumerate(both):
        with patchcodec.open(tmp_path / "a.pca", place) as lazy:
            np.testing.assert_array_equal(lazy[1:], series[1:])
    with pytest.raises(PatchcodecError, match="series"):
        patchcodec.open(tmp_path / "a.pca", 2)


def test_a_model_goes_beside_the_file_and_is_found_there(tmp_path):
    patchcodec.imwrite(tmp_path / "a.pca", photo(), model=collection_model())
    whole = patchcodec.decode((tmp_path / "a.pca").read_bytes(), model=collection_model())
    np.testing.assert_array_equal(patchcodec.imread(tmp_path / "a.pca"), whole)
    np.testing.assert_array_equal(patchcodec.open(tmp_path / "a.pca")[3], whole[3])


def test_a_kept_jpeg_is_upright_as_in_other_viewers(tmp_path):
    (tmp_path / "a.jpg").write_bytes(data := saved(photo(), "JPEG", exif=camera_exif(6)))
    run("encode", tmp_path / "a.jpg", "--lossless")
    np.testing.assert_array_equal(patchcodec.open(tmp_path / "a.pca"), displayed(data))


def test_refusals_leave_the_old_file(tmp_path):
    patchcodec.imwrite(tmp_path / "a.pca", photo())
    before = (tmp_path / "a.pca").read_bytes()
    with pytest.raises(PatchcodecError):
        patchcodec.imwrite(tmp_path / "a.pca", photo(), quality=101)
    assert (tmp_path / "a.pca").read_bytes() == before
    (tmp_path / "b.pca").write_bytes(saved(photo(), "PNG"))
    (tmp_path / "c.pca").write_bytes(before[:-9])
    for read in (patchcodec.imread, lambda path: patchcodec.open(path)[0]):
        with pytest.raises(PatchcodecError, match="PNG"):
            read(tmp_path / "b.pca")
        with pytest.raises(PatchcodecError):
            read(tmp_path / "c.pca")
