"""The in-process runner: all five steps for one config, reusing cached outputs."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from knnlab.config.identity import data_hash, digest, stage_inputs
from knnlab.config.schema import Config
from knnlab.evaluation import result as files
from knnlab.evaluation.result import Result
from knnlab.features.dataset import Dataset
from knnlab.model.validation import Validation
from knnlab.project import Project
from knnlab.runner.artifacts import write_evaluation
from knnlab.runner.cache import Cache
from knnlab.runner.searches import Search, search_inputs, shares_searches
from knnlab.runner.steps import STEPS, Runner, Step
from knnlab.splitting.splits import Fold
from knnlab.stages.train import Shortcut

MAX_SEARCH_CELLS = 50_000_000  # queries x neighbours kept for reuse: 600 MB
_SHARED_STEPS = ("prepare", "featurize", "split")  # whose values serve many trials
_SECONDS_FILE = "seconds.json"


class Trial(Runner):
    """A step runs only when a later one needs its value and the cache lacks it."""

    def __init__(self, project: Project, config: Config, sweep_ks: Collection[int] = ()) -> None:
        super().__init__(project, config, stage_inputs(project, config), data_hash(project, config))
        self._sweep_ks = sweep_ks
        self.cache = Cache(project.scratch / "cache", config.cache.max_gb * 1e9)
        self.seconds: dict[str, float] = defaultdict(float)

    @property
    def fingerprint(self) -> str:
        return self.keys["evaluate"]

    @property
    def search_key(self) -> str:
        """Equal for trials that vote on the same neighbours."""
        return digest([self.keys["split"], search_inputs(self.config, self.inputs["train"])])

    def value_of(self, step: Step) -> Any:
        key = self.keys[step.name]
        with self._timed(step.name):
            if step.name not in _SHARED_STEPS:
                return self.compute(step)
            compute, save = partial(self.compute, step), partial(self.save, step, key=key)
            return self.cache.reuse(step.name, key, compute, save, step.load)

    @property
    def shortcut(self) -> Shortcut | None:
        """A function that predicts a fold from a cached neighbour search, or None if it cannot."""
        if not (shares_searches(self.config) and (vote := self.config.model.vote)):
            return None
        split = self.split
        queries = len(split.test) + int(split.validates.sum())
        most = min(MAX_SEARCH_CELLS // queries, len(split.train))
        ks = [k for k in (vote.k, *self._sweep_ks) if vote.k <= k <= most]
        return (
            (lambda name, data, fold: self.search(name, data, fold, max(ks)).vote(vote))
            if ks
            else None
        )

    def search(self, name: str, data: Dataset, fold: Fold, k: int) -> Search:
        """The neighbours of a fold's queries, enough of them for any vote among k."""
        width = k + 1
        return self.cache.reuse(
            f"search-{name}",
            digest([self.search_key, name, width]),
            lambda: Search.run(data, fold, self.config, width),
            Search.write,
            Search.read,
        )

    def result(self, folder: Path) -> Result:
        """Write the result into `folder`."""
        if result := self.cached_result(folder):
            return result
        with self._timed("evaluate"):
            write_evaluation(self.compute(STEPS["evaluate"]), folder, self.fingerprint)
        (folder / _SECONDS_FILE).write_text(json.dumps(self.seconds))
        self.cache.save(self.fingerprint, lambda kept: _copy_result(folder, kept))
        return Result.read(folder)

    def cached_result(self, folder: Path) -> Result | None:
        """Copy the cached result into `folder` and return it, or return None if there is none."""
        if not self.cache.load(self.fingerprint, lambda kept: _copy_result(kept, folder)):
            return None
        self.seconds = defaultdict(float, json.loads((folder / _SECONDS_FILE).read_bytes()))
        return Result.read(folder)

    def save_final_model(self, folder: Path) -> None:
        """Write the model refitted on all labelled rows, as the pipeline's train stage does."""
        validation = Validation.of(self.trained.validation, self.data)
        self.write_model(folder, self.keys["train"], self.trained.calibration, validation)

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
