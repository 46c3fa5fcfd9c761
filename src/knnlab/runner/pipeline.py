"""The DVC runner: each process runs one step, between files in data/stages/.

Imports are local, so that each process loads only what it uses.
"""

import json
import shutil
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

from knnlab.config.code import package_code
from knnlab.config.identity import (
    data_file,
    data_hash,
    digest,
    find_test_file,
    next_key,
    stage_inputs,
)
from knnlab.config.schema import Config
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_written_yaml, to_yaml
from knnlab.errors import UserError
from knnlab.progress import say
from knnlab.project import Project
from knnlab.runner.memo import Memo
from knnlab.runner.outputs import Outputs
from knnlab.runner.steps import STEPS, Runner, Step

if TYPE_CHECKING:
    from knnlab.evaluation.result import Result
    from knnlab.features.dataset import Dataset


def current_config(project: Project, experiment: str) -> Config:
    """The experiment's config as the workspace has it now, composed only if that may be new."""
    if known := Memo.of_config(project, experiment).recall():
        return validate(known[-1])
    from knnlab.config.compose import compose
    from knnlab.config.overrides import quote

    return compose(project, [f"experiment={quote(experiment)}"])


def _with_checksum(content: bytes) -> bytes:
    return b"# crc32 %d\n%b" % (zlib.crc32(content), content)


def _out_of_date(experiment: str) -> UserError:
    return UserError(
        f"The outputs of experiment {experiment} are missing, damaged or out of date with the "
        "workspace's settings, code or data. Run `dvc repro`."
    )


class Pipeline(Runner):
    """One experiment's outputs in the workspace."""

    inspects = True

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.project, self.config.experiment)

    @property
    def folder(self) -> Path:
        return self.project.stage_outputs(self.config.experiment)

    @classmethod
    def current(cls, project: Project, experiment: str) -> Self:
        """Compose the config and hash the code and data as they are in the workspace now."""
        config = current_config(project, experiment)
        return cls(project, config, stage_inputs(project, config), data_hash(project, config))

    @classmethod
    def open(cls, project: Project, experiment: str) -> Self:
        """Load the config and hashes that the `configure` stage wrote."""
        path = project.stage_outputs(experiment) / "config.yaml"
        text = path.read_bytes() if path.exists() else b""
        if text != _with_checksum(text.partition(b"\n")[2]):
            raise _out_of_date(experiment)
        sections = from_written_yaml(text)
        config = validate(sections.pop("config"))
        watched = {name: section.pop("watch", "") for name, section in sections.items()}
        return cls(project, config, sections, watched["prepare"])

    def config_files(self) -> dict[str, str]:
        """The text of the file that `open` reads, and of the one that DVC watches, by name."""
        # DVC misses an edit that keeps the file's size and time. Plots belong to no key.
        plots = package_code("plots")
        watched = {"prepare": self.sha256, "featurize": plots, "evaluate": plots}
        sections = {name: own | {"watch": watched.get(name)} for name, own in self.inputs.items()}
        content = to_yaml(sections | {"config": self.config.as_dict()})
        # DVC parses what it watches once per stage and copies it into dvc.lock, both slowly.
        hashes = json.dumps({name: digest(own) for name, own in sections.items()})
        return {"config.yaml": _with_checksum(content.encode()).decode(), "watched.json": hashes}

    def data_hashes(self) -> dict[Path, str]:
        """The hashes that the keys hold of the data file and the test file, by path."""
        hashes = {data_file(self.project, self.config): self.sha256}
        test = find_test_file(self.project, self.config)
        return hashes | ({test: self.inputs["prepare"]["test"]} if test else {})

    def value_of(self, step: Step) -> Any:
        self.outputs.check(step.file)
        return step.load(self.folder)

    def run(self, stage: str) -> None:
        # A stage outlives a DVC that is killed alone, and may still be writing.
        with FileLock(self.project.scratch / f"stage-{self.config.experiment}.lock"):
            started, step = time.perf_counter(), STEPS[stage]
            self.outputs.clear(stage)
            if stage == "evaluate":
                self._load_labels_only()
            value, key = self.compute(step), self._key(stage)
            with ThreadPoolExecutor(1) as pool:  # saving keeps only one core busy
                saving = pool.submit(self.save, step, value, self.folder, key)
                if stage == "featurize":
                    self._plot_data(value)
                if stage == "train":
                    from knnlab.model.validation import Validation

                    calibration = value.calibration
                    validation = Validation.of(value.validation, self.data)
                del value  # so that the refitted model has the memory
                saving.result()
            if stage == "train":
                self.write_model(self.outputs.path("model"), key, calibration, validation)
            if stage == "evaluate":
                self._publish()
            self.outputs.write_checksums(stage, round(time.perf_counter() - started, 3))

    def result(self) -> "Result":
        """Return the stored result, or raise if it is damaged or out of date."""
        from knnlab.evaluation.result import METRICS_FILE, Result

        if self.outputs.is_intact("result") and self.outputs.is_intact(METRICS_FILE):
            result = Result.read(self.folder / "result")
            if result.info.fingerprint == self.keys["evaluate"]:
                return result
        raise _out_of_date(self.config.experiment)

    def _load_labels_only(self) -> None:
        """Scoring reads no feature, and they are nearly all of the file."""
        from knnlab.runner.artifacts import read_data

        self.outputs.check(file := STEPS["featurize"].file)
        self.data = read_data(self.folder / file, features=False)

    def _key(self, stage: str) -> str:
        """The stage's key, chained from the key stored in the previous stage's output."""
        from knnlab.runner.artifacts import read_key

        previous = dict(pairwise(reversed(STEPS))).get(stage)
        start = read_key(self.outputs.path(STEPS[previous].file)) if previous else self.sha256
        return next_key(start, self.inputs[stage])

    def _plot_data(self, data: "Dataset") -> None:
        from knnlab.report.describe import data_name
        from knnlab.report.plots import plot_data

        title = data_name(self.project, self.config, data.source.rows)
        plot_data(self.table, data, self.config, title, self.outputs.path("plots/data"))

    def _publish(self) -> None:
        """Put the metrics and plots in results/, and print the scores."""
        from knnlab.evaluation.result import METRICS_FILE, Result
        from knnlab.report.describe import data_name, run_name, score_report
        from knnlab.report.plots import plot_result

        config, result = self.config, Result.read(self.outputs.path("result"))
        rows = data_name(self.project, config, result.info.source.rows)
        plot_result(result.info, f"{run_name(config)} on {rows}", self.outputs.path("plots/model"))
        shutil.copyfile(result.folder / METRICS_FILE, self.outputs.path(METRICS_FILE))
        say(score_report(self.project, config, result))
