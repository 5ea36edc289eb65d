"""Puts a grown batch's nodes in preorder."""

import numpy as np

from gputree.kernels.backend import Level, Subtree
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.job import Job
from gputree.kernels.trees import Nodes, empty_nodes


def _sizes(n_trees: int, levels: list[Level], subtrees: list[Subtree]) -> list[np.ndarray]:
    """For each depth, how many nodes the subtree at each place has."""
    widths = [n_trees, *(2 * len(level.parents) for level in levels)]
    sizes = [np.ones(width, np.int64) for width in widths]
    for depth, place, nodes in subtrees:
        sizes[depth][place] = len(nodes.rows)
    for depth in reversed(range(len(levels))):
        sizes[depth][levels[depth].parents] = sizes[depth + 1][0::2] + sizes[depth + 1][1::2] + 1
    return sizes


def in_preorder(
    threads: Threads, job: Job, n_trees: int, levels: list[Level], subtrees: list[Subtree]
) -> tuple[np.ndarray, Nodes]:
    sizes = _sizes(n_trees, levels, subtrees)
    offsets = np.concatenate([[0], np.cumsum(sizes.pop(0))])
    out = empty_nodes(np, job, int(offsets[-1]))
    numbers = [offsets[:-1]]  # for each depth, of the node at each place
    while levels:
        level, left_sizes = levels.pop(0), sizes.pop(0)[0::2]
        own, parents = numbers[-1][level.places], numbers[-1][level.parents]
        for target, source in zip(out, level.nodes, strict=True):
            if source.size:
                target[own] = source
        out.splits[:, 1][parents] += left_sizes + 1
        numbers.append(np.stack([parents, parents + left_sizes], axis=1).reshape(-1) + 1)

    def copy(subtree: Subtree) -> None:
        first = numbers[subtree.depth][subtree.place]
        for target, source in zip(out, subtree.nodes, strict=True):
            target[first : first + len(source)] = source

    threads.each(copy, subtrees, sum(array.nbytes for array in out) / 4)
    return offsets, out
