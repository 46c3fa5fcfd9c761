"""A leaderboard's validation scores as curves against k."""

import pandas as pd

from knnlab.comparison.leaderboards import Leaderboard
from knnlab.comparison.settings import describe, telling


def k_curves(board: Leaderboard, objective: str) -> pd.DataFrame | None:
    """A series for each scaler and whatever else differs, best first; None if k never varies."""
    entries = [entry for entry in board.entries if "model.k" in entry.settings]
    tried = {(entry.settings["model"], entry.settings["model.k"]) for entry in entries}
    if len(tried) == len(dict(tried)):  # one k for each model
        return None
    keys = [key for key in board.keys if key not in ("scaler", "model.k")]
    return pd.DataFrame(
        {
            "scaler": entry.settings["scaler"],
            "series": f"{entry.settings['scaler']} {describe(named, keys)}".strip(),
            "k": int(entry.settings["model.k"]),
            "score": entry.score(f"val_{objective}").mean,
        }
        for entry, named in zip(entries, telling([e.settings for e in entries]), strict=True)
    )


def best_curves(curves: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep `most` of the ranked series: each scaler's best, then its second best, and so on."""
    series = curves.drop_duplicates("series")
    turn = series.groupby("scaler").cumcount().sort_values(kind="stable")
    return curves[curves["series"].isin(series["series"][turn.index[:most]])]
