import pytest

from knnlab.config.compose import compose
from knnlab.config.saving import save_config
from knnlab.errors import UserError
from knnlab.project import Project

PARAMS = """\
# mine
experiments:
  checkins:
    data: {path: "data/samples/checkins-simulated.csv"}  # soon the real one
    scaler:
      name: weighted
      weights: {x: 2000}
    model:
      k: 44  # from the forum
"""


def saved(workspace, text, *overrides):
    project = Project(workspace.root)
    project.params.write_text(text)
    wanted = compose(project, overrides)
    save_config(project, wanted, ["model.k"])
    assert compose(project, [f"experiment={wanted.experiment}"]) == wanted
    return project.params.read_text()


def test_only_the_value_changes(workspace):
    assert saved(workspace, PARAMS, "model.k=31") == PARAMS.replace("k: 44", "k: 31")


def test_another_option_replaces_the_old_ones_keys(workspace):
    text = saved(workspace, PARAMS, "scaler=robust", "split=random", "model.metric=chebyshev")
    assert "2000" not in text
    assert "# from the forum" in text


def test_an_experiment_outside_the_pipeline_gets_a_section_that_dvc_can_run(workspace):
    text = saved(workspace, PARAMS, "experiment=iris", "model.k=9")
    assert text.startswith(PARAMS)
    assert "path: data/examples/iris.csv" in text


def test_values_shared_with_another_experiment_are_left_alone(workspace):
    text = "experiments:\n  dating: {model: &same {k: 4}}\n  iris: {model: *same}\n"
    with pytest.raises(UserError, match=r"by hand: .*model\.k=9"):
        saved(workspace, text, "model.k=9")
    assert (workspace.root / "params.yaml").read_text() == text


def test_another_data_file_is_listed_among_the_changes(workspace):
    project = Project(workspace.root)
    other = compose(project, ["data.path=other.txt"])
    assert save_config(project, other, []) == {"data.path": "other.txt"}
    assert save_config(project, other, []) == {}


def test_text_is_saved_so_that_no_reader_takes_it_for_something_else(workspace):
    text = saved(workspace, PARAMS, r"features.log10=[08,no,'\${x}']")
    assert all(f'"{name}"' in text for name in ("08", "no"))


def test_an_interpolation_that_gives_the_chosen_value_is_kept(workspace, monkeypatch):
    monkeypatch.setenv("FOLDER", "data/samples")
    text = PARAMS.replace("data/samples", "${oc.env:FOLDER}")
    assert saved(workspace, text, "model.k=31") == text.replace("k: 44", "k: 31")
