"""A small node's histogram by rank, from vector comparisons of its staged rows."""

import numpy as np

from gputree.kernels.columns import histograms
from gputree.kernels.columns.fine import is_mixed
from gputree.kernels.columns.values import raw_value
from gputree.kernels.cpu.count import list_cells
from gputree.kernels.cpu.staging import add_staged
from gputree.kernels.jit.instructions import compare, count_ones, lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cpu
from gputree.kernels.job import COARSE, MISSING, ROW, SMALL, Job
from gputree.kernels.work import Node, Work


@for_cpu(histograms.rank)
def _rank(job: Job, node: Node, work: Work, index: int, feature: int) -> int:
    """Rank by bins, and read raw values only where rows share a bin that holds several."""
    own, bins = work.own, job.bins
    codes = at(own.small_codes, index * SMALL)
    live, taken = (1 << node.n) - 1, 0
    coarse = live if bins.kinds[feature] == COARSE else 0
    if compare(codes, codes[0], SMALL)[1] & live == live and not coarse:
        return 0
    for i in range(node.n):
        code = codes[i]
        below, equal = compare(codes, code, SMALL)
        rank, tied = count_ones(below & live), equal & coarse
        if tied & (tied - 1) and is_mixed(bins, feature, np.int64(code)):
            unread = tied if lowest_one(tied) == i else 0
            while unread:
                j = lowest_one(unread)
                own.small_values[j] = raw_value(bins.raw, node.entries[j] & ROW, feature)
                unread &= unread - 1
            rank += count_ones(compare(own.small_values, own.small_values[i], SMALL)[0] & tied)
        taken |= np.int64(code != MISSING) << rank
        cell = MISSING if code == MISSING else rank
        work.rows[cell] = node.entries[i] & ROW
        histograms.note_rank(job, work, i, cell)
        add_staged(job, work.histograms, cell, own, i)
    return list_cells(taken, 0, work.cells, 0)
