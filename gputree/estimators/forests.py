"""The four forests."""

import dataclasses

from gputree.estimators import trees
from gputree.estimators.attributes import ForestClassifierAttributes, ForestRegressorAttributes
from gputree.estimators.docstrings import document
from gputree.estimators.ensemble import Ensemble
from gputree.estimators.tasks import Classifier, Regressor


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(
    ForestClassifierAttributes, Classifier, Ensemble[trees.DecisionTreeClassifier]
):
    """Decision trees on bootstraps of the rows, whose class shares are averaged.

    Examples
    --------
    >>> from gputree import RandomForestClassifier
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = RandomForestClassifier(50, random_state=0).fit(X, ["fell", "keep", "keep"] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    ['keep']
    """

    max_features: int | float | str | None = "sqrt"
    _tree = trees.DecisionTreeClassifier


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(
    ForestRegressorAttributes, Regressor, Ensemble[trees.DecisionTreeRegressor]
):
    """Decision trees on bootstraps of the rows, whose predictions are averaged.

    Examples
    --------
    >>> from gputree import RandomForestRegressor
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = RandomForestRegressor(50, random_state=0).fit(X, [40.0, 90.0, 15.0] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    [90.0]
    """

    max_features: int | float | str | None = 1.0
    _tree = trees.DecisionTreeRegressor


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(
    ForestClassifierAttributes, Classifier, Ensemble[trees.ExtraTreeClassifier]
):
    """Trees of random splits, whose class shares are averaged.

    Examples
    --------
    >>> from gputree import ExtraTreesClassifier
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = ExtraTreesClassifier(50, random_state=0).fit(X, ["fell", "keep", "keep"] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    ['keep']
    """

    max_features: int | float | str | None = "sqrt"
    bootstrap: bool = False
    _tree = trees.ExtraTreeClassifier


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressorAttributes, Regressor, Ensemble[trees.ExtraTreeRegressor]):
    """Trees of random splits, whose predictions are averaged.

    Examples
    --------
    >>> from gputree import ExtraTreesRegressor
    >>> X = {"wood": ["ash", "oak", "elm"] * 9, "height": [12.5, 21.0, None] * 9}
    >>> model = ExtraTreesRegressor(50, random_state=0).fit(X, [40.0, 90.0, 15.0] * 9)
    >>> model.predict({"wood": ["oak"], "height": [21.0]}).tolist()
    [90.0]
    """

    max_features: int | float | str | None = 1.0
    bootstrap: bool = False
    _tree = trees.ExtraTreeRegressor
