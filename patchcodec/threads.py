"""Running independent jobs on a pool of threads."""

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from patchcodec.errors import check_number

Job = TypeVar("Job")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # jobs done, jobs in all

POLL_SECONDS = 0.1  # on Windows, Ctrl-C cannot interrupt a wait, so none may be longer
_STOPS: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())


class Stopped(BaseException):
    """Ends work whose result nobody waits for any more. Like Ctrl-C, it is no error for others to handle."""


def thread_count(threads: int | None) -> int:
    """`threads`, checked; None stands for every core that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    check_number("threads", threads, 1, whole=True)
    return int(threads)


def threads_for_each(threads: int | None, jobs: int) -> int:
    """How many threads each of so many jobs may use while they run side by side."""
    return max(thread_count(threads) // max(jobs, 1), 1)


@contextlib.contextmanager
def stopped_by(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, work that was begun in this block raises `Stopped` before its next job."""
    token = _STOPS.set((*_STOPS.get(), event))
    try:
        yield
    finally:
        _STOPS.reset(token)


def check_stopped() -> None:
    """`run_jobs` calls this between jobs. So should other long loops: only one thread sees Ctrl-C."""
    if any(event.is_set() for event in _STOPS.get()):
        raise Stopped


@contextlib.contextmanager
def on_interrupt(notice: Callable[[], None]) -> Iterator[None]:
    """Here Ctrl-C calls `notice` and raises nothing, unless the program has a handler of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: notice())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Here Ctrl-C takes effect only at `check_stopped` and at the end, where nothing is half done."""
    pressed = threading.Event()
    try:
        with on_interrupt(pressed.set), stopped_by(pressed):
            yield
    finally:
        if pressed.is_set():
            raise KeyboardInterrupt


class cached_property(functools.cached_property[Result]):
    """Without the lock that all instances share in Python 3.11, which a forked child may inherit locked."""

    lock = property(lambda _: contextlib.nullcontext(), lambda _, __: None)


def run_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int | None, progress: Progress | None = None
) -> list[Result]:
    """The result of each job, in order. An error or Ctrl-C drops those not begun, in nested runs too."""
    workers, results = min(thread_count(threads), len(jobs)), []

    def run(job: Job) -> Result:
        check_stopped()
        return work(job)

    def collect(result: Result) -> None:
        results.append(result)
        if progress:
            progress(len(results), len(jobs))

    if workers <= 1:
        for job in jobs:
            collect(run(job))
        return results
    abandoned = threading.Event()
    with ThreadPoolExecutor(workers) as pool, stopped_by(abandoned):
        try:
            for future in [pool.submit(copy_context().run, run, job) for job in jobs]:
                while not future.done():
                    wait([future], POLL_SECONDS)
                collect(future.result())
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return results


_BLAS_LOCK = threading.Lock()
_blas_limits: list[Any] = []  # one for each call inside `one_blas_thread`; the first knows the old setting


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _let_others_limit() -> None:
    """Once a thread has set a limit, threadpoolctl ignores all others until that one leaves such a block."""
    with _libraries().limit():
        pass


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from competing with our threads. Of calls that overlap, the last to end puts it back."""
    with _BLAS_LOCK:
        _blas_limits.append(_libraries().limit(limits=1, user_api="blas"))
        _let_others_limit()
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _blas_limits.pop().restore_original_limits()
            _let_others_limit()
