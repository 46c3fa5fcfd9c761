import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg


@pytest.fixture
def drawn(monkeypatch):
    """The figures that plots save during the test. They are still drawn and written."""
    figures = []
    print_png = FigureCanvasAgg.print_png

    def keep_and_print(canvas, *args, **kwargs):
        figures.append(canvas.figure)
        print_png(canvas, *args, **kwargs)

    monkeypatch.setattr(FigureCanvasAgg, "print_png", keep_and_print)
    return figures
