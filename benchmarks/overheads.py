"""What the audit, text, `errors`, explanations, `unfamiliar` and checksums add to a wait.

    python benchmarks/overheads.py [ROWS ...]

Each line gives the CPU seconds of some work with the default model, and of the same work without
the feature. The tables are simulated, and have 1,000 and 50,000 rows unless ROWS says otherwise.
Last come `new`, `run` and `predict` on a Parquet file of embeddings.
"""

import socket
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import requests
from recipe import hardware, print_table
from tickets import tickets
from workspace import ENVIRONMENT, measure

import knnlab
from knnlab.data.checksums import verify_checksums
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer

MODEL = "data/stages/main/model"
BATCH, REQUESTS = 1_000, 30
EMBEDDINGS, LENGTH = 20_000, 384

Line = tuple[str, float, float]  # the work, and its seconds with and without the feature


def command(root: Path, *words: object) -> float:
    return measure(root, "knnlab", *words).cpu_seconds


def call(work: Callable[[], object], times: int = 3) -> float:
    """The least of some calls, so that imports and compiling do not count."""
    return min(timeit.repeat(work, timer=time.process_time, repeat=times, number=1))


def new_project(table: pd.DataFrame, root: Path) -> Path:
    table.to_csv(file := root.with_suffix(".csv"), index=False)
    command(root.parent, "new", root, "--data", file, "--target", table.columns[-1])
    return root


def visits(rows: int) -> pd.DataFrame:
    """Ten rows for each patient, who has one label and whose rows are alike."""
    rng, patient = np.random.default_rng(0), np.arange(rows) // 10
    usual = rng.normal(size=(patient[-1] + 1, 12))
    label = np.where(usual[:, 0] + rng.normal(size=len(usual)) > 0, "ill", "well")
    table = pd.DataFrame(usual[patient] + 0.2 * rng.normal(size=(rows, 12))).add_prefix("x")
    return table.assign(patient_id=[f"P{n}" for n in patient], label=label[patient])


def audit_lines(rows: int, scratch: Path) -> Iterator[Line]:
    root = new_project(visits(rows), scratch / "visits")
    data = partial(knnlab.open_project(root).data, "main", "cache.max_gb=0", "data.time=null")
    # In turns, because a process keeps its latest table.
    turns = [call(partial(data, f"data.group={name}"), 1) for name in ["auto", "patient_id"] * 3]
    yield "API: `data`, with the audit", min(turns[::2]), min(turns[1::2])
    run = partial(command, root, "run", "cache.max_gb=0")
    run("data.second_score=false", "model.effort=0.1")  # creates the store, and compiles
    yield "`run`, with the second score", run(), run("data.second_score=false")


def text_lines(rows: int, scratch: Path) -> Iterator[Line]:
    root = new_project(tickets(rows), scratch / "tickets")
    batch = tickets(BATCH, seed=1).drop(columns="team")
    batch.to_csv(root / "batch.csv", index=False)
    batch[:1].to_csv(root / "one.csv", index=False)
    measure(root, "dvc", "repro")
    run = partial(command, root, "run", "cache.max_gb=0")
    yield "`run`, with the text", run(), run("data.columns.message=identifier")
    predict = partial(command, root, "predict", "main")
    yield "`errors`, against predicting a row", command(root, "errors"), predict("one.csv")
    for name, words in {"a row": ["one.csv"], "1,000 rows": ["batch.csv", "-o", "out.csv"]}.items():
        yield f"`predict --explain`, {name}", predict(*words, "--explain"), predict(*words)
    yield from api_lines(root, batch)
    with served(root) as ask:
        yield "Served: a row, with `explain`", ask(batch[:1], True), ask(batch[:1], False)


def api_lines(root: Path, batch: pd.DataFrame) -> Iterator[Line]:
    project, folder = knnlab.open_project(root), root / MODEL
    loading = call(partial(project.load_model, folder))
    yield "API: `errors`, against `load_model`", call(project.errors), loading
    checking = call(partial(verify_checksums, folder, required=True))
    # A model that DVC built is checked twice: against its own checksums, and against the stage's.
    yield "API: `load_model`, with checksums", loading, loading - 2 * checking
    model, full = project.load_model(folder), Predictor.load(folder, None)
    bare = replace(full, model=replace(full.model, familiarity=None))
    for name, rows in {"a row": batch[:1], "1,000 rows": batch}.items():
        described, plain = (call(partial(ask, rows)) for ask in (model.describe, model.predict))
        yield f"API: `describe`, {name}", described, plain
        flagged, plain = (call(partial(answer, predictor, rows)) for predictor in (full, bare))
        yield f"API: {name}, with `unfamiliar`", flagged, plain


@contextmanager
def served(root: Path) -> Iterator[Callable[[pd.DataFrame, bool], float]]:
    """Serve the logged model, and yield a function that gives the server's time for a request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = next(root.rglob("MLmodel")).parent
    options = ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    server = psutil.Popen(
        ["mlflow", "models", "serve", "-m", model, *options],
        cwd=root,
        env=ENVIRONMENT | {"KNNLAB_EXPLAIN": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    session = requests.Session()
    session.trust_env = False  # no proxy
    retries = requests.adapters.Retry(120, backoff_factor=1, backoff_max=1)  # while it starts
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))

    def ask(rows: pd.DataFrame, explain: bool) -> float:
        body = {"dataframe_records": rows.to_dict("records"), "params": {"explain": explain}}
        used = []
        for _ in range(1 + REQUESTS):  # The first one does not count.
            session.post(f"http://127.0.0.1:{port}/invocations", json=body).raise_for_status()
            used.append(sum(sum(p.cpu_times()[:2]) for p in server.children(recursive=True)))
        return (used[-1] - used[0]) / REQUESTS

    try:
        yield ask
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def embedding_lines(scratch: Path) -> Iterator[list[str]]:
    rng, root = np.random.default_rng(0), scratch / "embeddings"
    label = rng.integers(10, size=EMBEDDINGS)
    points = rng.normal(size=(EMBEDDINGS, LENGTH)) + 0.7 * rng.normal(size=(10, LENGTH))[label]
    points /= np.sqrt(np.arange(1, LENGTH + 1))  # The variances decay, as real ones do.
    table = pd.DataFrame({"embedding": list(points.astype(np.float32)), "label": label})
    table.to_parquet(file := scratch / "embeddings.parquet")
    steps = {
        "`new`": (scratch, "knnlab", "new", root, "--data", file, "--target", "label"),
        "`run`": (root, "knnlab", "run"),
        "`dvc repro`": (root, "dvc", "repro"),
        "`predict`, all rows": (root, "knnlab", "predict", "main", file, "-o", "out.csv"),
    }
    for name, step in steps.items():
        cost = measure(*step)
        yield [name, f"{cost.cpu_seconds:.1f}", f"{cost.gigabytes:.2f}"]


def main() -> None:
    print(f"{hardware()}.\n")
    for rows in map(int, sys.argv[1:] or [1_000, 50_000]):
        with TemporaryDirectory() as scratch:
            lines = [*text_lines(rows, Path(scratch)), *audit_lines(rows, Path(scratch))]
        cells = [[name, f"{a:.3g}", f"{b:.3g}", f"{a / b:.1f}×"] for name, a, b in lines]
        print_table([f"{rows:,} rows", "With, s", "Without, s", "Ratio"], cells)
    with TemporaryDirectory() as scratch:
        print_table(["Embeddings", "Seconds", "GB"], list(embedding_lines(Path(scratch))))


if __name__ == "__main__":
    main()
