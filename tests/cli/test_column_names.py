"""Every command takes overrides whose keys hold a column's name, whatever its punctuation."""

import numpy as np
import pandas as pd
import pytest


def test_tune_and_predict_take_such_names(workspace):
    depth = np.arange(60) / 7
    table = pd.DataFrame({"Depth (cm)": depth, "leaf.width": depth % 1, "kind": depth > 4})
    table.sample(frac=1, random_state=0).to_csv(workspace.root / "t.csv", index=False)
    (workspace.root / "params.yaml").write_text(
        "experiments:\n  t: {data: {path: t.csv, target: kind}}"
    )
    left_out = "data.columns.leaf.width=identifier"
    weights = "scaler=weighted", "scaler.weights.Depth (cm)=1,2"
    workspace.knnlab("tune", left_out, *weights, "model.k=1", "model.metric=euclidean", "--save")
    (tuning,) = workspace.runs(kind="tune")
    assert "2" in tuning.data.params["tune.scaler.weights.Depth _cm_"]
    assert "leaf.width: identifier" in (workspace.root / "params.yaml").read_text()
    in_cm = "data.format.columns.Depth (cm).unit=cm"
    assert "0,True," in workspace.knnlab("predict", "t", in_cm, "--row", "Depth (cm)=8 cm")


@pytest.mark.parametrize("cells", [["a", "b"] * 30, [f"https://x.org/{n}" for n in range(60)]])
def test_a_category_or_an_id_may_be_called_self(make_trial, tmp_path, cells):
    table = pd.DataFrame({"self": cells, "x": np.sin(np.arange(60)), "label": list("uuv") * 20})
    table.to_csv(file := tmp_path / "test.csv", index=False)
    trial = make_trial("split=file", f"split.path={file}", table=table)
    assert trial.table.frame["self"].tolist() == cells * 2
