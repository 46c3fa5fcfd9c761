"""The labelled rows kept beside a model, in their original units and without identifiers."""

from pathlib import Path

import pandas as pd

from knnlab.features.dataset import Features, Table

EXAMPLES_FILE = "examples.parquet"
PROBE_FILE = "probe.parquet"
_PROBE_ROWS = 200


def save_examples(table: Table, features: Features, folder: Path) -> None:
    """Also keep the first rows' features, to tell later whether a custom step has changed."""
    layout = table.source.layout
    folder.mkdir(parents=True, exist_ok=True)
    examples: pd.DataFrame = table.frame[[*layout.columns, layout.target]]
    examples.rename_axis("__row__").to_parquet(folder / EXAMPLES_FILE, index=True)
    features.frame.head(_PROBE_ROWS).to_parquet(folder / PROBE_FILE, index=False)
