"""The labelled rows kept beside a model, in their original units and without identifiers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.data.columnar import ROW, as_columns, write_in_groups
from knnlab.features.dataset import Dataset, Table
from knnlab.model.card import damaged

EXAMPLES_FILE = "examples.parquet"
PROBE_FILE = "probe.parquet"
_GROUP_ROWS = 65_536  # the least that can be read to look up one row
_PROBE_ROWS = 1_000


def save_examples(table: Table, data: Dataset, folder: Path) -> None:
    """Also keep some rows with their features, to tell later whether a custom step has changed."""
    layout, rows = data.source.layout, table.frame.iloc[: data.source.rows]
    inputs = rows[list(layout.columns)]
    folder.mkdir(parents=True, exist_ok=True)
    write_in_groups(
        pa.table(as_columns(inputs)),
        folder / EXAMPLES_FILE,
        _GROUP_ROWS,
        use_dictionary=list(inputs.select_dtypes("category")),
        column_encoding={ROW: "DELTA_BINARY_PACKED"},
    )
    spread = np.unique(np.linspace(0, len(inputs) - 1, _PROBE_ROWS).astype(int))
    sides = (
        rows[list(layout.inputs)].iloc[spread].add_prefix("input:"),
        data.features.frame.iloc[spread].add_prefix("feature:"),
    )
    pd.concat(sides, axis=1).to_parquet(folder / PROBE_FILE, index=True)


def read_examples(folder: Path, positions: np.ndarray) -> pa.Table:
    """The rows at these positions among the labelled rows. Only their row groups are read."""
    wanted, order = np.unique(positions, return_inverse=True)
    with _reading(folder), pq.ParquetFile(folder / EXAMPLES_FILE) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        by_group = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
        parts = [
            file.read_row_group(group).take(rows - starts[group])
            for group, rows in enumerate(by_group)
            if len(rows)
        ]
    return pa.concat_tables(parts).take(order)


def read_probe(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some training rows, and the features that they had when the model was built."""
    with _reading(folder):
        probe = pd.read_parquet(folder / PROBE_FILE)

    def side(prefix: str) -> pd.DataFrame:
        names = {name: name.removeprefix(prefix) for name in probe if name.startswith(prefix)}
        return probe[list(names)].rename(columns=names)

    return side("input:"), side("feature:")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise damaged(folder, error) from None
