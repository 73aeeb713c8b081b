import numpy as np
import pytest

from patchcodec.denoising.network import groups


@pytest.mark.parametrize("count", [1, 3])
def test_groups_match_a_plain_pca_of_each_group(count):
    random = np.random.default_rng(0)
    guide, found = random.standard_normal((2, count, 23, 38), np.float32)
    planes, size = 2 * guide + found, groups.SIZES[count]
    guide = planes - found
    corners = list(np.ndindex(23 - size + 1, 38 - size + 1))
    total, weight = np.zeros((2, *planes.shape))
    for top, left in (corner for corner in corners if not np.any(np.mod(corner, groups.STEP))):
        own = guide[:, top : top + size, left : left + size]
        near = [(y, x) for y, x in corners if max(abs(y - top), abs(x - left)) <= groups.REACH]
        windows = [np.s_[:, y : y + size, x : x + size] for y, x in near]
        windows = sorted(windows, key=lambda window: np.square(guide[window] - own).sum())[: groups.MEMBERS]
        clean, noisy = (np.array([each[window].ravel() for window in windows]) for each in (guide, planes))
        values, axes = np.linalg.eigh(np.cov(clean.T, bias=True))
        variance = np.mean((noisy - clean) ** 2)
        noise = (noisy - clean.mean(axis=0)) @ axes * (variance / (values + variance)) @ axes.T
        for window, row in zip(windows, noise, strict=True):
            total[window] += row.reshape(own.shape)
            weight[window] += 1
    expected = found + groups.TRUST * ((total + found) / (weight + 1) - found)
    np.testing.assert_allclose(groups.refine(planes, found), expected, atol=1e-4)
