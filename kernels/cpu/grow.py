"""The CPU's growth kernel. One call owns some nodes, and does one of three things to them.

Sharing one kernel among the three compiles the search once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from gputree.kernels import fixed_point, profiles, rng, search, summary, tables
from gputree.kernels.caching import variant
from gputree.kernels.cpu import sorting  # noqa: F401 (supplies tables.sort_entries)
from gputree.kernels.cpu.compiler import kernel, on_cpu
from gputree.kernels.cpu.histogram import TILE, fill_stored
from gputree.kernels.cpu.instructions import count_ones, lowest_one, pointers, prefetch
from gputree.kernels.cpu.raw import prefetch_rows
from gputree.kernels.job import (
    CELLS,
    KEY,
    NODE_FIELDS,
    ROW,
    SMALL,
    START,
    STOP,
    TREE,
    Job,
    Nodes,
    Work,
)
from gputree.kernels.portable import at, bits_of, float_of
from gputree.kernels.routing import feature_of
from gputree.kernels.scan import NO_SCORE
from gputree.kernels.table import Array

# Search some slots of one node; split one node; or grow nodes to their leaves, depth first, so
# that a subtree's rows stay in cache.
SEARCH, SPLIT, FINISH = range(3)
DEPTH, PARENT, STORED, PENDING_FIELDS = range(NODE_FIELDS, NODE_FIELDS + 4)
_CACHED_ROWS = 4096  # a node's codes are likely in cache when it is searched and split
_RAW_ROWS = 2 * SMALL  # nodes this small will soon read raw values


class Task(NamedTuple):
    action: int
    nodes: Array  # int64 (count, NODE_FIELDS)
    count: int
    depth: int
    first_slot: int
    stop_slot: int
    # float64 (1). SEARCH leaves its split's score here. SPLIT makes the split that is already in
    # its output, if that has a score.
    score: Array
    sizes: Array  # int64 (count): each subtree's nodes; for SPLIT, the left child's rows

    entries: Array
    tree_weights: Array
    spare: Array  # int64 (rows)
    pending: Array  # int64 (depth, PENDING_FIELDS): the stack
    ranges: Array
    frame: Array
    sums: Array
    groups: Array  # uint32 (words)
    n_stored: int
    stored_frames: Array
    subtract_rows: int  # a child this large gets its histogram by subtraction


@on_cpu
def _summarize(job: Job, task: Task, entries: Array, n: int, weights: Array) -> None:
    if job.wide:
        for i in range(fixed_point.frame_size(job)):
            task.ranges[i] = fixed_point.LOWEST
        fixed_point.measure(job, entries, n, weights, task.ranges)
    fixed_point.choose_frame(job, task.ranges, task.frame)
    for i in range(summary.sums_size(job)):
        task.sums[i] = 0
    summary.add_up(job, entries, n, weights, task.frame, task.sums)


@on_cpu
def _partition(
    job: Job, task: Task, work: Work, entries: Array, n: int, split: search.Split
) -> int:
    """Keeps rows in order, so that reads of the table go one way.

    Sides are found in a loop of their own: a store whose place hangs on a load delays later loads.
    """
    column, sides = at(job.bins.codes, feature_of(split.link)), work.own.places
    n_left = 0
    for first in range(0, n, TILE):
        tile, size = at(entries, first), min(TILE, n - first)
        for i in range(size if n > _CACHED_ROWS else 0):
            prefetch(at(column, (tile[i] & ROW) * job.bins.stride))
        for i in range(size):
            sides[i] = search.goes_left(job, split, task.groups, tile[i] & ROW)
        for i in range(size):
            entries[n_left] = task.spare[first + i - n_left] = tile[i]
            n_left += sides[i]
    for i in range(n - n_left):
        entries[n_left + i] = task.spare[i]
    return n_left


@on_cpu
def _store(
    job: Job, task: Task, work: Work, entries: Array, n: int, weights: Array, slot: int
) -> None:
    """Keep a histogram of some entries, in the current frame."""
    size = fixed_point.frame_size(job)
    for i in range(size):
        task.stored_frames[slot * size + i] = task.frame[i]
    out = at(work.own.stored, slot * job.n_features * CELLS * job.n_channels)
    fill_stored(job, weights, task.frame, entries, n, work, out)


@on_cpu
def _push(
    top: Array, start: int, stop: int, key: int, depth: int, parent: int, stored: int
) -> None:
    top[START], top[STOP], top[KEY] = start, stop, key
    top[DEPTH], top[PARENT], top[STORED] = depth, parent, stored


@on_cpu
def _grow(job: Job, work: Work, task: Task, out: Nodes) -> None:
    stored_size = job.n_features * CELLS * job.n_channels
    written = 0
    for root in range(task.count):
        given = at(task.nodes, root * NODE_FIELDS)
        tree, first_written = given[TREE], written
        weights = at(job.weights, tree * job.weight_stride)
        _push(task.pending, given[START], given[STOP], given[KEY], task.depth, -1, -1)
        height, free = 1, (1 << task.n_stored) - 1
        while height and not tables.is_cancelled(work):
            height -= 1
            top = at(task.pending, height * PENDING_FIELDS)
            start, stop, key, depth, stored = (
                top[START],
                top[STOP],
                top[KEY],
                top[DEPTH],
                top[STORED],
            )
            entries, n, index = at(task.entries, start), stop - start, written
            written += 1
            if top[PARENT] >= 0:
                out.splits[2 * top[PARENT] + 1] += index - top[PARENT]
            split = search.no_split()
            if task.score[0] > NO_SCORE:
                split = search.Split(task.score[0], float_of(out.splits[0]), out.splits[1])

            _summarize(job, task, entries, n, weights)
            summary.record_leaf(job, n, task.frame, task.sums, out, index)
            if depth == 0:
                task.tree_weights[tree] = summary.real_total(job, task.frame, task.sums)
            tree_weight = task.tree_weights[tree]
            splits = summary.is_open(job, n, depth, task.frame, task.sums, tree_weight)
            if splits:
                node = search.open_node(
                    job, work, entries, n, key, weights, task.frame, task.sums, tree_weight
                )
                frame = at(task.stored_frames, max(stored, 0) * fixed_point.frame_size(job))
                if stored < 0 or not fixed_point.same_frame(job, frame, task.frame):
                    if stored < 0 and n > task.subtract_rows and count_ones(free) > 1:
                        stored = lowest_one(free)
                        free &= free - 1
                    if stored >= 0:
                        _store(job, task, work, entries, n, weights, stored)
                work.own.in_use[0] = stored * stored_size
                unbinned, first_slot = job.sort_always, task.first_slot
                while split.score == NO_SCORE:
                    split = search.search(
                        job, node, work, first_slot, task.stop_slot, unbinned, task.groups
                    )
                    if unbinned or task.action == SEARCH or not search.needs_sorting(job, n, split):
                        break
                    unbinned, first_slot = True, 0
                if task.action == SEARCH:
                    task.score[0] = split.score
                    out.splits[0], out.splits[1] = bits_of(split.threshold), split.link
                    return
                splits = search.is_worth_making(job, node, split, tree_weight)
            if not splits:
                free |= 0 if stored < 0 else 1 << stored
                continue

            n_left = _partition(job, task, work, entries, n, split)
            search.record_split(job, split, task.groups, n_left, n - n_left, out, index)
            if task.action == SPLIT:
                task.sizes[0] = n_left
                return
            smaller, larger, fewer = -1, -1, min(n_left, n - n_left)
            if (
                stored >= 0
                and free
                and n - fewer > task.subtract_rows
                and depth + 1 < job.max_depth
            ):
                smaller, larger = lowest_one(free), stored
                first = 0 if n_left == fewer else n_left
                _store(job, task, work, at(entries, first), fewer, weights, smaller)
                whole = at(work.own.stored, larger * stored_size)
                part = at(work.own.stored, smaller * stored_size)
                for i in range(stored_size):
                    whole[i] -= part[i]
                if fewer > SMALL:
                    free &= free - 1
                else:
                    smaller = -1
            elif stored >= 0:
                free |= 1 << stored
            if n > _RAW_ROWS and job.bins.any_coarse:
                if n_left <= _RAW_ROWS:
                    prefetch_rows(job.bins.raw, entries, n_left)
                if n - n_left <= _RAW_ROWS:
                    prefetch_rows(job.bins.raw, at(entries, n_left), n - n_left)
            left, right = (smaller, larger) if n_left == fewer else (larger, smaller)
            middle, above = start + n_left, at(top, PENDING_FIELDS)
            _push(top, middle, stop, rng.derive(key, rng.RIGHT), depth + 1, index, right)
            _push(above, start, middle, rng.derive(key, rng.LEFT), depth + 1, -1, left)
            height += 2
        task.sizes[root] = written - first_written if task.action == FINISH else 0


@functools.cache
def grower(profile: int) -> Callable[[Job, Work, Task, Nodes], None]:
    def grow(job: Job, work: Work, task: Task, out: Nodes) -> None:
        _grow(
            profiles.assume(pointers(job), profile), pointers(work), pointers(task), pointers(out)
        )

    return kernel(variant(grow, profile))
