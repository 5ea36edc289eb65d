"""What growth is asked for, with every estimator parameter already checked and resolved."""

from typing import NamedTuple

import numpy as np

from gputree.data.schema import Schema
from gputree.data.weights import total_weight
from gputree.kernels.table import Table


class Categories(NamedTuple):
    """One categorical feature."""

    n_groups: int
    # Levels for each row of the table, where levels were grouped by their targets; otherwise 0.
    # Grouping alone explains that share of the impurity, so splits are discounted by it.
    explained_by_grouping: float


class Examples(NamedTuple):
    """What the trees learn from. All but the table is on the host."""

    table: Table
    categories: dict[int, Categories]  # by feature
    targets: np.ndarray  # (rows, outputs): class numbers from 0 in each output, or finite floats
    n_classes: tuple[int, ...]  # for each output; empty for regression
    weights: np.ndarray | None  # finite float64, none negative and some positive
    timed: tuple[int, ...] = ()  # the features that are dates or durations

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def n_features(self) -> int:
        return self.table.n_features

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1]

    @property
    def total_weight(self) -> float:
        return self.n_rows if self.weights is None else total_weight(self.weights)

    @property
    def nbytes(self) -> int:
        """Roughly, with the table's codes."""
        cells = self.table.n_stored * (
            self.table.float_type.itemsize + 1 + 4 * self.table.is_sparse
        )
        return cells + self.targets.nbytes + (0 if self.weights is None else self.weights.nbytes)


def categories_of(schema: Schema) -> dict[int, Categories]:
    return {
        feature: Categories(column.n_groups, column.explained_by_grouping)
        for feature, column in schema.categorical.items()
    }


class Recipe(NamedTuple):
    """How the trees grow. Names and meanings are scikit-learn's; fractions are row counts here."""

    criterion: str
    splitter: str
    max_features: int
    max_bins: int | None = 256
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    # The size of each tree's bootstrap, or None for every row once. With a bootstrap, the
    # examples' weights are the odds of being drawn and nothing more.
    draws: int | None = None
    balance_draws: bool = False  # class_weight="balanced_subsample"
    directions: np.ndarray | None = None  # monotonic_cst, as `Forest.directions`
