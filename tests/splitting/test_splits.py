import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnlab.errors import UserError
from knnlab.splitting.groups import find_groups
from knnlab.splitting.splits import draw


def events(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": random.random(rows),
            "b": random.random(rows),
            "t": random.integers(0, rows // 4, rows),
            "who": random.integers(0, rows // 3, rows),
            "label": random.choice(["x", "y", "z"], rows, p=[0.7, 0.2, 0.1]),
        }
    )


COLUMNS = "data.columns={a:number,b:number,t:number,who:identifier}"
NO_GROUP = "data.group=null"


@given(rows=st.integers(1, 500), percent=st.integers(1, 99), seed=st.integers(0, 2**32 - 1))
def test_a_draw_has_its_size_and_ignores_later_items(rows, percent, seed):
    longer = draw(np.arange(rows + 50), np.zeros(rows + 50, int), percent / 100, seed)
    picked = draw(np.arange(rows), np.zeros(rows, int), percent / 100, seed)
    assert picked.tolist() == longer[:rows].tolist()
    assert abs(picked.sum() - rows * percent / 100) <= 1


def test_every_row_has_the_same_chance():
    lots = [draw(np.arange(40), np.zeros(40, int), 0.25, seed) for seed in range(2000)]
    assert np.abs(np.mean(lots, axis=0) - 0.25).max() < 0.04


@pytest.mark.parametrize(
    "overrides",
    [["split=random", NO_GROUP], ["split=stratified", NO_GROUP], ["split=group", "data.group=who"]],
)
def test_appended_rows_leave_earlier_rows_on_their_side(make_trial, overrides):
    first, later = events(400), events(200, seed=1).replace({"label": {"z": "a new class"}})
    before = make_trial(COLUMNS, *overrides, table=first).split
    grown = pd.concat([first, later, first.head(20)])
    after = make_trial(COLUMNS, *overrides, table=grown).split
    assert after.test[after.test < 400].tolist() == before.test.tolist()
    other = make_trial(COLUMNS, *overrides, "split.seed=1", table=first).split
    assert other.hash != before.hash


def test_a_stratified_split_and_its_folds_keep_each_classs_share(make_trial):
    table = events(400)
    split = make_trial(COLUMNS, NO_GROUP, table=table).split
    tested = table["label"].iloc[split.test].value_counts()
    assert (tested - table["label"].value_counts() / 4).abs().max() <= 1
    per_fold = pd.crosstab(split.fold, table["label"].iloc[split.train].to_numpy())
    assert (per_fold.max() - per_fold.min()).max() <= 1


def test_a_time_split_is_a_stable_sort_and_validates_forward(make_trial):
    table = events(403)
    overrides = ["split=time", "split.test_size=0.2", "split.folds=3", "data.time=t", NO_GROUP]
    split = make_trial(COLUMNS, *overrides, table=table).split
    assert split.test.tolist() == sorted(table["t"].argsort(kind="stable")[-81:])
    folds = list(split.folds(None))
    assert len(folds) == 3
    for fit, queries in folds:
        assert table["t"].iloc[fit].max() <= table["t"].iloc[queries].min()
        assert set(fit) | set(queries) <= set(split.train)


@pytest.mark.parametrize("name", ["head", "random", "stratified", "group", "time"])
def test_no_subject_is_on_both_sides_of_a_split_or_a_fold(make_trial, name):
    table = events(600)
    trial = make_trial(COLUMNS, f"split={name}", "data.group=who", "data.time=t", table=table)
    split = trial.split
    for fit, queries in [(split.train, split.test), *split.folds(trial.data.groups)]:
        assert len(fit)
        assert not set(table["who"].iloc[fit]) & set(table["who"].iloc[queries])


def test_equal_values_in_a_few_discrete_columns_are_not_repeats():
    random = np.random.default_rng(0)
    assert find_groups(pd.DataFrame(random.integers(0, 4, (500, 3))), None) is None
    answers = pd.DataFrame(random.integers(0, 4, (100, 12)))
    groups = find_groups(pd.concat([answers, answers]), None)
    assert groups.tolist() == [*range(100), *range(100)]


def test_a_record_filed_under_two_subjects_joins_them():
    records = pd.DataFrame(np.random.default_rng(0).random((30, 3)))
    records.iloc[29] = records.iloc[0]
    subjects = pd.Series([*np.repeat(list("abcdefghijklmn"), 2), None, "b"])
    groups = find_groups(records, pd.factorize(subjects)[0])
    assert groups[[0, 1, 2, 3, 29]].tolist() == [0] * 5
    assert groups[[4, 5, 28]].tolist() == [4, 4, 28]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["experiment=iris", "split=head"], "sorted by label.*split=stratified"),
        (["split=time"], "Set data.time"),
        (["split=group"], "Set data.group"),
        (["experiment=heights", "split=head", "split.test_size=0.99"], "Change split.test_size"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(make_trial, overrides, message):
    with pytest.raises(UserError, match=message):
        _ = make_trial(*overrides).split


@pytest.mark.parametrize(
    "names", [{"x": "low", "y": "mid", "z": "high"}, {"x": 0.5, "y": -3, "z": 7}]
)
def test_a_column_that_only_renames_the_label_is_refused(make_trial, names):
    table = events(200)[["a", "label"]]
    table["grade"] = table["label"].map(names).mask(table["a"] < 0.1)
    with pytest.raises(UserError, match="'grade' only renames the label"):
        _ = make_trial(table=table).split


@pytest.mark.parametrize("copies", [2, 3])
def test_copies_of_coarse_records_are_repeats_and_correlated_answers_are_not(copies):
    random = np.random.default_rng(0)
    answers = pd.DataFrame(random.integers(1, 6, (4000, 6)))
    groups = find_groups(pd.concat([answers] * copies), None)
    assert groups[-4000:].tolist() == groups[:4000].tolist()
    mood = random.normal(size=(4000 * copies, 1)) + random.normal(size=(4000 * copies, 6))
    assert find_groups(pd.DataFrame(mood.round().clip(-2, 2)), None) is None
    design = pd.DataFrame(np.indices((6, 6, 6)).reshape(3, -1).T)
    assert find_groups(pd.concat([design] * copies), None) is None


@pytest.mark.parametrize(("others", "columns"), [("infer", ["a", "b", "t"]), ("ignore", ["b"])])
def test_listing_columns_keeps_the_group_and_by_default_the_rest(make_trial, others, columns):
    table = events(200).rename(columns={"who": "patient_id"})
    shared = ["a", "b", "t", "label"]
    table[shared] = table.groupby("patient_id")[shared].transform("first")
    table[["a", "b"]] += np.random.default_rng(0).normal(0, 1e-4, (200, 2))
    listed = "data.columns={b:number,Patient_ID:identifier}"
    layout = make_trial(listed, f"data.other_columns={others}", table=table).data.source.layout
    assert (list(layout.columns), layout.group) == (columns, "Patient_ID")


def test_a_renamed_label_marked_as_identifier_does_not_group_the_rows(make_trial):
    table = events(240)[["a"]].assign(label=np.arange(240) % 12, grade=np.arange(240) % 12 + 50)
    layout = make_trial("data.columns={grade:identifier}", table=table).data.source.layout
    assert (layout.columns, layout.group) == ({"a": "number"}, None)


def test_common_answers_do_not_chain_subjects_into_one_group():
    records = pd.DataFrame(np.random.default_rng(0).random((100, 4)))
    records.iloc[:60] = records.iloc[np.arange(60) % 6].to_numpy()
    assert np.bincount(find_groups(records, pd.Series((np.arange(100) + 1) // 2))).max() == 2


@pytest.mark.parametrize("seed", range(4))
def test_one_large_group_does_not_swell_the_test_set(make_trial, seed):
    table = events(200).assign(who=np.maximum(np.arange(200), 69))
    split = make_trial(COLUMNS, "split=group", "data.group=who", f"split.seed={seed}", table=table)
    assert len(split.split.test) == pytest.approx(50, rel=0.25)


def test_forward_validation_reaches_back_for_a_second_class(make_trial):
    table = events(100).assign(label=np.arange(100) // 4 % 2)
    table.loc[60:82, "label"] = 0
    split = make_trial(COLUMNS, "split=tail", NO_GROUP, table=table).split
    assert split.test.tolist() == list(range(80, 100))
    assert table["label"][split.train[split.validates]].sum() >= 3
    table.loc[4:82, "label"], table.loc[:3, "label"] = 0, 1
    with pytest.raises(UserError, match="cannot tell models apart"):
        _ = make_trial(COLUMNS, "split=tail", NO_GROUP, table=table).split


def test_an_undated_row_is_placed_by_a_sorted_file_and_otherwise_left_out(make_trial):
    table = events(200).assign(t=np.where(np.arange(200) == 190, np.nan, np.arange(200)))
    overrides = (COLUMNS, "split=time", "data.time=t", NO_GROUP)
    assert 190 in make_trial(*overrides, table=table).split.test
    split = make_trial(*overrides, table=table.iloc[np.r_[100:200, :100]]).split
    assert {*split.train, *split.test} == set(range(200)) - {90}


def test_a_sparse_column_whose_few_values_go_with_classes_is_kept(make_trial):
    table = events(200)[["a", "label"]]
    table["grade"] = table["label"].str.upper().where(table["a"] < 0.15)
    assert make_trial(table=table).split.giveaways == ()
