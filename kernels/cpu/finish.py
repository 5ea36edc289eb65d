"""Grows a node to its leaves. One thread owns it and goes depth first, so its rows stay cached."""

from gputree.kernels import node
from gputree.kernels.cpu import subtraction
from gputree.kernels.cpu.describe import add_up, describe
from gputree.kernels.cpu.layout import (
    DEPTH,
    FIRST,
    GROWN_FIELDS,
    OUTPUT,
    ROOT_FIELDS,
    SIZE,
    Descent,
    Subtrees,
)
from gputree.kernels.cpu.partition import move
from gputree.kernels.cpu.raw import prefetch_rows
from gputree.kernels.cpu.search import decide
from gputree.kernels.cpu.subtraction import NOWHERE
from gputree.kernels.finders.candidates import no_split
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import SMALL, Job, has_medians
from gputree.kernels.node import OPEN, SPLIT, START, STATE, STOP, Totals
from gputree.kernels.objectives.classes import list_leaf
from gputree.kernels.objectives.sums import sums_size
from gputree.kernels.scaling import scaling_size
from gputree.kernels.search import is_cancelled
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, lists_classes
from gputree.kernels.work import Work

# A stacked node's further fields: its parent's record if it is a right child, or else -1; the
# place of its kept histograms; and whether it inherits its totals.
PARENT, KEPT, INHERITS, STACK_FIELDS = range(ROOT_FIELDS, ROOT_FIELDS + 4)
_RAW_ROWS = 2 * SMALL  # nodes this small will soon read raw values
_SUMMED_ROWS = 64  # beyond twice its sums, in a larger child that is worth a subtraction


@on_cpu
def _split(
    job: Job,
    work: Work,
    descent: Descent,
    entries: Array,
    top: Array,
    totals: Totals,
    out: Nodes,
    index: int,
) -> int:
    """Search an open node and split it. Returns its left child's rows, or 0 if it is a leaf."""
    kept, groups = descent.kept, descent.groups
    top[KEPT] = subtraction.provide(job, work, kept, top[KEPT], entries, top, totals.scalings)
    stored = subtraction.histograms_at(job, kept, top[KEPT])
    n_stored = 0 if top[KEPT] == NOWHERE else job.bins.n_features
    split = decide(job, work, entries, top, totals, stored, n_stored, no_split(), 0, groups)
    if top[STATE] != SPLIT:
        return 0
    rows, n = at(entries, top[START]), top[STOP] - top[START]
    n_left = move(job.bins, work.own, entries, top, split, groups)
    node.record_split(job, top, split, groups, n_left, out, index)
    if n > _RAW_ROWS and job.bins.any_coarse:
        if n_left <= _RAW_ROWS:
            prefetch_rows(job.bins.raw, rows, n_left)
        if n - n_left <= _RAW_ROWS:
            prefetch_rows(job.bins.raw, at(rows, n_left), n - n_left)
    return n_left


@on_cpu
def _totals_at(job: Job, descent: Descent, height: int) -> Totals:
    return node.totals_of(job, descent.totals, min(height, descent.heights))


@on_cpu
def _hand_down_sums(
    job: Job, descent: Descent, entries: Array, left: Array, right: Array, height: int
) -> bool:
    """Sum the smaller child, and subtract it from the parent, if that pays. Returns whether."""
    n_left, n_right = left[STOP] - left[START], right[STOP] - right[START]
    is_small = max(n_left, n_right) < _SUMMED_ROWS + 2 * sums_size(job)
    if is_small or height >= descent.heights or has_medians(job):
        return False
    lower, upper = _totals_at(job, descent, height), _totals_at(job, descent, height + 1)
    for i in range(scaling_size(job.targets)):
        upper.scalings[i] = lower.scalings[i]
    add_up(job, entries, left if n_left <= n_right else right, upper)
    for i in range(sums_size(job)):
        smaller, larger = upper.sums[i], lower.sums[i] - upper.sums[i]
        upper.sums[i], lower.sums[i] = (smaller, larger) if n_left <= n_right else (larger, smaller)
    return True


@on_cpu
def _stack_children(
    job: Job, work: Work, descent: Descent, entries: Array, height: int, n_left: int, index: int
) -> None:
    """The right child takes its parent's place, and the left goes above it: that gives preorder."""
    top = at(descent.stack, height * STACK_FIELDS)
    left, right, place = at(top, STACK_FIELDS), top, top[KEPT]
    node.write_child(job, top, n_left, 0, left)
    node.write_child(job, top, n_left, 1, right)
    left[DEPTH] = right[DEPTH] = top[DEPTH] + 1
    left[PARENT], right[PARENT] = -1, index
    left[INHERITS] = right[INHERITS] = _hand_down_sums(job, descent, entries, left, right, height)
    if left[DEPTH] >= job.rules.max_depth:  # the children will not be searched
        subtraction.release(descent.kept, place)
        place = NOWHERE
    scaling = _totals_at(job, descent, height).scalings
    left[KEPT], right[KEPT] = subtraction.hand_down(
        job, work, descent.kept, place, entries, left, right, scaling
    )


@on_cpu
def finish(
    job: Job,
    work: Work,
    descent: Descent,
    entries: Array,
    subtrees: Subtrees,
    number: int,
    out: Nodes,
    first: int,
) -> int:
    """Write a subtree's nodes from `first` on, and return where they end."""
    for field in range(ROOT_FIELDS):
        descent.stack[field] = subtrees.roots[number * ROOT_FIELDS + field]
    descent.stack[PARENT], descent.stack[KEPT], descent.stack[INHERITS] = -1, NOWHERE, False
    height, index = 0, first
    while height >= 0 and not is_cancelled(work):
        top, totals = at(descent.stack, height * STACK_FIELDS), _totals_at(job, descent, height)
        if top[PARENT] >= 0:
            out.splits[2 * top[PARENT] + 1] += index - top[PARENT]
        describe(job, work, entries, top, top[DEPTH], totals, top[INHERITS] != 0, out, index)
        n_left = 0
        if top[STATE] == OPEN:
            n_left = _split(job, work, descent, entries, top, totals, out, index)
        if n_left:
            _stack_children(job, work, descent, entries, height, n_left, index)
        else:
            subtraction.release(descent.kept, top[KEPT])
            if lists_classes(job):
                list_leaf(job, totals.scalings, totals.sums, out, index)
        height, index = height + (1 if n_left else -1), index + 1
    grown = at(subtrees.grown, number * GROWN_FIELDS)
    grown[OUTPUT], grown[FIRST], grown[SIZE] = subtrees.output, first, index - first
    return index
