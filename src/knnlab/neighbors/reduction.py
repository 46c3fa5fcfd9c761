"""Smaller training sets: Wilson's editing drops noisy rows, Hart's condensing redundant ones."""

from collections.abc import Sequence

import numpy as np

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.votes import rank_votes

METHODS = ("edit", "condense", "edit_condense")

# Hart adds one row at a time. Growing by up to 1/32 at a time keeps about as few rows,
# and needs only a few hundred indexes however large the data is.
_GROWTH_DIVISOR = 32


def reduce_rows(
    X: np.ndarray,
    codes: np.ndarray,
    method: str,
    *,
    k: int,
    metric: str,
    p: float,
    seed: int,
    coded_columns: Sequence[int] = (),
) -> np.ndarray:
    """Return the sorted positions of the rows to keep: at least k, and one of every class.

    "edit" keeps the rows that a plain vote of their k neighbours gets right. "condense" keeps
    enough rows for such a vote to get all the others right. "edit_condense" does both.
    """
    if method not in METHODS:
        raise ValueError(f"Unknown reduction {method!r}. Choose from: {', '.join(METHODS)}.")
    model = KNNClassifier(k, metric=metric, p=p, coded_columns=coded_columns)
    kept = np.arange(len(X))
    if method != "condense" and len(kept) > k:
        kept = _edit(X, codes, model)
    if method != "edit" and len(kept) > k:
        kept = kept[_condense(X[kept], codes[kept], model, seed)]
    return kept


def _edit(X: np.ndarray, codes: np.ndarray, model: KNNClassifier) -> np.ndarray:
    distances, indices = model.fit(X, codes).kneighbors()
    neighbor_codes = model.codes_[indices]
    k, n_classes = model.n_neighbors, len(model.classes_)
    vote = rank_votes(distances, neighbor_codes, k=k, weights="uniform", n_classes=n_classes, top=1)
    keep = vote.codes[:, 0] == model.codes_
    support = (neighbor_codes == model.codes_[:, None]).sum(axis=1)
    return np.flatnonzero(_made_usable(keep, codes, np.lexsort((-support, ~keep)), model))


def _condense(X: np.ndarray, codes: np.ndarray, model: KNNClassifier, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(X))
    keep = _made_usable(np.zeros(len(X), bool), codes, order, model)
    while _absorb_mistakes(X, codes, model, keep, order[~keep[order]]):
        pass
    return np.flatnonzero(keep)


def _absorb_mistakes(
    X: np.ndarray, codes: np.ndarray, model: KNNClassifier, keep: np.ndarray, waiting: np.ndarray
) -> bool:
    """Go through the waiting rows once, marking in `keep` those that the kept rows get wrong."""
    model.fit(X[keep], codes[keep])
    n_before, batch_size = model.n_samples_fit_, 16
    while len(waiting):
        batch = waiting[:batch_size]
        wrong = np.flatnonzero(model.predict(X[batch]) != codes[batch])
        allowed = 1 + model.n_samples_fit_ // _GROWTH_DIVISOR
        settled = wrong[allowed] if len(wrong) > allowed else len(batch)
        if len(wrong):
            keep[batch[wrong[:allowed]]] = True
            model.fit(X[keep], codes[keep])
        waiting, batch_size = waiting[settled:], 2 * settled
    return model.n_samples_fit_ > n_before


def _made_usable(
    keep: np.ndarray, codes: np.ndarray, preferred: np.ndarray, model: KNNClassifier
) -> np.ndarray:
    """Add to `keep` the most preferred row of each class, then more until k rows can vote."""
    keep[preferred[np.unique(codes[preferred], return_index=True)[1]]] = True
    missing = max(0, model.n_neighbors - int(keep.sum()))
    keep[preferred[~keep[preferred]][:missing]] = True
    return keep
