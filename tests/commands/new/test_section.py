import yaml
from dvc.utils.hydra import apply_overrides
from hypothesis import example, given, settings
from hypothesis import strategies as st

from knnlab.commands.new.section import Choice, ExperimentSection

AWKWARD = [
    "no",
    "007",
    "1e3",
    "null",
    "a: #b",
    "[mm]",
    "城市",
    "${x}",
    "\\${x}\\",
    "<<",
    "a.b",
    "~",
]
names = st.text(min_size=1, max_size=12).filter(lambda name: name != "???")


@settings(max_examples=4)
@given(st.lists(names | st.sampled_from(AWKWARD), min_size=1, unique=True))
@example(AWKWARD)
@example(["${x}", "a long question " * 100])
@example(["\\${x}\\"])
def test_any_name_survives_yaml_omegaconf_and_dvc(project_of, names):
    columns = dict.fromkeys(names, Choice("number", "a reason"))
    data = {"data.path": "t.csv", "data.target": names[0], "data.format.names": names}
    chosen = {key: Choice(value, "a reason") for key, value in (data | {"model.k": 5}).items()}
    root, config = project_of(ExperimentSection(columns, chosen))
    as_yaml_1_1 = yaml.safe_load((root / "params.yaml").read_bytes())
    assert list(as_yaml_1_1["experiments"]["main"]["data"]["columns"]) == names

    apply_overrides(root / "params.yaml", ["experiments.main.model.k=7"])  # `dvc exp run -S`
    read = config()
    assert read.model.k == 7
    assert read.data.target == names[0]
    assert list(read.data.columns) == list(read.data.format.names) == names
