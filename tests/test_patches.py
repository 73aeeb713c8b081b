import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from patchcodec import PatchcodecError, patches

SHAPES = [(1, 1), (1, 25), (13, 1), (12, 12), (24, 36), (29, 41)]
GRIDS = [(12, 12), (12, 4), (6, 5), (1, 1)]


def padded(plane, size, stride):
    extra = [(0, size - side if side < size else -(side - size) % stride) for side in plane.shape]
    return np.pad(plane, extra, mode="edge")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("size", "stride"), GRIDS)
def test_extract_matches_sliding_windows_and_assemble_undoes_it(shape, size, stride):
    plane = np.random.default_rng(0).integers(0, 65536, shape).astype(np.uint16)
    rows = patches.extract(plane, size, stride)
    windows = sliding_window_view(padded(plane, size, stride), (size, size))[::stride, ::stride]
    assert rows.dtype == np.float32
    np.testing.assert_array_equal(rows, windows.reshape(-1, size * size))
    np.testing.assert_allclose(patches.assemble(rows, shape, size, stride), plane, rtol=1e-6)


def test_overlaps_are_averaged():
    rows = np.array([[2, 2, 2, 2], [4, 4, 4, 4]])
    np.testing.assert_array_equal(patches.assemble(rows, (2, 3), 2, 1), [[2, 3, 4], [2, 3, 4]])


def test_a_taper_weighs_the_overlaps():
    rows = np.array([[2, 2, 2, 2], [6, 6, 6, 6]])
    np.testing.assert_allclose(patches.assemble(rows, (2, 3), 2, 1, np.array([1, 3])), [[2, 3, 6], [2, 3, 6]])


def test_wrong_shapes_are_refused():
    with pytest.raises(PatchcodecError, match="two sides"):
        patches.extract(np.zeros((4, 4, 3)))
    with pytest.raises(PatchcodecError, match="stride"):
        patches.extract(np.zeros((4, 4)), 12, 13)
    with pytest.raises(PatchcodecError, match="rows"):
        patches.assemble(np.zeros((3, 144)), (24, 24))
