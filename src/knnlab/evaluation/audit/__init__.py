"""The audit of a table: what makes its rows depend on each other, and so how to split them.

`candidates` lists the structures that a table may have, and `evidence` tests each against chance on
a `sample`. The audit only decides which rows stay together; no model is fitted on what it finds.
"""

from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from itertools import compress

import numpy as np
import pandas as pd

from knnlab.data.blocks import number_blocks, number_names
from knnlab.evaluation.audit import candidates
from knnlab.evaluation.audit.candidates import Relation, Structure
from knnlab.evaluation.audit.evidence import Evidence, Examiner, label_runs
from knnlab.evaluation.audit.sample import MAX_COLUMNS, AuditSample
from knnlab.features.source import Finding, Layout

MIN_ROWS = 20
_MAX_WEIGHED = 24
_LAGS = (1, 2, 3, 4)


def audit(
    frame: pd.DataFrame,
    features: Collection[str],
    classes: np.ndarray,
    clocks: Collection[str] = (),
) -> list[Finding]:
    """Find the structures among the rows of `frame`, which has identifiers but not the label.

    `features` are the columns that a model sees, and `clocks` the numbers that may be times.
    There is at most one finding of each kind.
    """
    if len(frame) < MIN_ROWS:
        return []
    found: list[Finding] = []
    frame = _narrowed(frame)
    inputs = _inputs(frame, features)
    if examiner := _examiner(inputs, classes):
        sample = examiner.sample
        relations = list(candidates.group_relations(frame, sample))
        groups = _likeliest(examiner, relations)
        # Near-copies share every column's value, so few levels or fractions come after them.
        plain = [r for r in groups if _names_groups(r, frame[r.structure.column])]
        ranked = [
            plain,
            list(candidates.copy_relations(inputs, sample)),
            [r for r in groups if not any(r is other for other in plain)],
            list(candidates.order_relations(frame, inputs, classes, clocks, sample)),
            _likeliest(examiner, candidates.hidden_orders(frame, clocks, sample)),
        ]
        found = [_finding(evidence) for evidence in _select(examiner, ranked)]
        if all(finding.kind != "group" for finding in found):
            found += _labelled_ids(relations, features, sample.classes)
    if all(finding.kind == "copies" for finding in found):
        found += _labels_in_runs(frame, inputs, classes, clocks)
    return found


def examine(frame: pd.DataFrame, layout: Layout, classes: np.ndarray) -> Finding | None:
    """Measure the group that the layout names. None if neighbours share it only by chance."""
    examiner = _examiner(_inputs(frame, layout.columns), classes)
    if examiner is None:
        return None
    group = Structure("group", layout.group, layout.group_pattern)
    column = frame[layout.group].iloc[examiner.sample.rows]
    relation = candidates.group_relation(group, column, examiner.sample.classes)
    evidence = examiner.weigh(replace(relation, bar="low"))
    return _finding(evidence) if evidence else None


def tells_label(values: pd.Series, classes: np.ndarray) -> bool:
    """Whether rows with close values share their class more often than chance explains."""
    # Equal values are shuffled, or the file's order would speak for them.
    rows = np.random.default_rng(0).permutation(len(values))[:500_000]
    in_order = classes[rows[np.argsort(values.to_numpy()[rows], kind="stable")]]
    return len(rows) < MIN_ROWS or label_runs(in_order, range(1, min(33, len(rows) // 10 + 1)))


def _narrowed(frame: pd.DataFrame) -> pd.DataFrame:
    """Of many number columns, keep an even spread and those that stand out as codes or clocks."""
    names = number_names(frame)
    if len(names) <= MAX_COLUMNS:
        return frame
    in_order, whole = [], []
    for _, block in number_blocks(frame.head(500), names):
        values = np.where(np.isnan(block), 0, block)
        ups, downs = (
            np.count_nonzero(is_step(values[:, 1:], values[:, :-1]), axis=1)
            for is_step in (np.greater, np.less)
        )
        in_order.append(np.abs(ups - downs) > 0.9 * (ups + downs))
        whole.append((values == np.rint(values)).all(axis=1))
    kept, is_whole = np.concatenate(in_order), np.concatenate(whole)
    kept |= is_whole & (is_whole.sum() <= MAX_COLUMNS)
    kept[:: -(-len(kept) // MAX_COLUMNS)] = kept[:4] = kept[-4:] = True
    dropped = set(compress(names, ~kept))
    return frame[[name for name in frame.columns.tolist() if name not in dropped]]


def _inputs(frame: pd.DataFrame, features: Collection[str]) -> pd.DataFrame:
    return frame[[name for name in features if name in frame and frame[name].dtype.kind != "M"]]


def _examiner(inputs: pd.DataFrame, classes: np.ndarray) -> Examiner | None:
    if inputs.empty:
        return None
    random = np.random.default_rng(0)
    sample = AuditSample.of(inputs, classes, random)
    return Examiner(sample, random) if len(sample.rows) >= MIN_ROWS else None


def _likeliest(examiner: Examiner, relations: Iterable[Relation]) -> list[Relation]:
    lifts = ((relation, examiner.lift(relation)) for relation in relations)
    ranked = sorted((pair for pair in lifts if pair[1]), key=lambda pair: -pair[1])
    return [relation for relation, _ in ranked[:_MAX_WEIGHED]]


def _names_groups(relation: Relation, column: pd.Series) -> bool:
    is_fraction = relation.graded and (column.dropna() % 1 != 0).any()
    return not is_fraction and np.nanmax(relation.keys) >= candidates.FEW_LEVELS


def _select(examiner: Examiner, ranked: list[list[Relation]]) -> list[Evidence]:
    """Take the structures that count, the plainest first, each only for what it adds."""
    kept: list[Evidence] = []
    for relations in ranked:
        while relations:
            weighed = (examiner.weigh(r, [e.relation for e in kept]) for r in relations)
            counting = [evidence for evidence in weighed if evidence and evidence.counts]
            if not counting:
                break
            # Of those that nearly all the same neighbours share, the finest: subjects, not sites.
            most = max(e.share - e.expected for e in counting)
            close = [e for e in counting if e.share - e.expected > 0.9 * most]
            best = min(close, key=lambda e: (round(e.expected, 2), e.relation.graded))
            widths = [e for e in counting if e.relation.structure == best.relation.structure]
            best = min(widths, key=lambda e: e.apart)
            needed = [
                e
                for e in kept
                if e.relation.structure.kind != best.relation.structure.kind
                and (rest := examiner.weigh(e.relation, [best.relation]))
                and rest.counts
            ]
            kept = [*needed, (examiner.weigh(best.relation) if kept else None) or best]
            relations = [
                e.relation for e in counting if e.relation.structure != best.relation.structure
            ]
    return kept


def _finding(evidence: Evidence) -> Finding:
    structure = evidence.relation.structure
    what = {
        "group": f"shares {'the stem of ' * bool(structure.pattern)}their {structure.column!r}",
        "copies": "is a near-copy",
        "order": f"is close in {repr(structure.column) if structure.column else 'the file'}",
    }[structure.kind]
    reason = f"for {evidence.share:.0%} of rows the nearest one {what}"
    chance = f"{evidence.expected:.0%}" if evidence.expected >= 0.01 else "under 1%"
    scores = (round(evidence.together, 2), round(evidence.apart, 2))
    return Finding(**asdict(structure), reason=f"{reason} ({chance} by chance)", scores=scores)


def _labelled_ids(
    relations: list[Relation], features: Collection[str], classes: np.ndarray
) -> list[Finding]:
    """An id whose rows share their label: they are one draw, however little else they share."""
    for relation in relations:
        column, pattern = relation.structure.column, relation.structure.pattern
        is_id = relation.bar == "one label" and column not in features and not pattern
        if (
            is_id
            and len(relation.pairs()[0]) >= MIN_ROWS
            and candidates.could_split(relation.keys, classes, 5)
        ):
            reason = f"rows that share a {column!r} share their label"
            return [Finding(kind="group", column=column, reason=reason)]
    return []


def _labels_in_runs(
    frame: pd.DataFrame, inputs: pd.DataFrame, classes: np.ndarray, clocks: Collection[str]
) -> list[Finding]:
    """A time along which the label persists: as a feature, it would copy the next row's label."""
    events = candidates.event_columns(frame, clocks)
    for name in dict.fromkeys([*events, *candidates.sorted_by(inputs)]):
        in_order = classes[np.argsort(frame[name].to_numpy(), kind="stable")]
        far = [min(len(frame), 500_000) // 20 + lag for lag in _LAGS]
        if candidates.is_one_run_each(in_order):
            continue
        # Along a measurement or a date of birth the label changes too, but slowly.
        is_recorded = name in events and candidates.runs_in_order(frame[name])
        if label_runs(in_order, _LAGS, () if is_recorded else far):
            reason = f"rows that are close in {name!r} share their label"
            return [Finding(kind="order", column=name, reason=reason)]
    return []
