"""Computes a run's result in a second process, in the seconds that this one takes to load MLflow.

The result is handed over through the cache. So if that process fails, this one computes what is
missing, and reports the error as it would alone.
"""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import get_context, parent_process
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.config.identity import data_file
from knnlab.config.schema import Config
from knnlab.data.read.source import table_files
from knnlab.evaluation.result import Result
from knnlab.neighbors.threads import thread_count
from knnlab.project import Project
from knnlab.runner.trial import Trial

MIN_BYTES = 1_000_000  # a smaller table leaves little to overlap
_SECONDS_TO_STOP = 3


@contextmanager
def computing_ahead(project: Project, config: Config) -> Iterator[type[Trial]]:
    """Start on the config's result, and yield a kind of trial that waits for it."""
    size = sum(file.stat().st_size for file in table_files(data_file(project, config)))
    can_overlap = sys.platform == "linux" and thread_count(config.threads) > 1
    if not (can_overlap and MIN_BYTES <= size < config.cache.max_gb * 1e9):
        yield Trial
        return
    process = get_context("fork").Process(target=_compute, args=(project, config))

    class WaitingTrial(Trial):
        def result(self, folder: Path) -> Result:
            process.join()
            return super().result(folder)

    process.start()
    try:
        yield WaitingTrial
    finally:
        process.terminate()  # so that it stops any workers of its own
        process.join(_SECONDS_TO_STOP)
        process.kill()
        process.join()


def _compute(project: Project, config: Config) -> None:
    with suppress(BaseException), _exit_handlers():
        signal.signal(signal.SIGINT, lambda *_: None)  # the parent passes Ctrl-C on, as SIGTERM
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        # The cache removes what a killed process leaves in its folder.
        (cache := project.scratch / "cache").mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as folder:
            Trial(project, config).result(Path(folder))


@contextmanager
def _exit_handlers() -> Iterator[None]:
    """End as a program does. Older Pythons would wait five minutes for joblib's idle workers."""
    with ExitStack() as stack:
        if sys.version_info < (3, 12, 4):
            atexit._clear()  # the parent's
            stack.callback(atexit._run_exitfuncs)
            stack.callback(vars(threading)["_shutdown"])
        yield


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
