"""Rows are appended, and the pipeline, the comparison and the promotion run again."""

import pandas as pd
import pytest


@pytest.mark.slow
def test_append_repro_compare_promote(workspace, tmp_path):
    file = workspace.root / "data/raw/dates.txt"
    for path, rows, seed in ((file, 300, 1), (tmp_path / "more.txt", 500, 2)):
        workspace.knnlab("simulate", "dating", "--rows", rows, "--seed", seed, "-o", path)
    workspace.set_params(
        dating={
            "data": {"path": "data/raw/dates.txt"},
            "split": {"name": "stratified", "test_size": 0.2},
            "model": {"k": 3},
        }
    )

    def test_rows():
        path = workspace.root / "data/stages/dating/result/predictions.parquet"
        return set(pd.read_parquet(path)["row"])

    workspace.build("dating")
    workspace.knnlab("stage", "track")
    assert "first champion" in workspace.knnlab("promote", "dating")
    (first,), tested = workspace.runs(kind="pipeline"), test_rows()

    file.write_bytes(file.read_bytes() + (tmp_path / "more.txt").read_bytes())
    workspace.shell("dvc", "repro")
    assert {row for row in test_rows() if row < 300} == tested
    rerun = workspace.runs(kind="pipeline")[0].data.metrics["val_accuracy"]
    assert f"{rerun:.4f}" != f"{first.data.metrics['val_accuracy']:.4f}"

    workspace.knnlab("run", "-m", "model.k=9", "scaler=minmax,none")
    trials = {run.data.params["scaler"]: run.info.run_id for run in workspace.runs(kind="trial")}
    board = workspace.knnlab("compare", "dating", "--json")
    assert all(run_id in board for run_id in trials.values())
    assert first.info.run_id not in board

    refusal = workspace.knnlab("promote", trials["none"], ok=False)
    assert "validates worse" in refusal and f"against {rerun:.4f}" in refusal
    assert "(300 rows)" in workspace.knnlab("predict", "champion", file)
    assert f"is {rerun:.4f}, with the same settings" in workspace.knnlab("promote", "dating")
    assert "(800 rows)" in workspace.knnlab("predict", "champion", file)

    assert "has changed" in workspace.knnlab("promote", first.info.run_id, ok=False)
    assert "version 3" in workspace.knnlab("promote", first.info.run_id, "--force")
