"""Finds each open node's best split. A block is one warp, which takes tasks until none is left.

A task is a node or, where nodes are few, a part of its slots; a second launch then chooses among
the parts. Nodes that need a sort are listed, and searched by further launches. So are long nodes
that need more than their stored histograms; see `long_nodes`.
"""

import functools
from typing import NamedTuple

import numpy as np

from gputree.kernels import node, search, team
from gputree.kernels.cuda import count_fine, rooms, warp_histograms  # noqa: F401 (for `columns`)
from gputree.kernels.cuda.batch import Batch
from gputree.kernels.cuda.count import stored_of
from gputree.kernels.cuda.launch import Bound, Kernel
from gputree.kernels.cuda.layout import (
    N_LONG,
    N_UNSORTED,
    NEXT_NODE,
    NEXT_PART,
    STORED,
    UNSORTED_ROWS,
    Queue,
    fields_of,
)
from gputree.kernels.cuda.scratch import Memory, sorting_words, start_scratch, work_in
from gputree.kernels.cuda.sorting import CUT_FIELDS
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP, of_lane
from gputree.kernels.finders.candidates import (
    NO_SCORE,
    SPLIT_FIELDS,
    Splits,
    best_of,
    no_split,
    write_split,
)
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import for_cuda, on_cuda
from gputree.kernels.job import Job
from gputree.kernels.node import CLOSED, OPEN, SPLIT, START, STATE, STOP, Totals, totals_of
from gputree.kernels.profiles import GENERAL, assume, profile_of
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

Searched = tuple[Bound, Bound, Bound, Array]  # a job, a queue, its totals, its stored histograms


class Tasks(NamedTuple):
    n_nodes: int
    n_parts: int  # of each node
    searched: int  # slots that the parts cover, if the tasks choose among them; otherwise 0
    long_rows: int
    counters: Array  # see `layout`
    unsorted: Array  # int64 (nodes, 2): a node that needs a sort, and the rows of those before it
    long_nodes: Array  # int64: those that are still to be searched
    chosen: Splits
    parts: Splits
    chooses: bool = True  # whether the tasks are nodes, and not parts
    grab: int = 1  # tasks that a warp takes at a time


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
        first = atomic_add(
            at(tasks.counters, NEXT_NODE if tasks.chooses else NEXT_PART), tasks.grab
        )
    first = min(of_lane(first, 0), n_tasks)
    return np.int32(first), np.int32(min(first + tasks.grab, n_tasks))


@on_cuda
def _list_unfinished(tasks: Tasks, index: int, n: int) -> None:
    if n > tasks.long_rows:
        tasks.long_nodes[atomic_add(at(tasks.counters, N_LONG), 1)] = index
    else:
        listed = at(tasks.unsorted, 2 * atomic_add(at(tasks.counters, N_UNSORTED), 1))
        listed[0], listed[1] = index, atomic_add(at(tasks.counters, UNSORTED_ROWS), n)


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
    if not sorts and fields[STATE] != OPEN:
        return
    n, totals = fields[STOP] - fields[START], totals_of(job, all_totals, index)
    rows_before = tasks.unsorted[2 * place + 1] * tasks.n_parts + part * n if sorts else 0
    is_long = n > tasks.long_rows
    to_sort = at(memory.sorting, CUT_FIELDS * task if is_long else sorting_words(job) * rows_before)
    work = work_in(job, memory, fixed, growing, to_sort)
    stored = stored_of(job, all_stored, fields[STORED])
    n_stored = job.rules.max_features if fields[STORED] >= 0 and (is_long or not sorts) else 0
    opened = node.open_node(job, work, fields, queue.entries, totals, sorts, stored, n_stored)

    split, first = no_split(), tasks.searched
    stop = max(first, job.rules.max_features) if is_long else job.bins.n_features
    groups = at(tasks.chosen.sets, index * set_words)
    if not tasks.chooses:
        groups = at(tasks.parts.sets, task * set_words)
        first, stop = search.part_slots(job, part, tasks.n_parts)
    elif tasks.searched:
        split = best_of(tasks.parts, place * tasks.n_parts, tasks.n_parts, set_words, groups)
    has_later_slots = False
    if split.score == NO_SCORE and (sorts or not node.skips_bins(job, n)):
        split = search.search(job, opened, work, first, stop, groups)
        has_later_slots = split.score == NO_SCORE and stop < job.bins.n_features
    if tasks.chooses:
        node.cut_band(job, opened, work, split, groups)
    team.sync()

    if team.lane() == 0 and not tasks.chooses:
        write_split(tasks.parts, task, split)
    elif team.lane() == 0:
        state = OPEN if has_later_slots else node.judge(job, opened, fields, totals, split)
        fields[STATE] = state
        if state == SPLIT:
            write_split(tasks.chosen, index, split)
        elif state != CLOSED:
            _list_unfinished(tasks, index, n)


@functools.cache
def _kernel_for(profile: int, spills: bool, sorts: bool, registers: int) -> Kernel:
    """Fixed at compile time, `spills` picks the atomics, and the rest save registers."""

    def find_splits(
        given: Job, queue: Queue, totals: Totals, stored: Array, tasks: Tasks, memory: Memory
    ) -> None:
        job = assume(given, profile)
        fixed = pointer_to(cuda.shared.array(0, np.int64), np.int64)
        growing = start_scratch(job, memory, fixed, spills)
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


def empty_splits(job: Job, n: int) -> Splits:
    return Splits(rooms.empty((n, SPLIT_FIELDS)), rooms.empty((n, job.bins.set_words), np.uint32))


def launch(batch: Batch, level: Searched, tasks: Tasks, sorting: Array | None) -> None:
    """With an array for `Memory.sorting`, the search is by sorts."""
    job, memory, profile = batch.job, batch.memory, batch.profile
    if sorting is not None:
        memory, profile = Bound(memory.value._replace(sorting=sorting)), profile_of(job, GENERAL)
    registers = TUNING.general_registers
    if profile < GENERAL:
        lean = job.channels.width == 2 and not job.rules.monotone
        registers = TUNING.pair_registers if lean else TUNING.class_registers
    kernel = _kernel_for(profile, batch.spills, sorting is not None, registers)
    n_tasks = tasks.n_nodes * (1 if tasks.chooses else tasks.n_parts)
    tasks = tasks._replace(grab=1 + min(7, n_tasks // (64 * batch.warps)))
    kernel(min(n_tasks, batch.warps), WARP, *level, tasks, memory, shared=batch.shared_bytes)
