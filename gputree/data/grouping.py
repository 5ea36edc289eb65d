"""More levels than a split can tell apart, gathered into groups.

The most frequent levels keep a group each. A telling level is a point: its rows' mean target, or
their class shares, shrunk towards those of all rows. The points start as one group, and the group
whose halves differ most is halved until the groups run out. Their sums are exact, so the order of
the rows does not move them.

Groups cut from means that are mostly noise would only remember the training rows, so every other
level joins a group with its neighbours in sorted order.
"""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gputree.kernels.table import MAX_GROUPS

_PRIOR_ROWS = 1.0  # rows of the overall mean that are added to each level
_FREQUENT = 1 / 500  # of the weight
_SIGMAS = 3.5  # above chance, before the targets may shape the groups
_STANDS_OUT = 25.0  # about 5 sigmas, squared: a level that is telling whatever the others are
_FEW_ROWS = 6  # in a level, below which one row's target may choose its group
_AXES = 32  # more classes than this are placed at fixed random points in so many dimensions


class LevelTargets:
    """The weight and the target sums of each level of one column."""

    def __init__(
        self,
        levels: np.ndarray,
        n_levels: int,
        targets: np.ndarray,
        n_classes: tuple[int, ...],
        weights: np.ndarray | None,
    ) -> None:
        """`levels` has each row's level, and `n_levels` where it is missing."""
        self.levels, self.targets, self.n_classes = levels, targets, n_classes
        self.unit = 2.0 ** (47 - len(levels).bit_length())  # keeps sums of whole numbers exact
        self.weights = np.ones(len(levels))
        if weights is not None:
            self.weights = np.ceil(weights / weights.max() * self.unit)
        totals = np.bincount(levels, self.weights, n_levels + 1)
        sums = self._class_sums(n_levels + 1) if n_classes else self._value_sums(n_levels + 1)
        self.prior = _PRIOR_ROWS * totals.sum() / np.count_nonzero(self.weights)
        self.mean = sums.sum(0) / totals.sum()
        self.totals, self.sums = totals[:-1], sums[:-1]

    def points(self) -> np.ndarray:
        return self.shrunk(self.sums, self.totals)

    def shrunk(self, sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return (sums - totals[:, None] * self.mean) / (totals + self.prior)[:, None]

    def _places(self) -> list[np.ndarray]:
        """For each output, a point for each class."""
        total = sum(self.n_classes)
        if self.n_classes == (2,):
            return [np.array([[0.0], [1.0]])]
        if total <= _AXES:
            places = np.eye(total)
        else:
            places = np.random.RandomState(0).randint(-4, 5, (total, _AXES)).astype(np.float64)
        return np.split(places, np.cumsum(self.n_classes)[:-1])

    def _class_sums(self, size: int) -> np.ndarray:
        sums: Any = 0.0
        for labels, places in zip(self.targets.T, self._places(), strict=True):
            counts = sparse.csr_array((self.weights, (self.levels, labels)), (size, len(places)))
            sums = sums + counts @ places
        return sums

    def _values(self) -> np.ndarray:
        """The targets, centred and brought within 1."""
        counted = self.targets[self.weights > 0] / 2
        middle = np.quantile(counted, 0.5, axis=0, method="lower")
        reach = np.abs(counted - middle).max() or 1.0
        return np.clip(self.targets / 2 - middle, -reach, reach) / reach

    def _value_sums(self, size: int) -> np.ndarray:
        sums = np.zeros((size, self.targets.shape[1]))
        for output, values in enumerate(self._values().T):
            rest, step = values * self.weights, self.weights.max() / self.unit
            for _ in range(2):  # the second digit keeps what one huge outlier would round away
                digits = np.rint(rest / step)
                sums[:, output] += np.bincount(self.levels, digits, size) * step
                rest, step = rest - digits * step, step / self.unit
        return sums

    def telling(self, levels: np.ndarray) -> np.ndarray:
        """For each of these levels, whether its mean target is more signal than noise.

        The evidence is the products of two rows of one level, which average 0 by chance.
        """
        chosen = np.zeros(len(self.totals) + 1, bool)
        chosen[levels] = True
        rows = np.flatnonzero(chosen[self.levels] & (self.weights > 0))
        level, weights = self.levels[rows], self.weights[rows]
        counts = np.maximum(np.bincount(level, minlength=len(chosen)), 1)
        result, scores, agreements = np.zeros(len(chosen), bool), [], []
        for axis in self._axes(rows) if counts.max() > 1 else ():
            if axis.min() == axis.max():
                continue
            moments = (axis - np.average(axis, weights=weights)) * weights
            moments /= np.abs(moments).max()
            squares = moments * moments
            sums, own = (np.bincount(level, terms, len(chosen)) for terms in (moments, squares))
            products = (sums * sums - own) / (counts * squares.mean())
            result |= products > _STANDS_OUT
            scores.append(products.sum() / np.sqrt(2 * (1 - 1 / counts).sum()))
            agreements.append(products.sum() / (counts - 1).sum())
        if scores and max(*scores, sum(scores) / np.sqrt(len(scores))) > _SIGMAS:
            between = max(agreements)  # the share of a row's variance that its level explains
            result |= counts * between >= 1 - between
        return result[levels]

    def _axes(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        if self.n_classes:
            outputs = list(zip(self.targets[rows].T, self._places(), strict=True))
            for axis in range(self.sums.shape[1]):
                yield np.sum([places[labels, axis] for labels, places in outputs], 0)
        else:
            for values in self._values()[rows].T:
                yield from (values, np.sign(values))  # an outlier cannot drown the signs

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """What each of these rows added to its level's sums."""
        if not self.n_classes:
            return self._values()[rows] * self.weights[rows, None]
        outputs = zip(self.targets[rows].T, self._places(), strict=True)
        return sum(places[labels] for labels, places in outputs) * self.weights[rows, None]


def group_levels(found: LevelTargets) -> tuple[np.ndarray, int]:
    """Each level's group, and how many of the levels were placed by their targets."""
    frequent, telling, silent = _classify(found)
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


def stand_ins(found: LevelTargets, groups: np.ndarray) -> np.ndarray:
    """The level that stands for each row's in an out-of-bag score; one past the last is missing.

    A row's own target helped to choose its group, which would flatter that score. Where a level of
    few rows would have joined another group without it, the most alike level stands in. A larger
    level stands for itself, since a stand-in loses what the trees learnt of that level alone.
    """
    from scipy.spatial import KDTree

    result = found.levels.copy()
    telling = _classify(found)[1]
    rows = np.flatnonzero(np.isin(found.levels, telling) & (found.weights > 0))
    if not len(rows):
        return result
    placed, totals = groups[telling], found.totals[telling]
    weight = np.bincount(placed, totals)
    present = np.flatnonzero(weight)
    sums = [np.bincount(placed, axis * totals) for axis in found.points()[telling].T]
    centres = np.stack(sums, 1)[present] / weight[present, None]
    levels = found.levels[rows]
    left = found.totals[levels] - found.weights[rows]
    points = found.shrunk(found.sums[levels] - found.of_rows(rows), left)
    moved = present[KDTree(centres).query(points)[1]] != groups[levels]
    moved &= found.totals[levels] < _FEW_ROWS * found.weights[rows]
    result[rows[moved]] = telling[KDTree(found.points()[telling]).query(points[moved])[1]]
    result[rows[left <= 0]] = len(groups)  # a level that no other row has would have been unseen
    return result


def _classify(found: LevelTargets) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frequent levels, the telling ones, and the rest."""
    totals = found.totals
    frequent = np.argsort(-totals, kind="stable")[: MAX_GROUPS // 2]
    frequent = frequent[totals[frequent] > max(_FREQUENT * totals.sum(), 2 * totals.mean())]
    others = np.delete(np.arange(len(totals)), frequent)
    telling = found.telling(others)
    return frequent, others[telling], others[~telling]


def _divide(
    levels: np.ndarray, points: np.ndarray, totals: np.ndarray, n_groups: int
) -> Iterator[np.ndarray]:
    def entry(group: np.ndarray) -> tuple[float, int, np.ndarray, np.ndarray]:
        gain, side = _halve(points[group], totals[group])
        return -gain, int(group[0]), group, side

    heap = [entry(levels)]
    while len(heap) < n_groups and heap[0][0] < 0:
        _, _, group, side = heapq.heappop(heap)
        heapq.heappush(heap, entry(group[side]))
        heapq.heappush(heap, entry(group[~side]))
    return (group for _, _, group, _ in heap)


def _halve(points: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The fall in squared error from a good cut, and the side that each point takes."""
    best = 0.0, np.zeros(len(points), bool)
    if (points == points[0]).all():
        return best
    total = weights.sum()
    centred = points - (points * weights[:, None]).sum(0) / total
    moments = centred * weights[:, None]
    along = points[:, (moments * centred).sum(0).argmax()]
    for _ in range(1 if points.shape[1] == 1 else 3):
        order = np.argsort(along, kind="stable")
        below, sums = np.cumsum(weights[order])[:-1], np.cumsum(moments[order], 0)[:-1]
        gains = (sums * sums).sum(1) * total / (below * (total - below))
        gains[along[order][1:] == along[order][:-1]] = 0
        cut = gains.argmax()
        if gains[cut] <= best[0]:
            break
        best = float(gains[cut]), along <= along[order[cut]]
        along = (centred * sums[cut]).sum(1)  # the line between the halves' centres
    return best
