"""A frontier's arrays on the device, and how its nodes are cut into work.

A warp owns a *tile* of a node's entries: tile i is the start of node i, and the rest of the longer
nodes follow. A block owns a *span* of a large node. Nodes, tiles and spans take their numbers from
atomic counters, in any order; sums are integers, so no order shows in a tree.
"""

from typing import NamedTuple

from gputree.kernels import fixed_point, summary
from gputree.kernels.cuda.compiler import on_cuda
from gputree.kernels.job import NODE_FIELDS, START, STOP, TREE, Job
from gputree.kernels.portable import at, atomic_add
from gputree.kernels.table import Array

# A node's further columns: its stored histogram and its parent's, or -1; the rows that each child
# has so far; and one of the states below.
STORED, DONOR, LEFTS, RIGHTS, STATE, FIELDS = range(NODE_FIELDS, NODE_FIELDS + 6)
CLOSED, OPEN, SPLIT = range(3)
N_PAIRS, N_TILES, N_STORED, N_SPANS, N_COUNTERS = range(5)


class Sizes(NamedTuple):
    tile: int
    span: int
    large: int  # a node with more rows has a stored histogram
    subtracts: bool


class Queue(NamedTuple):
    """The nodes of one level."""

    nodes: Array  # int64 (nodes, FIELDS)
    tiles: Array  # int32 (further tiles, 2): a node, and which of its tiles
    spans: Array  # int32 (spans, 2), likewise
    counters: Array  # int64 (N_COUNTERS)
    entries: Array


class Totals(NamedTuple):
    """What is known of each node's rows; see `fixed_point` and `summary`."""

    ranges: Array
    frames: Array
    sums: Array
    stored: Array  # int64 (stored nodes, slots, CELLS, channels)
    tree_weights: Array


@on_cuda
def _list_pieces(pieces: Array, counter: Array, node: int, first: int, stop: int) -> None:
    if first < stop:
        place = atomic_add(counter, stop - first) - first
        for piece in range(first, stop):
            pieces[2 * (place + piece)], pieces[2 * (place + piece) + 1] = node, piece


@on_cuda
def enqueue(queue: Queue, sizes: Sizes, node: int, stored: bool, donor: int) -> None:
    """Complete a node whose first `NODE_FIELDS` are written."""
    fields = at(queue.nodes, node * FIELDS)
    n = fields[STOP] - fields[START]
    fields[DONOR], fields[LEFTS], fields[RIGHTS], fields[STORED] = donor, 0, 0, -1
    if n > sizes.tile:
        _list_pieces(queue.tiles, at(queue.counters, N_TILES), node, 1, (n - 1) // sizes.tile + 1)
    if stored:
        fields[STORED] = atomic_add(at(queue.counters, N_STORED), 1)
        _list_pieces(queue.spans, at(queue.counters, N_SPANS), node, 0, (n - 1) // sizes.span + 1)


@on_cuda
def piece_of(queue: Queue, node: int, piece: int, size: int) -> tuple[Array, int]:
    """The entries of a tile or a span, and their number."""
    start = queue.nodes[node * FIELDS + START] + piece * size
    return at(queue.entries, start), min(size, queue.nodes[node * FIELDS + STOP] - start)


@on_cuda
def tile_of(queue: Queue, sizes: Sizes, n_nodes: int, tile: int) -> tuple[int, Array, int]:
    node, piece = tile, 0
    if tile >= n_nodes:
        node, piece = queue.tiles[2 * (tile - n_nodes)], queue.tiles[2 * (tile - n_nodes) + 1]
    entries, n = piece_of(queue, node, piece, sizes.tile)
    return node, entries, n


@on_cuda
def weights_of(job: Job, queue: Queue, node: int) -> Array:
    return at(job.weights, queue.nodes[node * FIELDS + TREE] * job.weight_stride)


@on_cuda
def frame_of(job: Job, frames: Array, node: int) -> Array:
    return at(frames, node * fixed_point.frame_size(job))


@on_cuda
def sums_of(job: Job, totals: Totals, node: int) -> Array:
    return at(totals.sums, node * summary.sums_size(job))
