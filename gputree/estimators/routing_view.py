"""A single tree's `tree_`: its nodes, and the ways that rows take through them."""

import copy
from typing import Any

import numpy as np

from gputree.backends import to_host
from gputree.model.view import TreeView


class RoutingView(TreeView):
    """The nodes of a fitted tree, as scikit-learn's arrays. It reads X as its estimator does."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator._forest)
        self._estimator = copy.copy(estimator)  # which a later fit leaves alone

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._estimator,)

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf."""
        return to_host(self._estimator._leaves(X))[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of each row's leaf, without the outputs' axis if there is one output."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """A sparse (rows, nodes) matrix that marks the nodes which each row passes."""
        return self._estimator._paths(X)
