"""Curves of the validation score against k, the number of neighbours."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from knnlab.comparison.leaderboards import Leaderboard
from knnlab.comparison.parameters import describe, distinguishing
from knnlab.report.canvas import COLOURS, canvas, fitted, wrap

LINE_STYLES = ("-", "--", ":")
LINE_COLOURS = COLOURS[:10]
MAX_SERIES = len(LINE_STYLES) * len(LINE_COLOURS)
MAX_BANDS = 4
_INCHES = 6.9


def leaderboard_curves(board: Leaderboard, objective: str) -> pd.DataFrame | None:
    """Return the validation scores by k, best first, or None if no model ran with several k.

    Lines whose settings differ only in k form one series.
    """
    entries = [entry for entry in board.entries if "model.k" in entry.settings]
    tried = {(entry.settings["model"], entry.settings["model.k"]) for entry in entries}
    if len(tried) == len(dict(tried)):  # one k for each model
        return None
    keys = [key for key in board.keys if key not in ("scaler", "model.k")]
    return pd.DataFrame(
        {
            "scaler": entry.settings["scaler"],
            "series": f"{named.get('scaler', '')} {describe(named, keys)}".strip()
            or entry.settings["model"],
            "k": int(entry.settings["model.k"]),
            "score": entry.score(f"val_{objective}").mean,
        }
        for entry, named in zip(entries, distinguishing([e.settings for e in entries]), strict=True)
    )


def levels(board: Leaderboard, objective: str) -> list[tuple[str, float]]:
    """Name each model without a k beside its best validation score, best first."""
    found: dict[str, float] = {}
    for entry in board.entries:
        if "model.k" not in entry.settings:
            found.setdefault(entry.settings["model"], entry.score(f"val_{objective}").mean)
    return list(found.items())


def best_curves(curves: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep `most` of the ranked series: each scaler's best, then its second best, and so on."""
    series = curves.drop_duplicates("series")
    turn = series.groupby("scaler").cumcount().sort_values(kind="stable")
    return curves[curves["series"].isin(series["series"][turn.index[:most]])]


def plot_k_curves(
    curves: pd.DataFrame,
    path: Path,
    *,
    title: str,
    score_name: str,
    direction: int = 1,
    chosen: tuple[str, int] | None = None,
    flat: Sequence[tuple[str, float]] = (),
) -> None:
    """Draw a line for each `series`, of `score` against `k`, within a band of ± `error` if given.

    The legend below lists the series best first: highest, or lowest if `direction` is -1.
    The point `chosen`, given as (series, k), gets a star. Each name and score of `flat` gets a
    level line, for a model without a k.
    """
    ranked = _rank_series(curves.assign(score=curves["score"] * direction), chosen)
    shown = ranked[:MAX_SERIES]
    width = fitted(_INCHES)
    names = [wrap(series, 12 * (width - 1)) for series in (*shown, *dict(flat))]
    banded = shown if len(shown) <= MAX_BANDS else shown[:1]
    note = _curves_note(curves, len(ranked), len(banded))
    size = (width, 1.2 + width / 2 + sum(0.21 + 0.15 * name.count("\n") for name in names))
    with canvas(path, size, title=title, texts=[score_name, *names], note=note) as figure:
        axes = figure.add_subplot(xlabel="k (neighbours)", ylabel=score_name)
        lines = [
            _draw_curve(axes, curves[curves["series"] == series], rank, band=series in banded)
            for rank, series in enumerate(shown)
        ]
        for (_, score), style in zip(flat, cycle(("--", ":", "-."))):
            lines.append(axes.axhline(score, color="#222222", linestyle=style, linewidth=1.2))
        if chosen:
            point = curves[(curves["series"] == chosen[0]) & (curves["k"] == chosen[1])]
            lines += axes.plot(point["k"], point["score"], "*", ms=15, c="gold", mec="k", zorder=4)
            names.append(f"chosen: k = {chosen[1]}")
        _scale_k_axis(axes, curves["k"])
        axes.grid()
        below = offset_copy(axes.transAxes, figure, y=-0.45)
        axes.legend(
            lines, names, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=below, borderpad=0
        )


def _rank_series(curves: pd.DataFrame, chosen: tuple[str, int] | None) -> list[str]:
    """Order the series by their best score, but the chosen one first."""
    peaks = curves.groupby("series", observed=True)["score"].max()
    ranked = peaks.sort_values(ascending=False, kind="stable").index
    return sorted(ranked, key=lambda series: chosen is None or series != chosen[0])


def _draw_curve(axes: Axes, curve: pd.DataFrame, rank: int, *, band: bool) -> Line2D:
    curve = curve.sort_values("k")
    style, hue = divmod(rank, len(LINE_COLOURS))
    colour = LINE_COLOURS[hue]
    if band and "error" in curve:
        error = curve["error"].astype(float)
        low, high = curve["score"] - error, curve["score"] + error
        axes.fill_between(curve["k"], low, high, color=colour, alpha=0.14, linewidth=0)
        if len(curve) == 1:
            axes.vlines(curve["k"], low, high, color=colour, alpha=0.4)
    (line,) = axes.plot(curve["k"], curve["score"], color=colour, linestyle=LINE_STYLES[style])
    line.set(linewidth=1.2 if rank else 2.2, zorder=3 - rank / MAX_SERIES)
    line.set(marker="o" if len(curve) <= 15 else "", markersize=4)
    return line


def _scale_k_axis(axes: Axes, k: pd.Series) -> None:
    """Use whole numbers, on a log scale if small values of k would otherwise be crowded."""
    if k.max() > 60 * k.min():
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _curves_note(curves: pd.DataFrame, series: int, bands: int) -> str:
    notes = []
    if series > MAX_SERIES:
        notes.append(f"The best {MAX_SERIES} of {series:,} curves.")
    if bands < series and "error" in curves and curves["error"].notna().any():
        notes.append("Only the first curve's error band is drawn.")
    return " ".join(notes)
