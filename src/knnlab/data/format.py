"""The settings under `data.format`: header, separator, decimal mark, dates and units."""

import io
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

ColumnKind = Literal["number", "category", "time", "text", "vector", "identifier"]
MAX_CATEGORIES = 10_000  # in one column
USUAL_MISSING = ("NA", "N/A", "#N/A", "NaN", "NaT", "null", "None", "?")


class ColumnFormat(BaseModel):
    """How one column is written. Stored with a model, so that new rows are read alike."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    unit: str | None = Field(default=None, pattern=r"^[^\\]+$")
    """The text beside each number, or `duration`, `time of day` or `spreadsheet date`."""
    date: str | None = None
    """For a time of day, the column that holds its date."""
    first_year: int | None = Field(default=None, ge=1869, le=2069)
    """The first of the hundred years that two-digit years stand for; by default 1969."""
    missing: tuple[str, ...] | None = None
    """Numbers, such as 999, that stand for a missing value in this column only."""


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
    """For text without a byte order mark. None means UTF-8."""
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A `strptime` pattern such as `%d/%m/%Y`. ISO dates are read as well."""
    sheet: str | None = None
    member: str | None = None
    """The file to read from a zip archive that holds several."""
    missing: tuple[str, ...] = USUAL_MISSING
    """Spellings of a missing number or time, in any case. An empty cell is always missing."""
    missing_labels: tuple[str, ...] | None = None
    """Spellings in a column of classes that mean no label, such as R's `NA`."""
    columns: dict[str, ColumnFormat] = {}

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        character = {"tab": "\t", "\\t": "\t", "whitespace": " "}.get(value, value)
        if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
            raise ValueError("give one ASCII character such as ';', or 'tab' or 'whitespace'")
        return character

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), value or "utf-8")
        except LookupError:
            raise ValueError("give a text encoding such as utf-8, gbk or cp1252") from None
        return value

    @field_validator("date_format")
    @classmethod
    def _names_a_year(cls, value: str | None) -> str | None:
        if value is not None and "%y" not in value.lower():
            raise ValueError("give a pattern with a year, such as '%d/%m/%Y' or '%m/%d/%Y'")
        return value
