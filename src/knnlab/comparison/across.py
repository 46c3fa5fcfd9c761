"""Each setting's test score under every kind of split. Nothing here is ranked."""

from collections.abc import Sequence
from dataclasses import dataclass

from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard, Score, grouped
from knnlab.comparison.settings import Settings, describe, differing, natural_order

_SPLIT_KEYS = ("split", "split.test_size", "split.folds")


@dataclass(frozen=True)
class SplitColumn:
    name: str  # such as `random 25%`
    optimistic: bool


@dataclass(frozen=True)
class Across:
    columns: Sequence[SplitColumn]
    keys: Sequence[str]
    rows: Sequence[tuple[Settings, dict[SplitColumn, Score]]]
    left_out: list[Settings]


def across_splits(data: DataLeaderboards, objective: str, most: int | None) -> Across | None:
    """None if all runs have one kind of split.

    Past `most` settings, it keeps those with the most splits and the best validation ranks.
    """
    columns = grouped(data.boards, lambda b: SplitColumn(str(b.split), b.optimistic))
    if len(columns) < 2:
        return None
    scores: dict[frozenset[tuple[str, str]], dict[SplitColumn, Score]] = {}
    best_rank: dict[frozenset[tuple[str, str]], int] = {}
    for column, boards in columns.items():
        for board in sorted(boards, key=_most_seeds_first):
            for rank, entry in enumerate(board.entries):
                key = frozenset(
                    item for item in entry.settings.items() if item[0] not in _SPLIT_KEYS
                )
                scores.setdefault(key, {}).setdefault(column, entry.score(objective))
                best_rank[key] = min(rank, best_rank.get(key, rank))
    keys = differing([dict(key) for key in scores])
    kept = sorted(scores, key=lambda key: (-len(scores[key]), best_rank[key]))[:most]
    kept.sort(key=lambda key: natural_order(describe(dict(key), keys)))
    rows = [(dict(key), scores[key]) for key in kept]
    return Across(list(columns), keys, rows, [dict(key) for key in scores.keys() - kept])


def _most_seeds_first(board: Leaderboard) -> int:
    return -len(board.seeds)
