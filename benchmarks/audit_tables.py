"""Simulated tables with and without dependent rows, for benchmarks/audit.py and the tests.

Each function takes a random generator and returns a table whose last column is `label`. Sizes,
names, noise and row order are drawn anew for each table.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

NAMES = ["Kuh", "paziente", "記録", "yjk", "Teilnehmer", "лот", "col 7", "ruche", "batch", "q"]


def _table(
    random: Generator,
    features: np.ndarray,
    labels: np.ndarray,
    shuffle: bool | None = None,
    **others: Any,
) -> pd.DataFrame:
    frame = pd.DataFrame(features.round(4)).add_prefix("v")
    for name, values in zip(random.permutation(NAMES), others.values(), strict=False):
        frame.insert(random.integers(frame.shape[1] + 1), str(name), values)
    frame["label"] = np.array(["yes", "no"])[labels]
    if random.random() < 0.5 if shuffle is None else shuffle:
        frame = frame.iloc[random.permutation(len(frame))]
    return frame.reset_index(drop=True)


def _subjects(random: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's subject, features and label. A subject's label is a coin flip."""
    count, width = random.integers(30, 120), random.integers(4, 14)
    who = np.repeat(np.arange(count), random.integers(3, random.integers(6, 25), count))
    noise = random.normal(0, random.uniform(0.05, 0.5), (len(who), width))
    return who, random.normal(size=(count, width))[who] + noise, random.integers(2, size=count)[who]


def _series(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Features that drift, and a coin flipped anew every so often."""
    rows, width = random.integers(1000, 3000), random.integers(4, 10)
    features, memory = random.normal(size=(rows, width)), random.uniform(0.9, 0.995)
    for row in range(1, rows):
        features[row] = memory * features[row - 1] + (1 - memory**2) ** 0.5 * features[row]
    runs = np.cumsum(random.random(rows) < 1 / random.integers(8, 40))
    return features, random.integers(2, size=rows + 1)[runs]


def _noise(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    rows = random.integers(200, 900)
    return random.normal(size=(rows, random.integers(5, 12))), random.integers(2, size=rows)


def text_codes(random: Generator) -> pd.DataFrame:
    who, *rest = _subjects(random)
    return _table(random, *rest, code=[f"{chr(945 + w % 20)}{chr(945 + w // 20)}" for w in who])


def number_codes(random: Generator) -> pd.DataFrame:
    who, *rest = _subjects(random)
    return _table(random, *rest, code=random.permutation(9000)[who] + 1000)


def id_stems(random: Generator) -> pd.DataFrame:
    who, *rest = _subjects(random)
    form = random.choice(["{0}-{1}", "img/{0}/{1}.png", "S{0}T{1}", "{1}_{0}", "R{0}{1:02}"])
    takes = pd.Series(who).groupby(who).cumcount()
    return _table(
        random, *rest, id=[form.format(w + 300, t + 1) for w, t in zip(who, takes, strict=True)]
    )


def unnamed_subjects(random: Generator) -> pd.DataFrame:
    return _table(random, *_subjects(random)[1:], shuffle=False)


def subjects_in_sites(random: Generator) -> pd.DataFrame:
    who, features, labels = _subjects(random)
    features = features + random.normal(size=(6, features.shape[1]))[who % 6]
    return _table(random, features, labels, code=who + 17, site=[chr(65 + w % 6) for w in who])


def dated_series(random: Generator) -> pd.DataFrame:
    features, labels = _series(random)
    minutes = np.cumsum(random.integers(1, 200, len(labels)))
    dates = pd.Series(pd.Timestamp("2019-03-01") + pd.to_timedelta(minutes, "min"))
    return _table(random, features, labels, when=dates.mask(random.random(len(dates)) < 0.002))


def numbered_series(random: Generator) -> pd.DataFrame:
    features, labels = _series(random)
    seconds = np.cumsum(random.uniform(0.1, 2, len(labels))).round(2)
    return _table(random, features, labels, shuffle=False, when=seconds)


def shuffled_series(random: Generator) -> pd.DataFrame:
    features, labels = _series(random)
    clock = random.integers(10**6) + np.cumsum(
        random.integers(1, random.choice([2, 900]), len(labels))
    )
    return _table(random, features, labels, shuffle=True, when=clock)


def few_uneven_subjects(random: Generator) -> pd.DataFrame:
    count, width = random.integers(12, 20), random.integers(4, 10)
    who = np.repeat(np.arange(count), np.append(random.integers(20, 60, count - 1), 300))
    features = random.normal(size=(count, width))[who] + random.normal(size=(len(who), width))
    labels = random.integers(2, size=count)[who]
    return _table(random, features, labels, code=[chr(1040 + w) for w in who])


def copied_answers(random: Generator) -> pd.DataFrame:
    rows, width = random.integers(200, 600), random.integers(12, 20)
    answers = random.integers(5, size=(rows, width))
    again = answers.copy()
    again[np.arange(rows), random.integers(width, size=rows)] = random.integers(5, size=rows)
    return _table(random, np.vstack([answers, again]), np.tile(random.integers(2, size=rows), 2))


def bare_series(random: Generator) -> pd.DataFrame:
    return _table(random, *_series(random), shuffle=False)


def altered_copies(random: Generator) -> pd.DataFrame:
    features, labels = _noise(random)
    again = np.flatnonzero(random.random(len(labels)) < random.uniform(0.3, 1))
    copies = features[again]
    copies[np.arange(len(again)), random.integers(copies.shape[1], size=len(again))] += 1.5
    return _table(random, np.vstack([features, copies]), np.append(labels, labels[again]))


def rounded_copies(random: Generator) -> pd.DataFrame:
    features, labels = _noise(random)
    copies = [features, features.round(1), features * 1.01][: random.integers(2, 4)]
    return _table(random, np.vstack(copies), np.tile(labels, len(copies)))


def independent_noise(random: Generator) -> pd.DataFrame:
    return _table(random, *_noise(random))


def _independent(random: Generator) -> pd.DataFrame:
    """Correlated measurements, a count and a category, all of which bear on the label."""
    rows, width = random.integers(100, 2500), random.integers(2, 9)
    features = random.normal(size=(rows, width)) @ random.normal(size=(width, width))
    count = (features[:, 0] * random.uniform(1, 8) + random.normal(size=rows)).round()
    level = random.integers(random.integers(3, 40), size=rows)
    signal = features[:, 0] / features[:, 0].std() + random.normal(size=40)[level]
    labels = (signal + random.normal(size=rows) > random.uniform(0, 1.5)).astype(int)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D")
    return _table(
        random,
        features,
        labels,
        count=count,
        level=[f"k{chr(945 + code % 20) * (1 + code // 20)}" for code in level],
        customer=[f"C{code:05}" for code in random.integers(rows // 2, size=rows)],
        day=days,
    )


def shuffled(random: Generator) -> pd.DataFrame:
    return _independent(random)


def sorted_by_label(random: Generator) -> pd.DataFrame:
    return _independent(random).sort_values("label", kind="stable")


def sorted_by_a_column(random: Generator) -> pd.DataFrame:
    frame = _independent(random)
    return frame.sort_values(random.choice(frame.columns[:-1]), kind="stable")


UNPREDICTABLE = [
    *(text_codes, number_codes, id_stems, unnamed_subjects, subjects_in_sites),
    *(dated_series, numbered_series, bare_series, altered_copies, rounded_copies),
    *(shuffled_series, few_uneven_subjects, copied_answers, independent_noise),
]
INDEPENDENT = [shuffled, sorted_by_label, sorted_by_a_column]
