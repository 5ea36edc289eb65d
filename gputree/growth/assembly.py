"""Numbers a batch's nodes once it is grown, so that the order of work leaves no trace."""

import numpy as np

from gputree.kernels.backend import Backend, Level, Subtree
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, empty_nodes


def _sizes(
    backend: Backend, n_trees: int, levels: list[Level], subtrees: list[Subtree]
) -> list[Array]:
    """For each depth, how many nodes the subtree at each place has."""
    widths = [n_trees, *(2 * len(level.parents) for level in levels)]
    sizes = [backend.xp.ones(width, np.int64) for width in widths]
    for depth, place, nodes in subtrees:
        sizes[depth][place] = len(nodes.rows)
    for depth in reversed(range(len(levels))):
        sizes[depth][levels[depth].parents] = sizes[depth + 1][0::2] + sizes[depth + 1][1::2] + 1
    return sizes


def assemble(
    backend: Backend, job: Job, n_trees: int, levels: list[Level], subtrees: list[Subtree]
) -> tuple[np.ndarray, Nodes]:
    """Each tree's first node, and the nodes in preorder, on the host. Empties `levels`."""
    xp, sizes = backend.xp, _sizes(backend, n_trees, levels, subtrees)
    offsets = np.concatenate([[0], np.cumsum(backend.to_host(sizes.pop(0)))])
    out = empty_nodes(xp, job, int(offsets[-1]))
    numbers = [xp.asarray(offsets[:-1])]  # for each depth, of the node at each place
    while levels:
        level, left_sizes = levels.pop(0), sizes.pop(0)[0::2]
        own, parents = numbers[-1][level.places], numbers[-1][level.parents]
        for target, source in zip(out, level.nodes, strict=True):
            if source.size:
                target[own] = source
        out.splits[:, 1][parents] += left_sizes + 1
        numbers.append(xp.stack([parents, parents + left_sizes], axis=1).reshape(-1) + 1)

    def copy(subtree: Subtree) -> None:
        first = numbers[subtree.depth][subtree.place]
        for target, source in zip(out, subtree.nodes, strict=True):
            target[first : first + len(source)] = source

    backend.each(copy, subtrees, sum(array.nbytes for array in out) / 4)
    return offsets, Nodes(*map(backend.to_host, out))
