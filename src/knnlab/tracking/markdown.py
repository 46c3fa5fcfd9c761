"""Markdown for MLflow's UI, in descriptions and in files."""

import re
from collections.abc import Iterable, Sequence

NOTE_TAG = "mlflow.note.content"


def plain(text: str) -> str:
    """Escape users' text for Markdown, with entities because MLflow shows some backslashes.

    >>> plain("<b> val_mae a|_b_")
    '&#60;b&#62; val_mae a&#124;&#95;b&#95;'
    """
    special = r"[\\`*\[\]<>&|~#@\n\r]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", text)


def as_text(markdown: str) -> str:
    """Undo `plain`. Stored descriptions may also escape with backslashes."""
    escapes = r"&#(\d{2,3});|\\([\\`*_\[\]<>])"
    return re.sub(escapes, lambda found: found[2] or chr(int(found[1])), markdown)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
