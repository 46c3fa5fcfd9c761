"""Plots validation scores with a line for each choice of settings, whether or not it has a k."""

from pathlib import Path

import pandas as pd

from knnlab.report.canvas import COLOURS, canvas, wrap

_MAX_LINES = 20
_NAME_WIDTH = 40


def plot_ranking(ranked: pd.DataFrame, path: Path, *, title: str, score_name: str) -> None:
    """Draw `ranked`, best first. Its columns are name, model, score and perhaps `without`.

    Of too many lines, each model's best is kept, then its second best, and so on.
    """
    ranked = ranked.reset_index(drop=True)
    turn = ranked.groupby("model").cumcount().sort_values(kind="stable")
    lines = ranked.loc[sorted(turn.index[:_MAX_LINES])]
    names, places = [wrap(name, _NAME_WIDTH) for name in lines["name"]], range(len(lines))
    note = ""
    if len(lines) < len(ranked):
        note = f"{len(lines)} of {len(ranked):,} are drawn: the best of each model in turn."
    height = 1.8 + len(names) * (0.14 + 0.16 * max(name.count("\n") + 1 for name in names))
    with canvas(path, (6.9, height), title=title, texts=[score_name, *names], note=note) as figure:
        axes = figure.add_subplot(xlabel=score_name, ylim=(len(lines) - 0.5, -0.5))
        axes.set_yticks(places, names)
        axes.plot(lines["score"], places, "o", color=COLOURS[0], label="with every column")
        if "without" in lines and lines["without"].notna().any():
            label = "without what gives the label away"
            axes.plot(lines["without"].astype(float), places, "D", color=COLOURS[1], label=label)
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1))
        axes.grid()
