"""Every parameter, once: the values that it takes, what it means, and the recipe that follows."""

import math
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import InvalidParameterError

from gputree.growth.recipe import Recipe
from gputree.kernels.table import MAX_ROWS

Test = Callable[[Any], bool]


class Parameter(NamedTuple):
    accepts: Test
    values: str
    meaning: str

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {self.values}. Got {value!r} instead."
            )


def is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _whole(low: float, high: float = math.inf) -> Test:
    return lambda value: is_whole(value) and low <= value <= high


def _real(low: float, high: float = math.inf) -> Test:
    return lambda value: isinstance(value, (float, Real)) and low <= float(value) <= high


def _fraction(high: float) -> Test:
    return lambda value: (
        isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= high
    )


def _one_of(*words: str) -> Test:
    return lambda value: isinstance(value, str) and value in words


def _instance(*types: Any) -> Test:
    return lambda value: isinstance(value, types)


def _either(first: Test, second: Test) -> Test:
    return lambda value: first(value) or second(value)


def _optional(test: Test) -> Test:
    return lambda value: value is None or test(value)


def _class_weights(value: Any) -> bool:
    return all(
        isinstance(output, Mapping) and all(map(_real(0, np.finfo(float).max), output.values()))
        for output in (value if isinstance(value, list) else [value])
    )


def _directions(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_instance(str), value)) and _directions(list(value.values()))
    listed = np.asarray(value, object)
    return listed.ndim == 1 and all(isinstance(v, Real) and v in (-1, 0, 1) for v in listed)


_flag = _instance(bool, np.bool_)

PARAMETERS = {
    "n_estimators": Parameter(_whole(1, MAX_ROWS), "an int of 1 or more", "The number of trees."),
    "criterion": Parameter(
        _instance(str),
        "a name",
        'What ranks the splits: "gini", "entropy" (or "log_loss"), "misclassification" or '
        '"chi_square" for a classifier; "squared_error", "absolute_error" or "poisson" for a '
        "regressor.",
    ),
    "splitter": Parameter(
        _one_of("best", "random"),
        '"best" or "random"',
        "Whether each drawn feature offers its best split or a random one.",
    ),
    "max_depth": Parameter(
        _optional(_whole(1)), "an int of 1 or more, or None", "The most splits above any leaf."
    ),
    "min_samples_split": Parameter(
        _either(_whole(2), _fraction(1)),
        "an int of 2 or more, or a float in (0, 1]",
        "The fewest rows in a node that may split. A float is a share of the table's rows.",
    ),
    "min_samples_leaf": Parameter(
        _either(_whole(1), _fraction(math.nextafter(1, 0))),
        "an int of 1 or more, or a float in (0, 1)",
        "The fewest rows in a leaf. A float is a share of the table's rows.",
    ),
    "min_weight_fraction_leaf": Parameter(
        _real(0, 0.5), "a float in [0, 0.5]", "The least share of the total weight in a leaf."
    ),
    "max_features": Parameter(
        _optional(_either(_one_of("sqrt", "log2"), _either(_whole(1), _fraction(1)))),
        'an int of 1 or more, a float in (0, 1], "sqrt", "log2" or None',
        "How many features each node draws; None is all. More are drawn while none can split.",
    ),
    "max_leaf_nodes": Parameter(
        _optional(_whole(2)),
        "an int of 2 or more, or None",
        "The most leaves in a tree. The splits that gain most come first.",
    ),
    "min_impurity_decrease": Parameter(
        _real(0),
        "a float of 0 or more",
        "The least fall in impurity, times the node's share of the weight, that earns a split.",
    ),
    "ccp_alpha": Parameter(
        _real(0), "a float of 0 or more", "The price of a leaf in cost-complexity pruning."
    ),
    "class_weight": Parameter(
        _optional(_either(_one_of("balanced", "balanced_subsample"), _class_weights)),
        'a dict of weights of 0 or more, a list of them, "balanced", "balanced_subsample" or None',
        'A weight for each label, with a dict for each output. "balanced" evens out the classes; '
        '"balanced_subsample", for forests, does so within each bootstrap.',
    ),
    "monotonic_cst": Parameter(
        _optional(_directions),
        "a list of -1, 0 or 1 for each column, a dict of those by column name, or None",
        "Whether the prediction may only fall (-1) or rise (1) as a column rises. For one output; "
        "of two classes, it binds the second's share.",
    ),
    "categorical_features": Parameter(
        _optional(_either(_one_of("auto", "from_dtype"), lambda value: np.ndim(value) == 1)),
        '"auto", "from_dtype", None, or a list of names, positions or booleans',
        'The columns that split by sets of values. "auto" takes category and enum columns, and '
        'text that does not spell numbers or dates; "from_dtype" leaves out text.',
    ),
    "bootstrap": Parameter(
        _flag,
        "True or False",
        "Whether each tree draws its rows with replacement. Weights are then the odds of a draw.",
    ),
    "max_samples": Parameter(
        _optional(_either(_whole(1), _fraction(np.finfo(float).max))),
        "an int of 1 or more, a float above 0, or None",
        "The draws in a bootstrap. A float is a share of the total weight; None is one a row.",
    ),
    "oob_score": Parameter(
        _either(_flag, callable),
        "True, False or a function",
        "Whether to score each row by the trees that did not draw it: by accuracy or R², or by "
        "`function(y_true, y_pred)`.",
    ),
    "warm_start": Parameter(
        _flag, "True or False", "Whether `fit` keeps the trees it has and grows only the rest."
    ),
    "verbose": Parameter(
        _either(_whole(0), _flag),
        "an int of 0 or more",
        "Above 0, `fit` and `shap_values` show progress.",
    ),
    "random_state": Parameter(
        _optional(
            _either(_whole(0, 2**32 - 1), _instance(np.random.RandomState, np.random.Generator))
        ),
        "an int in [0, 2**32), a RandomState, a Generator or None",
        "The source of every random draw. An int gives the same model on either backend.",
    ),
    "max_bins": Parameter(
        _optional(_whole(2, 256)),
        "an int in [2, 256], or None",
        "The bins of a feature in large nodes, the missing bin included. None tries every "
        "threshold at every node.",
    ),
    "backend": Parameter(
        _one_of("auto", "cuda", "numpy"),
        '"auto", "cuda" or "numpy"',
        'Where to train. "auto" takes a working GPU unless the table is small or thinly filled, '
        "or compiling would take longer; the variable GPUTREE_BACKEND overrides it.",
    ),
    "n_jobs": Parameter(
        _optional(lambda value: is_whole(value) and value != 0),
        "an int other than 0, or None",
        "CPU threads. None and -1 are every usable core, -2 is all but one.",
    ),
    "memory_budget": Parameter(
        _optional(_real(1, 2**63)),
        "a number of bytes, or None",
        "The working memory of the backend in use; None is what is free. A table that needs more "
        "trains a part at a time, to the same model.",
    ),
    "temp_folder": Parameter(
        _optional(_instance(str, os.PathLike)),
        "a path, or None",
        "Where a fit keeps what its memory cannot hold, in a new folder that it removes again. "
        "None is the system's temporary folder.",
    ),
}


def _narrowed(estimator: Any, name: str) -> Parameter:
    """A parameter, with only the values that this kind of estimator takes."""
    parameter = PARAMETERS[name]
    if name == "criterion":
        values = "one of " + ", ".join(map(repr, estimator._criteria))
        return parameter._replace(accepts=_one_of(*estimator._criteria), values=values)
    if name == "class_weight" and not hasattr(estimator, "bootstrap"):
        return parameter._replace(
            accepts=_optional(_either(_one_of("balanced"), _class_weights)),
            values=parameter.values + ' ("balanced_subsample" is for forests)',
        )
    return parameter


def check_parameters(estimator: Any) -> None:
    for name, field in estimator.__dataclass_fields__.items():
        value = getattr(estimator, name)
        if value is not field.default and name in PARAMETERS:
            _narrowed(estimator, name).check(name, value, type(estimator).__name__)


def make_recipe(estimator: Any, splitter: str, n_rows: int, n_features: int) -> Recipe:
    def rows(value: Any) -> int:
        return min(int(value) if is_whole(value) else math.ceil(value * n_rows), MAX_ROWS)

    def limit(value: Any) -> int | None:
        return None if value is None else min(int(value), MAX_ROWS)

    leaf = rows(estimator.min_samples_leaf)
    return Recipe(
        # scikit-learn's old name for the same criterion
        criterion=str(estimator.criterion).replace("friedman_mse", "squared_error"),
        splitter=splitter,
        max_features=_count_features(estimator.max_features, n_features),
        max_bins=limit(estimator.max_bins),
        max_depth=limit(estimator.max_depth),
        max_leaf_nodes=limit(estimator.max_leaf_nodes),
        min_samples_split=max(rows(estimator.min_samples_split), rows(2 * leaf)),
        min_samples_leaf=leaf,
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
    )


def _count_features(wanted: Any, n_features: int) -> int:
    if wanted is None:
        return n_features
    if isinstance(wanted, str):
        wanted = math.isqrt(n_features) if wanted == "sqrt" else n_features.bit_length() - 1
    elif not is_whole(wanted):
        wanted = wanted * n_features
    return min(max(1, int(wanted)), n_features)
