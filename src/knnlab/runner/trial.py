"""The runner of `knnlab run`, `tune`, `promote` and the Python API: one process, and a cache."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from knnlab.config.identity import data_hash, digest, stage_inputs
from knnlab.config.schema import Config
from knnlab.evaluation.result import RESULT_FILES, Result, Trained
from knnlab.features.dataset import Dataset, Table
from knnlab.project import Project
from knnlab.runner import artifacts
from knnlab.runner.base import Runner
from knnlab.runner.cache import Cache
from knnlab.splitting.splits import Split
from knnlab.stages.shared_search import Search, search_inputs
from knnlab.stages.train import SearchStore

T = TypeVar("T")
_SECONDS_FILE, _VALUE_FILE = "seconds.json", "value.parquet"


class Trial(Runner):
    """Runs a stage only when a later one needs its value and the cache in .knnlab/ lacks it."""

    def __init__(self, project: Project, config: Config, sweep_ks: Collection[int] = ()) -> None:
        """A trial of a sweep gets all the sweep's k, and shares its neighbour searches."""
        super().__init__(project, config, stage_inputs(project, config), data_hash(project, config))
        self.cache = Cache(project.scratch / "cache", config.cache.max_gb * 1e9)
        self._sweep_ks = sweep_ks
        self.seconds: dict[str, float] = defaultdict(float)

    @property
    def searches(self) -> SearchStore:
        # Not kept: it refers back to this trial, whose arrays a sweep could then not free at once.
        return SearchStore(self._sweep_ks, self._cached_search)

    @cached_property
    def table(self) -> Table:
        return self._cached(
            "prepare", self.run_prepare, artifacts.write_table, artifacts.read_table
        )

    @cached_property
    def data(self) -> Dataset:
        return self._cached(
            "featurize", self.run_featurize, artifacts.write_data, artifacts.read_data
        )

    @cached_property
    def split(self) -> Split:
        write = partial(artifacts.write_split, data=self.data)
        return self._cached("split", self.run_split, write, artifacts.read_split)

    @cached_property
    def trained(self) -> Trained:
        with self._timed("train"):
            return self.run_train(self.searches if self.searches.ks else None)

    def result(self, folder: Path) -> Result:
        """Write the result into `folder`, from the cache if that has it."""
        if result := self.cached_result(folder):
            return result
        with self._timed("evaluate"):
            artifacts.write_evaluation(self._checked(self.run_evaluate()), folder, self.fingerprint)
        (folder / _SECONDS_FILE).write_text(json.dumps(self.seconds))
        self.cache.save(self.fingerprint, lambda kept: _copy_result(folder, kept))
        return Result.read(folder)

    def cached_result(self, folder: Path) -> Result | None:
        """Copy the cached result into `folder` and return it, or return None if there is none."""
        if not self.cache.load(self.fingerprint, lambda kept: _copy_result(kept, folder)):
            return None
        self.seconds = defaultdict(float, json.loads((folder / _SECONDS_FILE).read_bytes()))
        return Result.read(folder)

    def save_final_model(self, folder: Path, key: str = "") -> None:
        super().save_final_model(folder, key or self.keys["train"])
        self.check_unchanged()

    @property
    def fingerprint(self) -> str:
        return self.keys["evaluate"]

    @property
    def search_key(self) -> str:
        """Equal for trials that vote on the same neighbours."""
        return digest([self.keys["split"], search_inputs(self.config, self.inputs["train"])])

    def _cached(
        self,
        stage: str,
        run: Callable[[], T],
        write: Callable[[T, Path, str], None],
        read: Callable[[Path], T],
    ) -> T:
        key = self.keys[stage]
        with self._timed(stage):
            return self.cache.reuse(
                stage,
                key,
                lambda: self._checked(run()),
                lambda value, folder: write(value, folder / _VALUE_FILE, key),
                lambda folder: read(folder / _VALUE_FILE),
            )

    def _cached_search(self, name: str, width: int, search: Callable[[], Search]) -> Search:
        key = digest([self.search_key, name, width])
        return self.cache.reuse(
            f"search-{name}", key, lambda: self._checked(search()), Search.write, Search.read
        )

    def _checked(self, value: T) -> T:
        self.check_unchanged()
        return value

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        """Count a stage's own time, without that of the stages that it had to run first."""
        started, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        inner = sum(self.seconds.values()) - counted
        self.seconds[stage] += round(time.perf_counter() - started - inner, 4)


def _copy_result(source: Path, target: Path) -> Path:
    target.mkdir(parents=True, exist_ok=True)
    for name in (*RESULT_FILES, _SECONDS_FILE):
        shutil.copyfile(source / name, target / name)
    return target
