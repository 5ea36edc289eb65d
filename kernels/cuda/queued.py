"""A queue of some nodes that the host knows, apart from any frontier."""

import cupy as cp
import numpy as np

from gputree.kernels.cuda import count, layout, roots
from gputree.kernels.cuda.batch import counting_blocks
from gputree.kernels.cuda.layout import FIELDS, Queue, Sizes
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.job import Job
from gputree.kernels.node import NODE_FIELDS, START, STOP, Totals
from gputree.kernels.table import Array


class Queued:
    """Cut into tiles and spans. Each node that has rows gets a place for stored histograms."""

    def __init__(self, nodes: np.ndarray, entries: Array) -> None:
        self.n, self.sizes = len(nodes), Sizes(TUNING.tile_rows, TUNING.span_rows, 0, False)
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

    def count(self, job: Job, totals: Totals, n_spare: int = 0) -> Array:
        """The stored histograms, by place, and then some that stay empty."""
        blocks = counting_blocks(job)
        stored = cp.zeros((self.n + n_spare, count.stored_size(job)), np.int64)
        known = job, self.queue, self.sizes, totals, count.nothing_above(), 0, blocks, stored
        count.count(*blocks.launch(job, self.n_spans), *known, shared=blocks.shared_bytes(job))
        return stored
