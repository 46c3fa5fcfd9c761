import pytest

from knnlab.config.compose import ProjectLoader, compose
from knnlab.config.experiments import GROUPS
from knnlab.config.overrides import from_shell
from knnlab.errors import UserError
from knnlab.project import Project


@pytest.fixture(scope="module")
def loader(shared_workspace):
    return ProjectLoader(Project(shared_workspace.root))


def test_precedence_runs_from_group_file_to_command_line(workspace):
    project = Project(workspace.root)
    workspace.set_params(own={"data": {"path": "a.csv", "target": "y"}})
    assert compose(project, ["experiment=own"]).model.k == 5
    assert compose(project, ["experiment=dating"]).model.k == 4
    workspace.set_params(dating={"model": {"k": 9}})
    assert compose(project, []).model.k == 9
    assert compose(project, ["model.k=11"]).model.k == 11


def test_another_option_keeps_only_the_keys_that_it_declares(loader):
    assert loader.config(["split=random"]).split.test_size == 0.1
    assert loader.config(["model=sklearn_knn"]).model.k == 4
    assert not hasattr(loader.config(["model=svm"]).model, "k")
    assert loader.config(["experiment=checkins", "scaler=minmax"]).scaler.name == "minmax"
    assert loader.config(["experiment=checkins", "split=random"]).split.folds == 5


def test_a_classifier_does_not_inherit_the_parameters_of_another(workspace):
    workspace.set_params(dating={"model": {"name": "forest", "params": {"n_estimators": 7}}})
    project = Project(workspace.root)
    assert compose(project, []).model.params == {"n_estimators": 7}
    assert "n_estimators" not in compose(project, ["model=svm"]).model.params


def test_checkin_experiments_read_the_file_set_for_checkins(workspace):
    workspace.set_params(checkins={"data": {"path": "train.zip", "window": {"x": [1, 2]}}})
    for name in ("checkins_tutorial", "checkins_reranked"):
        data = compose(Project(workspace.root), [f"experiment={name}"]).data
        assert data.path == "train.zip"
        assert data.window != {"x": (1, 2)}


@pytest.mark.parametrize("group", GROUPS)
def test_every_experiment_composes_with_every_option(loader, group):
    for experiment in loader.experiments.names:
        for option in loader.get_group_options(group):
            overrides = [f"experiment={experiment}", f"{group}={option}"]
            if option == "table":  # which has no file of its own
                overrides += ["data.path=a.csv", "data.target=y"]
            overrides += {"file": ["split.path=b.csv"], "reranked": ["task=classification"]}.get(
                option, []
            )
            assert getattr(loader.config(overrides), group).name == option


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.kk=3"], r"model.kk is not a setting of model=knn. Did you mean 'k'"),
        (["model=svm", "model.k=3"], "model.k is not a setting of model=svm"),
        (["model=nca", "model.metric=cosine"], "setting of model=nca. model=knn has it"),
        (["split.testsize=0.3"], "Did you mean 'test_size'"),
        (["data.format.seperator=tab"], "Did you mean 'separator'"),
        (["modle.k=3"], "Did you mean 'model'"),
        (["scaler=minmx"], "Did you mean 'minmax'"),
        (["experiment=datin"], "Did you mean 'dating'"),
        (
            ["model.metric=manhatan"],
            "model.metric: .* Did you mean 'manhattan'",
        ),
        (["model.k=0"], "model.k cannot be 0"),
        (["model.k=2.5"], "model.k cannot be 2.5"),
        (["model.k=true"], "model.k cannot be True"),
        (["split.test_size=10"], "less than 1"),
        (["split.folds=1"], "split.folds of 2 or more"),
        (["model.k=1,3"], "knnlab run -m"),
        (["data=table", "experiment=checkins"], "data.target is not set"),
        (["dating"], "key=value"),
    ],
)
def test_a_mistake_names_its_fix(loader, overrides, message):
    with pytest.raises(UserError, match=message):
        loader.config(overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("experiments: {dating: {model: {kk: 3}}}", "Did you mean 'k'"),
        ("experiments: {dating: {scalar: {name: none}}}", "Did you mean 'scaler'"),
        ("experiments: {dating: {scaler: {name: nope}}}", "There is no scaler=nope"),
        ("experiments: {dating: {}}\nmodel: {k: 3}", "unknown key, 'model'"),
        ("experiments: {dating: {model: [1]}}", "must hold `key: value` pairs"),
        ("experiments: {'a b': {}}", "cannot name an experiment"),
        ("experiments: {dating: {model: {k: 1, k: 2}}}", "duplicate key"),
        ("experiments: {dating: ", "not valid YAML"),
    ],
)
def test_a_mistake_in_params_names_its_fix(workspace, text, message):
    (workspace.root / "params.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        compose(Project(workspace.root), [])


@pytest.mark.parametrize(
    "text", ["données.csv", "train (1).csv", "a,b.csv", "it's.csv", "007", "a=b"]
)
def test_paths_and_column_names_need_no_quotes(loader, shared_workspace, monkeypatch, text):
    monkeypatch.chdir(shared_workspace.root)
    overrides = from_shell([f"data.path={text}", f"data.target={text}"], Project.find())
    data = loader.config(overrides).data
    assert (data.path, data.target) == (text, text)


def test_a_path_on_the_command_line_is_relative_to_the_shell(loader, shared_workspace, monkeypatch):
    monkeypatch.chdir(shared_workspace.root / "data")
    overrides = from_shell(["data.path=examples/iris.csv"], Project.find())
    assert loader.config(overrides).data.path == "data/examples/iris.csv"


def test_names_in_any_script_need_no_quotes(loader):
    lines = ["data.format.names=[Höhe,身長,Art]", "data.window={Höhe:[1,2]}"]
    data = loader.config([*lines, "data.columns.身長=category"]).data
    assert data.format.names == ("Höhe", "身長", "Art")
    assert (data.window, data.columns["身長"]) == ({"Höhe": (1, 2)}, "category")


def test_dvc_watches_the_file_that_an_interpolated_path_names(workspace, monkeypatch):
    from dvc.repo import Repo

    workspace.set_params(heights={"data": {"path": "${oc.env:TABLE,data/examples/heights}.csv"}})
    for name in ("heights", "iris"):
        workspace.knnlab("stage", "configure", "heights")
        with Repo(str(workspace.root)) as repo:
            stage = repo.stage.get_target(f"{workspace.root / 'dvc.yaml'}:prepare@heights")
        (watched,) = (dep.fs_path for dep in stage.deps if dep.fs_path.endswith(".csv"))
        assert (workspace.root / f"data/examples/{name}.csv").samefile(watched)
        monkeypatch.setenv("TABLE", "data/examples/iris")
    assert workspace.shell("git", "status", "--short").split() == ["M", "params.yaml"]


def test_a_layer_that_changes_the_task_drops_the_other_tasks_settings(workspace):
    project, conf = Project(workspace.root), workspace.root / "conf/config.yaml"
    conf.write_text(conf.read_text().replace("objective: null", "objective: accuracy"))
    data = {"path": "a.csv", "target": "y"}
    classes = {
        "objective": "cost",
        "decision": {"costs": {"false_negative": 5}, "threshold": 0.3},
        "data": data | {"positive": "yes", "min_class_rows": 3},
        "split": {"name": "tail", "by_class": True},
        "model": {"k": 7, "class_weight": "balanced", "reduce": "edit"},
    }
    numbers = {"task": "regression", "data": data}
    workspace.set_params(classes=classes, numbers=numbers, mae=numbers | {"objective": "mae"})
    config = ProjectLoader(project).config
    switched = config(["task=regression"])
    assert (switched.objective, switched.model.k, switched.split.name) == ("rmse", 7, "tail")
    assert config(["task=classification"]) == config([])
    assert config(["objective=r2", "task=regression"]).objective == "r2"
    assert config(["experiment=numbers"]).objective == "rmse"
    assert config(["experiment=mae", "task=classification"]).objective == "accuracy"
    with pytest.raises(UserError, match="class_weight needs classes"):
        config(["model.class_weight=balanced", "task=regression"])


def test_shipped_options_stand_behind_the_projects_own(workspace):
    conf = workspace.root / "conf"
    shipped = ["split/tail", "scaler/quantile", "model/boosting", "features/calendar"]
    for option in (*shipped, "features/checkins", "data/checkins", "experiment/iris"):
        (conf / f"{option}.yaml").unlink()
    (conf / "model/svm.yaml").write_text("_target_: sklearn.svm.NuSVC")
    config = ProjectLoader(Project(workspace.root)).config
    picked = config([option.replace("/", "=") for option in shipped])
    assert (picked.split.folds, picked.scaler.name, picked.model.inputs) == (1, "quantile", "raw")
    assert config(["model=svm"]).model.target == "sklearn.svm.NuSVC"
    for example in ("features=checkins", "data=checkins", "experiment=iris"):
        with pytest.raises(UserError, match="There is no"):
            config([example])


@pytest.mark.parametrize(
    "name", ["Depth (cm)", "leaf.width", "Do you cycle?", "price $", "#", "a@b", "it's, [x]: 5%"]
)
def test_a_key_may_hold_any_column_name(loader, name):
    config = loader.config(
        [
            f"data.columns.{name}=identifier",
            f"+data.window.{name}=[0,1]",
            f"data.format.columns.{name}.unit=kg",
            "scaler=weighted",
            f"scaler.weights.{name}=2",
        ]
    )
    assert config.data.columns[name] == "identifier"
    assert config.data.window[name] == (0, 1)
    assert config.data.format.columns[name].unit == "kg"
    assert config.scaler.weights[name] == 2
    twice = [f"data.columns.{name}=number", f"data.columns.{name.upper()}=category"]
    assert loader.config(twice).data.columns[name] == "category"
    assert name not in loader.config([*twice, f"~data.columns.{name}"]).data.columns
