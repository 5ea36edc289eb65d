"""The arrays that the CPU grows trees in: those that threads share, and each thread's own."""

from typing import Any, NamedTuple

from gputree.kernels.finders.candidates import Splits
from gputree.kernels.node import NODE_FIELDS, Totals
from gputree.kernels.table import Array

TILE = 512  # rows that are staged at a time, at most
COPIED = 32  # codes of a row that are counted from one copy
DEPTH, ROOT_FIELDS = NODE_FIELDS, NODE_FIELDS + 1  # the further field of a subtree's root
OUTPUT, FIRST, SIZE, GROWN_FIELDS = range(4)
# `Scratch.state`: whether the node in hand is staged whole, and the slot that won its screening.
STAGED, WINNER = range(2)
UNSCREENED = -1
STAMP, N_LISTED = range(2)  # the first fields of `Walk.state`


class LargeNodes(NamedTuple):
    """The nodes of a frontier, or their spans. Each stage fills the arrays under its name."""

    nodes: Array  # int64 (nodes, NODE_FIELDS)
    depth: int
    n_parts: int  # into which a node's slots are divided among the threads
    # sum, and describe
    totals: Totals
    inherits: bool  # see `describe`
    # count, for the nodes that are `counted`
    counted: Array  # uint8 (nodes)
    stored: Array  # int64 (nodes, n_stored, CELLS, channels)
    n_stored: int
    # search
    parts: Splits  # (nodes, n_parts)
    chosen: Splits
    # move, and branch
    n_left: Array  # int64 (nodes)
    swaps: Array  # see `spans.swaps`
    children: Array  # int64 (nodes, 2, NODE_FIELDS)


class Subtrees(NamedTuple):
    """The nodes that were set aside. A thread writes subtrees one after another into an output."""

    roots: Array  # int64 (subtrees, ROOT_FIELDS)
    grown: Array  # int64 (subtrees, GROWN_FIELDS): where each one's nodes went
    output: int  # the number of this call's output
    slack: int  # it has room for any subtree while no more nodes than this are written


class Walk(NamedTuple):
    """How a thread finds a node's stored values in a sparse table.

    An *item* is one of them: its entry's number in the node, and above 32 bits its code.
    """

    state: Array  # int64
    marks: Array  # int64 (the table's rows): an entry's number, under the `STAMP` of that time
    listed: Array  # int64 (rows + 1): the items of the slot in hand
    positions: Array  # see `rng`
    filled: Array  # int64 (features / 64): a bit for each slot that has items
    heads: Array  # int32 (features): such a slot's last item
    room: int
    items: Array  # int64 (room)
    links: Array  # int32 (room): the item before, in the same slot


class Screen(NamedTuple):
    """A thread's room to screen small nodes."""

    width: int  # columns, in whole vectors; 0 if no node is screened
    by_feature: bool
    rows: Array  # int32 (SMALL): whose values are held
    drawn: Array  # int64 (width): each slot's feature
    features: Array  # int64 (width): each column's
    values: Array  # float64 (SMALL, width)
    items: Array  # int64 (3, SMALL): where each entry's values start, its amount and its weight
    best: Array  # float64 (3, width): each column's score, its threshold, and 1 if gaps go left


class Scratch(NamedTuple):
    """`Work.own` on the CPU."""

    cancelled: Array  # uint8 (1)
    state: Array  # int64: STAGED and WINNER
    tile: int  # rows that are staged at a time
    at_once: int  # histograms in `Work.histograms`
    features: Array  # int64 (at_once)
    starts: Array  # int64 (TILE): where each staged row's codes start
    channels: Array  # int64 (tile, terms)
    amounts: Array  # int64 (tile, terms)
    n_codes: int  # bytes of a dense table's
    copied: Array  # uint8 (TILE, COPIED)
    prefixes: Array  # int64 (3, `scan.PREFIX_SIZE`): values, weights and rows before each boundary
    inherited: Array  # float64 (scaling size): a parent's scaling
    screen: Screen
    small_codes: Array  # uint8 (at_once, SMALL)
    small_values: Array  # float64 (SMALL)
    sorting: Array  # int64 (4, rows); more for a sparse table, or for medians
    sides: Array  # int64 (TILE): each row's side of a split, or its fine cell
    code_sides: Array  # uint8 (CELLS): the side that each bin takes
    rights: Array  # int64 (rows + 1): the entries that go right
    walk: Any  # a `Walk` if the table is sparse, and otherwise 0


class Kept(NamedTuple):
    """A thread's histograms of every feature, kept so that a child's can be subtracted."""

    histograms: Array  # int64 (places, features, CELLS, channels)
    scalings: Array  # float64 (places, scaling size): that each was counted in
    free: Array  # int64 (1): a bit for each place that holds none
    least_rows: int  # a child with more rows is worth subtracting


class Descent(NamedTuple):
    """What a thread needs to grow a subtree depth first."""

    stack: Array  # int64 (depth, `finish.STACK_FIELDS`)
    totals: Totals  # for each of the first `heights` of the stack, and one for all the others
    heights: int
    groups: Array  # uint32 (set words): the set of its split
    kept: Kept
