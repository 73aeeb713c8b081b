import signal

import pytest

# A run in the background inherits an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_receipts(tmp_path_factory, monkeypatch):
    """What a run notes of its outputs goes into the user's cache, which tests must neither read nor fill."""
    from patchcodec.batch import archives

    cache = tmp_path_factory.getbasetemp() / "outputs"
    monkeypatch.setattr(archives, "cache_folder", lambda: cache)
