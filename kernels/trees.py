"""Grown nodes, as kernels write and read them."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputree.kernels.job import Job
from gputree.kernels.table import Array


class Nodes(NamedTuple):
    """Laid out as in `Forest`. Of `counts` and `stats`, one has no columns."""

    splits: Array
    rows: Array
    counts: Array  # int32 class weights
    stats: Array
    sets: Array


class Trees(NamedTuple):
    """A forest, for prediction."""

    nodes: Nodes
    offsets: Array
    set_words: int
    whole: bool  # whether the class weights are `nodes.counts`
    n_first: int  # classes of the first output; 0 for regression
    width: int  # of a prediction
    scale: float  # of a regression's values as they are summed, so that the sum stays finite


def empty_nodes(xp: ModuleType, job: Job, size: int) -> Nodes:
    whole, width = not job.channels.long, job.channels.n_values + 2 * job.targets.regression
    return Nodes(
        splits=xp.empty((size, 2), np.int64),
        rows=xp.empty(size, np.int32),
        counts=xp.empty((size, width if whole else 0), np.int32),
        stats=xp.empty((size, 0 if whole else width), np.float64),
        sets=xp.empty((size, job.bins.set_words), np.uint32),
    )


def record_bytes(job: Job) -> int:
    """Of one grown node."""
    return sum(array.nbytes for array in empty_nodes(np, job, 1))
