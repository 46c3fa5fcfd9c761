"""Hands a sweep to a Dask cluster, one task for each group of trials that share a search."""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock
from typing import TYPE_CHECKING
from uuid import uuid4

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig

from hydra_plugins.knnlab_dask._tasks import check_worker, run_trials
from hydra_plugins.knnlab_dask._worker import Requirements, SharedSweep
from knnlab.commands.cluster import connect, live_workers
from knnlab.commands.run.job import SweepJob
from knnlab.comparison.leaderboards import grouped
from knnlab.config.schema import Config
from knnlab.errors import UserError, hide_secrets
from knnlab.tracking.store import open_store

if TYPE_CHECKING:
    from distributed import Client, Future

_POLL_SECONDS = 1  # between checks for new workers
Group = dict[int, Sequence[str]]  # the overrides of each job, by its number


@contextmanager
def checked_cluster(
    address: str | None,
    workers: int | None,
    job: SweepJob,
    master: DictConfig,
    configs: Sequence[Config],
) -> Iterator["Cluster"]:
    if job.location.database:
        raise UserError(
            f"A Dask cluster cannot log to {job.location}: a SQLite file is unsafe to write from "
            "several machines. Set MLFLOW_TRACKING_URI to an MLflow server or, to stay on this "
            "machine, use hydra/launcher=joblib."
        )
    with open_store(job.location) as store:
        store.experiments()  # fail here, so that the workers are not blamed for the store
    folder = Path(master.hydra.sweep.dir).absolute()
    required = Requirements.of(job.project, folder, job.location, configs)
    with connect(address, workers) as client:
        faults = client.run(check_worker, pickle.dumps(required), on_error="return")
        for worker, fault in faults.items():
            if fault:
                raise UserError(f"The worker {worker} cannot run this sweep. {_explain(fault)}")
        yield Cluster(client, required)


def _explain(fault: Exception) -> str:
    if isinstance(fault, UserError):
        return str(fault)
    return (
        f"It failed with {hide_secrets(repr(fault))}. Install the driver's knnlab and libraries "
        "there, and restart the workers."
    )


@dataclass(frozen=True)
class Cluster:
    client: "Client"
    required: Requirements

    def run(
        self, job: SweepJob, context: HydraContext, master: DictConfig, jobs: Group
    ) -> list[JobReturn]:
        import cloudpickle

        topic, returns = f"knnlab-{uuid4().hex}", {}
        unshown, printing = set(jobs), Lock()

        def show(number: int, summary: str) -> None:
            """Print a trial's summary once, though an event and the task's result both bring it."""
            with printing:
                if number in unshown:
                    unshown.remove(number)
                    job.announce(number, summary)

        self.client.subscribe_topic(topic, lambda event: show(*event[1]))
        bare = replace(job.location, uri=self.required.store_address)
        sent = replace(job, location=bare, quiet=True)
        sweep = SharedSweep(sent, context, master, Singleton.get_state(), self.required, topic)
        # A task, unlike scattered data, is made again if the worker that holds it dies.
        shared = self.client.submit(bytes, cloudpickle.dumps(sweep), key=topic)
        by_search = grouped(jobs, lambda number: job.plan[number].search_key).values()
        groups = [{number: jobs[number] for number in numbers} for numbers in by_search]
        for future in self._spread(shared, groups):
            try:
                done = future.result()
            except (ImportError, AttributeError, pickle.UnpicklingError) as error:
                raise UserError(f"A worker cannot run this sweep. {_explain(error)}") from None
            for number, returned in done.items():
                returns[number] = returned
                show(number, returned.return_value.summary)
            future.release()  # or Dask would run it again when its worker dies
        return [returns[number] for number in jobs]

    def _spread(self, sweep: "Future", groups: list[Group]) -> Iterator["Future"]:
        """Give each worker one group at a time, and yield the tasks as they end.

        Left alone, Dask would give a worker a group per thread, but it runs only one at a time.
        """
        waiting = deque(groups)
        running: dict[str, Future] = {}
        ended: SimpleQueue[str] = SimpleQueue()
        while waiting or running:
            idle = live_workers(self.client).keys() - running.keys()
            for worker in sorted(idle)[: len(waiting)]:
                running[worker] = self.client.submit(
                    run_trials,
                    sweep,
                    waiting.popleft(),
                    workers=[worker],
                    allow_other_workers=True,  # if this one dies
                    pure=False,
                )
                running[worker].add_done_callback(lambda _, worker=worker: ended.put(worker))
            try:
                worker = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            yield running.pop(worker)
