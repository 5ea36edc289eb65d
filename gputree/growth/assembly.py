"""Numbers a batch's nodes once it is grown, so that the order of work leaves no trace."""

import numpy as np

from gputree.kernels.backend import Backend, Level, empty_nodes
from gputree.kernels.job import Job, Nodes


def assemble(backend: Backend, job: Job, levels: list[Level]) -> tuple[np.ndarray, Nodes]:
    """Each tree's first node, and the nodes in preorder, on the host. Empties `levels`."""
    xp = backend.xp
    sizes = [xp.zeros(0, np.int64)]  # of each node's subtree, from below the last level up
    for level in reversed(levels):
        size = xp.ones(len(level.nodes.rows), np.int64)
        size[level.parents] = sizes[-1][0::2] + sizes[-1][1::2] + 1
        for subtree in level.subtrees:
            size[subtree.root] = len(subtree.nodes.rows)
        sizes.append(size)
    offsets = np.concatenate([[0], np.cumsum(backend.to_host(sizes.pop()))])
    out = empty_nodes(xp, job, int(offsets[-1]))

    def copy(item: tuple[Nodes, int]) -> None:
        nodes, place = item
        for target, source in zip(out, nodes, strict=True):
            target[place : place + len(source)] = source

    places, copies = xp.asarray(offsets[:-1]), []
    while levels:
        level, left_sizes = levels.pop(0), sizes.pop()[0::2]
        for target, source in zip(out, level.nodes, strict=True):
            if source.size:
                target[places] = source
        copies += [(subtree.nodes, places[subtree.root]) for subtree in level.subtrees]
        parents = places[level.parents]
        out.splits[:, 1][parents] += left_sizes + 1
        places = xp.stack([parents, parents + left_sizes], axis=1).reshape(-1) + 1
    backend.each(copy, copies, sum(array.nbytes for array in out) / 4)
    return offsets, Nodes(*map(backend.to_host, out))
