"""A node's life, for both backends. They schedule these steps, and decide nothing themselves.

1. Its rows are summed (`scaling`, `objectives.sums`).
2. `describe` records it as a leaf, and opens or closes it.
3. `open_node` readies it for `search`. `cut_band` and `judge` take the split that was found.
4. `goes_left` parts its rows, and `find_neighbours` looks either side of the threshold.
5. `record_split` makes it a split, and `write_child` starts each child.
   Or it stays a leaf, and with many classes `classes.list_leaf` records those that it holds.

Until then a node is a row of int64 *fields*, to which each backend adds its own.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.kernels import bands, rng, routing, team
from gputree.kernels.columns.thresholds import between
from gputree.kernels.columns.values import bounds_of, code_at, is_grouped, raw_value
from gputree.kernels.criteria import registry
from gputree.kernels.finders import medians, monotone
from gputree.kernels.finders.candidates import PROVISIONAL, REFUSED, UNDECIDED, Split
from gputree.kernels.floats import bits_of, from_ordinal, mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_objective, for_medians, portable
from gputree.kernels.job import MISSING, ROW, SMALL, Bins, Job
from gputree.kernels.objectives import sums as summing
from gputree.kernels.objectives.medians import RECORD_FIELDS, SOURCE, series_of
from gputree.kernels.scaling import LOWEST, scaling_size, widen
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes
from gputree.kernels.work import Node, Work

# Its entries are START to STOP. For a split that is `PROVISIONAL`, BELOW is the ordinal of the
# greatest value on the left, and ABOVE that of the greatest negated value on the right.
START, STOP, KEY, TREE, STATE, BELOW, ABOVE, BAND = range(8)
NODE_FIELDS = BAND + bands.BAND_FIELDS
CLOSED, OPEN, UNSORTED, SPLIT = range(4)  # a leaf; to be searched; the same, by sorting; a split


class Totals(NamedTuple):
    """What is known of the rows of some nodes, or of one."""

    extremes: Array  # int64 (nodes, scaling size)
    scalings: Array  # float64, likewise
    sums: Array  # int64 (nodes, sums size)
    tree_weights: Array  # float64 (trees)


@portable
def totals_of(job: Job, totals: Totals, index: int) -> Totals:
    """One node's totals, as the functions below take them."""
    first = index * scaling_size(job.targets)
    sums = at(totals.sums, index * summing.sums_size(job))
    return Totals(at(totals.extremes, first), at(totals.scalings, first), sums, totals.tree_weights)


@portable
def weights_of(job: Job, fields: Array) -> Array:
    return at(job.weights.values, fields[TREE] * job.weights.stride)


@portable
def _greatest_decrease(job: Job, fields: Array, totals: Totals) -> float:
    """What a perfect split would gain, in the units of `min_decrease`, rounded up."""
    weight = summing.real_total(job, totals.scalings, totals.sums)
    impurity = summing.impurity(job, totals.scalings, totals.sums)
    return mul(mul(weight / totals.tree_weights[fields[TREE]], impurity), 1 + 1e-9)


@portable
def describe(job: Job, fields: Array, depth: int, totals: Totals, out: Nodes, index: int) -> None:
    """Write a summed node as a leaf, and set its state. One lane does this."""
    rules, n, set_words = job.rules, fields[STOP] - fields[START], job.bins.set_words
    out.splits[2 * index], out.splits[2 * index + 1], out.rows[index] = routing.NAN_BITS, 0, n
    for word in range(set_words):
        out.sets[index * set_words + word] = 0
    summing.record(job, totals.scalings, totals.sums, out, index)
    is_root = depth == 0 and not rules.resumes
    if is_root:
        totals.tree_weights[fields[TREE]] = summing.real_total(job, totals.scalings, totals.sums)
    if rules.monotone:
        bands.describe(job, at(fields, BAND), is_root, totals.scalings, totals.sums)
    is_open = depth < rules.max_depth and n >= rules.min_split
    is_open = is_open and not summing.is_pure(job, totals.scalings, totals.sums)
    if is_open and rules.min_decrease > 0:
        is_open = _greatest_decrease(job, fields, totals) >= rules.min_decrease
    fields[STATE], fields[BELOW], fields[ABOVE] = OPEN if is_open else CLOSED, LOWEST, LOWEST


@portable
def skips_bins(job: Job, n: int) -> bool:
    """Whether a node of so many rows goes straight to a sort."""
    return job.rules.sort_always and n > SMALL


@portable
def _min_weight(job: Job, tree_weight: float, scaling: Array, weight: int) -> int:
    if job.rules.min_weight_fraction == 0:
        return 1
    least = mul(mul(mul(job.rules.min_weight_fraction, tree_weight), scaling[0]), job.weights.unit)
    if job.weights.fractional:  # for the weights' rounding
        least = mul(least, 1 - 2.0**-50)
    return max(1, np.int64(math.ceil(min(least, np.float64(weight)))))


@portable
def open_node(
    job: Job,
    work: Work,
    fields: Array,
    entries: Array,
    totals: Totals,
    sorting: bool,
    stored: Array,
    n_stored: int,
) -> Node:
    """`entries` are the whole batch's. The last three arguments are `Node`'s."""
    n, scaling, sums = fields[STOP] - fields[START], totals.scalings, totals.sums
    n_present = summing.list_present(job, work, scaling, sums)
    weight = summing.total_weight(job, sums)
    paired = registry.is_quadratic(job.rules.criterion) and job.targets.n_outputs == 1
    paired = paired and min(job.channels.n_values, n_present) <= 2
    squares, perfect_gain = 0, 0.0
    for k in range(0 if paired or job.channels.long else n_present):
        squares += sums[work.present[k]] * sums[work.present[k]]
    if job.bins.set_words > 0 or job.rules.min_decrease > 0:
        perfect_gain = summing.perfect_gain(job, work, scaling, sums, n_present, paired)
    small = not sorting and n <= SMALL
    n_stored = 0 if small else n_stored
    return Node(  # 32-bit counts spare the GPU's registers
        entries=at(entries, fields[START]),
        n=np.int32(n),
        key=fields[KEY],
        small=small,
        sorting=sorting,
        weights=weights_of(job, fields),
        scaling=scaling,
        sums=sums,
        band=at(fields, BAND),
        weight=weight,
        min_weight=_min_weight(job, totals.tree_weights[fields[TREE]], scaling, weight),
        n_present=np.int32(n_present),
        paired=paired,
        squares=squares,
        perfect_gain=perfect_gain,
        stored=stored,
        n_stored=np.int32(n_stored),
    )


@portable
def judge(job: Job, node: Node, fields: Array, totals: Totals, split: Split) -> int:
    """The state that a node's best split leaves it in.

    Only a split that is surely under `min_decrease` closes it; `growth.limits` has the last word.
    """
    criterion = job.rules.criterion
    if split.score <= REFUSED:  # bins may have hidden the only splits that it has
        return UNSORTED if job.bins.any_coarse and not (node.small or node.sorting) else CLOSED
    inexact = is_grouped(job.bins, routing.feature_of(split.link)) or summing.is_sampled(
        job, node.n
    )
    if job.rules.min_decrease == 0 or inexact or registry.borrows_impurity(criterion):
        return SPLIT
    gain = split.score + node.perfect_gain if registry.scores_loss(criterion) else split.score
    decrease = mul(gain / node.perfect_gain + 1e-6, _greatest_decrease(job, fields, totals))
    return CLOSED if decrease < job.rules.min_decrease else SPLIT


@portable
def side_of_bin(bins: Bins, split: Split, groups: Array, code: int) -> tuple[bool, bool]:
    """Whether a bin's rows go left, and whether that is so of all of them."""
    threshold, link = split.threshold, split.link
    gap_left = (code == MISSING) & routing.sends_missing_left(link)
    if bins.set_words > 0 and routing.is_by_set(link):
        return gap_left or (code != MISSING and routing.in_set(groups, 0, code)), True
    low, high = bounds_of(bins, routing.feature_of(link), code)
    return (high <= threshold) | gap_left, (low <= threshold) == (high <= threshold)


@portable
def goes_left(bins: Bins, split: Split, groups: Array, row: int) -> bool:
    """`routing.step` for a training row, whose bin mostly settles the side."""
    feature = routing.feature_of(split.link)
    left, settled = side_of_bin(bins, split, groups, code_at(bins, row, feature))
    return left if settled else raw_value(bins.raw, row, feature) <= split.threshold


@portable
@by_objective
def cut_band(job: Job, node: Node, work: Work, split: Split, groups: Array) -> None:
    """Find where a split cuts its node's band, if the children cannot. A team does this."""


@for_medians(cut_band)
def _cut_band_by_medians(job: Job, node: Node, work: Work, split: Split, groups: Array) -> None:
    if split.score <= REFUSED or not monotone.is_constrained(job, routing.feature_of(split.link)):
        return
    series = series_of(job, node.sums, 0)
    for i in range(team.lane(), series.length, team.lanes()):
        entry = node.entries[series.records[i * RECORD_FIELDS + SOURCE] & ROW]
        work.medians.cells[i] = 0 if goes_left(job.bins, split, groups, entry & ROW) else 1
    middle = medians.middle_of_sides(job, node, work, series)
    if team.lane() == 0:
        node.band[bands.VALUE] = bits_of(middle)


@portable
def find_neighbours(bins: Bins, split: Split, entries: Array, n: int, fields: Array) -> None:
    """Take in some of a node's entries, if its threshold is provisional."""
    if split.link & PROVISIONAL:
        below, above = -np.inf, np.inf
        for i in range(team.lane(), n, team.lanes()):
            value = raw_value(bins.raw, entries[i] & ROW, routing.feature_of(split.link))
            below = value if below < value <= split.threshold else below
            above = value if split.threshold < value < above else above
        widen(fields, BELOW, below)
        widen(fields, ABOVE, -above)


@portable
def record_split(
    job: Job, fields: Array, split: Split, groups: Array, n_left: int, out: Nodes, index: int
) -> None:
    """Turn a described node into a split. One lane does this."""
    link, threshold, set_words = split.link, split.threshold, job.bins.set_words
    if link & PROVISIONAL:
        below, above = from_ordinal(fields[BELOW]), 0.0 - from_ordinal(fields[ABOVE])
        link, threshold = (
            link - PROVISIONAL,
            between(job.bins, routing.feature_of(link), below, above),
        )
    if link & UNDECIDED:
        larger_left = 2 * n_left > fields[STOP] - fields[START]
        link += (routing.MISSING_LEFT if larger_left else 0) - UNDECIDED
    out.splits[2 * index + 1] = link
    if not routing.is_by_set(link):
        out.splits[2 * index] = bits_of(threshold)
    for word in range(set_words if routing.is_by_set(link) else 0):
        out.sets[index * set_words + word] = groups[word]
    if job.rules.monotone:
        fields[BAND + bands.RISE] = job.rules.directions[routing.feature_of(link)]


@portable
def write_child(job: Job, fields: Array, n_left: int, side: int, child: Array) -> None:
    """`side` is 0 for the left child and 1 for the right. A child may take its parent's fields."""
    middle = fields[START] + n_left
    child[START], child[STOP] = (middle, fields[STOP]) if side else (fields[START], middle)
    child[KEY], child[TREE] = rng.derive(fields[KEY], rng.RIGHT if side else rng.LEFT), fields[TREE]
    if job.rules.monotone:
        bands.hand_down(at(fields, BAND), side, at(child, BAND))
