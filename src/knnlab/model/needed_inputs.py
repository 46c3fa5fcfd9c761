"""Finds what a model needs, among columns or files, by trying it without them."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from knnlab.errors import UserError
from knnlab.features.custom import same_values
from knnlab.features.derive import derive
from knnlab.model.card import Card
from knnlab.project import Project


def needed(names: Sequence[str], works_without: Callable[[list[str]], bool]) -> list[str]:
    """The names that cannot be left out, found by bisection because most usually can.

    >>> needed("abcde", lambda spared: "b" not in spared and not {"d", "e"} <= {*spared})
    ['b', 'e']
    """
    spared: list[str] = []

    def spare(some: Sequence[str]) -> None:
        if works_without([*spared, *some]):
            spared.extend(some)
        elif len(some) > 1:
            spare(some[: len(some) // 2])
            spare(some[len(some) // 2 :])

    if names:
        spare(names)
    return sorted({*names} - {*spared}, key=names.index)


def used_columns(rows: pd.DataFrame, card: Card, project: Project | None) -> list[str]:
    """The input columns without which these rows would have other features."""
    layout, features = card.source.layout, card.features
    if features.columns is None or (features.custom and project is None):
        return list(layout.columns)
    expected = derive(rows, layout, features, project)

    def works_without(names: list[str]) -> bool:
        try:
            made = derive(blanked(rows, names), layout, features, project)
        except UserError:
            return False
        return same_values(made.frame, expected.frame) and (
            # Only the re-ranker also reads each row's time.
            not card.model.has_batch_mode or pd.Series(made.days).equals(pd.Series(expected.days))
        )

    others = [name for name in layout.columns if name not in features.columns]
    unused = set(others).difference(needed(others, works_without))
    return [name for name in layout.columns if name not in unused]


def blanked(rows: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The rows with every value of these columns missing, and no category's name left."""
    rows = rows.copy(deep=False)
    for name in names:
        empty = rows[name].iloc[:0].reindex(rows.index)
        rows[name] = empty.cat.remove_unused_categories() if empty.dtype == "category" else empty
    return rows
