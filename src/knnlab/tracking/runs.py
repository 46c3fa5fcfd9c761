"""Writes runs. A run is FINISHED only once everything of it is in the store."""

import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from mlflow.entities import Metric, Param, Run, RunTag

from knnlab.tracking.store import Store

PARENT_TAG = "mlflow.parentRunId"
_OWNER_TAG = "knnlab.process"
_LONGEST_PARAM, _LONGEST_TAG = 6000, 5000


@dataclass(frozen=True)
class Record:
    experiment: str
    name: str
    tags: Mapping[str, str]
    params: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    seconds: float = 0.0  # how long ago the work began


@contextmanager
def new_run(store: Store, record: Record, *, status: str = "FINISHED") -> Iterator[Run]:
    """Log the record, let the caller add to the run, then end it with `status`."""
    with store.writing():
        run = start_run(store, record)
        with ending(store, run.info.run_id):
            yield run
        store.client.set_terminated(run.info.run_id, status)


def start_run(store: Store, record: Record) -> Run:
    now = int(time.time() * 1000)
    tags = {name: text[:_LONGEST_TAG] for name, text in record.tags.items()}
    with store.writing():
        run = store.client.create_run(
            store.experiment_id(record.experiment),
            start_time=now - int(record.seconds * 1000),
            tags=tags | {_OWNER_TAG: _process(os.getpid())},
            run_name=record.name,
        )
        store.client.log_batch(
            run.info.run_id,
            metrics=[Metric(name, value, now, 0) for name, value in record.metrics.items()],
            params=[Param(name, text[:_LONGEST_PARAM]) for name, text in record.params.items()],
        )
    return run


def resume_run(store: Store, run_id: str) -> None:
    with store.writing():
        store.client.log_batch(run_id, tags=[RunTag(_OWNER_TAG, _process(os.getpid()))])
        store.client.update_run(run_id, status="RUNNING")


@contextmanager
def ending(store: Store, run_id: str) -> Iterator[None]:
    """Mark the run if the block does not complete."""
    try:
        yield
    except BaseException as error:
        with suppress(Exception), store.writing():  # the store itself may be what failed
            killed = isinstance(error, KeyboardInterrupt)
            store.client.set_terminated(run_id, "KILLED" if killed else "FAILED")
        raise


def log_folder(store: Store, run: Run, folder: Path, inside: str | None = None) -> None:
    store.client.log_artifacts(run.info.run_id, str(folder), inside)


def discard(store: Store, run: Run) -> None:
    """Move a run to MLflow's bin, from which it can still be restored."""
    with store.writing():
        if run.info.status == "RUNNING":
            store.client.set_terminated(run.info.run_id, "KILLED")
        store.client.delete_run(run.info.run_id)


def close_abandoned(store: Store) -> None:
    """Mark as KILLED the runs whose process on this machine died without ending them."""
    with store.writing():
        for run in store.runs({}, status="RUNNING"):
            owner = run.data.tags.get(_OWNER_TAG, "")
            host, _, pid = owner.rpartition(" ")[0].rpartition(" ")
            if host == socket.gethostname() and _process(int(pid)) != owner:
                store.client.set_terminated(run.info.run_id, "KILLED")


def _process(pid: int) -> str:
    """Name a living process; its start time tells it from a later one with the same id."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            # Counted from boot, so that setting the clock changes nothing.
            return f"{socket.gethostname()} {pid} {process.create_time() - psutil.boot_time():.1f}"
    return ""
