"""A fitted model as a real scikit-learn estimator, which rounds its input to float32."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.tree._tree import NODE_DTYPE, Tree

from gputree.alerts import warn
from gputree.data.schema import CATEGORY, DATE, DURATION, Schema
from gputree.kernels.columns.thresholds import FLOAT32_WHOLE
from gputree.model.forest import Forest
from gputree.model.view import TreeView

_FITTED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "max_features_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
)
# scikit-learn 1.10 reads these to see that no column is categorical.
_NO_CATEGORIES = ("is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts")
_THEIR_CRITERIA = ("gini", "entropy", "log_loss", "squared_error", "absolute_error", "poisson")


def _title(schema: Schema, feature: int) -> str:
    return f"column {schema.column(int(feature)).name or int(feature)!r}"


def _check_columns(forest: Forest, schema: Schema) -> None:
    used = set(np.unique(forest.feature[forest.right > 0]).tolist()) if schema.categorical else ()
    for feature, column in schema.typed.items():
        if (column.kind == CATEGORY and feature in used) or not column.level_types <= {
            bool,
            int,
            float,
        }:
            raise ValueError(
                f"scikit-learn's trees, as SHAP and Treelite read them, have no set splits, and "
                f"{_title(schema, feature)} is categorical. For SHAP values, call "
                "model.shap_values(X). Otherwise use to_onnx(), or encode it as numbers and fit "
                "again."
            )
        if column.kind in (DATE, DURATION):
            raise ValueError(
                f"scikit-learn's trees read float32, which cannot hold the {column.kind}s in "
                f"{_title(schema, feature)}. For SHAP values, call model.shap_values(X). "
                "Otherwise use to_onnx(), or turn them into small numbers and fit again."
            )


def _cuts_too_fine(forest: Forest, nodes: np.ndarray) -> np.ndarray:
    """Which of these splits have no float32 between their threshold and an ancestor's."""
    thresholds = forest.threshold[nodes]
    nearest = thresholds.astype(np.float32)
    floor = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
    keys = forest.feature[nodes] << 32 | floor.view(np.uint32)
    order = np.argsort(keys, kind="stable")
    last = np.arange(len(forest.splits)) + forest.right  # becomes each subtree's last node
    while not np.array_equal(further := last[last], last):
        last = further
    found = np.zeros(len(nodes), bool)
    earlier, later = order[:-1], order[1:]
    found[later] = (keys[earlier] == keys[later]) & (nodes[later] <= last[nodes[earlier]])
    return found


def _survive_float32(thresholds: np.ndarray, may_be_whole: np.ndarray | bool) -> np.ndarray:
    """Which thresholds leave every value on its side when that is rounded to float32.

    Growth puts them so where it can. A whole column's midpoint does as well, for whole numbers.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        at, after = (x.astype(np.float32) for x in (thresholds, np.nextafter(thresholds, np.inf)))
        is_midpoint = (np.abs(thresholds) < FLOAT32_WHOLE) & (2 * thresholds % 1 == 0)
    return ((at <= thresholds) & (thresholds < after)) | (is_midpoint & may_be_whole)


def _keep_decimals_in_place(thresholds: np.ndarray) -> np.ndarray:
    """Version 1 files hold plain midpoints, such as 0.8, which is itself a likely input.

    These thresholds keep such a short decimal on its side after it is rounded to float32.
    """
    with np.errstate(all="ignore"):
        power = 10.0 ** (6 - np.floor(np.log10(np.abs(thresholds))))
        decimal = np.rint(thresholds * power) / power
        is_short = np.isclose(decimal, thresholds, rtol=1e-12, atol=0)
        rounded = decimal.astype(np.float32).astype(np.float64)
    moved = np.where(
        decimal <= thresholds,
        np.maximum(thresholds, rounded),
        np.minimum(thresholds, np.nextafter(rounded, -np.inf)),
    )
    return np.where(is_short & ~_survive_float32(thresholds, True), moved, thresholds)


def _check_thresholds(forest: Forest, schema: Schema) -> None:
    is_rounded = np.array([not np.can_cast(dtype, np.float32) for dtype in schema.dtypes])
    nodes = np.flatnonzero(np.isfinite(forest.threshold) & is_rounded[forest.feature])
    features, thresholds = forest.feature[nodes], forest.threshold[nodes]
    is_blurred, size = np.isin(features, schema.blurred), np.abs(thresholds)
    at_risk = ~_survive_float32(thresholds, ~is_blurred)
    if not at_risk.any():
        return
    lost = (size >= FLOAT32_WHOLE) | (size < np.finfo(np.float32).tiny)
    lost = at_risk & (lost | is_blurred)
    if not lost.any():
        lost = _cuts_too_fine(forest, nodes)
    if lost.any():
        raise ValueError(
            f"scikit-learn rounds its input to float32, which cannot hold the thresholds of "
            f"{_title(schema, features[lost][0])}, such as {thresholds[lost][0]}. Fit on float32 "
            "data, after centring or rescaling the column if need be, or use to_onnx()."
        )
    warn(
        f"scikit-learn rounds its input to float32, so at {np.count_nonzero(at_risk):,} of the "
        f"splits, such as {_title(schema, features[at_risk][0])} at {thresholds[at_risk][0]}, a "
        "value that agrees with the threshold to 7 digits may take the other branch. Fit on "
        "float32 data for an export that is exact.",
    )


def _tree(view: TreeView, is_float64: np.ndarray) -> Tree:
    nodes = np.zeros(view.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = view.children_left, view.children_right
    for name in (
        "feature",
        "threshold",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
        "missing_go_to_left",
    ):
        nodes[name] = getattr(view, name)
    splits = np.flatnonzero(view.feature >= 0)
    rounded = splits[is_float64[view.feature[splits]]]
    nodes["threshold"][rounded] = _keep_decimals_in_place(view.threshold[rounded])
    shape: tuple[Any, ...] = (view.n_features, view.n_classes, view.n_outputs)
    if "split_kind" in NODE_DTYPE.names:  # from scikit-learn 1.10
        nodes["split_kind"][view.feature < 0] = -1
        shape += (np.full(view.n_features, -1, np.intp),)
    result = Tree(*shape)
    state = {"max_depth": view.max_depth, "node_count": view.node_count}
    result.__setstate__(state | {"nodes": nodes, "values": view.value})
    return result


def _twin(estimator: Any) -> Any:
    """scikit-learn's estimator of the same name, with all but the trees filled in."""
    module = ensemble if hasattr(estimator, "n_estimators") else tree
    names = [base.__name__ for base in type(estimator).__mro__]
    twin = getattr(module, next(name for name in names if name in module.__all__))()
    for name in twin.get_params().keys() - {"categorical_features"}:
        setattr(twin, name, copy.deepcopy(getattr(estimator, name)))
    criterion = estimator._forest.criterion
    twin.criterion = criterion if criterion in _THEIR_CRITERIA else type(twin)().criterion
    if isinstance(twin.monotonic_cst, Mapping):  # their trees take no names
        twin.monotonic_cst = copy.copy(estimator._forest.directions)
    if isinstance(twin.random_state, np.random.Generator):
        twin.random_state = None
    vars(twin).update(dict.fromkeys(_NO_CATEGORIES))
    for name in vars(estimator).keys() & _FITTED:
        setattr(twin, name, copy.deepcopy(getattr(estimator, name)))
    return twin


def to_sklearn(estimator: Any) -> Any:
    """The model as a fitted scikit-learn estimator; ValueError if that cannot hold it."""
    forest, schema = estimator._forest, estimator._schema
    _check_columns(forest, schema)
    _check_thresholds(forest, schema)
    twin = _twin(estimator)
    members = [twin]
    if hasattr(estimator, "n_estimators"):
        members = twin.estimators_ = [_twin(member) for member in estimator.estimators_]
        twin.n_estimators, twin.estimator_ = forest.n_trees, twin.estimator
        if isinstance(getattr(twin, "n_classes_", None), np.ndarray):
            twin.n_classes_ = twin.n_classes_.tolist()
        for member in members:  # the forest checks the names, and hands its trees an array
            vars(member).pop("feature_names_in_", None)
    is_float64 = np.array([dtype == np.float64 for dtype in schema.dtypes])
    for number, member in enumerate(members):
        view = TreeView(forest.trees(number, number + 1))
        member.tree_ = _tree(view, is_float64)
    return twin
