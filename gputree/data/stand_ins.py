"""An out-of-bag score unflattered by a row's own target, which helped to group its level.

Where the trees treat like levels alike, the fair prediction is that for the level most like the
row's own would be without the row. Where they tell each level apart, the groups give little away,
and such a stand-in would lose all that they learnt of the level. So the rows are predicted in three
views. A stand-in costs both the flattery and what was learnt of the level; a stand-in that was
chosen with the row costs only the second. Their ratio sets how many rows are scored by a stand-in.
"""

import enum
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gputree.data.evidence import Evidence, LevelTargets
from gputree.data.grouping import classify_levels
from gputree.data.schema import Schema

_HARMLESS = 0.002  # levels placed by their targets, for each row; R² moves by twice that at most
_POWER = 3  # of the ratio. On generated tables, 1 and 2 left the score too low.
_GOLDEN = 0.6180339887498949  # its multiples pick any share of the rows evenly

Votes = tuple[np.ndarray, np.ndarray]  # each row's mean value, and the trees that left it out


class View(enum.Enum):
    """Which level a row is given. In all of them, a level that no other row has is unseen."""

    OWN = enum.auto()
    LEFT_OUT = enum.auto()  # the most like its own would be without the row
    ALIKE = enum.auto()  # where that is another level, the most like its own is with the row


class StandIns:
    """Of one column."""

    def __init__(self, found: LevelTargets) -> None:
        from scipy.spatial import KDTree

        self._found, self._telling = found, classify_levels(found)[1]
        # Many levels may share a point. One does for all, and a search among them is slow.
        points, first, self._place = _distinct_rows(found.points()[self._telling])
        self._points, self._first = KDTree(points), self._telling[first]
        self._is_telling = np.zeros(len(found.totals) + 1, bool)
        self._is_telling[self._telling] = True

    def of(self, levels: np.ndarray, evidence: Evidence, view: View) -> np.ndarray:
        """For rows that have these levels; one past the last is missing."""
        found, result, (targets, _, given) = self._found, levels.copy(), evidence
        weights = np.ones(len(levels)) if given is None else found.scale.weights(given)
        rows = np.flatnonzero(self._is_telling[levels] & (weights > 0))
        lone = found.rows[levels[rows]] == 1
        result[rows[lone]], rows = len(found.totals), rows[~lone]
        if view is View.OWN or not len(rows):
            return result
        levels, weights = levels[rows], weights[rows]
        left = found.sums[levels] - found.of_rows(targets[rows], weights)
        points = found.shrunk(left, found.totals[levels] - weights)
        nearest = self._points.query(points)[1]
        own = np.searchsorted(self._telling, levels)
        moved = nearest != self._place[own]
        others = self._first[nearest] if view is View.LEFT_OUT else self._alike[own]
        result[rows[moved]] = others[moved]
        return result

    @cached_property
    def _alike(self) -> np.ndarray:
        """For each telling level, another at the same point, or else one at the nearest."""
        beside = self._points.query(self._points.data, [2])[1][:, 0] % len(self._first)
        last = np.zeros_like(self._first)
        np.maximum.at(last, self._place, self._telling)
        second = np.where(last == self._first, self._first[beside], last)
        firsts = self._first[self._place]
        return np.where(firsts == self._telling, second[self._place], firsts)


def may_flatter(schema: Schema) -> bool:
    return sum(column.explained_by_grouping for column in schema.categorical.values()) > _HARMLESS


def unflattered(predict: Callable[[View], Votes], targets: np.ndarray, schema: Schema) -> Votes:
    """The out-of-bag values, from what `predict` gives for each view of the table."""
    (values, votes), (left_out, _) = predict(View.OWN), predict(View.LEFT_OUT)

    def loss(values: np.ndarray) -> float:
        return _squared_errors(values, targets, schema)[votes > 0].sum()

    share, worst = 1.0, loss(left_out)
    if (cost := worst - loss(values)) > 0:
        share = max(0.0, (worst - loss(predict(View.ALIKE)[0])) / cost) ** _POWER
    rows = np.arange(len(values)) * _GOLDEN % 1 < share
    values[rows] = left_out[rows]
    return values, votes


def _squared_errors(values: np.ndarray, targets: np.ndarray, schema: Schema) -> np.ndarray:
    """Each row's, give or take a constant."""
    if schema.classes:
        starts = np.cumsum([0, *map(len, schema.classes[:-1])])
        right = np.take_along_axis(values, targets.astype(np.intp) + starts, 1)
        return np.einsum("ij,ij->i", values, values) - 2 * right.sum(1)
    spans = np.ptp(targets / 2, axis=0)
    return np.square((values / 2 - targets / 2) / np.where(spans > 0, spans, 1)).sum(1)


def _distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distinct, first, places = np.unique(points, True, True, axis=0)
    return distinct, first, places.ravel()
