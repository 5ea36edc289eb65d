"""Device memory that a batch takes once, and its levels share.

Taking memory costs the host as much as a small level costs the device. A level that outgrows a
room takes memory of its own, which is then little beside its work.
"""

import functools
import math
from typing import Any

import cupy as cp
import numpy as np

from gputree.kernels.cuda import devices
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, empty_nodes


@functools.cache
def _nothing(device: int, dtype: np.dtype) -> Array:
    return cp.empty(0, dtype)


def nothing(dtype: Any = np.int64) -> Array:
    """For an argument that a kernel will not read."""
    return _nothing(devices.current(), np.dtype(dtype))


def empty(shape: tuple[int, ...], dtype: Any = np.int64) -> Array:
    """`cupy.empty`, or `nothing` if the shape has no items."""
    return cp.empty(shape, dtype) if math.prod(shape) else nothing(dtype)


def node_records(job: Job, n: int) -> Nodes:
    return Nodes(*(empty((n, *like.shape[1:]), like.dtype) for like in empty_nodes(np, job, 0)))


class Room:
    """For one array of each level. With two `turns`, the level above keeps its own meanwhile."""

    def __init__(self, shape: tuple[int, ...], dtype: Any = np.int64, turns: int = 1) -> None:
        self._shape, self._turns = shape, turns
        self._all = empty((turns * shape[0], *shape[1:]), dtype)

    def take(self, n: int, depth: int = 0) -> Array:
        if n > self._shape[0]:
            return empty((n, *self._shape[1:]), self._all.dtype)
        first = depth % self._turns * self._shape[0]
        return self._all[first : first + n]


class Store:
    """For an array of each level that is kept until the trees are grown."""

    def __init__(self, room: Array) -> None:
        self._shape, self._left = room.shape[1:], room
        self._holds_any = room.size > 0

    def take(self, n: int) -> Array:
        if self._holds_any and n > len(self._left):
            return empty((n, *self._shape), self._left.dtype)
        taken, self._left = self._left[:n], self._left[n:]
        return taken
