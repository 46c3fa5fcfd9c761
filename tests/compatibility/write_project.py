"""Stores a small project as this version writes it, for later versions to open.

When a stored format changes, add an archive and keep the earlier ones:

    python tests/compatibility/write_project.py tests/compatibility/format-N.zip

Names of experiments after the archive store only those.
"""

import shutil
import sqlite3
import sys
import zipfile
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from knnlab.cli.main import main
from knnlab.config.identity import STAGES
from knnlab.tracking.origin import knnlab_requirement

REPOSITORY = Path(__file__).parents[2]
CHECKINS = "data/samples/checkins-simulated.csv"
VIRGINICA = "data/examples/virginica.csv"
MEMBERS = "data/samples/members-simulated.csv"
TICKETS = "data/samples/tickets-simulated.csv"
NCA = {"name": "nca", "effort": 0.06}
EXPERIMENTS = {
    "heights": {"data": {"path": "data/examples/heights.csv"}},
    "iris": {"data": {"path": "data/examples/iris.csv"}, "model": {"name": "svm"}},
    "diabetes": {"data": {"path": "data/examples/diabetes.csv"}},
    "virginica": {
        "objective": "cost",
        "decision": {"costs": {"false_negative": 5}},
        "data": {"path": VIRGINICA, "target": "species"},
        "model": {"name": "boosting", "params": {"max_iter": 3}},
    },
    "checkins_reranked": {
        "data": {"path": CHECKINS, "min_class_rows": 1},
        "scaler": {"budget": 4},
        "model": {"k": 9, "rerank": {"neighbors": 32, "candidates": 5, "horizon": 0.4}},
    },
    "renewals": {
        "data": {"path": MEMBERS, "target": "renews", "group": None, "time": None},
        "model": NCA,
    },
    "towns": {
        "data": {"path": MEMBERS, "target": "renews", "group": ["town", "plan"], "time": None},
        "split": {"name": "group"},
    },
    "spending": {
        "task": "regression",
        "data": {"path": MEMBERS, "target": "spend", "group": None, "time": None},
        "model": NCA,
    },
    "tickets": {"data": {"path": TICKETS}, "model": NCA},
    "messages": {"data": {"path": TICKETS, "target": "team"}, "model": {"name": "linear"}},
}
KEPT = (
    "params.yaml",
    "mlflow.db",
    "conf/**/*",
    "mlartifacts/**/*",
    "expected/*",
    "data/examples/*.csv",
    "data/samples/*",
    "data/stages/heights/model/**/*",  # the others' folders are in mlartifacts/, and only there
)


def knnlab(*arguments):
    try:
        main(arguments)
    except SystemExit as stop:
        if stop.code:
            raise


def simulated_members():
    """Numbers with gaps, a category of few levels and one of many, and some repeated rows."""
    rng = np.random.default_rng(0)
    plan, town, age = rng.integers(3, size=200), rng.integers(15, size=200), rng.normal(40, 9, 200)
    signal = plan + town % 2 + age / 9
    members = {
        "plan": np.array(["basic", "plus", "family"])[plan],
        "town": [f"town {number}" for number in town],
        "age": np.where(rng.random(200) < 0.1, np.nan, age.round()),
        "spend": (10 * signal + rng.normal(0, 6, 200)).round(1),
        "renews": np.where(signal + rng.normal(0, 0.7, 200) > 6.5, "yes", "no"),
    }
    return pd.DataFrame(members).iloc[[*range(200), *range(10)]]


def build(experiments):
    for folder in ("conf", "data/examples"):
        shutil.copytree(REPOSITORY / folder, folder)
    Path("params.yaml").write_text(yaml.safe_dump({"experiments": experiments}, sort_keys=False))
    Path("expected").mkdir()
    Path(CHECKINS).parent.mkdir()
    simulated = pd.read_csv(REPOSITORY / CHECKINS)
    busiest = simulated["place_id"].isin(simulated["place_id"].value_counts().index[:12])
    simulated[busiest].sample(600, random_state=0).sort_index().to_csv(CHECKINS, index=False)
    irises = pd.read_csv("data/examples/iris.csv")
    irises.assign(species=irises["species"] == "virginica").to_csv(VIRGINICA, index=False)
    simulated_members().to_csv(MEMBERS, index=False)
    tickets = pd.read_csv(REPOSITORY / TICKETS).head(60)
    vectors = np.random.default_rng(0).normal(size=(len(tickets), 4)).round(2)
    tickets.assign(embedding=vectors.tolist()).to_csv(TICKETS, index=False)
    for name, section in experiments.items():
        for stage in ("configure", *STAGES):
            knnlab("stage", stage, name)
        model, rows = f"data/stages/{name}/model", section["data"]["path"]
        top = [] if name in ("diabetes", "spending") else ["--top", "2"]
        knnlab("predict", model, rows, *top, "-o", f"expected/{name}.csv")
    knnlab("stage", "track")
    first = next(iter(experiments))
    knnlab("run", f"experiment={first}", "model.k=3")
    knnlab("promote", first)
    for plots in list(Path("mlartifacts").rglob("plots")):
        shutil.rmtree(plots)  # most of the size, and the tests do not read them


def make_neutral(root):
    """Take this machine's paths, host and user out of the store."""
    source = knnlab_requirement()
    swaps = {str(root): "/project", source: "knnlab @ file:///project"}
    with closing(sqlite3.connect("mlflow.db", isolation_level=None)) as database:
        columns = database.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table'"
        ).fetchall()
        for table, column in columns:
            for swap in swaps.items():
                database.execute(
                    f'UPDATE "{table}" SET "{column}" = replace("{column}", :old, :new) '
                    f'WHERE instr("{column}", :old)',
                    dict(zip(("old", "new"), swap, strict=True)),
                )
            if column == "user_id":
                database.execute(f"UPDATE \"{table}\" SET user_id = 'user'")
        database.execute("UPDATE tags SET value = 'host 1 0.0' WHERE key = 'knnlab.process'")
        database.execute("UPDATE tags SET value = 'user' WHERE key = 'mlflow.user'")
        database.execute("VACUUM")
    for file in Path("mlartifacts").rglob("*"):
        if file.name == "MLmodel" or file.suffix in (".txt", ".yaml", ".json"):
            text = file.read_text(encoding="utf-8")
            for old, new in swaps.items():
                text = text.replace(old, new)
            file.write_text(text, encoding="utf-8")


def write(archive, names):
    with TemporaryDirectory() as scratch, chdir(scratch):
        build({name: EXPERIMENTS[name] for name in names or EXPERIMENTS})
        make_neutral(Path.cwd())
        files = sorted(file for pattern in KEPT for file in Path().glob(pattern) if file.is_file())
        with zipfile.ZipFile(archive, "x", zipfile.ZIP_LZMA) as packed:
            for file in files:
                packed.write(file)


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve(), sys.argv[2:])
