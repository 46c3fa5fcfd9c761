"""The learned space: a map from a table's rows to points, and its form as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from knnlab.nca.columns import record_hashes
from knnlab.nca.embedding import Embedding
from knnlab.nca.encoding import Encoder, LevelMeans
from knnlab.nca.trees import Trees
from knnlab.network import apply_layers


@dataclass(frozen=True)
class Members:
    """For each fold, a member: one network and one set of trees, fitted to the other folds."""

    encoder: Encoder
    means: LevelMeans
    embeddings: list[Embedding]
    trees: list[Trees]
    classify: bool

    def coordinates(self, values: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' coordinates from the networks and from the trees.

        Their shapes are (members, dimensions, rows) and (outputs, rows). A training row is placed
        by the trees of its own fold, which never saw its label, so that it lies where a new row
        like it would. A new row has the fold -1, and is placed by the mean of all members' trees.
        """
        shared = self.encoder.encode(values)
        embedded, predicted = [], []
        for member, (embedding, trees) in enumerate(zip(self.embeddings, self.trees, strict=True)):
            own = self.means.encode(values, folds, member)
            embedded.append(embedding.coordinates(np.vstack([shared.scaled, own.scaled])))
            share = np.where(folds < 0, 1 / len(self.trees), folds == member).astype(np.float32)
            ranks = np.vstack([shared.ranks, own.ranks]).compress(share > 0, axis=1)
            found = trees.coordinates(ranks, self.classify)
            predicted.append(np.zeros((len(found), len(folds)), np.float32))
            predicted[-1][:, share > 0] = found * share[share > 0]
        return np.array(embedded), np.asarray(sum(predicted))


@dataclass(frozen=True)
class Space:
    members: Members
    records: np.ndarray  # the sorted hashes of the rows that the members learned from
    folds: np.ndarray  # the fold of each
    projection: np.ndarray  # a linear layer from all the members' coordinates to the space
    most_voters: int = 0  # more would add nothing to the vote; 0 is no limit

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map `Columns.read`'s (columns, rows) to (rows, dimensions), the same in any batch."""
        hashes = record_hashes(values)
        places = np.searchsorted(self.records, hashes).clip(max=len(self.records) - 1)
        folds = np.where(self.records[places] == hashes, self.folds[places], -1)
        embedded, predicted = self.members.coordinates(values, folds)
        return apply_layers([self.projection], np.vstack([*embedded, predicted])).T

    def to_arrays(self) -> dict[str, np.ndarray]:
        members = self.members
        arrays = {"records": self.records, "folds": self.folds, "projection": self.projection}
        arrays["most_voters"] = np.array([self.most_voters])
        arrays |= field_arrays("encoder", members.encoder) | field_arrays("means", members.means)
        for name, parts in (("embeddings", members.embeddings), ("trees", members.trees)):
            for field in parts[0]._fields:
                arrays[f"{name}_{field}"] = np.array([getattr(part, field) for part in parts])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], classify: bool) -> Self:
        def each_member(name: str, kind: Any) -> list[Any]:
            stacks = (arrays[f"{name}_{field}"] for field in kind._fields)
            return [kind(*parts) for parts in zip(*stacks, strict=True)]

        # Up to format 4, there are no vectors.
        arrays = {"encoder_in_vector": np.zeros(len(arrays["encoder_numbers"]), bool), **arrays}
        members = Members(
            from_field_arrays("encoder", Encoder, arrays),
            from_field_arrays("means", LevelMeans, arrays),
            each_member("embeddings", Embedding),
            each_member("trees", Trees),
            classify,
        )
        if arrays["records"].shape != arrays["folds"].shape:
            raise ValueError("The saved model's records do not match their folds.")
        most_voters = int(arrays.get("most_voters", [0])[0])  # Up to format 4, there is no limit.
        return cls(members, arrays["records"], arrays["folds"], arrays["projection"], most_voters)


def field_arrays(prefix: str, part: object) -> dict[str, np.ndarray]:
    """Return the fields of a dataclass of arrays, each named `prefix_field`."""
    return {f"{prefix}_{name}": array for name, array in vars(part).items()}


def from_field_arrays(prefix: str, kind: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    return kind(*(arrays[f"{prefix}_{field.name}"] for field in fields(kind)))
