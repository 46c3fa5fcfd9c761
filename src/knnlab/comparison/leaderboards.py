"""Sorts runs into leaderboards. All lines of a leaderboard share their data and their splits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import NamedTuple, Self, TypeVar
from zipfile import BadZipFile

from knnlab.comparison.parameters import Settings, describe, differing, itemised, natural_order
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import direction, objective_named
from knnlab.evaluation.paired import UNKNOWN, Verdict
from knnlab.evaluation.result import INFO_FILE, VALIDATION_FILE, ResultInfo
from knnlab.settings import FORWARD
from knnlab.tracking.caveats import note_of
from knnlab.tracking.runs import NOTE_TAG
from knnlab.tracking.store import LoggedRun, Store, read_artifact

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
WhyApart = Callable[[LoggedRun], tuple[str, ...]]  # see commands/compare/present.py

CODE = "code"  # shown like a parameter where nothing else tells two lines apart
_ROW_TAGS = ("data.sha256", "data.rows_hash", "split.hash")
_NO_SETTINGS = ("experiment", "data.path", "split.seed")


def is_result(run: LoggedRun) -> bool:
    """False for a sweep's parent, a tuning run, and whatever else shares the experiment."""
    tags = {*_ROW_TAGS, "fingerprint", "data.file", "data.rows"}
    return run.tags.get("kind") in ("pipeline", "run", "trial") and tags <= run.tags.keys()


class Score(NamedTuple):
    mean: float
    spread: float | None  # the standard deviation over seeds, if there are several


class SplitKind(NamedTuple):
    """A split's settings without its seed."""

    name: str
    test_size: float
    folds: int
    group: str  # the column of subjects that it keeps together, if any

    @classmethod
    def of(cls, params: Settings, group: str = "") -> Self:
        size, folds = float(params["split.test_size"]), int(params["split.folds"])
        return cls(params["split"], size, folds, group)

    def __str__(self) -> str:
        size = "" if self.name == "file" else f" {self.test_size * 100:g}%"
        return self.name + size + (f" by {self.group}" if self.group else "")


@dataclass(frozen=True)
class Entry:
    """A line of a leaderboard: one choice of settings, with a run for each split seed."""

    settings: Settings
    runs: tuple[LoggedRun, ...]
    verdict: Verdict = UNKNOWN

    def score(self, metric: str) -> Score:
        values = [run.metrics[metric] for run in self.runs if metric in run.metrics]
        return Score(fmean(values), stdev(values) if len(values) > 1 else None)

    def interval(self, objective: str) -> tuple[float, float] | None:
        """The test score's interval, if the entry has one run and that logged an interval."""
        metrics = self.runs[0].metrics
        if len(self.runs) > 1 or f"{objective}_low" not in metrics:
            return None
        return metrics[f"{objective}_low"], metrics[f"{objective}_high"]

    @property
    def note(self) -> str:
        return note_of(self.runs[0].tags)


@dataclass(frozen=True)
class Leaderboard:
    split: SplitKind
    batch: bool  # whether a row's answer depends on the rows predicted with it
    optimistic: bool  # whether later rows help to predict earlier ones
    entries: Sequence[Entry]  # best first
    terms: str = ""  # the positive class and the costs, if the score depends on them
    apart: tuple[str, ...] = ()  # how its runs differ from the project's present settings

    @property
    def runs(self) -> list[LoggedRun]:
        return [run for entry in self.entries for run in entry.runs]

    @cached_property
    def keys(self) -> list[str]:
        return differing([entry.settings for entry in self.entries])

    @property
    def seeds(self) -> list[int]:
        return sorted(int(run.params["split.seed"]) for run in self.entries[0].runs)


@dataclass(frozen=True)
class DataLeaderboards:
    """Every leaderboard on one set of rows."""

    file: str
    rows: int
    sha256: str
    simulated: bool
    boards: Sequence[Leaderboard]
    namesake: bool = False  # whether other compared data has the same file name and row count

    def __str__(self) -> str:
        name = f"{self.file}, {self.rows:,}{' simulated' if self.simulated else ''} rows"
        if not self.namesake:
            return name
        label = self.boards[0].entries[0].settings.get("data.target")
        return f"{name} (sha256 {self.sha256[:8]}, label {label})"


def sort_into_leaderboards(
    runs: Sequence[LoggedRun],
    objective: str,
    is_simulated: Callable[[LoggedRun], bool],
    why_apart: WhyApart = lambda _: (),
) -> list[DataLeaderboards]:
    """Group and rank `runs`, which come newest first. The lines have no verdicts yet."""
    found = []
    for same in grouped(runs, lambda r: (r.tags["data.sha256"], r.tags["data.rows_hash"])).values():
        families = grouped(_distinct(same), lambda run: (*_family(objective, run), why_apart(run)))
        boards = [
            Leaderboard(split, batch, optimistic, _ranked(entries, objective), terms, apart)
            for (split, batch, optimistic, terms, apart), family in families.items()
            for entries in _on_shared_splits(_entries(family))
        ]
        boards.sort(key=lambda board: (board.split, board.batch, len(board.seeds), board.seeds))
        tags, simulated = same[0].tags, any(map(is_simulated, same))
        rows = int(tags["data.rows"])
        found.append(
            DataLeaderboards(tags["data.file"], rows, tags["data.sha256"], simulated, boards)
        )
    names = Counter(map(str, found))
    return [replace(data, namesake=names[str(data)] > 1) for data in found]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _distinct(runs: Sequence[LoggedRun]) -> list[LoggedRun]:
    """One run for each result: the pipeline's if there is one, since it has the model."""
    return [
        max(copies, key=lambda run: (run.tags["kind"] == "pipeline", NOTE_TAG in run.tags))
        for copies in grouped(runs, lambda run: run.tags["fingerprint"]).values()
    ]


def score_terms(objective: str, params: Settings, tags: Settings) -> str:
    """Name the positive class and the costs, as far as the objective depends on them.

    Two runs' scores can be compared only if this text is the same for both.
    """
    terms = {"positive": repr(tags.get("positive_class")), "costs": costs_of(params)}
    return ", ".join(f"{name} {terms[name]}" for name in objective_named(objective).terms)


def costs_of(params: Settings) -> str:
    """The costs of a false negative and a false positive, such as `5:1`."""
    keys = (f"decision.costs.false_{kind}" for kind in ("negative", "positive"))
    return ":".join(f"{float(params.get(key, 1)):,.10g}" for key in keys)


def _family(objective: str, run: LoggedRun) -> tuple[SplitKind, bool, bool, str]:
    """What runs must have in common to be ranked together."""
    params = run.params
    split = SplitKind.of(params, run.tags.get("data.group", ""))
    optimistic = run.tags.get("data.time_ordered") == "true" and split.name not in FORWARD
    batch = int(params.get("model.batch_rounds", 0)) > 0
    return split, batch, optimistic, score_terms(objective, params, run.tags)


def _entries(runs: Sequence[LoggedRun]) -> list[Entry]:
    """Gather the runs that differ only in the split's seed."""
    gathered: dict[Hashable, tuple[Settings, dict[str, LoggedRun]]] = {}
    repeats: Counter[Hashable] = Counter()
    for run in runs:
        settings = itemised({k: value for k, value in run.params.items() if k not in _NO_SETTINGS})
        key = (frozenset(settings.items()), run.tags.get(CODE))
        # A second result of the same settings and seed comes from other code, so gets its own line.
        repeats[key, run.params["split.seed"]] += 1
        version = (key, repeats[key, run.params["split.seed"]])
        gathered.setdefault(version, (settings, {}))[1].setdefault(run.tags["split.hash"], run)
    return [
        Entry(settings, tuple(by_split[split] for split in sorted(by_split)))
        for settings, by_split in gathered.values()
    ]


def _on_shared_splits(entries: Sequence[Entry]) -> Iterable[list[Entry]]:
    """For each set of splits that some entry ran on, yield the entries that ran on them all."""
    splits = [frozenset(run.tags["split.hash"] for run in entry.runs) for entry in entries]
    for shared in dict.fromkeys(splits):
        yield [
            replace(entry, runs=tuple(r for r in entry.runs if r.tags["split.hash"] in shared))
            for entry, own in zip(entries, splits, strict=True)
            if shared <= own
        ]


def _ranked(entries: Sequence[Entry], objective: str) -> list[Entry]:
    """Sort by validation score. Ties go by the settings, and never by the test score."""
    entries = list(_with_code_shown(entries))
    keys = differing([entry.settings for entry in entries])
    return sorted(
        entries,
        key=lambda entry: (
            -direction(objective) * float(f"{entry.score(f'val_{objective}').mean:.12g}"),
            natural_order(describe(entry.settings, keys)),
        ),
    )


def _with_code_shown(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Add the code's hash to the settings of entries that differ in nothing else."""
    for twins in grouped(entries, lambda entry: frozenset(entry.settings.items())).values():
        for entry in twins:
            tags = entry.runs[0].tags
            settings = {**entry.settings, CODE: tags.get(CODE, tags["fingerprint"])[:6]}
            yield replace(entry, settings=settings) if len(twins) > 1 else entry


def result_info(store: Store, run: LoggedRun) -> ResultInfo | None:
    content = read_artifact(store, run, INFO_FILE) or b""
    with suppress(ValueError):  # the file is missing or damaged
        return ResultInfo.model_validate_json(content)
    return None


def validation_rows(store: Store, runs: Sequence[LoggedRun]) -> list[LabelledPredictions] | None:
    """Each run's predictions of its validation rows, or None if any are lost."""
    files = [read_artifact(store, run, VALIDATION_FILE) or b"" for run in runs]
    with suppress(BadZipFile, EOFError, ValueError):  # a file is missing or damaged
        return [LabelledPredictions.from_bytes(content) for content in files]
    return None
