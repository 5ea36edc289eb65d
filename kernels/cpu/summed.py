"""A node's life where the host has only its sums, from the shards. The job's table has no rows.

A node's *stored* row holds its histograms, as many fine ones, and those ones' ranges.
"""

import functools
from collections.abc import Callable

import numpy as np

from gputree.kernels import node, scaling, search
from gputree.kernels.columns import fine, histograms
from gputree.kernels.cpu import search as _  # noqa: F401 (it supplies what the search asks for)
from gputree.kernels.finders.candidates import Splits, read_split, write_split
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import COARSE, MISSING, Job
from gputree.kernels.node import KEY, NODE_FIELDS, SPLIT, STATE, Totals
from gputree.kernels.objectives.classes import list_leaf
from gputree.kernels.profiles import assume
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, lists_classes
from gputree.kernels.work import Work

NOT_MIXED, MIXED = -2, -1  # in place of a feature that needs a fine histogram


@kernel
def choose_scalings(job: Job, totals: Totals) -> None:
    for index in range(len(totals.scalings)):
        own = node.totals_of(pointers(job), pointers(totals), index)
        scaling.choose_scaling(pointers(job), own.extremes, own.scalings)


@kernel
def describe(job: Job, nodes: np.ndarray, depth: int, totals: Totals, out: Nodes) -> None:
    for index in range(len(nodes)):
        fields = at(pointers(nodes), index * NODE_FIELDS)
        own = node.totals_of(pointers(job), pointers(totals), index)
        node.describe(pointers(job), fields, depth, own, pointers(out), index)


@on_cpu
def _closer_look(job: Job, sums: Array, feature: int) -> int:
    n_occupied = n_mixed = 0
    for cell in range(MISSING if job.bins.kinds[feature] >= COARSE else 0):
        occupied = False
        for channel in range(job.channels.width):
            occupied |= sums[cell * job.channels.width + channel] != 0
        n_occupied += occupied
        n_mixed += occupied and fine.is_mixed(job.bins, feature, cell)
    if fine.is_needed(job.bins, feature, n_occupied, n_mixed):
        return feature
    return MIXED if n_mixed else NOT_MIXED


@kernel
def find_closer_looks(given: Job, nodes: np.ndarray, stored: np.ndarray, out: np.ndarray) -> None:
    """`out` is (nodes, slots): a feature, or whether any of its bins holds several values."""
    job, n_slots = pointers(given), out.shape[1]
    for index in range(len(nodes)):
        for place in range(n_slots):
            feature = histograms.stored_feature(job, nodes[index, KEY], n_slots, place)
            first = index * stored.shape[1] + place * histograms.histogram_size(job)
            out[index, place] = _closer_look(job, at(pointers(stored), first), feature)


@functools.cache
def search_for(profile: int) -> Callable[..., None]:
    """A call searches each node's first `n_slots`, and settles its state as if they were all."""

    def search_sums(
        given: Job,
        room: Work,
        nodes: np.ndarray,
        totals: Totals,
        stored: np.ndarray,
        n_slots: int,
        chosen: Splits,
    ) -> None:
        job, work = assume(pointers(given), profile), pointers(room)
        for index in range(len(nodes)):
            fields = at(pointers(nodes), index * NODE_FIELDS)
            own = node.totals_of(job, pointers(totals), index)
            sums = at(pointers(stored), index * stored.shape[1])
            # It has no entries to read, so any pointer will do for them.
            opened = node.open_node(job, work, fields, sums, own, False, sums, n_slots)
            groups = at(pointers(chosen.sets), index * job.bins.set_words)
            split = search.search(job, opened, work, 0, n_slots, groups)
            fields[STATE] = node.judge(job, opened, fields, own, split)
            write_split(pointers(chosen), index, split)

    return kernel(variant(search_sums, profile))


@kernel
def branch(
    given: Job,
    nodes: np.ndarray,
    totals: Totals,
    chosen: Splits,
    n_left: np.ndarray,
    out: Nodes,
    children: np.ndarray,
) -> None:
    """Record each split and start its children, or else finish the leaf's record."""
    job = pointers(given)
    for index in range(len(nodes)):
        fields = at(pointers(nodes), index * NODE_FIELDS)
        if fields[STATE] == SPLIT:
            split = read_split(pointers(chosen), index)
            groups = at(pointers(chosen.sets), index * job.bins.set_words)
            node.record_split(job, fields, split, groups, n_left[index], pointers(out), index)
            for side in range(2):
                child = at(pointers(children), (2 * index + side) * NODE_FIELDS)
                node.write_child(job, fields, n_left[index], side, child)
        elif fields[STATE] == node.CLOSED and lists_classes(job):
            own = node.totals_of(job, pointers(totals), index)
            list_leaf(job, own.scalings, own.sums, pointers(out), index)
