"""All five stages in one process, reusing whatever an earlier trial computed."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from knnlab.config.identity import data_file, data_hash, digest, stage_inputs, stage_keys
from knnlab.config.project import Project
from knnlab.config.schema import Config, KnnModel
from knnlab.evaluation import result as files
from knnlab.evaluation.result import Result
from knnlab.evaluation.splits import Fold, Split
from knnlab.features.dataset import Dataset, Table
from knnlab.model.examples import save_examples
from knnlab.model.files import save_model
from knnlab.runner.cache import Cache, Codec
from knnlab.runner.dvc_cache import check_tracked_data
from knnlab.runner.searches import Search, search_inputs, shares_searches
from knnlab.stages import train
from knnlab.stages.evaluate import Outcome, evaluate
from knnlab.stages.featurize import featurize, read_dataset, write_dataset
from knnlab.stages.prepare import prepare, read_prepared, write_prepared
from knnlab.stages.split import read_split, split, write_split

T = TypeVar("T")
MAX_SEARCH_CELLS = 50_000_000  # queries x neighbours kept for reuse: 600 MB
_SECONDS_FILE = "seconds.json"


class Trial:
    """One config's way to its result. Each step runs only if a later one needs it."""

    def __init__(self, project: Project, config: Config, sweep_ks: Collection[int] = ()) -> None:
        project.make_importable()
        self.project, self.config = project, config
        self._sweep_ks = sweep_ks
        self._inputs = stage_inputs(project, config)
        self._sha256 = data_hash(project, config)
        self.keys = stage_keys(self._inputs, self._sha256)
        self._cache = Cache(project.scratch / "cache", config.cache.max_gb * 1e9)
        self.seconds: dict[str, float] = defaultdict(float)

    @property
    def fingerprint(self) -> str:
        return self.keys["evaluate"]

    @property
    def search_key(self) -> str:
        """Equal for trials that vote on the same neighbours."""
        return digest([self.keys["split"], search_inputs(self.config, self._inputs["train"])])

    @cached_property
    def table(self) -> Table:
        def read() -> Table:
            path = data_file(self.project, self.config)
            check_tracked_data(self.project, path)
            return prepare(path, self.config.data, self._sha256, self.keys["prepare"])

        return self._reuse("prepare", Codec.of_file(write_prepared, read_prepared), read)

    @cached_property
    def data(self) -> Dataset:
        key, codec = self.keys["featurize"], Codec.of_file(write_dataset, read_dataset)
        return self._reuse(
            "featurize", codec, lambda: featurize(self.table, self.config, self.project, key)
        )

    @cached_property
    def split(self) -> Split:
        data, key, codec = self.data, self.keys["split"], Codec.of_file(write_split, read_split)
        return self._reuse("split", codec, lambda: split(data, self.config.split, key))

    def search(self, name: str, fold: Fold, k: int) -> Search:
        """The neighbours of a fold's queries, enough of them for any vote among k."""
        width, data = k + 1, self.data
        return self._cache.reuse(
            f"search-{name}",
            digest([self.search_key, name, width]),
            Codec(Search.write, Search.read),
            lambda: Search.run(data, fold, self.config, width),
        )

    def result(self, folder: Path) -> Result:
        """Write the result into `folder`."""
        if result := self.kept_result(folder):
            return result
        data, made = self.data, self.split
        train.check_trainable(data, made, self.config)
        outcome = self._outcome()
        with self._timed("evaluate"):
            result = evaluate(data, made, outcome, self.config.objective, self.fingerprint, folder)
        (folder / _SECONDS_FILE).write_text(json.dumps(self.seconds))
        self._cache.save(self.fingerprint, lambda kept: _copy_result(folder, kept))
        return result

    def kept_result(self, folder: Path) -> Result | None:
        """Copy the result into `folder`, if the cache has it."""
        if not self._cache.load(self.fingerprint, lambda kept: _copy_result(kept, folder)):
            return None
        self.seconds = defaultdict(float, json.loads((folder / _SECONDS_FILE).read_bytes()))
        return Result.read(folder)

    def save_final_model(self, folder: Path) -> None:
        """Write the model refitted on all labelled rows, as the pipeline's train stage does."""
        self.split  # noqa: B018 (making it refuses a leaking feature)
        model = train.refit(self.data, self.config, self.keys["train"])
        save_examples(self.table, self.data.features, folder)
        save_model(model, folder)

    def _outcome(self) -> Outcome:
        data, made, model = self.data, self.split, self.config.model
        if isinstance(model, KnnModel) and (k := self._shared_k(model)):
            with self._timed("train"):
                validation = train.validate(
                    data,
                    made,
                    self.config,
                    lambda n, fold: self.search(str(n), fold, k).vote(model),
                )
            with self._timed("evaluate"):
                search = self.search("test", Fold(made.train, made.test), k)
                return Outcome(validation, search.vote(model), search.rows_kept, None)
        with self._timed("train"):
            validation = train.validate(data, made, self.config)
            fitted = train.train(data, made, self.config)
        with self._timed("evaluate"):
            test = train.predict(fitted, data, made.test)
        return Outcome(validation, test, fitted.card.rows, fitted.card.learned_weights)

    def _shared_k(self, model: KnnModel) -> int | None:
        """The sweep's largest k whose search is small enough to keep, if it covers this trial."""
        if not shares_searches(self.config):
            return None
        queries = len(self.split.test) + int(self.split.validates.sum())
        most = min(MAX_SEARCH_CELLS // queries, len(self.split.train))
        return max((k for k in (model.k, *self._sweep_ks) if model.k <= k <= most), default=None)

    def _reuse(self, stage: str, codec: Codec[T], compute: Callable[[], T]) -> T:
        with self._timed(stage):
            return self._cache.reuse(stage, self.keys[stage], codec, compute)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        """Count a stage's own time, without that of the stages that it had to run first."""
        started, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        inner = sum(self.seconds.values()) - counted
        self.seconds[stage] += round(time.perf_counter() - started - inner, 4)


def _copy_result(source: Path, target: Path) -> Path:
    target.mkdir(parents=True, exist_ok=True)
    for name in (*files.RESULT_FILES, _SECONDS_FILE):
        shutil.copyfile(source / name, target / name)
    return target
