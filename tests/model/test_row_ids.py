"""Which ids of its training rows a model keeps, and where they may go."""

import shutil

import numpy as np
import pandas as pd
import pytest

from knnlab.errors import UserError
from knnlab.inference.predictor import Predictor
from knnlab.model.examples import IDS_FILE

NUMBERS = np.arange(60)
ROWS = pd.DataFrame(
    {
        "illness": np.array(["gout", "mumps"])[NUMBERS % 2],
        "notes": [f"note {number} " * 20 for number in NUMBERS],
        "case": [f"{number:04}" for number in NUMBERS],
        "serial": NUMBERS * 7 + 500,
        "size": NUMBERS / 4,
        "label": np.where(NUMBERS % 20 < 10, "low", "high"),
    }
)
KINDS = dict.fromkeys(ROWS.columns[:4], "identifier") | {"size": "number"}
SETTINGS = [*(f"data.columns.{name}={kind}" for name, kind in KINDS.items()), "data.group=null"]


@pytest.mark.parametrize(
    ("asked", "kept"), [("null", ["case"]), ("[serial,illness]", ["serial", "illness"]), ("[]", [])]
)
def test_a_model_keeps_only_the_ids_that_name_its_rows(make_trial, tmp_path, asked, kept):
    rows = ROWS.assign(label=ROWS["label"].mask(NUMBERS == 3))
    make_trial(*SETTINGS, f"data.ids={asked}", table=rows).save_final_model(tmp_path / "model")
    file = tmp_path / "model" / IDS_FILE
    stored = pd.read_parquet(file).to_dict("list") if file.exists() else {}
    assert stored == rows.drop(3)[kept].to_dict("list")


def test_an_id_must_be_an_identifier(make_trial):
    with pytest.raises(UserError, match=r"data\.ids: 'size' is no identifier"):
        make_trial(*SETTINGS, "data.ids=[size]", table=ROWS).run_prepare()


@pytest.mark.slow
@pytest.mark.parametrize(("is_own", "share_ids"), [(True, False), (False, False), (False, True)])
def test_ids_reach_a_shared_store_only_on_request(
    workspace, tmp_path, monkeypatch, is_own, share_ids
):
    store = workspace.root if is_own else tmp_path
    if not is_own:
        shutil.copy(workspace.root / "mlflow.db", store)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}/mlflow.db")
    ROWS.to_csv(workspace.root / "t.csv", index=False)
    data = {"path": "t.csv", "target": "label", "columns": KINDS, "group": None}
    workspace.set_params(main={"data": data, "share_ids": share_ids})
    workspace.job("experiment=main")
    workspace.knnlab("promote", workspace.runs(kind="run")[0].info.run_id)
    (card,) = (store / "mlartifacts").rglob("model.json")
    assert Predictor.load(card.parent, None).card.source.ids == ("case",)
    assert (card.parent / IDS_FILE).exists() == (is_own or share_ids)
