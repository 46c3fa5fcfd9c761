"""Says in words why a row got its answer. Every interface shows this one description."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from rich.cells import cell_len, set_cell_size

from knnlab.evaluation.calibration import TwoClasses
from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.inference.explainer import Explainer
from knnlab.inference.wording import amount, cell, percent, quote, wrapped
from knnlab.model.backends.sklearn import SklearnKnnModel
from knnlab.model.card import Card
from knnlab.progress import counted, printable

LISTED = 5  # voters
WIDTH, _MIN_WIDTH = 100, 40  # of a description as plain text
_NAMED_CLASSES, _SHOWN_TEXTS = 3, 2
_CELL_WIDTH, _TEXT_WIDTH = 30, 300
_UNFAMILIAR = "Do not rely on this answer: the row is unfamiliar to the model."


class Listed(NamedTuple):
    """A column of the table of voters. Its first cell is that of the explained row."""

    name: str
    cells: list[str]
    # An input column may be left out for lack of room. One of long texts needs lines of its own.
    kind: Literal["fixed", "input", "text"] = "fixed"


@dataclass(frozen=True)
class Description:
    """Why one row got its answer, in the order of reading. Control characters are escaped."""

    answer: str
    warning: str  # empty unless the row is unfamiliar
    shared_title: str
    shared: Sequence[str]
    table_title: str
    table: Sequence[Listed]
    rest: str

    def as_text(self, width: int = WIDTH) -> str:
        """Lay it out as plain text, `width` screen columns wide."""
        width = max(width, _MIN_WIDTH)
        lines = wrapped([self.answer, self.warning, self.shared_title], width)
        for trait in self.shared:
            lines.append("  - " + "\n    ".join(wrapped([trait], width - 4)))
        lines += [*wrapped([self.table_title], width), *self._table_lines(width)]
        return "\n".join([*lines, *wrapped([self.rest], width)])

    def _table_lines(self, width: int) -> Iterator[str]:
        """The table, with the input columns that fit. Free text gets a line under each row."""
        columns, used = [], 0
        for name, cells, kind in self.table:
            needed = 2 + max(map(cell_len, [name, *cells]))
            if kind == "fixed" or (kind == "input" and used + needed <= width):
                columns.append([set_cell_size(f"  {text}", needed) for text in (name, *cells)])
                used += needed
        header, *rows = ("".join(cells).rstrip() for cells in zip(*columns, strict=True))
        texts = [column for column in self.table if column.kind == "text"][:_SHOWN_TEXTS]
        yield header
        for place, line in enumerate(rows):
            yield line
            for name, cells, _ in texts:
                yield "      " + cell(f"{name}: {cells[place]}", width - 6)
        if hidden := len(self.table) - len(columns) - len(texts):
            yield f"  ({counted(hidden, 'more column')} not shown)"


class Describer:
    """Describes the answers for the rows of `frame`. Its methods take a row's position there."""

    def __init__(
        self, explainer: Explainer, frame: pd.DataFrame, answers: Mapping[str, pa.Array]
    ) -> None:
        """`answers` has the rows' predictions, in the columns that `Predictor.columns` gives."""
        self._card, self._frame = explainer.predictor.card, frame
        self._answers = pa.table(dict(answers)).to_pylist()
        self._causes = explainer.predictor.why_unfamiliar(frame)
        self.voters = explainer.voters(frame)

    def why(self, row: int) -> str:
        """The description without its table, as one paragraph."""
        shared = f"{self._shared_title(row)} {'; '.join(self._shared(row))}".rstrip(" .") + "."
        return " ".join(filter(None, [self._answer(row), self._warning(row), shared]))

    def describe(self, row: int, order: Sequence[str] = ()) -> Description:
        """The whole description. Its table has the columns that it names first, then `order`."""
        vote = self._vote(row)
        ranked = np.argsort(-self.voters.likeness[row].round(9), kind="stable")
        listed, rest = ranked[:LISTED], ranked[LISTED:]
        title, others = "The neighbours, the most alike first:", ""
        if len(rest):
            title = f"The {LISTED} neighbours most like this row hold {vote.held_by(listed)}"
            title += ", and the others outvote them:" if vote.outvotes(listed) else ":"
            others = f"The other {len(rest):,} neighbours hold"
            others = "One more neighbour holds" if len(rest) == 1 else others
            others += f" {vote.held_by(rest)}{vote.outcome(rest)}."
        return Description(
            self._answer(row),
            self._warning(row),
            self._shared_title(row),
            self._shared(row),
            title,
            list(self._table(row, listed, vote, order)),
            others,
        )

    def _vote(self, row: int) -> "_Vote":
        return _Vote(self._card, self.voters.targets[row], self.voters.votes[row])

    def _answer(self, row: int) -> str:
        if self._card.classes:
            return " ".join(self._class_sentences(row))
        value, low, high = self._estimates(row)
        promise = (
            f"The true value should lie between {low} and {high} ({percent(COVERAGE)} interval: "
            f"right about {10 * COVERAGE:g} times in 10)."
        )
        if row in self._causes:
            promise = f"The true value may well lie outside its interval, {low} to {high}."
        target = cell(self._card.source.layout.target)
        return f"The predicted {target} is {value}, {self._vote(row).as_average()}. {promise}"

    def _class_sentences(self, row: int) -> Iterator[str]:
        answer, vote, two = self._answers[row], self._vote(row), self._card.calibration
        totals = vote.totals()
        share, most = totals.get(answer["top_1"], 0), max(totals.values())
        yield (
            f"The answer is {quote(answer['top_1'])}{', although' if share < most else ':'} "
            f"{vote.voters} voted {_shares(totals)}."
        )
        if self._card.model.has_batch_mode:
            reranked = percent(answer["share_1"])
            yield f"A second model reorders the classes that they propose, and gives it {reranked}."
        elif getattr(two, "threshold", None) is None and list(totals.values()).count(most) > 1:
            is_sklearn = isinstance(self._card.model, SklearnKnnModel)
            rule = "whose name sorts first" if is_sklearn else "with the nearest neighbour"
            yield f"The tie goes to the class {rule}."
        if self.voters.class_weights and len(totals) > 1:
            yield vote.without_weights(self.voters.class_weights)
        if isinstance(two, TwoClasses):
            yield _chance(two, answer["probability"])

    def _estimates(self, row: int) -> list[str]:
        """The predicted number and its interval, with the decimals that the width warrants."""
        values = _, low, high = [self._answers[row][key] for key in ("prediction", "low", "high")]
        return [amount(v, 3, high - low) if 0 < high - low < np.inf else amount(v) for v in values]

    def _warning(self, row: int) -> str:
        cause = self._causes.get(row)
        return f"{_UNFAMILIAR} {printable(cause.sentence)}" if cause else ""

    def _shared_title(self, row: int) -> str:
        if self.voters.shared[row]:
            return "What the neighbours share with this row:"
        return "Nothing in this row is much commoner among the neighbours than among all rows."

    def _shared(self, row: int) -> list[str]:
        shared = self.voters.shared[row]
        return [f"{cell(name)} {trait}" for name, traits in shared for trait in traits]

    def _table(
        self, row: int, listed: np.ndarray, vote: "_Vote", order: Sequence[str]
    ) -> Iterator[Listed]:
        voters, layout = self.voters, self._card.source.layout
        lines = row * voters.votes.shape[1] + listed
        yield Listed("row", ["this row", *map(str, voters.rows[row, listed])])
        for name, ids in voters.ids.items():
            own = cell(self._frame[name].iloc[row]) if name in self._frame else ""
            yield Listed(cell(name), [own, *map(cell, ids.iloc[lines])])
        answer = self._answers[row]["top_1"] if self._card.classes else self._estimates(row)[0]
        labels = [cell(vote.labels[place]) for place in listed]
        yield Listed(cell(layout.target), [f"{cell(answer)} (predicted)", *labels])
        yield Listed("vote", ["", *map(percent, vote.votes[listed])])
        odd = [self._causes[row].column] if row in self._causes else []
        first = [*odd, *(name for name, _ in voters.shared[row]), *order]
        for name in dict.fromkeys([*first, *voters.inputs]):
            if name in voters.inputs:
                values = [self._frame[name].iloc[row], *voters.inputs[name].iloc[lines]]
                width = _TEXT_WIDTH if layout.columns[name] == "text" else _CELL_WIDTH
                cells = [cell(value, width) for value in values]
                is_long = max(map(cell_len, cells)) > _CELL_WIDTH
                yield Listed(cell(name), cells, "text" if is_long else "input")


def _chance(two: TwoClasses, probability: float) -> str:
    positive = quote(two.positive)
    text = f"The chance of {positive} is {percent(probability)}"
    if two.threshold is None:
        return f"{text}."
    text += f", and the model answers {positive} from {percent(two.threshold)} up"
    missed, false_alarm = two.costs or (1, 1)
    if missed == false_alarm:
        return f"{text}."
    costs = f"a missed {positive} costs {amount(missed)} and a false alarm {amount(false_alarm)}"
    return f"{text}, because {costs}."


def _shares(totals: dict[str, float]) -> str:
    """Write classes' shares, which come the largest first.

    >>> _shares({"a": 0.5, "b": 0.2, "c": 0.1, "d": 0.1, "e": 0.1})
    '50% for “a”, 20% for “b”, 10% for “c” and 20% for 2 other classes'
    """
    named = [(share, quote(label)) for label, share in totals.items()]
    if len(others := named[_NAMED_CLASSES:]) > 1:
        named[_NAMED_CLASSES:] = [(sum(s for s, _ in others), f"{len(others)} other classes")]
    *first, last = (f"{percent(share, 0.01)} for {name}" for share, name in named)
    return f"{', '.join(first)} and {last}" if first else last


class _Vote:
    """One row's voters' labels and shares of the vote, and phrases about them."""

    def __init__(self, card: Card, targets: np.ndarray, votes: np.ndarray) -> None:
        self._card, self.votes = card, votes / votes.sum()
        self.labels = [card.classes[code] for code in targets] if card.classes else targets.tolist()
        self.voters = f"its {len(votes):,} neighbours (the nearest training rows)"
        if len(votes) == 1:
            self.voters = "its one neighbour (the nearest training row)"

    def totals(self, weights: ArrayLike = 1.0) -> dict[str, float]:
        """Each class's share once the votes are multiplied by `weights`, the largest first."""
        sums, votes = defaultdict[str, float](float), self.votes * np.asarray(weights)
        for label, vote in zip(self.labels, (votes / votes.sum()).tolist(), strict=True):
            sums[label] += vote
        ranked = sorted(sums.items(), key=lambda pair: -pair[1])
        return {label: round(total, 12) for label, total in ranked if total}

    def as_average(self) -> str:
        if len(self.votes) == 1:
            return f"that of {self.voters}"
        return f"the {'weighted ' if np.ptp(self.votes) else ''}average of {self.voters}"

    def without_weights(self, weights: Mapping[str, float]) -> str:
        """Say what class weights do to this vote, and whether they turn it."""
        plain = self.totals([1 / weights[label] for label in self.labels])
        winner, would_win = next(iter(self.totals())), next(iter(plain))
        if plain[winner] == plain[would_win]:
            return (
                f"Votes for a rarer class count more; without that, {quote(winner)} would still "
                f"lead, with {percent(plain[winner])}."
            )
        return (
            f"Class weights turn this vote: {quote(winner)} is rarer than {quote(would_win)}, so a "
            f"vote for it counts {amount(weights[winner] / weights[would_win], 3)} times as much. "
            f"Without that, {quote(would_win)} would win with {percent(plain[would_win])}."
        )

    def held_by(self, some: np.ndarray) -> str:
        return f"{percent(self.votes[some].sum())} of the vote"

    def outvotes(self, some: np.ndarray) -> bool:
        """Whether these voters alone would put another class ahead than all the voters do."""
        chosen = np.isin(range(len(self.votes)), some)
        if not (self._card.classes and self.votes[chosen].any()):
            return False
        totals = self.totals()
        theirs = self.totals(chosen)
        favourites = (label for label, share in theirs.items() if share == max(theirs.values()))
        return all(totals[label] < max(totals.values()) for label in favourites)

    def outcome(self, some: np.ndarray) -> str:
        """A clause on what these voters vote for; none if they have no vote."""
        chosen = np.isin(range(len(self.votes)), some)
        if not self.votes[chosen].any():
            return ""
        if self._card.classes:
            return f"; they vote {_shares(self.totals(chosen))}"
        mean = np.average(np.array(self.labels), weights=self.votes * chosen)
        return f"; their average {cell(self._card.source.layout.target)} is {amount(mean, 4)}"
