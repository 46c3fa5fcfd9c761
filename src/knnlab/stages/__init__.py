"""The pipeline: five plain functions, a module each.

`knnlab.runner` makes the same five calls, with files or a cache between them.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from knnlab.config.identity import find_test_file
from knnlab.config.schema import Config
from knnlab.project import Project

if TYPE_CHECKING:
    from knnlab.evaluation.result import Evaluation


def run_stages(path: Path, sha256: str, config: Config, project: Project) -> "Evaluation":
    """Score a config on the data file at `path`, in memory and without a cache."""
    # Imported here, so that a process that runs one stage loads only that one.
    from knnlab.stages.evaluate import evaluate
    from knnlab.stages.featurize import featurize
    from knnlab.stages.prepare import prepare
    from knnlab.stages.split import split
    from knnlab.stages.train import train
    from knnlab.stages.variants import find_variants

    test_path, steps = find_test_file(project, config), config.features.custom
    table = prepare(path, config.data, sha256, test_path, steps, config.task)  # the labelled rows
    data = featurize(table, config.features, project)  # X and y; nothing is fitted yet
    rows = split(data, config.split)  # training rows, their folds, and test rows
    variants = find_variants(lambda: table, data, rows, config, project)  # for second scores
    trained = train(data, rows, config, variants)  # fit, and predict the rows that were held out
    return evaluate(data, rows, trained, config)  # compare with their labels
