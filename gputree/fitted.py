"""All that a fit leaves on an estimator, as one value that a model file can hold."""

from typing import Any, NamedTuple

import numpy as np

from gputree.data.schema import Schema
from gputree.model.forest import Forest
from gputree.model.leaf_targets import LeafTargets


class Sampling(NamedTuple):
    """How a run of a forest's trees drew their rows. Each `warm_start` fit may add a run."""

    n_trees: int
    n_rows: int
    draws: int | None
    weights: np.ndarray | None


class Fitted(NamedTuple):
    forest: Forest
    schema: Schema
    backend: str
    max_features: int
    seeds: np.ndarray  # int64, one a tree
    samplings: tuple[Sampling, ...] = ()
    oob_score: Any = None  # a float, unless the user's own metric gives something else
    oob_values: np.ndarray | None = None  # oob_decision_function_ or oob_prediction_
    leaf_targets: LeafTargets | None = None  # of a quantile forest
    target: str | None = None  # the name of y, if it had one
    notation: dict[str, Any] | None = None  # the options with which `train` read its CSV file
