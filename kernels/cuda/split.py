"""Finds each open node's best split. A block is one warp, which takes items until none is left.

An item is a node or, where nodes are few, a share of its slots; a second launch then merges the
shares. Nodes that need a sort are listed, and searched by further launches.
"""

import functools
from typing import NamedTuple

import numpy as np

from gputree.kernels import profiles, search, team
from gputree.kernels.caching import variant
from gputree.kernels.cuda import layout
from gputree.kernels.cuda.compiler import Kernel, cuda, on_cuda
from gputree.kernels.cuda.histogram import stored_of
from gputree.kernels.cuda.layout import FIELDS, OPEN, SPLIT, STATE, STORED, Queue, Totals
from gputree.kernels.cuda.warp import WARP, of_lane, pointer_to
from gputree.kernels.cuda.warp_tables import Scratch
from gputree.kernels.job import CELLS, KEY, SMALL, START, STOP, TREE, Job, Work
from gputree.kernels.portable import at, atomic_add, bits_of, float_of, portable
from gputree.kernels.scan import NO_SCORE
from gputree.kernels.table import Array

NEXT_SHARE, NEXT_NODE, N_UNSORTED, UNSORTED_ROWS, N_CURSORS = range(5)


class Found(NamedTuple):
    """Splits of nodes, or of their shares."""

    splits: Array  # int64 (items, 3): the bits of the score and the threshold, and the link
    groups: Array  # uint32 (items, words)


class Plan(NamedTuple):
    n_nodes: int
    n_shares: int  # of each node
    merges: bool  # whether items are nodes
    grab: int  # items that a warp takes at a time
    group: int
    cursors: Array  # int64 (N_CURSORS)
    unsorted: Array  # int64 (nodes, 2): a node that needs a sort, and the rows of those before it
    sorting: Array  # int64 (shares, 4, their rows)
    spill: Array  # int64 (warps, `channel_words`), where tables outgrow shared memory


@portable
def channel_words(job: Job, group: int) -> int:
    """The int64 words of a warp's scratch that grow with the channels."""
    return (group * CELLS + 3) * job.n_channels


@portable
def fixed_words(job: Job, group: int) -> int:
    arranges = job.words > 0 or job.random
    return (CELLS + 2 * SMALL) // 2 + group * CELLS // 8 + arranges * (CELLS + CELLS // 2)


@on_cuda
def _carve(job: Job, group: int, fixed: Array, wide: Array, own: tuple[bool, Array, Array]) -> Work:
    cells, width = pointer_to(fixed, np.int32), job.n_channels
    seen = at(fixed, (CELLS + 2 * SMALL) // 2)
    keys, rest = at(seen, group * CELLS // 8), at(wide, group * CELLS * width)
    return Work(
        wide,
        pointer_to(seen, np.uint8),
        cells,
        pointer_to(at(keys, CELLS), np.int32),
        pointer_to(keys, np.float64),
        at(cells, CELLS),
        pointer_to(at(rest, 2 * width), np.int32),
        pointer_to(at(rest, width), np.float64),
        rest,
        Scratch(group, at(cells, CELLS + SMALL), *own),
    )


@on_cuda
def read_split(found: Found, item: int) -> search.Split:
    words = at(found.splits, 3 * item)
    return search.Split(float_of(words[0]), float_of(words[1]), words[2])


@on_cuda
def _write_split(found: Found, item: int, split: search.Split) -> None:
    words = at(found.splits, 3 * item)
    words[0], words[1], words[2] = bits_of(split.score), bits_of(split.threshold), split.link


@on_cuda
def _merge(job: Job, shares: Found, first: int, count: int, groups: Array) -> search.Split:
    best, place = NO_SCORE, 0
    for share in range(team.lane(), count, WARP):
        score = read_split(shares, first + share).score
        if score > best:
            best, place = score, share
    place = team.winner(best, place)[1]
    if team.lane() == 0:
        for word in range(job.words):
            groups[word] = shares.groups[(first + place) * job.words + word]
    return read_split(shares, first + place)


@on_cuda
def _search_item(
    job: Job,
    queue: Queue,
    totals: Totals,
    plan: Plan,
    shares: Found,
    chosen: Found,
    fixed: Array,
    wide: Array,
    sorting: bool,
    item: int,
) -> None:
    place = item if plan.merges else item // plan.n_shares
    share = 0 if plan.merges else item - place * plan.n_shares
    index = plan.unsorted[2 * place] if sorting else place
    fields = at(queue.nodes, index * FIELDS)
    if fields[STATE] != OPEN:
        return
    n, tree_weight = fields[STOP] - fields[START], totals.tree_weights[fields[TREE]]
    n = max(n, SMALL + 1) if sorting else n  # true anyway, and it rules out the small nodes' code
    room = 4 * (plan.unsorted[2 * place + 1] * plan.n_shares + share * n) if sorting else 0
    stored = stored_of(job, totals.stored, fields[STORED])
    own = (not sorting and fields[STORED] >= 0, stored, at(plan.sorting, room))
    work = _carve(job, plan.group, fixed, wide, own)
    node = search.open_node(
        job,
        work,
        at(queue.entries, fields[START]),
        n,
        fields[KEY],
        layout.weights_of(job, queue, index),
        layout.frame_of(job, totals.frames, index),
        layout.sums_of(job, totals, index),
        tree_weight,
    )
    waits = not sorting and job.sort_always and job.bins.any_coarse and n > SMALL
    split, first, stop = search.no_split(), 0, job.n_features
    groups = at(chosen.groups, index * job.words)
    if not plan.merges:
        groups = at(shares.groups, item * job.words)
        first = job.max_features * share // plan.n_shares
        stop = job.max_features * (share + 1) // plan.n_shares
    elif plan.n_shares > 1:
        split, first = (
            _merge(job, shares, place * plan.n_shares, plan.n_shares, groups),
            job.max_features,
        )
    if split.score == NO_SCORE and not waits:
        split = search.search(job, node, work, first, stop, sorting, groups)
    team.sync()
    if team.lane() > 0:
        return
    if not plan.merges:
        _write_split(shares, item, split)
    elif not sorting and search.needs_sorting(job, n, split):
        listed = at(plan.unsorted, 2 * atomic_add(at(plan.cursors, N_UNSORTED), 1))
        listed[0], listed[1] = index, atomic_add(at(plan.cursors, UNSORTED_ROWS), n)
    elif search.is_worth_making(job, node, split, tree_weight):
        _write_split(chosen, index, split)
        fields[STATE] = SPLIT


@functools.cache
def kernel(profile: int, spills: bool, sorting: bool, registers: int) -> Kernel:
    """Fixed at compile time, `spills` picks the atomics, and the rest save registers."""

    def find_splits(
        given: Job, queue: Queue, totals: Totals, plan: Plan, shares: Found, chosen: Found
    ) -> None:
        job = profiles.assume(given, profile)
        fixed = pointer_to(cuda.shared.array(0, np.int64), np.int64)
        n_fixed, n_wide = fixed_words(job, plan.group), channel_words(job, plan.group)
        wide = at(plan.spill, cuda.blockIdx.x * n_wide) if spills else at(fixed, n_fixed)
        for i in range(team.lane(), n_fixed + (0 if spills else n_wide), WARP):
            fixed[i] = 0
        n_items = plan.n_nodes * (1 if plan.merges else plan.n_shares)
        first = 0
        while True:
            if team.lane() == 0:
                first = atomic_add(
                    at(plan.cursors, NEXT_NODE if plan.merges else NEXT_SHARE), plan.grab
                )
            first = of_lane(first, 0)
            if first >= n_items:
                return
            for item in range(first, min(first + plan.grab, n_items)):
                team.sync()
                _search_item(job, queue, totals, plan, shares, chosen, fixed, wide, sorting, item)

    variant(find_splits, profile, spills, sorting, registers)
    return Kernel(find_splits, launch_bounds=(WARP, min(32, 2048 // registers)))
