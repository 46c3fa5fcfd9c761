"""Writes numbers and users' text for people to read."""

import math
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Any

import pandas as pd
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from knnlab.progress import counted, printable

_CONSOLE = Console()
_SEPARATED_FROM = 10_000  # smaller numbers may be years


def amount(value: float, digits: int = 6, like: float | None = None) -> str:
    """Write a number to the decimal place at which it, or one that it is `like`, has `digits`.

    >>> amount(62592.87309), amount(1955.0), amount(-122.25714), amount(3.14159, 2, like=0.5)
    ('62,593', '1955', '-122.257', '3.14')
    """
    size = abs(like or value)
    if not 1e-9 < size < 1e15:
        return f"{value:z.{digits}g}"
    places = max(digits - 1 - math.floor(math.log10(size)), 0) if size < _SEPARATED_FROM else 0
    text = f"{value:z,.{places}f}" if abs(value) >= _SEPARATED_FROM else f"{value:z.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text


def percent(share: float, whole_from: float = 0.1) -> str:
    """Write a share, without rounding it to none or to all. Below `whole_from` it has a decimal.

    >>> [percent(share) for share in (0, 0.0001, 0.0123, 0.04, 0.456, 0.998, 1)]
    ['0%', '<0.1%', '1.2%', '4%', '46%', '>99%', '100%']
    """
    share = round(share, 9)
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{round(100 * share, 1 if share < whole_from else 0):g}%"


def cell(value: Any, width: int = 60) -> str:
    r"""Write a table's value on one line. Text is escaped, and cut to `width` screen columns.

    >>> print(cell("Late\n again\x1b[2J, and broken", 20))
    Late again\x1b[2J,…
    """
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, float):
        return amount(value)
    if isinstance(value, bytes):  # a vector; see data/vectors.py
        return f"({counted(len(value) // 4, 'number')})"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    text = printable(" ".join(str(value).split())[: 10 * width])
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1).rstrip()}…"


def wrapped(paragraphs: Iterable[str], width: int) -> list[str]:
    """Break text into lines. Unlike `textwrap`, it allows for characters of double width."""
    lines = (Text(text).wrap(_CONSOLE, width) for text in paragraphs if text)
    return [line.plain.rstrip() for line in chain.from_iterable(lines)]


def quote(value: Any) -> str:
    return f"“{cell(value)}”"
