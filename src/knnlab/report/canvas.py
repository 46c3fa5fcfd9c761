"""The figure that every plot draws on: one style, users' text as text, the same bytes each time."""

import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.ticker import AutoLocator, MaxNLocator, ScalarFormatter
from noto_cjk_sans_otc import FONT_PATH as CJK_FONT

# Tableau's colours, strong ones first, without the greys: grey stands for "all the others".
COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22"),
    *("#17becf", "#222222", "#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94"),
)
GREY = "#d4d4d4"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 10,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}
DOTS_PER_INCH = 110
TITLE_CHARACTERS_PER_INCH = 9
NOTE_CHARACTERS_PER_INCH = 14
PHONE_INCHES = 3.7  # a figure this wide has its text at full size across a phone
PAGE_DOTS_PER_INCH = 192  # twice a browser's, for a phone's screen
_on_page = ContextVar("on_page", default=False)
DEFAULT_FAMILY = "DejaVu Sans"  # ships with matplotlib

log = logging.getLogger(__name__)


@contextmanager
def on_page() -> Iterator[None]:
    """Within the block, draw for a web page: sharper, and narrow enough for a phone."""
    token = _on_page.set(True)
    try:
        yield
    finally:
        _on_page.reset(token)


def is_on_page() -> bool:
    return _on_page.get()


def fitted(width: float) -> float:
    """Narrow a width in inches to a phone's, on a web page."""
    return min(width, PHONE_INCHES) if is_on_page() else width


@contextmanager
def canvas(
    path: Path,
    size: tuple[float, float],
    *,
    title: str,
    texts: Iterable[str],
    note: str = "",
    wide: bool = False,
) -> Iterator[Figure]:
    """Yield a figure of `size` inches, then save it as a PNG.

    `texts` is all the user's text that will be drawn, for the choice of fonts. `note` goes below
    the plot, to say what was left out. A `wide` figure keeps its size on a web page too.
    """
    with mpl.rc_context(), warnings.catch_warnings():
        # `families_for` reports missing characters once, with the fix.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE)
        mpl.rcParams["font.family"] = families_for([title, note, *texts])
        if fitted(size[0]) < size[0] and not wide:
            size = PHONE_INCHES, PHONE_INCHES
        dots = PAGE_DOTS_PER_INCH if is_on_page() else DOTS_PER_INCH
        figure = Figure(figsize=size, dpi=dots, layout="constrained")
        if title:
            figure.suptitle(wrap(title, size[0] * TITLE_CHARACTERS_PER_INCH), fontsize=12)
        if note:
            note = wrap(note, size[0] * NOTE_CHARACTERS_PER_INCH)
            figure.supxlabel(note, fontsize=8.5, color="#555555")
        yield figure
        _separate_thousands(figure)
        path.parent.mkdir(parents=True, exist_ok=True)
        FigureCanvasAgg(figure).print_png(
            path, metadata={"Software": None}, pil_kwargs={"compress_level": 3}
        )


def _separate_thousands(figure: Figure) -> None:
    """Write large numbers on an axis as 250,000, in place of 250000 or a factor of 1e6."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        is_large = max(map(abs, axis.get_view_interval())) >= 10_000
        if is_large and isinstance(axis.get_major_formatter(), ScalarFormatter):
            axis.set_major_formatter("{x:,.12g}")
            if axis.axis_name == "x" and isinstance(axis.get_major_locator(), AutoLocator):
                axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))


def shorten(text: object, width: int = 26) -> str:
    """Fit text on one line of `width` columns, keeping both ends, where names tend to differ.

    >>> shorten("customer_satisfaction_in_2024", 15)
    'custome…in_2024'
    """
    line = " ".join(str(text).split())
    room = _characters_in(width, line)
    if len(line) <= room:
        return line
    half = (room - 1) // 2
    return f"{line[:half]}…{line[-half:]}"


def others(count: int) -> str:
    """Name the group of classes or categories that a plot has no room to show singly."""
    return "(1 other)" if count == 1 else f"({count:,} others)"


def wrap(text: str, width: float) -> str:
    """Break text into at most six lines of `width` columns."""
    return textwrap.fill(text, _characters_in(width, text), max_lines=6, placeholder=" …")


def _characters_in(width: float, text: str) -> int:
    """How many characters like those of `text` fill `width` columns; Chinese ones take two."""
    wide = sum(east_asian_width(character) in "WF" for character in text)
    return int(width / (1 + wide / max(len(text), 1)))


def families_for(texts: Iterable[str]) -> list[str]:
    """Return font families that together cover `texts`; say what to install if none do."""
    families = [DEFAULT_FAMILY]
    wanted = {character for text in texts for character in text if character.isprintable()}
    missing = wanted - _covered(FT2Font(font_manager.findfont(DEFAULT_FAMILY)), wanted)
    for path in _font_files() if missing else ():
        try:
            font = FT2Font(path)
            if not (covered := _covered(font, missing)):
                continue
            _register(path)
        except (OSError, RuntimeError):  # unreadable, or bitmaps only, as colour emoji are
            continue
        # The CJK collection lists its Japanese face first; prefer the Chinese letter forms.
        families.append(font.family_name.replace("CJK JP", "CJK SC"))
        missing -= covered
        if not missing:
            break
    if missing:
        _advise("".join(sorted(missing)[:5]))
    return families


def _covered(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}


def _font_files() -> Iterator[str]:
    """Yield the packaged Chinese, Japanese and Korean font, then the system's, plain sans first.

    The system's are listed afresh because matplotlib's cache misses newly installed ones.
    """
    yield str(CJK_FONT)

    def preference(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        return "sans" not in name, "regular" not in name, path

    # macOS's LastResort claims every character and draws a box for it.
    paths = (path for path in font_manager.findSystemFonts() if "LastResort" not in path)
    yield from sorted(paths, key=preference)


@cache  # matplotlib would list the font again for every call
def _register(path: str) -> None:
    font_manager.fontManager.addfont(path)


@cache  # so that a command warns once, not for every plot
def _advise(characters: str) -> None:
    log.warning(
        "No installed font has %r, so plots show boxes instead. Install a font for that script "
        "(Debian, Ubuntu: apt install fonts-noto-core).",
        characters,
    )
