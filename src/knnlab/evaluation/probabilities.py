"""The probability of every class for some rows, in memory that does not grow with the classes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

MANY_CLASSES = 100  # with more, work that costs rows x classes is done only on request
_PREFIX = "probabilities_"


class Priors(NamedTuple):
    """For the models behind some predictions, each class's share of the rows that they learned."""

    shares: np.ndarray  # (models, classes); each validation fold has its own model
    model: np.ndarray  # (rows,): the model that predicted each row

    @classmethod
    def of(cls, sizes: Sequence[int], rows: int) -> Self:
        """The priors of rows that one model predicted, whose classes have these `sizes`."""
        return cls(np.array([sizes]) / sum(sizes), np.zeros(rows, np.uint8))

    def at(self, codes: np.ndarray) -> np.ndarray:
        """The priors of each row's `codes`, shape (rows, n); 0 for -1 or a class never seen."""
        width = self.shares.shape[1]
        padded = _widened(self.shares, width + 1, 0)
        starts = self.model.astype(np.intp) * (width + 1)  # A code of -1 meets a padded cell too.
        return padded.take(starts[:, None] + np.minimum(codes, np.int32(width)))

    def typical(self) -> np.ndarray:
        """For each row, the prior of the average fitted row's class: the sum of squared priors."""
        return (self.shares**2).sum(axis=1)[self.model]


@dataclass(frozen=True)
class Probabilities:
    """Each row lists a few classes. Any other class has the row's `rest` times that class's prior.

    >>> priors = Priors.of([3, 1, 4], rows=1)
    >>> row = Probabilities(np.array([[2]]), np.array([[0.6]]), np.array([0.8]), *priors)
    >>> row.matrix(range(4))[0]
    array([0.3, 0.1, 0.6, 0. ])
    """

    codes: np.ndarray  # (rows, n): the listed classes, or -1
    listed: np.ndarray  # (rows, n): their probabilities, or 0
    rest: np.ndarray  # (rows,)
    priors: np.ndarray  # these two are the fields of `Priors`
    model: np.ndarray

    @classmethod
    def constant(cls, sizes: Sequence[int], rows: int) -> Self:
        """For every row, each class's share of the `sizes`."""
        none = np.empty((rows, 0), np.int32)
        return cls(none, np.empty(none.shape), np.ones(rows), *Priors.of(sizes, rows))

    @classmethod
    def of_two(cls, probability: np.ndarray, positive: int, negative: int) -> Self:
        """From the probability of the class `positive`; the class `negative` has the remainder."""
        codes = np.full((len(probability), 1), positive, np.int32)
        priors = Priors.of([0] * negative + [1], len(probability))
        return cls(codes, probability[:, None], 1 - probability, *priors)

    def of(self, codes: np.ndarray | int) -> np.ndarray:
        """Each row's probability of one class: its own entry of `codes`, or the same for all."""
        codes = np.broadcast_to(codes, self.rest.shape)[:, None]
        is_listed = self.codes == codes
        unlisted = self.rest * Priors(self.priors, self.model).at(codes)[:, 0]
        return np.where(is_listed.any(axis=1), (self.listed * is_listed).sum(axis=1), unlisted)

    def squares(self) -> np.ndarray:
        """Each row's sum of squared probabilities, over all classes."""
        priors = Priors(self.priors, self.model)
        unlisted = priors.typical() - (priors.at(self.codes) ** 2).sum(axis=1)
        return (self.listed**2).sum(axis=1) + self.rest**2 * unlisted

    def columns(self, codes: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield `of(code)` for each of many classes, without searching the lists each time."""
        rows, places = np.nonzero(self.codes >= 0)
        order = self.codes[rows, places].argsort()
        cells = rows[order], places[order]
        rows, listed, owners = cells[0], self.listed[cells], self.codes[cells]
        for code in codes:
            known = code < self.priors.shape[1]
            column = self.rest * (self.priors[:, code].take(self.model) if known else 0.0)
            own = slice(*owners.searchsorted(np.array([code, code + 1], owners.dtype)))
            column[rows[own]] = listed[own]
            yield column

    def matrix(self, codes: Collection[int]) -> np.ndarray:
        """The probabilities of these classes in full, shape (rows, classes)."""
        matrix = np.empty((len(codes), len(self.rest)))
        for place, column in enumerate(self.columns(codes)):
            matrix[place] = column
        return matrix.T

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        by_row = {name: array[rows] for name, array in vars(self).items() if name != "priors"}
        return replace(self, **by_row)

    @classmethod
    def joined(cls, parts: Sequence[Self | None]) -> Self | None:
        """The parts' rows, one after another. None if any part has no probabilities."""
        found = [part for part in parts if part is not None]
        if len(found) < len(parts):
            return None
        width = max(part.codes.shape[1] for part in found)
        classes = max(part.priors.shape[1] for part in found)
        lines: dict[bytes, int] = {}  # the distinct priors, since a file's chunks all share one
        models = []
        for part in found:
            priors = _widened(part.priors, classes, 0)
            places = np.array([lines.setdefault(line.tobytes(), len(lines)) for line in priors])
            models.append(places.astype(np.min_scalar_type(len(lines)))[part.model])
        return cls(
            np.concatenate([_widened(part.codes, width, -1) for part in found]),
            np.concatenate([_widened(part.listed, width, 0) for part in found]),
            np.concatenate([part.rest for part in found]),
            np.array([np.frombuffer(line) for line in lines]),
            np.concatenate(models),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: array for name, array in vars(self).items()}

    @classmethod
    def popped_from(cls, arrays: dict[str, np.ndarray]) -> Self | None:
        """Take what `to_arrays` gave out of `arrays`, if it is there."""
        names = [_PREFIX + field.name for field in fields(cls)]
        return cls(*map(arrays.pop, names)) if names[0] in arrays else None


def _widened(array: np.ndarray, width: int, fill: int) -> np.ndarray:
    missing = width - array.shape[1]
    return np.pad(array, [(0, 0), (0, missing)], constant_values=fill) if missing else array
