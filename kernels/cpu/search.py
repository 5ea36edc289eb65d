"""Finds a node's best split. A thread owns a node or, where nodes are few, a part of its slots."""

from gputree.kernels import node, search
from gputree.kernels.cpu import count_fine, rank, scan, sorting  # noqa: F401 (for `search`)
from gputree.kernels.cpu.count import stored_of
from gputree.kernels.cpu.layout import UNSCREENED, WINNER, LargeNodes
from gputree.kernels.cpu.screen import screen
from gputree.kernels.finders.candidates import NO_SCORE, Split, best_of, no_split, write_split
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cpu, on_cpu
from gputree.kernels.job import Job
from gputree.kernels.node import NODE_FIELDS, OPEN, START, STATE, STOP, UNSORTED, Totals
from gputree.kernels.table import Array
from gputree.kernels.work import Work


@for_cpu(search.is_cancelled)
def _is_cancelled(work: Work) -> bool:
    return work.own.cancelled[0] != 0


@on_cpu
def decide(
    job: Job,
    work: Work,
    entries: Array,
    fields: Array,
    totals: Totals,
    stored: Array,
    n_stored: int,
    split: Split,
    first: int,
    groups: Array,
) -> Split:
    """Settle an open node's state. `split` is the best in the slots before `first`."""
    sorts = node.skips_bins(job, fields[STOP] - fields[START])
    while True:
        opened = node.open_node(job, work, fields, entries, totals, sorts, stored, n_stored)
        if first == 0:
            split, first = screen(job, opened, work)
        if split.score == NO_SCORE and first < job.bins.n_features:
            split = search.search(job, opened, work, first, job.bins.n_features, groups)
        work.own.state[WINNER] = UNSCREENED
        node.cut_band(job, opened, work, split, groups)
        fields[STATE] = node.judge(job, opened, fields, totals, split)
        if fields[STATE] != UNSORTED:
            return split
        sorts, first, split, n_stored = True, 0, no_split(), 0


@on_cpu
def search_part(job: Job, work: Work, entries: Array, large: LargeNodes, task: int) -> None:
    index = task // large.n_parts
    fields, totals = at(large.nodes, index * NODE_FIELDS), node.totals_of(job, large.totals, index)
    if fields[STATE] == OPEN:
        sorts, stored = (
            node.skips_bins(job, fields[STOP] - fields[START]),
            stored_of(job, large, index),
        )
        opened = node.open_node(job, work, fields, entries, totals, sorts, stored, large.n_stored)
        first, stop = search.part_slots(job, task % large.n_parts, large.n_parts)
        groups = at(large.parts.sets, task * job.bins.set_words)
        write_split(large.parts, task, search.search(job, opened, work, first, stop, groups))


@on_cpu
def choose_large(job: Job, work: Work, entries: Array, large: LargeNodes, index: int) -> None:
    fields, totals = at(large.nodes, index * NODE_FIELDS), node.totals_of(job, large.totals, index)
    if fields[STATE] == OPEN:
        set_words, searched = job.bins.set_words, job.rules.max_features
        groups = at(large.chosen.sets, index * set_words)
        best = best_of(large.parts, index * large.n_parts, large.n_parts, set_words, groups)
        best = decide(job, work, entries, fields, totals, large.stored, 0, best, searched, groups)
        write_split(large.chosen, index, best)
