import numpy as np
import pandas as pd
import pytest

from knnlab.model.trained_rows import row_hashes, were_trained_on


def table(seed, rows, levels=None):
    """Measurements or, with `levels`, three columns so coarse that rows repeat by chance."""
    random = np.random.default_rng(seed)
    cells = random.integers(0, levels, (rows, 3)) if levels else random.normal(size=(rows, 3))
    return pd.DataFrame(cells.astype(float), columns=list("abc"))


def found(old, *parts):
    rows = pd.concat(parts, ignore_index=True)
    return were_trained_on(old, row_hashes(rows, old.columns))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("levels", [None, 2, 6])
def test_training_rows_are_found_and_new_ones_are_not(seed, levels):
    old, new = table(seed, 300, levels), table(seed + 99, 200, levels)
    assert not found(old, new).any()
    assert found(old, old, new).tolist() == [True] * 300 + [False] * 200
    assert found(old, old.sample(frac=1, random_state=seed)).all()


def test_a_row_is_found_anywhere_however_it_was_rounded():
    old = table(0, 300).mask(table(1, 300) > 1.5)
    saved = old.sample(3, random_state=0).map(lambda number: float(f"{number:.15g}"))
    assert np.flatnonzero(found(old, table(2, 50), saved, saved)).tolist() == [*range(50, 56)]


@pytest.mark.parametrize("command", ["predict", "check"])
def test_only_new_rows_are_scored(shared_workspace, make_trial, tmp_path, command):
    rows = table(0, 300).assign(
        town=["Ulm", "Bonn", None] * 100,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300) * 7 % 50, "D"),
        label=np.random.default_rng(1).integers(0, 2, 300),
    )
    make_trial("model.k=1", table=rows[:200]).save_final_model(tmp_path / "model")

    def remarks(given):
        given.to_parquet(tmp_path / "new.parquet")
        arguments = (command, tmp_path / "model", tmp_path / "new.parquet")
        return shared_workspace.knnlab(*arguments, ok=None).splitlines()

    (score,) = [line for line in remarks(rows[200:]) if line.startswith("Score on 100 labelled")]
    mixed = remarks(rows.sample(frac=1, random_state=0))
    assert score in mixed
    assert "Left out of the score: 200 labelled rows that the model was trained on." in mixed
    old = "\n".join(remarks(rows[:200]))
    assert "No score: left out 200 labelled rows" in old and "Score on" not in old
