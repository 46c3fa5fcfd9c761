import pandas as pd
import pytest

from knnlab.report.canvas import PHONE_INCHES, on_page
from knnlab.report.curves import MAX_SERIES, plot_k_curves
from knnlab.report.result_plots import MAX_WEIGHTS, plot_weights


def curves(count, ks):
    rows = [(f"s{number}", k, number + k / 1000) for number in range(count) for k in ks]
    return pd.DataFrame(rows, columns=["series", "k", "score"])


def test_curves_run_in_order_of_k_with_bands_and_a_star_on_the_choice(tmp_path, drawn):
    table = curves(2, [5, 1, 3]).assign(error=0.25)
    plot_k_curves(table, tmp_path / "k.png", title="", score_name="accuracy", chosen=("s0", 3))
    (axes,) = drawn[0].axes
    first, _, star = axes.lines
    assert first.get_xydata().tolist() == [[1, 0.001], [3, 0.003], [5, 0.005]]
    assert star.get_xydata().tolist() == [[3, 0.003]]
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((0.001 - 0.25, 0.005 + 0.25))
    assert [text.get_text() for text in axes.get_legend().texts] == ["s0", "s1", "chosen: k = 3"]


def test_of_many_curves_the_best_are_drawn_each_in_its_own_style(tmp_path, drawn):
    table = curves(40, [1, 10, 100]).assign(error=0.1)
    plot_k_curves(table, tmp_path / "k.png", title="", score_name="accuracy")
    (axes,) = drawn[0].axes
    assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == MAX_SERIES
    assert axes.get_legend().texts[0].get_text() == "s39"
    assert len(axes.collections) == 1
    assert "30 of 40 curves" in drawn[0].get_supxlabel()


def test_the_heaviest_weights_come_first(tmp_path, drawn):
    plot_weights({f"f{number}": number for number in range(60)}, tmp_path / "w.png", title="")
    (axes,) = drawn[0].axes
    assert [bar.get_width() for bar in axes.patches] == list(range(59, 59 - MAX_WEIGHTS, -1))
    assert axes.get_yticklabels()[0].get_text() == "f59"
    assert "40 heaviest of 60" in drawn[0].get_supxlabel()


def test_a_plot_for_a_page_fits_a_phone_and_separates_thousands(tmp_path, drawn):
    table = curves(2, [1, 3]).assign(score=[1e6, 2e6, 3e6, 4e6])
    with on_page():
        plot_k_curves(table, tmp_path / "k.png", title="", score_name="", flat=[("linear", 2.5e6)])
    (axes,) = drawn[0].axes
    assert drawn[0].get_figwidth() == PHONE_INCHES
    assert "2,000,000" in [label.get_text() for label in axes.get_yticklabels()]
    assert axes.lines[-1].get_ydata() == [2.5e6, 2.5e6]
    assert axes.get_legend().texts[-1].get_text() == "linear"
