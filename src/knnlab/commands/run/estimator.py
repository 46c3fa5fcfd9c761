"""Scores an estimator that exists in memory, such as one defined in a notebook."""

import hashlib
import re
from functools import cached_property
from inspect import isclass, isfunction
from math import isfinite
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline

from knnlab.config.identity import digest
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.model.backends.sklearn import SklearnModel, coded_params, is_vectorizer
from knnlab.model.rows import Targets
from knnlab.project import Project
from knnlab.runner.trial import Trial

_NAMING_LABELS = ("class_weight", "strategy", "constant", "outlier_label")


class EstimatorTrial(Trial):
    """A trial that is never cached, since no file holds the estimator's code to hash.

    Its fingerprint is made from its predictions instead.
    """

    def __init__(self, project: Project, config: Config, estimator: Any) -> None:
        if isclass(estimator) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise UserError(
                f"model= takes an estimator such as SVC(), not {estimator!r}. To pick one of "
                "conf/'s models, give an override: run('model=svm')."
            )
        fresh = _seeded(estimator)
        settings = config.model.model_dump() | _described(fresh) | {"name": type(fresh).__name__}
        if any(map(is_vectorizer, _parts(fresh))):  # which has no use for a matrix
            settings["inputs"] = "raw"
        model = _GivenModel.model_validate(settings)
        model._given = fresh
        super().__init__(project, config.model_copy(update={"model": model}))

    @cached_property
    def fingerprint(self) -> str:
        sides = (self.trained.validation, self.trained.test)
        arrays = [np.ascontiguousarray(array) for side in sides for array in side.arrays.values()]
        return digest([self.keys["evaluate"], [hashlib.sha256(a.data).hexdigest() for a in arrays]])


class _GivenModel(SklearnModel):
    """Settings that hold the estimator itself. `_target_` and `params` are only for the log."""

    _given: Any

    def estimator(self, targets: Targets, threads: int | None) -> Any:
        estimator = clone(self._given, safe=False)
        other = RegressorMixin if targets.classes else ClassifierMixin
        if isinstance(estimator[-1] if isinstance(estimator, Pipeline) else estimator, other):
            task = "regression" if targets.classes else "classification"
            raise UserError(f"{self.name} is an estimator for task={task}. Pass another.")
        for part in _parts(estimator):
            named = {k: v for k, v in part.get_params(deep=False).items() if k in _NAMING_LABELS}
            part.set_params(**coded_params(self.model_copy(update={"params": named}), targets))
        return estimator


def _parts(estimator: Any) -> list[Any]:
    """The estimator and those inside it, as far as they have scikit-learn's parameters."""
    inner = estimator.get_params().values() if _has_params(estimator) else ()
    return [part for part in (estimator, *inner) if _has_params(part)]


def _has_params(value: Any) -> bool:
    return hasattr(value, "get_params") and not isclass(value)


def _seeded(estimator: Any) -> Any:
    """An unfitted copy in which an unset random_state is 0, as it is for a configured model."""
    copy = clone(estimator, safe=False)
    for part in _parts(copy):
        if part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=0)
    return copy


def _described(value: Any) -> Any:
    """Return `value` as a config would write it, or as text if no config could."""
    value = value.item() if isinstance(value, np.generic) else value
    if _has_params(value) or (hasattr(value, "fit") and not isclass(value)):
        params = value.get_params(deep=False) if _has_params(value) else {}
        return {"_target_": _dotted(type(value)), "params": _described(params)}
    if isfunction(value):
        return {"_target_": _dotted(value)}
    if isinstance(value, dict):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, int | str | None) or (isinstance(value, float) and isfinite(value)):
        return value
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))


def _dotted(code: Any) -> str:
    return f"{code.__module__}.{code.__qualname__}"
