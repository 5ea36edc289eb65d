"""Numbers a batch's nodes once it is grown, so that the order of work leaves no trace."""

import numpy as np

from gputree.kernels.backend import Backend, Level, Subtree
from gputree.kernels.host_memory import check_room_for_trees
from gputree.kernels.job import Job
from gputree.kernels.trees import LISTED_BYTES, Nodes, lists_classes, record_bytes
from gputree.model.class_lists import ClassLists, starts_of
from gputree.model.stats import ClassTable, MeanTable, Stats

_ORDERING_BYTES = 8 + LISTED_BYTES  # a listed class's place, and its copy


def assemble(
    backend: Backend, job: Job, n_trees: int, levels: list[Level], subtrees: list[Subtree]
) -> tuple[np.ndarray, Nodes]:
    """See `Backend.in_preorder`."""
    n_nodes = sum(len(part.nodes.rows) for parts in (levels, subtrees) for part in parts)
    check_room_for_trees(n_nodes * record_bytes(job), f"Keeping {n_nodes:,} nodes")
    return backend.in_preorder(job, n_trees, levels, subtrees)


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
