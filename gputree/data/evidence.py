"""What the training rows say about each level of a column, as integer sums that batches add up.

A `Spread` of the targets and weights gives the `Scale` that brings them within 1. On that scale a
batch's rows become a tally for each output, by level and class; a regression target's class is its
side of the middle. `LevelTargets` reads the tallies of the whole table.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gputree.data.sums import Tally, tally

_PRIOR_ROWS = 1.0  # rows of the overall mean that are added to each level
_AXES = 32  # more classes than this are placed at fixed random points in so many dimensions
_RANGES = 4096  # of a regression target, among which its middle is found
_SIDES = np.array([[-1.0], [0.0], [1.0]])


class Evidence(NamedTuple):
    """Some training rows, by which levels are grouped."""

    targets: np.ndarray
    n_classes: tuple[int, ...]
    weights: np.ndarray | None


class _Ranges(NamedTuple):
    """Values counted by their leading bits, of which as many are kept as `_RANGES` allows."""

    least: np.ndarray  # of each range, sorted
    counts: np.ndarray
    dropped_bits: int
    greatest: float

    def coarsened(self) -> "_Ranges":
        bits, dropped = self.least.view(np.uint64), self.dropped_bits
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= _RANGES:
            dropped = max(dropped, int(np.partition(changes, -_RANGES)[-_RANGES]).bit_length())
        starts = np.flatnonzero(np.r_[True, changes >= 2**dropped])
        counts = np.add.reduceat(self.counts, starts)
        return _Ranges(self.least[starts], counts, dropped, self.greatest)

    def merged(self, other: "_Ranges") -> "_Ranges":
        least, counts = np.r_[self.least, other.least], np.r_[self.counts, other.counts]
        order, dropped = np.argsort(least), max(self.dropped_bits, other.dropped_bits)
        greatest = max(self.greatest, other.greatest)
        return _Ranges(least[order], counts[order], dropped, greatest).coarsened()

    def middle(self) -> float:
        ends = np.cumsum(self.counts)
        return self.least[np.searchsorted(2 * ends, ends[-1])]


def _ranges(values: np.ndarray) -> _Ranges:
    values = values + 0.0  # a copy, without -0.0
    values.sort()
    return _Ranges(values, np.broadcast_to(1, len(values)), 0, values[-1]).coarsened()


class Spread(NamedTuple):
    """The greatest weight, and how each regression target lies, among rows that have weight."""

    heaviest: float
    outputs: tuple[_Ranges, ...]

    def merged(self, other: "Spread") -> "Spread":
        outputs = tuple(map(_Ranges.merged, self.outputs, other.outputs))
        return Spread(max(self.heaviest, other.heaviest), outputs or self.outputs or other.outputs)

    def scale(self, n_rows: int, n_classes: tuple[int, ...]) -> "Scale":
        middles = np.array([ranges.middle() for ranges in self.outputs]) / 2
        ends = np.array([(r.least[0], r.greatest) for r in self.outputs]).reshape(-1, 2) / 2
        reach = np.abs(ends - middles[:, None]).max(initial=0) or 1.0
        return Scale(n_rows, n_classes, self.heaviest, middles, reach)


def spread_of(evidence: Evidence) -> Spread:
    targets, n_classes, weights = evidence
    heaviest = 1.0 if weights is None else float(weights.max())
    if n_classes or not heaviest:
        return Spread(heaviest, ())
    counted = targets if weights is None or weights.all() else targets[weights > 0]
    return Spread(heaviest, tuple(map(_ranges, counted.astype(np.float64, copy=False).T)))


class Scale(NamedTuple):
    n_rows: int
    n_classes: tuple[int, ...]
    heaviest: float
    middles: np.ndarray  # halved, as is the reach, so that no difference overflows
    reach: float

    @property
    def unit(self) -> float:
        """The integer that stands for 1, so that no sum over the rows overflows."""
        return 2.0 ** (62 - self.n_rows.bit_length())

    def weights(self, weights: np.ndarray) -> np.ndarray:
        """Within 1, and so coarse that float64 holds their sums."""
        steps = self.unit / 2**10
        return np.maximum(np.ceil(weights / self.heaviest * steps), weights > 0) / steps

    def values(self, targets: np.ndarray) -> np.ndarray:
        """The regression targets of rows that have weight, centred and brought within 1."""
        return (targets / 2 - self.middles) / self.reach

    def tallies(self, levels: np.ndarray, evidence: Evidence) -> list[Tally]:
        """For each output. `levels` has each row's, and one past the last where it is missing.

        The sums are of rows, weights w and w², and for a regression target t, two digits each of
        wt, w²t and w²t². The second keeps what one huge outlier would round away.
        """
        targets, _, weights = evidence
        if weights is not None:
            if not weights.all():
                levels, targets, weights = (a[weights > 0] for a in (levels, targets, weights))
            weights = self.weights(weights)
        result = []
        for output, column in enumerate((targets if self.n_classes else self.values(targets)).T):
            if self.n_classes:
                keys = levels * self.n_classes[output]
                np.add(keys, column, out=keys, casting="unsafe")
            else:
                keys = levels * len(_SIDES) + (column > 0) + (column >= 0)
            (keys, sums), rows = tally(keys, self._amounts(column, weights))
            if weights is None:  # then w and w² are 1, and need no sums of their own
                sums = [*[rows * int(self.unit)] * 2, *sums[:2], *sums]
            result.append(Tally(keys, [rows, *sums]))
        return result

    def _amounts(self, targets: np.ndarray, weights: np.ndarray | None) -> Iterator[np.ndarray]:
        factors: list[Any] = [self.unit]
        if weights is not None:
            factors = [weights * self.unit, np.ceil(weights * weights * self.unit)]
            yield from (factor.astype(np.int64) for factor in factors)
        if not self.n_classes:
            for factor in factors:
                yield from self._digits(factor * targets)
            yield from self._digits(factors[-1] * targets * targets)

    def _digits(self, terms: np.ndarray) -> Iterator[np.ndarray]:
        yield terms.astype(np.int64)
        terms -= np.trunc(terms)
        terms *= self.unit
        yield terms.astype(np.int64)


class Axis(NamedTuple):
    """For each level, sums over its rows of their weight w and one number t that they have."""

    wt: np.ndarray
    wwt: np.ndarray
    wwtt: np.ndarray


class LevelTargets:
    """The rows, the weight and the target sums of each level of one column."""

    def __init__(self, tallies: Sequence[Tally], n_levels: int, scale: Scale) -> None:
        self.scale, self._tallies, self._size = scale, tallies, n_levels + 1
        rows, totals, squares = (self._by_level(0, amount) for amount in range(3))
        totals, squares = totals / scale.unit, squares / scale.unit
        if scale.n_classes:
            places = enumerate(_places(scale.n_classes))
            sums: Any = sum(self._by_class(output, 1) @ points for output, points in places)
        else:
            sums = np.stack([self._of_digits(output, 3) for output in range(len(tallies))], 1)
        self.n_rows = int(rows.sum())  # that have weight
        self.prior = _PRIOR_ROWS * totals.sum() / self.n_rows
        self.mean = sums.sum(0) / totals.sum()
        self.rows, self.totals, self.squares = rows[:-1], totals[:-1], squares[:-1]
        self.sums = sums[:-1]

    def points(self) -> np.ndarray:
        return self.shrunk(self.sums, self.totals)

    def shrunk(self, sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return (sums - totals[:, None] * self.mean) / (totals + self.prior)[:, None]

    def of_rows(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What rows with these targets and scaled weights added to their levels' sums."""
        if not self.scale.n_classes:
            return self.scale.values(targets) * weights[:, None]
        outputs = zip(targets.T, _places(self.scale.n_classes), strict=True)
        return sum(places[labels] for labels, places in outputs) * weights[:, None]

    def axes(self) -> Iterator[Axis]:
        """Each way in which the rows of a level may be alike."""
        n_classes = self.scale.n_classes
        for output in range(len(self._tallies)):
            if not n_classes:
                yield Axis(*(self._of_digits(output, amount)[:-1] for amount in (3, 5, 7)))
            weights, squares = (self._by_class(output, amount)[:-1] for amount in (1, 2))
            # An outlier cannot drown the sides.
            for t in (_places(n_classes[output : output + 1])[0] if n_classes else _SIDES).T:
                yield Axis(weights @ t, squares @ t, squares @ (t * t))

    def _width(self, output: int) -> int:
        return self.scale.n_classes[output] if self.scale.n_classes else len(_SIDES)

    def _by_level(self, output: int, amount: int) -> np.ndarray:
        keys, sums = self._tallies[output]
        result = np.zeros(self._size, np.int64)
        np.add.at(result, keys // self._width(output), sums[amount])
        return result

    def _of_digits(self, output: int, amount: int) -> np.ndarray:
        first, second = self._by_level(output, amount), self._by_level(output, amount + 1)
        return (first + second / self.scale.unit) / self.scale.unit

    def _by_class(self, output: int, amount: int) -> sparse.csr_array:
        (keys, sums), width = self._tallies[output], self._width(output)
        cells = sums[amount] / self.scale.unit, np.divmod(keys, width)
        return sparse.csr_array(cells, (self._size, width))


def level_targets(levels: np.ndarray, n_levels: int, evidence: Evidence) -> LevelTargets:
    """Of a table that is one batch."""
    scale = spread_of(evidence).scale(len(levels), evidence.n_classes)
    return LevelTargets(scale.tallies(levels, evidence), n_levels, scale)


def _places(n_classes: tuple[int, ...]) -> list[np.ndarray]:
    """For each output, a point for each class."""
    total = sum(n_classes)
    if n_classes == (2,):
        return [np.array([[0.0], [1.0]])]
    if total <= _AXES:
        places = np.eye(total)
    else:
        places = np.random.RandomState(0).randint(-4, 5, (total, _AXES)).astype(np.float64)
    return np.split(places, np.cumsum(n_classes)[:-1])
