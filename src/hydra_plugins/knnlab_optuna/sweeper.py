"""The sweeper as Hydra sees it. Optuna and knnlab's stages load only when it is used."""

from dataclasses import dataclass, field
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
    params: dict[str, Any] | None = field(default_factory=dict)  # overrides by their keys
    # Configs written for Hydra's own Optuna sweeper have these.
    direction: str | None = None
    storage: Any = None
    study_name: str | None = None


ConfigStore.instance().store("optuna", OptunaSweeperConf, group="hydra/sweeper", provider="knnlab")


class OptunaSweeper(Sweeper):
    def __init__(
        self, n_trials: int, n_jobs: int, seed: int, params: Any, direction: Any, **others: Any
    ) -> None:
        # `params` is not kept: its overrides also reach `sweep`, among the arguments.
        self._settings = n_trials, n_jobs, seed, direction
        self._unused = [
            f"hydra.sweeper.{key}" for key, value in others.items() if value is not None
        ]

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
        if self._unused:
            raise UserError(
                f"Remove {' and '.join(self._unused)}. knnlab's Optuna sweeper takes n_trials, "
                "n_jobs, seed, params and direction. It needs no storage or study: the trials are "
                "kept in MLflow, and the same command continues a search."
            )
        from hydra_plugins.knnlab_optuna._search import search

        return search(self._job, self._context, self._master, arguments, *self._settings)
