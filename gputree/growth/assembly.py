"""Numbers a batch's nodes once it is grown, so that the order of work leaves no trace."""

import numpy as np

from gputree.kernels.backend import Backend, Level, Subtree
from gputree.kernels.host_memory import check_room_for_trees
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.trees import LISTED_BYTES, Nodes, empty_nodes, lists_classes, record_bytes
from gputree.model.class_lists import ClassLists, starts_of
from gputree.model.stats import ClassTable, MeanTable, Stats

_ORDERING_BYTES = 8 + LISTED_BYTES  # a listed class's place, and its copy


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
    n_nodes = int(offsets[-1])
    check_room_for_trees(n_nodes * record_bytes(job), f"Keeping {n_nodes:,} nodes")
    out = empty_nodes(xp, job, n_nodes)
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


def stats_of(backend: Backend, job: Job, nodes: Nodes, n_classes: tuple[int, ...]) -> Stats:
    """What the assembled nodes hold."""
    if not n_classes:
        return MeanTable(nodes.stats)
    if not lists_classes(job):
        return ClassTable(nodes.counts if nodes.counts.size else nodes.stats, n_classes)
    firsts, sizes = nodes.lists.T
    starts = starts_of(sizes)
    used = int(starts[-1])
    check_room_for_trees(_ORDERING_BYTES * used, f"Keeping {used:,} class weights")
    order = np.repeat(firsts - starts[:-1], sizes)
    order += np.arange(used)
    classes, weights = (backend.to_host(array[:used])[order] for array in job.lists[:2])
    return ClassLists(starts, classes, weights, n_classes)
