"""The description of an answer, as the terminal, Python and a served model give it."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from knnlab import load_model
from knnlab.model.examples import remove_ids

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "loan": [f"L{number * 7 % 300:03}" for number in range(300)],
        "noise": RNG.normal(size=300).round(3),
        "debt": RNG.uniform(0, 90_000, 300).round(5),
        "contract": RNG.choice(["monthly", "yearly"], 300),
    }
)
IS_RISKY = (LOANS["debt"] > 45_000) & (LOANS["contract"] == "monthly")
LOANS["label"] = np.where(IS_RISKY & (RNG.random(300) < 0.4), "bad", "good")
NEW = LOANS[IS_RISKY].drop(columns="label").assign(loan="new")[:20]
KINDS = {"loan": "identifier", "noise": "number", "debt": "number", "contract": "category"}
SETTINGS = (
    *(f"data.columns.{name}={kind}" for name, kind in KINDS.items()),
    *("data.group=null", "model.k=21", "model.weights=uniform", "scaler=weighted"),
    "scaler.weights={noise:0.01,debt:0.0001,contract:10}",
)


@pytest.fixture
def build(make_trial, tmp_path):
    def make(*overrides, table=LOANS):
        make_trial(*SETTINGS, *overrides, table=table).save_final_model(tmp_path / "model")
        return load_model(tmp_path / "model")

    return make


def prose(text):
    return " ".join(text.split())


def listed(text):
    return [line.split() for line in text.splitlines() if re.match(r"  \d", line)]


def test_the_five_most_alike_are_listed_with_their_ids_labels_and_votes(build):
    model = build()
    voters, text = model.explain(NEW[:1]), model.describe(NEW[:1]).iloc[0]
    rows = LOANS.loc[voters["training_row"]]
    assert voters["training_loan"].tolist() == rows["loan"].tolist()
    gower = 1.0 * (rows["contract"] != "monthly")
    for name in ("noise", "debt"):
        ranks = LOANS[name].rank(pct=True)
        gower += (ranks[rows.index] - ranks[NEW.index[0]]).abs()
    assert voters["likeness"].tolist() == pytest.approx((1 - gower / 3).tolist())
    assert [line[:4] for line in listed(text)] == [
        [str(row), *LOANS.loc[row, ["loan", "label"]], "4.8%"] for row in gower.nsmallest(5).index
    ]
    assert f"{rows['debt'][gower.idxmin()]:,.0f}" in listed(text)[0]
    good = (rows["label"].drop(gower.nsmallest(5).index) == "good").mean()
    rest = prose(text).partition("The other 16 neighbours hold 76% of the vote; they vote ")[2]
    assert f"{good:.0%} for “good”" in rest
    assert re.findall(r"  - (\w+)", text) == ["debt", "contract"]


def test_python_the_file_and_the_terminal_say_the_same(build, shared_workspace, tmp_path):
    model = build()
    NEW.to_csv(tmp_path / "new.csv", index=False)
    command = "predict", tmp_path / "model", tmp_path / "new.csv", "--explain"
    shared_workspace.knnlab(*command, "-o", tmp_path / "out.parquet")
    voters = model.explain(NEW)
    assert voters.index.equals(NEW.index.repeat(21))
    pd.testing.assert_frame_equal(
        voters.reset_index(drop=True), pd.read_parquet(tmp_path / "out.parquet")
    )
    printed = prose(shared_workspace.knnlab(*command))
    for why, text in zip(voters["why"].dropna(), model.describe(NEW), strict=True):
        assert prose(text) in printed
        assert why.replace("; ", " ")[:-1] in prose(text).replace(" - ", " ")
    assert model.explain(NEW[:0]).empty and model.describe(NEW[:0]).empty


def test_class_weights_that_turn_a_vote_are_named(build):
    model = build("model.class_weight=balanced")
    times = (LOANS["label"] == "good").sum() / (LOANS["label"] == "bad").sum()
    turned = 0
    for _, voters in model.explain(NEW).groupby(level=0):
        why, good = voters["why"].iloc[0], (voters["label"] == "good").mean()
        is_turned = voters["top_1"].iloc[0] == "bad" and good > 0.5
        sentence = (
            f"counts {times:.3g} times as much. Without that, “good” would win with {good:.0%}"
        )
        assert (sentence in why) == is_turned == ("turn" in why)
        turned += is_turned
    assert turned


def test_listed_neighbours_that_lose_the_vote_are_said_to(build):
    model = build()
    texts = model.describe(NEW)
    for_answer = [
        [line[2] for line in listed(text)].count(answer)
        for text, answer in zip(texts, model.predict(NEW), strict=True)
    ]
    is_outvoted = texts.str.contains("the others outvote them")
    assert is_outvoted.any() and is_outvoted.tolist() == [count < 3 for count in for_answer]


def test_a_cost_threshold_that_turns_a_vote_is_named(build):
    model = build("decision.costs={false_negative:9,false_positive:1}")
    answers = model.explain(NEW).dropna(subset="why")
    is_turned = answers["share_1"] < 0.5
    assert is_turned.any()
    assert answers["why"].str.startswith("The answer is “bad”, although").equals(is_turned)
    for why, chance in zip(answers["why"], answers["probability"], strict=True):
        assert (
            f"The chance of “bad” is {chance:.0%}, and the model answers “bad” from 10% up" in why
        )
        assert "because a missed “bad” costs 9 and a false alarm 1." in why


def test_a_tie_is_named_and_labels_keep_their_type(build):
    model = build("model.k=2", table=LOANS.assign(label=(LOANS["label"] == "bad").astype(int)))
    answers = model.explain(NEW).dropna(subset="why")
    assert answers["top_1"].tolist() == model.predict(NEW).tolist() == answers["label"].tolist()
    is_tied = answers["share_1"].round(9) == 0.5
    assert is_tied.any() and answers["why"].str.contains("tie").equals(is_tied)


def test_a_tie_in_scikit_learn_is_told_by_its_own_rule(build):
    answers = build("model=sklearn_knn", "model.k=2").explain(NEW).dropna(subset="why")
    tied = answers[answers["share_1"] == 0.5]
    assert set(tied["top_1"]) == {"bad"} and "good" in set(tied["label"])
    assert tied["why"].str.contains("The tie goes to the class whose name sorts first").all()


def test_a_number_is_rounded_and_is_the_average_of_its_voters(build):
    model = build("task=regression", table=LOANS.assign(label=LOANS["debt"] * 1.1))
    voters, text = model.explain(NEW[:1]), prose(model.describe(NEW[:1]).iloc[0])
    mean, low, high = voters["label"].mean(), voters["low"].iloc[0], voters["high"].iloc[0]
    assert text.startswith(f"The predicted label is {mean:,.0f}, the average of its 21 neighbours")
    assert f"between {low:,.0f} and {high:,.0f}" in text and f"{mean:,.0f} (predicted)" in text


def test_a_model_without_ids_still_explains(build, tmp_path):
    with_ids = build().explain(NEW)
    remove_ids(shutil.copytree(tmp_path / "model", tmp_path / "shared"))
    without = load_model(tmp_path / "shared").explain(NEW)
    pd.testing.assert_frame_equal(without, with_ids.drop(columns="training_loan"))


def test_users_text_is_escaped_and_fits_the_width(build, shared_workspace, tmp_path):
    odd = "=1+1\x1b[2J" + "很长" * 12
    rows = LOANS.assign(loan="@" + LOANS["loan"], contract=LOANS["contract"] + odd)
    text = build(table=rows).describe(rows[:1]).iloc[0]
    assert r"=1+1\x1b[2J" in text and "\x1b" not in text and "…" in text
    assert max(map(cell_len, text.splitlines())) <= 100
    rows[:1].to_csv(tmp_path / "new.csv", index=False)
    files = tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "out.csv"
    shared_workspace.knnlab("predict", *files, "--explain")
    assert pd.read_csv(tmp_path / "out.csv")["training_loan"].str.startswith("'@L").all()


def test_an_unfamiliar_row_is_told_its_cause(build):
    rows = NEW[:2].assign(debt=[60_000, -900_000])
    model = build("task=regression", table=LOANS.assign(label=LOANS["debt"] * 1.1))
    usual, odd = map(prose, model.describe(rows))
    assert "unfamiliar" not in usual and "9 times in 10" in usual
    assert "9 times in 10" not in odd and "row loan label vote debt" in odd
    assert "the row is unfamiliar to the model. 'debt' is -900,000" in odd


def test_texts_are_shortened_and_a_vector_is_one_column(make_trial, shared_workspace, tmp_path):
    topics = np.arange(80) % 4
    words = np.array(["refund", "parcel", "password", "invoice"])[topics]
    rows = pd.DataFrame({"label": np.array([*"abcd"])[topics]})
    rows["note"] = [
        f"=A1 <b>{w}</b>\x1b[2J  no {n}" + " please" * (20 + n) for n, w in enumerate(words)
    ]
    noise = np.random.default_rng(0).normal(0, 0.1, (80, 4))
    rows["embedding"] = [str(line) for line in (np.eye(4)[topics] + noise).tolist()]
    kinds = "data.columns={note:text,embedding:vector}", "data.group=null", "data.time=null"
    make_trial(*kinds, "model.k=12", table=rows).save_final_model(tmp_path / "model")
    rows[:1].to_csv(tmp_path / "new.csv", index=False)
    command = "predict", tmp_path / "model", tmp_path / "new.csv", "--explain"
    text = load_model(tmp_path / "model").describe(rows[:1]).iloc[0]
    assert re.search("- note has “.*refund.*” for 100% of the vote, and 25% of all rows", text)
    assert "- embedding is similar for" in text and text.count("(4 numbers)") == 6
    assert len(re.findall(r"note: =A1 <b>refund</b>\\x1b\[2J no \d+ please.*…\n", text)) == 6
    assert max(map(cell_len, text.splitlines())) <= 100
    shared_workspace.knnlab(*command, "-o", tmp_path / "out.csv")
    voters = pd.read_csv(tmp_path / "out.csv")
    assert voters["note"].tolist() == ("'" + rows["note"][voters["training_row"]]).tolist()
    assert set(voters["embedding"]) == {"(4 numbers)"}


@pytest.mark.slow
def test_a_served_model_and_the_report_give_the_same_description(workspace, tmp_path, monkeypatch):
    import mlflow.pyfunc
    from mlflow.exceptions import MlflowException

    LOANS.assign(loan="<i>" + LOANS["loan"]).to_csv(workspace.root / "t.csv", index=False)
    data = {"path": "t.csv", "target": "label", "columns": KINDS, "group": None}
    costs = {"costs": {"false_negative": 9, "false_positive": 1}}
    workspace.set_params(main={"data": data, "model": {"k": 21}, "decision": costs})
    workspace.job("experiment=main")
    workspace.knnlab("promote", workspace.runs(kind="run")[0].info.run_id)
    (file,) = workspace.root.rglob("MLmodel")
    served, rows = mlflow.pyfunc.load_model(str(file.parent)), NEW.drop(columns="loan")
    with pytest.raises(MlflowException, match="KNNLAB_EXPLAIN=1"):
        served.predict(rows, params={"explain": True})
    monkeypatch.setenv("KNNLAB_EXPLAIN", "1")
    assert "explanation" not in served.predict(rows)
    texts = served.predict(rows, params={"explain": True})["explanation"]
    assert texts.equals(load_model(file.parent).describe(rows)) and "<i>L" in texts.iloc[0]

    workspace.knnlab("compare", "--rows", "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;L" in page and "<i>L" not in page
    assert "the model answers “bad” from 10% up" in page and "The other 16 neighbours" in page
