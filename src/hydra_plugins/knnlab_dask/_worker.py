"""A Dask worker's side of a sweep: what it must share with the driver, and running its trials."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from knnlab.commands.run.job import SweepJob, SweepStopped
from knnlab.config.identity import (
    data_hash,
    digest,
    file_hash,
    find_test_file,
    loaded_files,
    project_code,
)
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.tracking.location import Location, without_credentials
from knnlab.tracking.store import open_store

_LIBRARIES = ("hydra-core", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")


@dataclass(frozen=True)
class Requirements:
    project: Project
    sweep_folder: Path
    store_address: str
    configs: tuple[Config, ...]  # one for each data file
    contents: dict[str, str]

    @classmethod
    def of(
        cls, project: Project, sweep_folder: Path, location: Location, configs: Sequence[Config]
    ) -> Self:
        per_file = tuple(
            {(config.data.path, config.split.path): config for config in configs}.values()
        )
        address = without_credentials(location.uri)
        return cls(project, sweep_folder, address, per_file, _contents(project, per_file))

    def location(self) -> Location:
        """The driver's store with this process's credentials: Dask is never handed any."""
        location = Location(self.project.root, self.store_address)
        if without_credentials(os.getenv("MLFLOW_TRACKING_URI", "")) == self.store_address:
            return replace(location, uri=Location.of(self.project.root).uri)
        return location

    def check(self) -> None:
        """Raise unless this process has the driver's folders, code, libraries, data and store."""
        for file in (self.project.params, self.sweep_folder / "multirun.yaml"):
            if not file.is_file():
                raise UserError(
                    f"It does not see the driver's folder {file.parent}. Share that folder with "
                    "every worker, at the same path."
                )
        found = _contents(self.project, self.configs)
        for name, content in self.contents.items():
            if name not in found:
                raise UserError(f"It lacks {name}. Share it with every worker, at the same path.")
            if found[name] != content:
                raise UserError(
                    f"It differs from the driver in {name}. Make them the same, and restart the "
                    "workers."
                )
        with open_store(self.location()) as store:
            store.experiments()


def _contents(project: Project, configs: Sequence[Config]) -> dict[str, str]:
    """The hashes and versions that must match, by the words that name each in a message."""
    contents = dict(_installed())
    contents["the project's src/"] = str(project_code(project))
    for config in configs:
        with suppress(UserError):  # a file that the driver lacks too fails only its own trials
            contents[f"the data file {config.data.path}"] = data_hash(project, config)
            if test := find_test_file(project, config):
                contents[f"the data file {config.split.path}"] = file_hash(test)
    return contents


@cache
def _installed() -> dict[str, str]:
    """The hash of knnlab's code and the libraries' versions, as this process first saw them."""
    code = digest({name: sha for name, sha in loaded_files().items() if name.endswith(".py")})
    return {"knnlab's code": code} | {f"the version of {n}": version(n) for n in _LIBRARIES}


@dataclass(frozen=True)
class SharedSweep:
    job: SweepJob
    context: HydraContext
    master: DictConfig
    singletons: Any
    required: Requirements
    topic: str  # of the Dask events that tell the driver of each finished trial

    def run(self, jobs: dict[int, Sequence[str]]) -> dict[int, JobReturn]:
        from distributed import get_client, get_worker

        worker, returns = get_worker(), {}
        try:
            self.required.check()  # this worker may have joined after the driver's check
        except UserError as error:
            raise UserError(f"The worker {worker.address} cannot go on. {error}") from None
        setup_globals()
        Singleton.set_state(self.singletons)
        with self.job.project.fresh_modules():
            for number, overrides in jobs.items():
                # Dask cannot stop a running task, and the driver may have been interrupted.
                wanted = get_client().processing([worker.address])[worker.address]
                if worker.get_current_task() not in wanted:
                    raise UserError("The sweep was cancelled. Run it again to go on.")
                returns[number] = self._trial(number, list(overrides))
                worker.log_event(self.topic, [number, returns[number].return_value.summary])
        return returns

    def _trial(self, number: int, overrides: list[str]) -> JobReturn:
        config = self.context.config_loader.load_sweep_config(self.master, overrides)
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
            config.hydra.sweep.dir = str(self.required.sweep_folder)  # workers start in any folder
        job = replace(self.job, location=self.required.location())
        try:
            return run_job(
                job,
                config,
                "hydra.sweep.dir",
                "hydra.sweep.subdir",
                self.context,
                configure_logging=False,  # it would silence the worker's own loggers
            )
        except SweepStopped as stop:  # Dask would not pass this BaseException on to the driver
            raise UserError(str(stop)) from None
