import subprocess
import sys
import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.text import Text

from knnlab.report.canvas import shorten
from knnlab.report.class_counts import confusion_table
from knnlab.report.curves import plot_k_curves
from knnlab.report.data_plots import plot_map, plot_pairs
from knnlab.report.result_plots import draw_confusion, plot_weights


def pairs(names, path):
    features = pd.DataFrame({names[0]: range(len(names)), "kind": names})
    plot_pairs(features, pd.Series(names), path, title=names[0])


def chart(names, path):
    x = pd.Series(range(len(names)), dtype=float)
    plot_map(x, x, pd.Series(names), path, title=names[0])


def confusion(names, path):
    codes = np.arange(len(names))
    draw_confusion(confusion_table(codes, codes, pd.Index(names)), path, title=names[0])


def curves(names, path):
    table = pd.DataFrame({"series": names, "k": 1, "score": 0.5})
    plot_k_curves(table, path, title=names[0], score_name=names[0])


def weights(names, path):
    plot_weights(dict.fromkeys(names, 1.0), path, title=names[0])


every_plot = pytest.mark.parametrize("plot", [pairs, chart, confusion, curves, weights])


@every_plot
def test_awkward_names_are_drawn_as_written_and_fit(plot, tmp_path, drawn, caplog):
    names = [r"$\nonsense{$", "_private", "不喜欢", "한국어", "long " * 500, "长" * 500]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # matplotlib warns when its layout collapses
        plot(names, tmp_path / "plots" / "plot.png")
    assert set(names[:4]) <= {text.get_text() for text in drawn[0].findobj(Text)}
    assert not caplog.records


@every_plot
def test_bytes_depend_on_the_data_alone(plot, tmp_path):
    plot(["a", "b"], tmp_path / "first.png")
    with mpl.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        plot(["a", "b"], tmp_path / "second.png")
        assert mpl.rcParams["axes.facecolor"] == "black"
    assert (tmp_path / "first.png").read_bytes() == (tmp_path / "second.png").read_bytes()


def test_chinese_is_not_boxes_on_a_machine_without_fonts(tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    weights(["喜"], tmp_path / "first.png")
    weights(["欢"], tmp_path / "second.png")
    assert (tmp_path / "first.png").read_bytes() != (tmp_path / "second.png").read_bytes()


def test_a_script_without_a_font_gets_one_line_of_advice(tmp_path, monkeypatch, caplog, recwarn):
    (tmp_path / "broken.ttf").write_text("not a font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "broken.ttf")])
    weights(["नमस्ते"], tmp_path / "first.png")
    weights(["नमस्ते"], tmp_path / "second.png")
    (advice,) = caplog.messages
    assert "apt install fonts-noto-core" in advice
    assert not recwarn.list


def test_shortened_names_keep_their_ends_apart():
    first, second = (shorten(f"{'answer to question ' * 9}{number}") for number in (1, 2))
    assert first != second
    assert len(first) <= 26


def test_only_drawing_loads_matplotlib_and_nothing_loads_pyplot():
    script = (
        "import sys, knnlab.report.class_counts; assert 'matplotlib' not in sys.modules;"
        "from knnlab.report import curves, data_plots, result_plots;"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
