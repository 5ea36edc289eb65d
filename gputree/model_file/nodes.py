"""A forest's nodes in their stored form, which docs/model-file.md describes.

Links are not stored: they follow from the order of leaves and splits. So whatever unpacks is a
set of whole trees, and no file can describe a cycle or a child outside its tree.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree.kernels import routing
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.criteria.registry import CRITERIA
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.table import MAX_CLASSES, MAX_FEATURES, MAX_GROUPS, MAX_ROWS
from gputree.model.class_lists import ClassLists
from gputree.model.forest import Forest
from gputree.model.stats import ClassTable, MeanTable, Stats, ValueTable
from gputree.model_file.checks import UNSIGNED, require, require_layout
from gputree.model_file.lists import in_usual_layout, pack_lists, unpack_lists

_SPLIT_BIT, _MISSING_LEFT_BIT, _BY_SET_BIT = 1, 2, 4  # of a node's kind; 0 is a leaf
_RUN = 256  # nodes
_LAYOUT = {  # dimensions and types
    "kinds": (1, ("uint8",)),
    "features": (1, UNSIGNED),
    "thresholds": (1, ("float64",)),
    "sets": (2, ("uint32",)),
    "counts": (2, UNSIGNED),
    "nonzero": (1, ("uint8",)),
    "reals": (1, ("float64",)),
}


# Whether a node is a leaf, or a value is zero, cannot be predicted. So the packing loops store
# every candidate and advance only past those that count.
# Unsigned indices spare the test for a negative one.
_u = np.uint64


@kernel
def _pack_splits(
    splits: np.ndarray, kinds: np.ndarray, features: np.ndarray, thresholds: np.ndarray
) -> None:
    split = _u(0)
    for node in range(_u(len(kinds))):
        link = splits[node, 1]
        kinds[node] = (
            _SPLIT_BIT * (link != 0)
            + _MISSING_LEFT_BIT * routing.sends_missing_left(link)
            + _BY_SET_BIT * routing.is_by_set(link)
        )
        features[split], thresholds[split] = routing.feature_of(link), splits[node, 0]
        split += _u(link != 0)


@kernel
def _pack_counts(kinds: np.ndarray, values: np.ndarray, first: int, counts: np.ndarray) -> bool:
    """Put the leaves' values in the columns from `first`. False unless they are whole."""
    whole, leaf = True, _u(0)
    for start in range(0, len(kinds), _RUN):
        first_leaf = leaf
        for k in range(_u(values.shape[1])):
            leaf = first_leaf
            for node in range(_u(start), _u(min(start + _RUN, len(kinds)))):
                count = np.int64(min(values[node, k], MAX_ROWS))
                counts[leaf, _u(first) + k] = count
                whole &= count == values[node, k]
                leaf += _u(kinds[node] == 0)
        if not whole:
            break
    return whole


@kernel
def _unpack_trees(
    kinds: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    counts: np.ndarray,
    splits: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    roots: np.ndarray,
) -> int:
    """The number of trees, or 0 if a split lacks a child. `roots` stacks the finished subtrees."""
    split, leaf, top = len(features), len(counts), 0
    for node in range(len(kinds) - 1, -1, -1):
        kind = kinds[node]
        if kind:
            if top < 2:
                return 0
            split -= 1
            top -= 2
            right = roots[top]
            link = routing.make_link(
                np.int64(features[split]),
                (kind & _BY_SET_BIT) != 0,
                (kind & _MISSING_LEFT_BIT) != 0,
            )
            splits[node, 0], splits[node, 1] = thresholds[split], link + right - node
            rows[node] = rows[node + 1] + rows[right]
            for k in range(counts.shape[1] - 1):
                stats[node, k] = stats[node + 1, k] + stats[right, k]
        else:
            leaf -= 1
            splits[node, 0], splits[node, 1] = routing.LEAF
            rows[node] = counts[leaf, 0]
            for k in range(counts.shape[1] - 1):
                stats[node, k] = counts[leaf, k + 1]
        roots[top] = node
        top += 1
    return top


@kernel
def _pack_reals(stats: np.ndarray, first: int, nonzero: np.ndarray, reals: np.ndarray) -> Any:
    """Both arrays hold the bits of floats, so that a negative zero is kept."""
    cell = stored = bits = _u(0)
    for node in range(_u(len(stats))):
        for k in range(_u(first), _u(stats.shape[1])):
            reals[stored] = value = stats[node, k]
            bits = bits >> _u(1) | _u(value != 0) << _u(7)
            nonzero[cell >> _u(3)] = bits
            stored += _u(value != 0)
            cell += _u(1)
    nonzero[-1] >>= -np.int64(cell) % 8
    return stored


@kernel
def _unpack_reals(nonzero: np.ndarray, reals: np.ndarray, first: int, stats: np.ndarray) -> None:
    """Both arrays hold the bits of floats, so that a product can choose zero."""
    cell, stored, last = _u(0), _u(0), _u(len(reals) - 1)
    for node in range(_u(len(stats))):
        for k in range(_u(first), _u(stats.shape[1])):
            bit = _u(nonzero[cell >> _u(3)]) >> (cell & _u(7)) & _u(1)
            stats[node, k] = reals[min(stored, last)] * bit
            stored += bit
            cell += _u(1)


def _reals(forest: Forest, table: np.ndarray, first: int) -> dict[str, np.ndarray]:
    cells = table[:, first:].size
    nonzero, bits = np.empty(-(-cells // 8), np.uint8), np.empty(cells, np.uint64)
    stored = _pack_reals(table.view(np.uint64), first, nonzero, bits) if cells else 0
    return {"nonzero": nonzero, "reals": bits[:stored].view(np.float64)}


def _shape_and_counts(
    forest: Forest, table: np.ndarray, whole: int
) -> dict[str, np.ndarray] | None:
    """None unless the first `whole` statistics are whole numbers."""
    n_nodes = len(forest.splits)
    n_splits = (n_nodes - forest.n_trees) // 2
    # One spare place takes what the last leaves store.
    kinds, thresholds = np.empty(n_nodes, np.uint8), np.empty(n_splits + 1, np.int64)
    features = np.empty(n_splits + 1, np.min_scalar_type(forest.n_features - 1))
    _pack_splits(forest.splits, kinds, features, thresholds)
    counts = np.empty((n_nodes - n_splits, 1 + whole), np.uint32)
    if not _pack_counts(kinds, table[:, :whole], 1, counts):
        return None
    _pack_counts(kinds, forest.rows[:, None], 0, counts)
    has_sets = forest.sets.shape[1] > 0
    return {
        "kinds": kinds,
        "features": features[:-1],
        "thresholds": thresholds[:-1].view(np.float64),
        "sets": forest.sets.compress(kinds >= _BY_SET_BIT, 0) if has_sets else forest.sets[:0],
        "counts": counts.astype(np.min_scalar_type(counts.max()), copy=False),
    }


def pack_nodes(forest: Forest) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The description's `forest`, and the arrays."""
    stats, arrays = forest.stats, {"values": forest.reported.table} if forest.reported else {}
    if isinstance(stats, ValueTable):
        table, whole = stats.table, sum(forest.n_classes) or 1
    else:
        assert isinstance(stats, ClassLists)
        table, whole = np.empty((len(forest.splits), 0)), 0
        arrays |= pack_lists(stats, forest.splits)
    header = {
        "criterion": forest.criterion,
        "n_features": int(forest.n_features),
        "n_classes": list(map(int, forest.n_classes)),
        "n_outputs": forest.n_outputs,
        "integer_stats": table.dtype.kind == "i",
    }
    if CRITERIA[forest.criterion].medians:
        header["medians"] = True
    packed = {} if (table[:_RUN, :whole] % 1).any() else _pack(forest, table, whole)
    return header, arrays | (packed or _pack(forest, table, 0))


def _pack(forest: Forest, table: np.ndarray, whole: int) -> dict[str, np.ndarray]:
    """Empty unless the first `whole` statistics are whole numbers."""
    halves, threads = (_shape_and_counts, _reals), Threads(2)  # they take about as long
    with threads.running():
        shape, reals = threads.together(lambda i: halves[i](forest, table, whole), 2, table.size)
    return {} if shape is None else shape | reals


def unpack_nodes(header: Mapping[str, Any], stored: Mapping[str, np.ndarray]) -> Forest:
    """Rebuild the forest, or raise ValueError. Kernels check no bounds, so all are checked here."""
    n_features, n_classes = header["n_features"], tuple(header["n_classes"])
    n_outputs, integer_stats = header["n_outputs"], header["integer_stats"]
    is_listed = "list_sizes" in stored
    require_layout(stored, _LAYOUT)
    kinds, features, thresholds, sets, counts, nonzero, reals = (stored[n] for n in _LAYOUT)
    require(all(type(n) is int for n in (n_features, n_outputs, *n_classes)), "a size is not whole")
    require(0 < n_features <= MAX_FEATURES and n_outputs > 0, "it has no features or no outputs")
    require(min(n_classes, default=1) > 0 and sum(n_classes) <= MAX_CLASSES, "bad class counts")
    require(len(n_classes) in (0, n_outputs), "its classes do not match its outputs")
    n_nodes, n_splits = len(kinds), np.count_nonzero(kinds)
    width, whole = 0 if is_listed else sum(n_classes) or 2 + n_outputs, counts.shape[1] - 1
    require(
        len(features) == len(thresholds) == n_splits
        and len(counts) == n_nodes - n_splits
        and (bool(n_classes) or not (integer_stats or is_listed))
        and whole in ((width,) if integer_stats else (0, width if n_classes else 1))
        and len(nonzero) == -(-n_nodes * (width - whole) // 8)
        and len(reals) == np.bitwise_count(nonzero).sum()
        and len(sets) == np.count_nonzero(kinds >= _BY_SET_BIT)
        and (len(sets) > 0) <= sets.shape[1] <= -(-MAX_GROUPS // 32),
        "the sizes of its arrays disagree",
    )
    require(features.max(initial=0) < n_features, "a split uses a feature that does not exist")

    splits, rows = np.empty((n_nodes, 2), np.int64), np.empty(n_nodes, np.int32)
    stats = np.empty((n_nodes, width), np.int32 if integer_stats else np.float64)
    roots = np.empty(len(counts), np.int64)
    bits = thresholds.view(np.int64)
    n_trees = _unpack_trees(kinds, features, bits, counts, splits, rows, stats, roots)
    require(n_trees, "its nodes do not form whole trees")
    if len(reals):
        _unpack_reals(nonzero, reals.view(np.uint64), whole, stats.view(np.uint64))
    else:  # as when every target was 0
        stats[:, whole:] = 0
    node_sets = np.zeros((n_nodes, sets.shape[1]), np.uint32)
    if len(sets):
        node_sets[np.flatnonzero(kinds >= _BY_SET_BIT)] = sets
    offsets = np.append(roots[:n_trees][::-1], n_nodes)
    held: Stats = MeanTable(stats)
    if n_classes:
        found = (
            unpack_lists(stored, splits, n_classes) if is_listed else ClassTable(stats, n_classes)
        )
        held = in_usual_layout(found, splits)
    shape = header["criterion"], n_features, n_classes, offsets, splits, rows
    return Forest(*shape, held, node_sets, _reported(stored, (n_nodes, held.width)))


def _reported(stored: Mapping[str, np.ndarray], shape: tuple[int, int]) -> ValueTable | None:
    if (values := stored.get("values")) is None:
        return None
    require((values.shape, values.dtype) == (shape, np.float64), "values has the wrong type")
    return ValueTable(values)
