"""The settings that say how a table is written, for what the file itself leaves open."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

ColumnKind = Literal["number", "category", "time", "identifier"]


class FileFormat(BaseModel):
    """The settings under `data.format`. None means that the reader works it out."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    names: tuple[str, ...] | None = None
    """Column names for a file without a header row. A header row, if there is one, wins."""
    header_row: int | None = Field(default=None, ge=0)
    """The line that holds the header, counting from 1; 0 says that there is none."""
    separator: str | None = None
    """One character, `tab` or `whitespace`."""
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A `strptime` pattern such as `%d/%m/%Y`. ISO dates are read whatever it says."""
    sheet: str | None = None
    """The sheet of a workbook, or the file inside a zip archive."""
    missing: tuple[str, ...] = ("NA", "N/A", "#N/A", "NaN", "NaT", "null", "None", "?", "-")
    """Spellings of a gap in number and time columns, in any case. An empty cell is always one."""
