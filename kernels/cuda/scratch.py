"""Lays a searching warp's `Work` out in memory.

The part that grows with the channels is in shared memory too, or else *spills* to global memory.
"""

from typing import Any, NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.finders.medians import SORTING_WORDS, WORDS, Room
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_objective, for_medians, on_cuda
from gputree.kernels.job import CELLS, SMALL, Job, has_medians
from gputree.kernels.table import Array
from gputree.kernels.work import GRID_FIELDS, Work

MOST_AT_ONCE = 32


class Scratch(NamedTuple):
    """`Work.own` on the GPU."""

    at_once: int  # histograms in `Work.histograms`
    features: Array  # int32 (MOST_AT_ONCE)
    sorting: Array  # int64 (`sorting_words`, the node's rows); of a long node, its `Cut`


class Memory(NamedTuple):
    """What the warps share out among themselves."""

    at_once: int  # see `Scratch`
    sorting: Array  # int64 (parts, `sorting_words`, their rows), or a `Cut` for each part
    spill: Array  # int64 (warps, `growing_part`), where that outgrows shared memory
    rooms: Any  # each warp's `Work.medians`


class Fixed(NamedTuple):
    """Where each array of the part that is always shared starts, and where it ends, in int64s."""

    cells: int
    rows: int
    features: int
    grid: int
    seen: int
    values: int
    arranged: int
    end: int


class Growing(NamedTuple):
    """Likewise for the part that grows with the channels."""

    histograms: int
    carry: int
    factors: int
    present: int
    end: int


@on_cuda
def _has_values(job: Job) -> bool:
    """Only sets need `values` and `arranged`, and only extra trees read raw values often."""
    return job.bins.set_words > 0 or job.rules.random


@on_cuda
def fixed_part(job: Job, at_once: int) -> Fixed:
    rows = CELLS // 2
    features = rows + SMALL // 2
    grid = features + MOST_AT_ONCE // 2
    seen = grid + GRID_FIELDS
    values = seen + at_once * CELLS // 8
    arranged = values + CELLS
    end = arranged + CELLS // 2 if _has_values(job) else values
    return Fixed(0, rows, features, grid, seen, values, arranged, end)


@on_cuda
def growing_part(job: Job, at_once: int) -> Growing:
    carry, width = at_once * histogram_size(job), job.channels.width
    return Growing(0, carry, carry + width, carry + 2 * width, carry + 3 * width)


@on_cuda
def sorting_words(job: Job) -> int:
    """For each row that is sorted."""
    return SORTING_WORDS if has_medians(job) else 4


@on_cuda
@by_objective
def _own_room(job: Job, rooms: Any) -> Any:
    return rooms


@for_medians(_own_room)
def _own_room_for_medians(job: Job, rooms: Room) -> Room:
    warp = np.int64(cuda.blockIdx.x)
    return Room(at(rooms.words, warp * WORDS), at(rooms.cells, warp * rooms.n_cells), rooms.n_cells)


@on_cuda
def start_scratch(job: Job, memory: Memory, fixed: Array, spills: bool) -> Array:
    """Zero a warp's shared memory, which starts at `fixed`, and return its growing part."""
    n_fixed, n_growing = fixed_part(job, memory.at_once).end, growing_part(job, memory.at_once).end
    for i in range(team.lane(), n_fixed + (0 if spills else n_growing), WARP):
        fixed[i] = 0
    return at(memory.spill, cuda.blockIdx.x * n_growing) if spills else at(fixed, n_fixed)


@on_cuda
def work_in(job: Job, memory: Memory, fixed: Array, growing: Array, sorting: Array) -> Work:
    at_once = memory.at_once
    first, second = fixed_part(job, at_once), growing_part(job, at_once)
    n_values = CELLS if _has_values(job) else 0
    return Work(
        histograms=at(growing, second.histograms),
        seen=pointer_to(at(fixed, first.seen), np.uint8),
        cells=pointer_to(at(fixed, first.cells), np.int32),
        values=pointer_to(at(fixed, first.values), np.float64),
        n_values=n_values,
        grid=pointer_to(at(fixed, first.grid), np.float64),
        arranged=pointer_to(at(fixed, first.arranged), np.int32),
        rows=pointer_to(at(fixed, first.rows), np.int32),
        present=pointer_to(at(growing, second.present), np.int32),
        factors=pointer_to(at(growing, second.factors), np.float64),
        carry=at(growing, second.carry),
        medians=_own_room(job, memory.rooms),
        own=Scratch(at_once, pointer_to(at(fixed, first.features), np.int32), sorting),
    )
