"""The largest tables that knnlab reads."""

from knnlab.errors import UserError

MAX_COLUMNS = 25_000
MAX_CATEGORIES = 10_000
MAX_CELL_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 4_000_000
MAX_UNPACKED_BYTES = 50 * 10**9
MAX_JSON_ARRAY_CHARACTERS = 500_000_000
MAX_WORKBOOK_BYTES = 2 * 10**9
# Real tables compress 3 to 50 times, so a far higher ratio is a zip bomb. A file that unpacks to
# at most ALWAYS_UNPACKED_BYTES is read whatever its ratio.
MAX_PACKING_RATIO = 500
ALWAYS_UNPACKED_BYTES = 100 * 10**6


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"{source} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "A table needs one row per example and one column per measurement."
        )


def check_unpacked(source: str, unpacked: int, packed: int, most: int = MAX_UNPACKED_BYTES) -> None:
    limit = min(most, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed))
    if unpacked > max(limit, packed):
        raise UserError(
            f"{source} unpacks to more than {limit / 1e6:,.0f} MB, the limit for a file of its "
            "size. If it is the table you meant, give it as a plain CSV file."
        )


def cell_too_long(place: str) -> UserError:
    return UserError(
        f"{place} has a cell longer than the limit of {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten it, or close the quotation mark that opens there."
    )
