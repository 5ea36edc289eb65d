"""A frontier's arrays on the device, and how its nodes are cut into work.

A warp owns a *tile* of a node's entries: tile i is the start of node i, and the rest of the longer
nodes follow. A block owns a *span* of a large node. Nodes, tiles and spans take their numbers from
atomic counters, in any order; sums are integers, so no order shows in a tree.
"""

from typing import NamedTuple

from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.node import NODE_FIELDS, START, STOP
from gputree.kernels.table import Array

# A node's further fields: the place of its stored histograms and of its parent's, or -1; and the
# rows that each child has so far.
STORED, DONOR, LEFTS, RIGHTS, FIELDS = range(NODE_FIELDS, NODE_FIELDS + 5)
N_PAIRS, N_TILES, N_STORED, N_SPANS = range(4)  # of the next level
NEXT_PART, NEXT_NODE, N_UNSORTED, UNSORTED_ROWS, N_LONG, N_COUNTERS = range(4, 10)  # see `search`


class Sizes(NamedTuple):
    tile: int
    span: int
    large: int  # a node with more rows has stored histograms
    subtracts: bool


class Queue(NamedTuple):
    """The nodes of one level."""

    nodes: Array  # int64 (nodes, FIELDS)
    tiles: Array  # int32 (further tiles, 2): a node, and which of its tiles
    spans: Array  # int32 (spans, 2), likewise
    counters: Array  # int64 (N_COUNTERS)
    entries: Array


@on_cuda
def fields_of(queue: Queue, index: int) -> Array:
    return at(queue.nodes, index * FIELDS)


@on_cuda
def _list_pieces(pieces: Array, counter: Array, index: int, first: int, stop: int) -> None:
    if first < stop:
        place = atomic_add(counter, stop - first) - first
        for piece in range(first, stop):
            pieces[2 * (place + piece)], pieces[2 * (place + piece) + 1] = index, piece


@on_cuda
def enqueue(queue: Queue, sizes: Sizes, index: int, stored: bool, donor: int) -> None:
    """Complete a node whose entries, key and tree are written."""
    fields = fields_of(queue, index)
    n = fields[STOP] - fields[START]
    fields[DONOR], fields[LEFTS], fields[RIGHTS], fields[STORED] = donor, 0, 0, -1
    if n > sizes.tile:
        _list_pieces(queue.tiles, at(queue.counters, N_TILES), index, 1, (n - 1) // sizes.tile + 1)
    if stored:
        fields[STORED] = atomic_add(at(queue.counters, N_STORED), 1)
        _list_pieces(queue.spans, at(queue.counters, N_SPANS), index, 0, (n - 1) // sizes.span + 1)


@on_cuda
def piece_of(queue: Queue, index: int, piece: int, size: int) -> tuple[Array, int]:
    """The entries of a tile or a span, and their number."""
    fields = fields_of(queue, index)
    start = fields[START] + piece * size
    return at(queue.entries, start), min(size, fields[STOP] - start)


@on_cuda
def tile_of(queue: Queue, sizes: Sizes, n_nodes: int, tile: int) -> tuple[int, Array, int]:
    """A tile's node, its entries, and their number."""
    index, piece = tile, 0
    if tile >= n_nodes:
        index, piece = queue.tiles[2 * (tile - n_nodes)], queue.tiles[2 * (tile - n_nodes) + 1]
    entries, n = piece_of(queue, index, piece, sizes.tile)
    return index, entries, n
