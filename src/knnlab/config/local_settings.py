"""The settings for using a model, which come from the user and never from the model's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from knnlab.config.experiments import Experiments, read_mapping, switch_task
from knnlab.config.schema import ObjectiveName
from knnlab.data.format import FileFormat
from knnlab.errors import UserError
from knnlab.evaluation.objectives import USUAL, fits
from knnlab.project import Project
from knnlab.settings import Count, Natural, Section


class LocalSettings(Section):
    """The settings that apply as the project has them today, even to an older run or model."""

    objective: ObjectiveName | None = None
    threads: Count | None = None
    trusted_types: tuple[str, ...] = ()
    share_ids: bool = False

    def objective_for(self, task: str) -> str:
        return self.objective if self.objective and fits(self.objective, task) else USUAL[task]

    @classmethod
    def of(cls, project: Project | None, experiment: str) -> Self:
        """Read these settings from conf/config.yaml and, if it still exists, the experiment."""
        if project is None:
            return cls()
        experiments, values = Experiments(project), read_mapping(project.conf / "config.yaml")
        for layer in experiments.layers(experiment) if experiment in experiments.names else ():
            switch_task(values, layer.get("task"))
            values |= layer
        return _checked(cls, {key: values[key] for key in values.keys() & cls.model_fields})


class PredictOptions(Section):
    """The overrides that follow `knnlab predict`, sorted by what they act on."""

    batch_rounds: Natural = 0
    threads: Count | None = None
    format: FileFormat = FileFormat()  # of the rows to predict
    experiment: str | None = None
    training: tuple[str, ...] = ()  # the rest, which change the model

    @classmethod
    def from_overrides(cls, words: Sequence[str], project: Project | None) -> Self:
        # Imported here, since a served model uses this module and has no use for Hydra.
        from knnlab.config.overrides import apply_override, from_shell, parse

        lines = from_shell(words, project or Project(Path.cwd()))
        values: dict[str, Any] = {}
        layout: dict[str, Any] = {"data": {"format": {}}}
        training = []
        new_data = any(parse(line).key_or_group == "data.path" for line in lines)
        for line in lines:
            override = parse(line)
            key = override.key_or_group
            if override.is_sweep_override():
                raise UserError(f"{line} gives several values, and predict takes one.")
            if key in ("model.batch_rounds", "threads", "experiment"):
                values[key.removeprefix("model.")] = override.value()
            elif key.startswith("data.format"):
                apply_override(layout, override)
                if new_data:
                    training.append(line)
            else:
                training.append(line)
        return _checked(cls, values | layout["data"] | {"training": training})

    def format_over(self, trained: FileFormat) -> FileFormat:
        """The training file's format, with the changes that the overrides make to it."""
        given = self.format.model_dump(exclude_unset=True)
        return trained.model_copy(update=given | {"columns": trained.columns | self.format.columns})


def _checked(kind: Any, values: dict[str, Any]) -> Any:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        mistake = error.errors()[0]
        key = ".".join(map(str, mistake["loc"]))
        raise UserError(f"{key} cannot be {mistake['input']!r}. {mistake['msg']}.") from None
