"""kNN in a learned space against default boosting, CatBoost and a linear model, on public tables.

    python benchmarks/tables.py FOLDER [--only NAME ...] [--threads N] [--cpu-time]
    python benchmarks/tables.py --simulated 1000000 [--threads N] [--cpu-time]

FOLDER holds classification/*.csv.gz and regression/*.csv.gz, whose last column is the label.
It needs `pip install catboost`. The exit status is 1 if a target is missed.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from recipe import print_table
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from knnlab import NCAClassifier, NCARegressor

MODELS = ("boosting", "Linear", "CatBoost", "NCA")
TASKS = ("classification", "regression")
SMALL_ROWS = 3000  # a smaller table is split three times
BRIER_OFFSET = 0.002  # so that a solved table does not dominate the ratios
MAX_GIGABYTES, MAX_PREDICT_RATIO = 4, 10

Clock = Callable[[], float]


def new_model(name: str, classify: bool, threads: int) -> Any:
    if name == "NCA":
        return (NCAClassifier if classify else NCARegressor)(n_jobs=threads)
    if name == "boosting":
        kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        return kind(early_stopping=False, random_state=0)
    if name == "Linear":
        columns = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore"),
                make_column_selector(dtype_include="category"),
            ),
            remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        )
        return make_pipeline(columns, LogisticRegression(max_iter=1000) if classify else Ridge())
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostClassifier if classify else CatBoostRegressor)(
        max_ctr_complexity=1,
        one_hot_max_size=16,
        thread_count=threads,
        verbose=False,
        allow_writing_files=False,
    )


def held_out_masks(X: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield masks of a quarter of the distinct records, so that repeats stay on one side."""
    record = pd.factorize(pd.util.hash_pandas_object(X, index=False))[0]
    for seed in range(3 if len(X) < SMALL_ROWS else 1):
        yield np.random.default_rng(seed).permutation(record.max() + 1)[record] % 4 == 0


def measure(path: Path, threads: int, clock: Clock) -> pd.DataFrame:
    """Return each model's scores and fit seconds on one table, averaged over its splits."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    classify, text = path.parent.name == "classification", list(X.select_dtypes(exclude="number"))
    y = np.unique(y, return_inverse=True)[1] if classify else y
    categories = X.astype(dict.fromkeys(text, "category"))
    codes = X.assign(**{name: categories[name].cat.codes for name in text})
    results = []
    for test in held_out_masks(X):
        for name in MODELS:
            rows, options = (
                (codes, {"cat_features": text}) if name == "CatBoost" else (categories, {})
            )
            rows = rows.loc[:, X[~test].notna().any()]  # Boosting refuses an empty column.
            model, start = new_model(name, classify, threads), clock()
            model.fit(rows[~test], y[~test], **options)
            result = {"model": name, "seconds": clock() - start}
            if classify:
                shares = np.zeros((test.sum(), y.max() + 1))
                shares[:, model.classes_] = model.predict_proba(rows[test])
                result["accuracy"] = 100 * np.mean(shares.argmax(axis=1) == y[test])
                result["brier"] = np.square(shares - np.eye(y.max() + 1)[y[test]]).sum(1).mean()
            else:
                result["rmse"] = np.sqrt(np.mean(np.square(model.predict(rows[test]) - y[test])))
            results.append(result)
    return pd.DataFrame(results).groupby("model").mean()


def report(scores: pd.DataFrame) -> bool:
    """Print the figures of `scores`, indexed by (table, model); return whether targets are met."""
    accuracy, brier, rmse, seconds = (
        scores.reindex(columns=[name])[name].unstack().dropna()
        for name in ("accuracy", "brier", "rmse", "seconds")
    )
    lead = accuracy.sub(accuracy["boosting"], axis=0)
    brier_ratio = (brier + BRIER_OFFSET).div(brier["boosting"] + BRIER_OFFSET, axis=0)
    rmse_ratio = rmse.div(rmse["boosting"], axis=0)
    time_ratio = seconds.div(seconds["CatBoost"], axis=0)

    def cells(figures: pd.DataFrame, table: str, form: str) -> list[str]:
        return [format(figures.loc[table, name], form) for name in MODELS[1:]]

    def titles(*figures: str) -> list[str]:
        return [f"{figure}, {name}" for figure in figures for name in MODELS[1:]]

    print_table(
        ["Table", "Boosting's accuracy", *titles("Points", "Brier", "Seconds")],
        [
            [
                table,
                f"{accuracy.loc[table, 'boosting']:.1f}",
                *cells(lead, table, "+.1f"),
                *cells(brier_ratio, table, ".2f"),
                *cells(seconds, table, ".1f"),
            ]
            for table in accuracy.index
        ],
    )
    print_table(
        ["Table", "Boosting's RMSE", *titles("RMSE", "Seconds")],
        [
            [
                table,
                f"{rmse.loc[table, 'boosting']:.5g}",
                *cells(rmse_ratio, table, ".3f"),
                *cells(seconds, table, ".1f"),
            ]
            for table in rmse.index
        ],
    )
    summary = (
        ("Accuracy, mean points", lead.mean(), "+.2f", "≥", 0.8),
        ("Accuracy, worst table", lead.min(), "+.2f", "≥", -3),
        ("Brier score, ratio", np.exp(np.log(brier_ratio).mean()), ".3f", "≤", 1),
        ("RMSE, ratio", np.exp(np.log(rmse_ratio).mean()), ".3f", "≤", 0.94),
        ("Fit time over CatBoost's, median", time_ratio.median(), ".2f", "≤", 0.75),
    )
    print_table(
        ["Against default boosting", *MODELS[1:], "Target"],
        [
            [title, *(format(figure[name], form) for name in MODELS[1:]), f"{sign} {target}"]
            for title, figure, form, sign, target in summary
        ],
    )
    return not any(
        figure["NCA"] < target if sign == "≥" else figure["NCA"] > target
        for _, figure, _, sign, target in summary
    )


def at_scale(rows: int, threads: int, clock: Clock) -> bool:
    """Fit simulated rows of 20 columns, predict a quarter as many, and check time and memory."""
    X, y = make_classification(
        rows + rows // 4, 20, n_informative=10, n_clusters_per_class=8, random_state=0
    )
    lines, predicting = [], {}
    for name in ("NCA", "boosting"):
        model, start = new_model(name, True, threads), clock()
        model.fit(X[:rows], y[:rows])
        fitting = clock() - start
        model.predict(X[:5000])  # A long table's search is compiled on first use.
        start = clock()
        shares = model.predict_proba(X[rows:])
        predicting[name] = clock() - start
        truth = y[rows:]
        scores = np.mean(shares.argmax(axis=1) == truth), 2 * np.square(shares[:, 1] - truth).mean()
        seconds = f"{fitting:.1f}", f"{predicting[name]:.2f}"
        lines.append([name, *seconds, *(f"{score:.4f}" for score in scores)])
        if name == "NCA":
            voters, axes = model.voters(X[:1]).rows.size, model.transform(X[:1]).size
            print(f"NCA searches for {voters} voters along {axes} axes.\n")
    print_table(["Model", "Fit, seconds", "Predict, seconds", "Accuracy", "Brier score"], lines)
    ratio = predicting["NCA"] / predicting["boosting"]
    print(f"Predicting takes {ratio:.1f} times boosting's time. Target: ≤ {MAX_PREDICT_RATIO}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"Peak memory, the simulated data included: {gigabytes:.2f} GB")
    return gigabytes < MAX_GIGABYTES and ratio <= MAX_PREDICT_RATIO


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=Path)
    source.add_argument("--simulated", type=int, metavar="ROWS", help="time one large table")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="tables to run")
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    print(f"Threads: {args.threads}. Seconds are {'CPU' if args.cpu_time else 'wall'} time.\n")
    warm = np.random.default_rng(0).normal(size=(3000, 30))  # Compiling is not timed.
    NCARegressor(effort=0.05).fit(warm, warm[:, 0]).predict(warm)
    with threadpool_limits(args.threads):
        if args.simulated:
            return at_scale(args.simulated, args.threads, clock)
        files = (sorted(args.folder.glob(f"{task}/*.csv*")) for task in TASKS)
        paths = {path.name.split(".")[0]: path for found in files for path in found}
        if not paths or not set(args.only or ()) <= set(paths):
            parser.error(f"{args.folder} holds these tables: {', '.join(paths) or 'none'}")
        scores = {name: measure(paths[name], args.threads, clock) for name in args.only or paths}
    return report(pd.concat(scores))


if __name__ == "__main__":
    sys.exit(not main())
