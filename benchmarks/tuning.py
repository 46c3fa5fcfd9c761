"""Time KNNClassifierCV against two ways of tuning scikit-learn's kNN, on the check-in window.

    KNNLAB_REFERENCE_DATA=folder python benchmarks/tuning.py

scikit-learn would take many minutes, so it is timed on part of the grid and scaled up.
"""

import tempfile

import numpy as np
from recipe import Split, best_seconds, hardware, load_window, print_table
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import Pipeline

from knnlab import KNNClassifierCV

KS = list(range(1, 51))
SAMPLED_KS = [25]  # the middle of the grid, so that its cost is typical
WEIGHTS = ["uniform", "distance"]
FOLDS = TimeSeriesSplit(3)
METRIC = "manhattan"


def time_knnlab(data: Split) -> tuple[float, np.ndarray]:
    """Return the seconds for the whole grid and the refit, and the sampled trials' scores."""
    model = KNNClassifierCV(KS, weights=WEIGHTS, cv=FOLDS, metric=METRIC)
    seconds = best_seconds(lambda: model.fit(data.X_train, data.y_train), repeats=4)
    sampled = np.isin(model.cv_results_["param_n_neighbors"], SAMPLED_KS)
    return seconds, model.cv_results_["mean_test_score"][sampled]


def time_grid_search(data: Split) -> tuple[float, np.ndarray]:
    model = KNeighborsClassifier(metric=METRIC, n_jobs=-1)
    grid = {"n_neighbors": SAMPLED_KS, "weights": WEIGHTS}
    search = GridSearchCV(model, grid, cv=FOLDS, refit=False)
    seconds = best_seconds(lambda: search.fit(data.X_train, data.y_train))
    return seconds * len(KS) / len(SAMPLED_KS), search.cv_results_["mean_test_score"]


def time_cached_pipeline(data: Split) -> tuple[float, np.ndarray]:
    """The second run finds the cache filled. Only its time is scaled up."""
    graph = KNeighborsTransformer(n_neighbors=max(KS), metric=METRIC, n_jobs=-1)
    steps = [("graph", graph), ("vote", KNeighborsClassifier(metric="precomputed"))]
    grid = {"vote__n_neighbors": SAMPLED_KS, "vote__weights": WEIGHTS}
    with tempfile.TemporaryDirectory() as cache:
        search = GridSearchCV(Pipeline(steps, memory=cache), grid, cv=FOLDS, refit=False)
        cold, warm = (best_seconds(lambda: search.fit(data.X_train, data.y_train)) for _ in "12")
    return cold + warm * (len(KS) / len(SAMPLED_KS) - 1), search.cv_results_["mean_test_score"]


def main() -> None:
    data = load_window()
    print(
        f"{hardware()}; all cores.\n{len(data.X_train):,} rows, {METRIC}, "
        f"{FOLDS.n_splits} forward-in-time folds, {len(KS)} k × {len(WEIGHTS)} weightings. "
        f"scikit-learn is timed on k = {SAMPLED_KS} and scaled up.\n"
    )
    ours, scores = time_knnlab(data)
    rows = [["KNNClassifierCV", f"{ours:.2f}", "", f"{scores.max():.4f}"]]
    for name, measure in [
        ("GridSearchCV", time_grid_search),
        ("GridSearchCV, cached KNeighborsTransformer", time_cached_pipeline),
    ]:
        seconds, scores = measure(data)
        rows.append([name, f"{seconds:.0f}", f"{seconds / ours:.0f}×", f"{scores.max():.4f}"])
    print_table(["Method", "Seconds", "knnlab's speed-up", "Best accuracy at the sampled k"], rows)


if __name__ == "__main__":
    main()
