import json

import numpy as np
import pytest

from knnlab.data.checksums import files_in
from knnlab.errors import UserError
from knnlab.model.model import load_model, save_model
from knnlab.stages.fit import fit_model
from knnlab.stages.train import predict

SKLEARN = "model=sklearn model._target_=sklearn."


@pytest.mark.parametrize(
    "overrides",
    [
        "model=knn model.weights=gaussian model.class_weight=balanced model.reduce=edit",
        "model=sklearn_knn model.weights=distance model.power=2 model.algorithm=ball_tree",
        "model=sklearn_knn model.metric=chebyshev model.algorithm=kd_tree",
        "model=majority",
        "model=svm",
        "model=linear model.class_weight=balanced",
        "model=forest model.params.n_estimators=5",
        f"{SKLEARN}ensemble.HistGradientBoostingClassifier model.params.max_iter=3",
        f"{SKLEARN}linear_model.RidgeClassifier",
        f"{SKLEARN}neighbors.NearestCentroid",
    ],
)
def test_a_saved_model_answers_as_before(make_trial, tmp_path, overrides):
    trial = make_trial(*overrides.split())
    model = fit_model(trial.data, trial.split.train, trial.config)
    save_model(model, tmp_path / "model")
    before, after = (
        predict(each, trial.data, trial.split.test)
        for each in (model, load_model(tmp_path / "model"))
    )
    assert np.array_equal(before.codes, after.codes)
    assert np.array_equal(before.shares, after.shares)
    assert {file.suffix for file in tmp_path.rglob("model/**/*.*")} <= {".json", ".npy", ".skops"}


@pytest.fixture
def folder(make_trial, tmp_path):
    make_trial().save_final_model(tmp_path / "model")
    return tmp_path / "model"


def test_a_newer_format_is_refused_by_name(folder):
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | {"format_version": 99, "news": 1}))
    with pytest.raises(UserError, match=r"has format 99.*Upgrade knnlab"):
        load_model(folder)


def test_any_changed_or_missing_file_is_refused(folder):
    random = np.random.default_rng(0)
    for file in files_in([folder]):
        whole = file.read_bytes()
        flipped = bytearray(whole)
        flipped[random.integers(len(whole))] ^= 1
        for content in (whole[:-3], flipped, None):
            file.write_bytes(content) if content else file.unlink()
            with pytest.raises(UserError, match="no whole knnlab model"):
                load_model(folder)
        file.write_bytes(whole)
    (folder / ".DS_Store").touch()
    assert load_model(folder).card.rows
