from pathlib import Path

import numpy as np
import pytest

from knnlab.model.arrays import load_arrays, save_arrays
from knnlab.neighbors.index import Index

FORMAT_3_POINTS = Path(__file__).parents[1] / "compatibility/format-3-points.parquet"


@pytest.mark.parametrize(
    ("values", "file"),
    [([0.0, -0.0, 0.1, 1e150, 5e-324], "points.parquet"), (np.arange(10**5) / 7, "points.npy")],
)
def test_points_load_to_the_bit_and_only_repetitive_ones_use_parquet(
    values, file, tmp_path, monkeypatch
):
    monkeypatch.setattr("knnlab.model.arrays._MIN_LEAVES", 0)
    monkeypatch.setattr("knnlab.model.arrays._GROUP_LEAVES", 7)
    arrays = Index.build(np.random.default_rng(0).choice(values, (1001, 3)), 1).to_arrays()
    save_arrays(arrays, tmp_path)
    assert {path.name for path in tmp_path.glob("arrays/*")} == {file, "rows.npy"}
    points = Index.from_arrays(load_arrays(tmp_path)).to_arrays()["points"]
    assert points.shape == arrays["points"].shape
    assert points.tobytes() == arrays["points"].tobytes()


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b"", lambda b: bytes(99) + b[99:]])
def test_damaged_points_of_format_3_are_refused(damage, tmp_path):
    save_arrays({}, tmp_path)
    (tmp_path / "arrays/points.parquet").write_bytes(damage(FORMAT_3_POINTS.read_bytes()))
    with pytest.raises(ValueError, match=r"points\.parquet is damaged"):
        load_arrays(tmp_path)
