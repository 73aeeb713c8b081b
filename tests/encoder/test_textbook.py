import numpy as np
import pytest
from skimage import data

import patchcodec
from patchcodec.pca.moments import pooled_moments
from patchcodec.reports.common.metrics import psnr
from patchcodec.reports.common.textbook import encode_textbook

SKY = data.rocket()[:192, :240]


@pytest.mark.parametrize("basis", ["pca", "dct"])
@pytest.mark.parametrize("count", [3, 16, 64])
def test_every_step_of_quality_improves_the_picture(basis, count):
    files = [encode_textbook(SKY, basis, count, quality) for quality in range(0, 80, 6)]
    assert np.diff([psnr(SKY, patchcodec.decode(file)) for file in files]).min() > -0.01


@pytest.mark.parametrize("quality", [10, 25, 40])
def test_the_dct_leaves_flat_areas_flat(quality):
    picture = data.camera()[:240, :240].copy()
    picture[:48] = 250
    patch = patchcodec.decode(encode_textbook(picture, "dct", 48, quality))[12:24, 12:24]
    assert np.ptp(patch) <= 1


def test_pooled_moments_are_about_each_groups_own_mean():
    groups = np.random.default_rng(0).normal([[[5]], [[-900]]], 3, (2, 50, 4))
    pooled = pooled_moments([groups[:, :20], groups[:, 20:]])
    assert pooled.count_of_all == 100
    assert pooled.means == pytest.approx(groups.mean(axis=1))
    assert pooled.scatter == pytest.approx(sum(49 * np.cov(group.T) for group in groups))
