"""A set of a feature's groups: order the node's groups by their targets, then scan as usual.

One order holds the best set for two classes or one output. With more, a few channels lead in turn.
"""

import numpy as np

from gputree.kernels import rng, routing, team
from gputree.kernels.columns.histograms import cell_weight
from gputree.kernels.columns.values import code_at, is_grouped
from gputree.kernels.finders.candidates import Candidate, offer
from gputree.kernels.finders.scan import BARRED, scan
from gputree.kernels.floats import mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_objective, portable, portable_call
from gputree.kernels.job import MISSING, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

MAX_ORDERS = 4
_CHANCE = 2 / np.pi


@portable
def _group(job: Job, node: Node, work: Work, feature: int, cell: int) -> int:
    if not node.small or cell == MISSING:
        return np.int64(cell)
    return code_at(job.bins, np.int64(work.rows[cell]), feature)


@portable
def _leader(job: Job, node: Node, work: Work, turn: int) -> int:
    """The channel that orders the groups: of many classes, the heavier ones are likelier."""
    if node.n_present <= MAX_ORDERS:
        return work.present[turn]
    if job.targets.regression:
        return work.present[((node.key & 0xFFFF) + turn) % node.n_present]
    share = mul(np.float64(job.targets.n_outputs * (2 * turn + 1)), 0.5 / MAX_ORDERS)
    remaining, k = mul(np.float64(node.weight), share), 0
    while k < node.n_present - 1 and remaining >= node.sums[work.present[k]]:
        remaining -= node.sums[work.present[k]]
        k += 1
    return work.present[k]


@portable
@by_objective
def value_groups(
    job: Job, node: Node, work: Work, sums: Array, count: int, feature: int, leader: int
) -> None:
    """Fill `work.values` with the leader's mean in each listed cell."""
    for j in range(team.lane(), count, team.lanes()):
        cell = at(sums, work.cells[j] * job.channels.width)
        work.values[j] = cell[leader] / cell_weight(job, node, work, cell)


@portable
def _arrange(
    job: Job, node: Node, work: Work, sums: Array, count: int, feature: int, leader: int
) -> None:
    """Sort `work.cells` into `work.arranged`: by the leader's mean, or at random with one cut."""
    key = rng.derive(node.key, rng.FEATURES + feature)
    team.sync()
    if job.rules.random:
        for j in range(team.lane(), count, team.lanes()):
            group = _group(job, node, work, feature, np.int64(work.cells[j]))
            work.values[j] = rng.uniform(rng.derive(key, group))
    else:
        value_groups(job, node, work, sums, count, feature, leader)
    team.sync()
    only = np.int64(mul(rng.uniform(key), np.float64(count - 1)))
    for j in range(team.lane(), count, team.lanes()):
        value, rank = work.values[j], 0
        for i in range(count):
            rank += (work.values[i] < value) | ((work.values[i] == value) & (i < j))
        work.arranged[rank] = work.cells[j] + (BARRED if job.rules.random and rank != only else 0)
    team.sync()


@portable
def _write_set(
    job: Job, node: Node, work: Work, sums: Array, count: int, feature: int, last: int, out: Array
) -> bool:
    """Send the arranged cells up to `last` left. Returns whether missing values go there."""
    weight, gap_at = 0, -1
    for j in range(count):
        cell = work.arranged[j] & (BARRED - 1)
        gap_at = j if cell == MISSING else gap_at
        if j <= last:
            weight += cell_weight(job, node, work, at(sums, cell * job.channels.width))
    absent_left = weight > node.weight - weight  # groups with no rows here join the heavier side
    if team.lane() == 0:
        for word in range(job.bins.set_words):
            out[word] = 0xFFFFFFFF if absent_left else 0
        for j in range(count):
            group = _group(job, node, work, feature, work.arranged[j] & (BARRED - 1))
            if group != MISSING and (j <= last) != absent_left:
                out[group >> 5] ^= 1 << (group & 31)
    return absent_left if gap_at < 0 else gap_at <= last


@portable
def _penalty(job: Job, node: Node, feature: int, count: int) -> float:
    """What the best set would explain of pure noise.

    That is 2/pi of the groups' share of the rows, rising to all where each row has its own.
    """
    crowding = 0.0 if job.rules.random else (count - 2) / max(node.n - 2, 1)
    chance = mul(crowding, _CHANCE + mul(crowding, 1 - _CHANCE))
    return mul(job.bins.explained_by_grouping[feature] + chance, node.perfect_gain)


@portable
def penalty_of_order(job: Job, node: Node, feature: int) -> float:
    """What a threshold on a grouped feature's sorted levels would explain of pure noise.

    Without it, sets would pay for their freedom while a column of identifiers went free.
    """
    if not is_grouped(job.bins, feature):
        return 0.0
    return node.perfect_gain / (node.n - 1)


@portable_call
def find(
    job: Job,
    node: Node,
    work: Work,
    histogram: Histogram,
    feature: int,
    best: Candidate,
    out_set: Array,
) -> Candidate:
    """The better of `best` and this feature's candidate, whose set then goes to `out_set`."""
    sums, count = histogram.sums, histogram.count + histogram.has_gap
    penalty, previous = _penalty(job, node, feature, count), -1
    single = job.rules.random or count == 2 or (node.n_present == 2 and not job.targets.regression)
    for turn in range(1 if single else min(node.n_present, MAX_ORDERS)):
        leader = _leader(job, node, work, turn)
        if leader == previous:
            continue
        previous = leader
        _arrange(job, node, work, sums, count, feature, np.int64(leader))
        score, last = scan(job, node, work, feature, histogram, work.arranged, count - 1, False)
        if score - penalty > best.split.score:
            missing_left = _write_set(job, node, work, sums, count, feature, last, out_set)
            link = routing.make_link(feature, 1, np.int64(missing_left))
            best = offer(score - penalty, np.nan, link)
    return best
