"""The plain way to sweep: Hydra, MLflow and scikit-learn, with all the work in every trial."""

import json
from pathlib import Path

import hydra
import mlflow
import numpy as np
import pandas as pd
from grid_baseline import MIN_ROWS_PER_PLACE, map_at_3
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from recipe import POWER, load_window
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

ConfigStore.instance().store("config", {"k": 5, "weights": "uniform"})


@hydra.main(config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    X_train, y_train, X_test, y_test = load_window()
    sizes = pd.Series(y_train).groupby(y_train).transform("size").to_numpy()
    common = sizes >= MIN_ROWS_PER_PLACE
    weights = "uniform" if config.weights == "uniform" else lambda d: np.maximum(d, 1e-9) ** -POWER
    model = KNeighborsClassifier(config.k, weights=weights, metric="manhattan", n_jobs=-1)
    shares = model.fit(X_train[common], y_train[common]).predict_proba(X_test)
    top = model.classes_[np.argsort(-shares, axis=1)[:, :3]]
    metrics = {
        "accuracy": accuracy_score(y_test, top[:, 0]),
        "balanced_accuracy": balanced_accuracy_score(y_test, top[:, 0]),
        "f1_macro": f1_score(y_test, top[:, 0], average="macro"),
        "map_at_3": map_at_3(y_test, top),
    }
    with mlflow.start_run():
        mlflow.log_params(dict(config))
        mlflow.log_metrics(metrics)
    Path(HydraConfig.get().runtime.output_dir, "metrics.json").write_text(json.dumps(metrics))


if __name__ == "__main__":
    main()
