"""A closer look at a feature whose bins say too little about a node.

The node's own range of raw values is spread over the cells of a *fine* histogram. That takes two
passes over its rows: one for the range, which is a maximum, and one for integer sums. Neither
depends on the order of the rows, so any number of teams can share each.
"""

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns import histograms
from gputree.kernels.columns.grid import Grid, grid_over
from gputree.kernels.columns.grid import cell_of as grid_cell_of
from gputree.kernels.columns.thresholds import drawn_between
from gputree.kernels.columns.values import bounds_of, raw_value, value_of
from gputree.kernels.floats import from_ordinal, ordinal
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_layout, per_backend, portable
from gputree.kernels.job import COARSE, MANY_LEVELS, MISSING, ROW, Bins, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work


@per_backend
def stored_fine(job: Job, node: Node, place: int) -> tuple[bool, Array, Array]:
    """Whether a stored histogram has a fine one beside it; that one's sums; and its extremes."""


@portable
def stored_beside(job: Job, stored: Array, n_slots: int, place: int) -> tuple[Array, Array]:
    """A fine histogram and its extremes, which follow a node's stored histograms in that order."""
    size = histograms.histogram_size(job)
    return at(stored, (n_slots + place) * size), at(stored, 2 * (n_slots * size + place))


@portable
def is_needed(bins: Bins, feature: int, n_occupied: int, n_mixed: int) -> bool:
    """From how many bins a node occupies, and how many of those hold several values."""
    if bins.kinds[feature] == MANY_LEVELS:
        return n_mixed > 0
    return n_mixed > 0 and n_occupied <= bins.few[feature]


@portable
def is_mixed(bins: Bins, feature: int, code: int) -> bool:
    low, high = bounds_of(bins, feature, code)
    return low < high


@portable
def follows(job: Job, node: Node, work: Work, histogram: Histogram, feature: int) -> bool:
    """Whether a histogram of bins needs a fine one after it. A small node's ranks are exact."""
    bins, kind = job.bins, job.bins.kinds[feature]
    if node.small or kind < COARSE:
        return kind == MANY_LEVELS
    if kind != MANY_LEVELS and histogram.count > bins.few[feature]:
        return False
    n_mixed = 0
    for j in range(team.lane(), histogram.count, team.lanes()):
        n_mixed += is_mixed(bins, feature, np.int64(work.cells[j]))
    return is_needed(bins, feature, histogram.count, team.total(n_mixed))


@portable
def widened(job: Job, low: float, high: float, value: float) -> tuple[float, float]:
    """A range that takes in one more value. A grid needs finite ends, but a draw does not."""
    value = value if job.rules.random or abs(value) < np.inf else np.nan
    return (value if value < low else low), (value if value > high else high)


@portable
def plan_cells(job: Job, key: int, feature: int, low: float, high: float) -> tuple[Grid, float]:
    """A range's grid. Extra trees have only two cells instead, either side of a drawn threshold."""
    if job.rules.random:
        return Grid(0.0, 0.0, 0.0), drawn_between(job.bins, key, feature, low, high)
    return grid_over(low, high), np.nan


@portable
def cell_of(job: Job, grid: Grid, drawn: float, value: float) -> int:
    if job.rules.random:
        return np.int64(value > drawn) if value == value else MISSING
    return grid_cell_of(grid, value)


@portable
def value_in(bins: Bins, node: Node, i: int, feature: int) -> float:
    row = node.entries[i] & ROW
    return value_of(bins, row, feature) if node.small else raw_value(bins.raw, row, feature)


@portable
def _keep(work: Work, grid: Grid, drawn: float) -> None:
    """For the finders. Memory holds these, as a scanning warp has no registers to spare."""
    team.sync()
    if team.lane() == 0:
        work.grid[0], work.grid[1], work.grid[2], work.grid[3] = (
            grid.scale,
            grid.first,
            grid.last,
            drawn,
        )
    team.sync()


@portable
def last_grid(work: Work) -> Grid:
    """Of the fine histogram that was read last."""
    return Grid(work.grid[0], work.grid[1], work.grid[2])


@portable
def last_drawn(work: Work) -> float:
    return work.grid[3]


@portable
@by_layout
def measure(job: Job, node: Node, work: Work, feature: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for i in range(team.lane(), node.n, team.lanes()):
        value = value_in(job.bins, node, i, feature)
        low, high = widened(job, low, high, value)
        if node.n <= work.n_values:
            work.values[i] = value
    return from_ordinal(~team.greatest(~ordinal(low))), from_ordinal(team.greatest(ordinal(high)))


@per_backend
def fill(job: Job, node: Node, work: Work, feature: int, grid: Grid, drawn: float) -> None:
    """Fill the first histogram, which is free once the binned one has been released.

    `measure` has left the values in `work.values`, if they fit.
    """


@portable
def range_of(extremes: Array) -> tuple[float, float]:
    """From the ordinals of the greatest negated value and of the greatest plain one."""
    return 0.0 - from_ordinal(extremes[0]), from_ordinal(extremes[1])


@portable
def read(job: Job, node: Node, work: Work, slot: int, feature: int) -> Histogram:
    place = histograms.place_of(job, node, slot, feature)
    is_stored, sums, extremes = stored_fine(job, node, place)
    is_stored = is_stored and slot < node.n_stored
    low, high = range_of(extremes) if is_stored else measure(job, node, work, feature)
    grid, drawn = plan_cells(job, node.key, feature, low, high)
    _keep(work, grid, drawn)
    if not is_stored:
        sums = work.histograms
        fill(job, node, work, feature, grid, drawn)
    if job.rules.random:
        count = np.int64(low <= high) + np.int64(low < high)
        if team.lane() == 0:
            work.cells[0], work.cells[1] = 0, 1
        team.sync()
    elif is_stored:
        count = histograms.list_occupied(job, node, work, sums)
    else:
        count = histograms.list_seen(work, 0)
    return histograms.completed(job, node, work, sums, count, is_stored, True)
