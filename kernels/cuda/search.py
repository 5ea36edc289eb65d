"""Finds each open node's best split. A block is one warp, which takes tasks until none is left.

A task is a node or, where nodes are few, a part of its slots; a second launch then chooses among
the parts. Nodes that need a sort are listed, and searched by further launches.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels import node, search, team
from gputree.kernels.cuda import count_fine, sorting, warp_histograms  # noqa: F401 (for `columns`)
from gputree.kernels.cuda.count import stored_of
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import STORED, Queue, fields_of
from gputree.kernels.cuda.scratch import fixed_part, growing_part, sorting_words, work_in
from gputree.kernels.cuda.warp import WARP, of_lane
from gputree.kernels.finders.candidates import NO_SCORE, Splits, best_of, no_split, write_split
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import for_cuda, on_cuda
from gputree.kernels.job import Job
from gputree.kernels.node import OPEN, SPLIT, START, STATE, STOP, UNSORTED, Totals, totals_of
from gputree.kernels.profiles import assume
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

NEXT_PART, NEXT_NODE, N_UNSORTED, UNSORTED_ROWS, N_CURSORS = range(5)


class Tasks(NamedTuple):
    n_nodes: int
    n_parts: int  # of each node
    chooses: bool  # whether the tasks are nodes, and not parts
    grab: int  # tasks that a warp takes at a time
    cursors: Array  # int64 (N_CURSORS)
    unsorted: Array  # int64 (nodes, 2): a node that needs a sort, and the rows of those before it
    parts: Splits
    chosen: Splits


class Memory(NamedTuple):
    """What the warps share out among themselves."""

    at_once: int  # see `Scratch`
    sorting: Array  # int64 (parts, `sorting_words`, their rows)
    spill: Array  # int64 (warps, `growing_part`), where that outgrows shared memory
    rooms: Any  # each warp's `Work.medians`


@for_cuda(search.is_cancelled)
def _is_cancelled(work: Work) -> bool:
    return False  # the host hears Ctrl-C between levels


@for_cuda(search.next_slot)
def _next_slot(
    job: Job, node: Node, work: Work, slot: int, first: int, stop: int, has_split: bool
) -> int:
    return slot  # a warp has no registers to spare for looking ahead


@on_cuda
def _grab(tasks: Tasks) -> tuple[int, int]:
    """The next few tasks; none, once all are taken."""
    n_tasks, first = tasks.n_nodes * (1 if tasks.chooses else tasks.n_parts), 0
    if team.lane() == 0:
        first = atomic_add(at(tasks.cursors, NEXT_NODE if tasks.chooses else NEXT_PART), tasks.grab)
    first = min(of_lane(first, 0), n_tasks)
    return np.int32(first), np.int32(min(first + tasks.grab, n_tasks))


@on_cuda
def _list_unsorted(tasks: Tasks, index: int, n: int) -> None:
    listed = at(tasks.unsorted, 2 * atomic_add(at(tasks.cursors, N_UNSORTED), 1))
    listed[0], listed[1] = index, atomic_add(at(tasks.cursors, UNSORTED_ROWS), n)


@on_cuda
def _do_task(
    job: Job,
    queue: Queue,
    all_totals: Totals,
    all_stored: Array,
    tasks: Tasks,
    memory: Memory,
    fixed: Array,
    growing: Array,
    sorts: bool,
    task: int,
) -> None:
    """Both kinds of task share one call of the search, as each call is a copy of it."""
    place = task if tasks.chooses else task // tasks.n_parts
    part = 0 if tasks.chooses else task - place * tasks.n_parts
    index = tasks.unsorted[2 * place] if sorts else place
    fields, set_words = fields_of(queue, index), job.bins.set_words
    if fields[STATE] != (UNSORTED if sorts else OPEN):
        return
    n, totals = fields[STOP] - fields[START], totals_of(job, all_totals, index)
    rows_before = tasks.unsorted[2 * place + 1] * tasks.n_parts + part * n if sorts else 0
    to_sort = at(memory.sorting, sorting_words(job) * rows_before)
    work = work_in(job, memory.at_once, fixed, growing, to_sort, memory.rooms)
    stored = stored_of(job, all_stored, fields[STORED])
    n_stored = job.rules.max_features if fields[STORED] >= 0 else 0
    opened = node.open_node(job, work, fields, queue.entries, totals, sorts, stored, n_stored)

    split, first, stop = no_split(), 0, job.bins.n_features
    groups = at(tasks.chosen.sets, index * set_words)
    if not tasks.chooses:
        groups = at(tasks.parts.sets, task * set_words)
        first, stop = search.part_slots(job, part, tasks.n_parts)
    elif tasks.n_parts > 1:
        split = best_of(tasks.parts, place * tasks.n_parts, tasks.n_parts, set_words, groups)
        first = job.rules.max_features
    if split.score == NO_SCORE and (sorts or not node.skips_bins(job, n)):
        split = search.search(job, opened, work, first, stop, groups)
    if tasks.chooses:
        node.cut_band(job, opened, work, split, groups)
    team.sync()

    if team.lane() == 0 and not tasks.chooses:
        write_split(tasks.parts, task, split)
    elif team.lane() == 0:
        fields[STATE] = state = node.judge(job, opened, fields, totals, split)
        if state == SPLIT:
            write_split(tasks.chosen, index, split)
        elif state == UNSORTED:
            _list_unsorted(tasks, index, n)


@functools.cache
def kernel_for(profile: int, spills: bool, sorts: bool, registers: int) -> Kernel:
    """Fixed at compile time, `spills` picks the atomics, and the rest save registers."""

    def find_splits(
        given: Job, queue: Queue, totals: Totals, stored: Array, tasks: Tasks, memory: Memory
    ) -> None:
        job = assume(given, profile)
        fixed = pointer_to(cuda.shared.array(0, np.int64), np.int64)
        n_fixed, n_growing = (
            fixed_part(job, memory.at_once).end,
            growing_part(job, memory.at_once).end,
        )
        growing = at(memory.spill, cuda.blockIdx.x * n_growing) if spills else at(fixed, n_fixed)
        for i in range(team.lane(), n_fixed + (0 if spills else n_growing), WARP):
            fixed[i] = 0
        task = stop = np.int32(0)  # 32 bits, as they stay in registers throughout
        while True:
            if task == stop:
                task, stop = _grab(tasks)
            if task >= stop:
                return
            team.sync()
            _do_task(job, queue, totals, stored, tasks, memory, fixed, growing, sorts, task)
            task = np.int32(task + 1)

    variant(find_splits, profile, spills, sorts, registers)
    return Kernel(find_splits, launch_bounds=(WARP, min(32, 2048 // registers)))
