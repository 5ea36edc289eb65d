"""The median of each side of many boundaries, from a node's `Series`, in two ways that agree.

Either gives each boundary's score the *cost* of its sides to bear. A side's lower median has a
balance of at least 0 after it, and its upper median of at least 1.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.finders.candidates import NO_SCORE
from gputree.kernels.floats import bits_of, float_of, mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable, portable_call
from gputree.kernels.job import ROW, Job
from gputree.kernels.objectives.medians import (
    AMOUNT,
    RECORD_FIELDS,
    WEIGHT,
    Series,
    cost_of,
    halfway,
    target_of,
)
from gputree.kernels.table import Array
from gputree.kernels.work import Node

BOUNDARY_FIELDS = 3
SCORE, MEDIANS = 0, 1
ABSENT = 1 << 31  # stands for the record of a row that the series' sample left out
DESCENT_WORDS = 14  # of scratch for each row


class Boundaries(NamedTuple):
    """The b-th has the cells, or the rows, up to the b-th on its left."""

    # int64 (count, BOUNDARY_FIELDS): the bits of its score, which is `NO_SCORE` if it is barred,
    # and of its left and right medians if it is constrained.
    fields: Array
    count: int
    constrained: bool


@portable
def field_of(boundaries: Boundaries, b: int, field: int) -> float:
    return float_of(boundaries.fields[b * BOUNDARY_FIELDS + field])


@portable
def set_field(boundaries: Boundaries, b: int, field: int, value: float) -> None:
    boundaries.fields[b * BOUNDARY_FIELDS + field] = bits_of(value)


@portable
def _charge(boundaries: Boundaries, b: int, factor: float, cost: float) -> None:
    set_field(boundaries, b, SCORE, field_of(boundaries, b, SCORE) - mul(cost, factor))


@portable
def _keep_median(boundaries: Boundaries, b: int, side: int, upper: int, value: float) -> None:
    lower = field_of(boundaries, b, MEDIANS + side) if upper else value
    set_field(boundaries, b, MEDIANS + side, halfway(lower, value))


@portable
def _move(
    series: Series,
    cells: Array,
    table: Array,
    b: int,
    side: int,
    upper: int,
    state: tuple[int, int, int],
) -> tuple[int, int, int]:
    """Bring a pointer, with one side's balance and sum, to just after that side's median."""
    pointer, balance, before = state
    while pointer > 0:
        record, cell = at(series.records, (pointer - 1) * RECORD_FIELDS), cells[pointer - 1]
        twice, amount, mask = 2 * record[WEIGHT], record[AMOUNT], np.int64((cell <= b) == side) - 1
        if balance - (twice & mask) < upper:
            break
        pointer, balance, before = pointer - 1, balance - (twice & mask), before - (amount & mask)
        if team.lanes() == 1:
            table[2 * cell] -= amount
            table[2 * cell + 1] -= twice
    while balance < upper and pointer < series.length:
        record, cell = at(series.records, pointer * RECORD_FIELDS), cells[pointer]
        twice, amount, mask = 2 * record[WEIGHT], record[AMOUNT], np.int64((cell <= b) == side) - 1
        pointer, balance, before = pointer + 1, balance + (twice & mask), before + (amount & mask)
        if team.lanes() == 1:
            table[2 * cell] += amount
            table[2 * cell + 1] += twice
    return pointer, balance, before


@portable
def _tabulate(series: Series, cells: Array, table: Array, n_cells: int) -> None:
    """Each cell's sum before the node's median, and its balance there."""
    team.sync()
    for i in range(team.lane(), 2 * n_cells, team.lanes()):
        table[i] = 0
    team.sync()
    for i in range(team.lane(), series.middle, team.lanes()):
        record, cell = at(series.records, i * RECORD_FIELDS), np.int64(cells[i])
        team.add(table, 2 * cell, record[AMOUNT], True)
        team.add(table, 2 * cell + 1, record[WEIGHT], True)
    for i in range(series.middle + team.lane(), series.length, team.lanes()):
        weight = series.records[i * RECORD_FIELDS + WEIGHT]
        team.add(table, 2 * np.int64(cells[i]) + 1, -weight, True)


@portable_call
def walk(
    job: Job,
    node: Node,
    series: Series,
    factor: float,
    boundaries: Boundaries,
    cells: Array,
    table: Array,
) -> None:
    """For few boundaries. `cells` has each record's, and `table` room for two numbers a cell.

    Each lane of a team walks from the node's median to its own boundary's. A lone lane goes on
    from one median to the next, and keeps the table in step.
    """
    count, pointer = boundaries.count, series.middle
    _tabulate(series, cells, table, count + 1)
    for turn in range(4 if boundaries.constrained else 2):
        side, upper, balance, before = turn & 1, turn >> 1, 0, 0
        team.sync()
        for first in range(0, count, team.lanes()):
            j = min(first + team.lane(), count - 1)
            b = count - 1 - j if side else j
            own_sum, before = team.running_sum(before, table[2 * (b + side)], True)
            own, balance = team.running_sum(balance, table[2 * (b + side) + 1], True)
            if first + team.lane() < count and field_of(boundaries, b, SCORE) > NO_SCORE:
                state = _move(series, cells, table, b, side, upper, (pointer, own, own_sum))
                median = at(series.records, max(state[0] - 1, 0) * RECORD_FIELDS)
                if not upper:
                    _charge(boundaries, b, factor, cost_of(median, state[1], state[2]))
                if boundaries.constrained:
                    value = target_of(job, node.entries, median, series.output)
                    _keep_median(boundaries, b, side, upper, value)
                if team.lanes() == 1:
                    pointer, balance, before = state
    team.sync()


# A side's fields while it descends: the run of rows that still holds its median, as two halves;
# its balance and its sum before them; and the bits of its median's place that are known.
_RUN, _BALANCE, _BEFORE, _PLACE, _SIDE_FIELDS = range(5)


@portable
def _sum_lower(series: Series, places: Array, n: int, bit: int, prefixes: Array) -> int:
    """Before each row: the number, weight and sum of those whose place lacks a bit."""
    n_lower = weight = amount = 0
    team.sync()
    for first in range(0, n, team.lanes()):
        i = first + team.lane()
        place = places[min(i, n - 1)]
        lower = i < n and place & bit == 0
        record = at(series.records, (place & (ABSENT - 1)) * RECORD_FIELDS)
        mask = -np.int64(lower & (place < ABSENT))
        earlier, found = team.tally(lower)
        own_weight, weight = team.running_sum(weight, record[WEIGHT] & mask, True)
        own_amount, amount = team.running_sum(amount, record[AMOUNT] & mask, True)
        if i < n:
            own = at(prefixes, 3 * (i + 1))
            own[0], own[1], own[2] = n_lower + earlier + lower, own_weight, own_amount
        n_lower += found
    team.sync()
    return n_lower


@portable
def _follow(side: Array, prefixes: Array, n_lower: int, bit: int, upper: int) -> None:
    """Go to the half of its run that holds its median."""
    start, stop = side[_RUN] & ROW, side[_RUN] >> 32
    low, high = at(prefixes, 3 * start), at(prefixes, 3 * stop)
    twice = 2 * (high[1] - low[1])
    mask = -np.int64(side[_BALANCE] + twice < upper)
    start = low[0] + (mask & (n_lower + start - 2 * low[0]))
    stop = high[0] + (mask & (n_lower + stop - 2 * high[0]))
    side[_RUN], side[_PLACE] = start + (stop << 32), side[_PLACE] + (mask & bit)
    side[_BALANCE] += mask & twice
    side[_BEFORE] += mask & (high[2] - low[2])


@portable
def descend(
    job: Job,
    node: Node,
    series: Series,
    factor: float,
    boundaries: Boundaries,
    upper: int,
    scratch: Array,
) -> None:
    """For a boundary after each row, in O(n log n). `scratch` starts with each row's record number.

    This is a wavelet matrix, of which one level is held at a time. The rows are parted by each bit
    of those numbers, the highest first, and a side's rows stay one run.
    """
    n, count = np.int64(node.n), boundaries.count
    places, parted, sides = scratch, at(scratch, n), at(scratch, 2 * n)
    prefixes = at(sides, 2 * _SIDE_FIELDS * n)
    if team.lane() == 0:
        prefixes[0] = prefixes[1] = prefixes[2] = 0
    _sum_lower(series, places, n, 0, prefixes)
    for k in range(team.lane(), 2 * count, team.lanes()):
        side, cut = at(sides, k * _SIDE_FIELDS), (k >> 1) + 1
        start, stop = (cut, n) if k & 1 else (0, cut)
        side[_RUN], side[_BEFORE], side[_PLACE] = start + (stop << 32), 0, 0
        side[_BALANCE] = prefixes[3 * start + 1] - prefixes[3 * stop + 1]
    bit = 1
    while 2 * bit < series.length:
        bit *= 2
    while bit:
        n_lower = _sum_lower(series, places, n, bit, prefixes)
        for i in range(team.lane(), n, team.lanes()):
            earlier, mask = prefixes[3 * i], -np.int64(places[i] & bit != 0)
            parted[earlier + (mask & (n_lower + i - 2 * earlier))] = places[i]
        for b in range(team.lane(), count, team.lanes()):
            for k in range(2 * b, 2 * b + 2 * (field_of(boundaries, b, SCORE) > NO_SCORE)):
                _follow(at(sides, k * _SIDE_FIELDS), prefixes, n_lower, bit, upper)
        places, parted, bit = parted, places, bit >> 1
    for b in range(team.lane(), count, team.lanes()):
        for k in range(2 * b, 2 * b + 2 * (field_of(boundaries, b, SCORE) > NO_SCORE)):
            side = at(sides, k * _SIDE_FIELDS)
            median = at(series.records, min(side[_PLACE], series.length - 1) * RECORD_FIELDS)
            if not upper:
                _charge(boundaries, b, factor, cost_of(median, side[_BALANCE], side[_BEFORE]))
            if boundaries.constrained:
                value = target_of(job, node.entries, median, series.output)
                _keep_median(boundaries, b, k & 1, upper, value)
    team.sync()
