"""From a folder to a verified archive and back, as someone would who then deletes the originals."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import (
    XMP,
    camera_exif,
    collection_model,
    displayed,
    distance,
    photo,
    posix_only,
    put,
    run,
    saved,
    tiff,
    tree,
    verified,
)

import patchcodec
from patchcodec.encoder import source
from patchcodec.format.chunks import read_head
from patchcodec.format.provenance import Provenance

PAGE = Path(__file__).parents[2] / "docs/archive.md"


def grainy(seed, size=(96, 120)):
    pixels = photo(*size, seed=seed) + np.random.default_rng(seed).normal(0, 3, (*size, 1))
    return pixels.clip(0, 255).astype(np.uint8)


def jpeg(seed, quality=96, **options):
    return saved(grainy(seed), "JPEG", quality=quality, **options)


def unsound(*arguments):
    return {name: status for name, status in verified(*arguments, status=1)[0].items() if status != "sound"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def library():
    """Its files that are not encoded."""
    rest = {
        "2024/a.xmp": XMP,
        "2024/a.CR3": b"\0\0\0\x18ftypcrx " + bytes(999),
        "2024/a.mov": b"\0\0\0\x14ftypqt  " + bytes(5000),
        "2024/cut.jpg": jpeg(9)[:-900],
        "2024/empty.jpg": b"",
        "notes": b"",
        "Notes": b"another file",
        ".DS_Store": b"hidden",
        "._b.jpeg": b"\0\5\x16\7" + bytes(30),
        "b.pca": patchcodec.encode(photo(), lossless=True),
        "mine.pcamodel": b"not even a model",
    }
    pictures = {
        "2024/a.JPG": jpeg(1, exif=camera_exif(6)),
        "2024/a.jpg": jpeg(2),
        "2024/a.jpg.jpg": jpeg(3),
        "b.jpeg": jpeg(4, 30),
        ".hidden/no suffix": jpeg(5),
        "really a jpeg.png": jpeg(6),
    }
    put({f"photos/{name}": content for name, content in (rest | pictures).items()})
    Path("photos/link.jpg").symlink_to("b.jpeg")
    os.utime("photos/2024/a.mov", (10**9, 10**9))
    return rest


@posix_only
def test_a_library_comes_back_byte_for_byte(library):
    encode = ["encode", "photos", "-o", "archive", "--lossless", "--copy-rest"]
    message = run(*encode).stderr
    assert "7 written, 11 copied:" in message and "not in the archive" not in message
    assert "Copied photos/2024/cut.jpg: this JPEG file is cut short" in message
    assert tree("archive").items() > library.items()
    assert "0 written, 18 already done" in run(*encode).stderr
    assert "18 originals: 18 byte for byte" in verified()[1]
    run("decode", "archive", "-o", "back", "--format", "original")
    assert tree("back") == tree("photos") and Path("back/2024/a.mov").stat().st_mtime == 10**9
    assert (
        "0 written, 18 already done" in run("decode", "archive", "-o", "back", "--format", "original").stderr
    )


@posix_only
def test_what_is_left_behind_is_counted_and_fails_the_check(library):
    summary = run("encode", "photos", "-o", "archive", status=1).stderr.splitlines()[-1]
    assert f"not in the archive: 11 files, {sum(map(len, library.values()))} bytes" in summary
    assert unsound() == {f"photos/{name}": "missing" for name in library}


def test_lossy_pictures_come_back_under_their_names_and_in_their_formats():
    kinds = {
        "a.JPEG": "JPEG",
        "a.png": "PNG",
        "b.png": "PNG",
        "c.TIFF": "TIFF",
        "d.bmp": "BMP",
        "e.webp": "WEBP",
    }
    put(
        {
            f"photos/{name}": saved(grainy(1), kind, **{"quality": 97} if "E" in kind else {})
            for name, kind in kinds.items()
        }
    )
    tifffile.imwrite(
        "photos/stack.ome.tif", np.stack([grainy(n)[..., 0] for n in range(5)]), photometric="minisblack"
    )
    run("encode", "photos", "-o", "archive", "-q", 70)
    assert "7 originals: 7 lossy" in verified()[1]
    run("decode", "archive", "-o", "back", "--format", "original")
    before, after = tree("photos"), tree("back")
    assert before.keys() == after.keys()
    for name, kind in kinds.items():
        assert Image.open(f"back/{name}").format == kind
        assert 0.5 < len(after[name]) / len(before[name]) < 1.2
        assert distance(displayed(after[name]), displayed(before[name])) < 5


def test_a_folder_is_called_lossless_only_if_all_of_it_is():
    put({"archive/a.pca": patchcodec.encode(grainy(1), lossless=True)})
    put({"c.webp": saved(grainy(1), "WEBP", lossless=True)})
    run("encode", "c.webp", "-o", "archive/", "--lossless")
    assert run("decode", "archive", "-o", "same", "--format", "original").stderr.endswith("), lossless\n")
    assert run("decode", "archive", "-o", "back").stderr.endswith("lossless\n")
    put({"archive/b.pca": patchcodec.encode(grainy(1))})
    assert "loss" not in run("decode", "archive", "-o", "back").stderr


def test_a_label_cannot_lead_out_of_the_folder():
    from patchcodec.api import encode_measured

    put({"archive/a.pca": encode_measured(photo(), chunks=Provenance("./../../out").chunks())[0]})
    assert "not valid" in run("decode", "archive", "-o", "back", "--format", "original", status=1).stderr
    assert list(tree(".")) == ["archive/a.pca"]


def test_copies_are_not_replaced_unasked_nor_copied_again_from_within():
    put({"photos/a.xmp": b"first", "photos/a.jpg": jpeg(1)})
    encode = ["encode", "photos", "-o", "photos/archive", "--copy-rest", "--lossless"]
    run(*encode)
    assert "not in the archive" not in run(*encode).stderr
    assert sorted(tree("photos/archive")) == ["a.pca", "a.xmp"]
    assert "do not delete their folder" in verified("photos/archive", "--against", "photos")[1]
    put({"photos/a.xmp": b"other"})
    assert unsound("photos/archive", "--against", "photos") == {"photos/archive/a.xmp": "different"}
    assert "--force" in run(*encode, status=1).stderr and tree("photos/archive")["a.xmp"] == b"first"
    run("encode", "photos", "--copy-rest", status=2)


def test_stripping_says_that_it_leaves_copies_alone():
    put({"photos/a.xmp": XMP, "photos/a.jpg": jpeg(1)})
    assert "private" in run("encode", "photos", "-o", "archive", "--copy-rest", "--strip", "--quiet").stderr


@posix_only
def test_no_file_stands_for_itself():
    put({"photos/a.xmp": XMP, "photos/a.jpg": jpeg(1), "elsewhere/b.jpg": jpeg(2)})
    run("encode", "photos")
    assert unsound("photos", "--against", "photos") == {"photos/a.xmp": "missing"}
    Path("archive").mkdir()
    Path("photos/a.pca").rename("archive/a.pca")
    Path("archive/a.xmp").symlink_to("../photos/a.xmp")
    Path("photos/more").symlink_to("../elsewhere")
    assert unsound() == {"archive/a.xmp": "skipped", "photos/a.xmp": "missing", "photos/more": "missing"}


def test_nothing_to_compare_is_no_yes():
    put({"photos/a.jpg": jpeg(1)})
    run("encode", "photos", "-o", "archive")
    Path("empty").mkdir()
    for arguments in (
        ["empty"],
        ["absent"],
        ["archive", "--against", "empty"],
        ["archive", "--against", "absent"],
        ["empty", "--against", "photos"],
    ):
        assert "Yes" not in run("verify", *arguments, status=1).stdout


def retouched(pixels):
    pixels = pixels.copy()
    pixels[36:46, 48:58] = 255 - pixels[36:46, 48:58]
    return pixels


@pytest.mark.parametrize("options", [[], ["--lossless"], ["--strip"], ["--max-error", 4]])
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_another_or_an_edited_picture_under_the_right_name_is_noticed(name, options):
    def put_picture(pixels):
        put({f"photos/{name}": saved(pixels, "PNG" if name == "a.png" else "JPEG", quality=96)})

    put_picture(pixels := grainy(1))
    run("encode", "photos", "-o", "archive", *options)
    verified()
    brighter = np.minimum(pixels, 249) + 6
    speck = pixels.copy()
    speck[8:16, 8:16] ^= 4
    for other in (grainy(2), pixels[:, ::-1], pixels[:-1], retouched(pixels), brighter, speck):
        put_picture(other)
        assert unsound() == {"archive/a.pca": "different"}


@pytest.mark.parametrize("options", [[], ["--strip"]])
@pytest.mark.parametrize("pages", [1, 4])
def test_a_stack_or_a_float_picture_is_matched_surely(pages, options):
    planes = np.stack([grainy(n)[..., 0] for n in range(pages)]).squeeze() * np.float32(0.37)
    put({"photos/a.tif": tiff(planes, photometric="minisblack")})
    run("encode", "photos", "-o", "archive", "-q", 70, *options)
    assert "1 file is lossy" in verified()[1]
    planes[..., 5, 5] += 0.01
    put({"photos/a.tif": tiff(planes, photometric="minisblack")})
    assert unsound() == {"archive/a.pca": "different"}


def test_an_original_that_was_tagged_since_is_noticed():
    put({"photos/a.jpg": jpeg(1)})
    run("encode", "photos", "-o", "archive")
    put({"photos/a.jpg": jpeg(1, xmp=XMP)})
    assert "Lost: photos/a.jpg: XMP" in run("verify", "archive", "--against", "photos", status=1).stdout


def test_errors_and_lost_metadata_are_reported():
    put({"photos/a.jpg": jpeg(1, exif=camera_exif())})
    written = json.loads(run("encode", "photos", "-o", "archive", "--strip", "--json").stdout)
    result = run("verify", "archive", "--against", "photos", "--json")
    record = json.loads(result.stdout)
    error = patchcodec.decode(tree("archive")["a.pca"]) - displayed(tree("photos")["a.jpg"]).astype(float)
    for figures in (written, record):
        assert figures["psnr"] == pytest.approx(10 * np.log10(255**2 / np.mean(error**2)), abs=0.01)
        assert figures["worst_error"] == np.abs(error).max()
    assert record["lost"] == ["EXIF"] and "1 lost metadata" in result.stderr


def test_a_file_that_records_no_source_counts_only_if_its_samples_prove_it():
    put({f"photos/{name}.png": saved(grainy(1), "PNG") for name in ("exact", "bounded", "lossy", "other")})
    put(
        {
            "photos/photo.jpg": jpeg(1),
            "archive/photo.pca": patchcodec.encode(displayed(jpeg(1)), lossless=True),
        }
    )
    for name, bound in {"exact": 0, "bounded": 3, "lossy": None, "other": 3}.items():
        put({f"archive/{name}.pca": patchcodec.encode(grainy(1 + (name == "other")), max_error=bound)})
    assert unsound() == {
        "archive/lossy.pca": "unconfirmed",
        "archive/other.pca": "different",
        "photos/photo.jpg": "missing",
    }


def test_several_folders_of_originals():
    put({"x/a.jpg": jpeg(1), "y/a.jpg": jpeg(2)})
    run("encode", "x", "y", "-o", "archive")
    assert "2 originals" in verified("archive", "--against", "x", "--against", "y")[1]


def test_damaged_files_and_missing_models_are_named():
    put(
        {
            f"photos/{name}.png": saved(grainy(seed), "PNG")
            for seed, name in enumerate(["bit", "cut", "head", "fine", "far/a"])
        }
    )
    (model := collection_model()).save("mine.pcamodel")
    run("encode", "photos", "-o", "archive", "--model", "mine.pcamodel")
    verified("archive")
    files = tree("archive")
    put(
        {
            "archive/bit.pca": files["bit.pca"][:-1] + bytes([files["bit.pca"][-1] ^ 1]),
            "archive/cut.pca": files["cut.pca"][:-9],
            "archive/head.pca": b"",
        }
    )
    Path(f"archive/far/{model.id}.pcamodel").unlink()
    expected = {f"archive/{name}.pca": "damaged" for name in ("bit", "cut", "head")}
    assert (
        unsound("archive")
        == unsound()
        == expected | {"archive/far/a.pca": "missing model", f"archive/far/{model.id}.pcamodel": "gone"}
    )
    assert f"{model.id}.pcamodel" in run("verify", "archive", status=1).stdout


@pytest.fixture
def damaged(monkeypatch):
    """The whole picture of a.pca, whose last tile is cut short."""
    monkeypatch.setattr(source, "TILE_SIZE", 48)
    data = patchcodec.encode(grainy(1), filter=0, metadata={"exif": camera_exif().tobytes()[6:]})
    put({"a.pca": data[:-1]})
    return patchcodec.decode(data)


def test_damage_costs_only_the_damaged_tiles(damaged):
    assert "cut short" in run("decode", "a.pca", status=1).stderr and not Path("a.png").exists()
    run("decode", "a.pca", "--region", "0,0,96,96", "-o", "part.png", "--salvage")
    np.testing.assert_array_equal(Image.open("part.png"), damaged[:, :96])
    result = run("decode", "a.pca", "--salvage", "--json", status=1)
    assert json.loads(result.stdout)["gaps"] == [[96, 48, 24, 48]] and "96,48,24,48" in result.stderr
    np.testing.assert_array_equal(np.asarray(Image.open("a.png"))[:48], damaged[:48])
    for _ in range(2):  # also when it is already done
        assert "1 salvaged" in run("decode", ".", "-o", "back", "--salvage", status=1).stderr


@pytest.mark.parametrize("options", [[], ["--lossless"]])
def test_no_damaged_bit_of_a_header_goes_unnamed_and_few_lose_the_picture(options):
    put({"a.jpg": jpeg(1, exif=camera_exif(), comment=np.random.default_rng(0).bytes(900))})
    run("encode", "a.jpg", *options)
    data = tree(".")["a.pca"]
    places, whole, saved_ones = (
        range(5, read_head(data).size, 1 if options else 23),
        patchcodec.decode(data),
        0,
    )
    for at in places:
        put({"b.pca": data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]})
        Path("b.png").unlink(missing_ok=True)
        assert "Traceback" not in run("decode", "b.pca", "--salvage", status=1).stderr
        assert "Error" in run("info", "b.pca", status=1).stderr
        saved_ones += Path("b.png").exists() and np.array_equal(Image.open("b.png"), whole)
    assert saved_ones > (0.3 if options else 0.8) * len(places)


def test_info_describes_folders_and_damaged_files(damaged):
    shown = run("info", "a.pca", status=1).stdout
    assert all(fact in shown for fact in ("120x96", "96,48,24,48", "2020-01-02 03:04:05", "Maker"))
    put({"in/b.jpg": jpeg(1, exif=camera_exif(6)), "in/c.pca": b"\x89PCA\1"})
    run("encode", "in", "--lossless")
    result = run("info", "in", "a.pca", status=1)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["96x120", "120x96"]
    assert (
        result.stdout.count("2020-01-02 03:04:05  Maker") == 2
        and "in/c.pca: the file is cut short" in result.stderr
    )
    facts = json.loads(run("info", "in/b.pca", "--json").stdout)
    assert (facts["kept"], facts["original"], facts["camera"]) == ("JPEG", "b.jpg", "Maker")


def test_a_smaller_picture_says_its_own_size():
    put({"a.jpg": jpeg(1, exif=camera_exif())})
    for options in ([], ["--lossless"]):
        run("encode", "a.jpg", "--force", *options)
        run("decode", "a.pca", "--fit", 30, "--force")
        image = Image.open("a.png")
        assert image.size == (30, 24) and image.getexif().get_ifd(34665)[40962] == 30
        assert distance(np.asarray(image), np.asarray(Image.fromarray(grainy(1)).reduce(4))) < 3


@pytest.mark.skipif(not shutil.which("bash"), reason="the page's commands are a shell's")
@posix_only
def test_the_commands_of_the_page():
    put(
        {
            "photos/2024/beach.jpg": jpeg(1),
            "photos/2024/beach.xmp": XMP,
            "photos/scan.png": saved(grainy(2), "PNG"),
        }
    )
    put({"bin/patchcodec": f"#!{sys.executable}\nfrom patchcodec.cli import main\nmain()".encode()})
    Path("bin/patchcodec").chmod(0o755)
    environment = os.environ | {
        "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}",
        "XDG_DATA_HOME": str(Path("share").absolute()),
    }
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    script = "\n".join(blocks).replace("update-mime-database", shutil.which("update-mime-database") or "true")
    done = subprocess.run(["bash", "-e"], input=script, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Yes: everything is there" in done.stdout and tree("restored").keys() == tree("photos").keys()
    assert tree("restored")["2024/beach.jpg"] == tree("photos")["2024/beach.jpg"]

    # A file manager opens an empty file for the thumbnail, fills in the entry's command, and reads that file.
    command = re.search(r"\nExec=(.*)", Path("share/thumbnailers/patchcodec.thumbnailer").read_text())[1]
    fields = {"%i": "archive/2024/beach.pca", "%o": "thumbnail", "%s": "60"}
    with Path("thumbnail").open("w+b") as file:
        subprocess.run([fields.get(word, word) for word in shlex.split(command)], env=environment, check=True)
        assert ((image := Image.open(file)).format, image.size) == ("PNG", (60, 48))
