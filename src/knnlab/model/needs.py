"""Finds what a model needs, among columns or files, by trying it without them."""

from collections.abc import Callable, Sequence


def needed(names: Sequence[str], works_without: Callable[[list[str]], bool]) -> list[str]:
    """The names that cannot be spared. They are tried by halves, since few of many are needed.

    >>> needed("abcde", lambda spared: "b" not in spared and not {"d", "e"} <= {*spared})
    ['b', 'e']
    """
    spared: list[str] = []

    def spare(some: Sequence[str]) -> None:
        if works_without([*spared, *some]):
            spared.extend(some)
        elif len(some) > 1:
            spare(some[: len(some) // 2])
            spare(some[len(some) // 2 :])

    if names:
        spare(names)
    return sorted({*names} - {*spared}, key=names.index)
