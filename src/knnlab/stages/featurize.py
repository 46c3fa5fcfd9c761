"""Stage 2: make each row's features from that row alone."""

from dataclasses import replace

from knnlab.data.repeats import first_with_same
from knnlab.features.custom import check_row_by_row, identifiers_read
from knnlab.features.dataset import Dataset, Table, names_of
from knnlab.features.derive import derive
from knnlab.features.times import moments
from knnlab.overlap import both
from knnlab.project import Project
from knnlab.settings import FeaturesConfig
from knnlab.splitting.groups import (
    are_known_in_test_file,
    find_groups,
    naming_columns,
    subject_codes,
)


def featurize(table: Table, config: FeaturesConfig, project: Project) -> Dataset:
    """Return the features, the labels, and the groups of rows that no split may part.

    Nothing here learns from the data. Filling, encoding and scaling do, so they are in `train`.
    """
    frame, layout = table.frame, table.source.layout
    records, subjects, crossed = frame[list(layout.columns)], None, None
    if layout.group:
        subjects = subject_codes(frame, names_of(layout.group), layout.group_pattern)
        if not are_known_in_test_file(subjects, table.source.rows):
            layout = layout.withholding(naming_columns(frame, layout))
    if layout.crossed:
        crossed = first_with_same(subject_codes(frame, [layout.crossed], None))
    needed = identifiers_read(config.custom, frame, layout.columns, layout.identifiers, project)
    layout = layout.model_copy(update={"read_by_steps": needed})
    inputs = frame[list(layout.inputs)]
    features, groups = both(
        lambda: derive(inputs, layout, config, project),
        lambda: find_groups(records, subjects, layout.near_copies),
    )
    if layout.time and features.days is None:  # The time is an identifier, or comes in parts.
        features = replace(features, days=moments(frame, names_of(layout.time)))
    for step in config.custom:
        check_row_by_row(step, inputs, project)
    return Dataset(features, frame[layout.target], groups, table.under(layout).source, crossed)
