import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from knnlab.data.simulate.dating import CHUNK_ROWS, write_dating

SAMPLE = Path(__file__).parents[3] / "data/samples/dating-simulated.txt"
LINE = re.compile(r"\d+\t\d+\.\d{6}\t\d\.\d{6}\t(didntLike|smallDoses|largeDoses)")


def read(path):
    return pd.read_csv(path, sep="\t", names=["miles", "gaming", "ice_cream", "label"])


def test_the_shipped_sample_is_seed_zero_and_other_seeds_differ(tmp_path):
    write_dating(tmp_path / "zero.txt", 1000)
    write_dating(tmp_path / "one.txt", 1000, seed=1)
    assert (tmp_path / "zero.txt").read_bytes() == SAMPLE.read_bytes()
    assert (tmp_path / "one.txt").read_bytes() != SAMPLE.read_bytes()


@pytest.mark.parametrize("rows", [1, CHUNK_ROWS + 1])
def test_writes_as_many_lines_as_asked_in_the_real_format(tmp_path, rows):
    path = tmp_path / "dating.txt"
    write_dating(path, rows)
    lines = path.read_text().splitlines()
    assert len(lines) == rows
    assert all(LINE.fullmatch(line) for line in lines)


def test_classes_lie_where_the_real_ones_do(tmp_path, reference_data):
    write_dating(tmp_path / "dating.txt", 20_000)
    real, simulated = (
        read(path).groupby("label").agg(["mean", "std"])
        for path in [reference_data / "datingTestSet.txt", tmp_path / "dating.txt"]
    )
    pd.testing.assert_frame_equal(simulated, real, rtol=0.08)


def test_the_sample_is_about_as_hard_as_the_real_file(reference_data):
    model = make_pipeline(MinMaxScaler(), KNeighborsClassifier(4))
    real, simulated = (
        cross_val_score(model, table.drop(columns="label"), table["label"]).mean()
        for table in [read(reference_data / "datingTestSet.txt"), read(SAMPLE)]
    )
    assert simulated == pytest.approx(real, abs=0.025)
