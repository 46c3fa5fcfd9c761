"""Predictions beside their labels, with the counts that objectives are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from knnlab.evaluation.probabilities import Probabilities

_BY_ROW = ("true", "top", "groups", "share")
NONE = partial(np.empty, 0)  # an array that these predictions do not have


@dataclass(frozen=True)
class Answers:
    """`true`, shape (rows,), and `top`, shape (rows, n): class codes, best first, or -1.

    Under regression they hold numbers, and n is 1.
    """

    true: np.ndarray
    top: np.ndarray
    groups: np.ndarray = field(default_factory=NONE)  # the same numbers in every split of the data
    classes: Sequence[str] = ()
    positive: int = -1  # with two classes, the code of the one that `share` is of
    share: np.ndarray = field(default_factory=NONE)
    probabilities: Probabilities | None = None  # None in the files of some older runs
    costs: tuple[float, float] = (1.0, 1.0)  # of a false negative and of a false positive

    @property
    def is_numeric(self) -> bool:
        return self.true.dtype.kind == "f"

    @property
    def prediction(self) -> np.ndarray:
        return self.top[:, 0]

    @cached_property
    def right(self) -> np.ndarray:
        return self.prediction == self.true

    @cached_property
    def given(self) -> np.ndarray:
        """Each row's probability of its own label."""
        return self.probability_of(self.true)

    @property
    def probability(self) -> np.ndarray:
        """With two classes, each row's probability of the positive one."""
        return self.probability_of(self.positive)

    def probability_of(self, codes: np.ndarray | int) -> np.ndarray:
        return NONE() if self.probabilities is None else self.probabilities.of(codes)

    @cached_property
    def is_positive(self) -> np.ndarray:
        return self.true == self.positive

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class: its rows, the rows predicted as it, and the rows that are both."""
        size = int(max(self.true.max(), self.prediction.max())) + 1
        actual, predicted, both = (
            np.bincount(codes, minlength=size)
            for codes in (self.true, self.prediction, self.true[self.right])
        )
        return actual, predicted, both

    @cached_property
    def errors(self) -> np.ndarray:
        """Masks of the false negatives and of the false positives, shape (2, rows)."""
        flagged = self.prediction == self.positive
        return np.array([self.is_positive & ~flagged, flagged & ~self.is_positive])

    @cached_property
    def by_share(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's rank among the distinct shares, highest first; each rank's rows by class."""
        rank = np.unique(-self.share, return_inverse=True)[1]
        return rank, np.bincount(rank, self.is_positive), np.bincount(rank, ~self.is_positive)

    def take(self, rows: np.ndarray) -> Self:
        taken: dict[str, Any] = {n: a[rows] for n in _BY_ROW if len(a := getattr(self, n))}
        return replace(self, **taken, probabilities=self.probabilities and self.probabilities[rows])

    def with_positive(self, code: int) -> Self:
        """The same predictions, with the shares and costs of the class `code`."""
        if code == self.positive or min(code, self.positive) < 0:
            return self
        return replace(self, positive=code, share=1 - self.share, costs=self.costs[::-1])

    def followed_by(self, *others: Self) -> Self:
        others = tuple(other.with_positive(self.positive) for other in others)
        parts = {name: [getattr(part, name) for part in (self, *others)] for name in _BY_ROW}
        whole: dict[str, Any] = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        probabilities = Probabilities.joined([part.probabilities for part in (self, *others)])
        return replace(self, **whole, probabilities=probabilities)

    def blocks(self, count: int) -> np.ndarray:
        """Deal whole groups into blocks, alike in every split and whatever the rows' order."""
        groups = self.groups if len(self.groups) else np.arange(len(self.true))
        return (pd.util.hash_array(groups.astype(np.int64)) % count).astype(np.int64)

    def write(self, path: Path) -> None:
        """Save what a paired comparison of two runs needs."""
        narrow = np.float64 if self.is_numeric else np.min_scalar_type(-len(self.classes))
        probabilities: dict[str, Any] = self.probabilities.to_arrays() if self.probabilities else {}
        np.savez(
            path,
            true=self.true.astype(narrow),
            top=self.top.astype(narrow),
            units=self.groups.astype(np.int32),
            classes=np.frombuffer("\0".join(np.asarray(self.classes, object)).encode(), np.uint8),
            positive=self.positive,
            costs=self.costs,
            share=self.share,
            **probabilities,
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(BytesIO(content)) as stored:
            arrays = dict(stored)
        names = arrays.pop("classes", NONE()).tobytes().decode()
        arrays["probabilities"] = Probabilities.popped_from(arrays)
        # Up to format 4, only two classes had probabilities: those of the positive one.
        if len(probability := arrays.pop("probability", ())):
            positive, named = int(arrays["positive"]), np.append(arrays["top"], arrays["true"])
            negative = int(np.append(named[(named >= 0) & (named != positive)], 1 - positive)[0])
            arrays["probabilities"] = Probabilities.of_two(probability, positive, negative)
        return cls(groups=arrays.pop("units"), classes=names.split("\0") if names else (), **arrays)
