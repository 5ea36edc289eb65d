"""Bootstraps, and the roots' entries. A thread owns a draw; a warp, a tile of one tree's rows."""

import numpy as np

from gputree.kernels import rng, team
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import FIELDS, Queue, Sizes, enqueue
from gputree.kernels.cuda.warp import WARP, of_lane, thread_number
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.node import START, STOP
from gputree.kernels.table import Array

TILE = 2048


@Kernel
def draw(
    keys: Array,
    n_trees: int,
    draws: int,
    n_rows: int,
    weighted: bool,
    cumulative: Array,
    counts: Array,
) -> None:
    tree = thread_number() // draws
    if tree < n_trees:
        row = rng.drawn_row(
            keys[tree], thread_number() - tree * draws, n_rows, weighted, cumulative
        )
        atomic_add(at(counts, tree * n_rows + row), 1)


@Kernel
def plant(counts: Array, count_stride: int, n_rows: int, n_trees: int, queue: Queue) -> None:
    """Each root starts empty, and grows by the rows that count."""
    tiles = (n_rows + TILE - 1) // TILE
    tree, tile = thread_number() // WARP // tiles, thread_number() // WARP % tiles
    if tree >= n_trees:
        return
    counted, stop, n = at(counts, tree * count_stride), min((tile + 1) * TILE, n_rows), 0
    for row in range(tile * TILE + team.lane(), stop, WARP):
        n += counted[row] > 0
    n, place = team.total(n), 0
    if team.lane() == 0:
        place = atomic_add(at(queue.nodes, tree * FIELDS + STOP), n)
    place = of_lane(place, 0)
    for first in range(tile * TILE, stop, WARP):
        row = first + team.lane()
        count = np.int64(counted[row]) if row < stop else 0
        before, found = team.tally(count > 0)
        if count > 0:
            queue.entries[place + before] = row + (count << 32)
        place += found


@Kernel
def enqueue_roots(queue: Queue, sizes: Sizes, n_trees: int) -> None:
    tree = thread_number()
    if tree < n_trees:
        n = queue.nodes[tree * FIELDS + STOP] - queue.nodes[tree * FIELDS + START]
        enqueue(queue, sizes, tree, n > sizes.large, -1)
