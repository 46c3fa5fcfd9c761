"""The edit loop on the samples, against a small DVC + Hydra + MLflow + scikit-learn project.

    python benchmarks/startup.py [--earlier VENV] [--rounds N]

knnlab has this repository's two experiments; the peer has one, on the dating sample. With the
virtual environment of an earlier release, `predict --row` and `compare` are timed against it too.
"""

import argparse
import shutil
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from recipe import hardware, print_table
from workspace import REPOSITORY, Cost, measure, project, set_params

SAMPLE = "data/samples/dating-simulated.txt"
ROW = "flyer_miles=40000,gaming_percent=8,ice_cream_litres=0.9"
COMMANDS = {"`predict --row`": ("predict", "dating", "--row", ROW), "`compare`": ("compare",)}
PEER = {
    "dvc.yaml": f"""
stages:
  prepare:
    cmd: python prepare.py
    deps: [prepare.py, {SAMPLE}]
    params: [split]
    outs: [train.csv, test.csv]
  train:
    cmd: python train.py
    deps: [train.py, train.csv, test.csv]
    params: [model]
    outs: [model.joblib]
    metrics: [{{metrics.json: {{cache: false}}}}]
    plots: [confusion.png]
""",
    "prepare.py": f"""
import hydra
import pandas as pd
from sklearn.model_selection import train_test_split

@hydra.main(config_path=".", config_name="params", version_base="1.3")
def main(config):
    table = pd.read_csv("{SAMPLE}", sep="\\t", names=["miles", "gaming", "ice_cream", "liking"])
    train, test = train_test_split(table, test_size=config.split.test_size, shuffle=False)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)

main()
""",
    "train.py": """
import json
from pathlib import Path

import hydra
import joblib
import mlflow
import pandas as pd
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

@hydra.main(config_path=".", config_name="params", version_base="1.3")
def main(config):
    X, X_test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    y, y_test = X.pop("liking"), X_test.pop("liking")
    model = make_pipeline(MinMaxScaler(), KNeighborsClassifier(config.model.k))
    metrics = {"val_accuracy": cross_val_score(model, X, y).mean()}
    metrics["accuracy"] = model.fit(X, y).score(X_test, y_test)
    Path("metrics.json").write_text(json.dumps(metrics))
    joblib.dump(model, "model.joblib")
    ConfusionMatrixDisplay.from_estimator(model, X_test, y_test).figure_.savefig("confusion.png")
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_params({"k": config.model.k, "test_size": config.split.test_size})
        mlflow.log_metrics(metrics)
        mlflow.log_artifact("confusion.png")
        mlflow.sklearn.log_model(
            model,
            name="model",
            serialization_format="cloudpickle",
            pip_requirements=["scikit-learn"] if config.model.lists_requirements else None,
        )

main()
""",
}


def sections(k: int) -> dict[str, object]:
    return {
        "dating": {"data": {"path": SAMPLE}, "model": {"k": k}},
        "checkins": {"data": {"path": "data/samples/checkins-simulated.csv"}},
    }


@contextmanager
def peer_project() -> Iterator[Path]:
    with project({}) as root:
        for name, text in PEER.items():
            (root / name).write_text(text)
        yield root


def peer_repro(root: Path, k: int, lists_requirements: bool, *stages: str) -> Cost:
    """Unless they are listed, MLflow infers a model's requirements in another process."""
    model = f"model: {{k: {k}, lists_requirements: {lists_requirements}}}"
    (root / "params.yaml").write_text(f"split: {{test_size: 0.1}}\n{model}\n")
    return measure(root, "dvc", "repro", *stages)


def earlier_costs(venv: Path, rounds: int) -> dict[str, list[Cost]]:
    """The earlier release's commands, on as many runs as this one's end with."""
    with TemporaryDirectory() as scratch:
        root, knnlab = Path(scratch), venv.absolute() / "bin/knnlab"
        shutil.copytree(venv.absolute().parent / "conf", root / "conf")
        shutil.copytree(REPOSITORY / "data/samples", root / "data/samples")
        set_params(root, sections(4))
        for stage in ("configure", "prepare", "featurize", "split", "train"):
            measure(root, knnlab, "stage", stage, "dating")
        ks = ",".join(map(str, range(4, 5 + rounds)))
        measure(root, knnlab, "run", "-m", f"model.k={ks}")
        return {
            name: [measure(root, knnlab, *words) for _ in range(rounds + 1)]
            for name, words in COMMANDS.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--earlier", type=Path, metavar="VENV", help="beside that release's conf/")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    ours, peers = defaultdict[str, list[Cost]](list), defaultdict[str, list[Cost]](list)
    new_k, idle = "`dvc repro`, new k", "`dvc repro`, nothing to do"
    with project(sections(4)) as root, peer_project() as peer:
        measure(root, "dvc", "repro")
        # The peer's first run would only make these two, and `train` runs again for each k.
        shutil.copyfile(root / "mlflow.db", peer / "mlflow.db")
        peer_repro(peer, 4, True, "prepare")
        for k in range(5, 5 + arguments.rounds):
            set_params(root, sections(k))
            ours[new_k].append(measure(root, "dvc", "repro"))
            peers["listed"].append(peer_repro(peer, k, lists_requirements=True))
            for _ in range(2):
                ours[idle].append(measure(root, "dvc", "repro"))
                peers[idle].append(measure(peer, "dvc", "repro"))
        peers["inferred"].append(peer_repro(peer, 3, lists_requirements=False))
        for name, words in COMMANDS.items():
            ours[name] = [measure(root, "knnlab", *words) for _ in range(arguments.rounds + 1)]
    pairs = [
        (new_k, "The peer, with MLflow's defaults", peers["inferred"]),
        (new_k, "The peer, with its model's requirements listed", peers["listed"]),
        (idle, "The peer", peers[idle]),
    ]
    if arguments.earlier:
        earlier = earlier_costs(arguments.earlier, arguments.rounds)
        pairs += [(name, "The earlier release", costs) for name, costs in earlier.items()]
    print(f"{hardware()}. Simulated data; medians.\n")
    rows = [[name, against, *compared(ours[name], costs)] for name, against, costs in pairs]
    print_table(["Command", "Against", "knnlab, s", "Other, s", "Ratio", "Ratio of CPU time"], rows)


def compared(ours: list[Cost], theirs: list[Cost]) -> list[str]:
    a, b = (Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in (ours, theirs))
    ratios = a.seconds / b.seconds, a.cpu_seconds / b.cpu_seconds
    return [f"{a.seconds:.2f}", f"{b.seconds:.2f}", *(f"{ratio:.2f}×" for ratio in ratios)]


if __name__ == "__main__":
    main()
