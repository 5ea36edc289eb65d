"""More levels than a split can tell apart, gathered into groups.

The most frequent levels keep a group each. A telling level is a point: its rows' mean target, or
their class shares, shrunk towards those of all rows. The points start as one group, and the group
whose halves differ most is halved until the groups run out. Their sums are exact, so neither the
order of the rows nor their batches move them.

Groups cut from means that are mostly noise would only remember the training rows, so every other
level joins a group with its neighbours in sorted order.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from gputree.data.evidence import LevelTargets
from gputree.kernels.table import MAX_GROUPS

_FREQUENT = 1 / 500  # of the weight
_SIGMAS = 3.5  # above chance, before the targets may shape the groups
_STANDS_OUT = 25.0  # about 5 sigmas, squared: a level that is telling whatever the others are
_CANCELLED = 1e-9  # of a sum of squares; a variance below this may be only its rounding
_DIGITS_LOST = 1e4  # and so may one of this many steps of the sums' last digit
_sum = np.add.reduce


def group_levels(found: LevelTargets) -> tuple[np.ndarray, int]:
    """Each level's group, and how many of the levels were placed by their targets."""
    frequent, telling, silent = classify_levels(found)
    room, members = MAX_GROUPS - len(frequent), [*frequent[:, None]]
    if len(telling):
        due = max(room * len(telling) // (len(telling) + len(silent)), room // 4)
        members += _divide(telling, found.points(), found.totals, max(due, room - len(silent)))
    if len(silent):
        members += np.array_split(silent, min(MAX_GROUPS - len(members), len(silent)))
    groups = np.empty(len(found.totals), np.uint8)
    for number, group in enumerate(sorted(members, key=np.min)):
        groups[group] = number
    return groups, len(telling)


def are_telling(found: LevelTargets, levels: np.ndarray) -> np.ndarray:
    """For each of these levels, whether its mean target is more signal than noise.

    The evidence is the products of two rows of one level, which average 0 by chance.
    """
    w, ww, n_rows = found.totals[levels], found.squares[levels], found.rows[levels].sum()
    counts = np.maximum(found.rows[levels], 1)
    result, scores, agreements = np.zeros(len(levels), bool), [], []
    for axis in found.axes() if counts.max() > 1 else ():
        wt, wwt, wwtt = (sums[levels] for sums in axis)
        mean = wt.sum() / w.sum()
        sums, own = wt - mean * w, wwtt - mean * (2 * wwt - mean * ww)
        variance = own.sum() / n_rows
        if variance <= _CANCELLED * wwtt.sum() / n_rows + _DIGITS_LOST / found.scale.unit**2:
            continue
        products = (sums * sums - own) / (counts * variance) * (counts > 1)
        result |= products > _STANDS_OUT
        scores.append(products.sum() / np.sqrt(2 * (1 - 1 / counts).sum()))
        agreements.append(products.sum() / (counts - 1).sum())
    if scores and max(*scores, sum(scores) / np.sqrt(len(scores))) > _SIGMAS:
        between = max(agreements)  # the share of a row's variance that its level explains
        result |= counts * between >= 1 - between
    return result


def classify_levels(found: LevelTargets) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frequent levels, the telling ones, and the rest."""
    totals = found.totals
    frequent = np.argsort(-totals, kind="stable")[: MAX_GROUPS // 2]
    frequent = frequent[totals[frequent] > max(_FREQUENT * totals.sum(), 2 * totals.mean())]
    others = np.delete(np.arange(len(totals)), frequent)
    telling = are_telling(found, others)
    return frequent, others[telling], others[~telling]


def _divide(
    levels: np.ndarray, points: np.ndarray, totals: np.ndarray, n_groups: int
) -> Iterator[np.ndarray]:
    def entry(group: np.ndarray) -> tuple[float, int, np.ndarray, np.ndarray]:
        gain, side = _halve(points.take(group, 0), totals[group])
        return -gain, int(group[0]), group, side

    heap = [entry(levels)]
    while len(heap) < n_groups and heap[0][0] < 0:
        _, _, group, side = heapq.heappop(heap)
        heapq.heappush(heap, entry(group[side]))
        heapq.heappush(heap, entry(group[~side]))
    return (group for _, _, group, _ in heap)


def _halve(points: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The fall in squared error from a good cut, and the side that each point takes.

    It runs hundreds of times on a few points each, so it is written for few calls.
    """
    best = 0.0, np.zeros(len(points), bool)
    if len(points) == 1:
        return best
    total, column, is_line = _sum(weights), weights[:, None], points.shape[1] == 1
    centred = points - _sum(points * column) / total
    moments = centred * column
    along = points[:, 0 if is_line else _sum(moments * centred).argmax()]
    for _ in range(1 if is_line else 3):
        order = along.argsort(kind="stable")
        ordered, before = along[order], order[:-1]
        below, sums = weights[before].cumsum(), moments.take(before, 0).cumsum(0)
        gains = _sum(sums * sums, 1) * total / (below * (total - below))
        gains[ordered[1:] == ordered[:-1]] = 0
        cut = gains.argmax()
        if gains[cut] <= best[0]:
            break
        best = float(gains[cut]), along <= ordered[cut]
        if not is_line:
            along = _sum(centred * sums[cut], 1)  # the line between the halves' centres
    return best
