"""The arrays and numbers that growth hands to kernels.

An *entry* is a row in one tree: the row number in the low 32 bits, and above them how many times
it counts. A node is a run of entries. A *channel* is one integer sum over rows: a class's weight,
or an output's targets and then their weight; last, where leaves have a least size, the row count.
A histogram has 256 *cells* for a feature, one for each bin, and a cell holds every channel.
"""

from typing import Any, NamedTuple

from gputree.kernels.table import Array

CELLS = 256
MISSING = 255  # the bin of missing values
SMALL = 32  # nodes of up to this many rows split on raw values. It shapes trees: never tune it.
ROW = 0xFFFFFFFF

EXACT, COARSE, CATEGORICAL = range(3)  # one value in each bin; several in some; unordered groups
START, STOP, KEY, TREE, NODE_FIELDS = range(5)  # the columns of a frontier


class Bins(NamedTuple):
    raw: Any  # the backend's own handle on the raw table
    codes: Array  # uint8 (rows, stride)
    stride: int
    low: Array  # float64 (features, width): each bin's least value; NaN if it has none
    high: Array
    width: int  # a power of two; a feature's last bin is the missing one
    kinds: Array  # uint8 (features)
    any_coarse: bool


class Job(NamedTuple):
    """All that is the same for every node of a batch of trees."""

    bins: Bins
    n_features: int
    shuffles: Array  # int32 (shuffles, features); see `rng`
    leak: Array  # float64 (features); see `Categories`
    words: int  # in a set of groups; 0 if no feature is categorical

    regression: bool
    n_outputs: int
    n_values: int  # channels of classes or of targets
    n_channels: int
    n_shares: int  # channels that one row adds to
    labels: Array  # uint16 (rows, outputs): the channel of each row's class
    edges: Array  # int64 (outputs + 1): where each output's classes start
    targets: Array  # float64 (rows, outputs)
    target_unit: float  # see `fixed_point`
    fractional: bool  # whether rows have weights beside their counts
    weights: Array  # float64 (rows), or (trees, rows)
    weight_stride: int  # between trees
    weight_unit: float
    wide: bool  # whether a sum can pass 2**31

    criterion: int
    x_log_x: Array
    random: bool
    sort_always: bool
    max_features: int
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    floor: float  # splits that surely decrease the impurity by less need not be made


class Node(NamedTuple):
    """A node that is being searched. Scores and weights are in its own fixed-point units."""

    entries: Array
    n: int
    key: int
    weights: Array  # its tree's
    frame: Array
    sums: Array
    weight: int
    min_weight: int
    n_present: int  # value channels that vary here; see `Work.present`
    paired: bool  # one channel and the weight tell the whole score
    ceiling: float  # the gain of a perfect split


class Work(NamedTuple):
    """One team's scratch space."""

    table: Array  # int64 (CELLS, channels), zero between uses; the CPU has several
    seen: Array  # uint8 (CELLS): which cells were added to, zero between uses
    cells: Array  # int32 (CELLS): the occupied cells, in order
    arranged: Array  # int32 (CELLS): the same, in the order of `keys`
    keys: Array  # float64 (CELLS)
    rows: Array  # int32 (CELLS): in a table by rank, a row of each cell
    present: Array  # int32 (channels): the value channels that vary, then the other channels
    factors: Array  # float64 (channels), in the order of `present`
    carry: Array  # int64 (channels)
    own: Any  # whatever else the backend needs


class Nodes(NamedTuple):
    """Grown nodes, laid out as in `Forest`. Of `counts` and `stats`, one has no columns."""

    splits: Array
    rows: Array
    counts: Array  # int32 class weights
    stats: Array
    sets: Array


class Trees(NamedTuple):
    """A forest, for prediction."""

    nodes: Nodes
    offsets: Array
    words: int
    whole: bool  # whether the class weights are `nodes.counts`
    n_first: int  # classes of the first output; 0 for regression
    width: int  # of a prediction
    scale: float  # of a regression's values as they are summed, so that the sum stays finite
