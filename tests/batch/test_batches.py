"""Folders and many inputs: names, failures, resuming, memory, models and Dask."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sample_files import collection_model, photo, posix_only, run, saved, tree

import patchcodec
from patchcodec.batch.archives import cache_folder
from patchcodec.batch.budget import Budget
from patchcodec.batch.manifest import Manifest
from patchcodec.batch.recipes import encode as recipe
from patchcodec.files.atomic import AtomicFile

COMMAND = [sys.executable, "-c", "from patchcodec.cli import main; main()"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(*paths, kind="PNG", size=(24, 36)):
    for seed, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(saved(photo(*size, seed=seed), kind))


def statuses(result):
    return {record["input"]: record["status"] for record in map(json.loads, result.stdout.splitlines())}


@posix_only
def test_a_folder_is_mirrored_and_one_bad_file_stops_nothing():
    put("in/a.png", "in/deep/b.no-suffix", "in/.hidden/c.png")
    Image.fromarray(photo(8, 8, 1)).save("in/grey.jpg")
    Path("in/fake.png").write_text("text")
    Path("in/notes.txt").write_text("text")
    Path("in/._a.png").write_bytes(b"\0\5\x16\7" + bytes(30))
    Path("in/raw.cr3").write_bytes(b"\0\0\0\x18ftypcrx ")
    Path("in/loop").symlink_to(".")
    os.mkfifo("in/pipe")
    result = run("encode", "in", "absent.png", "--json", status=1)
    assert [path for path, status in sorted(statuses(result).items()) if status == "failed"] == [
        "absent.png",
        "in/fake.png",
        "in/raw.cr3",
    ]
    assert "Skipped in/notes.txt" in result.stderr and "4 written, 4 skipped, 3 failed" in result.stderr
    run("decode", "in", "-o", "out")
    assert sorted(tree("out")) == [".hidden/c.png", "a.png", "deep/b.png", "grey.png"]
    assert Image.open("out/grey.png").mode == "L"


def test_the_summary_adds_up():
    put("in/a.png", "in/b.png")
    for option, word in ((["-o", "x", "--lossless"], "lossless"), (["-o", "y"], "lossy")):
        summary = run("encode", "in", *option).stderr
        before, after = (sum(map(len, tree(top).values())) for top in ("in", option[1]))
        assert f"{before} -> {after} bytes" in summary and summary.endswith(f", {word}\n")


def test_inputs_that_would_share_a_name_get_distinct_ones_in_any_order():
    paths = ["x/a.png", "x/a.jpg", "x/A.tif", "y/a.png", "x/a.png.bmp", "x/b.png"]
    put(*paths)
    run("encode", *paths, paths[0], "-o", "out", "--lossless")
    outputs = tree("out")
    assert {"a.jpg.pca", "b.pca"} < outputs.keys()
    assert len({name.lower() for name in outputs}) == len(set(outputs.values())) == len(paths)
    assert "6 already done" in run("encode", *reversed(paths), "-o", "out", "--lossless").stderr


def test_several_folders_keep_their_names():
    put("x/a.png", "y/a.png")
    run("encode", "x", "y", "-o", "out")
    assert sorted(tree("out")) == ["x/a.pca", "y/a.pca"]


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        (["encode"], ["a.pca"]),
        (["encode", "-o", "in/out"], ["out/a.pca"]),
        (["denoise", "--sigma", 0], ["a.denoised.png"]),
        (["denoise", "--sigma", 0, "-o", "in"], ["a.denoised.png"]),
        (["denoise", "--sigma", 0, "-o", "in/out"], ["out/a.png"]),
    ],
)
def test_outputs_are_not_taken_as_inputs(arguments, made):
    put("in/a.png")
    run(*arguments, "in")
    assert "0 written, 1 already done" in run(*arguments, "in").stderr
    assert sorted(tree("in")) == sorted(["a.png", *made])


def test_no_output_replaces_another_input():
    put("a.png", "a.denoised.png")
    before = Path("a.denoised.png").read_bytes()
    assert "2 written" in run("denoise", "a.png", "a.denoised.png", "--sigma", 0, "--force").stderr
    assert Path("a.denoised.png").read_bytes() == before


@pytest.mark.parametrize("has_receipts", [True, False])
def test_only_outputs_of_the_same_input_and_options_count_as_done(has_receipts, monkeypatch):
    if not has_receipts:
        monkeypatch.setattr("patchcodec.batch.ledger.Ledger._receipts", lambda self, job: None)
    put(*(f"in/{name}.png" for name in ("same", "edited", "damaged", "lost")))
    run("encode", "in", "-o", "out")
    Path("in/edited.png").write_bytes(saved(photo(seed=9), "PNG"))
    Path("out/damaged.pca").write_bytes(Path("out/damaged.pca").read_bytes()[:-1])
    Path("out/lost.pca").unlink()
    before = tree("out")
    assert statuses(run("encode", "in", "-o", "out", "--json", status=1)) == {
        "in/same.png": "already done",
        "in/edited.png": "failed",
        "in/damaged.png": "failed",
        "in/lost.png": "written",
    }
    assert "4 failed" in run("encode", "in", "-o", "out", "--lossless", status=1).stderr
    assert tree("out").items() > before.items()
    assert "2 already done" in run("encode", "in", "-o", "out", status=1).stderr


@pytest.mark.parametrize("has_receipts", [True, False])
def test_a_damaged_output_is_named_as_such(has_receipts, monkeypatch):
    if not has_receipts:
        monkeypatch.setattr("patchcodec.batch.ledger.Ledger._receipts", lambda self, job: None)
    put("in/a.png")
    for arguments, output in (
        (["encode", "in"], "in/a.pca"),
        (["denoise", "in", "--sigma", 0], "in/a.denoised.png"),
    ):
        run(*arguments)
        Path(output).write_bytes(Path(output).read_bytes()[:-30])
        assert f"{output} is damaged" in run(*arguments, status=1).stderr


@posix_only
def test_a_link_does_not_let_an_output_replace_another_input():
    put("n/x/a.png", "n/x/x/a.png", "n/x/b.png")
    Path("link").symlink_to("n")
    Path("n/b.png").symlink_to("x/a.png")
    before = tree("n/x")
    assert "3 written" in run("denoise", "n/x", "-o", "link", "--force", "--components", 1).stderr
    assert tree("n/x").items() >= before.items()


def test_an_output_that_another_run_has_just_made_counts_as_done(monkeypatch):
    put("in/a.png")
    publish = AtomicFile.publish

    def overtaken(draft, overwrite):
        draft.file.seek(0)
        Path("out/a.pca").write_bytes(draft.file.read())
        return publish(draft, overwrite)

    monkeypatch.setattr(AtomicFile, "publish", overtaken)
    assert "0 written, 1 already done" in run("encode", "in", "-o", "out").stderr


@posix_only
def test_a_batch_needs_no_home(monkeypatch):
    put("in/a.png")
    monkeypatch.setattr("patchcodec.batch.archives.cache_folder", cache_folder)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    run("encode", "in", "--lossless")
    assert "1 already done" in run("encode", "in", "--lossless").stderr
    assert sorted(tree(".")) == ["in/a.pca", "in/a.png"]


def test_the_summary_names_the_worst_file_also_when_all_is_done():
    put(*(f"in/{n}.png" for n in range(4)))
    for _ in range(2):
        result = run("encode", "in", "-o", "out", "--json")
        worst = min(map(json.loads, result.stdout.splitlines()), key=lambda record: record["psnr"])
        assert f"the worst is {worst['input']} (PSNR {worst['psnr']:.1f} dB" in result.stderr


def test_receipts_spare_the_work(monkeypatch):
    put("in/a.png")
    run("encode", "in")
    monkeypatch.setattr("patchcodec.batch.recipes.encode.make", None)
    assert "1 already done" in run("encode", "in").stderr


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (9, -9)])
@posix_only
def test_running_again_finishes_what_was_interrupted(stop, status):
    put(*(f"in/{n}.png" for n in range(120)), size=(128, 128))
    run("encode", "in", "-o", "whole")
    arguments = ["encode", "in", "-o", "out", "--threads", "1"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE) as process:
        wait_until(lambda: any(Path("out").glob("*.pca")))
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert {"written", "already done"} == set(statuses(run(*arguments, "--json")).values())
    assert tree("out") == tree("whole")
    listed = [{entry[:3] for entry in Manifest(Path(folder)).entries.values()} for folder in ("out", "whole")]
    assert listed[0] == listed[1]


def test_large_pictures_take_turns(monkeypatch):
    put(*(f"in/{n}.png" for n in range(6)))
    monkeypatch.setattr("patchcodec.batch.work.PIXELS_IN_WORK", Budget(24 * 36 + 1))
    encode, alone, threads = recipe.write_file, threading.Lock(), []

    def watched(sources, options, *rest):
        assert alone.acquire(blocking=False)
        threads.append(options.threads)
        time.sleep(0.01)
        alone.release()
        return encode(sources, options, *rest)

    monkeypatch.setattr(recipe, "write_file", watched)
    run("encode", "in", "--threads", 4)
    assert threads == [4] * 6


def test_small_claims_run_together():
    budget, together = Budget(10), threading.Barrier(2, timeout=10)

    def work(amount):
        with budget.claim() as take:
            take(amount)
            return together.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(work, [4, 6])) == [0, 1]


def test_a_model_travels_with_its_pictures():
    put("in/a.png", "in/deep/b.png")
    model = collection_model()
    model.save("mine.pcamodel")
    copy = f"{model.id}.pcamodel"
    run("encode", "in", "-o", "out", "--model", "mine.pcamodel")
    assert sorted(tree("out")) == sorted(["a.pca", "deep/b.pca", copy, f"deep/{copy}"])
    Path("out", copy).write_bytes(b"damaged")
    run("encode", "in", "-o", "out", "--model", "mine.pcamodel")
    run("decode", "out", "-o", "back")
    expected = patchcodec.decode(Path("out/a.pca").read_bytes(), model=model)
    np.testing.assert_array_equal(Image.open("back/a.png"), expected)

    shutil.copy("out/a.pca", "alone.pca")
    assert copy in run("decode", "alone.pca", status=1).stderr
    run("decode", "alone.pca", "--model", "mine.pcamodel")
    piped = run("encode", "in/a.png", "-o", "-", "--model", "mine.pcamodel").stdout_bytes
    np.testing.assert_array_equal(patchcodec.decode(piped), expected)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    put("a.png")
    Path("b.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "patchcodec[dask]" in run("encode", "a.png", "--scheduler", "unused", status=1).stderr
    assert "patchcodec[heic]" in run("encode", "b.heic", status=1).stderr


@posix_only
def test_dask_gives_the_same_bytes_though_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    put(*(f"in/{n}.png" for n in range(120)), size=(128, 128))
    Path("in/fake.png").write_text("text")
    collection_model().save("mine.pcamodel")
    encode = ["encode", "in", "--model", "mine.pcamodel", "-o"]
    run(*encode, "local", status=1)
    run("decode", "local", "-o", "local-back")
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        on_cluster = ["--scheduler", cluster.scheduler_address]
        processes = client.run(os.getpid)
        with subprocess.Popen(
            [*COMMAND, *encode, "remote", *on_cluster], stderr=subprocess.PIPE, text=True
        ) as batch:
            wait_until(lambda: any(Path("remote").glob("*.pca")))
            wait_until(lambda: any(client.processing().values()))
            busy = max(client.processing().items(), key=lambda worker: len(worker[1]))[0]
            os.kill(processes[busy], signal.SIGKILL)
            assert len(tree("remote")) < len(tree("local"))
            message = batch.communicate()[1]
        assert "120 written, 1 failed" in message and "fake.png: not an image" in message
        run("decode", "remote", "-o", "remote-back", *on_cluster)
    assert tree("remote") == tree("local")
    assert tree("remote-back") == tree("local-back")


def test_a_lost_scheduler_fails_the_remaining_files_and_does_not_hang():
    pytest.importorskip("distributed")
    put(*(f"in/{n}.png" for n in range(200)))
    dask = [sys.executable, "-m", "dask"]
    local = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        "--scheduler-file=address",
    ]
    scheduler = subprocess.Popen([*dask, "scheduler", "--port=0", *local], stderr=subprocess.DEVNULL)
    worker = subprocess.Popen(
        [*dask, "worker", "--no-nanny", "--nthreads=1", *local], stderr=subprocess.DEVNULL
    )
    processes = [scheduler, worker]
    try:
        wait_until(lambda: Path("address").exists() and Path("address").read_text().endswith("}"))
        address = json.loads(Path("address").read_text())["address"]
        arguments = ["encode", "in", "-o", "out", "--lossless"]
        batch = subprocess.Popen(
            [*COMMAND, *arguments, "--scheduler", address], stderr=subprocess.PIPE, text=True
        )
        processes.append(batch)
        wait_until(lambda: any(Path("out").glob("*.pca")))
        scheduler.kill()
        message = batch.communicate(timeout=60)[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert batch.returncode == 1 and "scheduler was lost" in message and "Traceback" not in message
    run(*arguments)
    assert len(tree("out")) == 200
