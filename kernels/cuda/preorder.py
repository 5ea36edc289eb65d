"""Puts a grown batch's nodes in preorder, in two launches a level. A thread owns a node.

Each node has one number. Going up, that becomes the size of its subtree; going down, its position.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import cupy as cp
import numpy as np

from gputree.kernels.backend import Level
from gputree.kernels.cuda import rooms, transfer
from gputree.kernels.cuda.launch import Bound, Kernel
from gputree.kernels.cuda.warp import thread_number
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, empty_nodes


class Widths(NamedTuple):
    """Of those arrays of `Nodes` that differ between jobs."""

    counts: int
    stats: int
    sets: int
    lists: int


@Kernel
def add_sizes(splits: Array, parents: Array, n_parents: int, own: Array, below: Array) -> None:
    pair = thread_number()
    if pair < n_parents:
        own[parents[pair]] = below[2 * pair] + below[2 * pair + 1] + 1
        splits[2 * parents[pair] + 1] += below[2 * pair] + 1


@on_cuda
def _copy(source: Array, index: int, target: Array, position: int, width: int) -> None:
    for k in range(width):
        target[position * width + k] = source[index * width + k]


@Kernel
def place(
    nodes: Nodes,
    n_nodes: int,
    parents: Array,
    n_parents: int,
    own: Array,
    below: Array,
    widths: Widths,
    out: Nodes,
) -> None:
    index = thread_number()
    if index < n_parents:
        left = own[parents[index]] + 1
        below[2 * index], below[2 * index + 1] = left, left + below[2 * index]
    if index < n_nodes:
        _copy(nodes.splits, index, out.splits, own[index], 2)
        _copy(nodes.rows, index, out.rows, own[index], 1)
        _copy(nodes.counts, index, out.counts, own[index], widths.counts)
        _copy(nodes.stats, index, out.stats, own[index], widths.stats)
        _copy(nodes.sets, index, out.sets, own[index], widths.sets)
        _copy(nodes.lists, index, out.lists, own[index], widths.lists)


def in_preorder(job: Job, levels: list[Level], n_threads: int) -> tuple[np.ndarray, Nodes]:
    """No node was set aside, so each level has every place."""
    edges = [0, *accumulate(len(level.nodes.rows) for level in levels)]
    all_numbers = cp.ones(edges[-1], np.int64)
    numbers = [all_numbers[start:stop] for start, stop in pairwise([*edges, edges[-1]])]
    for depth in reversed(range(len(levels))):
        splits, parents = levels[depth].nodes.splits, levels[depth].parents
        add_sizes.each(len(parents), splits, parents, len(parents), *numbers[depth : depth + 2])
    offsets = np.concatenate([[0], np.cumsum(numbers[0].get())])
    numbers[0] = cp.asarray(offsets[:-1])
    like, out = empty_nodes(np, job, 0), Bound(rooms.node_records(job, edges[-1]))
    widths = Bound(Widths(*(getattr(like, name).shape[1] for name in Widths._fields)))
    for own, below in pairwise(numbers):
        nodes, _, parents = levels.pop(0)
        place.each(len(own), nodes, len(own), parents, len(parents), own, below, widths, out)
    found = (
        transfer.download(array, n_threads).reshape(edges[-1], *empty.shape[1:])
        for array, empty in zip(out.value, like, strict=True)
    )
    return offsets, Nodes(*found)
