import json
import os
from pathlib import Path

import bjontegaard
import numpy as np
import pytest
import scipy.fft
import skimage.metrics
from skimage import data

import patchcodec
from patchcodec import PatchcodecError
from patchcodec.reports.codecs import coders
from patchcodec.reports.codecs.bdrate import bd_rate, time_ratio
from patchcodec.reports.codecs.bench import measure_codecs
from patchcodec.reports.codecs.curves import compare, curves_of, read_curves
from patchcodec.reports.common import metrics
from patchcodec.reports.common.journal import Journal
from patchcodec.reports.common.samples import busiest, named_images, plain
from patchcodec.reports.common.textbook import dct_basis, encode_textbook
from patchcodec.reports.common.trial import Trial
from patchcodec.reports.denoisers.bench import best_factors
from patchcodec.reports.image.analysis import analyse

DATA = os.environ.get("PATCHCODEC_DATA")
PUBLISHED = Path(__file__).parents[2] / "bench/results/published"


@pytest.mark.parametrize("seed", range(10))
def test_bd_rate_agrees_with_bjontegaard(seed):
    random = np.random.default_rng(seed)
    ours, anchor = (
        (np.cumprod(random.uniform(1.3, 2.5, n)), 28 + np.cumsum(random.uniform(1, 4, n))) for n in (4, 7)
    )
    wanted = bjontegaard.bd_rate(*anchor, *ours, "pchip", require_matching_points=False, min_overlap=0)
    assert bd_rate(ours[0][::-1], ours[1][::-1], *anchor).percent == pytest.approx(wanted)


def test_bd_rate_never_extrapolates():
    anchor = [1, 2, 4], [30, 34, 38]
    assert bd_rate([1, 2], [38, 42], *anchor) is None
    assert bd_rate([1], [34], *anchor) is None
    assert bd_rate([1, 2, 4], [34, 38, 42], *anchor) == pytest.approx((0.5, 34, 38, 0.5))
    assert bd_rate([1, 2, 4], [34, 38, 42], *anchor, span=(35, 45)) == pytest.approx((0.5, 35, 38, 0.3))


def test_beaten_and_exact_points_are_dropped_from_rates_but_not_from_times():
    assert bd_rate([1, 3, 2, 4, 9], [30, 32, 34, 38, None], [1, 2, 4], [30, 34, 38]).ratio == pytest.approx(1)
    assert time_ratio([4, 1], [30, 40], [1, 1], [30, 40]).ratio == pytest.approx(2)


def test_metrics():
    photo = data.chelsea()[:96, :96]
    rough, rougher = photo // 8 * 8, photo // 32 * 32
    assert metrics.psnr(photo, rough) == pytest.approx(skimage.metrics.peak_signal_noise_ratio(photo, rough))
    for metric, perfect in ((metrics.ssim, 1), (metrics.ssimulacra2, 100)):
        assert metric(photo, rougher) < metric(photo, rough) < metric(photo, photo) == pytest.approx(perfect)
        assert metric(photo[:4], rough[:4]) is None


@pytest.mark.parametrize(
    ("photo", "wanted"),  # what pytorch-msssim 1.0.0 gives
    [
        (data.astronaut()[:256, :256], 0.944421),
        (data.chelsea(), 0.931774),
        (data.camera()[:161, :203], 0.975272),
    ],
    ids=["even", "odd", "smallest"],
)
def test_ms_ssim_agrees_with_pytorch_msssim(photo, wanted):
    assert metrics.ms_ssim(photo, photo // 32 * 32) == pytest.approx(wanted, abs=3e-6)
    assert metrics.ms_ssim(photo[:160], photo[:160]) is None


@pytest.mark.parametrize("scores", [{"ms-ssim-rgb": [0.9]}, {"ms-ssim": [0.9]}, {"ms-ssim-db-rgb": [10]}])
def test_ms_ssim_is_read_as_compressai_has_written_it(scores, tmp_path):
    (tmp_path / "curve.json").write_text(json.dumps({"results": {"bpp": [1], **scores}}))
    assert read_curves(tmp_path / "curve.json")[0].points["ms-ssim"] == pytest.approx([0.9])


def test_clipping_is_why_a_file_can_beat_its_projection():
    page = np.where(data.text()[:168, :240] > 110, 255, 0).astype(np.uint8)

    def gain(picture):
        decoded = patchcodec.decode(encode_textbook(picture, "pca", 16, 75))
        return metrics.psnr(picture, decoded) - analyse(picture).psnr("pca")[15]

    assert gain(page) > 0.3
    assert gain(page // 4 + 96) < 0.1  # which never reaches black or white


def test_dct_basis():
    patch = np.random.default_rng(0).random((12, 12))
    weights, wanted = dct_basis() @ patch.ravel(), scipy.fft.dctn(patch, norm="ortho")
    assert weights[:7] == pytest.approx(wanted[[0, 0, 1, 2, 1, 0, 0], [0, 1, 0, 0, 1, 2, 3]])
    assert np.sort(weights) == pytest.approx(np.sort(wanted.ravel()))


def test_errors_are_those_of_real_projections():
    photo = data.astronaut()[:240, :240]
    rows = photo.reshape(20, 12, 20, 12, 3).transpose(4, 0, 2, 1, 3).reshape(3, 400, 144).astype(float)
    rows = (rows - rows.mean(axis=1, keepdims=True)).reshape(-1, 144)
    errors = analyse(photo).squared_errors
    for name, basis in (("pca", np.linalg.svd(rows, full_matrices=False)[2]), ("dct_zigzag", dct_basis())):
        for k in (1, 16, 143):
            assert errors[name][k - 1] == pytest.approx(((rows - rows @ basis[:k].T @ basis[:k]) ** 2).sum())
    assert errors["pca"] == pytest.approx(errors["predicted"])
    assert (errors["pca"][:-1] < errors["dct_by_variance"][:-1]).all()


def test_strength_search_crosses_a_plateau():
    def score(factors):
        return max(-50 * (np.log2(factors[0]) - 2.6) ** 2, -30) - 50 * (np.log2(factors[1]) + 3.2) ** 2

    assert np.log2(best_factors(score, 2)) == pytest.approx([2.6, -3.2], abs=0.07)


def test_journal_survives_a_cut_line(tmp_path):
    path = tmp_path / "journal"
    journal = Journal(path)
    assert [journal.recall(key, lambda: "old") for key in "ab"] == ["old", "old"]
    path.write_bytes(path.read_bytes()[:-3])
    Journal(path).recall("c", lambda: "kept")
    assert [Journal(path).recall(key, lambda: "new") for key in "abc"] == ["old", "new", "kept"]


def test_deep_and_transparent_pictures_are_made_plain():
    sensor = np.array([[0, 2048, 4095]], np.uint16)
    assert [each.tolist() for each in plain(sensor, sensor // 4)[0]] == [[[0, 128, 255]], [[0, 32, 64]]]
    (pixels,), notes = plain(np.array([[[10, 255], [10, 0]]], np.uint8))
    assert (pixels.tolist(), len(notes)) == ([[10, 255]], 1)


def test_busiest():
    picture = np.zeros((200, 300), np.uint8)
    picture[96:144, 216:264] = np.random.default_rng(0).integers(0, 255, (48, 48))
    assert busiest(picture, 48) == np.s_[96:144, 216:264]
    assert picture[:5, :1][busiest(picture[:5, :1], 48)].shape == (5, 1)


@pytest.mark.parametrize(
    "content",
    [
        "",
        [],
        {"results": {"bpp": [1]}},
        {"results": {"bpp": [1], "psnr": [1, 2]}},
        {"results": {"bpp": [0], "psnr": [1]}},
    ],
)
def test_bad_curves_are_named(content, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(PatchcodecError, match=r"bad\.json is not a curve"):
        read_curves(tmp_path / "bad.json")


@pytest.mark.skipif(not DATA, reason="needs PATCHCODEC_DATA")
@pytest.mark.parametrize("name", ["jpeg", "webp"])
def test_curves_match_the_published_ones(name):
    coder = getattr(coders, name)()
    ours = curves_of(
        measure_codecs(named_images([Path(DATA) / "kodak"]), [coder], Trial(["psnr", "ms-ssim"]))
    )[name]
    (published,) = read_curves(PUBLISHED / f"{name}.json")  # by an older Pillow, at qualities 5, 10, ... 95
    same = np.array(coder.settings) // 5 - 1
    assert ours.points["bpp"] == pytest.approx(np.take(published.points["bpp"], same), rel=0.01)
    assert ours.points["psnr"] == pytest.approx(np.take(published.points["psnr"], same), abs=0.15)
    if name == "webp":  # whose pixels are still the same; JPEG decodes 0.1 dB better than it did then
        assert ours.points["ms-ssim"] == pytest.approx(np.take(published.points["ms-ssim"], same), abs=3e-6)
    assert abs(compare(ours, published, "psnr")["bd_rate"]) < 2
