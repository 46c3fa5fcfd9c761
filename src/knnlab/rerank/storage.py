"""A fitted re-ranker as named plain arrays, and the checks that such arrays belong together."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.rerank.batch_prior import WINDOWS
from knnlab.rerank.batch_revision import Batch
from knnlab.rerank.candidates import VOTE_FEATURES, Candidates, describe
from knnlab.rerank.context import Context
from knnlab.rerank.densities import ClassRows
from knnlab.rerank.grid import ATTRIBUTE_BINS, TIME_BINS, Grid
from knnlab.rerank.history import History
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.scorer import Networks, Scorer
from knnlab.rerank.scoring_network import WIDTHS, Network

Arrays = Mapping[str, np.ndarray]


def pack(model: KNNClassifier, profiles: Profiles, scorer: Scorer) -> dict[str, np.ndarray]:
    """Return the arrays, under names that can serve as file names."""
    parts: dict[str, Arrays] = {
        "knn": model.to_arrays(),
        "grid": vars(profiles.grid),
        "class": {name: getattr(profiles, name) for name in ("centres", "traits", "timeline")},
        "lift": {str(axis): table for axis, table in enumerate(profiles.lifts)},
        "batch": {"trust": scorer.trust},
        **{name: vars(network) for name, network in scorer.networks._asdict().items()},
    }
    if profiles.history and scorer.reviser:
        parts["history"] = {**vars(profiles.history.rows), "shapes": profiles.history.shapes}
        parts["reviser"] = vars(scorer.reviser)
    return {f"{part}_{name}": array for part in parts for name, array in parts[part].items()}


def unpack(arrays: Arrays, params: Mapping[str, Any]) -> tuple[KNNClassifier, Profiles, Scorer]:
    """Undo `pack`, raising ValueError where an array is missing or does not fit the others."""
    own = {name.removeprefix("knn_"): arrays[name] for name in arrays if name.startswith("knn_")}
    model = KNNClassifier.from_arrays(own, **params)
    profiles = _profiles(arrays, _grid(arrays), len(model.classes_))
    # One made-up row shows how many inputs each network must have.
    grid = profiles.grid
    context = Context(grid.span[:1], profiles.centres[:1], grid.edges[None, :, 0])
    candidates = Candidates(np.zeros((1, 1), np.int32), np.zeros((VOTE_FEATURES, 1, 1)))
    row = describe(profiles, context, candidates)
    networks = Networks(
        _network(arrays, "fit", len(row.fit)),
        _network(arrays, "popularity", len(row.popularity)),
        _network(arrays, "direct", len(row.features)),
    )
    trust, reviser = _checked(arrays, "batch_trust", np.float64, len(WINDOWS) + 1), None
    if profiles.history:
        alone = networks.score(row)
        batch = Batch.gather(grid, profiles.centres, context, alone, alone.scores)
        reviser = _network(arrays, "reviser", len(batch.features_under(slice(None), profiles)))
    return model, profiles, Scorer(networks, trust, reviser)


def _checked(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """Return an array of the given type and shape, in which None is any length."""
    if name not in arrays:
        raise ValueError(f"The saved model lacks the array {name!r}.")
    array = np.asarray(arrays[name])
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits or not np.isfinite(array).all():
        raise ValueError(f"The saved model's array {name!r} is damaged or from another model.")
    return array


def _grid(arrays: Arrays) -> Grid:
    grid = Grid(
        _checked(arrays, "grid_span", np.float64, 2),
        _checked(arrays, "grid_periods", np.float64, None),
        _checked(arrays, "grid_edges", np.float64, None, ATTRIBUTE_BINS - 1),
        _checked(arrays, "grid_spread", np.float64, None),
        _checked(arrays, "grid_clock", np.float64, TIME_BINS)
        if _has_history(arrays)
        else np.zeros(TIME_BINS),
    )
    if (np.concatenate([np.diff(grid.span), grid.periods, grid.spread]) <= 0).any():
        raise ValueError("The saved model is damaged: its time span and scales must be positive.")
    return grid


def _profiles(arrays: Arrays, grid: Grid, classes: int) -> Profiles:
    return Profiles(
        grid,
        _checked(arrays, "class_centres", np.float64, classes, len(grid.spread)),
        _checked(arrays, "class_traits", np.float32, 2 + len(grid.spread), classes),
        _checked(arrays, "class_timeline", np.int32, classes, TIME_BINS + 1),
        tuple(
            _checked(arrays, f"lift_{index}", np.float16, classes, axis.bins, len(axis.widths))
            for index, axis in enumerate(grid.axes)
        ),
        _history(arrays, grid, classes),
    )


def _has_history(arrays: Arrays) -> bool:
    """Models up to format 2 have no `Grid.clock`, `History` or reviser."""
    return any(name.startswith("history_") for name in arrays)


def _history(arrays: Arrays, grid: Grid, classes: int) -> History | None:
    if not _has_history(arrays):
        return None
    starts = _checked(arrays, "history_starts", np.int64, classes + 1)
    if starts[0] or (np.diff(starts) < 0).any():
        raise ValueError("The saved model is damaged: its classes' rows are out of order.")
    points = _checked(arrays, "history_points", np.float32, grid.position_columns.stop, starts[-1])
    weights = _checked(arrays, "history_weights", np.float32, starts[-1])
    shapes = _checked(arrays, "history_shapes", np.float32, len(grid.spread), 2, classes)
    if (weights <= 0).any() or (shapes[:, 1] <= 0).any():
        raise ValueError("The saved model is damaged: its weights and scales must be positive.")
    return History(ClassRows(starts, points, weights), shapes)


def _network(arrays: Arrays, name: str, inputs: int) -> Network:
    wide, narrow = WIDTHS
    shapes = ((2, inputs), (wide, inputs + 1), (narrow, wide + 1), (1, narrow + 1))
    return Network(
        *(
            _checked(arrays, f"{name}_{field.name}", np.float32, *shape)
            for field, shape in zip(fields(Network), shapes, strict=True)
        )
    )
