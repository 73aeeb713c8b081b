"""`encode`, `decode`, `denoise` and `info` on single files, as a user runs them."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import (
    SECRET,
    WIDE_PROFILE,
    XMP,
    camera_exif,
    displayed,
    distance,
    exif_with_thumbnail,
    photo,
    png_with,
    posix_only,
    run,
    saved,
    tiff,
)

import patchcodec
from patchcodec.denoising.settings import MAX_STRENGTH
from patchcodec.files.atomic import AtomicFile, write_atomic
from patchcodec.format.chunks import read_head, write_head
from patchcodec.format.provenance import PROVENANCE


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(saved(photo(), "PNG"))
    camera = saved(photo(), "JPEG", exif=camera_exif(6), icc_profile=WIDE_PROFILE, xmp=XMP, comment=SECRET)
    Path("photo.jpg").write_bytes(camera)


def names():
    return sorted(path.name for path in Path().iterdir())


def test_a_photo_comes_back_with_its_look_metadata_date_and_privacy():
    os.utime("photo.jpg", (10**9, 10**9))
    Path("photo.jpg").chmod(0o600)
    message = run("encode", "photo.jpg").stderr
    run("decode", "photo.pca")
    assert f"{Path('photo.jpg').stat().st_size} -> {Path('photo.pca').stat().st_size} bytes" in message
    assert message.endswith("lossy\n")
    assert distance(displayed(Path("photo.png").read_bytes()), displayed(Path("photo.jpg").read_bytes())) < 5
    image = Image.open("photo.png")
    assert (image.info["icc_profile"], image.info["xmp"], image.getexif()[315]) == (WIDE_PROFILE, XMP, SECRET)
    status = Path("photo.png").stat()
    assert (status.st_mtime, status.st_mode & 0o777) == (10**9, Path("photo.jpg").stat().st_mode & 0o777)


def unlabelled(data):
    head = read_head(data)
    return (
        write_head({kind: bytes(body) for kind, body in head.chunks.items() if kind != PROVENANCE})
        + data[head.size :]
    )


def test_a_plain_picture_stores_its_pixels_and_a_short_label():
    run("encode", "a.png")
    data, bare = Path("a.pca").read_bytes(), patchcodec.encode(photo())
    assert unlabelled(data) == bare and len(data) <= len(bare) + 15


def test_stripped_files_do_not_depend_on_private_data():
    exif = Image.Exif()
    exif[274] = 6
    Path("bare.jpg").write_bytes(saved(photo(), "JPEG", exif=exif, icc_profile=WIDE_PROFILE))
    for name in ("photo.jpg", "bare.jpg"):
        run("encode", name, "--strip")
    assert Path("photo.pca").read_bytes() == Path("bare.pca").read_bytes()
    header = patchcodec.info(Path("photo.pca").read_bytes())
    assert (header.width, header.height, header.metadata) == (24, 36, {"icc": WIDE_PROFILE})


@pytest.mark.parametrize("shape", [(1, 1), (1, 1025), (1025, 1), (24, 36)])
def test_lossless_keeps_sixteen_bit_colour(shape):
    pixels = np.random.default_rng(0).integers(0, 2**16, (*shape, 4), np.uint16)
    Path("deep.png").write_bytes(png_with(pixels))
    assert run("encode", "deep.png", "--lossless").stderr.endswith("lossless\n")
    run("decode", "deep.pca", "-o", "back.png")
    np.testing.assert_array_equal(imagecodecs.imread("back.png"), pixels)


def test_line_art_is_exact_when_that_is_smaller():
    art = np.zeros((64, 64, 3), np.uint8)
    art[::9], art[:, ::13] = (255, 0, 0), (255, 255, 255)
    Image.fromarray(art).save("art.png")
    assert run("encode", "art.png").stderr.endswith("lossless\n")
    np.testing.assert_array_equal(patchcodec.decode(Path("art.pca").read_bytes()), art)


def test_ink_is_kept_and_its_conversion_is_not_called_lossless():
    Image.fromarray(photo()).convert("CMYK").save("ink.jpg")
    assert run("encode", "ink.jpg", "--lossless").stderr.endswith("the JPEG file as it was, lossless\n")
    decoded = run("decode", "ink.pca", "--json")
    assert "CMYK" in decoded.stderr and json.loads(decoded.stdout)["lossy"]


def test_options_reach_the_codec():
    for arguments, keywords in [
        (["-q", 30, "--effort", 2, "--tune", "psnr"], {"quality": 30, "effort": 2, "tune": "psnr"}),
        (["-q", 0], {"quality": 0}),
        (["--psnr", 33], {"psnr": 33}),
        (["--max-error", 0], {"max_error": 0}),
        (["--max-error", 3], {"max_error": 3}),
        (["--components", 3], {"components": 3}),
        (["--filter", 0, "-q", 9], {"filter": 0, "quality": 9}),
        (["--nodata", 20], {"nodata": 20}),
    ]:
        data = run("encode", "a.png", "-o", "-", *arguments).stdout_bytes
        assert unlabelled(data) == patchcodec.encode(photo(), **keywords)


def test_size_counts_metadata():
    assert 360 < len(run("encode", "a.png", "-o", "-", "--size", "0.4k").stdout_bytes) <= 400
    run("encode", "photo.jpg", "--size", 1300)
    assert Path("photo.pca").stat().st_size <= 1300


def test_region_is_in_displayed_pixels():
    run("encode", "photo.jpg", "--lossless")
    run("decode", "photo.pca", "--region", "2,20,10,16")
    image = Image.open("photo.png")
    np.testing.assert_array_equal(image, displayed(Path("photo.jpg").read_bytes())[20:36, 2:12])
    assert image.getexif().get_ifd(34665)[40962] == 10


def test_pipes_and_json():
    piped = run("encode", "-", "--lossless", "--json", stdin=Path("a.png").read_bytes())
    assert json.loads(piped.stderr.splitlines()[0])["bytes_out"] == len(piped.stdout_bytes)
    facts = json.loads(run("info", "-", "--json", stdin=piped.stdout_bytes).stdout)
    assert (facts["width"], facts["height"], facts["lossless"]) == (36, 24, True)
    assert "36x24, RGB, 8 bits" in run("info", "-", stdin=piped.stdout_bytes).stdout
    back = run("decode", "-", "--format", "tif", "--quiet", stdin=piped.stdout_bytes)
    assert back.stdout_bytes.startswith(b"II*") and not back.stderr
    np.testing.assert_array_equal(displayed(back.stdout_bytes), photo())


def noisy(pixels, sigma):
    return (pixels + np.random.default_rng(0).normal(0, sigma, pixels.shape)).clip(0, 255)


def test_denoise_cleans_reports_and_keeps_metadata():
    clean = photo(96, 96)
    Image.fromarray(noisy(clean, 15).astype(np.uint8)).save(
        "n.png", icc_profile=WIDE_PROFILE, exif=camera_exif()
    )
    assert json.loads(run("denoise", "n.png", "--json").stdout)["noise"]
    image = Image.open("n.denoised.png")
    assert distance(np.asarray(image), clean) < 0.6 * distance(noisy(clean, 15), clean)
    assert (image.info["icc_profile"], image.getexif()[315]) == (WIDE_PROFILE, SECRET)
    run("denoise", "n.png", "--sigma", 0, "-o", "same.png")
    assert Image.open("same.png").tobytes() == Image.open("n.png").tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_other_samples_are_denoised_and_encoded(dtype):
    clean = photo(64, 64, 1) - 100.0
    Path("s.tif").write_bytes(tiff((noisy(clean + 100, 15) - 100).astype(dtype)))
    run("encode", "s.tif", "--max-error", 1.5, "-o", "t.pca")
    run("decode", "t.pca")
    error = np.abs(tifffile.imread("t.tif").astype(float) - tifffile.imread("s.tif")).max()
    assert 0.9 < error <= 1.5 and run("verify", "t.pca", "--against", "s.tif").stdout.count("Yes")
    run("denoise", "s.tif", "--sigma", 15)
    result = tifffile.imread("s.denoised.tif")
    assert result.dtype == dtype and distance(result, clean) < 8


@pytest.mark.parametrize(
    ("commands", "is_kept"),
    [
        ([["denoise", "t.jpg", "--sigma", 5]], False),
        ([["encode", "t.jpg"], ["decode", "t.pca"]], False),
        ([["encode", "t.jpg", "--lossless"], ["decode", "t.pca"]], True),
        ([["encode", "t.jpg", "--lossless"], ["decode", "t.pca", "--denoise"]], False),
        ([["encode", "t.jpg", "--lossless"], ["decode", "t.pca", "--region", "0,0,4,4"]], False),
    ],
)
def test_a_thumbnail_goes_when_pixels_change(commands, is_kept):
    thumbnail = saved(photo(8, 8), "JPEG")
    Path("t.jpg").write_bytes(saved(photo(), "JPEG", exif=exif_with_thumbnail(thumbnail)))
    for arguments in commands[:-1]:
        run(*arguments)
    run(*commands[-1], "-o", "out.jpg")
    assert (thumbnail in Path("out.jpg").read_bytes()) == is_kept
    assert Image.open("out.jpg").getexif()[271] == "Cam"


@pytest.mark.parametrize(
    "arguments",
    [
        ["encode", "a.png", "-q", 50, "--lossless"],
        ["encode", "a.png", "-q", 0, "--max-error", 0],
        ["encode", "a.png", "-q", "nan"],
        ["encode", "a.png", "--size", "big"],
        ["encode", "a.png", "--components", 3, "--model", "m"],
        ["encode", "a.png", "-o", "a.png", "--force"],
        ["encode", "a.png", "photo.jpg", "-o", "both.pca"],
        ["encode", "a.png", "photo.jpg", "-o", "-"],
        ["encode", ""],
        ["decode", "a.pca", "-o", "a.xyz"],
        ["decode", "a.pca", "--region", "0,0,0,5"],
        ["denoise", "a.png", "--sigma", -1],
    ],
)
def test_bad_usage(arguments):
    run(*arguments, status=2)
    assert names() == ["a.png", "photo.jpg"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["encode", "absent.png"], "absent.png: "),
        (["encode", "a.png", "--max-pixels", 100], "--max-pixels"),
        (["encode", "a.png", "--model", "a.png"], "model"),
        (["encode", "a.png", "-o", "photo.jpg/a.pca"], "photo.jpg"),
        (["decode", "a.png", "-o", "b.png"], "it is PNG"),
        (["info", "photo.jpg"], "it is JPEG"),
        (["denoise", "a.png", "-o", "photo.jpg"], "--force"),
        (["denoise", "a.png", "-o", "a.png"], "--force"),
    ],
)
def test_failures_are_one_line(arguments, cause):
    before = {name: Path(name).read_bytes() for name in names()}
    (line,) = run(*arguments, status=1).stderr.splitlines()
    assert cause in line
    assert {name: Path(name).read_bytes() for name in names()} == before


def test_an_output_is_replaced_only_on_request():
    run("encode", "a.png")
    run("encode", "a.png", status=1)
    run("encode", "a.png", "--lossless", "--force")
    assert patchcodec.info(Path("a.pca").read_bytes()).lossless


@posix_only
def test_file_names_stay_text():
    Path("bad\x1b[2J\nname.png").write_text("no picture")
    (line,) = run("encode", "bad\x1b[2J\nname.png", status=1).stderr.splitlines()
    assert "bad\\x1b[2J\\nname.png" in line
    Path("a.png").rename("n" * 251 + ".png")
    run("encode", "n" * 251 + ".png")


def test_a_full_disk_leaves_an_input_that_is_its_own_output_whole(monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = Path("a.png").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in run("denoise", "a.png", "-o", "a.png", "--sigma", 0, "--force", status=1).stderr
    assert Path("a.png").read_bytes() == before
    assert names() == ["a.png", "photo.jpg"]


@posix_only
def test_a_kill_in_mid_write_leaves_the_old_file_and_the_next_run_tidies_up():
    Path("a.pca").write_bytes(b"old")
    script = (
        "import os; from patchcodec.files.atomic import write_atomic;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_atomic('a.pca', b'new')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert Path("a.pca").read_bytes() == b"old" and len(names()) == 4
    run("encode", "a.png", "--force")
    assert names() == ["a.pca", "a.png", "photo.jpg"]


def test_a_file_that_appears_meanwhile_is_not_replaced():
    with pytest.raises(FileExistsError):
        write_atomic("a.png", b"new", overwrite=False)
    assert Image.open("a.png").size == (36, 24)


@posix_only
def test_a_named_pipe_is_written_into_and_not_replaced():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    run("encode", "a.png", "-o", "pipe")
    assert unlabelled(os.read(reader, 2**16)) == patchcodec.encode(photo())
    assert Path("pipe").is_fifo()
    os.close(reader)


def test_a_disk_that_refuses_dates_gets_the_file_and_a_note(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "utime", refuse)
    assert "date" in run("encode", "a.png", "--quiet").stderr
    assert unlabelled(Path("a.pca").read_bytes()) == patchcodec.encode(photo())


@pytest.mark.parametrize(("mode", "narrowed"), [(0o640, 0o600), (0o604, 0o600), (0o644, 0o644)])
@posix_only
def test_another_group_gains_no_access(mode, narrowed, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    fields = list(Path("a.png").stat())
    fields[0], fields[5] = 0o100000 | mode, fields[5] + 1
    like = os.stat_result(fields, {"st_atime_ns": 0, "st_mtime_ns": 0})
    monkeypatch.setattr(os, "fchown", refuse)
    write_atomic("out", b"private", like=like)
    assert Path("out").stat().st_mode & 0o777 & ~narrowed == 0


def test_an_input_is_closed_before_its_output_replaces_it(monkeypatch):
    """Windows would refuse the rename otherwise."""
    opened, open_, replace = [], Path.open, Path.replace
    monkeypatch.setattr(Path, "open", lambda *a, **k: opened.append(open_(*a, **k)) or opened[-1])
    monkeypatch.setattr(Path, "replace", lambda *a: all(file.closed for file in opened) and replace(*a))
    run("denoise", "a.png", "-o", "a.png", "--components", 1, "--force")
    assert opened and distance(np.asarray(Image.open("a.png")), photo()) > 0


def test_a_live_runs_scratch_is_not_tidied_away():
    with AtomicFile("a.pca") as draft:
        draft.open().write(b"slow")
        run("encode", "a.png")
        draft.publish(overwrite=True)
    assert Path("a.pca").read_bytes() == b"slow"


@pytest.mark.parametrize(
    "line", ["encode a.png -o -", "encode . -o out --json", "info a.pca", "verify a.pca"]
)
def test_a_reader_that_leaves_early_gets_no_complaint(line):
    run("encode", "a.png")
    reader, writer = os.pipe()
    os.close(reader)
    program = [sys.executable, "-c", "from patchcodec.cli import main; main()", *line.split()]
    done = subprocess.run(program, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@posix_only
def test_ctrl_c_does_not_wait_for_a_call_that_cannot_be_stopped():
    script = (
        "import os, signal, time\n"
        "from patchcodec.batch.recipes import encode; from patchcodec.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "encode.make = lambda _, w: (w.output(), os.kill(os.getpid(), signal.SIGINT), time.sleep(999))\n"
        "main(['encode', 'a.png'])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=99).returncode == 130
    assert names() == ["a.png", "photo.jpg"]


def test_lines_say_what_this_step_did():
    record = json.loads((encoded := run("encode", "a.png", "--json")).stdout)
    assert f"PSNR {record['psnr']:.1f} dB, worst error {record['worst_error']}," in encoded.stderr
    assert "off by more than 3" in run("encode", "a.png", "--max-error", 3, "--force").stderr
    assert "loss" not in run("decode", "a.pca", "-o", "b.png").stderr
    assert run("decode", "a.pca", "-o", "b.jpg").stderr.endswith("lossy\n")


def test_the_help_states_the_ranges_that_hold():
    assert f"0<=x<={MAX_STRENGTH}" in "".join(run("denoise", "--help").stdout.split())
    run("denoise", "a.png", "--strength", MAX_STRENGTH + 0.1, status=2)


def test_help_and_info_load_no_numba():
    run("encode", "a.png")
    script = (
        "import sys; from patchcodec.cli import main\n"
        "for line in ('encode --help', 'decode --help', 'denoise --help', 'info a.pca'):\n"
        "    main(line.split(), standalone_mode=False)\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
