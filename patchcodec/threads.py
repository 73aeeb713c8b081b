"""Running independent jobs on a pool of threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

from patchcodec.errors import PatchcodecError

Job = TypeVar("Job")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # jobs done, jobs in all


def thread_count(threads: int | None) -> int:
    """`threads`, checked; None stands for every core that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise PatchcodecError(f"threads must be a whole number from 1 up, not {threads!r}")
    return int(threads)


def run_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int | None, progress: Progress | None = None
) -> list[Result]:
    """The result of each job, in order. An error or Ctrl-C drops the jobs that have not begun."""
    workers = min(thread_count(threads), len(jobs))
    results = []
    with ThreadPoolExecutor(max(workers, 1)) as pool:
        try:
            for result in pool.map(work, jobs) if workers > 1 else map(work, jobs):
                results.append(result)
                if progress:
                    progress(len(results), len(jobs))
        finally:
            pool.shutdown(cancel_futures=True)
    return results
