import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnlab.config.commands import CommandWriter
from knnlab.config.compose import ProjectLoader
from knnlab.config.overrides import from_shell
from knnlab.project import Project


@pytest.fixture(scope="module")
def loader(make_workspace):
    project = Project(make_workspace(store=False).root)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        yield project, ProjectLoader(project), CommandWriter(project)


def composed_again(loader, values):
    project, configs, commands = loader
    words = shlex.split(commands.command(values))
    return configs.config(from_shell(words[2:], project)).as_dict()


@pytest.mark.parametrize(
    "overrides",
    [
        "experiment=dating model.k=7 scaler=none split=random split.seed=3",
        "experiment=checkins scaler.weights.x=1e-9 ~scaler.weights.y data.window={x:[1,2]}",
        "experiment=dating split=file split.path=data/test.txt",
        "experiment=checkins_tutorial data.window=null features=plain",
        "experiment=iris model=sklearn model._target_=sklearn.svm.SVC model.params={C:2,tol:1.0}",
        "experiment=diabetes task=classification model=svm model.class_weight=balanced",
        "experiment=dating task=regression model=svm",
        "experiment=dating model=svm ~model.params.kernel objective=f1_macro",
    ],
)
def test_the_command_composes_the_same_config(loader, overrides):
    values = loader[1].config(overrides.split()).as_dict()
    assert repr(composed_again(loader, values)) == repr(values)


pieces = st.sampled_from([*"ab1 é身'\"\\,:=[]{}$%`;*#.", "${", "null", "1e3"])
names = st.lists(pieces, min_size=1, max_size=6).map("".join).filter(lambda name: name != "null")


@given(target=names, columns=st.lists(names, min_size=1, max_size=3, unique=True))
def test_any_names_survive_the_shell_and_hydra(loader, target, columns):
    values = loader[1].config(["experiment=checkins"]).as_dict()
    values["data"] |= {"target": target, "columns": dict.fromkeys(columns, "number")}
    values["features"]["columns"] = columns
    assert repr(composed_again(loader, values)) == repr(values)
