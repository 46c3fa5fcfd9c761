"""Writes runs, and the Markdown that describes them in MLflow's UI.

A run is FINISHED only once all its metrics and files are in the store.
"""

import hashlib
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, takewhile
from pathlib import Path

import psutil
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from knnlab.tracking.experiments import experiment_ids
from knnlab.tracking.failures import StoreError, timed_out
from knnlab.tracking.location import Location, run_link
from knnlab.tracking.ownership import PROJECT_TAG
from knnlab.tracking.store import Store, open_store

CONFIG_FILE = "config.yaml"  # the artifact with a run's settings
CURRENT_TAG = "current"
PARENT_TAG = "mlflow.parentRunId"
_PROCESS_TAG = "knnlab.process"
_MAX_NAME, _MAX_PARAM, _MAX_TAG = 250, 6000, 5000  # characters that every database allows
_MAX_ROUNDS = 10  # of retrying while another machine changes the same runs
NOTE_TAG = "mlflow.note.content"


@dataclass(frozen=True)
class Record:
    """What is logged of a run, apart from its files."""

    experiment: str  # its plain name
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
    tags = {name: _cut(text, _MAX_TAG) for name, text in record.tags.items()}
    with store.writing():
        run = store.client.create_run(
            experiment_ids(store, record.experiment)[0],
            start_time=now - int(record.seconds * 1000),
            tags=tags | {PROJECT_TAG: store.owner.id, _PROCESS_TAG: _process(os.getpid())},
            run_name=_cut(record.name, _MAX_NAME),
        )
        store.client.log_batch(
            run.info.run_id,
            metrics=[Metric(name, value, now, 0) for name, value in record.metrics.items()],
            params=[Param(name, as_logged_param(text)) for name, text in record.params.items()],
        )
    return run


def as_logged_param(text: str) -> str:
    """A parameter's value as the store keeps it, which cuts a long one short."""
    return _cut(text, _MAX_PARAM)


def _cut(text: str, limit: int) -> str:
    """Shorten text to the limit. The mark ends in a hash, so texts that differ still differ."""
    if len(text) <= limit:
        return text
    mark = f"… [cut from {len(text):,} characters, {hashlib.sha256(text.encode()).hexdigest()[:8]}]"
    return text[: limit - len(mark)] + mark


def resume_run(store: Store, run_id: str) -> None:
    with store.writing():
        store.client.log_batch(run_id, tags=[RunTag(_PROCESS_TAG, _process(os.getpid()))])
        store.client.update_run(run_id, status="RUNNING")


@contextmanager
def ending(store: Store, run_id: str) -> Iterator[None]:
    """Mark the run as KILLED after Ctrl-C in the block, or as FAILED after any other exception."""
    try:
        yield
    except BaseException as error:
        if not timed_out(error):  # Else it would time out again. A later command marks the run.
            with suppress(Exception), store.writing():  # the store itself may be what failed
                killed = isinstance(error, KeyboardInterrupt)
                store.client.set_terminated(run_id, "KILLED" if killed else "FAILED")
        raise


def log_folder(store: Store, run: Run, folder: Path, inside: str | None = None) -> None:
    store.client.log_artifacts(run.info.run_id, str(folder), inside)


def log_plots(store: Store, run: Run, files: Iterable[Path]) -> None:
    for file in files:
        store.client.log_artifact(run.info.run_id, str(file), "plots")


def log_page(store: Store, run: Run, name: str, paragraphs: Sequence[str]) -> None:
    """Log Markdown as a file of the run, and as much of it as fits as the run's description."""
    info, kept = run.info, [text for text in paragraphs if text]
    store.client.log_text(info.run_id, "\n\n".join(kept), name)
    link = f"[Open {name}]({run_link('', info.experiment_id, info.run_id, name)})"
    # Whole paragraphs from the start, so that no table stands without the caveats before it.
    texts = accumulate(kept, lambda start, text: f"{start}\n\n{text}", initial=link)
    *_, description = takewhile(lambda text: len(text) <= _MAX_TAG, texts)
    with store.writing():
        store.client.set_tag(info.run_id, NOTE_TAG, description)


def discard(store: Store, run: Run) -> None:
    """Move a run to MLflow's bin, from which it can still be restored."""
    with store.writing(), _unless_removed():
        if run.info.status == "RUNNING":
            store.client.set_terminated(run.info.run_id, "KILLED")
        store.client.delete_run(run.info.run_id)


def discard_unfinished(store: Store, experiment: str, same: Mapping[str, str]) -> None:
    """Discard the attempts with these tags that have failed or been killed."""
    for run in store.runs(same, experiment_ids=experiment_ids(store, experiment)):
        if run.info.status in ("FAILED", "KILLED"):
            discard(store, run)


def sole_finished(store: Store, experiment: str, same: Mapping[str, str]) -> Run | None:
    """The first run with these tags to have finished, if any. Its other attempts are discarded."""
    ids = experiment_ids(store, experiment)
    while True:
        runs = store.runs(same, experiment_ids=ids)
        finished = [run for run in runs if run.info.status == "FINISHED"]
        if not finished or len(runs) == 1:
            return next(iter(finished), None)
        first = min(finished, key=lambda run: (run.info.end_time, run.info.run_id))
        for run in runs:
            if run is not first:
                discard(store, run)


def log_once(store: Store, experiment: str, same: Mapping[str, str], log: Callable[[], Run]) -> Run:
    """Call `log`, and return the one run with these tags that is left afterwards.

    A server has no locks, so two machines may log one result at once. Both then look again and
    keep the same run; whichever acts last has seen the final state.
    """
    for _ in range(_MAX_ROUNDS):
        with _unless_removed():
            log()
        if run := sole_finished(store, experiment, same):
            return run
    raise StoreError(f"Runs vanish from {store.location} as they are logged. Try again later.")


def make_current(store: Store, run: Run, among: Mapping[str, str]) -> None:
    """Leave the current tag on this run alone, of those with the tags `among`."""
    run_id = run.info.run_id
    for _ in range(_MAX_ROUNDS):
        tagged = {other.info.run_id for other in store.runs({**among, CURRENT_TAG: "true"})}
        # If another process discarded this run as a duplicate, that process tags the one it kept.
        if tagged == {run_id} or store.client.get_run(run_id).info.lifecycle_stage != "active":
            return
        with _unless_removed():
            store.client.log_batch(run_id, tags=[RunTag(CURRENT_TAG, "true")])
            for other in tagged - {run_id}:
                store.client.delete_tag(other, CURRENT_TAG)


@contextmanager
def logging_to(location: Location) -> Iterator[Store]:
    """Open the store for a command that logs, and leave no run of it RUNNING after Ctrl-C."""
    with open_store(location) as store:
        close_abandoned(store)
        try:
            yield store
        except KeyboardInterrupt:
            with suppress(Exception):  # the user may have interrupted a store that hangs
                close_abandoned(store, leaving=os.getpid())
            raise


def close_abandoned(store: Store, leaving: int | None = None) -> None:
    """Mark as KILLED this user's runs whose process on this machine has died, or is `leaving`."""
    with store.writing():
        for run in store.runs({}, status="RUNNING"):
            owner = run.data.tags.get(_PROCESS_TAG, "")
            place, _, pid = owner.rpartition(" ")[0].rpartition(" ")
            if place == _place() and (int(pid) == leaving or _process(int(pid)) != owner):
                with suppress(MlflowException):  # removed by now, or not ours to change
                    store.client.set_terminated(run.info.run_id, "KILLED")


@contextmanager
def _unless_removed() -> Iterator[None]:
    """Ignore the error if another process has just deleted the run or tag that is being changed."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST" and "'active' state" not in str(error):
            raise


def _process(pid: int) -> str:
    """Identify a running process by host, id and start time, as ids are reused. Empty if dead."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            # Counted from boot, so that setting the clock changes nothing.
            return f"{_place()} {pid} {process.create_time() - psutil.boot_time():.1f}"
    return ""


@cache
def _place() -> str:
    """Identify this machine, user and process namespace. A host name alone may not be unique."""
    marks = [str(os.getuid())]
    with suppress(OSError):
        marks.append(str(Path("/proc/self/ns/pid").readlink()))
        marks.append(Path("/etc/machine-id").read_text())
    return f"{socket.gethostname()}/{hashlib.sha256(' '.join(marks).encode()).hexdigest()[:8]}"


def log_curves(store: Store, run: Run, curves: Mapping[str, Mapping[int, float]]) -> None:
    """Log each curve as one metric, whose steps are the curve's x values, such as k."""
    points = [
        Metric(name, score, run.info.start_time, int(k))
        for name, curve in curves.items()
        for k, score in curve.items()
    ]
    store.client.log_batch(run.info.run_id, metrics=points)


def plain(text: str) -> str:
    """Escape users' text for Markdown, with entities because MLflow shows some backslashes.

    >>> plain("<b> val_mae a|_b_")
    '&#60;b&#62; val_mae a&#124;&#95;b&#95;'
    """
    special = r"[\\`*\[\]<>&|~#@\n\r]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", text)


def note_from(paragraphs: Iterable[str]) -> str:
    """Plain text as the Markdown of a description, cut to the length of a tag."""
    return _cut("\n\n".join(map(plain, paragraphs)), _MAX_TAG)


def as_text(markdown: str) -> str:
    """Undo `plain`. Stored descriptions may also escape with backslashes."""
    escapes = r"&#(\d{2,3});|\\([\\`*_\[\]<>])"
    return re.sub(escapes, lambda found: found[2] or chr(int(found[1])), markdown)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
