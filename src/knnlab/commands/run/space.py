"""The values that sweep overrides allow: lists of choices, and intervals."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice, product
from random import Random
from typing import cast

from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException

from knnlab.config.compose import ProjectLoader
from knnlab.config.overrides import parse
from knnlab.errors import UserError

MAX_TRIALS = 10_000
Point = tuple[str, ...]  # an override for each dimension of a space
_TUNABLE = ("model.", "scaler.", "features.", "decision.threshold.")


@dataclass(frozen=True)
class Choices:
    lines: tuple[str, ...]
    ordered: bool = False  # a range, whose neighbouring values are alike

    @property
    def size(self) -> float:
        return len(self.lines)

    @property
    def examples(self) -> Sequence[str]:
        """The overrides to check before a search: if these are valid, so are the rest."""
        return (self.lines[0], self.lines[-1]) if self.ordered else self.lines

    def draw(self, random: Random) -> str:
        return random.choice(self.lines)


@dataclass(frozen=True)
class Interval:
    """A range of numbers, both ends included. If the ends are `int`s, it holds whole numbers."""

    key: str
    low: float
    high: float
    log: bool

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if isinstance(self.low, int) else math.inf

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(self.line(self.low + step) for step in range(int(self.size)))

    @property
    def examples(self) -> Sequence[str]:
        return self.line(self.low), self.line(self.high)

    def line(self, value: float) -> str:
        short = round(value) if isinstance(self.low, int) else float(f"{value:.6g}")
        return f"{self.key}={min(max(short, self.low), self.high)}"

    def draw(self, random: Random) -> str:
        margin = 0.5 if isinstance(self.low, int) else 0  # gives the ends their full share
        ends = self.low - margin, self.high + margin
        if self.log:
            return self.line(math.exp(random.uniform(*map(math.log, ends))))
        return self.line(random.uniform(*ends))


Dimension = Choices | Interval


def dimension(override: Override, loader: ProjectLoader) -> Dimension:
    """Return the values that one override allows. One that sweeps nothing allows a single value."""
    if not override.is_sweep_override():
        return Choices((str(override.input_line),))
    key = override.get_key_element()
    if override.is_interval_sweep():
        span = cast(IntervalSweep, override.value())
        low, high, log = cast(float, span.start), cast(float, span.end), "log" in span.tags
        if not (0 if log else -math.inf) < low < high < math.inf:
            raise UserError(
                f"{override.input_line} needs finite ends, the lower first, and under tag(log) "
                "above 0."
            )
        return Interval(key, low, high, log)
    try:
        iterator = replace(override, config_loader=loader).sweep_string_iterator()
        lines = tuple(f"{key}={value}" for value in islice(iterator, MAX_TRIALS + 1))
    except (ValueError, HydraException) as error:
        raise UserError(f"Cannot list {override.input_line} ({error}). Change its range.") from None
    if not 0 < len(lines) <= MAX_TRIALS:
        raise UserError(
            f"{override.input_line} must give 1 to {MAX_TRIALS:,} trials. Change its range."
        )
    return Choices(lines, override.is_range_sweep())


def search_space(loader: ProjectLoader, overrides: Sequence[str]) -> dict[str, Dimension]:
    """Return each override's values by its key. Only tunable settings may have several."""
    space = {}
    for override in deepcopy([parse(line) for line in overrides]):
        if isinstance(sweep := override.value(), ChoiceSweep | RangeSweep):
            sweep.shuffle = False  # a seeded search needs the values in the same order each time
        key = override.key_or_group.removesuffix(".name")
        space[key] = dimension(override, loader)
        if space[key].size > 1 and not f"{key}.".startswith(_TUNABLE):
            raise UserError(
                f"{key} cannot be tuned: its values would not share their validation rows or "
                "their score. Give it one value, or sweep it with a plain `knnlab run -m`."
            )
    return space


def size(dimensions: Sequence[Dimension]) -> float:
    return math.prod(float(each.size) for each in dimensions)


def random_points(dimensions: Sequence[Dimension], seed: int) -> Iterator[Point]:
    """Yield points at random, each once, until no new one turns up."""
    random, repeats = Random(seed), 0
    seen: set[Point] = set()
    while len(seen) < size(dimensions) and repeats < 100 * (len(seen) + 1):
        point = tuple(each.draw(random) for each in dimensions)
        repeats = repeats + 1 if point in seen else 0
        if not repeats:
            seen.add(point)
            yield point


def points(dimensions: Sequence[Dimension], most: int) -> list[Point]:
    """List every point of the space, or `most` random ones if it has more than that."""
    if size(dimensions) <= most:
        return list(product(*(each.lines for each in dimensions)))
    return list(islice(random_points(dimensions, seed=0), most))
