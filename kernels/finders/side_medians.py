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


class Descent(NamedTuple):
    """A descent's scratch space. Its steps each take a range of rows, which teams may divide."""

    places: Array  # (n): each row's record number, in the order of the level that is held
    parted: Array  # (n): the same, for the next level
    sides: Array  # (2 n, _SIDE_FIELDS)
    prefixes: Array  # (n + 1, 3); see `sum_lower`


@portable
def descent_in(scratch: Array, n: int, turn: int) -> Descent:
    """After so many levels."""
    places, parted = at(scratch, (turn & 1) * n), at(scratch, (~turn & 1) * n)
    return Descent(places, parted, at(scratch, 2 * n), at(scratch, (2 + 2 * _SIDE_FIELDS) * n))


@portable
def sum_lower(
    series: Series, descent: Descent, start: int, stop: int, bit: int, before: tuple[int, int, int]
) -> tuple[int, int, int]:
    """After each row, and last in all: the number, weight and sum of those that lack a bit."""
    (n_lower, weight, amount), prefixes = before, descent.prefixes
    team.sync()
    if start == 0 and team.lane() == 0:
        prefixes[0] = prefixes[1] = prefixes[2] = 0
    for first in range(start, stop, team.lanes()):
        i = first + team.lane()
        place = descent.places[min(i, stop - 1)]
        lower = i < stop and place & bit == 0
        record = at(series.records, (place & (ABSENT - 1)) * RECORD_FIELDS)
        mask = -np.int64(lower & (place < ABSENT))
        earlier, found = team.tally(lower)
        own_weight, weight = team.running_sum(weight, record[WEIGHT] & mask, True)
        own_amount, amount = team.running_sum(amount, record[AMOUNT] & mask, True)
        if i < stop:
            own = at(prefixes, 3 * (i + 1))
            own[0], own[1], own[2] = n_lower + earlier + lower, own_weight, own_amount
        n_lower += found
    team.sync()
    return n_lower, weight, amount


@portable
def start_sides(descent: Descent, n: int, start: int, stop: int) -> None:
    """Once `sum_lower` has summed every row."""
    for k in range(2 * start + team.lane(), 2 * min(stop, n - 1), team.lanes()):
        side, cut = at(descent.sides, k * _SIDE_FIELDS), (k >> 1) + 1
        low, high = (cut, n) if k & 1 else (0, cut)
        side[_RUN], side[_BEFORE], side[_PLACE] = low + (high << 32), 0, 0
        side[_BALANCE] = descent.prefixes[3 * low + 1] - descent.prefixes[3 * high + 1]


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
def part(
    descent: Descent, boundaries: Boundaries, start: int, stop: int, bit: int, upper: int
) -> None:
    """Go down a level, once `sum_lower` has summed by this bit."""
    places, prefixes = descent.places, descent.prefixes
    n_lower = prefixes[3 * (boundaries.count + 1)]
    for i in range(start + team.lane(), stop, team.lanes()):
        earlier, mask = prefixes[3 * i], -np.int64(places[i] & bit != 0)
        descent.parted[earlier + (mask & (n_lower + i - 2 * earlier))] = places[i]
    for b in range(start + team.lane(), min(stop, boundaries.count), team.lanes()):
        for k in range(2 * b, 2 * b + 2 * (field_of(boundaries, b, SCORE) > NO_SCORE)):
            _follow(at(descent.sides, k * _SIDE_FIELDS), prefixes, n_lower, bit, upper)


@portable
def charge_sides(
    job: Job,
    node: Node,
    series: Series,
    factor: float,
    boundaries: Boundaries,
    upper: int,
    sides: Array,
    rows: tuple[int, int],
) -> None:
    """After the last level."""
    for b in range(rows[0] + team.lane(), min(rows[1], boundaries.count), team.lanes()):
        for k in range(2 * b, 2 * b + 2 * (field_of(boundaries, b, SCORE) > NO_SCORE)):
            side = at(sides, k * _SIDE_FIELDS)
            median = at(series.records, min(side[_PLACE], series.length - 1) * RECORD_FIELDS)
            if not upper:
                _charge(boundaries, b, factor, cost_of(median, side[_BALANCE], side[_BEFORE]))
            if boundaries.constrained:
                value = target_of(job, node.entries, median, series.output)
                _keep_median(boundaries, b, k & 1, upper, value)
    team.sync()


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
    n, zero, turn = np.int64(node.n), np.int64(0), np.int64(0)
    descent = descent_in(scratch, n, turn)
    sum_lower(series, descent, zero, n, zero, (zero, zero, zero))
    start_sides(descent, n, zero, n)
    bit = 1
    while 2 * bit < series.length:
        bit *= 2
    while bit:
        sum_lower(series, descent, zero, n, bit, (zero, zero, zero))
        part(descent, boundaries, zero, n, bit, upper)
        turn, bit = turn + 1, bit >> 1
        descent = descent_in(scratch, n, turn)
    charge_sides(job, node, series, factor, boundaries, upper, descent.sides, (zero, n))
