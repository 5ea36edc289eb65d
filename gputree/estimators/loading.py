"""A model file's contents as the estimator that saved them."""

import os
from typing import Any

from sklearn.base import is_classifier

from gputree import model_file
from gputree.estimators import forests, quantile_forests, trees
from gputree.estimators.ensemble import Ensemble
from gputree.kernels.criteria.registry import CRITERIA

_ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        trees.DecisionTreeClassifier,
        trees.DecisionTreeRegressor,
        trees.ExtraTreeClassifier,
        trees.ExtraTreeRegressor,
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
        quantile_forests.RandomForestQuantileRegressor,
        quantile_forests.ExtraTreesQuantileRegressor,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, as the estimator that it was. Nothing in the file is run.

    Raises ValueError if the file is truncated, altered, too new or not a model.
    """
    return model_file.read(path, _build)


def _build(contents: model_file.Contents) -> Any:
    name, parameters, fitted = contents
    estimator, forest = _ESTIMATORS[name](**parameters), fitted.forest
    if not (
        forest.criterion in CRITERIA.keys() & estimator._criteria
        and is_classifier(estimator) == bool(forest.n_classes)
        and (fitted.samplings if isinstance(estimator, Ensemble) else forest.n_trees == 1)
        and isinstance(estimator, quantile_forests.QuantileForest) == bool(fitted.leaf_targets)
    ):
        raise ValueError(f"its trees are not those of a {name}")
    return estimator._restore(fitted)
