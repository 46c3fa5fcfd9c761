import numpy as np
import pandas as pd
import pytest

from knnlab.stages import inspection
from knnlab.stages.evaluate import evaluate


def inspected(trial):
    trained = trial.run_train(inspect=True)
    return evaluate(trial.data, trial.split, trained, trial.config)


def table(width):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, width))).add_prefix("v")
    return rows.assign(label=rows.iloc[:, -1] + rows.iloc[:, -2] / 3 > 0)


@pytest.mark.parametrize("options", ["model=knn", "model=linear objective=log_loss split=tail"])
def test_the_columns_that_decide_come_first_and_no_score_changes(make_trial, options):
    trial = make_trial(*options.split(), table=table(3).assign(fixed=1.5))
    result = inspected(trial)
    losses = result.info.importances
    assert list(losses)[:2] == ["v2", "v1"] and losses["v2"] > 0.25 > abs(losses["v0"]) * 5
    plain = evaluate(trial.data, trial.split, trial.trained, trial.config)
    assert (plain.metrics, plain.info.importances) == (result.metrics, {})


def test_a_wide_table_gets_a_bounded_search_that_finds_its_last_column(make_trial):
    result = inspected(make_trial("model=linear", "split.folds=2", table=table(60)))
    assert len(result.info.importances) == inspection.MAX_COLUMNS
    assert next(iter(result.info.importances)) == "v59"
    assert len(result.trained.inspection.shuffled.positions) <= inspection.MAX_PREDICTIONS


def test_a_wide_tables_text_is_always_measured(make_trial):
    rows = table(45).assign(note=[f"an order of {n % 7} boxes" for n in range(300)])
    trial = make_trial("model=linear", "split.folds=2", "data.columns={note:text}", table=rows)
    assert "note" in inspected(trial).info.importances
