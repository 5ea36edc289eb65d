"""The finders' scans, under absolute error. Histograms and sorts only say where rows may part.

A boundary's score is the exact fall in loss, from `side_medians`. Many boundaries tie, most often
at 0, and taking the first would peel off a row at a time. So a hair is added for how far the left
side's sum is from its share of the node's.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.bands import HIGH, LOW, middle_of
from gputree.kernels.columns import fine, histograms
from gputree.kernels.columns.values import code_at, raw_value
from gputree.kernels.finders import monotone, scan, sets, side_medians, sorted
from gputree.kernels.finders.candidates import NO_SCORE, REFUSED
from gputree.kernels.finders.side_medians import (
    ABSENT,
    BOUNDARY_FIELDS,
    DESCENT_WORDS,
    MEDIANS,
    SCORE,
    Boundaries,
    field_of,
    set_field,
)
from gputree.kernels.floats import float_of, mul
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_medians, portable, portable_call
from gputree.kernels.job import CELLS, MISSING, ROW, SMALL, Job, has_medians
from gputree.kernels.objectives.medians import (
    AMOUNT,
    ENTRY_BYTES,
    RECORD_FIELDS,
    SOURCE,
    VALUE,
    WEIGHT,
    Series,
    rank_of,
    series_of,
)
from gputree.kernels.objectives.sums import term
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

_HAIR = 2.0**-32
_WALKED_ROWS = 1024  # a walk is faster than a descent, but may be quadratic in a sorted node
_SORTED_WORDS = 6  # of `sort_entries`, for each row
SORTING_WORDS = _SORTED_WORDS + BOUNDARY_FIELDS + DESCENT_WORDS
_PLACES, _RANKED, _TABLE, _BOUNDARIES = 0, CELLS, CELLS + SMALL, 3 * CELLS + SMALL
WORDS = _BOUNDARIES + BOUNDARY_FIELDS * CELLS


class Room(NamedTuple):
    """`Work.medians`."""

    # int64 (WORDS): each cell's place in a scan, each row's cell in a small node, the table of a
    # walk, and its boundaries.
    words: Array
    cells: Array  # uint16 (n_cells): the place of each record's cell
    n_cells: int


def row_bytes_for(job: Job) -> int:
    """What medians add to a tree's memory, for each row."""
    sorting = 8 * SORTING_WORDS * job.rules.sort_always
    return ENTRY_BYTES * job.targets.n_outputs + sorting if has_medians(job) else 0


def rooms_for(xp: ModuleType, job: Job, rows: int, n_teams: int = 1) -> Room | tuple[()]:
    """For nodes of up to so many rows, one team's after another."""
    if not has_medians(job):
        return ()
    n_cells = min(rows, job.ordered.most)
    return Room(
        xp.empty(n_teams * WORDS, np.int64), xp.empty(n_teams * n_cells, np.uint16), n_cells
    )


@for_medians(histograms.note_rank)
def _note_rank(job: Job, work: Work, i: int, cell: int) -> None:
    work.medians.words[_RANKED + i] = cell


@portable
def _cell_of(job: Job, node: Node, work: Work, feature: int, is_fine: bool, record: Array) -> int:
    """In the histogram that was read last."""
    i = record[SOURCE] & ROW
    if is_fine:
        value = raw_value(job.bins.raw, node.entries[i] & ROW, feature)
        return fine.cell_of(job, fine.last_grid(work), fine.last_drawn(work), value)
    if node.small:
        return work.medians.words[_RANKED + i]
    return code_at(job.bins, node.entries[i] & ROW, feature)


@portable
def _open(
    node: Node, work: Work, series: Series, k: int, found: Boundaries, b: int, left: tuple[int, int]
) -> None:
    """Add the k-th present output's cost and hair to a score, given the left's sum and weight."""
    share = np.float64(left[1]) / np.float64(node.weight)
    hair = mul(abs(np.float64(left[0]) - mul(np.float64(node.sums[series.output]), share)), _HAIR)
    so_far = field_of(found, b, SCORE) if k else 0.0
    set_field(found, b, SCORE, so_far + mul(series.cost + hair, work.factors[k]))


@portable
def _obeys(job: Job, node: Node, feature: int, found: Boundaries, b: int) -> bool:
    left, right = field_of(found, b, MEDIANS), field_of(found, b, MEDIANS + 1)
    least, most = (left, right) if job.rules.directions[feature] > 0 else (right, left)
    return float_of(node.band[LOW]) <= least <= most <= float_of(node.band[HIGH])


@portable
def best_among(
    job: Job, node: Node, feature: int, found: Boundaries, start: int, stop: int
) -> tuple[float, int]:
    best, position = REFUSED if found.constrained else NO_SCORE, 0
    for b in range(start + team.lane(), stop, team.lanes()):
        score = field_of(found, b, SCORE)
        if found.constrained and score > best and not _obeys(job, node, feature, found, b):
            continue
        if node.n == 2 and score > NO_SCORE:  # `search` counts on a tie, whichever row is left
            score = node.perfect_gain
        position = choose(score > best, b, position)
        best = score if score > best else best
    team.sync()
    return team.winner(best, position)


@portable_call
def _scan(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    histogram: Histogram,
    cells: Array,
    count: int,
    gap_first: bool,
) -> tuple[float, int]:
    """As `scan.scan`. The missing cell, if it is first, has a boundary too, which is barred."""
    room, width, shift = work.medians, job.channels.width, np.int64(gap_first)
    constrained = monotone.is_constrained(job, feature)
    found = Boundaries(at(room.words, _BOUNDARIES), count + shift, constrained)
    team.sync()
    if team.lane() == 0:
        room.words[_PLACES + (cells[count] & (CELLS - 1))] = found.count
    for k in range(node.n_present):
        series = series_of(job, node.sums, np.int64(work.present[k]))
        total = weight = rows = 0
        for first in range(0, found.count, team.lanes()):
            b = first + team.lane()
            j = min(b, found.count - 1) - shift
            listed = MISSING + scan.BARRED if j < 0 else np.int64(cells[j])
            cell = at(histogram.sums, (listed & (CELLS - 1)) * width)
            on_left, weight = team.running_sum(weight, cell[job.channels.n_values], True)
            left, total = team.running_sum(total, cell[series.output], True)
            n_left = 0
            if job.rules.min_leaf > 1:
                n_left, rows = team.running_sum(rows, cell[width - 1], False)
            if b < found.count:
                room.words[_PLACES + (listed & (CELLS - 1))] = b
                if listed < scan.BARRED and scan.allowed(node, job.rules.min_leaf, on_left, n_left):
                    _open(node, work, series, k, found, b, (left, on_left))
                else:
                    set_field(found, b, SCORE, NO_SCORE)
        team.sync()
        for i in range(team.lane(), series.length, team.lanes()):
            record = at(series.records, i * RECORD_FIELDS)
            place = _PLACES + _cell_of(job, node, work, feature, histogram.is_fine, record)
            room.cells[i] = room.words[place]
        table = at(room.words, _TABLE)
        side_medians.walk(job, node, series, work.factors[k], found, room.cells, table)
    score, position = best_among(job, node, feature, found, np.int64(0), found.count)
    return score, max(position - shift, 0)


@for_medians(scan.scan)
def _call_scan(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    histogram: Histogram,
    cells: Array,
    count: int,
    gap_first: bool,
) -> tuple[float, int]:
    return _scan(job, node, work, feature, histogram, cells, count, gap_first)


@for_medians(sets.value_groups)
def _value_groups(
    job: Job, node: Node, work: Work, sums: Array, count: int, feature: int, leader: int
) -> None:
    """By the mean of targets that are clipped to the node's middle, so that no outlier leads.

    That would be the best order if the clipping were to the children's medians.
    """
    series, table = series_of(job, node.sums, leader), at(work.medians.words, _TABLE)
    tail = series.length // 8
    low = float_of(series.records[tail * RECORD_FIELDS + VALUE])
    high = float_of(series.records[(series.length - 1 - tail) * RECORD_FIELDS + VALUE])
    for j in range(team.lane(), count, team.lanes()):
        table[2 * work.cells[j]] = table[2 * work.cells[j] + 1] = 0
    team.sync()
    for i in range(team.lane(), series.length if low < high else 0, team.lanes()):
        record = at(series.records, i * RECORD_FIELDS)
        cell, value = _cell_of(job, node, work, feature, False, record), float_of(record[VALUE])
        clipped = round(mul(min(max(value, low), high), np.float64(record[WEIGHT])))
        team.add(table, 2 * cell, record[AMOUNT] if low <= value <= high else clipped, True)
        team.add(table, 2 * cell + 1, record[WEIGHT], True)
    team.sync()
    for j in range(team.lane(), count, team.lanes()):
        own, cell = at(table, 2 * work.cells[j]), at(sums, work.cells[j] * job.channels.width)
        work.values[j] = own[0] / own[1] if own[1] else cell[leader] / cell[job.channels.n_values]


@portable
def record_number(job: Job, series: Series, entry: int) -> int:
    rank, place, remaining = rank_of(job, entry, series.output), 0, series.length
    while remaining > 1:
        half = remaining >> 1
        passed = series.records[(place + half) * RECORD_FIELDS + SOURCE] >> 32 <= rank
        place, remaining = choose(passed, place + half, place), remaining - half
    return place if series.records[place * RECORD_FIELDS + SOURCE] >> 32 == rank else ABSENT


@portable
def turned(b: int, n: int, n_gaps: int) -> int:
    """The sorted row that comes b-th, once the last `n_gaps` are brought to the front."""
    return b - n_gaps if b >= n_gaps else b - n_gaps + n


@portable
def open_sorted(
    job: Job,
    node: Node,
    work: Work,
    series: Series,
    k: int,
    found: Boundaries,
    sorted_rows: tuple[Array, Array],
    n_gaps: int,
    opened: tuple[int, int],
    before: tuple[int, int],
) -> None:
    """`_open` a range of boundaries, given the sum and the weight of the rows before them."""
    (ordinals, entries), (start, stop), (total, weight) = sorted_rows, opened, before
    for first in range(start, stop, team.lanes()):
        b = first + team.lane()
        i = turned(min(b, stop - 1), node.n, n_gaps)
        amount = term(job, node.weights, node.scaling, entries[i], series.output)[1]
        own = term(job, node.weights, node.scaling, entries[i], job.targets.n_outputs)[1]
        left, total = team.running_sum(total, amount, True)
        on_left, weight = team.running_sum(weight, own, True)
        if b < stop:
            parts = b >= n_gaps and ordinals[i] != ordinals[i + 1]
            if parts and scan.allowed(node, job.rules.min_leaf, on_left, b + 1):
                _open(node, work, series, k, found, b, (left, on_left))
            else:
                set_field(found, b, SCORE, NO_SCORE)


@for_medians(sorted.scan_sorted)
def _scan_sorted(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    ordinals: Array,
    entries: Array,
    known: int,
    gap_first: bool,
) -> tuple[float, int]:
    n, cells = np.int64(node.n), work.medians.cells
    fields, n_gaps = at(work.own.sorting, _SORTED_WORDS * n), n - known if gap_first else 0
    found = Boundaries(fields, n - 1, monotone.is_constrained(job, feature))
    scratch, zero = at(fields, BOUNDARY_FIELDS * n), np.int64(0)
    rows, opened = (ordinals, entries), (zero, found.count)
    for k in range(node.n_present):
        series, factor = series_of(job, node.sums, np.int64(work.present[k])), work.factors[k]
        open_sorted(job, node, work, series, k, found, rows, n_gaps, opened, (zero, zero))
        for upper in range(1 + (found.constrained and n > _WALKED_ROWS)):
            for b in range(team.lane(), n, team.lanes()):
                scratch[b] = record_number(job, series, entries[turned(b, n, n_gaps)])
                if n <= _WALKED_ROWS and scratch[b] != ABSENT:
                    cells[scratch[b]] = b
            if n <= _WALKED_ROWS:
                side_medians.walk(job, node, series, factor, found, cells, scratch)
            else:
                side_medians.descend(job, node, series, factor, found, upper, scratch)
    score, position = best_among(job, node, feature, found, zero, found.count)
    return score, max(position - n_gaps, 0)


@portable
def middle_of_sides(job: Job, node: Node, work: Work, series: Series) -> float:
    """Midway between the medians of the records whose `Room.cells` are 0, and those with 1."""
    room = work.medians
    found = Boundaries(at(room.words, _BOUNDARIES), 1, np.bool_(True))
    if team.lane() == 0:
        set_field(found, 0, SCORE, 0.0)
    side_medians.walk(job, node, series, 0.0, found, room.cells, at(room.words, _TABLE))
    return middle_of(field_of(found, 0, MEDIANS), field_of(found, 0, MEDIANS + 1))
