"""Share the slow parts of opening a file between passes over it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_kept: ContextVar[dict[Hashable, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing_reads() -> Iterator[None]:
    """Keep what `reused` computes until the outermost such block ends."""
    outer = _kept.get()
    token = _kept.set({} if outer is None else outer)
    try:
        yield
    finally:
        _kept.reset(token)


def reused(key: Hashable, compute: Callable[[], T]) -> T:
    """Return what `compute` gives, or gave for this key inside the current `reusing_reads`."""
    if (kept := _kept.get()) is None:
        return compute()
    if key not in kept:
        kept[key] = compute()
    return kept[key]
