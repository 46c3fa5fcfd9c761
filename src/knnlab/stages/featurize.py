"""Stage 2: make each row's features from that row alone."""

from concurrent.futures import ThreadPoolExecutor

from knnlab.config.project import Project
from knnlab.config.schema import FeaturesConfig
from knnlab.evaluation.audit.candidates import stems
from knnlab.evaluation.groups import find_groups
from knnlab.features.custom import check_row_by_row, identifiers_read
from knnlab.features.dataset import Dataset, Table
from knnlab.features.derive import derive


def featurize(table: Table, config: FeaturesConfig, project: Project) -> Dataset:
    """Return the features, the labels, and the groups of rows that no split may part.

    Nothing here learns from the data. Filling, encoding and scaling do, so they are in `train`.
    """
    frame, layout = table.frame, table.source.layout
    needed = identifiers_read(config.custom, frame, layout.columns, layout.identifiers, project)
    layout = layout.model_copy(update={"read_by_steps": needed})
    subjects = stems(frame[layout.group], layout.group_pattern) if layout.group else None
    records, inputs = frame[list(layout.columns)], frame[list(layout.inputs)]
    with ThreadPoolExecutor(1) as pool:
        groups = pool.submit(find_groups, records, subjects, layout.near_copies)
        features = derive(inputs, layout, config, project)
    for step in config.custom:
        check_row_by_row(step, inputs, project)
    return Dataset(features, frame[layout.target], groups.result(), table.under(layout).source)
