"""Runs a group of a sweep's trials in a Dask worker."""

from dataclasses import dataclass, replace
from typing import Any

from distributed import get_client, get_worker
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from hydra_plugins.knnlab_dask._requirements import Requirements
from knnlab.commands.run.job import SweepJob, SweepStopped
from knnlab.errors import UserError


@dataclass(frozen=True)
class SharedSweep:
    job: SweepJob
    context: HydraContext
    master: DictConfig
    singletons: Any
    required: Requirements
    topic: str  # of the Dask events that tell the driver of each finished trial

    def run(self, jobs: dict[int, list[str]]) -> dict[int, JobReturn]:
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
                returns[number] = self._trial(number, overrides)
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
