"""Bars the boundaries of a constrained feature whose sides run against it, or leave the band.

This is a pass of its own before a scan, so that the scans hold nothing more in registers.
"""

import numpy as np

from gputree.kernels import team
from gputree.kernels.bands import HIGH, LOW
from gputree.kernels.columns.values import code_at
from gputree.kernels.floats import float_of, mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import CELLS, MISSING, ROW, Job
from gputree.kernels.scaling import centre_of, scale_of
from gputree.kernels.table import Array
from gputree.kernels.work import Node

_AGAINST = 2 * CELLS  # bars a listed cell, whether or not its finder has


@portable
def is_constrained(job: Job, feature: int) -> bool:
    return job.rules.monotone and job.rules.directions[feature] != 0


@portable
def bins_have_judged(job: Job, node: Node, feature: int) -> bool:
    """Whether a node that found no split between bins had a boundary here for a constraint to bar.

    A sort would then find little but slivers, and cost more than all the rest of the tree.
    """
    if job.rules.sort_always or not is_constrained(job, feature):
        return False
    least, greatest = MISSING, 0
    for i in range(team.lane(), node.n, team.lanes()):
        code = code_at(job.bins, node.entries[i] & ROW, feature)
        least, greatest = min(least, code), max(greatest, 0 if code == MISSING else code)
    return team.greatest(greatest) + team.greatest(-least) > 0


@portable
def _end(job: Job, node: Node, which: int) -> float:
    """An end of the band, in the units of the node's sums."""
    end = float_of(node.band[which])
    if not job.targets.regression:
        return end
    return mul(mul(end - centre_of(node.scaling, 0), scale_of(node.scaling, 0)), job.targets.unit)


@portable
def _terms(job: Job, sums: Array) -> tuple[int, int]:
    """The sum that a value is the mean of, and the weight."""
    return (sums[0], sums[1]) if job.targets.regression else (sums[1], sums[0] + sums[1])


@portable
def _within(total: float, weight: float, low: float, high: float) -> bool:
    return (mul(low, weight) <= total) & (total <= mul(high, weight))


@portable
def bar(
    job: Job, node: Node, feature: int, sums: Array, cells: Array, count: int, gap_first: bool
) -> None:
    low, high, width = _end(job, node, LOW), _end(job, node, HIGH), job.channels.width
    whole, rises = _terms(job, node.sums)[0], job.rules.directions[feature] > 0
    total_before = weight_before = 0
    if gap_first:
        total_before, weight_before = _terms(job, at(sums, MISSING * width))
    team.sync()
    for first in range(0, count, team.lanes()):
        j = first + team.lane()
        listed = cells[j] if j < count else 0
        total, weight = _terms(job, at(sums, (listed & (CELLS - 1)) * width))
        total, total_before = team.running_sum(total_before, total, job.channels.long)
        weight, weight_before = team.running_sum(weight_before, weight, job.weights.fractional)
        left, on_left = np.float64(total), np.float64(weight)
        right, on_right = np.float64(whole - total), np.float64(node.weight - weight)
        rise = mul(right, on_left) - mul(left, on_right)
        fits = (rise >= 0 if rises else rise <= 0) & _within(left, on_left, low, high)
        if j < count:
            cells[j] = listed + (0 if fits & _within(right, on_right, low, high) else _AGAINST)
    team.sync()


@portable
def unbar(cells: Array, count: int) -> None:
    team.sync()
    for j in range(team.lane(), count, team.lanes()):
        cells[j] &= _AGAINST - 1
    team.sync()
