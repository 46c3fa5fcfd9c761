"""The table of steps, and the base of the two runners that walk it.

Functions go by name, because each DVC stage is a process that should import only what it uses.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from knnlab.config.identity import (
    StageInputs,
    data_file,
    data_hash,
    find_test_file,
    stage_inputs,
    stage_keys,
)
from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.runner.dvc_cache import check_tracked_data

if TYPE_CHECKING:
    from knnlab.config.schema import Config
    from knnlab.evaluation.calibration import Calibration
    from knnlab.evaluation.trained import Trained
    from knnlab.features.dataset import Dataset, Table
    from knnlab.model.validation import Validation
    from knnlab.splitting.splits import Split
    from knnlab.stages.train import Shortcut
    from knnlab.stages.variants import Variant


class Step(NamedTuple):
    name: str  # of the function, and of its module in stages/
    reads: tuple[str, ...]  # its arguments, as attributes of a Runner
    writes: str  # the attribute that it gives; artifacts.py has write_* and read_* for it
    file: str
    saved_with: tuple[str, ...] = ()  # what else writing the file needs

    def function(self, *arguments: Any) -> Any:
        return resolve_name(f"knnlab.stages.{self.name}:{self.name}")(*arguments)

    def load(self, folder: Path) -> Any:
        return resolve_name(f"knnlab.runner.artifacts:read_{self.writes}")(folder / self.file)


_STEPS = (
    Step(
        "prepare",
        ("path", "config.data", "sha256", "test_path", "config.features.custom", "config.task"),
        "table",
        "prepared.parquet",
    ),
    Step("featurize", ("table", "config.features", "project"), "data", "features.parquet"),
    Step("split", ("data", "config.split"), "split", "split.parquet", saved_with=("data",)),
    Step(
        "train",
        ("data", "split", "config", "variants", "shortcut", "inspects"),
        "trained",
        "trained",
    ),
    Step("evaluate", ("data", "split", "trained", "config"), "evaluation", "result"),
)
STEPS = {step.name: step for step in _STEPS}


def _value_of(step: str) -> cached_property[Any]:
    return cached_property(lambda runner: runner.value_of(STEPS[step]))


class Runner(ABC):
    """Gives each step its arguments. A subclass says where earlier steps' values come from."""

    inspects = False  # whether `train` also finds which columns matter
    table: "cached_property[Table]" = _value_of("prepare")
    data: "cached_property[Dataset]" = _value_of("featurize")
    split: "cached_property[Split]" = _value_of("split")
    trained: "cached_property[Trained]" = _value_of("train")

    def __init__(
        self, project: Project, config: "Config", inputs: StageInputs, sha256: str
    ) -> None:
        project.make_importable()
        self.project, self.config, self.inputs, self.sha256 = project, config, inputs, sha256
        self.keys = stage_keys(inputs, sha256)

    @abstractmethod
    def value_of(self, step: Step) -> Any: ...

    def compute(self, step: Step) -> Any:
        """Run the step and return its value. Raise if its data or code changed meanwhile."""
        arguments = [attrgetter(name)(self) for name in step.reads]
        value = step.function(*arguments)
        if stage_inputs(self.project, self.config) != self.inputs:
            raise UserError("The test file or the code changed after this run began. Run it again.")
        if "path" in step.reads and data_hash(self.project, self.config) != self.sha256:
            raise UserError(f"{self.config.data.path} changed after this run began. Run it again.")
        return value

    def save(self, step: Step, value: Any, folder: Path, key: str) -> None:
        write = resolve_name(f"knnlab.runner.artifacts:write_{step.writes}")
        write(value, folder / step.file, key, *(getattr(self, name) for name in step.saved_with))

    @property
    def path(self) -> Path:
        path = data_file(self.project, self.config)
        check_tracked_data(self.project, path)
        return path

    @property
    def test_path(self) -> Path | None:
        return find_test_file(self.project, self.config)

    @property
    def variants(self) -> "dict[str, Variant]":
        from knnlab.stages.variants import find_variants

        return find_variants(lambda: self.table, self.data, self.split, self.config, self.project)

    @property
    def shortcut(self) -> "Shortcut | None":
        return None

    def write_model(
        self, folder: Path, key: str, calibration: "Calibration", validation: "Validation"
    ) -> None:
        """Refit on all labelled rows. That model has seen the test rows, so it is never scored."""
        import numpy as np

        from knnlab.model.examples import Examples, sample_probe
        from knnlab.model.files import save_model
        from knnlab.stages.fit import fit_model
        from knnlab.stages.train import check_trainable

        data, rows = self.data, np.arange(self.data.source.rows, dtype=np.int32)
        giveaways = self.split.giveaways
        check_trainable(data, rows, self.config)
        del self.split  # to leave its memory to the model
        model = fit_model(
            data,
            rows,
            self.config,
            key=key,
            fitted_on="all labelled rows",
            calibration=calibration,
            giveaways=giveaways,
        )
        kept = data.source, data.groups, sample_probe(data)
        del data, rows, self.data  # and theirs to the table
        validation.save(folder)
        save_model(model, folder, Examples(self.table, *kept, self.project))
