import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from patchcodec.denoising.network.convolution import Linear, Map, filters_in_panels, residual_blocks
from patchcodec.denoising.planes import around, block_sums


def convolve(features, filters):
    windows = sliding_window_view(np.pad(features, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
    return np.einsum("hwiyx,oyxi->hwo", windows, filters, optimize=True)


@pytest.mark.parametrize(
    "shape", [(1, 1), (6, 12), (5, 7), (13, 3), (50, 61), (7, 400), (31, 700), (9, 1800)]
)
def test_winograd_matches_direct_convolution(shape):
    random = np.random.default_rng(0)
    state = Map(*shape, 48)
    state.features[...] = expected = random.standard_normal((*shape, 48))
    filters, biases = (
        random.standard_normal((2, 2, 48, 3, 3, 48)) / 20,
        random.standard_normal((2, 48), np.float32),
    )
    for (first, second), bias in zip(filters, biases, strict=True):
        expected += convolve(np.maximum(convolve(expected, first) + bias, 0), second)
    residual_blocks(state, filters_in_panels(filters), biases)
    np.testing.assert_allclose(state.features, expected, atol=5e-4)


@pytest.mark.parametrize("count", [1, 5, 6, 49, 200])
@pytest.mark.parametrize("shape", [(32, 2), (48, 70)])
def test_products_match_numpy(count, shape):
    random = np.random.default_rng(0)
    rows, weights = random.standard_normal((count, shape[1]), np.float32), random.standard_normal(shape)
    np.testing.assert_allclose(Linear(weights)(rows), rows @ weights.T, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (4, 30), (21, 13)])
def test_neighbourhoods_and_blocks_match_scipy(shape):
    grid = np.random.default_rng(0).random(shape)
    np.testing.assert_allclose(around(grid, 9) / 81, ndimage.uniform_filter(grid, 9, mode="nearest"))
    np.testing.assert_array_equal(
        around(grid, 3, np.minimum), ndimage.minimum_filter(grid, 3, mode="nearest")
    )
    down, across = shape[0] // 4, shape[1] // 4
    blocks = grid[: 4 * down, : 4 * across].reshape(down, 4, across, 4)
    np.testing.assert_allclose(block_sums(grid, 4), blocks.sum(axis=(1, 3)))
