"""The features that had missing values in training, which older files do not list."""

import dataclasses

import numpy as np

from gputree.model.forest import Forest
from gputree.model_file.checks import is_count, require


def with_gaps(forest: Forest, listed: list[int] | None) -> Forest:
    features = _betrayed(forest) if listed is None else listed
    require(
        all(is_count(feature, 0, forest.n_features - 1) for feature in features),
        "its features with gaps do not exist",
    )
    return dataclasses.replace(forest, with_gaps=frozenset(features))


def _betrayed(forest: Forest) -> list[int]:
    """A split that saw no missing value sends them to its larger child, and never parts on them."""
    splits = np.flatnonzero(forest.right)
    children = np.stack([splits + 1, splits + forest.right[splits]])
    taking, other = np.where(forest.missing_left[splits], children, children[::-1])
    rows, weight = forest.rows, forest.weight
    to_smaller = (rows[taking] < rows[other]) & (weight[taking] < weight[other])
    return np.unique(
        forest.feature[splits][to_smaller | (forest.threshold[splits] == np.inf)]
    ).tolist()
