"""The command line, the Python API and a model loaded through MLflow give one answer."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from knnlab import load_model
from knnlab.errors import UserError

# By column: each level of the training file, and how other tools may write it.
SPELLINGS = {
    "member": {"TRUE": ["True", "true", "1", "1.0"], "FALSE": ["False", "false", "0"]},
    "flag": {"1": ["True", "TRUE", "1.0"], "0": ["False", "0.0"], "": ["NA", "null"]},
    "dose": {"0.50": ["0.5"], "01": ["1", "1.0"], "2.0": ["2"]},
    "garage": {"None": ["", "NA"], "small": [], "large": []},
}
CELLS = [
    st.sampled_from([(level, text) for level, others in one.items() for text in (level, *others)])
    for one in SPELLINGS.values()
]


@pytest.fixture(scope="module", params=["knn", "nca"])
def models(request, make_workspace):
    """A project, and its champion as the API and as MLflow load it."""
    import mlflow.pyfunc

    workspace, random = make_workspace(), np.random.default_rng(0)
    rows = pd.DataFrame({name: random.choice(list(one), 200) for name, one in SPELLINGS.items()})
    effect = sum(pd.factorize(column)[0] for _, column in rows.items())
    rows = rows.assign(age=random.normal(size=200).round(2), label=(effect > 3).astype(int))
    rows.to_csv(workspace.root / "t.csv", index=False)
    columns = dict.fromkeys(SPELLINGS, "category") | {"age": "number"}
    data = {"path": "t.csv", "target": "label", "columns": columns, "group": None}
    model = {"name": request.param} | ({"effort": 0.1} if request.param == "nca" else {})
    workspace.set_params(shop={"data": data, "model": model, "split": {"folds": 2}})
    workspace.job()
    workspace.knnlab("promote", workspace.runs()[0].info.run_id)
    (folder,) = workspace.root.glob("mlartifacts/*/models/*/artifacts")
    return workspace, folder, load_model(folder), mlflow.pyfunc.load_model(str(folder))


@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(st.tuples(*CELLS), min_size=1, max_size=12))
def test_any_spelling_gets_the_trained_spellings_answer_everywhere(models, lines):
    workspace, folder, api, served = models
    new, out = workspace.root / "new.csv", workspace.root / "out.csv"
    answers = []
    for side in (0, 1):
        text = pd.DataFrame([[cell[side] for cell in line] for line in lines], columns=[*SPELLINGS])
        text = text.assign(age=np.arange(len(text)) / 4)
        text.to_csv(new, index=False)
        assert "has not seen" not in workspace.knnlab("predict", folder, new, "--top", 3, "-o", out)
        answers.append(pd.read_csv(out, dtype={"share_1": float}))
        read = pd.read_csv(new)
        for rows in (text, read, read.convert_dtypes()):
            answers += [api.predict_top(rows), served.predict(rows)]
    for answer in answers[1:]:
        pd.testing.assert_frame_equal(
            *(each[["top_1", "share_1", "probability"]] for each in (answer, answers[0]))
        )


@pytest.mark.parametrize(
    "classes", [("0", "1"), ("FALSE", "TRUE"), ("0.5", "2"), ("01", "-2"), ("1", 'a,"b"')]
)
def test_labels_have_the_type_that_pandas_reads(make_trial, tmp_path, classes):
    rows = pd.DataFrame({"size": [0.5, 1.5] * 20 + np.arange(40) / 99, "label": classes * 20})
    make_trial(table=rows).save_final_model(tmp_path / "model")
    rows = pd.read_csv(io.StringIO(rows.to_csv(index=False)))
    pd.testing.assert_series_equal(load_model(tmp_path / "model").predict(rows), rows["label"])


@pytest.mark.parametrize("kind", ["str", "category"])
def test_labels_that_parquet_holds_as_text_stay_text(make_trial, tmp_path, kind):
    rows = pd.DataFrame({"size": [0.5, 1.5] * 20 + np.arange(40) / 99, "label": ["01", "2"] * 20})
    rows.astype({"label": kind}).to_parquet(file := tmp_path / "t.parquet")
    trial = make_trial("experiment=iris", f"data.path={file}", "data.target=label")
    trial.save_final_model(tmp_path / "model")
    pd.testing.assert_series_equal(load_model(tmp_path / "model").predict(rows), rows["label"])


def test_python_warns_if_pandas_has_merged_two_categories(make_trial, tmp_path, recwarn):
    regions = np.tile(["NA", "None", "EU"], 20)
    rows = pd.DataFrame({"region": regions, "age": np.arange(60) / 7, "label": regions == "NA"})
    make_trial(table=rows).save_final_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    rows.to_csv(file := tmp_path / "new.csv", index=False)
    model.predict(pd.read_csv(file, keep_default_na=False))
    assert not recwarn
    with pytest.warns(UserWarning, match=r"In 40 of the rows, 'region' .* \['NA', 'None'\]"):
        model.predict(pd.read_csv(file))


def test_labels_that_pandas_would_merge_stay_text(make_trial, tmp_path):
    rows = pd.DataFrame({"size": [0.5, 1.5] * 20 + np.arange(40) / 99})
    labels = ["1.1", "1.10"] * 20
    make_trial(table=rows.assign(label=labels)).save_final_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert model.predict(rows).tolist() == labels
    assert model.predict_proba(rows).columns.tolist() == labels[:2]


def test_a_list_is_refused_only_in_a_column_that_the_model_reads(make_trial, tmp_path):
    rows = pd.DataFrame({"size": [0.5, 1.5] * 20 + np.arange(40) / 99, "label": ["a", "b"] * 20})
    make_trial(table=rows).save_final_model(tmp_path / "model")
    model, lists = load_model(tmp_path / "model"), [[1, 2]] * 40
    assert model.predict(rows.assign(tags=lists)).equals(model.predict(rows))
    assert model.describe(rows.assign(tags=lists)).equals(model.describe(rows))
    with pytest.raises(UserError, match="'size' holds a list"):
        model.predict(rows.assign(size=lists))
