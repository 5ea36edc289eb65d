"""All that is the same for every node of a batch of trees. Each record names what makes it.

An *entry* is a row in one tree: the row number in the low 32 bits, and above them how many times
it counts. A node is a run of entries. A *channel* is one integer sum over rows. A feature's
*histogram* has 256 *cells*, one for each bin, and a cell holds every channel.
"""

from typing import Any, NamedTuple

from gputree.kernels.jit.portable import portable
from gputree.kernels.table import Array

CELLS = 256
MISSING = 255  # the bin of missing values
SMALL = 32  # nodes of up to this many rows split on raw values. It shapes trees: never tune it.
ROW = 0xFFFFFFFF
FEW_CLASSES = 16  # over all outputs. Every node records so many; of more, leaves list their own.
SERIES_FIELDS = 6  # that medians add to a node's sums, for each output

# A feature's bins hold: one value each; one level each; several values; or several levels.
EXACT, GROUPED, COARSE, MANY_LEVELS = range(4)


class Bins(NamedTuple):
    """The binned table, from `growth.binning`. Read it through `columns`.

    `columns.sparse` says what `raw`, `codes`, `low` and `high` hold for a sparse table.
    """

    raw: Any  # the backend's own handle on the raw table
    n_features: int
    codes: Array  # uint8 (rows, stride): each value's bin
    stride: int
    low: Array  # float64 (features, width): each bin's least value; see `growth.bounds`
    high: Array
    width: int  # a power of two; a feature's last bin is the missing one
    kinds: Array  # uint8 (features)
    skipped: Array  # uint8 (features): on the CPU, the constant ones, if they are most; or empty
    any_skipped: bool
    any_coarse: bool  # whether any bin holds several values or levels
    few: Array  # uint8 (features): a node that occupies no more bins looks closer; see `fine`
    never_rounded: Array  # uint8 (features): whether it holds dates, or small whole numbers
    set_words: int  # 32-bit words in a set of groups; 0 if no feature is grouped
    explained_by_grouping: Array  # float64 (features); see `growth.recipe.Categories`


class Targets(NamedTuple):
    """From `growth.setup`. Of `labels` and `values`, one is empty."""

    regression: bool
    n_outputs: int
    labels: Array  # uint16 (rows, outputs): the channel of each row's class
    edges: Array  # int64 (outputs + 1): where each output's classes start
    values: Array  # float64 (rows, outputs)
    unit: float  # see `scaling`


class Weights(NamedTuple):
    """From `growth.setup`. Whole weights are the entries' counts, and do not appear here."""

    fractional: bool  # whether there are any
    values: Array  # float64 (rows), or (trees, rows)
    stride: int  # between trees
    unit: float  # see `scaling`


class Channels(NamedTuple):
    """What a cell holds, from `objectives.sums.channels_for`.

    First come the *value* channels: each class's weight, or each output's targets. Then come a
    regression's weight and, where leaves have a least size, the row count.
    """

    n_values: int
    width: int
    n_terms: int  # channels that one row adds to
    long: bool  # whether a sum can pass 2**31


class Rules(NamedTuple):
    """How nodes choose their splits and when they stop, from `growth.setup`."""

    criterion: int  # its place in `criteria.REGISTERED`
    lookup: Array  # float64: whatever that criterion tabulates
    random: bool
    sort_always: bool  # whether every threshold is asked for, and bins would hide some
    max_features: int
    shuffles: Array  # int32 (shuffles, features); see `rng`
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float  # splits that surely decrease the impurity by less need not be made
    monotone: bool  # whether any feature is constrained; see `bands`
    directions: Array  # int8 (features), if so: 1 where values rise with it, -1 where they fall
    resumes: bool = False  # whether the first nodes are no roots; depths then count from them
    first_slot: int = 0  # slots count from this one, where a GPU searches a few at a time


class Lists(NamedTuple):
    """The classes in a batch's leaves, if there are many; from `trees.empty_lists`.

    Leaves claim their room in any order, and each notes its own in `Nodes.lists`.
    """

    classes: Array  # uint16
    weights: Array  # float64
    used: Array  # int64 (1)


class Ordered(NamedTuple):
    """The order of the targets, from `growth.setup`; see `objectives.medians`."""

    ranks: Array  # int32 (rows, outputs)
    most: int  # records that a node's splits are scored on
    records: Array  # int64; each batch has its own
    shared: bool  # on the CPU: whether they have room for every node of the batch at once


class Job(NamedTuple):
    bins: Bins
    targets: Targets
    weights: Weights
    channels: Channels
    rules: Rules
    lists: Lists
    # An `Ordered` under absolute error. Its type selects the `for_medians` bodies, so the kernels
    # of other criteria hold none of that code.
    ordered: Any = ()


@portable
def has_medians(job: Job) -> bool:
    return len(job.ordered) > 0
