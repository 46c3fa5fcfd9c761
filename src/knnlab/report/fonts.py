"""Finding fonts for the scripts that a plot's text uses."""

import logging
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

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
        families.append(font.family_name)
        missing -= covered
        if not missing:
            break
    if missing:
        _advise("".join(sorted(missing)[:5]))
    return families


def _covered(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}


def _font_files() -> list[str]:
    """List fonts afresh, plain sans faces first: matplotlib's cache misses newly installed ones."""

    def preference(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        return "sans" not in name, "regular" not in name, path

    # macOS's LastResort claims every character and draws a box for it.
    paths = (path for path in font_manager.findSystemFonts() if "LastResort" not in path)
    return sorted(paths, key=preference)


@cache
def _register(path: str) -> None:
    font_manager.fontManager.addfont(path)


@cache
def _advise(characters: str) -> None:
    log.warning(
        "No installed font has %r, so plots show boxes instead. Install the Noto fonts "
        "(Debian, Ubuntu: apt install fonts-noto-core fonts-noto-cjk).",
        characters,
    )
