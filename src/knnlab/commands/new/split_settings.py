"""Turns the audit's findings into a new project's split, asking where the data cannot decide."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import pandas as pd

from knnlab.commands.new.section import Choice, column_choice
from knnlab.data.labels import label_codes
from knnlab.features.dataset import Dataset, Finding, Layout, Table, quoted
from knnlab.features.times import TimeColumn
from knnlab.splitting.audit.orders import runs_in_order

# Given the evidence, a question and the default answer, says whether to take the stricter split.
Ask = Callable[[str, str, bool], bool]
Settings = dict[str, Choice]
_MAX_GROUPS_AS_CATEGORY = 200
_CROSSED_TEST_SIZE = 0.35  # of each column's subjects; about an eighth of the rows have both
# A date tells the label if close rows agree more than by chance: by this many standard errors,
# and by this share of the agreement that chance gives.
_SURE, _MIN_EXCESS = 3.7, 0.02
_REASONS = {
    "group": "each subject's rows stay on one side",
    "time": "the latest rows are the test",
    "tail": "the last rows are the test",
    "split.by_class": "the classes come one after another",
    "data.group_pattern": "the part of the id that names the subject",
    "data.crossed": "scored rows are new in this column too",
}


def split_choices(table: Table, ask: Ask, asked: Settings) -> list[Settings]:
    """Return the settings to try, the strictest first. `asked` holds those that the user gave."""
    layout = table.source.layout
    random = {
        "split.name": Choice("stratified", "random test rows: no repeated subject or time matters"),
        "data.time": Choice(None, "no column orders the rows"),
        "data.group": Choice("auto", "none so far; each run's audit looks again"),
    }
    if isinstance(layout.time, str) and "split.name" in asked:
        random["data.time"] = column_choice(layout.time, "orders the rows")
    elif isinstance(layout.time, str) and layout.columns.get(layout.time) == "time":
        random["data.time"] = Choice("auto", f"split=time would go by {layout.time!r}")
    if "data.group" in asked and layout.group:
        return [random | {"split.name": Choice("group", _REASONS["group"])}]
    strict = []
    for finding in table.source.findings:
        if finding.kind == "copies":
            random["split.name"] = Choice("stratified", "near-copies stay on one side")
            random["data.near_copies"] = Choice(finding.radius, finding.reason)
        elif _is_wanted(finding, ask, asked):
            strict.append(_settings(finding))
            random["split.name"] = Choice("stratified", "a stricter split leaves too few rows")
        else:
            random["split.name"] = Choice("stratified", "see the note")
        if finding.kind == "group" and not finding.is_open:
            random["data.group"] = Choice(None, f"{quoted(finding.column)} may be on both sides")
    if len(strict) == 2:  # By groups and by time at once, which few tables have the rows for.
        by_group, by_time = sorted(strict, key=lambda settings: "data.group" not in settings)
        strict.insert(0, by_group | by_time)
    return [*(random | settings for settings in strict), random]


def _is_wanted(finding: Finding, ask: Ask, asked: Settings) -> bool:
    """Whether the split should follow a finding. Unless the user says, only if it is clear."""
    if "split.name" in asked:
        is_named = asked["split.name"].value == finding.settings["split"]
        return is_named or (finding.kind == "group" and not finding.is_open)
    where = quoted(finding.column) or "the file"
    if finding.kind == "group":
        evidence = f"Rows that share {where} tell each other's labels: {finding.reason}."
        question = f"Will the model predict for new values of {where}?"
    else:
        evidence = f"Rows that are close in {where} tell each other's labels: {finding.reason}."
        question = "Will the model predict rows that come after these?"
    return ask(evidence, question, not finding.is_open)


def _settings(finding: Finding) -> Settings:
    settings = {}
    for key, value in finding.settings.items():
        if key == "split":
            reason = _REASONS[value] if finding.column else f"{_REASONS[value]}: {finding.reason}"
            settings["split.name"] = Choice(value, reason)
        elif isinstance(value, tuple):
            settings[key] = Choice(list(value), finding.reason)
        elif key in ("data.group", "data.time", "data.crossed"):
            settings[key] = column_choice(value, _REASONS.get(key, finding.reason))
        else:
            settings[key] = Choice(value, _REASONS[key])
    if finding.crossed:
        settings["split.test_size"] = Choice(_CROSSED_TEST_SIZE, "of each column's subjects")
    return settings


def changed_kinds(table: Table, layout: Layout, given: Collection[str]) -> dict[str, Choice]:
    """Return new kinds for columns that name subjects or leak, except for those `given`."""
    changed, group = {}, layout.group
    if isinstance(group, str) and not layout.group_pattern and group in table.frame:
        if table.frame[group].nunique() > _MAX_GROUPS_AS_CATEGORY:
            changed[group] = Choice("identifier", "it names the subjects")
        elif group in layout.columns or group in layout.withheld:
            changed[group] = Choice("category", "it names the subjects, so no model gets it")
    elif isinstance(group, str):
        changed[group] = Choice("identifier", "its stem names the subjects")
    for name in _leaking_dates(table):
        changed[name] = Choice("identifier", "the classes were recorded one after another: a leak")
    return {name: choice for name, choice in changed.items() if name not in given}


def _leaking_dates(table: Table) -> Iterator[str]:
    """Yield the dates that follow the order of a file that is sorted by class."""
    layout = table.source.layout
    codes = label_codes(table.frame[layout.target])
    is_sorted = np.count_nonzero(np.diff(codes)) < 1.5 * len(pd.unique(codes))
    for name in (name for name, kind in layout.columns.items() if kind == "time"):
        if is_sorted and runs_in_order(table.frame[name].to_numpy()):
            yield name


def date_features(table: Table, data: Dataset, rows: np.ndarray) -> Settings:
    """Choose the parts of dates that bear on the label in the training `rows`."""
    layout, codes = data.source.layout, data.codes_at(rows)
    dates = [name for name, kind in layout.columns.items() if kind == "time"]
    if not dates or len(dates) == len(layout.columns):
        return {}
    features = data.features.frame
    days = [features.get(f"{n}_elapsed", TimeColumn(table.frame[n], None).days) for n in dates]
    days = [np.asarray(column)[rows] for column in days]

    def matters(period: float) -> bool:
        return any(_tells_label(column % period, codes) for column in days)

    choices = {}
    if not any(_tells_label(column, codes) for column in days):
        choices["features.calendar"] = Choice(
            [], "or [elapsed]; the date says nothing of the label"
        )
        # Cycles are tested only without a trend, which would make each of them seem to matter.
        if cycles := [name for name, period in (("hour", 1), ("weekday", 7)) if matters(period)]:
            choices["features.cyclic"] = Choice(cycles, "these bear on the label")
    return choices


def _tells_label(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether rows with close values share their class more often than chance explains."""
    if len(values) < 20:
        return True
    # Rows with equal values are shuffled, or the file's order would count as their effect.
    rows = np.random.default_rng(0).permutation(len(values))[:500_000]
    classes = classes[rows[np.argsort(values[rows], kind="stable")]]
    lags = range(1, min(33, len(rows) // 10 + 1))
    chance = float(((np.bincount(classes) / len(classes)) ** 2).sum())
    excess = np.mean([np.mean(classes[lag:] == classes[:-lag]) for lag in lags]) - chance
    error = (chance * (1 - chance) / (len(classes) * len(lags))) ** 0.5
    return bool(excess > max(_SURE * error, _MIN_EXCESS * min(chance, 1 - chance)))
