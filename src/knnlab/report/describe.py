"""How runs and scores are named for people."""

from pathlib import Path

from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.evaluation.result import Result
from knnlab.evaluation.uncertainty import LEVEL


def run_name(config: Config) -> str:
    """Such as `k=4 minmax head`, or `svm minmax head`."""
    model = config.model
    kind = [] if model.vote_only else [model.name]
    k = [f"k={model.vote.k}"] if model.vote else []
    return " ".join([*kind, *k, config.scaler.name, config.split.name])


def data_name(project: Project, config: Config, rows: int) -> str:
    simulated = " simulated" if project.is_sample(config.data.path) else ""
    return f"{Path(config.data.path).name}, {rows:,}{simulated} rows"


def score_report(project: Project, config: Config, result: Result) -> str:
    metrics, objective = result.metrics, config.objective
    source, tested = result.facts.source, int(metrics["n_test"])
    wrong = round(metrics["error_rate"] * tested)
    lines = [
        f"{config.experiment} ({run_name(config)}) on {data_name(project, config, source.rows)}",
        f"  test {objective} {metrics[objective]:.4f} ({LEVEL:.0%} interval "
        f"{metrics[f'{objective}_low']:.3f} to {metrics[f'{objective}_high']:.3f}), "
        f"validation {metrics[f'val_{objective}']:.4f}",
        f"  {wrong:,} error{'s' * (wrong != 1)} in {tested:,} test rows: "
        f"accuracy {metrics['accuracy']:.4f}, majority baseline {metrics['baseline_accuracy']:.4f}",
        *(f"  Note: {note}" for note in notes(config, result)),
    ]
    return "\n".join(lines)


def notes(config: Config, result: Result) -> list[str]:
    return [*result.facts.source.notes, *([config.note] if config.note else [])]
