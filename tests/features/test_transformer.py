import sys
import warnings
from inspect import signature
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

from knnlab import KNNClassifier
from knnlab.errors import UserError
from knnlab.features import named_estimators
from knnlab.features.transformer import FittedTransformer
from knnlab.model.model import load_model, save_model
from knnlab.project import Project
from knnlab.stages.fit import fit_model

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 3, 120)
TABLE = pd.DataFrame(
    {
        "a": (RANDOM.lognormal(size=120) + LABELS).round(1),
        "b": (RANDOM.random(120) * 500).round(2),
        "c": RANDOM.choice(["x", "y"], 120),
    }
)
MATRIX = pd.get_dummies(TABLE).to_numpy(float)
SCALE_THEN_PCA = (
    "{steps:[[scale,{_target_:sklearn.preprocessing.StandardScaler}],"
    "[pca,{_target_:sklearn.decomposition.PCA,params:{n_components:2}}]]}"
)
OWN_CODE = """
from subprocess import Popen
from sklearn.base import BaseEstimator

class Times(BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X * 2
"""


@pytest.fixture
def fitted(make_trial):
    def fit(target, params="{}"):
        scaler = "scaler=sklearn", f"scaler._target_={target}", f"scaler.params={params}"
        trial = make_trial(*scaler, "model.k=5", table=TABLE.assign(label=LABELS))
        return fit_model(trial.data, np.arange(80), trial.config), trial.data.features

    return fit


@pytest.mark.parametrize(
    ("target", "params", "peer"),
    [
        ("pipeline.Pipeline", SCALE_THEN_PCA, make_pipeline(StandardScaler(), PCA(2))),
        ("discriminant_analysis.LinearDiscriminantAnalysis", "{}", LinearDiscriminantAnalysis()),
        ("preprocessing.MinMaxScaler", "{feature_range:[-1,3]}", MinMaxScaler((-1, 3))),
        (
            "preprocessing.KBinsDiscretizer",
            "{strategy:uniform}",
            KBinsDiscretizer(strategy="uniform", encode="onehot-dense"),
        ),
        (
            "preprocessing.FunctionTransformer",
            "{func:{_target_:numpy.log1p}}",
            FunctionTransformer(np.log1p),
        ),
        (
            "preprocessing.TargetEncoder",
            "{cv:{_target_:sklearn.model_selection.KFold,shuffle:true}}",
            TargetEncoder(cv=KFold(shuffle=True, random_state=0)),
        ),
        (
            "feature_selection.SelectKBest",
            "{k:1,score_func:{_target_:sklearn.feature_selection.f_classif}}",
            SelectKBest(f_classif, k=1),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:`TargetEncoder.shuffle`")
def test_a_saved_transformer_equals_a_pipeline_fitted_on_the_same_rows(
    fitted, tmp_path, target, params, peer
):
    model, features = fitted(f"sklearn.{target}", params)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    distances = loaded.backend.neighbors(loaded.encode(features, np.arange(80, 120)), 5)[0]
    pipeline = make_pipeline(peer, KNNClassifier()).fit(MATRIX[:80], LABELS[:80])
    expected = pipeline[-1].kneighbors(pipeline[0].transform(MATRIX[80:]))[0]
    np.testing.assert_allclose(distances, expected, atol=1e-9)


def test_a_supervised_transformer_finds_no_skill_in_noise(run_trial):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 100))).add_prefix("x")
    scaler = "scaler._target_=sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    metrics = run_trial("scaler=sklearn", scaler, table=noise.assign(label=LABELS)).metrics
    assert metrics["val_accuracy"] < 0.5  # fitted on all rows, it would separate them all


@pytest.mark.parametrize(
    ("target", "params", "message"),
    [
        ("sklearn.manifold.TSNE", "{}", "cannot transform new rows"),
        ("sklearn.decomposition.PCA", "{n_component:2}", "Did you mean 'n_components'"),
        ("sklearn.decomposition.PCA", "{n_components:9}", "PCA cannot transform.*n_components=9"),
        ("sklearn.preprocessing.FunctionTransformer", "{func:{_target_:numpy.log}}", "infinite"),
        (
            "sklearn.preprocessing.FunctionTransformer",
            "{func:{_target_:os.getcwd}}",
            "cannot be os",
        ),
        ("collections.Counter", "{}", "not a scikit-learn estimator"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_refusals(fitted, target, params, message):
    with pytest.raises(UserError, match=message):
        fitted(target, params)


def test_only_what_the_projects_src_defines_is_trusted(tmp_path, monkeypatch):
    for folder in ("src", "conf"):
        (tmp_path / folder).mkdir()
    (tmp_path / "params.yaml").touch()
    (tmp_path / "src/own_scalers.py").write_text(OWN_CODE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Project(tmp_path).make_importable()
    own, file = named_estimators.build("scaler", "own_scalers.Times", {}), tmp_path / "scaler.skops"
    FittedTransformer.fit(own, MATRIX, LABELS)[0].save(file)
    assert np.array_equal(FittedTransformer.load(file, ()).transform(MATRIX), MATRIX * 2)
    with pytest.raises(UserError, match=r"cannot be own_scalers\.Popen"):
        named_estimators.build(
            "model", "sklearn.svm.SVC", {"kernel": {"_target_": "own_scalers.Popen"}}
        )

    (tmp_path / "params.yaml").unlink()
    with pytest.raises(UserError, match=r"does not trust: own_scalers\.Times"):
        FittedTransformer.load(file, ())


def test_every_transformer_of_scikit_learn_that_takes_a_table_loads_as_trusted(tmp_path):
    tree, checked = DecisionTreeClassifier(), set()
    needs = {
        "estimator": tree,
        "estimators": [("tree", tree)],
        "transformers": [("splines", SplineTransformer(), [0])],
        "transformer_list": [("scale", StandardScaler())],
        "n_components": 1,
        "n_estimators": 2,
    }
    for name, kind in all_estimators("transformer"):
        params = {key: needs[key] for key in signature(kind).parameters if key in needs}
        with warnings.catch_warnings(action="ignore"):
            try:
                fitted, _ = FittedTransformer.fit(kind(**params), MATRIX[:30], LABELS[:30])
                expected = fitted.transform(MATRIX[:30])
                fitted.save(tmp_path / "scaler.skops")
            except (UserError, TypeError, AttributeError):  # it takes text, or is refused at once
                continue
            loaded = FittedTransformer.load(tmp_path / "scaler.skops", ())
            np.testing.assert_allclose(loaded.transform(MATRIX[:30]), expected, err_msg=name)
        checked.add(name)
    assert {"SplineTransformer", "SparseRandomProjection", "RFECV", "ColumnTransformer"} < checked


def test_what_a_trusted_module_only_imports_is_not_trusted(tmp_path):
    named_estimators.save(FunctionTransformer(f_classif), tmp_path / "own.skops")
    with ZipFile(tmp_path / "own.skops") as own, ZipFile(tmp_path / "other.skops", "w") as other:
        schema = own.read("schema.json").replace(b'"f_classif"', b'"safe_mask"')
        other.writestr("schema.json", schema)
    assert not named_estimators.foreign_types(tmp_path / "own.skops")
    with pytest.raises(UserError, match=r"does not trust: .*safe_mask"):
        FittedTransformer.load(tmp_path / "other.skops", ())
