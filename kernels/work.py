"""What a team holds while it searches one node."""

from typing import Any, NamedTuple

from gputree.kernels.table import Array

GRID_FIELDS = 4


class Node(NamedTuple):
    """From `node.open_node`. Scores and weights are in the node's own fixed-point units."""

    entries: Array
    n: int
    key: int
    small: bool  # whether it has `SMALL` rows or fewer
    sorting: bool  # whether, though it is not small, it tries every threshold
    weights: Array  # its tree's
    scaling: Array
    sums: Array
    band: Array  # see `bands`
    weight: int
    min_weight: int  # of a child
    n_present: int  # value channels that vary here; see `Work.present`
    paired: bool  # one channel and the weight tell the whole score
    squares: int  # the sum of its squared class counts, where those are small integers
    perfect_gain: float  # of a split into pure children
    stored: Array  # int64 (n_stored, CELLS, channels): histograms that were counted beforehand
    n_stored: int  # of its first slots; if that is all features, they are in their own order


class Work(NamedTuple):
    """One team's scratch space."""

    histograms: Array  # int64 (a few, CELLS, channels), zero between uses
    seen: Array  # uint8 (as many, CELLS): which cells were added to, zero between uses
    cells: Array  # int32 (CELLS): the occupied cells, in order
    values: Array  # float64 (n_values): a number for each listed cell, or for each row
    n_values: int  # at least CELLS, where a feature is grouped
    grid: Array  # float64 (GRID_FIELDS): the cells of a fine histogram; see `columns.fine`
    arranged: Array  # int32 (CELLS): the listed cells, in the order of those numbers
    rows: Array  # int32 (SMALL): in a histogram by rank, a row of each cell
    present: Array  # int32 (channels): the value channels that vary, then the other channels
    factors: Array  # float64 (channels): how much each of those counts in a score
    carry: Array  # int64 (channels): a scan's prefix sums
    medians: Any  # a `finders.medians.Room` if the job has medians, and otherwise ()
    own: Any  # whatever else the backend needs


class Histogram(NamedTuple):
    """One feature's sums in one node. `Work.cells` lists its occupied cells, the missing last."""

    sums: Array  # int64 (CELLS, channels)
    count: int  # listed cells, the missing one aside
    has_gap: bool  # whether any value is missing
    is_stored: bool  # whether it is the node's, and not scratch space that must be cleared
    is_fine: bool  # see `columns.fine`
