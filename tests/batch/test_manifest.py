"""An archive's manifest, and what it lets `verify`, `decode` and `encode --update` know."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fuzzing import scramble
from sample_files import SECRET, camera_exif, photo, put, run, saved, tiff, tree, verified

from patchcodec.batch.manifest import NAME, Manifest
from patchcodec.files.atomic import AtomicFile

GOLDEN = Path(__file__).parents[1] / "golden/archive"
MANIFEST = Path("archive", NAME)
ARCHIVE = ("encode", "photos", "-o", "archive", "--lossless", "--copy-rest")


@pytest.fixture(autouse=True)
def originals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a.png": saved(photo(), "PNG"), "trip/b.tif": tiff(photo(seed=1)), "trip/notes.txt": b"notes"}
    put({f"photos/{name}": data for name, data in files.items()})


def by_the_page(folder):
    """A reader written from docs/format.md: the entries by file."""
    heading, *lines, _ = (Path(folder) / NAME).read_bytes().split(b"\n")
    assert heading == b"# patchcodec manifest, version 1"
    return {entry["file"]: entry for entry in map(json.loads, lines)}


def assert_lists_all(folder="archive"):
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in tree(folder).items()}
    assert {name: entry["sha256"] for name, entry in by_the_page(folder).items()} == checksums


def restored(folder="archive"):
    shutil.rmtree("back", ignore_errors=True)
    run("decode", folder, "-o", "back", "--format", "original")
    return tree("back")


def statuses(*arguments, status=0):
    records = map(json.loads, run(*arguments, "--json", status=status).stdout.splitlines())
    return {Path(record["input"]).name: record["status"] for record in records}


def test_it_lists_every_file_with_its_checksum_and_its_original():
    run(*ARCHIVE)
    assert_lists_all()
    names = {name: entry["original"] for name, entry in by_the_page("archive").items()}
    assert names == {"a.pca": "a.png", "trip/b.pca": "trip/b.tif", "trip/notes.txt": "trip/notes.txt"}


def test_the_golden_archive_verifies_and_restores():
    shutil.copytree(GOLDEN / "files", "stored")
    assert_lists_all("stored")
    verified("stored")
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in restored("stored").items()}
    assert checksums == json.loads((GOLDEN / "hashes.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["a.pca", "trip/notes.txt"])
@pytest.mark.parametrize("harm", [os.remove, lambda path: shutil.copy("archive/trip/b.pca", path)])
def test_verify_alone_notices_a_missing_or_exchanged_file(name, harm):
    run(*ARCHIVE)
    harm(f"archive/{name}")
    found = verified("archive", status=1)[0]
    assert [Path(path) for path, status in found.items() if status != "sound"] == [Path("archive", name)]


def test_names_stay_put_when_siblings_come_and_go():
    run(*ARCHIVE)
    first = Path("archive/a.pca").read_bytes()
    put({"photos/a.jpg": saved(photo(seed=2), "JPEG")})
    run(*ARCHIVE)
    assert Path("archive/a.pca").read_bytes() == first
    before = tree("archive")
    Path("photos/a.png").unlink()
    assert set(statuses(*ARCHIVE).values()) == {"already done"}
    assert tree("archive") == before
    assert restored()["a.jpg"] == Path("photos/a.jpg").read_bytes()


def test_a_stale_file_never_takes_a_current_ones_name():
    put({"photos/c.png": b"cut short"})
    run(*ARCHIVE)
    put({"photos/c.png": saved(photo(seed=3), "JPEG")})
    run(*ARCHIVE, "--update")
    back = restored()
    assert back["c.png"] == Path("photos/c.png").read_bytes() and b"cut short" in back.values()


def test_update_encodes_only_what_has_changed_whatever_its_date():
    run(*ARCHIVE)
    times = Path("photos/trip/b.tif").stat()
    put({"photos/trip/b.tif": tiff(photo(seed=5))})
    os.utime("photos/trip/b.tif", ns=(times.st_atime_ns, times.st_mtime_ns))
    os.utime("photos/a.png", (1, 1))
    assert statuses(*ARCHIVE, "--update") == {
        "a.png": "already done",
        "b.tif": "written",
        "notes.txt": "already done",
    }
    assert_lists_all()
    verified()


@pytest.mark.parametrize(("end", "more"), [(-30, b""), (-30, b"long" * 5000), (9, b"")])
def test_a_line_that_a_kill_cut_short_costs_nothing(end, more):
    run(*ARCHIVE)
    MANIFEST.write_bytes(MANIFEST.read_bytes()[:end] + more)
    run(*ARCHIVE)
    assert_lists_all()


def test_two_runs_at_once_leave_one_whole_manifest():
    put({f"photos/{seed}.png": saved(photo(seed=seed), "PNG") for seed in range(60)})
    runs = [subprocess.Popen([sys.executable, "-m", "patchcodec", *ARCHIVE, "--quiet"]) for _ in range(2)]
    assert [each.wait() for each in runs] == [0, 0]
    assert_lists_all()
    assert len(tree("archive")) == len(tree("photos"))


def test_it_says_nothing_private_under_strip():
    put({"photos/c.jpg": (original := saved(photo(), "JPEG", exif=camera_exif()))})
    run("encode", "photos", "-o", "archive", "--strip")
    text = MANIFEST.read_text("utf-8")
    assert "c.jpg" in text
    assert not any(
        part in text for part in (SECRET, str(Path.cwd()), hashlib.sha256(original).hexdigest()[:16])
    )


def test_an_archive_without_one_works_and_gains_one():
    run(*ARCHIVE)
    MANIFEST.unlink()
    verified()
    assert restored().keys() == tree("photos").keys()
    assert set(statuses(*ARCHIVE).values()) == {"already done"}
    assert_lists_all()


def test_a_damaged_one_leads_nowhere_outside_its_folder():
    run(*ARCHIVE)
    sound = MANIFEST.read_bytes()
    escapes = [
        sound.replace(b'"a.png"', name) for name in (b'"../a.png"', b'"/a.png"', b'"x/../../a.png"', b"7")
    ]
    for text in [*escapes, *(scramble(sound, np.random.default_rng(seed)) for seed in range(300))]:
        MANIFEST.write_bytes(text)
        for entry in Manifest(Path("archive")).entries.values():
            assert all(
                Path("archive", name).resolve().is_relative_to(Path("archive").resolve())
                for name in (entry.file, entry.original)
            )
    MANIFEST.write_bytes(escapes[0])
    assert "a.png" in restored() and not Path("a.png").exists()
    verified("archive", status=1)


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_archive_among_the_originals_keeps_its_own_manifest(is_killed, monkeypatch):
    """Its copy lands before the files beside it, which must not be entered into it."""
    put({"old/zebra.txt": b"stripes", "old/zebra.png": saved(photo(), "PNG")})
    run("encode", "old", "-o", "photos/inner", "--copy-rest")
    publish = AtomicFile.publish

    def until_the_copy(file, overwrite):
        if not Path("archive/inner", NAME).exists() and file._path.name == NAME:
            publish(file, overwrite)
        raise OSError("killed")

    with monkeypatch.context() as patch:
        if is_killed:
            patch.setattr(AtomicFile, "publish", until_the_copy)
            run(*ARCHIVE, status=1)
    run(*ARCHIVE, "--threads", 1)
    verified()
    assert Path("archive/inner", NAME).read_bytes() == Path("photos/inner", NAME).read_bytes()
    assert restored().keys() == tree("photos").keys() and Path("back/inner", NAME).exists()
