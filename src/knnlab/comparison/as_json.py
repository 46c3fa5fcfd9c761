"""Leaderboards as plain values, for `knnlab compare --json` and the Python API."""

from collections.abc import Sequence
from typing import Any

from knnlab.comparison.leaderboards import DataLeaderboards, Entry, Leaderboard
from knnlab.comparison.recommendation import recommended
from knnlab.comparison.tables import across_splits
from knnlab.evaluation.uncertainty import LEVEL


def as_json(
    experiment: str, objective: str, compared: Sequence[DataLeaderboards]
) -> dict[str, Any]:
    return {
        "experiment": experiment,
        "objective": objective,
        "level": LEVEL,
        "leaderboards": [_board(d, board, objective) for d in compared for board in d.boards],
        "across_splits": [table for data in compared if (table := _across(data, objective))],
    }


def _data(data: DataLeaderboards) -> dict[str, Any]:
    return {
        "file": data.file,
        "rows": data.rows,
        "sha256": data.sha256,
        "simulated": data.simulated,
    }


def _board(data: DataLeaderboards, board: Leaderboard, objective: str) -> dict[str, Any]:
    return {
        "data": _data(data),
        "split": board.split._asdict() | {"group": board.split.group or None, "seeds": board.seeds},
        "optimistic": board.optimistic,
        "batch": board.batch,
        "set_apart": list(board.apart),
        "runs": [
            {"rank": rank, "recommended": entry is recommended(data)}
            | _entry(entry, board.keys, objective)
            for rank, entry in enumerate(board.entries, 1)
        ],
    }


def _entry(entry: Entry, keys: Sequence[str], objective: str) -> dict[str, Any]:
    validation, test = entry.score(f"val_{objective}"), entry.score(objective)
    return {
        "name": entry.runs[0].name,
        "run_ids": [run.run_id for run in entry.runs],
        "params": {key: entry.settings[key] for key in keys if key in entry.settings},
        "validation": validation.mean,
        "validation_sd": validation.spread,
        "test": test.mean,
        "test_sd": test.spread,
        "test_interval": entry.interval(objective),
        "verdict": entry.verdict.word,
        "p_value": entry.verdict.p_value,
        "note": entry.note or None,
    }


def _across(data: DataLeaderboards, objective: str) -> dict[str, Any] | None:
    across = across_splits(data, objective, None)
    if across is None:
        return None
    settings = [
        {
            "params": {key: settings[key] for key in across.keys if key in settings},
            "splits": [
                {"split": c.name, "optimistic": c.optimistic, "test": s.mean, "test_sd": s.spread}
                for c, s in scores.items()
            ],
        }
        for settings, scores in across.rows
    ]
    return {"data": _data(data), "settings": settings}
