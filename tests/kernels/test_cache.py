"""Whatever happens to the cache, the only cost is making things again."""

import os
import pickle
import time
from pathlib import Path

import numpy as np
import pytest
from sample_files import posix_only

from patchcodec.errors import MissingModelError
from patchcodec.format import model as models
from patchcodec.kernels import cache
from patchcodec.threads import run_jobs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "patchcodec"


def is_made(key="a"):
    """Ask for some arrays, check them, and say whether they had to be made."""
    random, calls = np.random.default_rng(ord(key)), []
    arrays = {
        "odd": random.integers(0, 256, 3, np.uint8),
        "large": random.random((50, 70)).T,
        "empty": np.zeros((0, 4), np.int16),
        "one": np.array(1.5, np.float32),
    }
    found = cache.cached_arrays("test", key, lambda: calls.append(1) or arrays)
    assert list(found) == list(arrays)
    for name, array in found.items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
        assert array.flags.c_contiguous and (array.ctypes.data % 64 == 0 or not array.size)
    return bool(calls)


def test_each_key_is_made_once():
    assert [is_made(key) for key in "abab"] == [True, True, False, False]


def test_threads_that_ask_at_once_share_one_copy():
    calls = []

    def make():
        calls.append(time.sleep(0.05))
        return {"a": np.arange(9)}

    first, *others = run_jobs(lambda _: cache.cached_arrays("test", "shared", make)["a"], range(4), 4)
    assert len(calls) == 1 and all(np.shares_memory(first, other) for other in others)


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[:-1],
    "half": lambda data: data[: len(data) // 2],
    "longer": lambda data: data + b"\0",
    "all zeros": lambda data: bytes(len(data)),
    "a hole": lambda data: data[:4096] + bytes(4096) + data[8192:],
    "a bit of the table": lambda data: data[:9] + bytes([data[9] ^ 1]) + data[10:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_heals(damage, folder):
    is_made()
    (entry,) = folder.iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [is_made(), is_made()] == [True, False]


def test_one_entry_cannot_pass_for_another(folder):
    is_made("a")
    (first,) = folder.iterdir()
    is_made("b")
    (second,) = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert is_made("b")


def test_something_in_the_way_leaves_no_litter(folder):
    is_made()
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert is_made() and list(folder.iterdir()) == [entry]


def test_the_longest_unused_entries_go_and_other_files_stay(folder, monkeypatch):
    for age, key in enumerate("ba", 1):
        before = set(folder.glob("*"))
        is_made(key)
        (entry,) = set(folder.iterdir()) - before
        os.utime(entry, (0, entry.stat().st_mtime - age * 86400))
    monkeypatch.setattr(cache, "MAX_BYTES", entry.stat().st_size * 5 // 2)
    (folder / "other").write_bytes(bytes(cache.MAX_BYTES))
    assert [is_made(key) for key in "acab"] == [False, True, False, True]
    assert len(list(folder.iterdir())) == 3 and (folder / "other").exists()


def test_a_user_without_a_home_leaves_nothing_behind(tmp_path, monkeypatch):
    def nobody(_):
        raise KeyError

    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", nobody)
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    assert is_made() and is_made() and not list(Path().iterdir())


def test_the_registry_names_every_shipped_model_by_its_id():
    files = {
        models.Model(path.read_bytes()).id: path.stem for path in models.SHIPPED_FOLDER.glob("*.pcamodel")
    }
    assert files == models.SHIPPED and models.DEFAULT_ID in files
    with pytest.raises(MissingModelError):
        models.shipped_model("00" * models.ID_BYTES)


def test_a_shipped_model_comes_back_from_the_cache_as_it_is_in_its_file(monkeypatch):
    whole = models.Model(models.default_model().to_bytes())
    first, second = (models.shipped_model.__wrapped__(whole.id) for _ in range(2))
    for model in first, second:
        monkeypatch.setattr(cache, "_IN_USE", {})  # as in a new process
        np.testing.assert_equal(model.arrays, whole.arrays)
        np.testing.assert_equal(model.search_arrays, whole.search_arrays)
    assert "_whole" in vars(first) and "_whole" not in vars(second)
    assert pickle.loads(pickle.dumps(second)) is models.default_model()


@posix_only
def test_what_others_can_write_is_not_used(folder, caplog):
    usual = os.umask(0)
    try:
        assert [is_made(), is_made()] == [True, False]
    finally:
        os.umask(usual)
    next(folder.iterdir()).chmod(0o666)
    assert [is_made(), is_made()] == [True, False]
    folder.chmod(0o777)
    assert [is_made(), is_made("b"), len(list(folder.iterdir()))] == [True, True, 1]
    assert caplog.text.count("others can write") == 1
