import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
LABEL = RANDOM.integers(2, size=400)
NOISE = pd.DataFrame(RANDOM.normal(size=(400, 2)), columns=["a", "b"]).assign(label=LABEL)
LEAKS = {
    "copy with typos": np.array(["open", "shut"])[LABEL ^ (RANDOM.random(400) < 0.02)],
    "filled for one class": np.where(LABEL, RANDOM.choice(list("xyz"), 400), None),
    "number filled for one class": np.where(LABEL, RANDOM.normal(size=400), np.nan),
    "subtype": np.array(list("pqrstu"))[LABEL * 3 + RANDOM.integers(3, size=400)],
    "blurred copy": LABEL + RANDOM.normal(0, 0.2, 400),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_giveaway_is_named_beside_the_score_without_it(run_trial, kind):
    result = run_trial("scaler=standard", table=NOISE.assign(after=LEAKS[kind]))
    assert result.info.giveaways == ("after",)
    alone = run_trial("scaler=standard", table=NOISE).metrics
    for name in ("accuracy", "val_accuracy"):
        assert result.metrics[f"{name}_without_giveaways"] == alone[name] < 0.62


def test_among_few_subjects_a_copy_of_the_label_is_named_and_their_own_traits_are_not(make_trial):
    who = np.arange(400) % 14
    traits = {"who": who, "height": who * 7.3, "label": who % 2}
    table = NOISE.assign(**traits, after=(who % 2) ^ (np.arange(400) % 50 == 0))
    assert make_trial("split=group", "data.group=who", table=table).split.giveaways == ("after",)


@pytest.mark.parametrize("seed", range(5))
def test_the_irises_petals_are_honest_measurements(make_trial, seed):
    assert make_trial("experiment=iris", f"split.seed={seed}").split.giveaways == ()


def test_every_report_of_the_score_names_it_and_what_was_left_out(workspace, tmp_path):
    table = NOISE.assign(after=LEAKS["subtype"], ref=[f"r-{row}" for row in range(400)])
    table.to_csv(tmp_path / "t.csv", index=False)
    workspace.set_params(own={"data": {"path": str(tmp_path / "t.csv"), "target": "label"}})
    workspace.build("own")
    for printed in (workspace.knnlab("scores"), workspace.knnlab("run")):
        assert "without 'after': test 0." in printed and "data.columns): 'ref'" in printed
    swept = workspace.knnlab("run", "-m", "model.k=3,7")
    for printed in (swept, workspace.knnlab("compare", "own")):
        assert "'after' all but" in printed and "without" in printed
