"""The pipeline: the five stages, called in order.

Both runners are subclasses of `Pipeline` that say where a stage's value is kept. `dvc repro` uses
`runner.dvc_stage.DvcStage`, which keeps it in files. `knnlab run`, `tune`, `promote` and the Python
API use `runner.trial.Trial`, which keeps it in a cache.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from knnlab.config.identity import data_file, file_hash, find_test_file
from knnlab.config.schema import Config
from knnlab.evaluation.result import Evaluation, Trained
from knnlab.features.dataset import Dataset, Table
from knnlab.model.examples import Examples, sample_probe
from knnlab.model.model import save_model
from knnlab.model.validation import Validation
from knnlab.project import Project
from knnlab.splitting.splits import Split
from knnlab.stages.evaluate import evaluate
from knnlab.stages.familiar import fit_familiarity, sample_folds
from knnlab.stages.featurize import featurize
from knnlab.stages.prepare import prepare
from knnlab.stages.split import split
from knnlab.stages.train import SearchStore, fit_final_model, train
from knnlab.stages.variants import find_variants


class Pipeline:
    """Runs one config. By itself it computes each value when first used, and keeps it in memory."""

    def __init__(self, project: Project, config: Config, path: Path | None = None) -> None:
        """`path` replaces the config's data file."""
        self.project, self.config, self._path = project, config, path

    def run_prepare(self) -> Table:
        """Read the labelled rows, and audit them."""
        config, test_path = self.config, find_test_file(self.project, self.config)
        steps = config.features.custom
        return prepare(self.path, config.data, self.sha256, test_path, steps, config.task)

    def run_featurize(self) -> Dataset:
        """Make the features. Nothing is fitted yet."""
        return featurize(self.table, self.config.features, self.project)

    def run_split(self) -> Split:
        """Choose the training rows, their validation folds, and the test rows."""
        return split(self.data, self.config.split)

    def run_train(self, searches: SearchStore | None = None, inspect: bool = False) -> Trained:
        """Fit models, and predict the validation and test rows. Only sweeps give `searches`."""
        data, rows, config = self.data, self.split, self.config
        variants = find_variants(lambda: self.table, data, rows, config, self.project)
        return train(data, rows, config, variants, searches, inspect)

    def run_evaluate(self) -> Evaluation:
        """Compare those predictions with the labels."""
        return evaluate(self.data, self.split, self.trained, self.config)

    def save_final_model(self, folder: Path, key: str) -> None:
        """Fit the model that users deploy, and write it with the labelled rows for `--explain`.

        `key` records what the model was made from.
        """
        Validation.of(self.trained.validation, self.data).save(folder)
        calibration, giveaways = self.trained.calibration, self.split.giveaways
        folds = sample_folds(self.data, self.split)
        del self.trained, self.split  # A long table's model needs their memory.
        model = fit_final_model(self.data, self.config, calibration, giveaways, key)
        model = replace(model, familiarity=fit_familiarity(model, self.data, folds))
        kept = self.data.source, self.data.groups, sample_probe(self.data)
        del self.data
        save_model(model, folder, Examples(self.table, *kept, self.project))

    @cached_property
    def table(self) -> Table:
        return self.run_prepare()

    @cached_property
    def data(self) -> Dataset:
        return self.run_featurize()

    @cached_property
    def split(self) -> Split:
        return self.run_split()

    @cached_property
    def trained(self) -> Trained:
        return self.run_train()

    @property
    def path(self) -> Path:
        return self._path or data_file(self.project, self.config)

    @cached_property
    def sha256(self) -> str:
        return file_hash(self.path)
