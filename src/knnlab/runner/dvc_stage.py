"""The runner of `dvc repro`: a process runs one stage, between files in data/stages/."""

import shutil
import time
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from knnlab.config.identity import next_key
from knnlab.evaluation.result import METRICS_FILE, Result, Trained
from knnlab.features.dataset import Dataset, Table
from knnlab.overlap import both
from knnlab.progress import say
from knnlab.report.describe import data_name, score_report
from knnlab.report.run_names import run_name
from knnlab.runner import artifacts
from knnlab.runner.base import Runner
from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.runner.outputs import DATA, RESULT, SPLIT, TABLE, TRAINED
from knnlab.splitting.splits import Split


class DvcStage(Runner):
    """Runs one stage, and reads the earlier stages' values from their files."""

    def __init__(self, experiment: DvcExperiment, stage: str) -> None:
        super().__init__(
            experiment.project, experiment.config, experiment.inputs, experiment.sha256
        )
        self._stage, self._outputs = stage, experiment.outputs

    def run(self) -> None:
        # A stage outlives a DVC that is killed alone, and may still be writing.
        with FileLock(self.project.scratch / f"stage-{self.config.experiment}.lock"):
            started = time.perf_counter()
            self._outputs.clear(self._stage)
            self._compute_and_write()
            self.check_unchanged()
            self._outputs.write_checksums(self._stage)
            self._outputs.record_seconds(self._stage, time.perf_counter() - started)

    def _compute_and_write(self) -> None:
        path = self._outputs.path
        match self._stage:
            case "prepare":
                artifacts.write_table(self.run_prepare(), path(TABLE), self.keys["prepare"])
            case "featurize":
                self.data = self.run_featurize()
                key = self._key_after(TABLE)
                both(self._plot_data, lambda: artifacts.write_data(self.data, path(DATA), key))
            case "split":
                artifacts.write_split(
                    self.run_split(), path(SPLIT), self._key_after(DATA), self.data
                )
            case "train":
                self.trained, key = self.run_train(inspect=True), self._key_after(SPLIT)
                artifacts.write_trained(self.trained, path(TRAINED), key)
                self.save_final_model(path("model"), key)
            case "evaluate":
                evaluation = self.run_evaluate()
                artifacts.write_evaluation(evaluation, path(RESULT), self._key_after(TRAINED))
                self._publish()

    @cached_property
    def table(self) -> Table:
        return artifacts.read_table(self._checked(TABLE))

    @cached_property
    def data(self) -> Dataset:
        # Scoring reads no feature, and the features are nearly all of the file.
        return artifacts.read_data(self._checked(DATA), features=self._stage != "evaluate")

    @cached_property
    def split(self) -> Split:
        return artifacts.read_split(self._checked(SPLIT))

    @cached_property
    def trained(self) -> Trained:
        return artifacts.read_trained(self._checked(TRAINED))

    def _checked(self, output: str) -> Path:
        self._outputs.check(output)
        return self._outputs.path(output)

    def _key_after(self, output: str) -> str:
        """This stage's key, made from the key inside its input, so that a stale input shows."""
        return next_key(artifacts.read_key(self._outputs.path(output)), self.inputs[self._stage])

    def _plot_data(self) -> None:
        from knnlab.report.data_plots import plot_data

        title = data_name(self.project, self.config, self.data.source.rows)
        plot_data(self.table, self.data, self.config, title, self._outputs.path("plots/data"))

    def _publish(self) -> None:
        """Put the metrics and plots in results/, and print the scores."""
        from knnlab.report.result_plots import plot_model, plot_scores

        config, result = self.config, Result.read(self._outputs.path(RESULT))
        rows = data_name(self.project, config, result.info.source.rows)
        for plot in (plot_scores, plot_model):
            plot(result.info, f"{run_name(config)} on {rows}", self._outputs.path("plots/model"))
        shutil.copyfile(result.folder / METRICS_FILE, self._outputs.path(METRICS_FILE))
        say(score_report(self.project, config, result))
