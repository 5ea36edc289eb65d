"""Prediction. A thread owns a row, and takes the trees in order, so its sums are the CPU's."""

from gputree.kernels.columns.values import raw_value
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.transfer import Matrix
from gputree.kernels.cuda.warp import thread_number
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.leaves import add_leaf
from gputree.kernels.routing import feature_of, step
from gputree.kernels.table import Array
from gputree.kernels.trees import Trees


@on_cuda
def _leaf(trees: Trees, raw: Matrix, row: int, tree: int) -> int:
    splits, node = trees.splits, trees.offsets[tree]
    link = splits[2 * node + 1]
    while link:
        value = raw_value(raw, row, feature_of(link))
        node = step(splits, trees.sets, trees.set_words, True, node, link, value)
        link = splits[2 * node + 1]
    return node


@Kernel
def predict(trees: Trees, n_trees: int, raw: Matrix, skips: bool, skip: Array, sums: Array) -> None:
    row = thread_number()
    for tree in range(n_trees if row < raw.n_rows else 0):
        if not (skips and skip[tree * raw.n_rows + row]):
            add_leaf(trees, _leaf(trees, raw, row, tree), at(sums, row * trees.width))


@Kernel
def apply(trees: Trees, n_trees: int, raw: Matrix, leaves: Array) -> None:
    row = thread_number()
    for tree in range(n_trees if row < raw.n_rows else 0):
        leaves[row * n_trees + tree] = _leaf(trees, raw, row, tree) - trees.offsets[tree]
