"""Ranks the validation rows by how likely it is that their label is wrong."""

from dataclasses import replace
from math import isqrt

import numpy as np
import pandas as pd

from knnlab.diagnosis.rows import ValidationRows
from knnlab.evaluation.answers import Answers
from knnlab.evaluation.probabilities import Probabilities

_SMOOTHING = 0.005  # gives a share of 0 or 1 finite log-odds
_MAX_FOREST_CLASSES, _MAX_TREE_ROWS = 30, 3_000  # which bound the forest's time and memory
_TREES, _FEWER_TREES = 400, 100  # for a short table, and for one of over _MAX_TREE_ROWS
_MIN_PEERS = 50  # rows with a similar prediction, whose errors show what is usual


def suspects(rows: ValidationRows) -> pd.DataFrame:
    """All rows, the most suspect first: `row`, the ids, `label`, `predicted` and `confidence`.

    For classes, `confidence` is the probability that the row belongs to another class than its
    label's. For a number it only ranks the rows, from 0 to 1, and `residual` follows it.
    """
    answers = rows.answers
    if answers.is_numeric:
        suspicion = absurdity(answers.true, answers.prediction)
        confidence = suspicion / (1 + suspicion)
        table = rows.table(answers.prediction, confidence=confidence, residual=rows.residual)
    else:
        # Class weights and thresholds turn the answer, and the probabilities are free of them.
        probabilities = _with_second_opinion(_probabilities(answers), rows)
        classes = np.hstack([answers.top, probabilities.codes])
        chances = np.column_stack([probabilities.of(codes) for codes in classes.T])
        likeliest = classes[np.arange(len(chances)), chances.argmax(axis=1)]
        suspicion = 1 - probabilities.of(answers.true)
        table = rows.table(likeliest, confidence=suspicion)
    return table.iloc[np.argsort(-suspicion, kind="stable")]


def _probabilities(answers: Answers) -> Probabilities:
    """The run's probabilities; for two classes, those of one logistic curve through the shares.

    The run has a stepped curve for each fold, which would put rows of different folds out of order.
    Class weights only shift the shares' log-odds, and the logistic curve shifts them back.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, log_expit

    assert answers.probabilities
    others = answers.true[~answers.is_positive]
    if answers.positive < 0 or not len(others):
        return answers.probabilities
    odds = np.log((answers.share + _SMOOTHING) / (1 - answers.share + _SMOOTHING))
    signs = np.where(answers.is_positive, 1, -1)

    def loss(line: np.ndarray) -> float:
        return -log_expit(signs * np.polyval(line, odds)).sum() + (line[0] - 1) ** 2

    probability = expit(np.polyval(minimize(loss, np.array([1.0, 0.0])).x, odds))
    return Probabilities.of_two(probability, answers.positive, int(np.bincount(others).argmax()))


def _with_second_opinion(own: Probabilities, rows: ValidationRows) -> Probabilities:
    """Mix in a small random forest's out-of-bag probabilities, as far as they predict the labels.

    A row that two different models doubt is less often a quirk of one. The forest also orders the
    rows that a model without probabilities leaves tied. It sees the validation rows only.
    """
    names, true = rows.names("number", "time", "category"), rows.answers.true
    count = len(rows.answers.classes)
    if not names or count > _MAX_FOREST_CLASSES or len(true) < _MIN_PEERS:
        return own
    from sklearn.ensemble import RandomForestClassifier

    ranks = [pd.factorize(rows.cells[name], sort=True)[0] for name in names]  # -1 where missing
    size = min(len(true), _MAX_TREE_ROWS)
    trees = _TREES if size == len(true) else _FEWER_TREES
    forest = RandomForestClassifier(trees, max_samples=size, oob_score=True, random_state=0)
    forest.fit(np.column_stack(ranks), true)
    first, second = own.matrix(range(count)), np.zeros((len(true), count))
    second[:, forest.classes_] = forest.oob_decision_function_
    # At most half, since the forest is not kept from a row's repeats or from its subject's rows.
    change, missed = second - first, np.eye(count)[true] - first
    weight = np.clip((change * missed).sum() / ((change**2).sum() or 1), 0, 0.5)
    codes = np.broadcast_to(np.arange(count), first.shape)
    return replace(own, codes=codes, listed=first + weight * change, rest=np.zeros(len(true)))


def absurdity(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """How many times further each label is from its prediction than is usual.

    Labels are compared both by difference and by ratio, since a price of 1 is absurd though its
    error is smaller than a mansion's.

    >>> prices = np.geomspace(1e5, 1e7, 200)
    >>> labels = prices * np.resize([0.9, 1.1], 200)
    >>> labels[7] = 1
    >>> int(absurdity(labels, prices).argmax())
    7
    """
    if not labels.any():
        return np.zeros(len(labels))
    # arcsinh is a logarithm that also takes zero and negative numbers.
    small = np.quantile(np.abs(labels[labels != 0]), 0.05) / 10
    logs = np.arcsinh(labels / small)
    differences, ratios = labels - predictions, logs - np.arcsinh(predictions / small)
    errors = np.maximum(_over_usual(differences, predictions), _over_usual(ratios, predictions))
    # An absurd label also spoils its neighbours' predictions. Their labels are ordinary, so a
    # label that lies beyond most others counts for more.
    low, middle, high = np.quantile(logs, [0.05, 0.5, 0.95])
    reach = np.where(logs > middle, high - middle, middle - low)
    beyond = np.abs(logs - middle) / np.maximum(reach, (high - low) / 10 or np.inf)
    return errors * np.maximum(beyond, 1)


def _over_usual(residuals: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Each residual's size, over the upper quartile of those with a similar prediction."""
    errors = pd.Series(np.abs(residuals))
    peers = errors.iloc[np.argsort(predictions, kind="stable")].rolling(
        max(_MIN_PEERS, isqrt(len(errors))), center=True, min_periods=1
    )
    least = (errors.quantile(0.75) or errors.mean() or 1) / 4
    return errors.to_numpy() / np.maximum(peers.quantile(0.75).sort_index().to_numpy(), least)
