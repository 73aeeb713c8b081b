"""Stored stacks decode to the same samples for ever, here and by the format's page."""

import contextlib
import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pytest
import reference_stack
import tifffile
from fuzzing import scramble
from odd_files import tiff_contents
from sample_files import run
from stack_samples import digest, fuzz_case

import patchcodec
from patchcodec.format import stack as container
from patchcodec.format.chunks import head_of
from patchcodec.format.metadata import pack_metadata
from patchcodec.format.tiff.packing import pack, unpacking

GOLDEN = Path(__file__).parents[1] / "golden/stacks"
HASHES = json.loads((GOLDEN / "hashes.json").read_text())
PARTS = {"image layer", "colour layer", "layer of bytes", "rotation", "own layer", "curve", "exceptions"}
PARTS |= {"groups", "tiles", "several series", "b patterns"}
PARTS |= {f"{kind} {way}" for kind in "uif" for way in ("levels", "patterns")}


def test_both_decoders_give_the_stored_hashes_and_every_part_is_used():
    seen = set()
    for name, hashes in HASHES.items():
        data = (GOLDEN / f"{name}.pca").read_bytes()
        assert hashlib.sha256(data).hexdigest() == hashes["file"]
        assert [digest(array) for _, array in reference_stack.decode(data, seen=seen)] == hashes["series"]
        for number, expected in enumerate(hashes["series"]):
            assert digest(patchcodec.decode(data, series=number)) == expected
    assert seen == PARTS


@pytest.mark.parametrize("name", ["tiff-shell", "tiff-strips", "tiff-fields"])
def test_a_stored_tiff_comes_back(name, tmp_path):
    run("decode", GOLDEN / f"{name}.pca", "-o", tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert [digest(series.asarray()) for series in file.series] == HASHES[name]["series"]
        assert 'PhysicalSizeX="0.25"' in file.ome_metadata
        assert file.pages[0].resolution == (4, 4)


@pytest.mark.parametrize("name", ["tiff-shell", "tiff-strips"])
def test_a_template_is_filled_as_the_page_says(name, tmp_path):
    data = (GOLDEN / f"{name}.pca").read_bytes()
    entry = patchcodec.info(data).metadata[name.replace("-", ".")]
    by_the_page = reference_stack.fill_template(entry, [array for _, array in reference_stack.decode(data)])
    run("decode", GOLDEN / f"{name}.pca", "-o", tmp_path / "a.tif")
    assert tiff_contents(by_the_page) == tiff_contents((tmp_path / "a.tif").read_bytes())


def test_a_damaged_stack_is_decoded_or_refused():
    for seed in range(150):
        with contextlib.suppress(patchcodec.PatchcodecError):
            fuzz_case(np.random.default_rng(seed), scramble)


@pytest.mark.parametrize("name", ["tiff-shell", "tiff-strips", "tiff-fields"])
def test_a_damaged_description_of_the_tiff_is_used_or_refused(name, tmp_path):
    data = (GOLDEN / f"{name}.pca").read_bytes()
    file, entry = container.File(data), name.replace("-", ".")
    metadata, start = patchcodec.info(data).metadata, head_of(io.BytesIO(data)).size
    with unpacking(metadata[entry]) as unpacked:
        content = unpacked.read()
    for seed in range(25):
        random = np.random.default_rng(seed)
        changed = metadata | {entry: pack([scramble(content[:200], random) + content[200:]])}
        changed = changed if seed % 3 else metadata | {"tiff.looks": scramble(metadata["tiff.looks"], random)}
        lengths = [len(file.block(series, 0, 0)) + 4 for series in range(2)]
        head = container.head_bytes(file.header._replace(metadata=pack_metadata(changed)), lengths)
        (tmp_path / "a.pca").write_bytes(head + data[start:])
        try:
            run("decode", tmp_path / "a.pca", "--force")
        except AssertionError as error:
            assert "the file is damaged" in str(error)
