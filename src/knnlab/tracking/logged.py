"""A logged run as plain values, for code that does not import MLflow."""

from dataclasses import dataclass, field

CONFIG_FILE = "config.yaml"  # the artifact with a run's settings
PARENT_TAG = "mlflow.parentRunId"


@dataclass(frozen=True, eq=False)
class LoggedRun:
    run_id: str
    experiment_id: str
    name: str
    started: int  # milliseconds since 1970
    artifact_uri: str
    tags: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
