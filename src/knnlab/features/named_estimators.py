"""scikit-learn estimators that a config names: building, saving and loading them.

A config or a saved model may come from someone else, so neither may name just any code.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

import numpy as np

from knnlab.errors import UserError, suggest
from knnlab.project import in_src, is_defined_at

# What scikit-learn raises for parameters that do not suit the data.
REFUSALS = (ValueError, TypeError, IndexError)

# What scikit-learn's own estimators hold beyond the types that skops trusts.
TRUSTED_TYPES = {
    "functools.partial",
    "knnlab.model.sklearn_backend.InverseDistance",
    "knnlab.model.svr.ScaledSVR",
    "numpy.dtype",
    "numpy.max",
    "numpy.mean",
    "numpy.median",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
}
# Everything that these modules define is pure computation, such as splines, losses and kernels.
# Whole modules are trusted, because a library's private classes change between releases.
TRUSTED_MODULES = {
    "scipy.interpolate._bsplines",
    "scipy.sparse._csc",
    "scipy.sparse._csr",
    "sklearn._loss._loss",
    "sklearn._loss.link",
    "sklearn._loss.loss",
    "sklearn.calibration",
    "sklearn.cluster._bisect_k_means",
    "sklearn.cluster._kmeans",
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process.kernels",
    "sklearn.metrics._classification",
    "sklearn.metrics._dist_metrics",
    "sklearn.metrics._ranking",
    "sklearn.metrics._regression",
    "sklearn.metrics._scorer",
    "sklearn.metrics.pairwise",
    "sklearn.model_selection._split",
    "sklearn.neural_network._stochastic_optimizers",
}


def build(group: str, target: str, params: Mapping[str, Any]) -> Any:
    """Make the estimator that `group._target_` names. An unset random_state becomes 0."""
    kind = _imported(f"{group}._target_", target)
    if not _is_estimator(kind):
        raise UserError(
            f"{group}._target_: {target} is not a scikit-learn estimator. Name a class that "
            "derives from sklearn.base.BaseEstimator."
        )
    return _made(f"{group}.params", kind, params)


def _is_estimator(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "fit") and hasattr(kind, "__sklearn_tags__")


def _imported(key: str, target: str) -> Any:
    module, _, name = target.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"{key}: cannot import {target} ({error}).") from None


def _made(key: str, kind: Any, params: Mapping[str, Any]) -> Any:
    """Instantiate a class with `params`, or bind them to a function without calling it."""
    known = {} if isinstance(kind, np.ufunc) else signature(kind).parameters
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in known.values())
    values: dict[str, Any] = {"random_state": 0} if "random_state" in known else {}
    for name, value in params.items():
        if name not in known and not takes_any:
            raise UserError(
                f"{key}.{name} is not a parameter of {kind.__name__}. {suggest(name, known)}"
            )
        values[name] = _nested(f"{key}.{name}", value)
        if isinstance(value, list) and name in known and isinstance(known[name].default, tuple):
            values[name] = tuple(values[name])  # YAML has no tuples
    if not isinstance(kind, type):
        return partial(kind, **values) if values else kind
    try:
        return kind(**values)
    except TypeError as error:
        raise UserError(f"{key} do not fit {kind.__name__}: {error}.") from None


def _nested(key: str, value: Any) -> Any:
    """Return `value` with each mapping that has a `_target_` replaced by the object it names."""
    if isinstance(value, list):
        return [_nested(f"{key}.{place}", item) for place, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if "_target_" not in value:
        return {name: _nested(f"{key}.{name}", item) for name, item in value.items()}
    params = dict(value)
    target = str(params.pop("_target_"))
    params.pop("_partial_", None)  # Hydra needs it for a function; here it changes nothing
    if isinstance(params.get("params"), dict):
        params |= params.pop("params")
    kind = _imported(f"{key}._target_", target)
    from_sklearn = getattr(kind, "__module__", "").startswith("sklearn.") and callable(kind)
    if not (_is_estimator(kind) or from_sklearn or isinstance(kind, np.ufunc) or _is_own(target)):
        raise UserError(
            f"{key}._target_ cannot be {target}. Name an estimator, a class or function of "
            "scikit-learn or of the project's src/, or a NumPy function such as numpy.log1p."
        )
    return _made(key, kind, params)


def _is_own(name: str) -> bool:
    """Whether a class or function is defined, not just imported, in a project's importable src/."""
    try:
        return in_src(name) and is_defined_at(name, _imported(name, name))
    except UserError:
        return False


def save(estimator: Any, file: Path) -> None:
    import skops.io
    from skops.io.exceptions import UnsupportedTypeException

    try:
        skops.io.dump(estimator, file)
    except (UnsupportedTypeException, TypeError) as error:
        raise UserError(
            f"{type(estimator).__name__} cannot be saved without pickle, which would run code "
            f"when loaded. Choose another. skops says: {brief(error)}"
        ) from None


def foreign_types(file: Path) -> set[str]:
    """The classes and functions in a saved estimator that neither skops nor knnlab trusts."""
    import skops.io

    return {name for name in skops.io.get_untrusted_types(file=file) if not _is_listed(name)}


def _is_listed(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if module not in TRUSTED_MODULES:
        return name in TRUSTED_TYPES
    # A name that the module merely imports could be anything, so it is not trusted.
    return getattr(getattr(import_module(module), attribute, None), "__module__", "") == module


def load(file: Path, trusted: Collection[str]) -> Any:
    import skops.io

    held = skops.io.get_untrusted_types(file=file)
    if unknown := [n for n in sorted(held) if not (_is_listed(n) or n in trusted or _is_own(n))]:
        raise UserError(
            f"The model holds types that knnlab does not trust: {', '.join(unknown)}. Run from "
            "the project whose src/ defines them or, if you trust them, list them under "
            "trusted_types in conf/config.yaml."
        )
    return replace_text(skops.io.load(file, trusted=held), _from_environment)


def replace_text(value: Any, change: Callable[[str], str], is_own: bool = False) -> Any:
    """Apply `change` to each string held by an estimator in `value`, except scikit-learn's own."""
    if type(value) is str:
        return change(value) if is_own else value
    if type(value) in (list, tuple):
        return type(value)(replace_text(item, change, is_own) for item in value)
    if type(value) is dict:
        return {key: replace_text(item, change, is_own) for key, item in value.items()}
    if hasattr(type(value), "fit") and hasattr(value, "__dict__"):
        is_own = not type(value).__module__.startswith("sklearn.")
        vars(value).update(replace_text(vars(value), change, is_own))
    return value


def _from_environment(text: str) -> str:
    """Replace each `${oc.env:NAME}` by its value. Logged models keep secrets out in this form."""
    try:
        return re.sub(r"\$\{oc\.env:(\w+)}", lambda found: os.environ[found[1]], text)
    except KeyError as error:
        raise UserError(
            f"The model takes a parameter from the environment variable {error}. Set it."
        ) from None


def brief(error: Exception) -> str:
    """The error's message on one line, cut to about 400 characters."""
    text = " ".join(str(error).split())
    return text if len(text) <= 400 else f"{text[:150]} ... {text[-250:]}"
