"""A shard's answers to `questions`. A frontier's own kernels count and move; a warp owns a tile."""

import cupy as cp
import numpy as np

from gputree.kernels import questions
from gputree.kernels.cuda import count, layout, partition, roots
from gputree.kernels.cuda.batch import counting_blocks
from gputree.kernels.cuda.describe import THREADS
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import FIELDS, Queue, Sizes
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP, thread_number
from gputree.kernels.jit.pointers import at
from gputree.kernels.job import Job
from gputree.kernels.node import ABOVE, BELOW, NODE_FIELDS, START, STOP, Totals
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


class _Queued:
    """A question's nodes, cut into tiles and spans. Each that has rows gets stored histograms."""

    def __init__(self, job: Job, nodes: np.ndarray, entries: Array) -> None:
        self.job, self.n = job, len(nodes)
        self.sizes = Sizes(TUNING.tile_rows, TUNING.span_rows, 0, False)
        rows, fields = nodes[:, STOP] - nodes[:, START], np.zeros((self.n, FIELDS), np.int64)
        fields[:, :NODE_FIELDS] = nodes
        n_further = int((np.maximum(rows - 1, 0) // self.sizes.tile).sum())
        self.n_tiles, self.n_spans = self.n + n_further, int((-(-rows // self.sizes.span)).sum())
        self.queue = Queue(
            cp.asarray(fields),
            cp.empty((n_further, 2), np.int32),
            cp.empty((self.n_spans, 2), np.int32),
            cp.zeros(layout.N_COUNTERS, np.int64),
            entries,
        )
        roots.enqueue_roots.each(self.n, self.queue, self.sizes, self.n)
        self.by_tile = -(-self.n_tiles * WARP // THREADS), THREADS, job, self.queue, self.sizes

    def take_in(self, question: Question) -> Array:
        shape = self.n, questions.answer_size(self.job, question.kind)
        answers = cp.full(shape, questions.empty_answer(question.kind), np.int64)
        take_in(*self.by_tile, question, self.n, self.n_tiles, answers)
        return answers

    def count(self, scalings: Array) -> Array:
        job = self.job._replace(bins=self.job.bins._replace(any_coarse=False))  # no fine ones
        blocks, nothing = counting_blocks(job), cp.empty(0, np.int64)
        stored = cp.zeros((self.n + 1, count.stored_size(job)), np.int64)
        totals = Totals(nothing, scalings, nothing, cp.empty(0))
        above = count.Above(nothing, cp.empty(0), nothing)
        known = job, self.queue, self.sizes, totals, above, 0, blocks, stored
        count.count(*blocks.launch(job, self.n_spans), *known, shared=blocks.shared_bytes(job))
        return stored[self.queue.nodes[:, layout.STORED]]  # -1, the spare row, if it has no rows

    def move(self, question: Question) -> Array:
        moved = self.queue.entries.copy()
        partition.move(*self.by_tile, question.splits, self.n, self.n_tiles, moved)
        self.queue.entries[...] = moved
        return cp.stack([self.queue.nodes[:, field] for field in (layout.LEFTS, BELOW, ABOVE)], 1)


def answer(job: Job, nodes: np.ndarray, question: Question, entries: Array) -> Array:
    """`nodes` are the question's, on the host."""
    queued = _Queued(job, nodes, entries)
    if question.kind == COUNT:
        return queued.count(question.scalings)
    return queued.move(question) if question.kind == MOVE else queued.take_in(question)
