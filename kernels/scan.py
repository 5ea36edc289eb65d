"""Prefix sums over a table's cells, and the score of a split after each one.

A team takes as many cells at a time as it has lanes. `cells` lists them in order; one marked
`BARRED` is summed but is no candidate. The sums start from the missing cell if `gap_first`.
"""

import numpy as np

from gputree.kernels import summary, team
from gputree.kernels.criteria import (
    CHI_SQUARE,
    ENTROPY,
    GINI,
    LN2,
    MISCLASSIFICATION,
    POISSON,
    SQUARED_ERROR,
    contrast,
    deviance,
    gini_score,
    is_quadratic,
    x_log_x,
)
from gputree.kernels.fixed_point import CONSTANT
from gputree.kernels.job import CELLS, MISSING, Job, Node, Work
from gputree.kernels.portable import at, choose, mul, portable, portable_call
from gputree.kernels.table import Array

BARRED = CELLS
NO_SCORE = -np.inf


@portable
def _coarsest_scale(job: Job, frame: Array) -> float:
    scale = CONSTANT
    for output in range(job.n_outputs):
        scale = min(scale, frame[2 + 2 * output])
    return scale


@portable
def list_channels(job: Job, work: Work, frame: Array, sums: Array) -> int:
    """Fill `work.present` and `work.factors`. Channels that do not vary add nothing to a score."""
    count = 0
    scale = _coarsest_scale(job, frame) if job.regression else 1.0
    team.sync()
    for first in range(0, job.n_values, team.lanes()):
        channel = first + team.lane()
        listed = channel < job.n_values and summary.varies(job, frame, sums, channel)
        before, found = team.tally(listed)
        if listed:
            factor = 1.0
            if job.regression:
                factor = scale / frame[2 + 2 * channel]
                factor = mul(factor, factor) if job.criterion == SQUARED_ERROR else factor
            elif job.criterion == CHI_SQUARE:
                factor = 1.0 / sums[channel]
            work.present[count + before], work.factors[count + before] = channel, factor
        count += found
    for extra in range(team.lane(), job.n_channels - job.n_values, team.lanes()):
        work.present[count + extra] = job.n_values + extra
    team.sync()
    return count


@portable
def perfect_gain(
    job: Job, work: Work, frame: Array, sums: Array, count: int, paired: bool
) -> float:
    """By how much the score of a split into pure children exceeds that of no split."""
    weight = np.float64(summary.total_weight(job, sums))
    if paired and not job.regression:
        return mul(np.float64(sums[work.present[0]]), np.float64(sums[work.present[1]]))
    if job.criterion == CHI_SQUARE:
        return mul(weight, np.float64(job.n_outputs))
    spread = 0.0
    for k in range(count if job.regression else job.n_outputs):
        part = summary.framed_impurity(job, frame, sums, work.present[k] if job.regression else k)
        spread += mul(part, work.factors[k]) if job.regression else part
    weight = mul(weight, job.target_unit)
    if is_quadratic(job.criterion):
        return mul(mul(weight, weight), spread)
    return mul(weight, mul(spread, LN2) if job.criterion == ENTROPY else spread)


@portable
def gain_of(job: Job, node: Node, score: float) -> float:
    """Entropy and misclassification score a perfect split 0; the others score no split 0."""
    from_the_top = job.criterion == ENTROPY or job.criterion == MISCLASSIFICATION
    return score + node.ceiling if from_the_top else score


@portable
def is_dense(job: Job, node: Node) -> bool:
    """Whether a lone lane sweeps every class, in vectors, faster than it picks the present."""
    many = job.n_values >= 16 and 6 * node.n_present > job.n_values
    return team.lanes() == 1 and many and job.n_outputs == 1


@portable
def cell_weight(job: Job, node: Node, work: Work, cell: Array) -> int:
    if job.regression:
        return cell[job.n_values]
    weight = 0
    if is_dense(job, node):
        for k in range(job.n_values):
            weight += cell[k]
        return weight
    for k in range(node.n_present):
        if job.n_outputs > 1 and work.present[k] >= job.edges[1]:
            break
        weight += cell[work.present[k]]
    return weight


@portable
def _allowed(job: Job, node: Node, left_weight: int, left_rows: int) -> bool:
    if min(left_weight, node.weight - left_weight) < node.min_weight:
        return False
    return job.min_leaf == 1 or min(left_rows, node.n - left_rows) >= job.min_leaf


@portable
def _scan_pairs(
    job: Job, node: Node, work: Work, table: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    """A quadratic score of two classes or one output, with the sums kept in registers."""
    value, other, width = work.present[0], work.present[1], job.n_channels
    overlap = 0 if job.regression else -1  # of two classes, the weight is their sum
    whole = node.sums[value]
    value_before = weight_before = rows_before = 0
    if gap_first:
        gap = at(table, MISSING * width)
        value_before, rows_before = gap[value], gap[width - 1]
        weight_before = gap[other] + (value_before & overlap)
    best, position = NO_SCORE, 0
    for first in range(0, count, team.lanes()):
        j = first + team.lane()
        listed = cells[min(j, count - 1)]
        cell = at(table, (listed & (CELLS - 1)) * width)
        own = cell[other] + (cell[value] & overlap)
        left, value_before = team.running_sum(value_before, cell[value], job.wide)
        weight, weight_before = team.running_sum(weight_before, own, job.fractional)
        rows = 0
        if job.min_leaf > 1:
            rows, rows_before = team.running_sum(rows_before, cell[width - 1], False)
        if j < count and listed < BARRED and _allowed(job, node, weight, rows):
            on_left, on_right = np.float64(weight), np.float64(node.weight - weight)
            score = contrast(left, whole - left, on_left, on_right) / mul(on_left, on_right)
            position = choose(score > best, j, position)
            best = score if score > best else best
    return best, position


@portable
def _poisson_term(job: Job, node: Node, channel: int, left: int, weight: int) -> float:
    """A framed sum is of targets less their centre, which goes back in here."""
    centre = mul(mul(node.frame[1 + 2 * channel], node.frame[2 + 2 * channel]), job.target_unit)
    on_left, on_right = np.float64(weight), np.float64(node.weight - weight)
    right = node.sums[channel] - left
    if left + mul(centre, on_left) <= 0 or right + mul(centre, on_right) <= 0:
        return np.nan  # a child that sums to zero; such a score is never the best
    mean = node.sums[channel] / node.weight + centre
    excess = (mul(np.float64(left), on_right) - mul(np.float64(right), on_left)) / node.weight
    return deviance(excess, mul(mean, on_left)) + deviance(-excess, mul(mean, on_right))


@portable_call
def _scan_channels(
    job: Job, node: Node, work: Work, table: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    width, criterion = job.n_channels, job.criterion
    gap = at(table, MISSING * width)
    weight_before = cell_weight(job, node, work, gap) if gap_first else 0
    rows_before = gap[width - 1] if gap_first else 0
    team.sync()
    for k in range(team.lane(), node.n_present, team.lanes()):
        work.carry[k] = gap[work.present[k]] if gap_first else 0
    counted = criterion == GINI and not job.fractional and job.n_outputs == 1
    dense, squares = counted and is_dense(job, node), 0
    for k in range(node.n_present if counted else 0):
        squares += node.sums[work.present[k]] * node.sums[work.present[k]]
    for k in range(job.n_values if dense else 0):
        work.carry[k] = gap[k] if gap_first else 0
    best, position = NO_SCORE, 0
    for first in range(0, count, team.lanes()):
        team.sync()
        j = first + team.lane()
        listed = cells[min(j, count - 1)]
        cell = at(table, (listed & (CELLS - 1)) * width)
        own = cell_weight(job, node, work, cell)
        weight, weight_before = team.running_sum(weight_before, own, job.fractional)
        rows = 0
        if job.min_leaf > 1:
            rows, rows_before = team.running_sum(rows_before, cell[width - 1], False)
        valid = j < count and listed < BARRED and _allowed(job, node, weight, rows)
        on_left, on_right = np.float64(weight), np.float64(node.weight - weight)
        score = 0.0
        if counted:
            on_lefts = on_rights = 0
            for k in range(job.n_values if dense else 0):
                left = work.carry[k] = work.carry[k] + cell[k]
                on_lefts, on_rights = _add_squares(on_lefts, on_rights, left, node.sums[k])
            for k in range(0 if dense else node.n_present):
                left, whole = _advance(job, work, cell, k), node.sums[work.present[k]]
                on_lefts, on_rights = _add_squares(on_lefts, on_rights, left, whole)
            score = gini_score((on_lefts, on_rights, squares), on_left, on_right)
        elif is_quadratic(criterion):
            for k in range(node.n_present):
                left = _advance(job, work, cell, k)
                right = node.sums[work.present[k]] - left
                score += mul(contrast(left, right, on_left, on_right), work.factors[k])
            score /= mul(on_left, on_right)
        elif criterion == POISSON:
            for k in range(node.n_present):
                left = _advance(job, work, cell, k)
                score += mul(
                    _poisson_term(job, node, work.present[k], left, weight), work.factors[k]
                )
        elif criterion == ENTROPY:
            for k in range(node.n_present):
                left = _advance(job, work, cell, k)
                if valid:
                    right = node.sums[work.present[k]] - left
                    score += x_log_x(left, job.x_log_x) + x_log_x(right, job.x_log_x)
            if valid:
                sides = x_log_x(weight, job.x_log_x) + x_log_x(node.weight - weight, job.x_log_x)
                score -= mul(sides, np.float64(job.n_outputs))
        else:
            most_left = most_right = output = 0
            for k in range(node.n_present):
                if work.present[k] >= job.edges[output + 1]:
                    score += most_left + most_right - node.weight
                    most_left, most_right, output = 0, 0, output + 1
                left = _advance(job, work, cell, k)
                most_left = max(most_left, left)
                most_right = max(most_right, node.sums[work.present[k]] - left)
            score += most_left + most_right - node.weight
        better = valid & (score > best)
        best, position = choose(better, score, best), choose(better, j, position)
    return best, position


@portable
def _add_squares(on_lefts: int, on_rights: int, left: int, whole: int) -> tuple[int, int]:
    """Counts fit 32 bits, and saying so makes the products cheap."""
    on_left, on_right = np.int64(np.int32(left)), np.int64(np.int32(whole - left))
    return on_lefts + on_left * on_left, on_rights + on_right * on_right


@portable
def _advance(job: Job, work: Work, cell: Array, k: int) -> int:
    """The prefix sum of the k-th present channel, up to this lane's cell."""
    left = team.running_sum(work.carry[k], cell[work.present[k]], job.wide)[0]
    team.sync()
    if team.lane() == team.lanes() - 1:
        work.carry[k] = left
    return left


@portable
def scan(
    job: Job, node: Node, work: Work, table: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    """The best score and its position in `cells`; the first, where scores tie."""
    if node.paired:
        best, position = _scan_pairs(job, node, work, table, cells, count, gap_first)
    else:
        best, position = _scan_channels(job, node, work, table, cells, count, gap_first)
    return team.winner(best, position)
