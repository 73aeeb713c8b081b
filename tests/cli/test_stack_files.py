"""TIFF stacks through the commands."""

import json
import re
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from codec_samples import lettered, photo
from sample_files import run
from stack_samples import cube, measured, rms, small_blocks

import patchcodec

STACK = measured(cube(12, 32, 40)).reshape(3, 2, 2, 32, 40)
OME = {"axes": "TZCYX", "PhysicalSizeX": 0.2, "Channel": {"Name": ["DAPI", "GFP µ"]}, "Creator": "someone"}
IMAGEJ = {"axes": "TZCYX", "spacing": 1.5, "unit": "um", "Labels": [f"plane {n}" for n in range(12)]}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def positions(**options):
    with tifffile.TiffWriter("a.tif", ome=True, bigtiff=True) as writer:
        writer.write(STACK, metadata=OME, **options)
        writer.write(
            STACK[0, 0, :, :20].astype(np.float32), metadata={"axes": "CYX", "Name": "second"}, **options
        )


def pages(**options):
    with tifffile.TiffWriter("a.tif") as writer:
        for number, page in enumerate(
            [lettered(40, 30), photo(20, 30), lettered(40, 30)[::-1], lettered(9, 20) > 99]
        ):
            name = [(285, "s", 0, f"page {number}", False)]
            writer.write(page, metadata=None, resolution=(300, 100 + number), extratags=name, **options)


def writing(pixels, **fixed):
    return lambda **options: tifffile.imwrite("a.tif", pixels, **fixed, **options)


BANDS = STACK.reshape(12, 32, 40)[:7].astype(np.int16)
GEO = [(42113, "s", 0, "-5", True), (33550, "d", 3, (30, 30, 0), True), (286, "2I", 1, (7, 2), True)]
RAMP = np.stack([np.arange(256) * 257, np.zeros(256), np.zeros(256)]).astype(np.uint16)
WRITERS = {
    "imagej": writing(STACK, imagej=True, metadata=IMAGEJ, resolution=(2.5, 2.5), byteorder=">"),
    "ome": positions,
    "pages": pages,
    "shaped": writing(STACK.astype(np.float32), metadata={"axes": "TZCYX", "note": "kept"}),
    "separate bands": writing(BANDS, planarconfig="separate", photometric="minisblack", extratags=GEO),
    "interleaved bands": writing(
        np.moveaxis(BANDS, 0, 2), planarconfig="contig", photometric="minisblack", tile=(16, 16)
    ),
    "colour frames": writing(np.stack([photo(24, 30)] * 3), photometric="rgb", metadata={"axes": "TYXS"}),
    "palette": writing((BANDS // 32).astype(np.uint8), colormap=RAMP, metadata=None),
}


def dataset(path):
    """The series' arrays, and all else that tifffile says of the file."""
    with tifffile.TiffFile(path) as file:
        series = [(one.kind, one.axes, one.shape, one.dtype) for one in file.series]
        pages = [page.aspage() for page in file.pages]
        fields = [
            (
                p.photometric,
                p.description,
                p.resolution,
                [p.tags.valueof(t) for t in (285, 286, 42113, 33550)],
            )
            for p in pages
        ]
        return [one.asarray() for one in file.series], (
            series,
            fields,
            file.imagej_metadata,
            file.ome_metadata,
        )


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("kind", WRITERS)
def test_tifffile_reads_the_same_dataset(kind, compression):
    WRITERS[kind](compression=compression)
    with small_blocks(5, 48):
        run("encode", "a.tif", "--max-error", 2)
    run("decode", "a.pca", "-o", "b.tif")
    (before, said), (after, says) = dataset("a.tif"), dataset("b.tif")
    assert says == said
    assert max(np.abs(a.astype(float) - b).max() for a, b in zip(before, after, strict=True)) <= 2
    run("verify", "a.pca", "--against", "a.tif")


@pytest.mark.parametrize("truncate", [False, True])
def test_an_uncompressed_stack_comes_back_byte_for_byte(truncate):
    WRITERS["imagej"](truncate=truncate)
    run("encode", "a.tif", "--lossless", "-o", "out/")
    run("decode", "out/a.pca")
    assert Path("out/a.tif").read_bytes() == Path("a.tif").read_bytes()


def test_pages_that_belong_to_series_in_turn_keep_their_order():
    pixels = STACK[:, 0, 0]
    size = 'SizeX="40" SizeY="32" SizeC="1" SizeZ="1" SizeT="2"'
    xml = "".join(
        f'<Image ID="Image:{n}"><Pixels DimensionOrder="XYCZT" Type="uint16" {size}>'
        + "".join(f'<TiffData FirstT="{t}" IFD="{2 * t + n}" PlaneCount="1"/>' for t in range(2))
        + "</Pixels></Image>"
        for n in range(2)
    )
    for compression in (None, "zlib"):
        options = {"description": f"<OME>{xml}</OME>", "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(
            "a.tif", np.concatenate([pixels, pixels[:1] + 9]), compression=compression, **options
        )
        run("encode", "a.tif", "--max-error", 1, "--force")
        run("decode", "a.pca", "-o", "b.tif", "--force")
        (before, said), (after, says) = dataset("a.tif"), dataset("b.tif")
        assert says == said and len(before) == 2
        assert np.abs(np.array(before, float) - after).max() <= 1


@pytest.mark.parametrize("axes", ["TZCYX", "TZYXC", "TYXZC", "YTZXC"])
def test_an_array_decodes_to_a_tiff_with_its_axes(axes):
    pixels = STACK.transpose(["TZCYX".index(letter) for letter in axes])
    Path("a.pca").write_bytes(patchcodec.encode(pixels, axes=axes, lossless=True))
    run("decode", "a.pca")
    with tifffile.TiffFile("a.tif") as file:
        assert file.series[0].axes == axes
        assert np.array_equal(file.asarray(), pixels)
    run("encode", "a.tif", "--max-error", 1, "-o", "b.pca")
    assert np.abs(patchcodec.decode(Path("b.pca").read_bytes()) - pixels.astype(int)).max() <= 1


def test_parts_and_series():
    positions()
    run("encode", "a.tif", "--max-error", 0.4)
    data = Path("a.pca").read_bytes()
    assert [one.axes for one in patchcodec.info(data).series] == ["TZCYX", "CYX"]
    with pytest.raises(patchcodec.PatchcodecError, match="2 series"):
        patchcodec.decode(data)
    run("decode", "a.pca", "--series", 0, "--index", "2", "--region", "1,2,30,10", "-o", "part.tif")
    assert np.array_equal(tifffile.imread("part.tif"), STACK[2, ..., 2:12, 1:31])
    run("decode", "a.pca", "--series", 0, "--index", "2,1,0", "-o", "plane.png")
    run("decode", "a.pca", "--fit", 10, "-o", "small.tif")
    assert [one.shape for one in dataset("small.tif")[0]] == [(3, 2, 2, 8, 10), (2, 5, 10)]
    assert "TIFF" in run("decode", "a.pca", "-o", "all.png", status=1).stderr
    assert "TZCYX" in run("info", "a.pca").stdout


def test_strip_leaves_no_description():
    positions(resolution=(4, 4))
    run("encode", "a.tif", "--strip")
    run("decode", "a.pca", "-o", "b.tif")
    assert b"someone" not in Path("b.tif").read_bytes()
    with tifffile.TiffFile("b.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZCYX", (4, 4))


def test_a_float_picture_keeps_its_fields_and_no_data():
    pixels = BANDS[0].astype(np.float32)
    pixels[:4] = -5
    tifffile.imwrite("a.tif", pixels, extratags=GEO)
    run("encode", "a.tif", "-o", "out/")
    run("decode", "out/a.pca")
    with tifffile.TiffFile("out/a.tif") as file:
        assert file.pages[0].tags.valueof(33550) == (30, 30, 0)
        assert np.array_equal(file.asarray() == -5, pixels == -5)
    run("verify", "out/a.pca", "--against", "a.tif")


@pytest.mark.parametrize(("channels", "dtype"), [(2, "u2"), (4, "u1")])
def test_alpha_stays_exact(channels, dtype):
    pixels = np.moveaxis(STACK.reshape(3, 4, 32, 40)[:, :channels], 1, 3) // (20 if dtype == "u1" else 1)
    look = {"photometric": "rgb" if channels == 4 else "minisblack", "extrasamples": ["unassalpha"]}
    tifffile.imwrite("a.tif", pixels.astype(dtype), metadata=None, **look)
    run("encode", "a.tif", "--quality", 20)
    run("decode", "a.pca", "-o", "b.tif")
    run("denoise", "a.tif", "--sigma", 9, "-o", "c.tif")
    for result in map(tifffile.imread, ["b.tif", "c.tif"]):
        assert np.array_equal(result[..., -1], pixels[..., -1])
        assert not np.array_equal(result, pixels)


def test_denoising_keeps_the_dataset():
    clean = 200 + 4000 * cube(12, 32, 40).reshape(STACK.shape)
    tifffile.imwrite(
        "a.tif", measured(cube(12, 32, 40), sigma=40).reshape(STACK.shape), ome=True, metadata=OME
    )
    run("denoise", "a.tif", "-o", "b.tif")
    (before, said), (after, says) = dataset("a.tif"), dataset("b.tif")
    assert says == said
    assert rms(after[0], clean) < 0.6 * rms(before[0], clean)


def test_a_stack_that_is_cut_short_is_refused():
    for options in (
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"compression": "zlib", "metadata": None},
    ):
        tifffile.imwrite("a.tif", BANDS, **options)
        Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:6000])
        assert "cut short" in run("encode", "a.tif", status=1).stderr
    assert not Path("a.pca").exists()


def test_verify_tells_another_stack_from_the_original():
    WRITERS["imagej"]()
    run("encode", "a.tif")
    tifffile.imwrite("a.tif", STACK[..., ::-1, :], imagej=True, metadata=IMAGEJ)
    run("verify", "a.pca", "--against", "a.tif", status=1)


def test_memory_follows_a_group_and_not_the_stack():
    def peak(count):
        ramps = np.arange(count)[:, None, None] + np.add.outer(np.arange(128), np.arange(256))
        tifffile.imwrite(f"{count}.tif", ramps.astype(np.uint16), imagej=True, metadata={"axes": "TYX"})
        del ramps
        tracemalloc.start()
        with small_blocks(4, 768):
            run("encode", f"{count}.tif", "--max-error", 0.5, "--threads", 1, "--effort", 1)
        run("decode", f"{count}.pca", "-o", f"{count}.back.tif", "--threads", 1)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(5)
    assert peak(96) < peak(8) + 88 * 128 * 256 * 2 / 4  # tifffile itself takes 8 kB for each page


def test_the_page_for_scientists():
    page = (Path(__file__).parents[2] / "docs/stacks.md").read_text(encoding="utf-8")
    tifffile.imwrite(
        "cells.tif", measured(cube(12, 80, 80)).reshape(4, 3, 80, 80), ome=True, metadata={"axes": "TCYX"}
    )
    commands = re.findall(r"^patchcodec (.*)", page, re.MULTILINE)
    for command in commands:
        run(*shlex.split(command, comments=True))
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert len(commands) > 4 and names["plane"].shape == (80, 80)
    assert json.loads(run("info", "archive/cells.pca", "--json").stdout)


def test_one_odd_page_among_many_keeps_its_shape():
    """tifffile takes a file for uniform by only four of its pages."""
    pages = [measured(cube(1, *((30, 20) if number == 3 else (20, 30))))[0] for number in range(9)]
    with tifffile.TiffWriter("a.tif") as writer:
        for page in pages:
            writer.write(page, compression="lzw", metadata=None)
    run("encode", "a.tif")
    run("decode", "a.pca", "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as back:
        assert [page.asarray().tolist() for page in back.pages] == [page.tolist() for page in pages]
