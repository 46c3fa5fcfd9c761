import shutil
from pathlib import Path

import grimp
import pytest

from knnlab.config import identity
from knnlab.config.identity import STAGES
from knnlab.errors import UserError
from knnlab.project import Project


def changed_stages(before, after):
    return [stage for stage in STAGES if before.keys[stage] != after.keys[stage]]


@pytest.mark.parametrize(
    ("override", "first"),
    [
        ("data.window={x:[0,9]}", "prepare"),
        ("features.log10=[]", "featurize"),
        ("data.map=null", "featurize"),
        ("split.test_size=0.3", "split"),
        ("data.min_class_rows=2", "train"),
        ("features.missing_numbers=mean", "train"),
        ("scaler.weights.x=1", "train"),
        ("model.k=3", "train"),
        ("objective=accuracy", "evaluate"),
    ],
)
def test_a_setting_changes_its_stage_and_those_after_it(make_trial, override, first):
    before, after = make_trial("experiment=checkins"), make_trial("experiment=checkins", override)
    assert changed_stages(before, after) == list(STAGES[STAGES.index(first) :])


def test_the_fingerprint_follows_content_not_paths_or_threads(
    make_trial, shared_workspace, tmp_path
):
    copy = shutil.copy(shared_workspace.root / "data/samples/dating-simulated.txt", tmp_path)
    same = make_trial(f"data.path={copy}", "threads=1", "note=hello", "cache.max_gb=1")
    assert same.fingerprint == make_trial().fingerprint
    with Path(copy).open("a") as file:
        file.write("1\t2\t3\tdidntLike\n")
    assert changed_stages(same, make_trial(f"data.path={copy}")) == list(STAGES)


def test_the_projects_own_code_counts(make_trial, shared_workspace):
    before = make_trial()
    (shared_workspace.root / "src/steps").mkdir(parents=True)
    (shared_workspace.root / "src/steps/ratio.py").write_text("FACTOR = 2\n")
    assert changed_stages(before, make_trial()) == list(STAGES[1:])
    with pytest.raises(UserError, match="code changed after this run began"):
        before.check_unchanged()
    shutil.rmtree(shared_workspace.root / "src")


def test_knnlabs_own_plugins_are_not_the_projects_code(tmp_path):
    shutil.copytree(identity.PACKAGE.parent / "hydra_plugins", tmp_path / "src/hydra_plugins")
    assert identity.project_code(Project(tmp_path)) is None
    (tmp_path / "src/hydra_plugins/mine.py").touch()
    assert identity.project_code(Project(tmp_path))


@pytest.fixture
def edit_package(tmp_path, monkeypatch):
    """Appends to a file of a copy of knnlab, as if before the process started."""
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(identity.PACKAGE, tmp_path / "knnlab", ignore=ignore)
    monkeypatch.setattr(identity, "PACKAGE", copy)

    def forget():
        identity.loaded_files.cache_clear()
        identity.package_code.cache_clear()

    def edit(name):
        (copy / name).parent.mkdir(exist_ok=True)
        with (copy / name).open("a") as file:
            file.write("# edited\n")
        forget()

    forget()
    yield edit
    forget()


def test_an_edit_reruns_from_the_stage_that_it_bears_on(make_trial, edit_package):
    own = ["model=sklearn", "model._target_=knnlab.commands.mine.Classifier"]
    for name, first, *overrides in [
        ("data/table.py", "prepare"),
        ("neighbors/kernels/walk.py", "prepare"),
        ("my_classifier.py", "prepare"),
        ("mine/weights.csv", "prepare"),
        ("model/model.py", "train"),
        ("report/class_counts.py", "evaluate"),
        ("commands/helper.py", "train", *own),
        *((name, None) for name in ("cli/ui.py", "report/canvas.py", "tracking/runs.py")),
    ]:
        before = make_trial(*overrides)
        edit_package(name)
        assert next(iter(changed_stages(before, make_trial(*overrides))), None) == first, name


def test_no_stage_imports_code_that_its_key_leaves_out():
    """If this fails, list the named module under an earlier stage in FIRST_STAGE."""
    graph = grimp.build_graph("knnlab", exclude_type_checking_imports=True, cache_dir=None)
    for module in graph.find_modules_directly_imported_by("knnlab.config.schema"):
        if module.startswith("knnlab.model"):  # for their settings, which are in the keys
            graph.remove_import(importer="knnlab.config.schema", imported=module)
    for place, stage in enumerate(STAGES):
        used = graph.find_upstream_modules(f"knnlab.stages.{stage}")
        for module in used - {"knnlab.errors", "knnlab.progress"}:
            path = module.removeprefix("knnlab.").replace(".", "/")
            path += "/" if (identity.PACKAGE / path).is_dir() else ".py"
            assert identity.first_stage(path) in STAGES[: place + 1], (stage, module)


def test_dvc_can_tell_a_whole_number_from_a_fraction_and_a_flag(make_trial):
    trials = [make_trial("model=forest", f"model.params.max_features={n}") for n in (1, 1.0, True)]
    whole, fraction, flag = (identity.stage_inputs(t.project, t.config)["train"] for t in trials)
    assert whole != fraction != flag != whole  # DVC compares with ==


def test_trials_that_differ_in_their_vote_share_searches(make_trial):
    other = make_trial("model.k=9", "model.class_weight=balanced")
    assert other.search_key == make_trial().search_key
