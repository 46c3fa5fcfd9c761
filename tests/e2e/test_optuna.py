import sys

import pytest

from knnlab.runner.trial import Trial

OPTUNA = ["run", "-m", "experiment=iris", "hydra/sweeper=optuna", "split.folds=2"]


@pytest.mark.slow
def test_a_search_resumes_and_grows_without_repeating_a_trial(workspace, monkeypatch):
    computed, result = [], Trial.result

    def interrupt_twelfth(trial, folder):  # by then the sampler goes by the scores
        computed.append(trial.config.model)
        if len(computed) == 12:
            raise KeyboardInterrupt
        return result(trial, folder)

    monkeypatch.setattr(Trial, "result", interrupt_twelfth)
    search = [*OPTUNA, "model.k=int(interval(1,40))", "model.power=tag(log,interval(0.1,4))"]
    workspace.knnlab(*search, "hydra.sweeper.n_trials=12", ok=False)
    printed = workspace.knnlab(*search, "hydra.sweeper.n_trials=13")
    assert printed.count("done before") == 11
    assert (len(computed), len(set(computed))) == (14, 13)
    assert all(1 <= model.k <= 40 and 0.1 <= model.power <= 4 for model in computed)
    (parent,) = workspace.runs(kind="sweep")
    children = workspace.runs(**{"mlflow.parentRunId": parent.info.run_id})
    assert [run.info.status for run in [parent, *children]] == ["FINISHED"] * 14
    assert parent.data.params["model.k"] == "int(interval(1,40))"


def test_optuna_is_told_validation_scores_and_stops_when_all_is_tried(workspace, monkeypatch):
    import optuna

    studies, create = [], optuna.create_study
    monkeypatch.setattr(
        optuna, "create_study", lambda **kw: studies.append(create(**kw)) or studies[0]
    )
    printed = workspace.knnlab(*OPTUNA, "model.k=1,50,5000", "hydra.sweeper.n_jobs=2", ok=False)
    assert "only these 3 settings" in printed and "1 of 3 trials failed" in printed
    scores = [run.data.metrics.get("val_accuracy") for run in workspace.runs(kind="trial")]
    assert {trial.value for trial in studies[0].trials} == set(scores)
    assert studies[0].best_value == max(filter(None, scores))


def test_values_that_do_not_go_together_are_skipped(workspace):
    printed = workspace.knnlab(
        *OPTUNA, "model.name=sklearn_knn,knn", "model.weights=gaussian,uniform"
    )
    assert "Skipped model.name=sklearn_knn model.weights=gaussian: model.weights" in printed
    assert [run.info.status for run in workspace.runs(kind="trial")] == ["FINISHED"] * 3


def test_a_search_written_for_hydras_own_sweeper_runs_and_resumes(workspace):
    search = [
        *OPTUNA,
        "hydra.sweeper.n_trials=3",
        "hydra.sweeper.direction=maximize",
        "+hydra.sweeper.params.model.k='shuffle(range(1,40))'",
        "scaler.name=shuffle(minmax,standard,robust)",
    ]
    workspace.knnlab(*search)
    assert workspace.knnlab(*search).count("done before") == 3
    assert len({run.data.params["model.k"] for run in workspace.runs(kind="trial")}) > 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.k=interval(1,9)", "model.k cannot be 1.0"),
        ("model.k=int(interval(0,9))", "model.k cannot be 0"),
        ("model.power=tag(log,interval(0,1))", "above 0"),
        ("split.seed=1,2", "cannot be tuned"),
        ("model.k=3", "nothing to search"),
        ("hydra.sweeper.n_trials=0", "n_trials from 1"),
        ("model.k=1,3 hydra.sweeper.direction=minimize", "a search must maximize"),
        ("model.k=1,3 hydra.sweeper.storage=study.db", "Remove hydra.sweeper.storage"),
        ("model.k=1,3 +hydra.sweeper.max_failure_rate=0", "Remove hydra.sweeper.max_failure_rate"),
    ],
)
def test_a_mistake_runs_nothing(shared_workspace, override, message):
    assert message in shared_workspace.knnlab(*OPTUNA, *override.split(), ok=False)
    assert shared_workspace.runs() == []


def test_without_optuna_the_message_says_how_to_get_it(shared_workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install optuna" in shared_workspace.knnlab(*OPTUNA, "model.k=1,3", ok=False)
