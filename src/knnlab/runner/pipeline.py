"""The jobs behind dvc.yaml: each reads its inputs from disk, calls a stage and writes its outputs.

Imports are local, because each job is a process of its own and should load only what it uses.
"""

import io
import shutil
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import FileLock
from ruamel.yaml import YAML

from knnlab.config.identity import StageInputs, data_file, data_hash, next_key, stage_inputs
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.config.validate import validate
from knnlab.errors import UserError
from knnlab.runner.dvc_cache import check_tracked_data, drop_corrupt_entries, folder_listings, md5
from knnlab.runner.outputs import Outputs

if TYPE_CHECKING:
    from knnlab.evaluation.result import Result

READS = {
    "prepare": (),
    "featurize": ("prepared.parquet",),
    "split": ("features.parquet",),
    "train": ("prepared.parquet", "features.parquet", "split.parquet"),
    "evaluate": ("features.parquet", "split.parquet", "trained"),
}


def configure(project: Project, experiment: str) -> None:
    from knnlab.config.compose import compose
    from knnlab.config.overrides import quote

    config = compose(project, [f"experiment={quote(experiment)}"])
    data_file(project, config)
    path, content = project.stage_outputs(experiment) / "config.yaml", io.BytesIO()
    YAML().dump(stage_inputs(project, config) | {"config": config.as_dict()}, content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_with_checksum(content.getvalue()))
    # DVC itself reads these, before any stage could notice damage.
    drop_corrupt_entries(project, [md5(path), *folder_listings(project, experiment)])


def _with_checksum(content: bytes) -> bytes:
    return b"# crc32 %d\n%b" % (zlib.crc32(content), content)


def _out_of_date(experiment: str) -> UserError:
    return UserError(f"Experiment {experiment} is out of date or damaged. Run `dvc repro`.")


@dataclass(frozen=True)
class Pipeline:
    """One experiment's outputs in the workspace."""

    project: Project
    config: Config
    inputs: StageInputs

    @classmethod
    def open(cls, project: Project, experiment: str) -> Self:
        path = project.stage_outputs(experiment) / "config.yaml"
        if not path.exists():
            raise UserError(f"Experiment {experiment} has not been built yet. Run `dvc repro`.")
        text = path.read_bytes()
        if text != _with_checksum(text.partition(b"\n")[2]):
            raise _out_of_date(experiment)
        content = YAML(typ="safe").load(text)
        return cls(project, validate(content.pop("config")), content)

    @property
    def folder(self) -> Path:
        return self.project.stage_outputs(self.config.experiment)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.project, self.config.experiment)

    def run(self, stage: str) -> None:
        self.project.make_importable()
        # A stage outlives a DVC that is killed alone, and may still be writing.
        with FileLock(self.project.scratch / f"stage-{self.config.experiment}.lock"):
            started = time.perf_counter()
            self.outputs.check(*READS[stage])
            self.outputs.clear(stage)
            getattr(self, f"_{stage}")()
            self.outputs.write_checksums(stage, round(time.perf_counter() - started, 3))

    def result(self) -> "Result":
        """The result, if it is whole and was computed from the configured settings and code."""
        from knnlab.config.identity import stage_keys
        from knnlab.evaluation.result import Result

        if self.outputs.is_intact("result"):
            result = Result.read(self.folder / "result")
            keys = stage_keys(self.inputs, result.facts.source.sha256)
            if result.facts.fingerprint == keys["evaluate"]:
                return result
        raise _out_of_date(self.config.experiment)

    def _prepare(self) -> None:
        from knnlab.stages.prepare import prepare, write_prepared

        path, sha256 = data_file(self.project, self.config), data_hash(self.project, self.config)
        check_tracked_data(self.project, path)
        table = prepare(path, self.config.data, sha256, next_key(sha256, self.inputs["prepare"]))
        write_prepared(table, self.folder / "prepared.parquet")

    def _featurize(self) -> None:
        from knnlab.report.describe import data_name
        from knnlab.stages.featurize import featurize, plot_data, write_dataset
        from knnlab.stages.prepare import read_prepared

        table = read_prepared(self.folder / "prepared.parquet")
        key = next_key(table.key, self.inputs["featurize"])
        data = featurize(table, self.config, self.project, key)
        title = data_name(self.project, self.config, data.source.rows)
        with ThreadPoolExecutor(1) as pool:  # writing keeps only one core busy
            writing = pool.submit(write_dataset, data, self.folder / "features.parquet")
            plot_data(table, data, self.config, title, self.outputs.path("plots/data"))
            writing.result()

    def _split(self) -> None:
        from knnlab.stages.featurize import read_dataset
        from knnlab.stages.split import split, write_split

        data = read_dataset(self.folder / "features.parquet")
        made = split(data, self.config.split, next_key(data.key, self.inputs["split"]))
        write_split(made, self.folder / "split.parquet")

    def _train(self) -> None:
        from knnlab.model.examples import save_examples
        from knnlab.model.files import save_model
        from knnlab.stages import train
        from knnlab.stages.featurize import read_dataset
        from knnlab.stages.prepare import read_prepared
        from knnlab.stages.split import read_split

        data = read_dataset(self.folder / "features.parquet")
        split = read_split(self.folder / "split.parquet")
        key = next_key(split.key, self.inputs["train"])
        train.check_trainable(data, split, self.config)
        trained, final = self.folder / "trained", self.folder / "model"
        prepared = self.folder / "prepared.parquet"
        # One model at a time is in memory. Saving the examples uses a core that would be idle.
        with ThreadPoolExecutor(1) as pool:
            saving = pool.submit(
                lambda: save_examples(read_prepared(prepared), data.features, final)
            )
            train.write_validation(train.validate(data, split, self.config), trained)
            saving.result()
        train.write_trained(data, split, self.config, key, trained)
        del split
        save_model(train.refit(data, self.config, key), final)

    def _evaluate(self) -> None:
        from knnlab.evaluation.result import METRICS_FILE
        from knnlab.report.describe import data_name, run_name, score_report
        from knnlab.stages.evaluate import Outcome, evaluate, plot_result
        from knnlab.stages.featurize import read_dataset
        from knnlab.stages.split import read_split
        from knnlab.stages.train import predict, read_trained, read_validation

        config, trained = self.config, self.folder / "trained"
        data = read_dataset(self.folder / "features.parquet")
        split = read_split(self.folder / "split.parquet")
        model = read_trained(data, config, trained)
        test = predict(model, data, split.test)
        outcome = Outcome(
            read_validation(trained), test, model.card.rows, model.card.learned_weights
        )
        key = next_key(model.card.key, self.inputs["evaluate"])
        del model
        result = evaluate(data, split, outcome, config.objective, key, self.folder / "result")
        title = f"{run_name(config)} on {data_name(self.project, config, data.source.rows)}"
        plot_result(result.facts, title, self.outputs.path("plots/model"))
        shutil.copyfile(result.folder / METRICS_FILE, self.outputs.path(METRICS_FILE))
        print(score_report(self.project, config, result))
