"""Fits an `Encoder` to training rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knnlab.data.blocks import blocks_to_take_from
from knnlab.data.packed import NO_LOOKUPS, Lookups
from knnlab.errors import UserError, suggest
from knnlab.features.encoding import Category, Encoder, Number, ranks, weight_names
from knnlab.features.scalers import ScalerConfig
from knnlab.settings import FeaturesConfig

_FILL_ROWS = 1_000_000


def fit_encoder(
    frame: pd.DataFrame,
    rows: np.ndarray,
    features: FeaturesConfig,
    scaler: ScalerConfig,
    lookups: Lookups = NO_LOOKUPS,
    withheld: Collection[str] = (),
) -> Encoder:
    """Learn fills, levels and scales from the rows at the given positions, and no others.

    Fixed weights may name the `withheld` columns, which are features under other splits.
    """
    categories = list(frame.select_dtypes("category").columns)
    columns: dict[str, Number | Category] = {}
    deviations, weights = [], scaler.fixed_weights
    for names, block in blocks_to_take_from(
        frame, lookups, frame.columns.drop(categories).tolist()
    ):
        values = block.take(rows if scaler.scales else _spread_over(rows), axis=1)
        numbers = _fit_numbers(names, values, features, scaler)
        columns.update(zip(names, numbers, strict=True))
        if categories:
            scaled = values.std(axis=1) / [number.spread for number in numbers]
            deviations += scaled[np.ptp(values, axis=1) > 0].tolist()
    typical = float(np.median(deviations)) if deviations else 1.0
    for name in categories:
        deviation = None if scaler.plain_levels else typical
        columns[name] = _fit_category(name, frame[name].array.take(rows), features, deviation)
    encoder = Encoder(columns=tuple(columns[name] for name in frame.columns.tolist()))
    if weights is not None:
        weights = {name: weight for name, weight in weights.items() if name not in withheld}
        _check_weights(weights, encoder.owners)
        return encoder.weighted(weights)
    return _with_round_cycles(encoder) if scaler.weight_search else encoder


def _spread_over(values: np.ndarray) -> np.ndarray:
    """An even sample of the values, enough to estimate what fills the missing ones."""
    return values[..., :: max(1, values.shape[-1] // _FILL_ROWS)]


def _fills(values: np.ndarray, missing: np.ndarray, policy: str) -> np.ndarray:
    """Each column's mean or median, or 0 if it has no values."""
    if policy == "mean":
        present = (_spread_over(row[~gaps]) for row, gaps in zip(values, missing, strict=True))
        return np.array([row.mean() if len(row) else 0.0 for row in present])
    if (is_empty := missing.all(axis=0)).all():
        return np.zeros(len(values))
    ordered = np.sort(_spread_over(values[:, ~is_empty] if is_empty.any() else values), axis=1)
    counts = ordered.shape[1] - np.count_nonzero(np.isnan(ordered), axis=1)
    lower, upper = ordered[np.arange(len(values)), [(counts - 1) // 2, counts // 2]]
    return np.where(counts % 2, upper, np.where(counts, (lower + upper) / 2, 0.0))


def _fit_numbers(
    names: Sequence[str], values: np.ndarray, features: FeaturesConfig, scaler: ScalerConfig
) -> list[Number]:
    """Fit columns, filling and, under quantiles, ranking `values` (columns, rows) in place."""
    missing = np.isnan(values)
    fills = _fills(values, missing, features.missing_numbers)
    np.copyto(values, fills[:, None], where=missing)
    quantiles = [scaler.quantiles(row) for row in values]
    for place in (place for place, own in enumerate(quantiles) if own):
        values[place] = ranks(values[place], np.array(quantiles[place]))
    centres, spreads = values[:, 0].copy(), np.zeros(len(values))
    varies = np.ptp(values, axis=1) != 0 if scaler.scales else np.ones(len(values), bool)
    varying = values if varies.all() else values[varies]
    centres[varies], spreads[varies] = scaler.centres_and_spreads(varying)
    if not (is_finite := np.isfinite([fills, centres, spreads]).all(axis=0)).all():
        name = names[int(is_finite.argmin())]
        raise UserError(f"{name!r} holds numbers too large to scale. Put it in features.log10.")
    refuse = features.missing_numbers == "refuse"
    fitted = zip(names, fills.tolist(), centres.tolist(), spreads.tolist(), quantiles, strict=True)
    # A constant column has no scale. Left in, a new value would swamp every distance alike.
    return [
        Number(name, None if refuse else fill, centre, spread or 1.0, float(bool(spread)), own)
        for name, fill, centre, spread, own in fitted
    ]


def _fit_category(
    name: str, values: pd.Categorical, features: FeaturesConfig, deviation: float | None
) -> Category:
    counts = np.bincount(values.codes + np.intp(1), minlength=len(values.categories) + 1).tolist()
    seen = {level: n for level, n in zip(values.categories.tolist(), counts[1:], strict=True) if n}
    ordered = sorted(seen)
    is_filled = features.missing_categories == "most_frequent" and seen
    fill = max(ordered, key=seen.__getitem__) if is_filled else None
    levels: list[str | None] = list(ordered)
    if not levels or (features.missing_categories == "own" and counts[0]):
        levels.append(None)
    # Two levels lie 2 deviations / sqrt(levels) apart. The more levels, the fewer rows share one,
    # and a fixed distance would confine the search to those few.
    weight = 1.0 if deviation is None else deviation * np.sqrt(2 / max(len(levels), 2))
    return Category(
        name=name,
        levels=tuple(levels),
        fill=fill,
        refuse_gaps=features.missing_categories == "refuse",
        weight=weight,
    )


def _with_round_cycles(encoder: Encoder) -> Encoder:
    """Give a sine and its cosine one spread, so that their circle stays a circle."""
    numbers = [column for column in encoder.columns if isinstance(column, Number)]
    owners = weight_names([column.name for column in numbers])
    squares = pd.Series([column.spread**2 for column in numbers], dtype=float)
    spreads = np.sqrt(squares.groupby(owners).transform("mean")) if numbers else []
    changed = {
        column.name: replace(column, spread=float(spread))
        for column, spread in zip(numbers, spreads, strict=True)
    }
    return Encoder(columns=tuple(changed.get(column.name, column) for column in encoder.columns))


def _check_weights(weights: dict[str, float], owners: list[str]) -> None:
    if missing := [name for name in dict.fromkeys(owners) if name not in weights]:
        example = ",".join(f"{name}:1" for name in missing[:12])
        raise UserError(
            f"scaler=weighted needs a weight for every feature, and has none for "
            f"{', '.join(missing[:12])}. Add 'scaler.weights={{{example}}}', or use scaler=learned."
        )
    for name, weight in weights.items():
        if weight and name not in owners:
            raise UserError(
                f"scaler.weights: there is no feature {name!r}. Set its weight to 0, or correct "
                f"the name. {suggest(name, set(owners))}"
            )
    if not any(weights.values()):
        raise UserError("scaler.weights are all 0. Give at least one feature a weight.")
