"""Messages of work under way. Bars show on a terminal only, once a step proves slow."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

QUIET_SECONDS = 1.5


def say(text: str, stream: TextIO | None = None) -> None:
    """Print at once. If the reader, such as `head`, has gone, the work goes on without it."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        discard_output(stream)


def remark(text: str) -> None:
    say(text, sys.stderr)


def printable(text: str) -> str:
    r"""Spell out control characters, so that a user's text sends the terminal no escape codes.

    >>> print(printable("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    joiners = "\u200c\u200d"  # are part of words in Persian and Indian scripts
    return "".join(c if c.isprintable() or c in joiners else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def discard_output(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes the amount of work just done, out of `total`."""
    from tqdm import tqdm

    with tqdm(
        desc=description,
        total=total,
        file=sys.stderr,
        disable=None,
        delay=QUIET_SECONDS,
        leave=False,
        bar_format="{desc} {percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left",
    ) as bar:
        yield bar.update


@contextmanager
def share_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work done so far, rising to 1."""
    done = 0.0

    def report(share: float) -> None:
        nonlocal done
        advance(share - done)
        done = share

    with progress(description, 1) as advance:
        yield report
