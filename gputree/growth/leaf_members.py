"""Lists the training targets in each leaf of a grown forest, and gives quantiles out of bag."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.backends import to_host
from gputree.growth.recipe import Examples
from gputree.growth.sampling import cumulative_odds, root_keys
from gputree.kernels.backend import Backend
from gputree.kernels.host_memory import check_room_for_trees
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.quantiles import WHOLE
from gputree.kernels.table import Table
from gputree.model.forest import Forest
from gputree.model.leaf_targets import LeafTargets, join, predict_quantiles
from gputree.model.prediction import held

_CELLS_AT_ONCE = 1 << 22  # rows times trees
_LIST_VISITS = 20  # what it costs to list a row in a tree


class Bootstraps(NamedTuple):
    seeds: np.ndarray
    draws: int | None  # None where each tree takes every row, with its weight
    weights: np.ndarray | None

    def counts(self, backend: Backend, n_rows: int) -> Iterator[np.ndarray]:
        """(trees, rows) for each run of trees: how much each row counts in each tree."""
        keys, step = root_keys(self.seeds), max(1, _CELLS_AT_ONCE // n_rows)
        odds = backend.xp.asarray(cumulative_odds(self.weights))
        for start in range(0, len(keys), step):
            some = keys[start : start + step]
            if self.draws is not None:
                yield backend.to_host(backend.draw(some, n_rows, self.draws, odds))
            else:
                weights = 1.0 if self.weights is None else self.weights
                yield np.broadcast_to(weights, (len(some), n_rows))


class _Sorted(NamedTuple):
    targets: np.ndarray  # the distinct ones of all outputs
    rows: np.ndarray  # (outputs, rows), by rising target
    ranks: np.ndarray  # of those rows' targets


def list_leaf_targets(
    backend: Backend, forest: Forest, examples: Examples, bootstraps: Bootstraps
) -> LeafTargets:
    """The rows that each tree was grown on, with the weights that they had there."""
    n_members = int(forest.rows[forest.offsets[:-1]].sum()) * forest.n_outputs
    check_room_for_trees(16 * (n_members + len(forest.rows)), "Listing the leaves' targets")
    by_output = np.ascontiguousarray(examples.targets.T, np.float64)
    targets, rows = np.unique(by_output), np.argsort(by_output, axis=1, kind="stable")
    ranks = np.searchsorted(targets, np.take_along_axis(by_output, rows, 1))
    ordered, parts, host = _Sorted(targets, rows, ranks), list[LeafTargets](), backend.host()
    with backend.running(), host.running():
        raw = backend.load(examples.table)
        for counts in bootstraps.counts(backend, examples.table.n_rows):
            some = forest.trees(len(parts), len(parts) + len(counts))
            leaves = backend.to_host(backend.apply(held(backend, some), raw))
            parts += _list_trees(host, some, leaves, counts, ordered)
    return join(parts)


def _list_trees(
    host: Backend, forest: Forest, leaves: np.ndarray, counts: np.ndarray, ordered: _Sorted
) -> list[LeafTargets]:
    listed = {}

    def list_tree(tree: int) -> None:
        n_nodes, weights = forest.offsets[tree + 1] - forest.offsets[tree], counts[tree]
        starts, scratch = np.zeros(n_nodes + 1, np.int64), np.zeros((n_nodes, 3))
        members = np.empty((len(ordered.rows), np.count_nonzero(weights)), np.int64)
        own = leaves[:, tree].astype(np.int32), weights.astype(np.float64)
        _list(*own, ordered, starts, members, scratch)
        listed[tree] = LeafTargets(starts, members, ordered.targets)

    host.each(list_tree, range(forest.n_trees), _LIST_VISITS * leaves.size)
    return [listed[tree] for tree in range(forest.n_trees)]


@kernel
def _list(
    leaves: np.ndarray,
    weights: np.ndarray,
    ordered: _Sorted,
    starts: np.ndarray,
    members: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """A counting sort by leaf. `scratch` takes each one's weight, weight so far, and next place."""
    for row in range(len(leaves)):
        starts[leaves[row] + 1] += weights[row] > 0
        scratch[leaves[row], 0] += weights[row]
    for node in range(len(scratch)):
        starts[node + 1] += starts[node]
    for output in range(len(members)):
        for node in range(len(scratch)):
            scratch[node, 1], scratch[node, 2] = 0.0, starts[node]
        for i in range(len(leaves)):
            row = ordered.rows[output, i]
            if weights[row] > 0:
                leaf = leaves[row]
                before = min(math.ceil(scratch[leaf, 1] / scratch[leaf, 0] * WHOLE), WHOLE - 1)
                members[output, int(scratch[leaf, 2])] = ordered.ranks[output, i] * WHOLE + before
                scratch[leaf, 1] += weights[row]
                scratch[leaf, 2] += 1


def medians_out_of_bag(
    backend: Backend, forest: Forest, table: Table, listed: LeafTargets, bootstraps: Bootstraps
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's median over the trees that did not draw it, and the number of those trees."""
    votes, runs = np.zeros(table.n_rows, np.int64), []
    with backend.running():
        for counts in bootstraps.counts(backend, table.n_rows):
            votes += (counts == 0).sum(axis=0)
            runs.append(np.packbits(counts, axis=1))
    drawn = np.concatenate(runs)

    def skipped(rows: slice) -> np.ndarray:
        bits = np.unpackbits(drawn[:, rows.start // 8 : rows.stop // 8 + 1], axis=1)
        return bits[:, rows.start % 8 :][:, : rows.stop - rows.start].T

    medians = predict_quantiles(backend, forest, table, listed, np.array([0.5]), skipped)
    return to_host(medians)[:, :, 0], votes
