"""Grown nodes, as kernels write and read them."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputree.kernels.jit.portable import portable
from gputree.kernels.job import FEW_CLASSES, Job, Lists
from gputree.kernels.table import Array

LISTED_BYTES = 10  # of one class in a leaf's list


class Nodes(NamedTuple):
    """Laid out as in `Forest`. Of `counts`, `stats` and `lists`, only one has columns."""

    splits: Array
    rows: Array
    counts: Array  # int32 class weights
    stats: Array
    sets: Array
    lists: Array  # int64 (nodes, 2): where a leaf's classes start in `Job.lists`, and how many


class Leaves(NamedTuple):
    """What leaves predict: class weights in `counts`, in lists or in `reals`, or plain values."""

    counts: Array  # int32 (nodes, classes)
    whole: bool  # whether those are in use
    starts: Array  # int64 (nodes + 1): of each node's list in `classes` and `reals`
    classes: Array  # uint16
    listed: bool  # whether those are in use
    reals: Array  # float64. Unless listed, each node has a row that ends in its weights or values.
    stride: int  # of those rows
    n_first: int  # classes of the first output; 0 for plain values


NO_LEAVES = Leaves(
    counts=np.empty((0, 0), np.int32),
    whole=False,
    starts=np.empty(0, np.int64),
    classes=np.empty(0, np.uint16),
    listed=False,
    reals=np.empty((0, 0)),
    stride=0,
    n_first=0,
)


class Trees(NamedTuple):
    """A forest, for prediction."""

    splits: Array
    sets: Array
    leaves: Leaves
    offsets: Array
    set_words: int
    width: int  # of a prediction
    scale: float  # of plain values as they are summed, so that the sum stays finite


@portable
def lists_classes(job: Job) -> bool:
    return job.channels.n_values > FEW_CLASSES and not job.targets.regression


def most_listed(job: Job, entries: int, nodes: int) -> int:
    """The classes that the leaves of a tree of at most this size can list between them."""
    most = min(entries * job.targets.n_outputs, (nodes + 1) // 2 * job.channels.n_values)
    return most if lists_classes(job) else 0


def empty_lists(xp: ModuleType, size: int) -> Lists:
    return Lists(xp.empty(size, np.uint16), xp.empty(size), xp.zeros(min(size, 1), np.int64))


def empty_nodes(xp: ModuleType, job: Job, size: int) -> Nodes:
    whole, listed = not job.channels.long, lists_classes(job)
    width = 0 if listed else job.channels.n_values + 2 * job.targets.regression
    return Nodes(
        splits=xp.empty((size, 2), np.int64),
        rows=xp.empty(size, np.int32),
        counts=xp.empty((size, width if whole else 0), np.int32),
        stats=xp.empty((size, 0 if whole else width), np.float64),
        sets=xp.empty((size, job.bins.set_words), np.uint32),
        lists=xp.empty((size, 2 * listed), np.int64),
    )


def record_bytes(job: Job) -> int:
    """Of one grown node."""
    return sum(array.nbytes for array in empty_nodes(np, job, 1))
