import shutil
from pathlib import Path

import pytest

import knnlab
from knnlab.config import identity
from knnlab.config.identity import STAGES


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


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(knnlab.__file__).parent, tmp_path / "knnlab", ignore=ignore)
    monkeypatch.setattr(identity, "_PACKAGE", copy)
    yield copy
    identity._stage_code.cache_clear()


def test_every_computing_module_belongs_to_a_stage(package_copy):
    def hashes():
        identity._stage_code.cache_clear()
        return {stage: identity._stage_code(stage) for stage in STAGES}

    def edited(name):
        before = hashes()
        with (package_copy / name).open("a") as file:
            file.write("# edited\n")
        return [stage for stage, code in hashes().items() if code != before[stage]]

    assert edited("data/table.py")[0] == "prepare"
    assert edited("features/times.py")[0] == "featurize"
    assert edited("evaluation/sampling.py")[0] == "split"
    assert edited("evaluation/uncertainty.py") == ["evaluate"]
    assert edited("cli/ui.py") == []
    lazy = ["features/learned.py", "model/sklearn_backend.py", "model/files.py", "rerank/cuts.py"]
    kernels = [
        f.relative_to(package_copy) for f in package_copy.glob("neighbors/kernels/[a-z]*.py")
    ]
    for name in [*lazy, *kernels]:
        assert edited(name)[0] == "train", name


def test_dvc_can_tell_a_whole_number_from_a_fraction_and_a_flag(make_trial):
    trials = [make_trial("model=forest", f"model.params.max_features={n}") for n in (1, 1.0, True)]
    whole, fraction, flag = (identity.stage_inputs(t.project, t.config)["train"] for t in trials)
    assert whole != fraction != flag != whole  # DVC compares with ==


def test_trials_that_differ_in_their_vote_share_searches(make_trial):
    other = make_trial("model.k=9", "model.class_weight=balanced")
    assert other.search_key == make_trial().search_key
