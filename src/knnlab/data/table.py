"""Read a table into typed columns."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pandas as pd

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.errors import UserError, suggest


def _read_text(path: Path | str, file_format: FileFormat) -> pd.DataFrame:
    if not Path(path).is_file():
        raise UserError(f"There is no file {path}. Set data.path to your table.")
    separator = "\t" if Path(path).suffix in (".txt", ".tsv") else ","
    frame = pd.read_csv(path, sep=separator, header=None, dtype=str, keep_default_na=False)
    if file_format.names and frame.iloc[0, 0] != file_format.names[0]:
        return frame.set_axis(file_format.names[: frame.shape[1]], axis=1)
    return frame[1:].set_axis(list(frame.iloc[0]), axis=1).reset_index(drop=True)


def parse_frame(
    frame: pd.DataFrame, columns: Mapping[str, ColumnKind], file_format: FileFormat
) -> pd.DataFrame:
    typed = {}
    for name, kind in columns.items():
        if name not in frame:
            raise UserError(f"There is no column {name!r}. {suggest(name, frame.columns)}")
        cells = frame[name].replace("", None)
        types = {"number": "float64", "time": "datetime64[us]", "category": "category"}
        typed[name] = cells.astype(types.get(kind, "str"))
    return pd.DataFrame(typed)


def parse_row(
    values: Mapping[str, object], columns: Mapping[str, ColumnKind], file_format: FileFormat
) -> pd.DataFrame:
    return parse_frame(pd.DataFrame([values]), columns, file_format)


def read_table(
    path: Path | str,
    columns: Mapping[str, ColumnKind],
    file_format: FileFormat,
    *,
    target: str | None = None,
    optional: Collection[str] = (),
    window: Mapping[str, tuple[float, float]] | None = None,
) -> pd.DataFrame:
    text = _read_text(path, file_format)
    kinds: dict[str, ColumnKind] = {**columns, **({target: "category"} if target else {})}
    kinds = {name: kind for name, kind in kinds.items() if name in text or name not in optional}
    frame = parse_frame(text, kinds, file_format)
    for name, (low, high) in (window or {}).items():
        frame = frame[(frame[name] > low) & (frame[name] < high)]
    return frame


def iter_table(
    path: Path | str,
    columns: Mapping[str, ColumnKind],
    file_format: FileFormat,
    *,
    target: str | None = None,
    optional: Collection[str] = (),
    window: Mapping[str, tuple[float, float]] | None = None,
) -> Iterator[pd.DataFrame]:
    yield read_table(path, columns, file_format, target=target, optional=optional, window=window)
