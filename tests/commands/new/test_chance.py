"""Random labels score at chance in a new project, however the rows repeat."""

import numpy as np
import pandas as pd
import pytest

from knnlab.commands.new.plan import make_plan
from knnlab.project import Project
from knnlab.stages.pipeline import Pipeline

RECORDS, REPEATS = 800, 3
OPTIONS = [
    "",
    *(f"split={name}" for name in ("head", "random", "stratified", "time")),
    *(f"scaler={name}" for name in ("none", "minmax", "robust", "learned scaler.budget=4")),
    "model.k=1",
    "model.weights=distance model.metric=manhattan",
    "model.class_weight=balanced model.reduce=edit_condense",
    "model=sklearn_knn",
    "model=nca model.effort=0.1 split.folds=2",
    "model=forest model.params.n_estimators=5",
]


def repeated_table(repeat):
    random = np.random.default_rng(0)
    records = pd.DataFrame(random.normal(size=(RECORDS, 4)), columns=list("abcd"))
    records["seen"] = pd.date_range("2020-01-01", periods=RECORDS)
    records["label"] = random.choice(["heads", "tails"], RECORDS)
    rows = records.loc[random.permutation(records.index.repeat(REPEATS))]
    if repeat == "subjects":
        rows[list("abcd")] += random.normal(scale=0.01, size=(len(rows), 4))
        rows["patient_id"] = rows.index
    return rows


@pytest.fixture(scope="module")
def accuracies(tmp_path_factory, project_of):
    """Gives the validation and the test accuracy of a new project's experiment."""
    projects = {}
    for repeat in ("subjects", "duplicates"):
        file = tmp_path_factory.mktemp(repeat) / "table.csv"
        repeated_table(repeat).to_csv(file, index=False)
        projects[repeat] = file, *project_of(make_plan(file, "label", ["model=knn"]).section)

    def score(repeat, options):
        file, root, compose = projects[repeat]
        config = compose("features.custom=[]", *options.split())
        metrics = Pipeline(Project(root), config, file).run_evaluate().metrics
        return [metrics["val_accuracy"], metrics["accuracy"]]

    return score


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("repeat", ["subjects", "duplicates"])
def test_random_labels_score_at_chance(accuracies, repeat, options):
    start = "split=random " if repeat == "duplicates" and options else ""
    assert accuracies(repeat, start + options) == pytest.approx([0.5, 0.5], abs=0.13)


def test_the_same_labels_look_learnable_when_subjects_are_ignored(accuracies):
    assert min(accuracies("subjects", "split=random data.group=null model.k=1")) > 0.85
