"""Absolute error. A node has the first sums of `means`, and its rows in each output's order.

That *series* has a *record* for each entry, which the backend sorts and `stage` writes. A *pointer*
parts its first records from the rest. For any set of rows, the *balance* is their weight before
the pointer less their weight after it. The first pointer whose balance is not negative has just
passed their median, and their sum before it then gives their loss.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.floats import bits_of, float_of, mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_medians, portable
from gputree.kernels.job import ROW, SERIES_FIELDS, Job
from gputree.kernels.objectives import means
from gputree.kernels.objectives import sums as summing
from gputree.kernels.scaling import real_weight, row_weight, scale_of, scaled_target
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes
from gputree.kernels.work import Work

# A record's terms; the bits of its amount for each unit of weight; and its entry's number in the
# node, under its target's rank in the table.
AMOUNT, WEIGHT, VALUE, SOURCE, RECORD_FIELDS = range(5)
# Among a node's sums, for each output: where its records start, how many they are, the pointer
# after their median, and the bits of three floats.
FIRST, LENGTH, MIDDLE, COST, LOSS, MEDIAN = range(SERIES_FIELDS)
SCORED_ROWS = 1 << 16  # a larger node scores its splits on a sample. It shapes trees.
ENTRY_BYTES = 8 * (RECORD_FIELDS + 5)  # of a record, and of what a GPU takes to sort it


class Series(NamedTuple):
    records: Array  # int64 (length, RECORD_FIELDS)
    length: int
    middle: int  # the pointer after the node's own median
    cost: float  # of the node; see `cost_of`
    output: int


def ranks_of(targets: np.ndarray) -> np.ndarray:
    """Equal targets keep their rows' order, so that every backend rounds their sums alike."""
    ranks = np.empty(targets.shape, np.int32)
    for output, column in enumerate(targets.T):
        ranks[np.argsort(column, kind="stable"), output] = np.arange(len(column))
    return ranks


@portable
def rank_of(job: Job, entry: int, output: int) -> int:
    return np.int64(job.ordered.ranks[(entry & ROW) * job.targets.n_outputs + output])


@portable
def _fields(job: Job, sums: Array, output: int) -> Array:
    return at(sums, job.targets.n_outputs + 1 + output * SERIES_FIELDS)


@portable
def series_of(job: Job, sums: Array, output: int) -> Series:
    own = _fields(job, sums, output)
    records = at(job.ordered.records, own[FIRST] * RECORD_FIELDS)
    return Series(records, own[LENGTH], own[MIDDLE], float_of(own[COST]), output)


@portable
def stage(
    job: Job, entries: Array, i: int, weights: Array, scaling: Array, output: int, place: int
) -> None:
    """Write the record of a node's i-th entry."""
    row, count, unit = entries[i] & ROW, entries[i] >> 32, job.targets.unit
    each = row_weight(job.weights, weights, scaling, row)
    scaled = scaled_target(job.targets, scaling, row, output)
    amount = means.amount_of(job.rules.criterion, unit, scaled, each)
    record = at(job.ordered.records, place * RECORD_FIELDS)
    record[AMOUNT], record[WEIGHT] = count * amount, count * each
    record[VALUE] = bits_of(scaled if job.weights.fractional else np.float64(amount))
    record[SOURCE] = (rank_of(job, entries[i], output) << 32) + i


@portable
def target_of(job: Job, entries: Array, record: Array, output: int) -> float:
    row = entries[record[SOURCE] & ROW] & ROW
    return job.targets.values[row * job.targets.n_outputs + output]


@portable
def halfway(lower: float, upper: float) -> float:
    """The median, where exactly half of the weight lies on each side of a gap."""
    return lower if lower == upper else mul(lower, 0.5) + mul(upper, 0.5)


@portable
def cost_of(median: Array, balance: int, before: int) -> float:
    """Some rows' loss, less their whole sum, which no split changes."""
    return mul(float_of(median[VALUE]), np.float64(balance)) - mul(np.float64(before), 2.0)


@portable
def _pass_median(records: Array, length: int, weight: int) -> tuple[int, int, int]:
    """The pointer after the median of records of this weight, its balance, and the sum before."""
    pointer = passed = before = through = 0
    for first in range(0, length, team.lanes()):
        i = first + team.lane()
        own = records[i * RECORD_FIELDS + WEIGHT] if i < length else 0
        reached, through = team.running_sum(through, own, True)
        if i < length and 2 * (reached - own) < weight:
            pointer, passed = pointer + 1, passed + own
            before += records[i * RECORD_FIELDS + AMOUNT]
        if 2 * through >= weight:
            break
    return team.total(pointer), 2 * team.total(passed) - weight, team.total(before)


@portable
def _thin(records: Array, length: int, weight: int, most: int) -> tuple[int, int]:
    """Keep the records at even steps of weight. Returns how many those are, and their weight."""
    step, kept = weight // most + 1, 0
    through = step // 2
    for first in range(0, length, team.lanes()):
        i = first + team.lane()
        record = at(records, min(i, length - 1) * RECORD_FIELDS)
        own, value, source = record[WEIGHT] if i < length else 0, record[VALUE], record[SOURCE]
        reached, through = team.running_sum(through, own, True)
        share = (reached // step - (reached - own) // step) * step
        earlier, found = team.tally(share > 0)
        team.sync()
        if share > 0:
            record = at(records, (kept + earlier) * RECORD_FIELDS)
            record[AMOUNT] = round(mul(float_of(value), np.float64(share)))
            record[WEIGHT], record[VALUE], record[SOURCE] = share, value, source
        kept += found
        team.sync()
    return kept, through // step * step


@portable
def summarize(job: Job, entries: Array, n: int, sums: Array, output: int, first: int) -> None:
    """Find a summed node's median and loss in its records, from `first` on. A team does this."""
    records, weight = at(job.ordered.records, first * RECORD_FIELDS), sums[job.targets.n_outputs]
    middle, balance, before = _pass_median(records, n, weight)
    lower = at(records, (middle - 1) * RECORD_FIELDS)
    upper = at(lower, RECORD_FIELDS if balance == 0 else 0)
    median = halfway(target_of(job, entries, lower, output), target_of(job, entries, upper, output))
    loss = np.float64(sums[output] - before - before) + cost_of(lower, balance, 0)
    if n > job.ordered.most:
        n, weight = _thin(records, n, weight, job.ordered.most)
        middle, balance, before = _pass_median(records, n, weight)
    if team.lane() == 0:
        own = _fields(job, sums, output)
        own[FIRST], own[LENGTH], own[MIDDLE] = first, n, middle
        own[COST] = bits_of(cost_of(at(records, (middle - 1) * RECORD_FIELDS), balance, before))
        own[LOSS], own[MEDIAN] = bits_of(max(loss, 0.0)), bits_of(median)


@portable
def _loss(job: Job, sums: Array, output: int) -> float:
    return float_of(_fields(job, sums, output)[LOSS])


@for_medians(summing.add_up)
def _add_up(job: Job, entries: Array, n: int, weights: Array, scaling: Array, sums: Array) -> None:
    for channel in range(job.targets.n_outputs + 1):
        total = 0
        for i in range(team.lane(), n, team.lanes()):
            total += summing.term(job, weights, scaling, entries[i], channel)[1]
        team.add_total(sums, channel, total, True)


@for_medians(summing.impurity)
def _impurity(job: Job, scaling: Array, sums: Array) -> float:
    n_outputs, total = job.targets.n_outputs, 0.0
    whole = mul(np.float64(sums[n_outputs]), job.targets.unit)
    for output in range(n_outputs):
        total += _loss(job, sums, output) / whole / scale_of(scaling, output) / n_outputs
    return total


@for_medians(summing.record)
def _record(job: Job, scaling: Array, sums: Array, out: Nodes, index: int) -> None:
    """The weight, the impurity, and each output's median."""
    n_outputs = job.targets.n_outputs
    stats = at(out.stats, index * (n_outputs + 2))
    stats[0] = real_weight(job.weights, scaling, sums[n_outputs])
    stats[1] = summing.impurity(job, scaling, sums)
    for output in range(n_outputs):
        stats[2 + output] = float_of(_fields(job, sums, output)[MEDIAN])


@for_medians(summing.perfect_gain)
def _perfect_gain(
    job: Job, work: Work, scaling: Array, sums: Array, n_present: int, paired: bool
) -> float:
    total = 0.0
    for k in range(n_present):
        total += mul(_loss(job, sums, np.int64(work.present[k])), work.factors[k])
    return total


@for_medians(summing.is_sampled)
def _is_sampled(job: Job, n: int) -> bool:
    return n > job.ordered.most
