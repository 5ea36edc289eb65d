"""A shard's answers to `questions`. A frontier's own kernels count and move; a warp owns a tile."""

from typing import Any

import cupy as cp
import numpy as np

from gputree.kernels import questions
from gputree.kernels.cuda import layout, partition
from gputree.kernels.cuda.describe import THREADS
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import Queue, Sizes
from gputree.kernels.cuda.queued import Queued
from gputree.kernels.cuda.rooms import nothing
from gputree.kernels.cuda.warp import WARP, thread_number
from gputree.kernels.jit.pointers import at
from gputree.kernels.job import Job
from gputree.kernels.node import ABOVE, BELOW, Totals
from gputree.kernels.questions import COUNT, MOVE, Question
from gputree.kernels.table import Array


@Kernel
def take_in(
    job: Job, queue: Queue, sizes: Sizes, question: Question, n_nodes: int, n_tiles: int, out: Array
) -> None:
    if thread_number() // WARP < n_tiles:
        index, entries, n = layout.tile_of(queue, sizes, n_nodes, thread_number() // WARP)
        own = at(out, index * questions.answer_size(job, question.kind))
        questions.take_in(job, question, index, entries, n, own)


def _by_tile(job: Job, queued: Queued) -> tuple[Any, ...]:
    return -(-queued.n_tiles * WARP // THREADS), THREADS, job, queued.queue, queued.sizes


def _take_in(job: Job, queued: Queued, question: Question) -> Array:
    shape = queued.n, questions.answer_size(job, question.kind)
    answers = cp.full(shape, questions.empty_answer(question.kind), np.int64)
    take_in(*_by_tile(job, queued), question, queued.n, queued.n_tiles, answers)
    return answers


def _count(job: Job, queued: Queued, question: Question) -> Array:
    job = job._replace(bins=job.bins._replace(any_coarse=False))  # no fine ones
    totals = Totals(nothing(), question.scalings, nothing(), nothing(np.float64))
    stored = queued.count(job, totals, 1)
    return stored[queued.queue.nodes[:, layout.STORED]]  # -1, the spare row, if it has no rows


def _move(job: Job, queued: Queued, question: Question) -> Array:
    queue, moved = queued.queue, queued.queue.entries.copy()
    partition.move(*_by_tile(job, queued), question.splits, queued.n, queued.n_tiles, moved)
    queue.entries[...] = moved
    return cp.stack([queue.nodes[:, field] for field in (layout.LEFTS, BELOW, ABOVE)], 1)


def answer(job: Job, nodes: np.ndarray, question: Question, entries: Array) -> Array:
    """`nodes` are the question's, on the host."""
    find = {COUNT: _count, MOVE: _move}.get(question.kind, _take_in)
    return find(job, Queued(nodes, entries), question)
