"""The CPU's growth kernel. Each thread's call takes items from one list until none is left.

There are three things to do to an item. Sharing one kernel among them compiles the search once.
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
from gputree.kernels.portable import at, atomic_add, bits_of, float_of
from gputree.kernels.routing import feature_of
from gputree.kernels.scan import NO_SCORE
from gputree.kernels.table import Array

# Search some slots of one node; split one node; or grow nodes to their leaves, depth first, so
# that a subtree's rows stay in cache.
SEARCH, SPLIT, FINISH = range(3)
# An item is a node and: its depth; the slots to search; where its record goes, and in which
# output; its subtree's nodes (FINISH) or its left child's rows (SPLIT); and a split, which SEARCH
# leaves there and SPLIT makes if it has a score.
DEPTH, FIRST_SLOT, STOP_SLOT, PLACE, CHUNK, RESULT, SCORE, THRESHOLD, LINK, ITEM_FIELDS = range(
    NODE_FIELDS, NODE_FIELDS + 10
)
PARENT, STORED, PENDING_FIELDS = range(DEPTH + 1, DEPTH + 4)  # of a node on the stack
UNSCORED = int(bits_of(NO_SCORE))
_CACHED_ROWS = 4096  # a node's codes are likely in cache when it is searched and split
_RAW_ROWS = 2 * SMALL  # nodes this small will soon read raw values


class Stage(NamedTuple):
    """What the threads share."""

    action: int
    items: Array  # int64 (count, ITEM_FIELDS)
    count: int
    groups: Array  # uint32 (count, words): the set of each item's split
    cursor: Array  # int64 (1): the next item
    entries: Array
    tree_weights: Array


class Room(NamedTuple):
    """What a thread needs beside its `Work`."""

    spare: Array  # int64 (rows)
    pending: Array  # int64 (depth, PENDING_FIELDS): the stack
    ranges: Array
    frame: Array
    sums: Array
    n_stored: int
    stored_frames: Array
    subtract_rows: int  # a child this large gets its histogram by subtraction


@on_cpu
def _summarize(job: Job, room: Room, entries: Array, n: int, weights: Array) -> None:
    if job.wide:
        for i in range(fixed_point.frame_size(job)):
            room.ranges[i] = fixed_point.LOWEST
        fixed_point.measure(job, entries, n, weights, room.ranges)
    fixed_point.choose_frame(job, room.ranges, room.frame)
    for i in range(summary.sums_size(job)):
        room.sums[i] = 0
    summary.add_up(job, entries, n, weights, room.frame, room.sums)


@on_cpu
def _partition(
    job: Job, room: Room, work: Work, entries: Array, n: int, split: search.Split, groups: Array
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
            sides[i] = search.goes_left(job, split, groups, tile[i] & ROW)
        for i in range(size):
            entries[n_left] = room.spare[first + i - n_left] = tile[i]
            n_left += sides[i]
    for i in range(n - n_left):
        entries[n_left + i] = room.spare[i]
    return n_left


@on_cpu
def _store(
    job: Job, room: Room, work: Work, entries: Array, n: int, weights: Array, slot: int
) -> None:
    """Keep a histogram of some entries, in the current frame."""
    size = fixed_point.frame_size(job)
    for i in range(size):
        room.stored_frames[slot * size + i] = room.frame[i]
    out = at(work.own.stored, slot * job.n_features * CELLS * job.n_channels)
    fill_stored(job, weights, room.frame, entries, n, work, out)


@on_cpu
def _push(
    top: Array, start: int, stop: int, key: int, depth: int, parent: int, stored: int
) -> None:
    top[START], top[STOP], top[KEY] = start, stop, key
    top[DEPTH], top[PARENT], top[STORED] = depth, parent, stored


@on_cpu
def _subtract(
    job: Job, room: Room, work: Work, entries: Array, n: int, weights: Array, whole: int, part: int
) -> None:
    """Store the histogram of a node's smaller child, and turn the node's into the other's."""
    size = job.n_features * CELLS * job.n_channels
    _store(job, room, work, entries, n, weights, part)
    larger, smaller = at(work.own.stored, whole * size), at(work.own.stored, part * size)
    for i in range(size):
        larger[i] -= smaller[i]


@on_cpu
def _grow(
    job: Job, work: Work, room: Room, stage: Stage, number: int, out: Nodes, start_at: int
) -> int:
    """Do the stage's action to one item, and return where its records end."""
    item, groups = at(stage.items, number * ITEM_FIELDS), at(stage.groups, number * job.words)
    weights = at(job.weights, item[TREE] * job.weight_stride)
    _push(room.pending, item[START], item[STOP], item[KEY], item[DEPTH], -1, -1)
    free = (1 << room.n_stored) - 1 if stage.action == FINISH else 0
    height, written = 1, start_at
    while height and not tables.is_cancelled(work):
        height -= 1
        top = at(room.pending, height * PENDING_FIELDS)
        start, stop, key, depth = top[START], top[STOP], top[KEY], top[DEPTH]
        entries, n, stored, index = at(stage.entries, start), stop - start, top[STORED], written
        written += 1
        if top[PARENT] >= 0:
            out.splits[2 * top[PARENT] + 1] += index - top[PARENT]

        _summarize(job, room, entries, n, weights)
        summary.record_leaf(job, n, room.frame, room.sums, out, index)
        if depth == 0:
            stage.tree_weights[item[TREE]] = summary.real_total(job, room.frame, room.sums)
        tree_weight = stage.tree_weights[item[TREE]]
        split = search.Split(float_of(item[SCORE]), float_of(item[THRESHOLD]), item[LINK])
        splits = summary.is_open(job, n, depth, room.frame, room.sums, tree_weight)
        if splits:
            node = search.open_node(
                job, work, entries, n, key, weights, room.frame, room.sums, tree_weight
            )
            frame = at(room.stored_frames, max(stored, 0) * fixed_point.frame_size(job))
            if stored < 0 or not fixed_point.same_frame(job, frame, room.frame):
                if stored < 0 and n > room.subtract_rows and count_ones(free) > 1:
                    stored = lowest_one(free)
                    free &= free - 1
                if stored >= 0:
                    _store(job, room, work, entries, n, weights, stored)
            work.own.in_use[0] = stored * job.n_features * CELLS * job.n_channels
            unbinned, slot = job.sort_always, item[FIRST_SLOT]
            while split.score == NO_SCORE:
                split = search.search(job, node, work, slot, item[STOP_SLOT], unbinned, groups)
                if unbinned or stage.action == SEARCH or not search.needs_sorting(job, n, split):
                    break
                unbinned, slot = True, 0
            if stage.action == SEARCH:
                item[SCORE], item[THRESHOLD] = bits_of(split.score), bits_of(split.threshold)
                item[LINK] = split.link
                break
            splits = search.is_worth_making(job, node, split, tree_weight)
        if not splits:
            free |= 0 if stored < 0 else 1 << stored
            continue

        n_left = _partition(job, room, work, entries, n, split, groups)
        search.record_split(job, split, groups, n_left, n - n_left, out, index)
        if stage.action == SPLIT:
            item[RESULT] = n_left
            break
        smaller, larger, fewer = -1, -1, min(n_left, n - n_left)
        if stored >= 0 and free and n - fewer > room.subtract_rows and depth + 1 < job.max_depth:
            larger, first = stored, 0 if n_left == fewer else n_left
            _subtract(job, room, work, at(entries, first), fewer, weights, larger, lowest_one(free))
            if fewer > SMALL:
                smaller, free = lowest_one(free), free & (free - 1)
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
    return written


@on_cpu
def _take_items(
    job: Job, work: Work, room: Room, stage: Stage, out: Nodes, chunk: int, slack: int
) -> int:
    """FINISH fills `out` from its start, and stops once it has written over `slack` nodes."""
    written = 0
    while written <= slack and not tables.is_cancelled(work):
        number = atomic_add(stage.cursor, 1)
        if number >= stage.count:
            break
        item = at(stage.items, number * ITEM_FIELDS)
        item[CHUNK], item[RESULT] = chunk, 0
        end = _grow(
            job, work, room, stage, number, out, written if stage.action == FINISH else item[PLACE]
        )
        if stage.action == FINISH:
            item[PLACE], item[RESULT], written = written, end - written, end
    return written


@functools.cache
def grower(profile: int) -> Callable[..., int]:
    def grow(
        job: Job, work: Work, room: Room, stage: Stage, out: Nodes, chunk: int, slack: int
    ) -> int:
        known = profiles.assume(pointers(job), profile)
        return _take_items(
            known, pointers(work), pointers(room), pointers(stage), pointers(out), chunk, slack
        )

    return kernel(variant(grow, profile))
