"""Files of version 1 must decode to the same pixels for good, on any machine, and as docs/format.md says."""

import functools
import json
import os
import subprocess
import sys

import pytest
import reference_decoder
from golden.make import HASHES, HERE, METADATA, MODEL, cases, digest

import patchcodec

EXPECTED = json.loads(HASHES.read_text())

DECODE_ALL = """
import json, numba, patchcodec
from make import HERE, MODEL, digest

assert numba.config.CPU_NAME == "generic" and not numba.config.CPU_FEATURES
model = patchcodec.Model.load(MODEL)
hashes = {f.name: digest(patchcodec.decode(f.read_bytes(), model=model)) for f in HERE.glob("*.pca")}
print(json.dumps(hashes))
"""


@pytest.fixture(scope="module")
def model():
    return patchcodec.Model.load(MODEL)


@functools.cache
def by_reference(name):
    seen = set()
    return digest(reference_decoder.decode((HERE / name).read_bytes(), [MODEL.read_bytes()], seen)), seen


def test_every_file_has_a_hash():
    assert {path.name for path in HERE.glob("*.pca")} == set(EXPECTED)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", EXPECTED)
def test_package(name, threads, model):
    assert (
        digest(patchcodec.decode((HERE / name).read_bytes(), model=model, threads=threads)) == EXPECTED[name]
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_reference_decoder(name):
    assert by_reference(name)[0] == EXPECTED[name]


def test_package_on_a_generic_processor():
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CPU_FEATURES"}
    environment |= {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": os.pathsep.join([str(HERE), *sys.path])}
    run = subprocess.run([sys.executable, "-c", DECODE_ALL], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == EXPECTED


def test_the_files_use_every_feature():
    assert set().union(*(by_reference(name)[1] for name in EXPECTED)) == reference_decoder.FEATURES


def test_metadata():
    data = (HERE / "rgb-metadata.pca").read_bytes()
    assert patchcodec.info(data).metadata == reference_decoder.metadata(data) == METADATA


@pytest.mark.parametrize(
    "name",
    [
        "rgba",
        "rgb-text",
        "rgb-components",
        "rgb-max-error",
        "rgb-trained",
        "rgb16-negative",
        "tiles-mosaic",
        "tiles-rgb-nodata",
    ],
)
def test_new_files_keep_to_the_format(name, model):
    pixels, options = cases(model)[name]
    data = patchcodec.encode(pixels, **options)
    expected = reference_decoder.decode(data, [MODEL.read_bytes()])
    assert digest(patchcodec.decode(data, model=model)) == digest(expected)
