"""Fine histograms, a tile of rows at a time. Finding cells is a loop of its own, so in vectors."""

from gputree.kernels.columns import fine
from gputree.kernels.columns.grid import Grid
from gputree.kernels.cpu.staging import add_staged, stage_node
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cpu
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


@for_cpu(fine.fill)
def _fill(job: Job, node: Node, work: Work, feature: int, grid: Grid, drawn: float) -> None:
    own, is_kept = work.own, node.n <= work.n_values
    for first in range(0, node.n, own.tile):
        size, values = stage_node(job, node, own, first), at(work.values, first if is_kept else 0)
        for i in range(0 if is_kept else size):
            values[i] = fine.value_in(job.bins, node, first + i, feature)
        for i in range(size):
            own.sides[i] = fine.cell_of(job, grid, drawn, values[i])
        for i in range(size):
            add_staged(job, work.histograms, own.sides[i], own, i)
            if not job.rules.random:
                work.seen[own.sides[i]] = 1


@for_cpu(fine.stored_fine)
def _stored_fine(job: Job, node: Node, place: int) -> tuple[bool, Array, Array]:
    """One thread counts a fine histogram as it searches, unless the rows are all in shards."""
    sums, extremes = fine.stored_beside(job, node.stored, node.n_stored, place)
    return job.bins.raw.n_rows == 0, sums, extremes
