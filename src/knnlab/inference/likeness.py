"""Compares rows with their voters, column by column: how alike they are, and what they share.

A trait is something true of a row, such as "age is at most 30". The voters share it if it holds for
much more of the vote than of the whole table. Each kind of column has a class that is built from a
sample of the table. Its `compare` takes n rows' cells, their n * k voters' cells and the votes, of
shape (n, k), of which each row's sum to 1.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import takewhile
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import rel_entr

from knnlab.data.vectors import as_matrix, usual_length
from knnlab.features.encoding import directions
from knnlab.inference.wording import amount, percent, quote

# A shared trait has 10 points more of the vote than of the table, and 30% or 5 times as much.
_MIN_LEAD, _MIN_SHARE, _RARE_TIMES = 0.1, 0.3, 5
_CHANCE = 6  # k equal voters drawn at random seldom give a trait a strength above this over k
_QUANTILES = np.linspace(0, 1, 21)[1:-1]
_FEW_VALUES = 32  # up to this many, every value may end a range
_MAX_WORDS, _MAX_PHRASE = 3, 30
_MAX_CHARACTERS, _SAMPLE_CHARACTERS = 5_000, 3_000_000  # read of one text, and of the table
_SAMPLE_VECTORS, _NEAREST_SHARES = 2_000, np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5])
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+)")


class Compared(NamedTuple):
    distances: np.ndarray  # (n, k), from 0 for equal cells to 1
    strength: np.ndarray  # (n,): how much each row's best trait stands out; 0 if none is shared
    traits: Callable[[int], list[str]]  # a row's shared traits, each to follow the column's name


class Column(Protocol):
    def compare(self, own: pd.Series, voters: pd.Series, votes: np.ndarray) -> Compared: ...


def column_of(kind: str, sample: pd.Series) -> Column:
    kinds: dict[str, Callable[[pd.Series], Column]]
    kinds = {"number": Numbers, "time": Times, "text": Texts, "vector": Vectors}
    return kinds.get(kind, Categories)(sample)


def _strength(of_vote: np.ndarray, of_table: np.ndarray) -> np.ndarray:
    """The relative entropy between the two shares of a trait, or 0 if the voters do not share it.

    >>> _strength(np.array([0.96, 0.6, 0.1]), np.array([0.55, 0.55, 0.55])).round(2)
    array([0.44, 0.  , 0.  ])
    """
    of_vote, of_table = of_vote.clip(0, 1), of_table.clip(0.005, 0.995)
    entropy = rel_entr(of_vote, of_table) + rel_entr(1 - of_vote, 1 - of_table)
    least = np.maximum(of_table + _MIN_LEAD, np.minimum(_RARE_TIMES * of_table, _MIN_SHARE))
    return np.where(of_vote >= least, entropy, 0.0)


def standing_out(strengths: np.ndarray, votes: np.ndarray, most: int) -> np.ndarray:
    """The positions of a row's strongest trait, then of others near it that are beyond chance.

    >>> [standing_out(np.array([0.1, 0.6, 0, 0.9]), np.full(k, 1 / k), 3) for k in (100, 5)]
    [array([3, 1]), array([3])]
    """
    best, first = np.argsort(-strengths, kind="stable")[:most], strengths.max(initial=0)
    least = min(max(first / 4, _CHANCE * (votes**2).sum()), first)
    return best[(strengths[best] >= least) & (strengths[best] > 0)]


def _with_shares(trait: str, of_vote: float, of_table: float) -> str:
    # Some voter has the trait, so the table does, even if its sample does not.
    return (
        f"{trait} for {percent(of_vote)} of the vote, and {percent(of_table or 1e-6)} of all rows"
    )


class Categories:
    def __init__(self, sample: pd.Series) -> None:
        self._shares = _filled(sample).value_counts(normalize=True)

    def compare(self, own: pd.Series, voters: pd.Series, votes: np.ndarray) -> Compared:
        levels = _filled(own).array
        same = np.reshape(_filled(voters).array == levels.repeat(votes.shape[1]), votes.shape)
        of_vote = (votes * same).sum(axis=1)
        of_table = self._shares.reindex(levels, fill_value=0).to_numpy()

        def traits(row: int) -> list[str]:
            level = quote(levels[row]) if levels[row] else "missing"
            return [_with_shares(f"is {level}", of_vote[row], of_table[row])]

        return Compared(1.0 - same, _strength(of_vote, of_table), traits)


def _filled(cells: pd.Series) -> pd.Series:
    return cells.astype("str").fillna("")


class Numbers:
    """The trait is the range around a row's value that stands out most. Distances use ranks."""

    def __init__(self, sample: pd.Series) -> None:
        values = self._numbers(sample)
        self._sorted, self._rows = np.sort(values[~np.isnan(values)]), len(values)
        edges = np.unique(self._sorted)
        if len(edges) > _FEW_VALUES:
            edges = self._rounded(np.quantile(self._sorted, _QUANTILES, method="lower"))
        self._edges = edges
        # A range is a pair of slots (see `_slots`). The last one holds just the missing values.
        on_edges, end = 2 * np.arange(len(edges)) + 1, 2 * len(edges)
        ranges = [(a, b) for a in (0, *on_edges) for b in (*on_edges[::-1], end) if a <= b]
        ranges.sort(
            key=lambda pair: pair[1] - pair[0]
        )  # of equally strong ones, the first is taken
        self._low, self._high = np.array([*ranges, (end + 1, end + 1)]).T
        self._of_table = self._in_ranges(values[None], np.full((1, self._rows), 1 / self._rows))[0]

    def compare(self, own: pd.Series, voters: pd.Series, votes: np.ndarray) -> Compared:
        values, theirs = self._numbers(own)[:, None], self._numbers(voters).reshape(votes.shape)
        of_vote, slots = self._in_ranges(theirs, votes), self._slots(values)
        strength = _strength(of_vote, self._of_table) * (self._low <= slots) * (slots <= self._high)
        best = strength.round(9).argmax(axis=1)
        of_best = of_vote[np.arange(len(best)), best]
        distances = np.abs(self._ranks(theirs) - self._ranks(values))
        distances[np.isnan(theirs) != np.isnan(values)] = 0.5

        def traits(row: int) -> list[str]:
            return [_with_shares(self._range(best[row]), of_best[row], self._of_table[best[row]])]

        return Compared(distances, strength.max(axis=1), traits)

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        return cells.to_numpy(np.float64)

    def _rounded(self, edges: np.ndarray) -> np.ndarray:
        """Round each edge as far as the gaps to the next ones allow."""
        edges = np.unique(edges)
        gaps = np.diff(edges, prepend=edges[0] - 1e15, append=edges[-1] + 1e15)
        places = -np.floor(np.log10(np.minimum(gaps[1:], gaps[:-1])))
        rounded = [
            round(float(edge), int(place)) for edge, place in zip(edges, places, strict=True)
        ]
        # A value that many rows have, such as a cap, stays as it is.
        repeats = self._sorted.searchsorted(edges, "right") - self._sorted.searchsorted(edges)
        return np.unique(np.where(repeats > len(self._sorted) / 20, edges, rounded))

    def _written(self, edge: float) -> str:
        return amount(edge, 12)

    def _ranks(self, values: np.ndarray) -> np.ndarray:
        below = self._sorted.searchsorted(values) + self._sorted.searchsorted(values, "right")
        return below / max(2 * len(self._sorted), 1)

    def _slots(self, values: np.ndarray) -> np.ndarray:
        """0 below the first edge, 1 on it, 2 between it and the second, and so on; then missing."""
        slots = self._edges.searchsorted(values) + self._edges.searchsorted(values, "right")
        return slots + np.isnan(values)

    def _in_ranges(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight of each line's values in each range."""
        totals = np.zeros((len(values), 2 * len(self._edges) + 3))
        np.add.at(totals, (np.arange(len(values))[:, None], self._slots(values) + 1), weights)
        totals = totals.cumsum(axis=1)
        return totals[:, self._high + 1] - totals[:, self._low]

    def _range(self, number: int) -> str:
        first, last, end = self._low[number], self._high[number], 2 * len(self._edges)
        if first > end:
            return "is missing"
        low = self._written(self._edges[first // 2]) if first else None
        high = self._written(self._edges[last // 2]) if last < end else None
        if low and high:
            return f"is {low}" if first == last else f"is between {low} and {high}"
        return self._open_range(low, high) if low or high else "is not missing"

    def _open_range(self, low: str | None, high: str | None) -> str:
        return f"is at least {low}" if low else f"is at most {high}"


class _Days(Numbers):
    def _numbers(self, cells: pd.Series) -> np.ndarray:
        return (cells.to_numpy("datetime64[D]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")

    def _written(self, edge: float) -> str:
        return str(np.datetime64(int(edge), "D"))

    def _open_range(self, low: str | None, high: str | None) -> str:
        return f"is {low} or later" if low else f"is {high} or earlier"


class _Hours(Numbers):
    def _numbers(self, cells: pd.Series) -> np.ndarray:
        return cells.dt.hour.to_numpy(np.float64)

    def _range(self, number: int) -> str:
        slots = np.array([self._low[number], self._high[number]])
        if slots[0] > 2 * len(self._edges):
            return "is missing"
        first, last = self._edges.take(slots // 2, mode="clip")
        return f"is between {first:02.0f}:00 and {last:02.0f}:59"


class Times:
    """The trait is a range of dates or of hours, a weekday or a month: what stands out most."""

    def __init__(self, sample: pd.Series) -> None:
        self._ranges = _Days(sample), _Hours(sample)
        self._weekdays = Categories(sample.dt.day_name())
        self._months = Categories(sample.dt.month_name())

    def compare(self, own: pd.Series, voters: pd.Series, votes: np.ndarray) -> Compared:
        views = [
            *(column.compare(own, voters, votes) for column in self._ranges),
            self._weekdays.compare(own.dt.day_name(), voters.dt.day_name(), votes),
            self._months.compare(own.dt.month_name(), voters.dt.month_name(), votes),
        ]
        strength = np.array([view.strength for view in views])
        best = strength.argmax(axis=0)
        return Compared(
            views[0].distances, strength.max(axis=0), lambda row: views[best[row]].traits(row)
        )


class Vectors:
    """The trait is being among the table's vectors that point most nearly as the row's does."""

    def __init__(self, sample: pd.Series) -> None:
        self._sample = sample[:_SAMPLE_VECTORS]

    def compare(self, own: pd.Series, voters: pd.Series, votes: np.ndarray) -> Compared:
        length = usual_length(pd.concat([own, voters, self._sample]))
        mine, theirs, table = (
            directions(np.nan_to_num(as_matrix(cells, length)))
            for cells in (own, voters, self._sample)
        )
        cosines = np.einsum("nd,nkd->nk", mine, theirs.reshape(*votes.shape, length))
        # A voter's distance is the share of the table that is at least as similar as it is.
        others = np.sort(mine @ table.T, axis=1)
        below = [line.searchsorted(c - 1e-5) for line, c in zip(others, cosines, strict=True)]
        distances = (len(table) - np.array(below)) / len(table)
        of_vote = np.einsum("nk,nkt->nt", votes, distances[..., None] <= _NEAREST_SHARES)
        strength = _strength(of_vote, _NEAREST_SHARES)

        def traits(row: int) -> list[str]:
            best = strength[row].argmax()
            return [_with_shares("is similar", of_vote[row, best], _NEAREST_SHARES[best])]

        return Compared(distances, strength.max(axis=1), traits)


class Texts:
    """The traits are words. Two texts are alike if they share words, rare ones above all."""

    def __init__(self, sample: pd.Series) -> None:
        before = _filled(sample).str.len().clip(upper=_MAX_CHARACTERS).cumsum()
        self._texts = _plain(sample[before <= _SAMPLE_CHARACTERS])
        self._holders = defaultdict[str, list[str]](list)  # the texts that hold each word
        for text in self._texts:
            for word in _words(text):
                self._holders[word].append(text)

    def compare(self, own: pd.Series, voters: pd.Series, votes: np.ndarray) -> Compared:
        places, distinct = pd.factorize(_filled(voters))
        places, texts = places.reshape(votes.shape), _plain(pd.Series(distinct))
        words = [dict.fromkeys(_words(text)) for text in texts]  # in order, so sums round alike
        sizes = np.array([self._weights(each).sum() for each in words])
        distances, strength, traits = np.ones(votes.shape), np.zeros(len(votes)), []
        own_texts = _plain(own)
        for row, text in enumerate(own_texts):
            mine, theirs = _words(text), places[row]
            has = np.array([[word in words[one] for word in mine] for one in theirs], bool)
            weights = self._weights(mine)
            scale = np.sqrt(weights.sum() * sizes[theirs])
            distances[row] -= (has @ weights) / np.maximum(scale, 1e-9)
            strengths = _strength(votes[row] @ has, self._shares(mine))
            strength[row] = strengths.max(initial=0)
            # Several words may turn out to be one phrase, so take some spare ones.
            best = standing_out(strengths, votes[row], 4 * _MAX_WORDS)
            traits.append([mine[place] for place in best])
        return Compared(
            distances,
            strength,
            lambda row: self._traits(
                traits[row], own_texts[row], [texts[one] for one in places[row]], votes[row]
            ),
        )

    def _shares(self, words: Collection[str]) -> np.ndarray:
        return np.array([len(self._holders.get(word, ())) for word in words]) / len(self._texts)

    def _weights(self, words: Collection[str]) -> np.ndarray:
        """The squares of the words' inverse document frequencies, for a cosine."""
        return np.log1p(1 / (self._shares(words) + 1 / len(self._texts))) ** 2

    def _traits(self, words: list[str], own: str, texts: list[str], votes: np.ndarray) -> list[str]:
        def of_vote(part: str) -> float:
            return float(votes @ [part in text for text in texts])

        found: dict[str, str] = {}
        for word in words:
            part = word if _UNSPACED.match(word) else f" {word} "
            if any(part in phrase for phrase in found):
                continue
            phrase, of_table = _phrase_around(part, own, of_vote), self._shares([word])[0]
            if phrase != part:
                fewest = min((self._holders.get(one, []) for one in _words(phrase)), key=len)
                of_table = sum(phrase in text for text in fewest) / len(self._texts)
            found[phrase] = _with_shares(f"has {quote(phrase)}", of_vote(phrase), of_table)
            if len(found) == _MAX_WORDS:
                break
        return list(found.values())


def _plain(cells: pd.Series) -> list[str]:
    """The start of each text in lower case, with a space around each word and no punctuation.

    >>> _plain(pd.Series(["Don’t 'pay'!", "हिन्दी,नया", "iPhoneが届かない。", None]))
    [" don't pay ", ' हिन्दी नया ', ' iphone が届かない ', ' ']
    """
    starts = (unicodedata.normalize("NFC", text[:_MAX_CHARACTERS]) for text in _filled(cells))
    texts = [_UNSPACED.sub(r" \1 ", f" {text.lower()} ").replace("’", "'") for text in starts]
    # Unlike Python's \w, Arrow's patterns know the marks that belong to a word in many scripts.
    gaps = r"'*([^\pL\pM\pN']\pM*'*)+"
    return pc.replace_substring_regex(pa.array(texts, pa.large_string()), gaps, " ").to_pylist()


def _words(text: str) -> list[str]:
    """The distinct words of a `_plain` text. In a script without spaces, the pairs of characters.

    >>> _words(" no no 届かない ")
    ['no', '届か', 'かな', 'ない']
    """
    words = []
    for word in text.split():
        if _UNSPACED.match(word):
            words += [word[start : start + 2] for start in range(max(len(word) - 1, 1))]
        else:
            words.append(word)
    return list(dict.fromkeys(words))


def _phrase_around(part: str, text: str, of_vote: Callable[[str], float]) -> str:
    """Extend a part of a `_plain` text, for as long as nearly the same voters have it.

    A word with the spaces around it grows by words, and any other part by characters.

    >>> _phrase_around(" short ", " a tabby short hair cat ", " tabby short hair ".count)
    ' tabby short hair '
    """
    start, least = text.index(part), 0.9 * of_vote(part)
    end = start + len(part)
    if part.startswith(" "):
        starts = [place for place in range(start) if text[place] == " "]
        ends = [place + 1 for place in range(end, len(text)) if text[place] == " "]
    else:
        starts = list(range(text.rindex(" ", 0, start) + 1, start))
        ends = list(range(end + 1, text.index(" ", end) + 1))

    def holds(phrase: str) -> bool:
        return len(phrase) <= _MAX_PHRASE and of_vote(phrase) > least

    end = max(takewhile(lambda later: holds(text[start:later]), ends), default=end)
    start = min(takewhile(lambda sooner: holds(text[sooner:end]), starts[::-1]), default=start)
    return text[start:end]
