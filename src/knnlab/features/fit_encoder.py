"""Fits an `Encoder` to training rows."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from knnlab.data.vectors import as_matrix, usual_length, vector_columns
from knnlab.errors import UserError, suggest
from knnlab.features.encoding import (
    Block,
    Category,
    Column,
    Encoder,
    Number,
    directions,
    ranks,
    weight_names,
)
from knnlab.features.scalers import ScalerConfig
from knnlab.settings import FeaturesConfig
from knnlab.text.embedding import TextEmbedding

_FILL_ROWS, _VECTOR_ROWS = 1_000_000, 10_000


def fit_encoder(
    frame: pd.DataFrame,
    rows: np.ndarray,
    features: FeaturesConfig,
    scaler: ScalerConfig,
    withheld: Collection[str] = (),
    texts: Mapping[str, TextEmbedding] = {},
) -> Encoder:
    """Learn fills, levels and scales from the rows at the given positions, and no others.

    Fixed weights may name the `withheld` columns, which are features under other splits.
    `texts` has each text column's embedding, fitted to the same rows.
    """
    categories = list(frame.select_dtypes("category").columns)
    vectors = vector_columns(frame)
    others = [*categories, *vectors, *texts]
    columns: dict[str, Column] = {}
    deviations, weights = [], scaler.fixed_weights
    sample = rows if scaler.scales else _spread_over(rows)
    for name in frame.columns.drop(others).tolist():
        values = frame[name].to_numpy(np.float64)[sample]
        columns[name] = number = _fit_number(name, values, features, scaler)
        if others and np.ptp(values) > 0:
            deviations.append(values.std() / number.spread)
    typical = float(np.median(deviations)) if deviations else 1.0
    deviation = None if scaler.unit_levels else typical
    for name in categories:
        columns[name] = _fit_category(name, frame[name].array.take(rows), features, deviation)
    for name in vectors:
        cells = frame[name].iloc[rows[:: len(rows) // _VECTOR_ROWS + 1]]
        points = directions(as_matrix(cells.dropna(), usual_length(cells)))
        block = _fit_block(name, points, deviation)
        columns[name] = replace(block, fill=None) if features.missing_numbers == "refuse" else block
    for name, text in texts.items():
        columns[name] = _fit_block(name, text.points, deviation)
    encoder = Encoder(columns=tuple(columns[name] for name in frame.columns.tolist()), texts=texts)
    if weights is not None:
        weights = {name: weight for name, weight in weights.items() if name not in withheld}
        _check_weights(weights, encoder.owners)
        return encoder.weighted(weights)
    return _with_round_cycles(encoder) if scaler.weight_search else encoder


def _spread_over(values: np.ndarray) -> np.ndarray:
    """An even sample of the values, enough to estimate what fills the missing ones."""
    return values[:: max(1, len(values) // _FILL_ROWS)]


def _fit_number(
    name: str, values: np.ndarray, features: FeaturesConfig, scaler: ScalerConfig
) -> Number:
    """Fit one column. `values` are filled in place and, if the scaler has quantiles, ranked."""
    missing = np.isnan(values)
    present = _spread_over(values[~missing])
    average = np.mean if features.missing_numbers == "mean" else np.median
    values[missing] = fill = float(average(present)) if len(present) else 0.0
    if quantiles := scaler.quantiles(values):
        values[:] = ranks(values, np.array(quantiles))
    # A constant column has no scale. It gets weight 0, or a new value would swamp every distance.
    is_constant = scaler.scales and np.ptp(values) == 0
    centre, spread = map(float, (values[0], 0) if is_constant else scaler.centre_and_spread(values))
    if not np.isfinite([fill, centre, spread]).all():
        raise UserError(f"{name!r} holds numbers too large to scale. Put it in features.log10.")
    kept_fill = None if features.missing_numbers == "refuse" else fill
    return Number(name, kept_fill, centre, spread or 1.0, 1.0 if spread else 0.0, quantiles)


def _fit_category(
    name: str, values: pd.Categorical, features: FeaturesConfig, deviation: float | None
) -> Category:
    """Fit one column. `deviation` is that of a typical scaled number; None keeps 0s and 1s."""
    counts = np.bincount(values.codes + np.intp(1), minlength=len(values.categories) + 1).tolist()
    seen = {level: n for level, n in zip(values.categories.tolist(), counts[1:], strict=True) if n}
    ordered = sorted(seen)
    is_filled = features.missing_categories == "most_frequent" and seen
    fill = max(ordered, key=seen.__getitem__) if is_filled else None
    levels: list[str | None] = list(ordered)
    if not levels or (features.missing_categories == "own" and counts[0]):
        levels.append(None)
    # Two levels lie 2 * deviation / sqrt(levels) apart. With many levels, few rows share each one,
    # and a distance that did not shrink would confine the search to those few rows.
    weight = 1.0 if deviation is None else deviation * np.sqrt(2 / max(len(levels), 2))
    return Category(
        name=name,
        levels=tuple(levels),
        fill=fill,
        refuse_gaps=features.missing_categories == "refuse",
        weight=weight,
    )


def _fit_block(name: str, points: np.ndarray, deviation: float | None) -> Block:
    """Weigh a block so that it varies as much in all as one typical scaled number does."""
    points = points if len(points) else np.zeros((1, points.shape[1]))
    spread = float(np.linalg.norm(points.std(axis=0, dtype=np.float64)))
    weight = 1.0 if deviation is None or spread < 1e-9 else deviation / spread
    return Block(name, points.shape[1], tuple(points.mean(axis=0).tolist()), weight)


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
    columns = tuple(changed.get(column.name, column) for column in encoder.columns)
    return encoder.model_copy(update={"columns": columns})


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
