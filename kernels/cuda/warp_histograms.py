"""How a searching warp fills its own histograms."""

import numpy as np

from gputree.kernels import rng, team
from gputree.kernels.columns import fine, histograms
from gputree.kernels.columns.grid import Grid
from gputree.kernels.columns.values import (
    NO_VALUE,
    code_among,
    code_at,
    codes_at,
    ordinal_at,
    row_start,
)
from gputree.kernels.cuda.warp import ALL, WARP, ballot, count_ones, of_lane
from gputree.kernels.jit.cuda import cuda
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cuda, on_cuda
from gputree.kernels.job import CELLS, COARSE, MISSING, ROW, SMALL, Job
from gputree.kernels.objectives.sums import term
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


@for_cuda(histograms.prepare)
def _prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    if node.small:
        return limit
    own, bins, width = work.own, job.bins, job.channels.width
    count, order = min(limit - slot, own.at_once), rng.order_of(node.key)
    if team.lane() < count:
        feature = rng.drawn_feature(job.rules.shuffles, bins.n_features, order, slot + team.lane())
        own.features[team.lane()] = feature
    team.sync()
    for i in range(team.lane(), node.n, WARP):
        entry = node.entries[i]
        codes = codes_at(bins, row_start(bins, entry & ROW))
        for which in range(job.channels.n_terms):
            channel, amount = term(job, node.weights, node.scaling, entry, which)
            for k in range(count):
                cell = k * CELLS + code_among(bins, codes, entry & ROW, own.features[k])
                team.add(work.histograms, cell * width + channel, amount, job.channels.long)
                work.seen[cell] = 1
    team.sync()
    return slot + count


@on_cuda
def _list_first(seen: Array, size: int, cells: Array) -> int:
    count = 0
    for first in range(0, size, WARP):
        cell = first + team.lane()
        occupied = seen[cell] != 0 and cell != MISSING
        before, found = team.tally(occupied)
        if occupied:
            cells[count + before] = cell
        seen[cell] = 0
        count += found
    team.sync()
    return count


@for_cuda(histograms.list_seen)
def _list_seen(work: Work, index: int) -> int:
    return _list_first(at(work.seen, index * CELLS), CELLS, work.cells)


@for_cuda(histograms.rank)
def _rank(job: Job, node: Node, work: Work, index: int, feature: int) -> int:
    """A lane owns a row. Raw values are read only if rows share a bin that may hold several."""
    bins, live = job.bins, team.lane() < node.n
    entry = node.entries[min(team.lane(), node.n - 1)]
    code = np.int32(code_at(bins, entry & ROW, feature) if live else CELLS)
    equal, rank = np.uint32(cuda.match_any_sync(ALL, code)), 0
    if bins.kinds[feature] == COARSE and ballot(code < MISSING and count_ones(equal) > 1):
        value = ordinal_at(bins, entry & ROW, feature) if live else NO_VALUE
        equal = np.uint32(cuda.match_any_sync(ALL, value))
        for other in range(node.n):
            rank += of_lane(value, other) < value
    else:
        for other in range(node.n):
            rank += of_lane(code, other) < code
    leads = code < MISSING and equal & ((1 << team.lane()) - 1) == 0
    if live:
        cell = MISSING if code == MISSING else rank
        histograms.deposit(job, node, entry, work.histograms, cell)
        histograms.note_rank(job, work, team.lane(), cell)
    if leads:
        work.rows[rank], work.seen[rank] = entry & ROW, 1
    team.sync()
    return _list_first(work.seen, SMALL, work.cells)


@for_cuda(fine.fill)
def _fill_fine(job: Job, node: Node, work: Work, feature: int, grid: Grid, drawn: float) -> None:
    for i in range(team.lane(), node.n, team.lanes()):
        is_kept = node.n <= work.n_values
        value = work.values[i] if is_kept else fine.value_in(job.bins, node, i, feature)
        cell = fine.cell_of(job, grid, drawn, value)
        histograms.deposit(job, node, node.entries[i], work.histograms, cell)
        if not job.rules.random:
            work.seen[cell] = 1
    team.sync()
