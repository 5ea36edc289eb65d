"""A fitted model as an ONNX graph that does the model's own arithmetic, in float64.

One TreeEnsemble node finds each tree's leaf. A leaf there can add to one target only, so it gives
a row of a table of values instead, and the rows are added in the order of the trees.
"""

import datetime as dt
from typing import Any

import numpy as np

from gputree.data.schema import DATE, DURATION, EPOCH, Column, Schema
from gputree.model.forest import Forest
from gputree.version import __version__

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError("to_onnx needs the onnx package: pip install onnx") from error

_ML = "ai.onnx.ml"
_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's node modes
_UNKNOWN = 256  # the group of a missing or unseen level, which is in no set
_MOST_DEPTH = 5000  # onnxruntime loads a tree by recursion, and crashes on much deeper ones
_MOST_BYTES = 2**31 - 2**20  # of one protobuf message


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.constants: list[Any] = []
        self.taken: set[str] = set()

    def name(self, wanted: str) -> str:
        while wanted in self.taken:  # inputs come first, and have users' names
            wanted += "_"
        self.taken.add(wanted)
        return wanted

    def constant(self, value: Any) -> str:
        name = self.name(f"constant{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self.name(f"{operator}{len(self.nodes)}")
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def take(self, table: str, index: Any, axis: int) -> str:
        return self.add("Gather", table, self.constant(np.int64(index)), axis=axis)

    def input(self, wanted: str, dtype: Any, *shape: int) -> str:
        self.inputs.append(_declare(self.name(wanted), dtype, shape))
        return self.inputs[-1].name

    def output(self, wanted: str, source: str, dtype: Any, *shape: int) -> None:
        self.outputs.append(_declare(self.name(wanted), dtype, shape))
        self.nodes.append(helper.make_node("Identity", [source], [self.outputs[-1].name]))


def _declare(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])


def _level_keys(column: Column, feature: int) -> np.ndarray:
    """The levels as the graph's input holds them: text, float64, or int64 where that is exact."""
    levels, types = column.levels, column.level_types
    if types == {str}:
        return np.array(levels, object)
    if types in ({dt.datetime}, {dt.timedelta}):
        origin = EPOCH if types == {dt.datetime} else dt.timedelta()
        levels = tuple((level - origin) // dt.timedelta(microseconds=1) for level in levels)
        types = {int}
    if types <= {bool, int, float}:
        if all(float(level) == level for level in levels):
            return np.array(levels, np.float64)
        if types == {int} and max(map(abs, levels)) < 2**63:
            return np.array(levels, np.int64)
    raise ValueError(
        f"ONNX has no type for the levels of column {column.name or feature!r} "
        f"({', '.join(sorted(t.__name__ for t in types))}). Make them all text, and fit again."
    )


def _read_table(graph: _Graph, schema: Schema) -> str:
    """Declare the inputs, and return the float64 matrix that the trees read."""
    keys = {f: _level_keys(column, f) for f, column in schema.categorical.items()}
    numbers = all(k.dtype == np.float64 for k in keys.values()) and not any(
        column.kind in (DATE, DURATION) for column in schema.typed.values()
    )
    features = range(schema.n_features)
    if numbers:
        narrow = all(np.can_cast(dtype, np.float32) for dtype in set(schema.dtypes)) and all(
            (np.clip(k, -1e38, 1e38).astype(np.float32) == k).all() for k in keys.values()
        )
        matrix = graph.input("X", np.float32 if narrow else np.float64, schema.n_features)
        matrix = graph.add("Cast", matrix, to=onnx.TensorProto.DOUBLE)
        if not keys:
            return matrix
        columns = [graph.take(matrix, [feature], 1) for feature in features]
    else:
        names = schema.names or [f"x{feature}" for feature in features]
        columns = [
            graph.input(names[f] or f"x{f}", keys[f].dtype if f in keys else np.float64)
            for f in features
        ]
        axis = graph.constant([1])
        columns = [graph.add("Unsqueeze", column, axis) for column in columns]

    def look_up(feature: int, values: np.ndarray, default: float) -> str:
        return graph.add(
            "LabelEncoder",
            columns[feature],
            domain=_ML,
            keys_tensor=keys[feature],
            values_tensor=values.astype(np.float64),
            default_tensor=np.array([default], np.float64),
        )

    ordered = [look_up(f, schema.column(f).encoded[:-1], np.nan) for f in _with_many_levels(schema)]
    for feature, column in schema.categorical.items():
        if column.levels:
            columns[feature] = look_up(feature, column.groups, _UNKNOWN)
    return graph.add("Concat", *columns, *ordered, axis=1)


def _with_many_levels(schema: Schema) -> list[int]:
    """Sets read these features' groups, and thresholds a further column for each."""
    return [feature for feature, column in schema.categorical.items() if column.has_many_levels]


def _find_leaves(
    graph: _Graph, table: str, forest: Forest, schema: Schema, leaf_rows: np.ndarray
) -> str:
    """(rows, trees): `leaf_rows` of the leaf that each row reaches."""
    right, roots = forest.right, forest.offsets[:-1]
    is_leaf = right == 0
    listed = ~is_leaf
    listed[roots] = True  # a lone leaf is written as a split with that leaf on both sides
    nodes, numbers = np.flatnonzero(listed), np.cumsum(listed) - 1
    place = np.where(is_leaf, np.cumsum(is_leaf) - 1, numbers)
    by_set, missing_left = forest.is_categorical[nodes], forest.missing_left[nodes]
    # A set lists the side that missing values do not take, so unknown levels need no entry.
    turned = by_set & missing_left
    lefts, rights = nodes + ~is_leaf[nodes], nodes + right[nodes]
    yes, no = np.where(turned, rights, lefts), np.where(turned, lefts, rights)
    by_threshold, many = np.arange(schema.n_features), _with_many_levels(schema)
    by_threshold[many] = schema.n_features + np.arange(len(many))
    features = forest.feature[nodes]
    sets = {}
    if by_set.any():
        words = forest.sets[nodes[by_set]].astype("<u4")
        words[turned[by_set]] ^= 0xFFFFFFFF
        members = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(bool)
        n_groups = np.array([column.n_groups for column in schema.columns])
        members &= np.arange(members.shape[1]) < n_groups[features[by_set], None]
        ends = np.ones((len(members), 1), bool)
        groups = np.append(np.arange(members.shape[1]), np.nan)
        sets["membership_values"] = groups[np.hstack([members, ends]).nonzero()[1]]
    found = graph.add(
        "TreeEnsemble",
        table,
        domain=_ML,
        n_targets=forest.n_trees,
        tree_roots=numbers[roots].tolist(),
        nodes_featureids=np.where(by_set, features, by_threshold[features]).tolist(),
        nodes_modes=np.where(by_set, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=np.where(by_set | is_leaf[nodes], 0.0, forest.threshold[nodes]),
        nodes_missing_value_tracks_true=(missing_left & ~by_set).astype(int).tolist(),
        nodes_truenodeids=place[yes].tolist(),
        nodes_trueleafs=is_leaf[yes].astype(int).tolist(),
        nodes_falsenodeids=place[no].tolist(),
        nodes_falseleafs=is_leaf[no].astype(int).tolist(),
        leaf_targetids=np.arange(forest.n_trees).repeat(np.diff(forest.offsets) // 2 + 1).tolist(),
        leaf_weights=leaf_rows.astype(np.float64),
        **sets,
    )
    return graph.add("Cast", found, to=onnx.TensorProto.INT64)


def _labels(classes: np.ndarray) -> np.ndarray:
    values = classes.tolist()
    if all(isinstance(label, str) for label in values):
        return np.array(values, object)
    numbers = np.array(values) if classes.dtype.kind == "O" else classes
    if classes.dtype.kind in "biufO" and numbers.dtype.kind in "biuf" and numbers.ndim == 1:
        for dtype in (np.bool_, np.int64, np.uint64, np.float64):
            if np.can_cast(numbers.dtype, dtype) and numbers.astype(dtype).tolist() == values:
                return numbers.astype(dtype)
    raise ValueError(f"ONNX has no type for labels such as {classes[0]!r}. Use text or numbers.")


def _classify(graph: _Graph, mean: str, classes: tuple[np.ndarray, ...]) -> None:
    labels = list(map(_labels, classes))
    if len({own.dtype for own in labels}) > 1:
        raise ValueError("ONNX gives one tensor of labels, but these outputs have different types.")
    several = len(labels) > 1
    starts = np.cumsum([0, *map(len, labels)])
    shares, winners = [], []
    for start, own in zip(starts, labels, strict=False):
        shares.append(graph.take(mean, start + np.arange(len(own)), 1) if several else mean)
        best = graph.add("ArgMax", shares[-1], axis=1, keepdims=int(several))
        winners.append(graph.add("Gather", graph.constant(own), best))
    if several:
        graph.output("label", graph.add("Concat", *winners, axis=1), labels[0].dtype, len(labels))
    else:
        graph.output("label", winners[0], labels[0].dtype)
    for output, own in enumerate(labels):
        name = f"probabilities_{output}" if several else "probabilities"
        graph.output(name, shares[output], np.float64, len(own))


def to_onnx(estimator: Any) -> onnx.ModelProto:
    """The model as an ONNX graph, whose first output is `predict`; ValueError if ONNX cannot."""
    forest, schema = estimator._forest, estimator._schema
    if (depth := forest.depth.max()) > _MOST_DEPTH:
        raise ValueError(
            f"A tree of depth {depth:,} can overflow onnxruntime's stack. Fit it with "
            f"max_depth={_MOST_DEPTH} or less."
        )
    ends = np.flatnonzero(forest.right == 0)
    # Most of a classifier's leaves repeat another's shares.
    keys = forest.answers.keys(ends)
    _, distinct, leaf_rows = np.unique(keys, return_index=True, return_inverse=True)
    if 8 * len(distinct) * forest.width + 20 * len(forest.splits) > _MOST_BYTES:
        raise ValueError("This model is past the 2 GB that ONNX holds. Use fewer or smaller trees.")

    graph = _Graph()
    leaves = _find_leaves(graph, _read_table(graph, schema), forest, schema, leaf_rows)
    table, total = graph.constant(forest.values(ends[distinct])), ""
    for tree in range(forest.n_trees):
        value = graph.add("Gather", table, graph.take(leaves, tree, 1))
        total = graph.add("Add", total, value) if tree else value
    mean = graph.add("Div", total, graph.constant(float(forest.n_trees)))
    if forest.n_classes:
        _classify(graph, mean, schema.classes)
    elif forest.n_outputs == 1:
        graph.output("prediction", graph.take(mean, 0, 1), np.float64)
    else:
        graph.output("prediction", mean, np.float64, forest.n_outputs)
    name = type(estimator).__name__
    return helper.make_model(
        helper.make_graph(graph.nodes, name, graph.inputs, graph.outputs, graph.constants),
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)],
        producer_name="gputree",
        producer_version=__version__,
    )
