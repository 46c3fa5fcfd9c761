"""Finding fonts for the scripts that a plot's text uses."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from noto_cjk_sans_otc import FONT_PATH as CJK_FONT

DEFAULT_FAMILY = "DejaVu Sans"  # ships with matplotlib

log = logging.getLogger(__name__)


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
