"""Quantiles of the training targets that share a row's leaves. A team takes a row.

Each training row in a leaf is a *member*: an int64 that holds its target's rank among the distinct
targets, and in the low 32 bits the share of the leaf's weight that comes before it. So the weight
at or below a rank takes one search in each leaf, whatever its size, and is an integer sum. Ranks
are halved until every quantile is found, and each probe narrows the range of all that remain.
"""

from typing import NamedTuple

from gputree.kernels import team
from gputree.kernels.floats import mul
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.table import Array

WHOLE = 1 << 32  # a leaf's weight
SKIPPED = -1  # in place of a leaf
_NO_RANK = 2**31 - 1


class Members(NamedTuple):
    """Of a forest's leaves."""

    offsets: Array  # int64 (trees + 1): where each tree's nodes start
    starts: Array  # int64 (nodes + 1): where each node's members start; a split has none
    members: Array  # int64 (outputs, members), rising within a leaf
    targets: Array  # float64: the distinct ones, sorted
    n_trees: int
    n_members: int
    n_outputs: int


class Asked(NamedTuple):
    leaves: Array  # int64 (rows, trees), numbered within each tree
    quantiles: Array  # float64
    n_quantiles: int
    out: Array  # float64 (rows, outputs, quantiles); 0 for a row that every tree skips


@portable
def scratch_size(n_trees: int, n_quantiles: int) -> int:
    return 2 * (n_trees + n_quantiles)


@portable
def _probe(members: Array, spans: Array, n_trees: int, rank: int) -> tuple[int, int, int]:
    """The weight up to a rank, and the nearest ranks that members have up to it and after it."""
    weight, below, above, limit = 0, -1, _NO_RANK, (rank + 1) * WHOLE
    for tree in range(team.lane(), n_trees, team.lanes()):
        place, count = spans[2 * tree], spans[2 * tree + 1]
        if not count:
            continue
        last = place + count - 1
        while count > 1:
            half = count >> 1
            place = choose(members[place + half] < limit, place + half, place)
            count -= half
        # `place` is the last member up to the rank, or the first if there is none.
        member, is_reached = members[place], members[place] < limit
        is_whole = is_reached & (place == last)
        after = members[min(place + is_reached, last)]
        weight += choose(is_whole, WHOLE, after & (WHOLE - 1))
        below = max(below, choose(is_reached, member >> 32, -1))
        above = min(above, choose(is_whole, above, after >> 32))
    return team.total(weight), team.greatest(below), -team.greatest(-above)


@portable
def _needed(quantile: float, n_voting: int) -> int:
    """The least weight up to a quantile's target.

    Where the weight up to one is exactly the quantile, the next target would do as well. The one
    nearer the median is taken, so that both ends of an interval are alike. Each leaf's share is
    rounded up by less than 1, which must not decide that.
    """
    exact, half = int(mul(quantile, float(n_voting * WHOLE))), n_voting * WHOLE >> 1
    return max(1, min(exact + n_voting + 1, half) if 0 < exact < half else exact)


@portable
def _select(held: Members, asked: Asked, output: int, voting: int, own: Array, out: Array) -> None:
    members, n = at(held.members, output * held.n_members), asked.n_quantiles
    spans, lows, highs = own, at(own, 2 * held.n_trees), at(own, 2 * held.n_trees + n)
    least, most = _NO_RANK, 0
    for tree in range(team.lane(), held.n_trees, team.lanes()):
        if spans[2 * tree + 1]:
            least = min(least, members[spans[2 * tree]] >> 32)
            most = max(most, members[spans[2 * tree] + spans[2 * tree + 1] - 1] >> 32)
    least, most = -team.greatest(-least), team.greatest(most)
    for k in range(team.lane(), n, team.lanes()):
        lows[k], highs[k] = least, most
    for k in range(n):
        team.sync()
        low, high = lows[k], highs[k]
        team.sync()
        while low < high:
            weight, below, above = _probe(members, spans, held.n_trees, (low + high) >> 1)
            if weight >= _needed(asked.quantiles[k], voting):
                high = below
            else:
                low = above
            for later in range(k + 1 + team.lane(), n, team.lanes()):
                if weight >= _needed(asked.quantiles[later], voting):
                    highs[later] = min(highs[later], below)
                else:
                    lows[later] = max(lows[later], above)
        if team.lane() == 0:
            out[k] = held.targets[low]


@portable
def find_quantiles(held: Members, asked: Asked, row: int, scratch: Array) -> None:
    """`scratch` is int64. It takes each leaf's first member and size, and each quantile's range."""
    voting = 0
    for tree in range(team.lane(), held.n_trees, team.lanes()):
        leaf = asked.leaves[row * held.n_trees + tree]
        starts = at(held.starts, held.offsets[tree] + max(leaf, 0))
        scratch[2 * tree] = starts[0]
        scratch[2 * tree + 1] = choose(leaf != SKIPPED, starts[1] - starts[0], 0)
        voting += leaf != SKIPPED
    voting = team.total(voting)
    for output in range(held.n_outputs if voting else 0):
        out = at(asked.out, (row * held.n_outputs + output) * asked.n_quantiles)
        _select(held, asked, output, voting, scratch, out)
