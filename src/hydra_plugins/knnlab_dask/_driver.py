"""Hands a sweep to a Dask cluster, one task for each group of trials that share a search."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from uuid import uuid4

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig

from hydra_plugins.knnlab_dask._needs import Needs
from hydra_plugins.knnlab_dask._tasks import check_worker, run_trials
from knnlab.config.schema import Config
from knnlab.errors import UserError, hide_secrets
from knnlab.stages.cluster import connect
from knnlab.stages.job import SweepJob
from knnlab.tracking.store import open_store

if TYPE_CHECKING:
    from distributed import Client, Future

_AGAIN = "Run the command again; finished trials are kept."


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
        store.experiments()  # a fault that the driver has too is not the workers'
    needs = Needs.of(job.project, Path(master.hydra.sweep.dir).absolute(), job.location, configs)
    with connect(address, workers) as client:
        for worker, fault in client.run(
            check_worker, pickle.dumps(needs), on_error="return"
        ).items():
            if fault:
                raise UserError(f"The worker {worker} cannot run this sweep. {_explain(fault)}")
        yield Cluster(client, needs)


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
    needs: Needs

    def run(
        self,
        job: SweepJob,
        context: HydraContext,
        master: DictConfig,
        jobs: Mapping[int, Sequence[str]],
    ) -> list[JobReturn]:
        import cloudpickle
        from distributed import as_completed

        from hydra_plugins.knnlab_dask._worker import Sweep

        topic, progress, returns = f"knnlab-{uuid4().hex}", _Progress(job), {}
        self.client.subscribe_topic(topic, lambda event: progress.show(*event[1]))
        bare = replace(job.location, uri=self.needs.store_address)
        sent = replace(job, location=bare, quiet=True)
        sweep = Sweep(sent, context, master, Singleton.get_state(), self.needs, topic)
        # A task, unlike scattered data, is made again if the worker that holds it dies.
        shared = self.client.submit(bytes, cloudpickle.dumps(sweep), key=topic)
        futures = [
            self.client.submit(run_trials, shared, group, pure=False)
            for group in _groups(job, jobs)
        ]
        for future in as_completed(futures):
            for number, returned in _result(future).items():
                returns[number] = returned
                progress.show(number, returned.return_value.summary)
            future.release()  # or Dask would run it again when its worker dies
        return [returns[number] for number in jobs]


def _groups(job: SweepJob, jobs: Mapping[int, Sequence[str]]) -> list[dict[int, list[str]]]:
    groups: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for number, overrides in jobs.items():
        groups[job.plan[number].search_key][number] = list(overrides)
    return list(groups.values())


def _result(future: "Future") -> dict[int, JobReturn]:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise UserError(
            f"The same trials ended one worker after another, as running out of memory does. See "
            f"the workers' logs, and give them more. {_AGAIN}"
        ) from None
    except CancelledError:
        raise UserError(f"The Dask scheduler went away or cancelled the sweep. {_AGAIN}") from None
    except (ImportError, AttributeError, pickle.UnpicklingError) as error:
        raise UserError(f"A worker cannot run this sweep. {_explain(error)}") from None


class _Progress:
    """Prints each trial once, though its news may come twice and on two threads."""

    def __init__(self, job: SweepJob) -> None:
        self._job, self._lock = job, Lock()
        self._shown: set[int] = set()

    def show(self, number: int, summary: str) -> None:
        with self._lock:
            if number not in self._shown:
                self._shown.add(number)
                self._job.announce(number, summary)
