import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from patchcodec import PatchcodecError
from patchcodec.cli import main
from patchcodec.pca.eigenimages import EigenClassifier

both_methods = pytest.mark.parametrize("method", ["subspace", "weights"])
DATA = os.environ.get("PATCHCODEC_DATA")


def person(number, count):
    """Pictures that share a face and two ways of varying."""
    random = np.random.default_rng(number)
    face, ways = random.uniform(60, 200, (16, 12)), random.normal(0, 5, (16, 12, 2))
    return [
        (face + ways @ random.normal(size=2) + random.normal(0, 1, face.shape)).astype("u1")
        for _ in range(count)
    ]


def eigen(*arguments):
    return CliRunner().invoke(main, ["eigen", *map(str, arguments)])


@pytest.fixture
def people(tmp_path):
    for number, name in enumerate([r"$\an$", "bo", "cy"]):
        (tmp_path / "people" / name).mkdir(parents=True)
        for index, pixels in enumerate(person(number, 6)):
            Image.fromarray(pixels).save(tmp_path / "people" / name / f"{index}.png")
    (tmp_path / "people/README").write_text("not a picture")
    return tmp_path / "people"


@both_methods
def test_recognises_and_rejects_after_saving(method, tmp_path):
    EigenClassifier(method).fit(person(0, 5) + person(1, 5), [7] * 5 + [9] * 5).save(tmp_path / "m")
    known = person(1, 6)[-1]
    probes = [person(0, 6)[-1], known, np.dstack([known] * 3).astype("u2") * 257, person(2, 1)[0]]
    matches = EigenClassifier.load(tmp_path / "m").classify(probes, reject=20)
    assert [match.label for match in matches] == [7, 9, 9, None]
    assert matches[2].distance == pytest.approx(matches[1].distance, rel=1e-3)


def test_subspace_distance_is_the_least_squares_residual():
    *known, probe = (picture.astype(float) for picture in person(0, 5))
    span = np.reshape(known[1:] - known[0], (3, -1)).T
    residual = np.linalg.lstsq(span, (probe - known[0]).ravel())[1][0]
    distance = EigenClassifier().fit(known, ["a"] * 4).distances([probe])
    assert distance.item() == pytest.approx(np.sqrt(residual / probe.size), rel=1e-4)


@both_methods
def test_commands(method, people, tmp_path):
    model, sheet = tmp_path / "m.npz", tmp_path / "sheet.png"
    assert eigen("fit", people, "-o", model, "--method", method, "--draw", sheet).exit_code == 0
    assert np.asarray(Image.open(sheet)).std() > 10
    assert "--force" in eigen("fit", people, "-o", model).stderr
    Image.new("L", (5, 5)).save(tmp_path / "small.png")
    result = eigen("classify", model, tmp_path / "small.png", people / "bo/2.png", "--json")
    assert (result.exit_code, json.loads(result.stdout)["label"]) == (1, "bo")
    assert "small.png is 5x5" in result.stderr
    for extra, tested in (([], 90), (["--leave-one-out"], 18)):
        score = json.loads(eigen("evaluate", people, "--method", method, "--json", *extra).stdout)
        assert (score["accuracy"], score["tested"], score["chance"]) == (1, tested, pytest.approx(1 / 3))


def test_the_confusion_matrix_has_a_row_for_each_true_label(people):
    (people / "bo/0.png").write_bytes((people / "cy/1.png").read_bytes())
    options = people, "--method", "weights", "--leave-one-out"
    score = json.loads(eigen("evaluate", *options, "--json").stdout)
    assert score["confusion"][:2] == [[6, 0, 0], [0, 5, 1]]
    assert np.trace(score["confusion"]) / score["tested"] == pytest.approx(score["accuracy"])
    assert eigen("evaluate", *options).stdout.splitlines()[-2].split() == ["bo", "0", "5", "1"]


def test_the_odd_size_is_named_even_if_it_comes_first(people, tmp_path):
    Image.new("L", (9, 9)).save(people / r"$\an$" / "0.png")
    result = eigen("fit", people, "-o", tmp_path / "m")
    assert result.exit_code == 1
    assert "0.png is 9x9, but the training pictures are 12x16" in result.stderr


@both_methods
def test_damaged_models_are_refused(method, tmp_path):
    path = tmp_path / "m.npz"
    EigenClassifier(method).fit(person(0, 3) + person(1, 3), list("aaabbb")).save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for data in (b"", b"text", whole[:-40], whole[:2000] + b"xxxx" + whole[2004:]):
        path.write_bytes(data)
        with pytest.raises(PatchcodecError, match="damaged"):
            EigenClassifier.load(path)
    for change in ({"labels": np.array([{}, {}])}, {"labels": ["a"]}, {"components": np.zeros((2, 5))}):
        np.savez(path, **arrays | change)
        with pytest.raises(PatchcodecError, match="damaged"):
            EigenClassifier.load(path)


@both_methods
@pytest.mark.skipif(not DATA, reason="needs PATCHCODEC_DATA")
def test_orl(method):
    result = eigen("evaluate", Path(DATA) / "faces/orl", "--method", method, "--json")
    assert json.loads(result.stdout)["accuracy"] >= 0.93
