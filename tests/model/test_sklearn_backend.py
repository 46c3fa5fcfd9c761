from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from knnlab.errors import UserError
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer
from knnlab.model.backends.sklearn import SklearnBackend
from knnlab.model.rows import Targets
from knnlab.stages.fit import fit_model
from knnlab.stages.train import predict


@pytest.fixture
def answers(make_trial):
    """The labels predicted for rows whose one feature says nothing of their label."""

    def labels_given(labels, *overrides, fitted=slice(None)):
        table = pd.DataFrame({"x": np.random.default_rng(0).random(90), "label": labels * 30})
        trial = make_trial(*overrides, table=table)
        data, rows = trial.data, np.arange(90)
        model = fit_model(data, rows[fitted], trial.config)
        return set(data.classes[predict(model, data, rows).codes[:, 0]])

    return labels_given


@pytest.mark.parametrize("labels", [[1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize(
    "overrides",
    [
        "model=svm model.params.class_weight={LABEL:50}",
        "model=majority model.params={strategy:constant,constant:LABEL}",
    ],
)
def test_parameters_name_labels_not_codes(answers, labels, overrides):
    assert answers(labels, *overrides.replace("LABEL", str(labels[1])).split()) == {str(labels[1])}


def test_a_weighted_label_may_be_missing_from_a_fold(answers):
    weights = "model.params.class_weight={1:900,3:50}"
    assert answers([1, 2, 3], "model=svm", weights, fitted=np.arange(90) % 3 > 0) == {"3"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=svm model.params.class_weight={0:5}", "label '0', which the data lacks"),
        ("model=forest model.params.n_estimators=many", "'n_estimators' parameter"),
        (
            "model=sklearn model._target_=sklearn.neighbors.RadiusNeighborsClassifier "
            "model.params.radius=1e-9",
            "cannot predict these rows.*larger radius",
        ),
        (
            "model=sklearn model._target_=sklearn.naive_bayes.CategoricalNB scaler=minmax",
            "CategoricalNB cannot predict",
        ),
    ],
)
def test_refusals(answers, overrides, message):
    with pytest.raises(UserError, match=message):
        answers([1, 2, 3], *overrides.split(), fitted=slice(1, 4))


def test_an_svm_is_refused_for_its_pairs_of_classes(make_trial):
    rows, config = None, make_trial("model=svm").config.model
    with pytest.raises(UserError, match=r"pairs of classes, here 7,440 x 276,396.*16\.5 GB"):
        SklearnBackend.fit(rows, Targets(np.arange(7440) % 744, ("a",) * 744, ()), config, 1)


def test_an_svm_predicts_fewer_rows_at_once_the_more_pairs_there_are():
    matrix, chunks = np.arange(1000.0)[:, None], []
    backend = SklearnBackend(SVC().fit(matrix[:300], np.arange(300) % 100))
    backend.predict(SimpleNamespace(matrix=matrix), 1, chunks.append)
    assert chunks == [808, 192]  # 4 million scores over 4,950 pairs


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_boosting_takes_categories_and_missing_values_as_they_are(make_trial, tmp_path, task):
    random = np.random.default_rng(0)
    kind = np.append(random.integers(0, 20, 1200), np.arange(20, 320))
    gap = random.random(1500) < 0.3
    table = pd.DataFrame({"kind": [f"k{n}" for n in kind], "x": random.normal(size=1500)})
    table = table.assign(x=table["x"].mask(gap), label=(kind % 2 ^ gap) * (kind < 20))
    table = table.sample(frac=1, random_state=0)
    options = "data.columns={kind:category,x:number}", "model.params.max_iter=25"
    trial = make_trial(f"task={task}", "model=boosting", *options, table=table)
    metrics = trial.result(tmp_path).metrics
    assert metrics.get("r2", metrics.get("accuracy")) > 0.9
    trial.save_final_model(tmp_path / "model")
    rows = pd.DataFrame({"kind": ["k1", "k1", "new"], "x": [0.1, None, 0.1]})
    answers = answer(Predictor.load(tmp_path / "model", None), rows).iloc[:2, 0]
    assert answers.astype(float).round().tolist() == [1, 0]


@pytest.mark.parametrize(
    "model", ["model=boosting model.params.max_iter=10", "model=nca model.effort=0.05"]
)
def test_a_model_of_raw_features_gets_a_transformers_output(make_trial, tmp_path, model):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)) * [100, 1], columns=["a", "b"])
    pca = "scaler=sklearn scaler._target_=sklearn.decomposition.PCA scaler.params.n_components=1"
    labelled = table.assign(label=np.where(table["b"] > 0.5, "high", "low"))
    trial = make_trial(*model.split(), *pca.split(), "split.folds=2", table=labelled)
    trial.save_final_model(tmp_path / "model")
    predictor = Predictor.load(tmp_path / "model", None)
    high, low = (answer(predictor, table.assign(b=b))["top_1"] for b in (0.9, 0.1))
    assert (high == low).mean() > 0.9  # the one component is all but blind to `b`
