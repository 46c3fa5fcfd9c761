"""The sweeper as Hydra sees it. Optuna and knnlab's stages load only when it is used."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from knnlab.errors import UserError

if TYPE_CHECKING:
    from knnlab.commands.run.job import SweepJob
    from knnlab.commands.run.sweep import SweepReport


@dataclass
class OptunaSweeperConf:
    _target_: str = f"{__name__}.OptunaSweeper"
    n_trials: int = 20
    n_jobs: int = 1  # trials handed to the launcher at a time
    seed: int = 0
    params: dict[str, str] | None = None  # as for the basic sweeper: overrides by their keys


ConfigStore.instance().store("optuna", OptunaSweeperConf, group="hydra/sweeper", provider="knnlab")


class OptunaSweeper(Sweeper):
    def __init__(self, n_trials: int, n_jobs: int, seed: int, params: Any) -> None:
        self._settings = n_trials, n_jobs, seed  # `params` come again among the arguments

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._context, self._master = hydra_context, config
        self._job = cast("SweepJob", task_function)

    def sweep(self, arguments: list[str]) -> "SweepReport":
        if not find_spec("optuna"):
            raise UserError(
                "hydra/sweeper=optuna needs Optuna, which is not installed. Install it: "
                "pip install optuna. Or search with `knnlab tune`, which does without."
            )
        from hydra_plugins.knnlab_optuna._search import search

        return search(self._job, self._context, self._master, arguments, *self._settings)
