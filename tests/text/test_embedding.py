import numpy as np
import pandas as pd
import pytest

from knnlab import NCAClassifier, NCARegressor
from knnlab.text import embedding
from knnlab.text.copies import copied_texts
from knnlab.text.embedding import TOPICS, TextEmbedding

ALPHABETS = {
    "latin": ("abcdefghijklmnopqrst", " "),
    "devanagari": (["कि", "खो", "गु", "चे", "जा", "टी", "डू", "तै", "नौ", "पं"], " "),
    "chinese": ([chr(code) for code in range(0x4E00, 0x4F00)], ""),
    "thai": ("กขคงจฉชซญดตถทธนบปผฝพ", ""),
}


def vocabulary(size, rng, script="latin"):
    return np.array(["".join(rng.choice(list(ALPHABETS[script][0]), 5)) for _ in range(size)])


def prose(rows, seed=0, script="latin", length=9):
    """Random words. One of each text's words is among the four that mark its class."""
    rng = np.random.default_rng(seed)
    words, labels = vocabulary(400, rng, script), rng.integers(3, size=rows)
    drawn = rng.integers(12, 400, (rows, length))
    drawn[np.arange(rows), rng.integers(length, size=rows)] = 4 * labels + rng.integers(
        4, size=rows
    )
    return pd.Series([ALPHABETS[script][1].join(row) for row in words[drawn]]), labels


@pytest.mark.parametrize("script", ALPHABETS)
def test_the_classifier_reads_any_script(script):
    texts, labels = prose(400, script=script)
    rows = texts.to_frame("note")
    model = NCAClassifier(effort=0.2).fit(rows[:300], labels[:300])
    assert model.score(rows[300:], labels[300:]) > 0.9


def test_the_regressor_survives_a_round_trip_through_arrays():
    texts, labels = prose(400)
    rows = pd.DataFrame({"size": np.arange(400) % 7, "note": texts})
    model = NCARegressor(effort=0.2).fit(rows[:300], 10.0 * labels[:300])
    assert model.score(rows[300:], 10.0 * labels[300:]) > 0.7
    arrays = model.to_arrays()
    np.testing.assert_array_equal(
        NCARegressor.from_arrays(arrays).predict(rows), model.predict(rows)
    )
    del arrays["text1_weights"]
    with pytest.raises(ValueError, match="text1_weights"):
        NCARegressor.from_arrays(arrays)


@pytest.mark.parametrize("copies", [1, 4])
def test_a_training_text_does_not_show_its_own_label(copies):
    texts, _ = prose(600)
    noise = np.random.default_rng(1).integers(2, size=600)
    texts = pd.concat([texts, *[texts.str.upper()] * (copies - 1)])
    labels = np.tile(noise, copies)
    points = TextEmbedding.fit(texts, labels).transform(texts)
    assert abs(np.mean(points[:, TOPICS:].argmax(axis=1) == labels) - 0.5) < 0.07


def test_a_point_depends_on_its_own_text_alone():
    texts, labels = prose(260)
    fitted = TextEmbedding.fit(texts[:200], labels[:200])
    alone = [fitted.transform(texts[row : row + 1]) for row in range(190, 215)]
    np.testing.assert_array_equal(np.vstack(alone), fitted.transform(texts)[190:215])


@pytest.mark.parametrize(
    "cells",
    [[None] * 4, ["", " ", "a", None], ["same"] * 4, ["x" * 100_000, "ab " * 33_333, "!", "\0"]],
    ids=["missing", "empty", "equal", "long"],
)
@pytest.mark.parametrize("labels", [[0, 1, 0, 1], [0, 0, 0, 0], [2.0, 2.0, 2.0, 2.0]])
def test_odd_texts_give_finite_points(cells, labels):
    fitted = TextEmbedding.fit(pd.Series(cells, dtype="str"), np.array(labels))
    assert np.isfinite(fitted.transform(pd.Series([*cells, "new", None], dtype="str"))).all()


def test_more_classes_than_outputs_stay_apart():
    rng = np.random.default_rng(0)
    words, labels = vocabulary(300, rng), np.arange(1800) % 150
    texts = (
        pd.Series(words[labels])
        + " "
        + rng.choice(words[150:], 1800)
        + " "
        + rng.choice(words[150:], 1800)
    )
    points = TextEmbedding.fit(texts[:1500], labels[:1500]).transform(texts)
    nearest = (points[1500:] @ points[:1500].T).argmax(axis=1)
    assert points.shape[1] == TOPICS + embedding.MAX_OUTPUTS
    assert np.mean(labels[nearest] == labels[1500:]) > 0.9


def test_texts_beyond_the_limit_are_placed_as_new_ones(monkeypatch):
    monkeypatch.setattr(embedding, "MAX_CHARACTERS", 20_000)
    texts, labels = prose(800)
    fitted = TextEmbedding.fit(texts, labels)
    assert len(fitted.hashes) < 400
    assert np.mean(fitted.transform(texts)[:, TOPICS:].argmax(axis=1) == labels) > 0.9


def test_names_that_repeat_keep_their_own_effect():
    """Half as many names as rows: too many for a category, yet each one tells its rows' label."""
    rng = np.random.default_rng(0)
    words = vocabulary(60, rng)
    names = rng.permutation([f"{first} {last}" for first in words for last in words])[:1200]
    who = rng.integers(1200, size=2000)
    rows, y = pd.DataFrame({"author": names[who]}), rng.normal(size=1200)[who]
    scores = [
        NCARegressor(effort=0.3).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
        for X in (rows, rows.astype("category"))
    ]
    assert scores[0] > scores[1] - 0.05 > 0.2


@pytest.mark.parametrize("script", ALPHABETS)
def test_edited_copies_are_linked_and_no_other_texts(script):
    texts, _ = prose(300, script=script, length=14)
    edits = [texts[:25].str.upper(), texts[25:50] + " !!", "RT " + texts[50:75]]
    edits.append(texts[75:100].str[:20] + texts[75:100].str[21:])
    first = copied_texts(pd.concat([texts, *edits]))
    assert (first[:300] == np.arange(300)).all()
    assert np.mean(first[300:] == np.arange(100)) >= 0.97


def test_names_short_phrases_and_templates_are_no_copies():
    texts, _ = prose(200)
    assert copied_texts(pd.Series(["Senior Clerk", "Bus Operator"] * 5)) is None
    assert copied_texts(pd.concat([texts, pd.Series(["Love it!"] * 5)])) is None
    stock = pd.Series(["No description is available for this product."] * 50)
    assert copied_texts(pd.concat([texts, stock])) is None


def test_copies_are_found_among_short_titles_and_in_great_numbers():
    texts, titles = prose(30, length=30)[0], prose(100, seed=1, length=2)[0]
    first = copied_texts(pd.concat([*(texts + f" #{n}" for n in range(30)), titles]))
    np.testing.assert_array_equal(first, [*range(30)] * 30 + [*range(900, 1000)])


def test_equal_names_stay_together_but_not_equal_authors():
    names = pd.Series(["Ann Lee", "Bo Chan", "ann lee", None, None])
    assert copied_texts(names.rename("Name")).tolist() == [0, 1, 0, 3, 4]
    assert copied_texts(names.rename("author")) is None


def test_a_text_that_tells_nothing_does_not_disturb_the_other_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3))).add_prefix("x").assign(title=prose(400)[0])
    y = X["x0"] * X["x1"] + X["x2"]
    assert not TextEmbedding.fit(X["title"], y.to_numpy()).tells_label
    scores = [
        NCARegressor(effort=0.5).fit(Z[:300], y[:300]).score(Z[300:], y[300:])
        for Z in (X, X.drop(columns="title"))
    ]
    assert scores[0] > scores[1] - 0.03
