"""The four forests."""

import dataclasses

from gputree.estimators import trees
from gputree.estimators.ensemble import Ensemble
from gputree.estimators.parameters import document
from gputree.estimators.tasks import Classifier, Regressor


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(Classifier, Ensemble):
    """Decision trees on bootstraps of the rows, whose class shares are averaged."""

    max_features: int | float | str | None = "sqrt"
    _tree = trees.DecisionTreeClassifier


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(Regressor, Ensemble):
    """Decision trees on bootstraps of the rows, whose predictions are averaged."""

    max_features: int | float | str | None = 1.0
    _tree = trees.DecisionTreeRegressor


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(Classifier, Ensemble):
    """Trees of random splits, whose class shares are averaged."""

    max_features: int | float | str | None = "sqrt"
    bootstrap: bool = False
    _tree = trees.ExtraTreeClassifier


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(Regressor, Ensemble):
    """Trees of random splits, whose predictions are averaged."""

    max_features: int | float | str | None = 1.0
    bootstrap: bool = False
    _tree = trees.ExtraTreeRegressor
