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
PHONE_INCHES = 4.4  # the widest figure whose text can be read across a phone
_on_page = ContextVar("on_page", default=False)
DEFAULT_FAMILY = "DejaVu Sans"  # ships with matplotlib

log = logging.getLogger(__name__)


@contextmanager
def on_page() -> Iterator[None]:
    """Within the block, draw for a web page: sharper, and narrow enough for a phone if possible."""
    token = _on_page.set(True)
    try:
        yield
    finally:
        _on_page.reset(token)


def fitted(width: float) -> float:
    """Narrow a width in inches to a phone's on a web page, unless it is that of several panels."""
    return min(width, PHONE_INCHES) if _on_page.get() and width < 7 else width


@contextmanager
def canvas(
    path: Path, size: tuple[float, float], *, title: str, texts: Iterable[str], note: str = ""
) -> Iterator[Figure]:
    """Yield a figure of `size` inches, then save it as a PNG.

    `texts` is all the user's text that will be drawn, for the choice of fonts. `note` goes below
    the plot, to say what was left out.
    """
    with mpl.rc_context(), warnings.catch_warnings():
        # `families_for` reports missing characters once, with the fix.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE)
        mpl.rcParams["font.family"] = families_for([title, note, *texts])
        size = fitted(size[0]), size[1] * fitted(size[0]) / size[0]
        dots = DOTS_PER_INCH * (1.5 if _on_page.get() else 1)
        figure = Figure(figsize=size, dpi=dots, layout="constrained")
        if title:
            figure.suptitle(wrap(title, size[0] * TITLE_CHARACTERS_PER_INCH), fontsize=12)
        if note:
            note = wrap(note, size[0] * NOTE_CHARACTERS_PER_INCH)
            figure.supxlabel(note, fontsize=8.5, color="#555555")
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        FigureCanvasAgg(figure).print_png(
            path, metadata={"Software": None}, pil_kwargs={"compress_level": 3}
        )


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
