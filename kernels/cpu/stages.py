"""The CPU's growth kernel. Each thread's call takes one stage's tasks until none is left.

The stages share a kernel so that what they have in common compiles once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from gputree.kernels.cpu.count import count_part
from gputree.kernels.cpu.describe import describe_large, measure_span, sum_span
from gputree.kernels.cpu.finish import finish
from gputree.kernels.cpu.layout import Descent, LargeNodes, Subtrees
from gputree.kernels.cpu.partition import branch, move_span, swap
from gputree.kernels.cpu.search import choose_large, search_part
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import atomic_add, pointers
from gputree.kernels.jit.portable import on_cpu_whole
from gputree.kernels.job import Job
from gputree.kernels.profiles import assume
from gputree.kernels.search import is_cancelled
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes
from gputree.kernels.work import Work

MEASURE, SUM, DESCRIBE, COUNT, SEARCH, CHOOSE, MOVE, SWAP, BRANCH, FINISH = range(10)


class Tasks(NamedTuple):
    stage: int
    count: int
    cursor: Array  # int64 (1): the next task
    entries: Array
    large: LargeNodes  # for every stage but the last
    subtrees: Subtrees  # for the last
    out: Nodes


@on_cpu_whole
def _take_tasks(job: Job, work: Work, descent: Descent, tasks: Tasks) -> int:
    stage, entries, large, out, written = tasks.stage, tasks.entries, tasks.large, tasks.out, 0
    while written <= tasks.subtrees.slack and not is_cancelled(work):
        task = atomic_add(tasks.cursor, 1)
        if task >= tasks.count:
            break
        if stage == MEASURE:
            measure_span(job, entries, large, task)
        elif stage == SUM:
            sum_span(job, entries, large, task)
        elif stage == DESCRIBE:
            describe_large(job, work, entries, large, task, out)
        elif stage == COUNT:
            count_part(job, work, entries, large, task)
        elif stage == SEARCH:
            search_part(job, work, entries, large, task)
        elif stage == CHOOSE:
            choose_large(job, work, entries, large, task)
        elif stage == MOVE:
            move_span(job, work.own, entries, large, task)
        elif stage == SWAP:
            swap(entries, large, task)
        elif stage == BRANCH:
            branch(job, large, task, out)
        else:
            written = finish(job, work, descent, entries, tasks.subtrees, task, out, written)
    return written


@functools.cache
def kernel_for(profile: int) -> Callable[[Job, Work, Descent, Tasks], int]:
    """A call returns how many nodes of subtrees it wrote."""

    def grow(job: Job, work: Work, descent: Descent, tasks: Tasks) -> int:
        known = assume(pointers(job), profile)
        return _take_tasks(known, pointers(work), pointers(descent), pointers(tasks))

    return kernel(variant(grow, profile))
