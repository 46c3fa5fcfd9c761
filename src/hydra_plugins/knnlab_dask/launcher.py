"""The launcher as Hydra sees it. Dask and knnlab's stages load only when it is used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

if TYPE_CHECKING:
    from knnlab.commands.run.job import SweepJob
    from knnlab.config.schema import Config


@dataclass
class DaskLauncherConf:
    _target_: str = f"{__name__}.DaskLauncher"
    address: str | None = None  # of the scheduler; without one, a cluster is started on loopback
    workers: int | None = None  # of that cluster; by default one per core


ConfigStore.instance().store("dask", DaskLauncherConf, group="hydra/launcher", provider="knnlab")


class DaskLauncher(Launcher):
    def __init__(self, address: str | None, workers: int | None) -> None:
        self._address, self._workers = address, workers

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._context, self._master = hydra_context, config
        self._job = cast("SweepJob", task_function)

    @contextmanager
    def connected(self, configs: Sequence["Config"]) -> Iterator[None]:
        from hydra_plugins.knnlab_dask._driver import checked_cluster

        cluster = checked_cluster(self._address, self._workers, self._job, self._master, configs)
        with cluster as self._cluster:
            yield

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        jobs = dict(enumerate(job_overrides, initial_job_idx))
        return self._cluster.run(self._job, self._context, self._master, jobs)
