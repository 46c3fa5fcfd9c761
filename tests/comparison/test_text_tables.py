import json

import pytest

from knnlab.comparison.tables import print_boards


@pytest.fixture
def printed(capsys, monkeypatch):
    def show(compared, most=None, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_boards(compared, "accuracy", most)
        return capsys.readouterr().out

    return show


def test_many_long_parameters_wrap_within_eighty_columns(logged, sort, printed):
    runs = [
        logged(k=k, params={"model.weights": weights, "features.columns": f'["{weights * 9}"]'})
        for k, weights in enumerate(["epanechnikov", "uniform"], 1)
    ]
    text = printed(sort(*runs))
    assert all(len(line) <= 80 and line == line.rstrip() for line in text.splitlines())
    assert "uniform" * 9 in "".join(text.split())
    assert "0.9000  0.8000  0.750-0.850" in text


def test_a_narrow_terminal_cuts_no_score(logged, sort, printed):
    assert "0.9000  0.8000  0.750-0.850" in printed(sort(logged(), logged(k=4)), columns=30)


def test_names_are_neither_markup_nor_escape_codes(logged, sort, printed):
    tags = {"data.file": "[/b]:smile:\x1b[2J.csv", "mlflow.note.content": r"\[red\]a\_b"}
    text = printed(sort(logged(tags=tags), logged(0.5, params={"scaler": "[bold]x[/]"})))
    assert r"[/b]:smile:\x1b[2J.csv, 1,000 rows" in text
    assert "[bold]x[/]" in text
    assert "Note on #1: [red]a_b" in text
    assert "\x1b" not in text


def test_lines_left_out_are_counted(logged, sort, printed):
    runs = [logged(k=k, split=split) for k in range(1, 6) for split in ("head", "random")]
    text = printed(sort(*runs), most=2)
    assert text.count("And 3 more") == text.count("table.csv, 1,000 rows") == 3


def test_tables_that_would_share_a_title_are_told_apart(logged, sort, printed):
    label = {"data.target": "y"}
    edited = logged(params=label, tags={"data.sha256": "b"})
    more_folds = logged(params=label | {"split.folds": "9"}, tags={"split.hash": "other"})
    text = printed(sort(logged(params=label), more_folds, edited))
    assert [line for line in text.splitlines() if line.startswith("table.csv")] == [
        "table.csv, 1,000 rows (sha256 a, label y): split random 25%, 5 folds",
        "table.csv, 1,000 rows (sha256 a, label y): split random 25%, 9 folds",
        "table.csv, 1,000 rows (sha256 b, label y): split random 25%",
    ]


def test_a_models_class_is_printed_only_where_its_name_does_not_say_it(logged, sort, printed):
    classes = {"linear": "a.Ridge", "boosting": "a.Trees", "sklearn": "a.Own"}
    runs = [logged(params={"model": name, "model._target_": c}) for name, c in classes.items()]
    assert "_target_" not in printed(sort(*runs[:2]))
    text = printed(sort(*runs))
    assert [name in text for name in classes.values()] == [False, False, True]


def test_keys_that_an_older_release_lacks_make_no_column(logged, sort, printed):
    newer = logged(k=4, params={"task": "classification", "split.path": "null"})
    assert printed(sort(logged(), newer)).splitlines()[3].split()[-2:] == ["run", "k"]


def test_a_negative_interval_is_not_joined_by_a_dash(logged, sort, printed):
    assert "-0.550 to -0.450" in printed(sort(logged(test=-0.5)))


def test_of_many_columns_only_the_changed_one_is_printed(logged, sort, printed):
    kinds = {f"column{n}": "number" for n in range(30)}
    changed = kinds | {"column7": "identifier"}
    for key, values in {
        "data.columns": (kinds, changed),
        "features.columns": (list(kinds), [name for name in kinds if name != "column7"]),
    }.items():
        text = printed(sort(*(logged(params={key: json.dumps(value)}) for value in values)))
        assert "column7" in text
        assert "column8" not in text
