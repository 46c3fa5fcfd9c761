"""The labelled rows kept in a model's folder, in their original units.

`--explain` shows neighbours from these "examples". Their ids have a file of their own, so that a
model can be shared without them. The "probe" is up to 1,000 of the rows together with their
features, and is used to test whether the project's code still computes the same values.
"""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.data.checksums import write_checksums
from knnlab.data.columnar import ROW, as_columns, as_frame, read_columns, write_in_groups
from knnlab.features.dataset import Dataset, Features, Source, Table
from knnlab.model.card import Card, check_intact, damaged
from knnlab.model.needed_inputs import blanked, used_columns
from knnlab.model.training_profile import TrainingProfile
from knnlab.project import Project

EXAMPLES_FILE = "examples.parquet"
IDS_FILE = "ids.parquet"
PROFILE_FILE = "profile.json"
PROBE_FILE = "probe.parquet"
_GROUP_ROWS = 65_536  # the least that can be read to look up one row
_PROBE_ROWS = 1_000


def sample_probe(data: Dataset) -> Features:
    """The features of rows spread evenly over the labelled ones."""
    rows, days = _probe_positions(data.source.rows), data.features.days
    return Features(data.features.take(rows), None if days is None else days[rows])


@dataclass(frozen=True)
class Examples:
    """The rows to save with a model. Only the probe's features are held, to save memory."""

    table: Table
    source: Source
    groups: np.ndarray | None
    probe: Features
    project: Project | None = None  # supplies custom feature steps

    @property
    def probe_inputs(self) -> pd.DataFrame:
        rows = self.table.frame.iloc[_probe_positions(self.source.rows)]
        return rows[list(self.source.layout.inputs)]

    def save(self, folder: Path, columns: list[str]) -> None:
        """Write the labelled rows, their ids, their profile and the probe.

        Only the input `columns` are kept. The probe has the other inputs too, but empty.
        """
        inputs = self.table.frame.iloc[: self.source.rows][columns]
        unused = set(self.source.layout.columns).difference(columns)
        folder.mkdir(parents=True, exist_ok=True)
        write_in_groups(
            pa.table({ROW: inputs.index.to_numpy(np.int64)} | as_columns(inputs)),
            folder / EXAMPLES_FILE,
            _GROUP_ROWS,
            use_dictionary=list(inputs.select_dtypes("category")),
            column_encoding={ROW: "DELTA_BINARY_PACKED"},
        )
        if self.source.ids:
            ids = self.table.frame.iloc[: self.source.rows][list(self.source.ids)]
            counters = dict.fromkeys(ids.select_dtypes("int64"), "DELTA_BINARY_PACKED")
            options = {"use_dictionary": False, "column_encoding": counters, "compression": "zstd"}
            write_in_groups(pa.table(dict(ids.items())), folder / IDS_FILE, _GROUP_ROWS, **options)
        profile = TrainingProfile.of(inputs, self.groups)
        (folder / PROFILE_FILE).write_text(profile.model_dump_json(), encoding="utf-8")
        sides = (
            blanked(self.probe_inputs, unused).add_prefix("input:"),
            self.probe.frame.add_prefix("feature:"),
        )
        pd.concat(sides, axis=1).to_parquet(folder / PROBE_FILE, index=True)


def _probe_positions(rows: int) -> np.ndarray:
    return np.unique(np.linspace(0, rows - 1, _PROBE_ROWS).astype(int))


def example_columns(folder: Path) -> list[str]:
    """The input columns that the model keeps of its labelled rows."""
    with reading(folder):
        return [name for name in pq.read_schema(folder / EXAMPLES_FILE).names if name != ROW]


def read_all_examples(folder: Path) -> pd.DataFrame:
    """The input columns of all labelled rows, indexed by their place in the training file."""
    with reading(folder):
        return as_frame(read_columns(folder / EXAMPLES_FILE))


def read_profile(folder: Path, card: Card) -> TrainingProfile:
    """The profile of the input columns that the model uses. For format 1 it is computed here."""
    if (file := folder / PROFILE_FILE).exists():
        with reading(folder):
            profile = TrainingProfile.model_validate_json(file.read_bytes())
    else:
        known = card.source.layout.group is None
        profile = TrainingProfile.of(read_all_examples(folder), None, known=known)
    if card.features.columns is None:
        return profile
    names = used_columns(read_probe(folder)[0], card, None)  # older formats profile every column
    used = {name: profile.columns[name] for name in names if name in profile.columns}
    return profile.model_copy(update={"columns": used})


def read_examples(folder: Path, positions: np.ndarray, name: str = EXAMPLES_FILE) -> pa.Table:
    """The rows at these positions among the labelled rows. Only their row groups are read."""
    wanted, order = np.unique(positions, return_inverse=True)
    with reading(folder), pq.ParquetFile(folder / name) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        by_group = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
        parts = [
            file.read_row_group(group).take(rows - starts[group])
            for group, rows in enumerate(by_group)
            if len(rows)
        ]
    return pa.concat_tables(parts).take(order)


def remove_ids(folder: Path) -> None:
    """Take the training rows' ids out of a copy of a model."""
    if (folder / IDS_FILE).exists():
        check_intact(folder)  # since new checksums would hide any damage
        (folder / IDS_FILE).unlink()
        write_checksums(folder)


def read_probe(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some training rows, and the features that they had when the model was built."""
    with reading(folder):
        probe = pd.read_parquet(folder / PROBE_FILE)

    def side(prefix: str) -> pd.DataFrame:
        names = {name: name.removeprefix(prefix) for name in probe if name.startswith(prefix)}
        return probe[list(names)].rename(columns=names)

    return side("input:"), side("feature:")


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Report a file that cannot be read as a damaged model."""
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise damaged(folder, error) from None
