"""A fitted re-ranker as named plain arrays, and the checks that such arrays belong together."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.rerank.batch_prior import WINDOWS
from knnlab.rerank.candidates import VOTE_FEATURES, Candidates
from knnlab.rerank.context import Context
from knnlab.rerank.description import FIT, POPULARITY, describe
from knnlab.rerank.grid import ATTRIBUTE_BINS, TIME_BINS, Grid
from knnlab.rerank.network import Network
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.scorer import Networks, Scorer
from knnlab.rerank.training import WIDTHS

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
    return {f"{part}_{name}": array for part in parts for name, array in parts[part].items()}


def unpack(arrays: Arrays, params: Mapping[str, Any]) -> tuple[KNNClassifier, Profiles, Scorer]:
    """Undo `pack`, raising ValueError where an array is missing or does not fit the others."""
    own = {name.removeprefix("knn_"): arrays[name] for name in arrays if name.startswith("knn_")}
    model = KNNClassifier.from_arrays(own, **params)
    profiles = _profiles(arrays, _grid(arrays), len(model.classes_))
    features = _example_features(profiles)
    networks = Networks(
        _network(arrays, "fit", len(features[FIT])),
        _network(arrays, "popularity", len(features[POPULARITY])),
        _network(arrays, "direct", len(features)),
    )
    trust = _checked(arrays, "batch_trust", np.float64, len(WINDOWS) + 1)
    return model, profiles, Scorer(networks, trust)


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
    )


def _example_features(profiles: Profiles) -> np.ndarray:
    """Describe one made-up row, to learn how many inputs each network must have."""
    grid = profiles.grid
    context = Context(grid.span[:1], profiles.centres[:1], grid.edges[None, :, 0])
    candidates = Candidates(np.zeros((1, 1), np.int32), np.zeros((VOTE_FEATURES, 1, 1)))
    return describe(profiles, context, candidates).features


def _network(arrays: Arrays, name: str, inputs: int) -> Network:
    wide, narrow = WIDTHS
    shapes = ((2, inputs), (wide, inputs + 1), (narrow, wide + 1), (1, narrow + 1))
    return Network(
        *(
            _checked(arrays, f"{name}_{field.name}", np.float32, *shape)
            for field, shape in zip(fields(Network), shapes, strict=True)
        )
    )
