"""Text and vector columns, through the whole product."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

from knnlab import NCAClassifier, load_model, open_project
from knnlab.data.format import FileFormat
from knnlab.data.table import read_table
from knnlab.data.vectors import as_matrix
from knnlab.errors import UserError
from knnlab.report.describe import giveaway_notes

TICKETS = "data/samples/tickets-simulated.csv"
QUICK = ("experiment=tickets", "split.folds=2")


def random_texts(rows, rng, words=10):
    known = ["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(500)]
    return pd.Series([" ".join(row) for row in rng.choice(known, (rows, words))])


@pytest.mark.parametrize("model", ["nca", "knn", "linear", "boosting", "svm"])
def test_every_model_learns_from_the_text_and_is_saved_whole(make_trial, tmp_path, model):
    fast = {"nca": ["model.effort=0.2"], "boosting": ["model.params.max_iter=10"]}
    trial = make_trial(*QUICK, f"model={model}", *fast.get(model, ()))
    result = trial.result(tmp_path / "result")
    assert result.metrics["accuracy"] > 0.7  # The other columns are noise, and chance is 0.25.
    trial.save_final_model(tmp_path / "model")
    rows = pd.DataFrame({"message": ["The courier lost my parcel", "Charged twice!", None]})
    answers = load_model(tmp_path / "model").predict(
        rows.assign(channel="chat", months_as_customer=9)
    )
    assert answers[:2].tolist() == ["delivery", "billing"]


@pytest.mark.parametrize(
    "first", [TfidfVectorizer(), make_column_transformer((TfidfVectorizer(), "message"))]
)
def test_a_pipeline_gets_the_raw_text(workspace, first):
    pipeline = make_pipeline(first, LogisticRegression())
    assert open_project(workspace.root).run(*QUICK, model=pipeline).metrics["accuracy"] > 0.8


def test_near_copies_do_not_flatter_the_score(run_trial):
    rng = np.random.default_rng(0)
    texts, labels = random_texts(200, rng), rng.choice(["a", "b"], 200)
    edited = pd.concat([texts, texts + " thanks", "Re: " + texts.str.title()])
    table = pd.DataFrame({"note": edited, "label": np.tile(labels, 3)}).sample(
        frac=1, random_state=0
    )
    metrics = run_trial("model.k=1", table=table).metrics
    assert abs(metrics["val_accuracy"] - 0.5) < 0.12
    assert metrics["accuracy"] < 0.7


def test_the_audit_sees_subjects_through_their_texts(make_trial):
    rng = np.random.default_rng(0)
    who = rng.integers(40, size=400)
    texts = random_texts(400, rng, 8) + " " + random_texts(40, rng, 3).to_numpy()[who]
    table = pd.DataFrame({"user_id": who, "note": texts, "label": rng.choice(["a", "b"], 40)[who]})
    assert make_trial(table=table).data.source.layout.group == "user_id"


def test_a_word_that_gives_the_label_away_is_named(make_trial, tmp_path):
    rng = np.random.default_rng(0)
    texts, is_spam = random_texts(300, rng), rng.random(300) < 0.4
    table = pd.DataFrame(
        {"note": texts + np.where(is_spam, " Flagged today", ""), "label": is_spam}
    )
    trial = make_trial("split.folds=2", table=table)
    assert "the word 'flagged' in 'note'" in giveaway_notes(trial.split.giveaways)[0]
    metrics = trial.result(tmp_path).metrics
    assert metrics["val_accuracy"] > 0.95 > 0.65 > metrics["val_accuracy_without_giveaways"]
    assert not make_trial(*QUICK).split.giveaways


def test_check_names_an_emptied_text_and_another_language(workspace):
    rows = pd.read_csv(workspace.root / TICKETS)
    rows[:400].to_csv(workspace.root / "old.csv", index=False)
    workspace.set_params(tickets={"data": {"path": "old.csv"}, "model": {"name": "knn"}})
    new = rows[400:].drop(columns="team")
    german = "Meine Bestellung Nummer " + new.index.astype(str) + " ist leider nie angekommen"
    cases = [(new["message"], None), (None, "is empty"), (german, "language"), ("[gone]", "length")]
    for message, finding in cases:
        new.assign(message=message).to_csv(workspace.root / "new.csv", index=False)
        assert (finding or "") in workspace.knnlab("check", "tickets", "new.csv", ok=not finding)


def test_leave_one_out_is_refused(shared_workspace):
    output = shared_workspace.knnlab(
        "tune", "experiment=tickets", "model=knn", "--leave-one-out", ok=False
    )
    assert "'message' is encoded with the help of the labels" in output


@pytest.fixture
def vectors():
    """Directions tell the class. Lengths, and the scale of single columns, do not."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=240)
    points = rng.normal(size=(3, 12))[labels] + rng.normal(0, 0.4, (240, 12))
    points = (points * rng.uniform(0.1, 10, (240, 1)) * np.geomspace(1, 0.05, 12)).astype("f4")
    return pd.DataFrame({"embedding": list(points), "label": np.array(list("abc"))[labels]})


def test_every_format_gives_the_same_vectors(vectors, tmp_path):
    lists = vectors.assign(embedding=[None, *(row.tolist() for row in vectors["embedding"][1:])])
    lists.to_parquet(tmp_path / "t.parquet")
    lists.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.json").write_text(json.dumps(lists.to_dict("records")))
    expected = np.vstack([np.full(12, np.nan), *vectors["embedding"][1:]])
    for file in tmp_path.glob("t.*"):
        frame = read_table(file, {"embedding": "vector"}, FileFormat())
        np.testing.assert_array_equal(as_matrix(frame["embedding"], 12), expected)


def test_plain_knn_compares_vectors_by_cosine(make_trial, vectors, tmp_path):
    vectors[:200].to_parquet(file := tmp_path / "t.parquet")
    trial = make_trial(
        "experiment=iris", f"data.path={file}", "data.target=label", "scaler=standard"
    )
    trial.save_final_model(tmp_path / "model")
    model, points = load_model(tmp_path / "model"), np.vstack(vectors["embedding"])
    nearest = NearestNeighbors(metric="cosine").fit(points[:200]).kneighbors(points[200:])[1]
    np.testing.assert_array_equal(model.explain(vectors[200:])["training_row"], nearest.ravel())
    as_lists = vectors.assign(embedding=vectors["embedding"].map(list))
    pd.testing.assert_frame_equal(model.predict_top(as_lists), model.predict_top(vectors))
    with pytest.raises(UserError, match="3 numbers in data row 2, and of 12"):
        model.predict(pd.DataFrame({"embedding": [points[0], [1, 2, 3]]}))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1, 2]", "2 numbers in data row 8"),
        ("[1, NaN, 2]", "line 9.*finite"),
        ("[1 ... 2]", "line 9"),
    ],
)
def test_a_bad_list_is_refused_with_its_row(run_trial, vectors, cell, message):
    cells = [str(row.tolist()) for row in vectors["embedding"]]
    with pytest.raises(UserError, match=message):
        run_trial(table=vectors.assign(embedding=[*cells[:7], cell, *cells[8:]]))


@pytest.mark.parametrize("model", ["nca", "linear", "boosting"])
def test_other_models_take_vectors_with_gaps(run_trial, vectors, model):
    cells = [row.tolist() if place % 30 else None for place, row in enumerate(vectors["embedding"])]
    result = run_trial(f"model={model}", "split.folds=2", table=vectors.assign(embedding=cells))
    assert result.metrics["accuracy"] > 0.8


def test_the_estimator_takes_lists(vectors):
    X, y = vectors[["embedding"]], vectors["label"]
    model = NCAClassifier(effort=0.2).fit(X[:180], y[:180])
    assert model.score(X[180:], y[180:]) > 0.85
    with pytest.raises(ValueError, match="lists of finite numbers"):
        model.predict(X.astype("str"))
    np.testing.assert_array_equal(
        NCAClassifier.from_arrays(model.to_arrays()).predict(X), model.predict(X)
    )


@pytest.mark.parametrize("separator", ",;\t")
def test_paragraphs_do_not_hide_the_separator(tmp_path, separator):
    texts = random_texts(60, np.random.default_rng(0), 90)
    table = pd.DataFrame({"review text": texts + "\n\n" + texts + ", so; yes", "label": "a"})
    table.to_csv(file := tmp_path / "t.csv", sep=separator, index=False)
    read = read_table(file, {"review text": "text"}, FileFormat(), target="label")
    assert read["review text"].tolist() == table["review text"].tolist()


def test_nca_refuses_a_missing_vector_if_asked(run_trial, vectors):
    cells = [None if place == 7 else row.tolist() for place, row in enumerate(vectors["embedding"])]
    settings = ("model=nca", "model.effort=0.05", "features.missing_numbers=refuse")
    with pytest.raises(UserError, match="'embedding' has a missing value in data row 8"):
        run_trial(*settings, table=vectors.assign(embedding=cells))
