import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from patchcodec.denoising.convolution import residual_blocks, transform_filters


def convolve(features, filters):
    windows = sliding_window_view(np.pad(features, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
    return np.einsum("hwiyx,oyxi->hwo", windows, filters)


@pytest.mark.parametrize("shape", [(1, 1), (4, 8), (5, 7), (6, 10), (11, 3), (70, 81), (9, 800)])
def test_winograd_matches_direct_convolution(shape):
    random = np.random.default_rng(0)
    features = random.standard_normal((*shape, 5), np.float32)
    filters = random.standard_normal((2, 2, 5, 3, 3, 5), np.float32) / 6
    biases = random.standard_normal((2, 5), np.float32)
    expected = features.astype(float)
    for (first, second), bias in zip(filters, biases, strict=True):
        expected += convolve(np.maximum(convolve(expected, first) + bias, 0), second)
    np.testing.assert_allclose(
        residual_blocks(features, transform_filters(filters), biases), expected, atol=2e-4
    )
