import pandas as pd
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from knnlab.config.yaml_files import from_written_yaml, from_yaml, to_yaml

AMBIGUOUS = [
    "08",
    "09",
    "010",
    "0o7",
    "1e3",
    "1_0",
    "1:30",
    "no",
    "y",
    "~",
    "=",
    "<<",
    "2020-01-01",
]
TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="$"), max_size=8)


@given(st.dictionaries(TEXT, TEXT | st.floats(allow_nan=False) | st.none(), max_size=4))
@example({name: name for name in AMBIGUOUS} | {"small": 1e-5, "large": -1e22})
def test_what_is_written_means_the_same_to_every_reader(values):
    text = to_yaml(values)
    assert from_yaml(text) == from_written_yaml(text.encode()) == values
    assert OmegaConf.to_container(OmegaConf.create(text)) == values


def test_a_run_on_columns_named_like_numbers_is_rebuilt_as_either_release_logged_it(workspace):
    table = pd.DataFrame({"08": range(40), "09": [1.5, 2.5] * 20, "1e3": ["a"] * 20 + ["b"] * 20})
    table.to_csv(workspace.root / "t.csv", index=False)
    columns = {"08": "number", "09": "number"}
    main = {"data": {"path": "t.csv", "target": "1e3", "columns": columns, "group": None}}
    (workspace.root / "params.yaml").write_text(to_yaml({"experiments": {"main": main}}))
    workspace.job()
    (logged,) = (workspace.root / "mlartifacts").rglob("config.yaml")
    config = from_yaml(logged)
    assert (config["data"]["columns"], config["data"]["target"]) == (columns, "1e3")
    logged.write_text(yaml.safe_dump(config, sort_keys=False))
    assert " 08: number" in logged.read_text()
    workspace.knnlab("promote", workspace.runs()[0].info.run_id)
