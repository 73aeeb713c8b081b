import csv
import io
import json
import os
import re
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import patchcodec
from patchcodec.cli import main
from patchcodec.reports.codecs import coders
from patchcodec.reports.image.analysis import analyse

PHOTO = data.astronaut()[60:156, 170:290]
ODD_NAME = "=&lt;$x^$.png" if os.name == "nt" else "=<b>$x^$.png"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def figures(folder):
    """The folder's JSON, once its page is known to be whole and to hold names only as text."""
    page = (folder / "index.html").read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.count("<img") == len(list(folder.rglob("*.png")))
    assert "<b>" not in page
    return json.loads((folder / "results.json").read_bytes(), parse_constant=pytest.fail)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(PHOTO).save(tmp_path / "photos" / ODD_NAME)
    Image.fromarray(data.camera()[100:180, 200:290]).save(tmp_path / "photos/grey.png")
    return tmp_path / "photos"


def test_report(photos, tmp_path):
    out = tmp_path / "out"
    assert run("report", photos / ODD_NAME, "-o", out).exit_code == 0
    found = figures(out)
    assert found["default_codec"]["bytes"] == len(patchcodec.encode(PHOTO))
    assert found["denoising"]["psnr"]["full"] > found["denoising"]["psnr"]["noisy"] + 3
    for file in found["reconstructions"]:  # a real file cannot be much better than the exact projection
        curve = found["error_against_k"]["pca" if file["basis"] == "pca" else "dct_zigzag"]
        assert file["psnr"] < curve["psnr"][file["k"] - 1] + 0.5
    assert "--force" in run("report", photos / "grey.png", "-o", out).stderr
    (out / "notes.txt").write_text("mine")
    assert run("report", photos / ODD_NAME, "-o", out, "-k", "2,144").exit_code == 0
    assert [file["k"] for file in figures(out)["reconstructions"]] == [2, 2, 144, 144]
    assert (out / "notes.txt").exists()


def test_a_large_picture_is_sampled(tmp_path):
    photo = np.tile(data.camera()[:480, :480], (4, 4))
    Image.fromarray(photo).save(tmp_path / "large.bmp")
    assert run("report", tmp_path / "large.bmp", "-o", tmp_path / "out", "-k", "8").exit_code == 0
    found = figures(tmp_path / "out")
    assert found["image"]["patches"] < photo.size / 144 / 4
    assert found["error_against_k"]["pca"]["psnr"][7] == pytest.approx(analyse(photo).psnr("pca")[7], abs=1.5)
    y, x = found["detail"]["y"], found["detail"]["x"]
    assert np.array_equal(Image.open(tmp_path / "out/original.png"), photo[y : y + 288, x : x + 288])


@pytest.mark.parametrize(
    "pixels", [np.zeros((1, 1), "u1"), np.full((3, 40, 4), 900, "u2")], ids=["dot", "flat"]
)
def test_report_on_a_picture_with_no_variance(pixels, tmp_path):
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(pixels))
    assert run("report", tmp_path / "in.png", "-o", tmp_path / "out").exit_code == 0
    assert set(figures(tmp_path / "out")["error_against_k"]["pca"]["l2"]) == {0}


def test_codecs(photos, tmp_path):
    out = tmp_path / "out"
    assert run("bench", "codecs", photos, "-o", out, "--efforts", "2", "--avif-speeds", "8-9").exit_code == 0
    found = figures(out)
    assert len(found["curves"]) == 13
    Image.fromarray(PHOTO).save(file := io.BytesIO(), "JPEG", quality=50)
    (row,) = (r for r in found["rows"] if (r["image"], r["method"], r["setting"]) == (ODD_NAME, "jpeg", 50))
    assert row["bytes"] == file.tell()
    assert row["psnr"] == pytest.approx(peak_signal_noise_ratio(PHOTO, np.asarray(Image.open(file))))
    assert found["comparisons"]["psnr"]["webp"]["jpeg"]["bd_rate"] < -20
    lesson = found["pca_against_dct"]
    assert lesson["without_basis"]["bd_rate"] < 0 < lesson["whole_files"]["bd_rate"]
    assert next(csv.DictReader(io.StringIO((out / "rows.csv").read_text("utf-8"))))["image"] == "'" + ODD_NAME

    again = tmp_path / "again"
    run("bench", "codecs", photos, "-o", again, "--codecs", "jpeg", "--curves", out / "curves/jpeg.json")
    assert figures(again)["comparisons"]["psnr"]["jpeg"]["read in 1: JPEG"]["bd_rate"] == pytest.approx(0)
    run("bench", "codecs", photos, "-o", out, "--codecs", "jpeg", "--crops", "0")
    assert figures(out)["curves"].keys() == {path.stem for path in out.glob("curves/*")} == {"jpeg"}


def test_resuming_measures_only_what_changed(photos):
    out = photos / "out"  # its plots must not become inputs

    def times():
        assert run("bench", "codecs", photos, "-o", out, "--codecs", "jpeg").exit_code == 0
        return {row["image"]: row["encode_s"] for row in figures(out)["rows"]}

    before = times()
    Image.fromarray(data.camera()[:50, :50]).save(photos / "grey.png")
    after = times()
    assert {name: after[name] == before[name] for name in after} == {ODD_NAME: True, "grey.png": False}


def test_trouble_is_named_and_the_rest_is_finished(photos, tmp_path, monkeypatch):
    absent = replace(coders.jpeg_xl(), version=None)
    monkeypatch.setattr(coders, "jpeg_xl", lambda: absent)
    (photos / "cut.png").write_bytes((photos / "grey.png").read_bytes()[:200])
    Image.fromarray(np.tile(PHOTO[:2], (1, 140, 1))).save(photos / "too-wide-for-webp.png")
    Image.new("L", (32, 32), 128).save(photos / "flat.png")
    result = run("bench", "codecs", photos, "-o", tmp_path / "out", "--codecs", "jpeg,webp,jpegxl")
    assert result.exit_code == 1
    assert all(text in result.stderr for text in ("cut.png", "too-wide-for-webp.png: webp", "Skipped jpegxl"))
    assert figures(tmp_path / "out")["left_out"].keys() == {"too-wide-for-webp.png", "flat.png"}


def test_a_folder_of_other_files_is_left_alone(photos, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert run("report", photos / "grey.png", "-o", tmp_path).exit_code == 1
    assert (tmp_path / "index.html").read_text("utf-8") == "mine"


def test_denoisers_with_added_noise(photos, tmp_path):
    chosen = "patchcodec,textbook,opencv,skimage"
    assert run("bench", "denoisers", photos, "-o", tmp_path / "out", "--denoisers", chosen).exit_code == 0
    means = figures(tmp_path / "out")["means"]["sigma 25"]
    noisy = means.pop("noisy")["psnr"]
    assert 20 * np.log10(255 / 25) < noisy < 21.2  # clipping removes a little
    assert len(means) == 8
    assert all(mean["psnr"] > noisy + 2 for mean in means.values())


def test_denoisers_on_pairs(tmp_path):
    noisy = (PHOTO + np.random.default_rng(0).normal(0, 9, PHOTO.shape)).clip(0, 255).astype("u1")
    for name, pixels in (("noisy", noisy), ("clean", PHOTO)):
        (tmp_path / "in" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "in" / name / "a.png")
    command = ["bench", "denoisers", tmp_path / "in", "-o", tmp_path / "out", "--denoisers", "skimage-tv"]
    assert run(*command).exit_code == 0
    means = figures(tmp_path / "out")["means"]["real noise"]
    assert means["noisy"]["psnr"] == pytest.approx(peak_signal_noise_ratio(PHOTO, noisy))
    assert means["skimage-tv"]["psnr"] > means["noisy"]["psnr"] + 2
    Image.fromarray(noisy).save(tmp_path / "in/noisy/b.png")
    assert "b.png has no partner" in run(*command).stderr
