"""Calendar parts and cycles of a time column."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from knnlab.errors import UserError
from knnlab.settings import FeaturesConfig, TimeUnit

PER_DAY = {"seconds": 86_400, "minutes": 1_440, "hours": 24, "days": 1}
_MICROSECONDS_PER_DAY = 86_400e6
_DATE_FIELDS = {
    "year": "year",
    "month": "month",
    "day": "day",
    "weekday": "day_of_week",
    "day_of_year": "day_of_year",
}
_PERIODS = {"hour": 24, "weekday": 7, "day_of_year": 365}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MAX_DAYS = 2_900_000  # up to the year 9999


def on_circle(name: str, cycle: str, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the named sine and cosine of a cycle's values, which put 23:59 next to 00:00."""
    angle = values * (2 * np.pi / _PERIODS[cycle])
    yield f"{name}_{cycle}_sin", np.sin(angle)
    yield f"{name}_{cycle}_cos", np.cos(angle)


def at_time_of_day(dates: pd.Series, hours: pd.Series) -> pd.Series:
    """Return the dates at these hours. A row without an hour keeps its date as it is."""
    microseconds = (hours.fillna(0).to_numpy() * 3_600e6).round().astype("timedelta64[us]")
    return dates.where(hours.isna(), dates.dt.normalize() + microseconds)


def moments(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return a number for each row that sorts as these columns do, the first column first.

    >>> moments(pd.DataFrame({"year": [2021.0, 2020, 2020], "month": ["Jan", "Dec", "May"]}),
    ...         ["year", "month"]).argsort().tolist()
    [2, 1, 0]
    """
    times = _as_numbers(frame[names[0]])
    for name in names[1:]:
        part = _as_numbers(frame[name])
        low, high = np.nanmin(part), np.nanmax(part)
        times = pd.Series(times).rank(method="dense").to_numpy() + (part - low) / (high - low + 1)
    return times


def _as_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fM":
        return TimeColumn(column, None).days
    text = column.astype("str")
    months = text.str[:3].str.lower().map({name: place for place, name in enumerate(MONTHS)})
    numbers = pd.to_numeric(text, errors="coerce").fillna(months).to_numpy(np.float64)
    if np.isnan(numbers[text.notna()]).mean() > 0.5:
        raise UserError(
            f"data.time: {column.name!r} holds neither numbers nor months. If it holds dates, mark "
            "it as time in data.columns."
        )
    return numbers


class TimeColumn:
    """A column of dates, or of numbers that count seconds, minutes, hours or days since 1970."""

    def __init__(self, column: pd.Series, unit: TimeUnit | None) -> None:
        self.name = str(column.name)
        self.has_calendar = unit is not None or column.dtype.kind == "M"
        if column.dtype.kind == "M":
            self._ticks = (column.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "us")
            self._per_day = _MICROSECONDS_PER_DAY
        else:
            self._ticks = column.to_numpy(np.float64)
            self._per_day = PER_DAY[unit] if unit else 1
        self.days = self._ticks / self._per_day

    def features(self, config: FeaturesConfig) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and values of each calendar part and cycle that `config` asks for."""
        parts = {str(part) for part in (*config.calendar, *config.cyclic)} - {"elapsed"}
        by_part = self._parts(parts) if parts else {}
        for part in config.calendar:
            if part == "elapsed":
                yield f"{self.name}_{part}", self.days
            else:
                values, of_row = by_part[part]
                yield f"{self.name}_{part}", np.floor(values)[of_row]
        for cycle in config.cyclic:
            values, of_row = by_part[cycle]
            for name, wave in on_circle(self.name, cycle, values):
                yield name, wave[of_row]

    def _parts(self, parts: set[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each part's distinct values, and each row's place among them."""
        if not self.has_calendar:
            raise UserError(
                f"Column {self.name!r} holds numbers, so its {', '.join(sorted(parts))} cannot be "
                "known. Set data.time_unit to seconds, minutes, hours or days."
            )
        if (self.days > _MAX_DAYS).any() or (self.days < -_MAX_DAYS).any():
            raise UserError(f"Column {self.name!r} runs past the year 9999. Check data.time_unit.")
        whole_days = np.floor(self.days)
        # The calendar is looked up once per distinct day, not once per row.
        day_of_row, distinct = pd.factorize(whole_days, use_na_sentinel=False)
        dates = pd.DatetimeIndex(distinct.astype("timedelta64[D]") + np.datetime64(0, "s"))
        found = {
            part: (getattr(dates, field).to_numpy(np.float64), day_of_row)
            for part, field in _DATE_FIELDS.items()
            if part in parts
        }
        if "hour" in parts:
            since_midnight = self._ticks - whole_days * self._per_day
            of_row, ticks = pd.factorize(since_midnight, use_na_sentinel=False)
            found["hour"] = (ticks / (self._per_day / 24), of_row)
        return found
