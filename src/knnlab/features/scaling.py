"""Fits an `Encoder` to training rows."""

import math

import numpy as np
import pandas as pd

from knnlab.config.schema import FeaturesConfig
from knnlab.errors import UserError, suggest
from knnlab.features.encoding import Category, Encoder, Number, ranks, weight_names
from knnlab.features.scalers import ScalerConfig

_FILL_ROWS = 1_000_000


def fit_encoder(
    frame: pd.DataFrame, rows: np.ndarray, features: FeaturesConfig, scaler: ScalerConfig
) -> Encoder:
    """Learn fills, levels and scales from the rows at the given positions, and no others."""
    categories = list(frame.select_dtypes("category").columns)
    columns: dict[str, Number | Category] = {}
    deviations, weights = [], scaler.fixed_weights
    for name in frame.columns.drop(categories):
        values = frame[name].to_numpy()[rows if scaler.scales else _spread_over(rows)]
        columns[name] = number = _fit_number(name, values, features, scaler)
        if categories and np.ptp(values) > 0:
            deviations.append(values.std() / number.spread)
    typical = float(np.median(deviations)) if deviations else 1.0
    for name in categories:
        deviation = None if scaler.plain_levels else typical
        columns[name] = _fit_category(frame[name].iloc[rows], features, deviation)
    encoder = Encoder(columns=tuple(columns[name] for name in frame.columns))
    if weights is not None:
        _check_weights(weights, encoder.owners)
        return encoder.weighted(weights)
    return _with_round_cycles(encoder) if scaler.weight_search else encoder


def _spread_over(values: np.ndarray) -> np.ndarray:
    """An even sample of the values, enough to estimate what fills the missing ones."""
    return values[:: max(1, len(values) // _FILL_ROWS)]


def _median(values: np.ndarray) -> float:
    """As `np.median`, whose overhead adds up over thousands of columns."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return parted[middle] if len(values) % 2 else (parted[:middle].max() + parted[middle]) / 2


def _fit_number(
    name: str, values: np.ndarray, features: FeaturesConfig, scaler: ScalerConfig
) -> Number:
    """Fit one column, filling and, under quantiles, ranking `values` in place."""
    missing = np.isnan(values)
    present = _spread_over(values[~missing] if missing.any() else values)
    average = np.mean if features.missing_numbers == "mean" else _median
    values[missing] = fill = float(average(present)) if len(present) else 0.0
    if quantiles := scaler.quantiles(values):
        values[:] = ranks(values, np.array(quantiles))
    constant = scaler.scales and values.min() == values.max()
    centre, spread = (values[0], 0.0) if constant else scaler.centre_and_spread(values)
    if not all(map(math.isfinite, (fill, centre, spread))):
        raise UserError(f"{name!r} holds numbers too large to scale. Put it in features.log10.")
    refuse = features.missing_numbers == "refuse"
    # A constant column has no scale. Left in, a new value would swamp every distance alike.
    return Number(
        name=name,
        fill=None if refuse else fill,
        centre=centre,
        spread=spread or 1.0,
        weight=1.0 if spread else 0.0,
        quantiles=quantiles,
    )


def _fit_category(values: pd.Series, features: FeaturesConfig, deviation: float | None) -> Category:
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0].sort_index(key=lambda index: index.astype("str"))
    levels: list[str | None] = list(counts.index)
    fill = counts.idxmax() if features.missing_categories == "most_frequent" and levels else None
    if not levels or (features.missing_categories == "own" and values.isna().any()):
        levels.append(None)
    # Two levels lie 2 deviations / sqrt(levels) apart. The more levels, the fewer rows share one,
    # and a fixed distance would confine the search to those few.
    weight = 1.0 if deviation is None else deviation * np.sqrt(2 / max(len(levels), 2))
    return Category(
        name=str(values.name),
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
        column.name: column.model_copy(update={"spread": spread})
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
