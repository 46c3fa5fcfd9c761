"""A board's validation scores as curves against k."""

import pandas as pd

from knnlab.comparison.leaderboards import Leaderboard
from knnlab.comparison.settings import describe

_MAX_CURVES = 12


def k_curves(board: Leaderboard, objective: str) -> pd.DataFrame | None:
    """A series for each scaler and whatever else differs; None if k never varies.

    Among many series, every scaler keeps its best few.
    """
    if "model.k" not in board.keys:
        return None
    keys = ["scaler", *(key for key in board.keys if key not in ("scaler", "model.k"))]
    points = pd.DataFrame(
        {
            "scaler": entry.settings["scaler"],
            "series": describe(entry.settings, keys).removeprefix("scaler="),
            "k": int(entry.settings["model.k"]),
            "score": entry.score(f"val_{objective}").mean,
        }
        for entry in board.entries
        if "model.k" in entry.settings
    )
    each = max(_MAX_CURVES // points["scaler"].nunique(), 1)
    best = points.drop_duplicates("series").groupby("scaler").head(each)  # the lines are ranked
    return points[points["series"].isin(best["series"])]
