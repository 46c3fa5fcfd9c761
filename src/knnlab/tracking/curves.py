"""Curves as MLflow metrics, with k as the step."""

from collections.abc import Mapping

from mlflow.entities import Metric, Run

from knnlab.tracking.store import Store


def log_curves(store: Store, run: Run, curves: Mapping[str, Mapping[int, float]]) -> None:
    points = [
        Metric(name, score, run.info.start_time, int(k))
        for name, curve in curves.items()
        for k, score in curve.items()
    ]
    store.client.log_batch(run.info.run_id, metrics=points)
