"""Users' own codecs and denoisers in the benchmarks."""

import json
import os
import re
import shlex
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from PIL import Image
from sample_files import posix_only
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from patchcodec.cli import main
from patchcodec.reports.benchmarks import bench_codecs, bench_denoisers
from patchcodec.reports.common.plots import looks_of

PHOTO = data.camera()[100:276, 200:376]
MINE = """
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

@dataclass
class jpeg:
    settings: tuple = ({"step": 8}, {"step": 32}, {"step": 64})

    def encode(self, pixels, setting):
        with Path("calls").open("a") as file:
            file.write(".")
        pixels //= setting["step"]
        return bytes([len(pixels)]) + zlib.compress(pixels * setting["step"])

    def decode(self, data):
        return np.frombuffer(zlib.decompress(data[1:]), np.uint8).reshape(data[0], -1)

def text(pixels, sigma):
    return "clean"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that it is taken off again
    Path("photos").mkdir()
    Image.fromarray(PHOTO).save("photos/a.png")
    Path("mine.py").write_text(MINE)


def bench(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def test_a_codec_gets_rows_times_crops_and_resuming():
    def calls():
        line = "bench codecs photos -o out --codecs jpeg,mine.py:jpeg --metrics psnr,ms-ssim"
        assert bench(line).exit_code == 0
        return len(Path("calls").read_text())

    first = calls()
    found = json.loads(Path("out/results.json").read_bytes())
    row = next(row for row in found["rows"] if row["method"] == "jpeg-2")
    assert row["bytes"] == 1 + len(zlib.compress(PHOTO // 8 * 8))
    assert row["psnr"] == pytest.approx(peak_signal_noise_ratio(PHOTO, PHOTO // 8 * 8))
    assert min(row["encode_s"], row["decode_s"], row["ms-ssim"]) > 0
    assert found["comparisons"]["ms-ssim"]["jpeg-2"]["jpeg"]["bd_rate"] > 0
    assert Path("out/crops/1-jpeg-2.png").exists()
    assert calls() == first
    Path("mine.py").write_text(MINE.replace("zlib.compress(pixels *", "zlib.compress(1 + pixels *"))
    assert calls() == 2 * first


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("codecs --codecs none.py:a", "none.py"),
        ("codecs --codecs mine.py:absent", "absent"),
        ("codecs --codecs mine.py:text", "is no codec"),
        ("codecs --codecs mine.py", "FILE.py:NAME"),
        ("denoisers --denoisers mine.py:jpeg", "is no denoiser"),
        ("denoisers --denoisers mine.py:text", "gave back the shape"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    result = bench(f"bench {arguments} photos -o out")
    assert result.exit_code == 1
    assert cause in result.stderr.splitlines()[0]


def test_a_codec_must_give_bytes():
    cheat = SimpleNamespace(settings=[1], encode=lambda pixels, _: [pixels], decode=lambda data: data[0])
    (failure,) = bench_codecs("photos", "out", {"cheat": cheat})["failures"]
    assert failure["error"] == "encode must give bytes, not list"


def test_objects_that_differ_are_not_taken_for_each_other():
    def shifted(amount):
        found = bench_denoisers("photos", "out", {"shift": lambda pixels, sigma: pixels + amount})
        return found["means"]["sigma 25"]["shift"]

    first = shifted(0)
    assert shifted(0) == first
    assert shifted(40)["psnr"] < first["psnr"] - 3


@posix_only
def test_the_examples_of_the_docs_run(monkeypatch):
    for name, arguments in (("cjpeg", "'JPEG', quality=int(sys.argv[-1])"), ("djpeg", "'PPM'")):
        convert = f"Image.open(sys.stdin.buffer).save(sys.stdout.buffer, {arguments})"
        Path(name).write_text(f"#!{sys.executable}\nimport sys\nfrom PIL import Image\n{convert}")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path.cwd()}")
    page = (Path(__file__).parents[2] / "docs/reports.md").read_text(encoding="utf-8")
    section = page.partition("## Your own codec or denoiser")[2].partition("\n## ")[0]
    mine, script = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    Path("mine.py").write_text(mine)
    for line in re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines():
        assert bench(line.removeprefix("patchcodec ")).exit_code == 0
    exec(script, {})
    found = json.loads(Path("denoisers/results.json").read_bytes())
    assert found["crops"]["sigma 25"]["psnr"]["blur"] > found["crops"]["sigma 25"]["psnr"]["noisy"] + 3


def test_every_line_of_a_plot_has_its_own_colour():
    assert len({look["color"] for look in looks_of(map(str, range(40))).values()}) == 40
