"""Composes a config with Hydra.

Each of these overrides those before it: the groups' files, conf/experiment/NAME.yaml, the
experiment's section of params.yaml, and the command line.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import GroupDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from knnlab.config.experiments import GROUPS, Experiments, apply_layers, picked_options, switch_task
from knnlab.config.logged_config import interpolations, with_references
from knnlab.config.overrides import apply_override, parse, uninterpolated
from knnlab.config.schema import Config
from knnlab.config.validate import validate
from knnlab.errors import SECRET_VARIABLES, UserError, suggest
from knnlab.project import TEMPLATE, Project, is_shipped

CONFIG_NAME = "config"
_PICKING_KEYS = {key: group for group in GROUPS for key in (group, f"{group}.name")}


class ProjectLoader(ConfigLoaderImpl):
    """Hydra's loader, with params.yaml as a layer.

    Hydra composes each combination of group options once; values are then merged as plain
    dictionaries, which keeps a sweep's cost per trial low.
    """

    def __init__(self, project: Project) -> None:
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "knnlab")
        super().__init__(search_path(project.conf))
        self.experiments = Experiments(project)
        self._root = project.root
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        parsed = [parse(line) for line in overrides]
        with _as_user_errors():
            self.validate_sweep_overrides_legal(parsed, run_mode, from_shell)
            task = [override for override in parsed if not override.is_hydra_override()]
            base, values = self._compose([o for o in parsed if not o.is_sweep_override()])
            job = OmegaConf.create(values)
            job.hydra = base.hydra
        _refuse_written_credentials(job.hydra.job)
        with open_dict(job.hydra), open_dict(job.hydra.runtime):
            job.hydra.runtime.choices.experiment = values["experiment"]
            job.hydra.runtime.project_root = uninterpolated(str(self._root))
        job.hydra.overrides.task = [override.input_line for override in task]
        naming = job.hydra.job.config.override_dirname
        job.hydra.job.override_dirname = get_overrides_dirname(
            task, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        OmegaConf.set_struct(job, True)
        return job

    def config(self, overrides: Sequence[str]) -> Config:
        """Compose and validate the config of one job."""
        parsed = [parse(line) for line in overrides]
        for override in parsed:
            if override.is_sweep_override():
                raise UserError(
                    f"{override.input_line} gives several values. Sweep them with "
                    "`knnlab run -m`, or write a list in brackets: key=[a,b]."
                )
        with _as_user_errors():
            return checked(OmegaConf.create(self._compose(parsed)[1]))

    def _compose(self, overrides: list[Override]) -> tuple[DictConfig, dict[str, Any]]:
        name = self.experiments.names[0] if self.experiments.names else ""
        picks, changes = {}, []
        for override in overrides:
            if override.key_or_group == "experiment":
                name = str(override.value())
            elif override.key_or_group in _PICKING_KEYS:
                picks[_PICKING_KEYS[override.key_or_group]] = str(override.value())
            elif not override.is_hydra_override():
                changes.append(override)
        layers = self.experiments.layers(name)
        picks = picked_options(layers) | picks
        base = self._compose_groups(picks, [o for o in overrides if o.is_hydra_override()])
        choices = {group: base.hydra.runtime.choices[group] for group in GROUPS}
        values: dict[str, Any] = {"experiment": name} | {
            str(key): _plain(node) for key, node in base.items_ex(resolve=False) if key != "hydra"
        }
        for group, option in choices.items():
            values[group] = {"name": option} | values[group]
        apply_layers(values, layers, self._default_options, choices)
        if tasks := [override for override in changes if override.key_or_group == "task"]:
            switch_task(values, "classification" if tasks[-1].is_delete() else tasks[-1].value())
        for override in changes:
            apply_override(values, override)
        return base, values

    def _compose_groups(self, picks: dict[str, str], hydra: list[Override]) -> DictConfig:
        lines = [f"{group}={option}" for group, option in sorted(picks.items())]
        lines += [str(override.input_line) for override in hydra]
        if tuple(lines) not in self._composed:
            for group, option in picks.items():
                if option not in (options := self.get_group_options(group)):
                    raise UserError(f"There is no {group}={option}. {suggest(option, options)}")
            composed = super().load_configuration(CONFIG_NAME, lines, RunMode.RUN)
            self._composed[tuple(lines)] = composed
        return self._composed[tuple(lines)]

    @cached_property
    def _default_options(self) -> dict[str, str]:
        primary = self.repository.load_config(f"{CONFIG_NAME}.yaml")
        assert primary is not None
        return {
            str(entry.group): str(entry.value)
            for entry in primary.defaults_list or ()
            if isinstance(entry, GroupDefault)
        }


def _refuse_written_credentials(job: DictConfig) -> None:
    if secret := {*job.env_copy, *job.env_set} & {"MLFLOW_TRACKING_URI", *SECRET_VARIABLES}:
        raise UserError(
            f"Hydra would write {min(secret)} into every job's folder. Take it out of "
            "hydra.job.env_copy and env_set, and set it in the environment, the workers' too."
        )


def _plain(node: Any) -> Any:
    return OmegaConf.to_container(node) if OmegaConf.is_config(node) else node


def checked(job: DictConfig) -> Config:
    with _as_user_errors():
        values = OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
    config = validate(cast(dict[str, Any], values))
    return with_references(config, dict(interpolations(OmegaConf.to_container(job))))


def compose(project: Project, overrides: Sequence[str]) -> Config:
    return ProjectLoader(project).config(overrides)


@contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(
            f"{error.full_key} is not set. Set it in params.yaml or on the command line."
        ) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        reason = str(error) or str(error.__cause__)
        raise UserError(f"Cannot compose the config: {reason}") from None


class _ShippedOptions(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "knnlab"

    def is_config(self, config_path: str) -> bool:
        return is_shipped(config_path)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = super().list(config_path, results_filter)
        return [name for name in names if is_shipped(f"{config_path}/{name}")]


def search_path(conf: Path) -> ConfigSearchPath:
    """Hydra's search path: the project's `conf`, then the shipped options."""
    path = create_config_search_path(str(conf))
    SourcesRegistry.instance().register(_ShippedOptions)
    path.append("knnlab", f"knnlab://{TEMPLATE / 'conf'}", SearchPathQuery(provider="main"))
    return path
