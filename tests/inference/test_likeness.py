"""What voters share with a row, and how alike they are, for each kind of column."""

import re

import numpy as np
import pandas as pd
import pytest

from knnlab.data.vectors import as_vectors
from knnlab.inference.likeness import column_of


def compare(kind, table, own, voters, votes=None):
    votes = np.full(len(voters), 1 / len(voters)) if votes is None else np.asarray(votes)
    table = pd.Series(table)
    own, voters = (pd.Series(cells, dtype=table.dtype) for cells in ([own], voters))
    return column_of(kind, table).compare(own, voters, votes[None])


def test_a_category_is_weighed_by_the_votes():
    table = ["monthly"] * 55 + ["yearly"] * 45
    compared = compare("category", table, "monthly", ["monthly", "yearly"], [0.96, 0.04])
    assert compared.traits(0) == ["is “monthly” for 96% of the vote, and 55% of all rows"]
    assert compared.distances.tolist() == [[0, 1]]


@pytest.mark.parametrize("own", ["monthly", "yearly", "unseen"])
def test_voters_that_are_like_the_table_or_unlike_the_row_share_nothing(own):
    table = ["monthly", "yearly", "weekly", "weekly"]
    assert not compare("category", table, own, ["monthly", "weekly", "weekly", "weekly"]).strength


@pytest.mark.parametrize("kind", ["number", "category"])
def test_being_missing_is_a_trait(kind):
    table = [None, *([1.0, 2.0, 3.0] if kind == "number" else "abc")]
    compared = compare(kind, table, None, [None, None])
    assert compared.traits(0) == ["is missing for 100% of the vote, and 25% of all rows"]
    assert not compared.distances.any()


@pytest.mark.parametrize("seed", range(30))
def test_a_range_holds_the_row_and_its_shares_are_true(seed):
    rng = np.random.default_rng(seed)
    table = (rng.lognormal(size=400) * 10.0 ** rng.integers(-3, 6)).round(rng.integers(3, 6))
    table = [table, rng.poisson(3, 400) / 4, np.maximum(table - np.median(table), 0)][seed % 3]
    table[rng.random(400) < 0.1] = np.nan
    own = rng.choice(table[~np.isnan(table)])
    voters, votes = table[np.argsort(np.abs(table - own))[:30]], rng.dirichlet(np.ones(30))
    (trait,) = compare("number", table, own, voters, votes).traits(0)
    words, of_vote, of_table = re.match(
        r"is (.*) for >?(.*)% of the vote, and (.*)%", trait
    ).groups()
    ends = [float(number) for number in re.findall(r"[\d.]+", words.replace(",", ""))]
    low = -np.inf if "at most" in words else ends[0]
    high = np.inf if "at least" in words else ends[-1]
    assert low <= own <= high
    assert float(of_vote) == pytest.approx(
        100 * votes @ ((low <= voters) & (voters <= high)), abs=1
    )
    assert float(of_table) == pytest.approx(
        100 * np.mean((low <= table) & (table <= high)), abs=0.51
    )


@pytest.mark.parametrize("table", [[np.nan] * 4, [7.0] * 4])
def test_an_empty_or_constant_column_is_never_shared(table):
    compared = compare("number", table, table[0], table)
    assert not compared.strength and not compared.distances.any()


HOURS = pd.date_range("2021-01-04", periods=24 * 728, freq="h")


@pytest.mark.parametrize(
    ("chosen", "trait"),
    [
        (HOURS.hour.isin([7, 8]), "is between 07:00 and 08:59 for 100% of the vote, and 8.3%"),
        (HOURS.day_of_week == 6, "is “Sunday” for 100% of the vote, and 14%"),
        (HOURS.month == 7, "is “July” for 100% of the vote, and 8.5%"),
        (HOURS < "2021-05-01", " or earlier for "),
    ],
)
def test_a_time_is_shared_by_its_date_hour_weekday_or_month(chosen, trait):
    assert trait in compare("time", HOURS, HOURS[chosen][0], HOURS[chosen]).traits(0)[0]


@pytest.mark.parametrize(
    ("own", "voters", "other", "word"),
    [
        ("My REFUND, please", ["my refund?", "Refund my fee"], "my card", "refund"),
        ("मेरा पैसा वापस", ["मेरा खाता वापस", "वापस दो मेरा"], "मेरा कार्ड", "वापस"),
        ("ìròyìn bọ́ọ̀lù", ["ìròyìn bọ́ọ̀lù ni", "bọ́ọ̀lù ìròyìn"], "ìròyìn ọjà", "bọ́ọ̀lù"),
        ("我的信用卡丢了", ["信用卡被偷了", "补办信用卡"], "我的订单到了", "信用卡"),
        ("ขอคืนเงินครับ", ["อยากคืนเงิน", "คืนเงินด่วน"], "ขอบคุณครับ", "คืนเงิน"),
    ],
)
def test_texts_share_words_in_any_script(own, voters, other, word):
    table = [*voters, *[other] * 17, None]
    assert compare("text", table, own, voters * 10).traits(0) == [
        f"has “{word}” for 100% of the vote, and 10% of all rows"
    ]
    same, similar, unlike, empty = compare("text", table, own, [own, voters[0], other, None])[0][0]
    assert same == pytest.approx(0) and similar < unlike < empty == 1


def test_words_that_come_together_are_one_phrase():
    table = ["Mixed Breed"] * 3 + ["Rare Breed"] + ["Poodle"] * 6
    traits = compare("text", table, "A mixed breed", ["Mixed Breed"] * 20).traits(0)
    assert traits == ["has “mixed breed” for 100% of the vote, and 30% of all rows"]


@pytest.mark.parametrize("own", [None, "", "?!", "x" * 100_000], ids=range(4))
def test_a_text_without_known_words_shares_nothing(own):
    compared = compare("text", ["a b", None, "c"], own, ["a b", None])
    assert not compared.strength and np.isfinite(compared.distances).all()


def test_vectors_are_alike_by_their_direction_and_not_their_length():
    angles = np.linspace(0, np.pi, 200)
    table = pd.Series(as_vectors(np.column_stack([np.cos(angles), np.sin(angles)])))
    own = pd.Series(as_vectors(np.array([[50.0, 0]])))
    voters = table.reindex([0, 5, 9, 199, -1])
    compared = column_of("vector", table).compare(own, voters, np.array([[0.3, 0.3, 0.3, 0.1, 0]]))
    assert compared.distances[0] == pytest.approx([0.005, 0.03, 0.05, 1, 0.5])
    assert compared.traits(0) == ["is similar for 90% of the vote, and 5% of all rows"]
