"""Interval coverage, calibration, decisions by cost and baselines, on public tables.

python benchmarks/tasks.py FOLDER [coverage calibration classes costs baselines]

FOLDER has regression/ and classification/ with a .csv.gz per table, whose label is `target`.
Each table gets the settings that `knnlab new` chooses, with model=knn. The calibration is that of
the default model, nca, and also without its class weights where it gets them.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from workspace import new_project_files

from knnlab.config.compose import compose
from knnlab.config.overrides import quote
from knnlab.evaluation.result import Result
from knnlab.project import Project
from knnlab.runner.trial import Trial
from knnlab.splitting.splits import Fold
from knnlab.stages.calibrate import Calibrator
from knnlab.stages.evaluate import reliability
from knnlab.stages.train import fit_and_predict, predict_folds

SCRATCH = TemporaryDirectory()


@cache
def runner(table: Path) -> Callable[..., Result]:
    project = Project(Path(mkdtemp(dir=SCRATCH.name)))
    settings = new_project_files(project.root, table, "target")

    def trial(*overrides: str) -> Trial:
        config = compose(
            project, [f"data.path={quote(str(table))}", "features.custom=[]", *overrides]
        )
        return Trial(project, config)

    def run(*overrides: str) -> Result:
        return trial(*overrides).result(Path(mkdtemp(dir=project.root)))

    run.settings, run.trial = settings, trial
    return run


def title(table: Path) -> str:
    return f"{table.name.split('.')[0]:20}{runner(table).settings['split.name']:11}"


def coverage(folder: Path) -> None:
    print("coverage of the 90% intervals, and its distance from 90% in standard errors")
    for table in sorted(folder.glob("regression/*.csv.gz")):
        result = runner(table)()
        metrics, rows = result.metrics, result.predictions
        error = np.sqrt(0.09 / metrics["n_test"] + 0.09 / metrics["n_validation"])
        widths = (rows["high"] - rows["low"]).quantile([0.1, 0.9]).to_numpy()
        print(
            f"{title(table)}{metrics['coverage']:.3f} {(metrics['coverage'] - 0.9) / error:+.1f}",
            f" r2 {metrics['r2']:.3f}  widest tenth / narrowest {widths[1] / widths[0]:.1f}",
            *result.info.giveaways,
        )


def calibration(folder: Path) -> None:
    print("class weight; true rate, mean and least probability; error over 5 bins of equal size;")
    print("log loss of the model and of the test rows' own rate")
    for table in sorted(folder.glob("classification/*.csv.gz")):
        labels = pd.read_csv(table, usecols=["target"])["target"]
        if labels.nunique() != 2 or len(labels) <= 2000:
            continue
        run = runner(table)
        for weight in dict.fromkeys([run.settings.get("model.class_weight", "null"), "null"]):
            result = run("model=nca", f"model.class_weight={weight}")
            rows, positive = result.predictions, result.info.positive_class
            true, given = (rows["label"] == positive).to_numpy(), rows["probability"].to_numpy()
            means, rates, sizes = reliability(given, true, 5)
            error = np.abs(means - rates) @ sizes / len(true)
            losses = log_loss(true, given), log_loss(true, np.full(len(true), true.mean()))
            print(
                f"{title(table)}{weight:9}{true.mean():.3f} {given.mean():.3f} {given.min():.4f}",
                f" {error:.3f} {losses[0]:.3f} {losses[1]:.3f}",
                flush=True,
            )


def classes(folder: Path) -> None:
    print("more than two classes: log loss and calibration error of the shares -> probabilities")
    for table in sorted(folder.glob("classification/*.csv.gz")):
        if (count := pd.read_csv(table, usecols=["target"])["target"].nunique()) > 2:
            found = (before_and_after(runner(table).trial(f"model={m}")) for m in ("nca", "knn"))
            print(f"{title(table)}{count:4}  nca {next(found)}  knn {next(found)}", flush=True)


def before_and_after(trial: Trial) -> str:
    """The test rows' log loss, and the error of `top_1`'s probability over five equal bins."""
    data, split, config = trial.data, trial.split, trial.config
    fitted = Calibrator(data, split, config).fit(predict_folds(data, split, config))
    made = fit_and_predict(data, Fold(split.train, split.test), config).predictions
    rows = fitted.apply(made, data.classes).labelled(data)
    own_share = (made.shares * (made.codes == rows.true[:, None])).sum(axis=1)
    losses = [
        -np.log(np.maximum(own, np.finfo(float).eps)).mean() for own in (own_share, rows.given)
    ]
    errors = []
    for confidence in (made.shares[:, 0], rows.probability_of(rows.prediction)):
        means, rates, sizes = reliability(confidence, rows.right, 5)
        errors.append(np.abs(means - rates) @ sizes / sizes.sum())
    return "{:.3f} -> {:.3f}, {:.3f} -> {:.3f}".format(*losses, *errors)


def costs(folder: Path) -> None:
    print("credit-g at 5:1, cost per test row under 10 seeds")
    run = runner(folder / "classification/credit-g.csv.gz")
    fixed = "objective=cost", "data.positive=bad", "decision.costs.false_negative=5"
    for threshold in ("0.5", "null", "auto"):
        found = [
            run(*fixed, f"decision.threshold={threshold}", f"split.seed={seed}").metrics
            for seed in range(10)
        ]
        test, validation = (np.array([m[name] for m in found]) for name in ("cost", "val_cost"))
        print(
            f"threshold={threshold:5} mean {test.mean():.3f} ({test.min():.3f} to",
            f"{test.max():.3f}), validation {validation.mean():.3f}",
        )


def baselines(folder: Path) -> None:
    print("the objective of knn, linear and boosting on the test rows")
    for table in sorted(folder.glob("*/*.csv.gz")):
        run = runner(table)
        objective = run.settings["objective"]
        scores = [run(f"model={m}").metrics[objective] for m in ("knn", "linear", "boosting")]
        print(f"{title(table)}{objective:18}", *(f"{score:10.4g}" for score in scores), flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (coverage, calibration, classes, costs, baselines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.folder.resolve())


if __name__ == "__main__":
    main()
