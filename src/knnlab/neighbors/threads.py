"""Running compiled loops on several cores.

A pool lives for one call, so forked workers inherit no threads, and Ctrl-C waits for one task only.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Return the threads to use: None is every usable core, -1 too, -2 all but one."""
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Use None for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib gives each of its workers a share of the cores through this variable.
    limit = os.environ.get("NUMBA_NUM_THREADS")
    usable = min(cpu_count(), int(limit)) if limit else cpu_count()
    return max(1, usable + 1 + (n_jobs or -1))


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order."""
    if threads == 1 or len(tasks) <= 1:
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, tasks)
    finally:
        pool.shutdown(cancel_futures=True)
