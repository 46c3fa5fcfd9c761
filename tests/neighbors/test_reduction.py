import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import ShuffleSplit
from sklearn.preprocessing import MinMaxScaler

from knnlab import KNNClassifier
from knnlab.neighbors.reduction import METHODS, reduce_rows

X, codes = make_blobs(400, centers=5, cluster_std=1.2, random_state=0)


def reduce(X, codes, method, k=3, seed=0):
    return reduce_rows(X, codes, method, k=k, metric="euclidean", p=2, seed=seed)


def test_editing_drops_just_the_outvoted_row():
    labels = np.array([0, 0, 1, 0, 0, 1, 1, 1, 1])
    kept = reduce(np.c_[[0.0, 1, 1.6, 2, 2.3, 10, 11, 12, 13]], labels, "edit", k=4)
    assert kept.tolist() == [0, 1, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("k", [1, 4])
def test_condensed_rows_classify_all_the_dropped_ones(k):
    kept = reduce(X, codes, "condense", k)
    model = KNNClassifier(k).fit(X[kept], codes[kept])
    assert model.score(np.delete(X, kept, axis=0), np.delete(codes, kept)) == 1
    assert len(kept) < len(X) / 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_classes", "k"), [(1, 5), (2, 59), (2, 60), (40, 3)])
def test_every_class_and_k_rows_stay(method, n_classes, k):
    labels = np.arange(60) % n_classes * 3
    kept = reduce(X[:60], labels, method, k)
    assert set(labels[kept]) == set(labels)
    assert len(kept) >= k
    assert (np.diff(kept) > 0).all()


def test_the_seed_decides_the_result():
    first, again, other = (reduce(X, codes, "condense", seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="Choose from"):
        reduce(X, codes, "shrink")


@pytest.mark.parametrize("method", ["condense", "edit_condense"])
def test_condensing_dating_keeps_few_rows_and_most_accuracy(reference_data, method):
    table = pd.read_csv(reference_data / "datingTestSet2.txt", sep="\t", header=None)
    labels, shares, losses = table[3].to_numpy(), [], []
    for train, test in ShuffleSplit(10, test_size=0.2, random_state=0).split(table):
        scaled = MinMaxScaler().fit(table.iloc[train, :3]).transform(table.iloc[:, :3])
        kept = train[reduce(scaled[train], labels[train], method, k=4)]
        full, reduced = (
            KNNClassifier(4).fit(scaled[rows], labels[rows]).score(scaled[test], labels[test])
            for rows in (train, kept)
        )
        shares.append(len(kept) / len(train))
        losses.append(full - reduced)
    assert np.mean(shares) <= 0.30
    assert np.mean(losses) <= 0.03
