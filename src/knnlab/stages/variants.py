"""The other ways to score a run's model, which give the second scores beside its main one.

| Name | When | Differs by |
|---|---|---|
| `_without_giveaways` | A feature all but gives the label away | That feature is made constant |
| `_strict` | The split is random, but rows have subjects or an order | It goes by those |
| `_random` | The split is by groups, time or near-copies | The split is stratified |
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.result import RANDOM, STRICT, WITHOUT, is_strict, open_question
from knnlab.features.dataset import Dataset, Finding, Table
from knnlab.project import Project
from knnlab.settings import SplitConfig
from knnlab.splitting.layout import grouped_by, ungrouped
from knnlab.splitting.splits import Split, make_split
from knnlab.stages.featurize import featurize

_USUAL_TEST_SIZES = {True: 0.2, False: 0.25}  # of forward splits and of the others, as in conf/


class Variant(NamedTuple):
    data: Dataset
    split: Split
    split_config: SplitConfig


def find_variants(
    read_table: Callable[[], Table], data: Dataset, split: Split, config: Config, project: Project
) -> dict[str, Variant]:
    """Return the variants that apply, by name. The table is read only if one needs it."""
    variants = {}
    if split.giveaways:
        variants[WITHOUT] = Variant(data.without(split.giveaways), split, config.split)
    question = open_question(config.split, data.source)
    if config.data.second_score and (question or is_strict(config.split, data.source)):
        table = _respecting(read_table(), question) if question else ungrouped(read_table())
        settings = _split_config(config.split, question)
        with suppress(UserError):  # The rows cannot be split that way, so there is no such score.
            other = featurize(table, config.features, project)
            variant = Variant(other, make_split(other, settings), settings)
            variants[STRICT if question else RANDOM] = variant
    return variants


def _respecting(table: Table, finding: Finding) -> Table:
    layout = table.source.layout
    if finding.kind == "group":
        return table.under(grouped_by(layout, finding))
    return table.under(layout.model_copy(update={"time": finding.column or layout.time}))


def _split_config(present: SplitConfig, question: Finding | None) -> SplitConfig:
    """The split that the override `split=NAME` would give."""
    name = question.settings["split"] if question else "stratified"
    other = SplitConfig(name=name, seed=present.seed, by_class=bool(question and question.by_class))
    if other.forward == present.forward:
        return other.model_copy(update={"test_size": present.test_size, "folds": present.folds})
    is_usual = present.test_size == _USUAL_TEST_SIZES[present.forward]
    size = _USUAL_TEST_SIZES[other.forward] if is_usual else present.test_size
    return other.model_copy(update={"test_size": size, "folds": 1 if other.forward else 5})
