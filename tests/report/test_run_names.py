import pytest

from knnlab.config.compose import ProjectLoader
from knnlab.project import Project
from knnlab.report.run_names import run_name, settings_mark, uses_scaler


@pytest.fixture(scope="module")
def config(shared_workspace):
    loader = ProjectLoader(Project(shared_workspace.root))
    return lambda *overrides: loader.config(overrides)


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("", "k=4 minmax head"),
        ("model=nca", "nca k=128 head"),
        ("model=nca scaler=sklearn", "nca k=128 PowerTransformer head"),
        ("model=linear scaler=quantile", "linear quantile head"),
        ("model=boosting model.inputs=encoded", "boosting minmax head inputs=encoded"),
        ("model.weights=gaussian", "k=4 minmax head weights=gaussian"),
        ("model=svm model.params.C=10", "svm minmax head params.C=10"),
        ("model.class_weight=balanced model.p=3", "k=4 minmax head p=3.0 balanced"),
        ("features=calendar", "k=4 minmax head features=calendar"),
        ("features.log10=[flyer_miles]", 'k=4 minmax head features.log10=["flyer_miles"]'),
        ("decision.costs={false_negative:5}", "k=4 minmax head costs=5:1"),
    ],
)
def test_a_name_holds_what_the_model_uses_wherever_it_was_set(config, overrides, name):
    lines = overrides.split()
    assert run_name(config(*lines)) == name
    assert sorted(run_name(config(*lines), lines).split()) == sorted(name.split())
    assert settings_mark(config(*lines)) == ""


def test_other_features_give_another_name(config):
    variants = [
        [],
        ["data.columns={a:number,b:number}"],
        ["data.columns={a:number,b:identifier}"],
        ["data.columns={a:number,b:category}"],
        ["data.columns={a:number}"],
        ["data.columns={a:number}", "data.other_columns=ignore"],
        ["features.columns=[flyer_miles,gaming_percent,ice_cream_litres]"],
        ["features.columns=[flyer_miles,ice_cream_litres]"],
    ]
    configs = [config(*lines) for lines in variants]
    assert len({run_name(each) + settings_mark(each) for each in configs}) == len(variants)


@pytest.mark.parametrize("model", ["knn", "linear", "majority"])
def test_a_scaler_is_named_if_it_changes_the_answers(make_trial, model):
    trials = [make_trial(f"model={model}", f"scaler={name}") for name in ("none", "minmax")]
    first, second = (trial.run_evaluate().metrics["val_accuracy"] for trial in trials)
    assert uses_scaler(trials[1].config) == (first != second)
