"""The nodes that rows pass on the way to their leaves."""

import numpy as np
from scipy import sparse

from gputree.kernels.jit.cpu import kernel
from gputree.model.forest import Forest


@kernel
def _path_ends(depth: np.ndarray, offsets: np.ndarray, leaves: np.ndarray, out: np.ndarray) -> None:
    for row in range(leaves.shape[0]):
        end = out[row]
        for tree in range(leaves.shape[1]):
            end += depth[offsets[tree] + leaves[row, tree]] + 1
        out[row + 1] = end


@kernel
def _walk(right: np.ndarray, offsets: np.ndarray, leaves: np.ndarray, out: np.ndarray) -> None:
    at = 0
    for row in range(leaves.shape[0]):
        for tree in range(leaves.shape[1]):
            node = offsets[tree]
            leaf = node + leaves[row, tree]
            out[at] = node
            at += 1
            while node < leaf:  # in preorder, the left subtree ends where the right child starts
                node += right[node] if leaf >= node + right[node] else 1
                out[at] = node
                at += 1


def decision_path(forest: Forest, leaves: np.ndarray) -> sparse.csr_matrix:
    """(rows, nodes of all trees), 1 on each row's paths. `leaves` is (rows, trees), from apply."""
    leaves = leaves.reshape(len(leaves), forest.n_trees)
    ends = np.zeros(len(leaves) + 1, np.int64)
    _path_ends(forest.depth, forest.offsets, leaves, ends)
    shape = (len(leaves), len(forest.splits))
    index = np.int32 if max(ends[-1], *shape) < 2**31 else np.int64
    nodes = np.empty(ends[-1], index)
    _walk(forest.right, forest.offsets, leaves, nodes)
    return sparse.csr_matrix((np.ones(len(nodes), np.intp), nodes, ends.astype(index)), shape)
