"""The HTML report's sections on what `knnlab errors` finds: weak segments and suspect labels."""

from collections.abc import Collection
from dataclasses import replace

from knnlab.diagnosis.rows import ValidationRows
from knnlab.diagnosis.segments import find_segments
from knnlab.diagnosis.suspects import suspects
from knnlab.progress import counted
from knnlab.report import errors as text
from knnlab.report.html import Evidence

_LISTED = 10
_SURE = 0.9  # the probability of one other class from which a label is counted as suspect
_MIN_ROWS = 10  # the average of fewer rows would nearly give those rows away


def weak_segments(rows: ValidationRows, private: Collection[str], with_rows: bool) -> Evidence:
    """Show where the model is worse. A value of a `private` column is named only `with_rows`."""
    segments, notes = find_segments(rows), [text.overall(rows)]
    if not with_rows:
        hidden = dict.fromkeys(private, "one particular value")
        found = [
            replace(one, conditions={c: hidden.get(c, v) for c, v in one.conditions.items()})
            for one in segments.found
        ]
        segments = replace(segments, found=found)
    points = [] if rows.answers.is_numeric else [f"{line}." for line in text.confusions(rows)]
    if not segments.found:
        return Evidence([*notes, text.NO_SEGMENTS], points=points)
    notes.append("The model is clearly worse on these kinds of row. A row can be of several kinds.")
    columns = text.segment_columns(rows, segments)
    if segments.rest.rows < _MIN_ROWS:
        columns = [column[:-1] for column in columns]
    return Evidence(notes, columns=columns, points=points)


def suspect_labels(rows: ValidationRows, with_rows: bool) -> Evidence:
    """List the rows whose labels look most wrong, or without rows only count them."""
    table, notes = suspects(rows), []
    if not rows.answers.is_numeric:
        is_sure = rows.answers.probability_of(rows.answers.prediction) >= _SURE
        count = int((is_sure & ~rows.answers.right).sum())
        notes.append(
            f"For {count:,} of {counted(len(table), 'validation row')}, the model is at least "
            f"{_SURE:.0%} sure of an answer that contradicts the row's label."
        )
    if not with_rows:
        notes.append(
            "The most suspect labels are rows of the data, so they are not listed here. "
            "The command knnlab errors --suspects 20 lists them."
        )
        return Evidence(notes)
    notes.append(
        f"The most suspect rows come first, counted from 0 in the file. {text.why_suspect(rows)} "
        f"{text.CHECK_THE_SOURCE}"
    )
    return Evidence(notes, columns=text.row_columns(rows, table.head(_LISTED)))
