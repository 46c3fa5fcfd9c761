"""Every command takes overrides whose keys hold a column's name, whatever its punctuation."""

import numpy as np
import pandas as pd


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
