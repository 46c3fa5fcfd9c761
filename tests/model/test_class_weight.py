import numpy as np
import pandas as pd
import pytest

from knnlab.config.commands import CommandWriter
from knnlab.config.compose import compose
from knnlab.errors import UserError
from knnlab.model.model import load_model, save_model
from knnlab.project import Project
from knnlab.stages.fit import fit_model

SKLEARN = "model=sklearn model._target_=sklearn."
RARE = np.arange(900) % 10 == 0
TABLE = pd.DataFrame(
    {
        "when": pd.date_range("2020-01-01", periods=900, freq="h"),
        "x": np.random.default_rng(0).normal(RARE * 1.0),
        "label": np.where(RARE, "rare", "common"),
    }
)


@pytest.fixture
def found(make_trial, tmp_path):
    """The share of unseen rare rows that a saved model finds."""

    def recall(*overrides):
        trial = make_trial(*overrides, "features.columns=[x]", table=TABLE)
        folder = tmp_path / str(len(overrides))
        save_model(fit_model(trial.data, np.arange(600), trial.config), folder)
        model, unseen = load_model(folder), np.flatnonzero(RARE)[60:]
        return model.predict(model.encode(trial.data.features, unseen), 1).codes.mean()

    return recall


@pytest.mark.parametrize(
    "model",
    [
        "model=svm",
        "model=forest model.params={n_estimators:10,min_samples_leaf:20}",
        "model=sklearn_knn model.k=25",
        "model=reranked model.k=25 model.rerank.periods=[1] data.time=when",
        f"{SKLEARN}naive_bayes.GaussianNB",
        f"{SKLEARN}pipeline.Pipeline model.params.steps=[[svm,{{_target_:sklearn.svm.SVC}}]]",
    ],
)
def test_every_kind_of_model_can_be_balanced(found, model):
    assert found(*model.split()) + 0.3 < found(*model.split(), "model.class_weight=balanced")


def test_the_majority_stays_the_majority_and_params_win(found):
    assert found("model=majority", "model.class_weight=balanced") == 0
    assert (
        found("model=svm", "model.class_weight=balanced", "model.params.class_weight={rare:1}") == 0
    )


def test_a_classifier_that_cannot_be_balanced_is_refused(found):
    inner = "model.params.estimator={_target_:sklearn.naive_bayes.GaussianNB}"
    with pytest.raises(UserError, match=r"Add model\.class_weight=null"):
        found(
            *f"{SKLEARN}multiclass.OneVsOneClassifier {inner} model.class_weight=balanced".split()
        )


def test_an_experiments_class_weight_holds_for_other_models_but_not_for_older_runs(workspace):
    data = {"path": "data/samples/dating-simulated.txt"}
    workspace.set_params(dating={"data": data, "model": {"k": 3, "class_weight": "balanced"}})
    project = Project(workspace.root)
    logged = compose(project, ["model=forest"]).as_dict()
    assert logged["model"].pop("class_weight") == "balanced"
    assert compose(project, CommandWriter(project).overrides(logged)).model.class_weight is None
