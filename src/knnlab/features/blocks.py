"""Picks out the features that a model gets as a block of numbers: texts and vectors."""

import pandas as pd

from knnlab.data.vectors import (
    as_matrix,
    columns_of_type,
    usual_length,
    vector_columns,
    with_columns,
)

TEXT = pd.api.types.pandas_dtype("str")  # among features; categories are categorical


def text_columns(features: pd.DataFrame) -> list[str]:
    return columns_of_type(features, TEXT)


def without_blocks(features: pd.DataFrame) -> pd.DataFrame:
    return features.drop(columns=[*text_columns(features), *vector_columns(features)])


def first_numbers(features: pd.DataFrame, most: int) -> pd.DataFrame:
    """Drop the texts, and replace each vector by a column for each of its first `most` numbers."""
    vectors = {name: features[name] for name in vector_columns(features)}
    first = {n: as_matrix(cells, usual_length(cells))[:, :most] for n, cells in vectors.items()}
    return with_columns(features.drop(columns=text_columns(features)), first)
