"""Turns the audit's findings into a new project's split, asking where the data cannot decide."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import pandas as pd

from knnlab.commands.new.section import Choice, column_choice
from knnlab.data.labels import label_codes
from knnlab.evaluation.audit import tells_label
from knnlab.evaluation.audit.candidates import is_one_run_each, runs_in_order
from knnlab.evaluation.leaks import comes_in_runs
from knnlab.features.dataset import Dataset, Table
from knnlab.features.source import Finding
from knnlab.features.times import TimeColumn

# Given the evidence and a question, says whether to take the stricter split.
Ask = Callable[[str, str], bool]
_MAX_GROUPS_AS_FEATURE = 200  # each is a column of the matrix
_OTHER_CLASSES = 0.4  # the share of the last rows that would have to change class to be typical


def split_choices(table: Table, ask: Ask, asked: Collection[str]) -> list[dict[str, Choice]]:
    """Return the settings to try, the strictest first. `asked` holds the keys the user has set."""
    layout, found = table.source.layout, {f.kind: f for f in table.source.findings}
    group, order = found.get("group"), found.get("order")
    if order and order.column in layout.identifiers:  # which the user has asked to leave out
        order = None
    plain = {
        "split.name": Choice("stratified", "the audit found no rows that depend on each other"),
        "data.time": Choice(None, "no column orders the rows"),
        "data.group": Choice("auto", "none so far; each run's audit looks again"),
    }
    if layout.time and "split.name" in asked:
        plain["data.time"] = column_choice(layout.time, "orders the rows")
    elif layout.columns.get(layout.time or "") == "time":
        plain["data.time"] = Choice("auto", f"split=time would go by {layout.time!r}")
    if copies := found.get("copies"):
        plain["split.name"] = Choice("stratified", "near-copies stay on one side")
        plain["data.near_copies"] = Choice(copies.radius, copies.reason)
    if not {"split.name", "data.group"} & set(asked):
        if group and not ask(
            group.evidence, f"Will it predict for new values of {group.column!r}?"
        ):
            plain["data.group"] = Choice(None, f"you predict for known values of {group.column!r}")
            plain["split.name"], group = Choice("stratified", "as you answered"), None
            layout = layout.model_copy(update={"group": None})
        if order and not ask(order.evidence, "Will it predict rows that come after these?"):
            plain["split.name"], order = Choice("stratified", "as you answered"), None
    by_group = {}
    if layout.group:
        by_group = {
            "split.name": Choice("group", f"rows that share a {layout.group!r} stay on one side"),
            "data.group": column_choice(layout.group, group.reason if group else ""),
        }
        if layout.group_pattern:
            by_group["data.group_pattern"] = Choice(layout.group_pattern, "the part that counts")
    if not order:
        return [plain | by_group]
    by_order = _forward(table, order)
    if not by_group:
        return [plain | by_order]
    # Subjects who are there throughout leave a split by both with nothing to train on.
    if group and "data.group" not in asked and order.inflation > group.inflation:
        alone = by_order | {"data.group": Choice(None, f"{group.column!r} spans the order")}
        return [plain | by_group | by_order, plain | alone]
    return [plain | by_group | by_order, plain | by_group]


def _forward(table: Table, order: Finding) -> dict[str, Choice]:
    codes = label_codes(labels := table.frame[table.source.layout.target])
    choices = {"split.name": Choice("tail", f"the last rows are the test: {order.reason}")}
    if order.column:
        codes = codes[np.argsort(table.frame[order.column].to_numpy(), kind="stable")]
        choices = {
            "split.name": Choice("time", "the latest rows are the test"),
            "data.time": column_choice(order.column, order.reason),
        }
    early, late = (
        np.bincount(part, minlength=codes.max() + 1) / len(part)
        for part in np.split(codes, [len(codes) * 4 // 5])
    )
    if (
        labels.dtype == "category"
        and comes_in_runs(codes)
        and (np.abs(early - late).sum() / 2 > _OTHER_CLASSES or np.count_nonzero(late) == 1)
    ):
        choices["split.by_class"] = Choice(True, "the classes come one after another")
    return choices


def unfit_columns(table: Table) -> Iterator[tuple[str, str]]:
    """Yield the features that the audit shows to be none, each with the reason."""
    layout = table.source.layout
    if (group := layout.group) and (
        group not in layout.columns or table.frame[group].nunique() > _MAX_GROUPS_AS_FEATURE
    ):
        yield group, "it names the groups of rows"
    codes = label_codes(table.frame[layout.target])
    for name, kind in layout.columns.items():
        if kind == "time" and runs_in_order(table.frame[name]) and is_one_run_each(codes):
            yield name, "the classes were recorded one after another, so it would be a leak"


def date_features(table: Table, data: Dataset, rows: np.ndarray) -> dict[str, Choice]:
    """Choose the parts of dates that bear on the label in the training `rows`."""
    layout, codes = table.source.layout, data.codes_at(rows)
    dates = [name for name, kind in layout.columns.items() if kind == "time"]
    if not dates or len(dates) == len(layout.columns):
        return {}
    features = data.features.frame
    days = [features.get(f"{n}_elapsed", TimeColumn(table.frame[n], None).days) for n in dates]
    days = [np.asarray(column)[rows] for column in days]

    def matters(period: float) -> bool:
        return any(tells_label(pd.Series(column % period), codes) for column in days)

    choices = {}
    if not any(tells_label(pd.Series(column), codes) for column in days):
        choices["features.calendar"] = Choice(
            [], "or [elapsed]; the date says nothing of the label"
        )
        # With a trend, rows of one day would make every cycle look telling.
        if cycles := [name for name, period in (("hour", 1), ("weekday", 7)) if matters(period)]:
            choices["features.cyclic"] = Choice(cycles, "these bear on the label")
    return choices
