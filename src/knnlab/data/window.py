"""Keep the rows whose numbers lie inside given ranges."""

from collections.abc import Mapping, Sequence

import numpy as np

from knnlab.data.format import ColumnKind
from knnlab.data.read.header import name_key
from knnlab.errors import UserError, suggest


class Window:
    """Applies `data.window` to chunks. It records the ranges seen, to explain an empty result."""

    def __init__(
        self, bounds: Mapping[str, tuple[float, float]], kinds: Mapping[str, ColumnKind]
    ) -> None:
        asked = {name_key(name): name for name in kinds}
        self.bounds = {
            name if name in kinds else asked.get(name_key(name), name): span
            for name, span in bounds.items()
        }
        for name in self.bounds:
            if kinds.get(name, "number") != "number":
                raise UserError(
                    f"data.window limits {name!r}, which is not a number column. "
                    "Remove it from data.window, or make it a number in data.columns."
                )
        self._seen = dict.fromkeys(self.bounds, (np.nan, np.nan))
        self._kept = 0

    def check_columns(self, source: str, header: Sequence[str]) -> None:
        keys = set(map(name_key, header))
        for name in self.bounds:
            if name_key(name) not in keys:
                raise UserError(
                    f"data.window limits {name!r}, but {source} has no such column. "
                    f"{suggest(name, header)}"
                )

    def contains(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        masks = []
        for name, (low, high) in self.bounds.items():
            values = columns[name]
            masks.append((low < values) & (values < high))
            least, most = self._seen[name]
            self._seen[name] = (
                np.fmin.reduce(values, initial=least),
                np.fmax.reduce(values, initial=most),
            )
        inside = np.logical_and.reduce(masks)
        self._kept += int(inside.sum())
        return inside

    def check_not_empty(self, source: str) -> None:
        if self.bounds and not self._kept:
            asked = (f"{low:.10g} < {n} < {high:.10g}" for n, (low, high) in self.bounds.items())
            seen = (f"{n} from {low:.10g} to {high:.10g}" for n, (low, high) in self._seen.items())
            raise UserError(
                f"No row of {source} has {' and '.join(asked)}. The file has "
                f"{' and '.join(seen)}. Change data.window, or set data.window=null for all rows."
            )
