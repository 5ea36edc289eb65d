"""Splits of a categorical feature: order a node's groups by their targets, then scan as usual.

One order holds the best set for two classes or one output. With more, a few channels lead in turn.
"""

import numpy as np

from gputree.kernels import rng, team
from gputree.kernels.job import MISSING, SMALL, Job, Node, Work
from gputree.kernels.portable import at, mul, portable, portable_call
from gputree.kernels.scan import BARRED, NO_SCORE, cell_weight, scan
from gputree.kernels.table import Array

MAX_ORDERS = 4
_CHANCE = 2 / np.pi


@portable
def _group(job: Job, node: Node, work: Work, feature: int, cell: int) -> int:
    if node.n > SMALL or cell == MISSING:
        return np.int64(cell)
    return np.int64(job.bins.codes[work.rows[cell] * job.bins.stride + feature])


@portable
def _leader(job: Job, node: Node, work: Work, turn: int) -> int:
    """The channel that orders the groups: of many classes, the heavier ones are likelier."""
    if node.n_present <= MAX_ORDERS:
        return work.present[turn]
    if job.regression:
        return work.present[((node.key & 0xFFFF) + turn) % node.n_present]
    remaining = mul(
        np.float64(node.weight), mul(np.float64(job.n_outputs * (2 * turn + 1)), 0.5 / MAX_ORDERS)
    )
    k = 0
    while k < node.n_present - 1 and remaining >= node.sums[work.present[k]]:
        remaining -= node.sums[work.present[k]]
        k += 1
    return work.present[k]


@portable
def _arrange(work: Work, count: int) -> None:
    """Sort `work.cells` by `work.keys` into `work.arranged`, by counting."""
    team.sync()
    for j in range(team.lane(), count, team.lanes()):
        key, rank = work.keys[j], 0
        for i in range(count):
            rank += (work.keys[i] < key) | ((work.keys[i] == key) & (i < j))
        work.arranged[rank] = work.cells[j]
    team.sync()


@portable
def _write_set(
    job: Job, node: Node, work: Work, table: Array, feature: int, count: int, last: int, out: Array
) -> bool:
    """Send the arranged cells up to `last` left. Returns whether missing values go there."""
    weight, gap_at = 0, -1
    for j in range(count):
        cell = work.arranged[j] & (BARRED - 1)
        gap_at = j if cell == MISSING else gap_at
        if j <= last:
            weight += cell_weight(job, node, work, at(table, cell * job.n_channels))
    absent_left = weight > node.weight - weight  # groups with no rows here join the heavier side
    if team.lane() == 0:
        for word in range(job.words):
            out[word] = 0xFFFFFFFF if absent_left else 0
        for j in range(count):
            group = _group(job, node, work, feature, work.arranged[j] & (BARRED - 1))
            if group != MISSING and (j <= last) != absent_left:
                out[group >> 5] ^= 1 << (group & 31)
    return absent_left if gap_at < 0 else gap_at <= last


@portable_call
def search_groups(
    job: Job,
    node: Node,
    work: Work,
    table: Array,
    feature: int,
    count: int,
    best: float,
    out: Array,
) -> tuple[float, bool]:
    """The score and the missing side of a split that beats `best`, whose set goes to `out`.

    `count` includes the missing cell. What the best set would explain of pure noise is taken off
    the score: 2/pi of the groups' share of the rows, rising to all where each row has its own.
    """
    crowding = 0.0 if job.random else (count - 2) / max(node.n - 2, 1)
    chance = mul(crowding, _CHANCE + mul(crowding, 1 - _CHANCE))
    penalty = mul(job.leak[feature] + chance, node.ceiling)
    single = job.random or count == 2 or (node.n_present == 2 and not job.regression)
    key = rng.derive(node.key, rng.FEATURES + feature)
    found, missing_left, previous = NO_SCORE, False, -1
    for turn in range(1 if single else min(node.n_present, MAX_ORDERS)):
        leader = _leader(job, node, work, turn)
        if leader == previous:
            continue
        previous = leader
        team.sync()
        for j in range(team.lane(), count, team.lanes()):
            cell = at(table, work.cells[j] * job.n_channels)
            if job.random:
                group = _group(job, node, work, feature, work.cells[j])
                work.keys[j] = rng.uniform(rng.derive(key, group))
            else:
                work.keys[j] = cell[leader] / cell_weight(job, node, work, cell)
        _arrange(work, count)
        if job.random:
            only = np.int64(mul(rng.uniform(key), np.float64(count - 1)))
            for j in range(team.lane(), count, team.lanes()):
                work.arranged[j] += 0 if j == only else BARRED
            team.sync()
        score, last = scan(job, node, work, table, work.arranged, count, False)
        if score - penalty > max(best, found):
            found = score - penalty
            missing_left = _write_set(job, node, work, table, feature, count, last, out)
    return found, missing_left
