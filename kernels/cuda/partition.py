"""Moves the entries of split nodes into a second buffer, and makes the next level's nodes."""

from gputree.kernels import node, team
from gputree.kernels.cuda import layout
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import LEFTS, RIGHTS, STORED, Queue, Sizes, fields_of
from gputree.kernels.cuda.warp import WARP, of_lane, thread_number
from gputree.kernels.finders.candidates import Splits, read_split
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.job import ROW, Job
from gputree.kernels.node import SPLIT, START, STATE, STOP, Totals
from gputree.kernels.objectives.classes import list_leaf
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes


@Kernel
def move(
    job: Job, queue: Queue, sizes: Sizes, chosen: Splits, n_nodes: int, n_tiles: int, out: Array
) -> None:
    """A warp owns a tile. It claims room from both ends of the node, so one pass is enough."""
    if thread_number() // WARP >= n_tiles:
        return
    index, entries, n = layout.tile_of(queue, sizes, n_nodes, thread_number() // WARP)
    fields = fields_of(queue, index)
    if fields[STATE] != SPLIT:
        return
    split, groups = read_split(chosen, index), at(chosen.sets, index * job.bins.set_words)
    node.find_neighbours(job.bins, split, entries, n, fields)
    sides = n_left = 0
    for i in range(team.lane(), n, WARP):
        left = node.goes_left(job.bins, split, groups, entries[i] & ROW)
        sides, n_left = sides | (left + 0) << (i // WARP), n_left + left
    n_left, to_left, to_right = team.total(n_left), 0, 0
    if team.lane() == 0:
        to_left = fields[START] + atomic_add(at(fields, LEFTS), n_left)
        to_right = fields[STOP] - atomic_add(at(fields, RIGHTS), n - n_left) - (n - n_left)
    to_left, to_right = of_lane(to_left, 0), of_lane(to_right, 0)
    for first in range(0, n, WARP):
        i, left = first + team.lane(), sides >> (first // WARP) & 1 != 0
        before, found = team.tally(left)
        if i < n:
            out[to_left + before if left else to_right + team.lane() - before] = entries[i]
        to_left, to_right = to_left + found, to_right + WARP - found


@Kernel
def list_leaves(job: Job, queue: Queue, totals: Totals, n_nodes: int, out: Nodes) -> None:
    """A warp owns a node."""
    index = thread_number() // WARP
    if index < n_nodes and fields_of(queue, index)[STATE] != SPLIT:
        own = node.totals_of(job, totals, index)
        list_leaf(job, own.scalings, own.sums, out, index)


@Kernel
def branch(
    job: Job,
    queue: Queue,
    sizes: Sizes,
    chosen: Splits,
    n_nodes: int,
    out: Nodes,
    below: Queue,
    parents: Array,
) -> None:
    """A thread owns a node."""
    index = thread_number()
    if index >= n_nodes or fields_of(queue, index)[STATE] != SPLIT:
        return
    fields, groups = fields_of(queue, index), at(chosen.sets, index * job.bins.set_words)
    n_left, n_right = fields[LEFTS], fields[RIGHTS]
    node.record_split(job, fields, read_split(chosen, index), groups, n_left, out, index)
    pair = atomic_add(at(below.counters, layout.N_PAIRS), 1)
    parents[pair] = index
    subtracts = sizes.subtracts and max(n_left, n_right) > sizes.large
    for side in range(2):
        node.write_child(job, fields, n_left, side, fields_of(below, 2 * pair + side))
        stored = subtracts or (n_right if side else n_left) > sizes.large
        donor = fields[STORED] if subtracts and side == (n_right > n_left) else -1
        layout.enqueue(below, sizes, 2 * pair + side, stored, donor)
