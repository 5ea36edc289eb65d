"""Numbers a batch's nodes once it is grown, so that the order of work leaves no trace."""

import itertools

import numpy as np

from gputree.kernels.backend import Backend, Level, Subtrees, empty_nodes
from gputree.kernels.job import Job, Nodes
from gputree.kernels.table import Array


def assemble(backend: Backend, job: Job, levels: list[Level]) -> tuple[np.ndarray, Nodes]:
    """Each tree's first node, and the nodes in preorder, on the host. Empties `levels`."""
    xp = backend.xp
    finished = [[wait() for wait in level.subtrees] for level in levels]
    sizes = [xp.zeros(0, np.int64)]  # of each node's subtree, from below the last level up
    for level, subtrees in zip(reversed(levels), reversed(finished), strict=True):
        size = xp.ones(len(level.nodes.rows), np.int64)
        size[level.parents] = sizes[-1][0::2] + sizes[-1][1::2] + 1
        for some in subtrees:
            size[some.roots] = some.sizes
        sizes.append(size)
    offsets = np.concatenate([[0], np.cumsum(backend.to_host(sizes.pop()))])
    out = empty_nodes(xp, job, int(offsets[-1]))

    def copy(item: tuple[Subtrees, Array]) -> None:
        some, places = item
        edges = itertools.pairwise([0, *np.cumsum(some.sizes).tolist()])
        for place, (start, stop) in zip(places.tolist(), edges, strict=True):
            for target, source in zip(out, some.nodes, strict=True):
                target[place : place + stop - start] = source[start:stop]

    places, copies = xp.asarray(offsets[:-1]), []
    for subtrees in finished:
        level, left_sizes = levels.pop(0), sizes.pop()[0::2]
        for target, source in zip(out, level.nodes, strict=True):
            if source.size:
                target[places] = source
        copies += [(some, places[some.roots]) for some in subtrees]
        parents = places[level.parents]
        out.splits[:, 1][parents] += left_sizes + 1
        places = xp.stack([parents, parents + left_sizes], axis=1).reshape(-1) + 1
    backend.map(copy, copies)
    return offsets, Nodes(*map(backend.to_host, out))
