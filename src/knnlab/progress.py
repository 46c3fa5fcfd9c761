"""News of long steps, on standard error. Bars show on a terminal only, once a step proves slow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

QUIET_SECONDS = 1.5


def remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes the amount of work just done, out of `total`."""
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
