"""Make an iterator's next item on another thread, while the caller works on this one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the items, none of which may be None. An error is raised in its turn.

    Once begun, it cannot go on in a forked process.

    >>> list(one_ahead(iter("abc")))
    ['a', 'b', 'c']
    """
    context = copy_context()

    def fetch() -> T | None:
        return context.run(lambda: next(items, None))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(fetch)
        while (item := coming.result()) is not None:
            coming = pool.submit(fetch)
            yield item
