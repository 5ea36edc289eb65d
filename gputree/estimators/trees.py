"""The four single trees."""

import copy
import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from gputree.backends import to_host
from gputree.data.weights import read_weights
from gputree.estimators.base import TreeModel
from gputree.estimators.docstrings import document
from gputree.estimators.parameters import PARAMETERS, is_whole
from gputree.estimators.seeds import draw_seeds
from gputree.estimators.tasks import Classifier, Regressor
from gputree.fitted import Fitted
from gputree.kernels.table import Array

if TYPE_CHECKING:
    from gputree.estimators.routing_view import RoutingView


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class SingleTree(TreeModel):
    splitter: str = "best"

    @property
    def tree_(self) -> "RoutingView":
        """The nodes, as scikit-learn's arrays."""
        from gputree.estimators.routing_view import RoutingView

        if "_views" not in vars(self):
            self._views = RoutingView(self)
        return self._views

    def get_depth(self) -> int:
        """The most splits above any leaf."""
        return int(self._forest.depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self._forest.splits) + 1) // 2

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse (rows, nodes) matrix that marks the nodes which each row passes."""
        return self._paths(X)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Fit an unpruned copy, and give the `ccp_alphas` where it shrinks, and `impurities`."""
        from gputree.model.pruning import cost_complexity_path

        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = cost_complexity_path(whole._forest)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def prune(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        ccp_alpha: float | None = None,
    ) -> Self:
        """A pruned copy: by cost and complexity, or without the splits that do not help on X, y."""
        from gputree.model.pruning import prune_cost_complexity, prune_reduced_error

        fitted, pruned = self._fitted, copy.copy(self)
        held_out = X is not None or y is not None or sample_weight is not None
        if held_out == (ccp_alpha is not None) or (X is None) != (y is None):
            raise ValueError("prune takes either held-out X and y, or ccp_alpha=..., not both.")
        if ccp_alpha is not None:
            PARAMETERS["ccp_alpha"].check("ccp_alpha", ccp_alpha, "prune")
            forest = prune_cost_complexity(fitted.forest, ccp_alpha)
            pruned.ccp_alpha = max(self.ccp_alpha, ccp_alpha)
        else:
            leaves = to_host(self.apply(X))
            targets = self._known_targets(y, len(leaves))
            weights = read_weights(sample_weight, len(leaves))
            forest = prune_reduced_error(fitted.forest, leaves, targets, weights)
        return pruned._restore(fitted._replace(forest=forest))

    def _new_seeds(self, earlier: Fitted | None) -> np.ndarray:
        # An int is the seed itself, so a forest's tree can be grown again from its parameters.
        if is_whole(self.random_state):
            return np.array([self.random_state], np.int64)
        return draw_seeds(self.random_state, 0, 1)


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(Classifier, SingleTree):
    """A decision tree that predicts labels.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = DecisionTreeClassifier(random_state=0).fit(X, ["fell", "keep", "keep"] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    ['keep']
    """


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeRegressor(Regressor, SingleTree):
    """A decision tree that predicts numbers.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = DecisionTreeRegressor(random_state=0).fit(X, [40.0, 90.0, 15.0] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    [90.0]
    """


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A tree that predicts labels, and takes the best of a few random splits at each node.

    Examples
    --------
    >>> from gputree import ExtraTreeClassifier
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = ExtraTreeClassifier(random_state=0).fit(X, ["fell", "keep", "keep"] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    ['keep']
    """

    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A tree that predicts numbers, and takes the best of a few random splits at each node.

    Examples
    --------
    >>> from gputree import ExtraTreeRegressor
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = ExtraTreeRegressor(random_state=0).fit(X, [40.0, 90.0, 15.0] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    [90.0]
    """

    splitter: str = "random"
    max_features: int | float | str | None = 1.0
