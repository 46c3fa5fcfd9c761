import pytest

from knnlab.commands.run.sweep import plan_sweep
from knnlab.config.compose import ProjectLoader
from knnlab.config.overrides import from_shell
from knnlab.errors import UserError
from knnlab.project import Project


@pytest.fixture
def names(shared_workspace):
    project = Project(shared_workspace.root)
    loader = ProjectLoader(project)
    return lambda *lines: [trial.name for trial in plan_sweep(project, loader, lines).trials]


@pytest.mark.parametrize(
    ("key", "values"),
    [("scaler.weights.x", ["500", "2300"]), ("data.window.x", ["[0,1]", "[0,2]"])],
)
def test_a_trial_is_named_by_its_value_inside_a_mapping(names, key, values):
    found = names("experiment=checkins", f"{key}={','.join(values)}")
    assert [name.split()[-1] for name in found] == [f"{key}={value}" for value in values]


def test_a_sweep_says_when_its_scalers_cannot_differ(names, capsys):
    names("model=knn", "scaler=minmax,robust")
    assert not capsys.readouterr().err
    names("model=knn,nca", "scaler=minmax,robust")
    assert "model=nca takes its features unscaled" in capsys.readouterr().err


def test_both_ways_of_picking_an_option_give_the_same_names(names):
    assert names("scaler.name=none,robust") == names("scaler=none,robust")


@pytest.mark.parametrize("values", ["range(1,5,0)", "range(1.0,5,0)"])
def test_a_range_without_a_step_is_refused(names, values):
    with pytest.raises(UserError, match="Change its range"):
        names(f"model.k={values}")


@pytest.mark.parametrize(
    "values",
    ["a.csv,é.csv", "choice(a.csv,é.csv)", "sort('é.csv', a.csv)", "${oc.env:UNSET,a}.csv,é.csv"],
)
def test_every_way_of_listing_files_gives_a_trial_each(shared_workspace, monkeypatch, values):
    monkeypatch.chdir(shared_workspace.root)
    project = Project.find()
    lines = from_shell([f"data.path={values}"], project, sweep=True)
    configs = plan_sweep(project, ProjectLoader(project), lines).configs
    assert [config.data.path for config in configs] == ["a.csv", "é.csv"]
