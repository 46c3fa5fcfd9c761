import numpy as np
import pytest

from knnlab.model.backends.base import load_arrays, save_arrays
from knnlab.neighbors.index import Index


@pytest.fixture(autouse=True)
def small_counts_as_long(monkeypatch):
    monkeypatch.setattr("knnlab.model.leaves._MIN_ROWS", 0)
    monkeypatch.setattr("knnlab.model.leaves._GROUP_LEAVES", 7)
    monkeypatch.setattr("knnlab.model.leaves._GROUP_VALUES", 0)


def saved(values, folder):
    X = np.random.default_rng(0).choice(values, (1001, 3))
    save_arrays(arrays := Index.build(X, 1).to_arrays(), folder)
    return arrays


@pytest.mark.parametrize(
    ("values", "file"),
    [([0.0, -0.0, 0.1, 1e150, 5e-324], "points.parquet"), (np.arange(10**5) / 7, "points.npy")],
)
def test_points_load_to_the_bit_and_only_repetitive_ones_use_parquet(values, file, tmp_path):
    arrays = saved(values, tmp_path)
    assert {path.name for path in tmp_path.glob("arrays/*")} == {file, "rows.npy"}
    points = Index.from_arrays(load_arrays(tmp_path)).to_arrays()["points"]
    assert points.shape == arrays["points"].shape
    assert points.tobytes() == arrays["points"].tobytes()


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b"", lambda b: bytes(99) + b[99:]])
def test_damaged_points_are_refused(damage, tmp_path):
    saved([1.0, 2.0], tmp_path)
    file = tmp_path / "arrays/points.parquet"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=r"points\.parquet is damaged"):
        load_arrays(tmp_path)
