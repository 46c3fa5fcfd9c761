"""Text and vector columns under kNN in a learned space, against two baselines.

    python benchmarks/text.py FOLDER [--threads N] [--cpu-time]
    python benchmarks/text.py --packed TABLE
    python benchmarks/text.py --simulated 200000

FOLDER holds *.csv.gz, whose last column is the label: a number if the name ends in -regression.
For the baselines, a column of strings with 40 or more values is a text.

- Linear: TF-IDF of words and of runs of letters, one-hot categories and centred ranks, then
  LinearSVC or ridge regression.
- SVD: 30 singular vectors of each text's TF-IDF of letters, then default gradient boosting.

`--packed` scores a table of numbers as it is, and with each row packed into one cell. `--simulated`
fits so many simulated tickets, and a tenth as many. The exit status is 1 if a target is missed.
"""

import argparse
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from recipe import print_table
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, QuantileTransformer
from sklearn.svm import LinearSVC
from tables import MAX_GIGABYTES, Clock, held_out_masks, new_model
from threadpoolctl import threadpool_limits
from tickets import tickets

MODELS = ("Linear", "SVD", "NCA")
TEXT_VALUES = 40
WORDS: dict[str, Any] = {"ngram_range": (1, 2), "sublinear_tf": True, "min_df": 2}
LETTERS = WORDS | {"analyzer": "char_wb", "ngram_range": (3, 4)}


def times(step: Any, factor: float) -> Any:
    return make_pipeline(step, FunctionTransformer(lambda matrix: matrix * factor))


def linear(X: pd.DataFrame, texts: list[str], classify: bool) -> Any:
    terms = [(times(TfidfVectorizer(**kind), 0.7), n) for n in texts for kind in (WORDS, LETTERS)]
    ranks = make_pipeline(
        QuantileTransformer(n_quantiles=100),
        SimpleImputer(strategy="constant", fill_value=0.5),
        FunctionTransformer(lambda matrix: matrix - 0.5),
    )
    columns = make_column_transformer(
        *terms,
        (times(OneHotEncoder(handle_unknown="ignore"), 0.5), list(X.select_dtypes("category"))),
        (ranks, list(X.select_dtypes("number"))),
        sparse_threshold=1,
    )
    return make_pipeline(columns, LinearSVC(C=0.3, random_state=0) if classify else Ridge(2))


class Svd:
    def __init__(self, texts: list[str], classify: bool, threads: int) -> None:
        self.boosting = new_model("boosting", classify, threads)
        self.topics = {
            name: make_pipeline(TfidfVectorizer(**LETTERS), TruncatedSVD(30, random_state=0))
            for name in texts
        }

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        self.boosting.fit(self._columns(X, "fit_transform"), y)

    def score(self, X: pd.DataFrame, y: np.ndarray) -> float:
        return self.boosting.score(self._columns(X, "transform"), y)

    def _columns(self, X: pd.DataFrame, method: str) -> pd.DataFrame:
        made = (
            pd.DataFrame(getattr(steps, method)(X[name]), X.index).add_prefix(name)
            for name, steps in self.topics.items()
        )
        return pd.concat([X.drop(columns=list(self.topics)), *made], axis=1)


def read(path: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a table's columns, its labels, and the mask of its test rows."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    X = table.iloc[:, :-1]
    return X, table.iloc[:, -1].to_numpy(), next(held_out_masks(X))


def measure(path: Path, threads: int, clock: Clock) -> dict[tuple[str, str], float]:
    """Return each model's accuracy or R², and the seconds of its fit."""
    (X, y, test), classify = read(path), "-regression" not in path.name
    strings = list(X.select_dtypes(exclude="number"))
    texts = [name for name in strings if X[name].nunique() >= TEXT_VALUES]
    typed = X.astype({n: "category" for n in strings if n not in texts})
    typed = typed.fillna(dict.fromkeys(texts, ""))
    models = {
        "Linear": (linear(typed, texts, classify), typed),
        "SVD": (Svd(texts, classify, threads), typed),
        "NCA": (new_model("NCA", classify, threads), X),
    }
    found = {}
    for name, (model, rows) in models.items():
        start = clock()
        model.fit(rows[~test], y[~test])
        found["seconds", name] = clock() - start
        found["score", name] = model.score(rows[test], y[test])
    return found


def compare(folder: Path, threads: int, clock: Clock) -> bool:
    paths = sorted(folder.glob("*.csv*"))
    found = pd.DataFrame({p.name.split(".")[0]: measure(p, threads, clock) for p in paths}).T
    scores, seconds = found["score"], found["seconds"]
    lead = 100 * (scores["NCA"] - scores[["Linear", "SVD"]].max(axis=1))
    ratio = seconds["NCA"] / seconds["SVD"]
    cells = [scores.map("{:.3f}".format), lead.map("{:+.1f}".format), seconds.map("{:.1f}".format)]
    print_table(
        ["Table", *MODELS, "Lead, points", *(f"Seconds, {name}" for name in MODELS)],
        pd.concat(cells, axis=1).reset_index().to_numpy().tolist(),
    )
    print(f"Mean lead {lead.mean():+.1f} (target ≥ 2), worst {lead.min():+.1f} (target ≥ -1).")
    print(f"Median fit time over the SVD baseline's: {ratio.median():.2f} (target ≤ 1.5).")
    return lead.mean() >= 2 and lead.min() >= -1 and ratio.median() <= 1.5


def packed(path: Path, threads: int) -> bool:
    X, y, test = read(path)
    forms = {"Columns": X, "One cell": pd.DataFrame({"vector": list(X.to_numpy())})}
    scores = [
        new_model("NCA", True, threads).fit(rows[~test], y[~test]).score(rows[test], y[test])
        for rows in forms.values()
    ]
    print_table(list(forms), [[f"{score:.4f}" for score in scores]])
    return scores[1] > scores[0] - 0.005


def at_scale(rows: int, threads: int, clock: Clock) -> bool:
    seconds = []
    for count in (rows // 10, rows):
        table, start = tickets(count), clock()
        new_model("NCA", True, threads).fit(table[["message"]], table["team"])
        seconds.append(clock() - start)
        print(f"{count:,} simulated tickets: {seconds[-1]:.1f} s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"Ten times the rows take {seconds[1] / seconds[0]:.1f}× as long, in {gigabytes:.2f} GB.")
    return gigabytes < MAX_GIGABYTES and seconds[1] < 12 * seconds[0]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=Path)
    source.add_argument("--packed", type=Path, metavar="TABLE")
    source.add_argument("--simulated", type=int, metavar="ROWS")
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    warm = tickets(3000)  # Compiling is not timed.
    new_model("NCA", True, 1).fit(warm[["message"]], warm["team"]).predict(warm[["message"]])
    with threadpool_limits(args.threads):
        if args.simulated:
            return at_scale(args.simulated, args.threads, clock)
        if args.packed:
            return packed(args.packed, args.threads)
        return compare(args.folder, args.threads, clock)


if __name__ == "__main__":
    sys.exit(not main())
