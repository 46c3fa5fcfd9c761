"""Finds the rows that must stay on one side of every split: a subject's, and repeated records."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from knnlab.data.repeats import first_copies, first_with_same, merge_groupings
from knnlab.features.blocks import text_columns
from knnlab.features.dataset import Layout, names_of
from knnlab.splitting.near_copies import copy_sets, measurements
from knnlab.text.copies import copied_texts

_SAMPLE_ROWS = 200_000
_MAX_HOLDERS = 3


def subject_codes(frame: pd.DataFrame, names: Sequence[str], pattern: str | None) -> np.ndarray:
    """Number the subjects that these columns name together; -1 where the last column is empty.

    With a `pattern`, only the part of the last column in its parentheses counts.
    """
    last = frame[names[-1]]
    if pattern:
        text = last.astype("str").str.removesuffix(".0")
        last = text.str.extract(pattern)[0].fillna(text)
    codes = pd.factorize(last)[0]
    known = codes >= 0
    for name in names[:-1]:
        outer = pd.factorize(frame[name], use_na_sentinel=False)[0]
        codes[known] = pd.factorize((outer * len(frame) + codes)[known])[0]
    return codes


def naming_columns(frame: pd.DataFrame, layout: Layout) -> list[str]:
    """The features that name a row's subject, and so would be new in every row that is scored.

    They are the group's columns, less any that only describe the subject because the others tell
    it, and the categories whose levels each belong to one subject.
    """
    frame, names = frame.iloc[:: max(1, len(frame) // _SAMPLE_ROWS)], names_of(layout.group)
    codes = subject_codes(frame, names, layout.group_pattern)
    naming = [*names_of(layout.crossed)]
    for name in names:
        others = [other for other in names if other != name]
        if not others or not is_nested(subject_codes(frame, others, None), codes):
            naming.append(name)
    for name in (name for name, kind in layout.columns.items() if kind == "category"):
        if is_nested(pd.factorize(frame[name])[0], codes):
            naming.append(name)
    return naming


def are_known_in_test_file(subjects: np.ndarray, training_rows: int) -> bool:
    """Whether a test file follows the training rows, and mostly holds their subjects."""
    known, tested = np.split(subjects, [training_rows])
    return len(tested) > 0 and np.isin(tested, known).mean() > 0.5


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether nine rows in ten have an `inner` code that occurs with one `outer` code only."""
    holders = pd.Series(outer).groupby(inner).transform("nunique")
    return bool((holders == 1).mean() >= 0.9)


def find_groups(
    records: pd.DataFrame, subjects: np.ndarray | None, copy_radius: float | None = None
) -> np.ndarray | None:
    """For each row, the position of the first row of its group; None if all rows stand alone."""
    links = [first_copies(records), *(copied_texts(records[n]) for n in text_columns(records))]
    if copy_radius:
        links.append(first_with_same(copy_sets(measurements(records), copy_radius)))
    found = [link for link in links if link is not None]
    if subjects is not None:
        own = first_with_same(subjects)
        found = [own, *(_unless_common(link, own) for link in found)]
    if len(found) < 2:
        return found[0] if found else None
    return merge_groupings(found)


def _unless_common(records: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Unlink the records that many subjects have: such an answer is common, not copied."""
    rows = len(records)
    holders = np.bincount(pd.unique(records * rows + subjects) // rows, minlength=rows)
    return np.where(holders[records] > _MAX_HOLDERS, np.arange(rows), records)
