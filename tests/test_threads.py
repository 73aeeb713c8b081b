import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from patchcodec.threads import Stopped, one_blas_thread, run_jobs, stopped_by


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_and_progress_counts_them(threads):
    heard = []
    squares = run_jobs(lambda n: time.sleep(n / 200) or n * n, [3, 0, 2], threads, lambda *n: heard.append(n))
    assert (squares, heard) == ([9, 0, 4], [(1, 3), (2, 3), (3, 3)])


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_nested_runs(threads):
    done = []

    def step(number):
        done.append(number)
        if number == 1003:
            signal.raise_signal(signal.SIGINT)  # in this thread, so it does not break the main one's wait
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        run_jobs(lambda first: run_jobs(step, range(first, first + 1000), threads), [0, 1000, 2000], 2)
    assert len(done) < 1000


@pytest.mark.parametrize("threads", [1, 2])
def test_an_event_stops_only_the_work_that_began_under_it(threads):
    event, done = threading.Event(), []
    with pytest.raises(Stopped), stopped_by(event):
        run_jobs(lambda number: (done.append(number), event.set()), range(100), threads)
    assert len(done) <= threads
    assert run_jobs(abs, [-1, -2], threads) == [1, 2]


def test_any_thread_can_limit_blas_after_another_has():
    def counts():
        pools = threadpoolctl.threadpool_info()
        return {pool["num_threads"] for pool in pools if np.__name__ in pool["filepath"]}

    def inside():
        with one_blas_thread():
            return counts()

    before = counts()
    if before <= {1}:
        pytest.skip("NumPy's BLAS has one thread anyway")
    with ThreadPoolExecutor(1) as other:
        assert inside() == other.submit(inside).result() == inside() == {1}
        # One begins first, and the other ends last.
        late = one_blas_thread()
        with one_blas_thread():
            other.submit(late.__enter__).result()
        assert counts() == {1}
        other.submit(late.__exit__, None, None, None).result()
    assert counts() == before
