"""Moves the entries of split nodes into a second buffer, and makes the next level's nodes."""

from gputree.kernels import rng, search, team
from gputree.kernels.cuda import layout
from gputree.kernels.cuda.compiler import Kernel
from gputree.kernels.cuda.layout import FIELDS, LEFTS, RIGHTS, SPLIT, STATE, STORED, Queue, Sizes
from gputree.kernels.cuda.split import Found, read_split
from gputree.kernels.cuda.warp import WARP, of_lane, thread_number
from gputree.kernels.job import KEY, ROW, START, STOP, TREE, Job, Nodes
from gputree.kernels.portable import at, atomic_add
from gputree.kernels.table import Array


@Kernel
def move(
    job: Job, queue: Queue, sizes: Sizes, chosen: Found, n_nodes: int, n_tiles: int, out: Array
) -> None:
    """A warp owns a tile. It claims room from both ends of the node, so one pass is enough."""
    if thread_number() // WARP >= n_tiles:
        return
    node, entries, n = layout.tile_of(queue, sizes, n_nodes, thread_number() // WARP)
    fields = at(queue.nodes, node * FIELDS)
    if fields[STATE] != SPLIT:
        return
    split, groups = read_split(chosen, node), at(chosen.groups, node * job.words)
    sides = n_left = 0
    for i in range(team.lane(), n, WARP):
        left = search.goes_left(job, split, groups, entries[i] & ROW)
        sides, n_left = sides | (left + 0) << (i // WARP), n_left + left
    n_left, to_left, to_right = team.total(n_left), 0, 0
    if team.lane() == 0:
        to_left = fields[START] + atomic_add(at(fields, LEFTS), n_left)
        to_right = fields[STOP] - atomic_add(at(fields, RIGHTS), n - n_left) - (n - n_left)
    to_left, to_right = of_lane(to_left, 0), of_lane(to_right, 0)
    for first in range(0, n, WARP):
        left = sides >> (first // WARP) & 1 != 0
        before, found = team.tally(left)
        if first + team.lane() < n:
            out[to_left + before if left else to_right + team.lane() - before] = entries[
                first + team.lane()
            ]
        to_left, to_right = to_left + found, to_right + WARP - found


@Kernel
def branch(
    job: Job,
    queue: Queue,
    sizes: Sizes,
    chosen: Found,
    n_nodes: int,
    out: Nodes,
    below: Queue,
    parents: Array,
) -> None:
    """A thread owns a node."""
    node = thread_number()
    if node >= n_nodes or queue.nodes[node * FIELDS + STATE] != SPLIT:
        return
    fields = at(queue.nodes, node * FIELDS)
    n_left, n_right = fields[LEFTS], fields[RIGHTS]
    groups = at(chosen.groups, node * job.words)
    search.record_split(job, read_split(chosen, node), groups, n_left, n_right, out, node)
    pair = atomic_add(at(below.counters, layout.N_PAIRS), 1)
    parents[pair] = node
    subtracts = sizes.subtracts and max(n_left, n_right) > sizes.large
    for side in range(2):
        child, n = at(below.nodes, (2 * pair + side) * FIELDS), n_right if side else n_left
        child[START] = fields[START] + side * n_left
        child[STOP], child[TREE] = child[START] + n, fields[TREE]
        child[KEY] = rng.derive(fields[KEY], rng.RIGHT if side else rng.LEFT)
        donor = fields[STORED] if subtracts and side == (n_right > n_left) else -1
        layout.enqueue(below, sizes, 2 * pair + side, subtracts or n > sizes.large, donor)
