"""The one loop over validation folds."""

from collections.abc import Callable
from typing import TypeVar

from knnlab.features.dataset import Dataset
from knnlab.progress import progress
from knnlab.splitting.splits import Fold, Split

T = TypeVar("T")


def for_each_fold(data: Dataset, split: Split, work: Callable[[str, Fold], T]) -> list[T]:
    """Call `work` with each fold's name and its rows to fit and to predict; list the results."""
    results = []
    with progress("Validating", int(split.validates.sum())) as advance:
        for number, fold in enumerate(split.folds(data.groups)):
            results.append(work(str(number), fold))
            advance(len(fold.queries))
    return results
