"""Attempting many jobs, a few at a time, so that one failure stops nothing and Ctrl-C stops all."""

import contextlib
import itertools
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar

from patchcodec.batch.engines import Engine
from patchcodec.batch.outcome import Outcome
from patchcodec.files.messages import cause_in, is_closed_pipe
from patchcodec.threads import POLL_SECONDS, Progress, check_stopped, on_interrupt, stopped_by

_GRACE_SECONDS = 0.7


class Task(Protocol):
    @property
    def source(self) -> Path: ...


Job = TypeVar("Job", bound=Task)


class Listener(Protocol):
    def advance(self, files: float) -> None:
        """Hears, from any thread, of each fraction of a file that gets done."""

    def report(self, outcome: Outcome) -> None: ...


class Abandoned(KeyboardInterrupt):
    """Ctrl-C, with a thread still in a call that cannot be stopped. Only the end of the process ends that."""


def attempt_all(
    jobs: Sequence[Job], attempt: Callable[[Job, Progress], Outcome], engine: Engine, listener: Listener
) -> None:
    """Report each job's outcome as it comes. Only a few jobs are ever under way or waiting."""
    finished: SimpleQueue[Future[Outcome] | None] = SimpleQueue()  # None stands for Ctrl-C
    stopped, pool, waiting = threading.Event(), ThreadPoolExecutor(engine.width), iter(jobs)
    unreported: set[Future[Outcome]] = set()

    def start(count: int) -> None:
        for job in itertools.islice(waiting, count):
            unreported.add(future := pool.submit(_guarded, attempt, job, listener, stopped))
            future.add_done_callback(finished.put)

    def interrupt() -> None:
        """As an exception it could strike while this thread holds a lock, and others would wait for ever."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends the process at once
        finished.put(None)

    with on_interrupt(interrupt):
        try:
            start(2 * engine.width)
            while unreported:
                with contextlib.suppress(Empty):
                    if (future := finished.get(timeout=POLL_SECONDS)) is None:
                        raise KeyboardInterrupt
                    unreported.remove(future)
                    start(1)
                    listener.report(future.result())
        except KeyboardInterrupt:
            stopped.set()
            engine.close()
            done, busy = wait(unreported, _GRACE_SECONDS)
            for future in done:
                if not future.exception() and future.result().status != "failed":
                    listener.report(future.result())
            raise (Abandoned if busy else KeyboardInterrupt) from None
        finally:
            stopped.set()
            engine.close()
            pool.shutdown(wait=False, cancel_futures=True)


def _guarded(
    attempt: Callable[[Job, Progress], Outcome], job: Job, listener: Listener, stopped: threading.Event
) -> Outcome:
    reported = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal reported
        check_stopped()
        reached = max(reported, done / max(total, 1))
        listener.advance(reached - reported)
        reported = reached

    try:
        with stopped_by(stopped):
            check_stopped()
            return attempt(job, progress)
    except BaseException as error:  # whatever one file does, the others go on
        if is_closed_pipe(error):
            raise
        return Outcome(job.source, "failed", cause_in(job.source, error))
    finally:
        listener.advance(1 - reported)
