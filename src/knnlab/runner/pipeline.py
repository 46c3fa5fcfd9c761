"""The DVC runner: each process runs one step, between files in data/stages/.

Imports are local, so that each process loads only what it uses.
"""

import shutil
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

from knnlab.config.experiments import link_data_path
from knnlab.config.identity import StageInputs, data_file, next_key, stage_inputs, stage_keys
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_yaml, to_yaml
from knnlab.errors import UserError
from knnlab.progress import say
from knnlab.runner.dvc_cache import drop_corrupt_entries, folder_listings, md5
from knnlab.runner.outputs import Outputs
from knnlab.runner.steps import STEPS, Runner, Step

if TYPE_CHECKING:
    from knnlab.evaluation.result import Result
    from knnlab.features.dataset import Dataset


def configure(project: Project, experiment: str) -> None:
    from knnlab.config.compose import compose
    from knnlab.config.overrides import quote

    config = compose(project, [f"experiment={quote(experiment)}"])
    link_data_path(project, experiment, data_file(project, config))
    path = project.stage_outputs(experiment) / "config.yaml"
    content = to_yaml(stage_inputs(project, config) | {"config": config.as_dict()})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_with_checksum(content.encode()))
    # DVC itself reads these, before any stage could notice damage.
    drop_corrupt_entries(project, [md5(path), *folder_listings(project, experiment)])


def _with_checksum(content: bytes) -> bytes:
    return b"# crc32 %d\n%b" % (zlib.crc32(content), content)


def _out_of_date(experiment: str) -> UserError:
    return UserError(f"Experiment {experiment} is out of date or damaged. Run `dvc repro`.")


class Pipeline(Runner):
    """One experiment's outputs in the workspace."""

    def __init__(self, project: Project, config: Config, inputs: StageInputs) -> None:
        super().__init__(project, config)
        self.inputs, self.outputs = inputs, Outputs(project, config.experiment)
        self.folder = project.stage_outputs(config.experiment)

    @classmethod
    def open(cls, project: Project, experiment: str) -> Self:
        path = project.stage_outputs(experiment) / "config.yaml"
        if not path.exists():
            raise UserError(f"Experiment {experiment} has not been built yet. Run `dvc repro`.")
        text = path.read_bytes()
        if text != _with_checksum(text.partition(b"\n")[2]):
            raise _out_of_date(experiment)
        content = from_yaml(text)
        return cls(project, validate(content.pop("config")), content)

    def value_of(self, step: Step) -> Any:
        self.outputs.check(step.file)
        return step.load(self.folder)

    def run(self, stage: str) -> None:
        # A stage outlives a DVC that is killed alone, and may still be writing.
        with FileLock(self.project.scratch / f"stage-{self.config.experiment}.lock"):
            started, step = time.perf_counter(), STEPS[stage]
            self.outputs.clear(stage)
            value, key = self.compute(step), self._key(stage)
            with ThreadPoolExecutor(1) as pool:  # saving keeps only one core busy
                saving = pool.submit(step.save, value, self.folder, key)
                if stage == "featurize":
                    self._plot_data(value)
                del value  # so that the refitted model has the memory
                saving.result()
            if stage == "train":
                self.write_model(self.outputs.path("model"), key)
            if stage == "evaluate":
                self._publish()
            self.outputs.write_checksums(stage, round(time.perf_counter() - started, 3))

    def result(self) -> "Result":
        """The result, if it is whole and was computed from the configured settings and code."""
        from knnlab.evaluation.result import Result

        if self.outputs.is_intact("result"):
            result = Result.read(self.folder / "result")
            keys = stage_keys(self.inputs, result.facts.source.sha256)
            if result.facts.fingerprint == keys["evaluate"]:
                return result
        raise _out_of_date(self.config.experiment)

    def _key(self, stage: str) -> str:
        """Follows the key in the previous step's file, which may be older than the config."""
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
        rows = data_name(self.project, config, result.facts.source.rows)
        plot_result(result.facts, f"{run_name(config)} on {rows}", self.outputs.path("plots/model"))
        shutil.copyfile(result.folder / METRICS_FILE, self.outputs.path(METRICS_FILE))
        say(score_report(self.project, config, result))
