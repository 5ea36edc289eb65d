"""A categorical column: its levels and their groups at fit, and each row's value at any time."""

import copy
import reprlib
from collections.abc import Collection
from dataclasses import replace
from itertools import compress, repeat
from typing import Any

import numpy as np

from gputree.alerts import warn
from gputree.backends import array_module, to_host
from gputree.data.cells import Coded
from gputree.data.evidence import Evidence, LevelTargets, level_targets
from gputree.data.grouping import group_levels
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER, Column, UnseenLevelWarning
from gputree.data.stand_ins import StandIns, View
from gputree.data.values import BLANK, kind_of, plain, plain_values, wrong_kind
from gputree.kernels.table import MAX_GROUPS, Array

MAX_LEVELS = 2**24
_FEW_LONE_LEVELS = 10
_FEW_LONE_ROWS = 0.01  # of the rows


class LevelCounts:
    """The distinct plain values of a column, over any number of batches, and the rows of each."""

    def __init__(self, cells: Coded, weights: np.ndarray | None) -> None:
        _check_count(len(cells.values))
        self.values: Collection[Any] = plain_values(cells.values)
        self.declared = cells.declared
        # All the rows, and those that have weight: a level that only the others have is unseen.
        self._counts = np.stack([cells.counts, _weighted_rows(cells, weights).counts])
        self._places: dict[Any, int] = {}

    def add(self, other: "LevelCounts") -> None:
        parts = [other]
        if not self._places:  # a table that is one batch needs no such index
            parts.insert(0, copy.copy(self))
            self.values, self._counts = self._places.keys(), np.zeros((2, 0), np.int64)
        for part in parts:
            places = [self._places.setdefault(value, len(self._places)) for value in part.values]
            if len(self._places) > self._counts.shape[1]:
                self._counts = np.pad(self._counts, [(0, 0), (0, len(self._places))])
            for total, counts in zip(self._counts, part._counts, strict=True):
                np.add.at(total, np.array(places, np.intp), counts[: len(places)])
        self.declared |= other.declared
        _check_count(len(self._places))

    def as_cells(self) -> Coded:
        """Without rows, for the rules that read only the values and their counts."""
        cells = Coded(np.zeros(0, np.intp), list(self.values), self.declared)
        cells.counts = self._counts[0, : len(self.values)]
        return cells

    def describe(self, name: str | None) -> tuple[Column, np.ndarray]:
        """The column, which `grouped` completes if it has many levels; and each value's level."""
        counts = self._counts[1, : len(self.values)]
        seen = self.values if counts.all() else compress(self.values, counts.tolist())
        levels = _sorted(set(seen) - {None})
        numbers = _level_numbers(self.values, {level: k for k, level in enumerate(levels)})
        groups = np.arange(min(len(levels), MAX_GROUPS), dtype=np.uint8)
        rows = np.bincount(numbers[:-1], counts, len(levels) + 1)[:-1]
        return Column(name, CATEGORY, levels, groups, is_closed=_is_closed(rows)), numbers


def grouped(column: Column, found: LevelTargets) -> Column:
    groups, n_by_target = group_levels(found)
    return replace(column, groups=groups, explained_by_grouping=n_by_target / found.n_rows)


def learn_levels(name: str | None, cells: Coded, evidence: Evidence) -> tuple[Column, Array]:
    """Of a table that is one batch: the column's description, and each row's encoded value."""
    column, numbers = LevelCounts(cells, evidence.weights).describe(name)
    if column.has_many_levels:
        levels = numbers[to_host(cells.codes)]
        column = grouped(column, level_targets(levels, len(column.levels), evidence))
    return column, _encoded(cells, numbers, column)


def check_levels(
    cells: Coded, column: Column, feature: int, warned: set[int] | None = None
) -> np.ndarray:
    """`_level_numbers` among a fitted column's levels, if the values suit it.

    `warned` collects the features that have warned, so that further batches do not.
    """
    values = plain_values(cells.values)
    given, fitted = kind_of(set(map(type, values))), kind_of(column.level_types)
    alike = given == fitted or {given, fitted} == {NUMBER, BOOLEAN} or BLANK in (given, fitted)
    # Every value would be unseen, which is a slip of type and not a column of new levels.
    if not alike and column.level_types.isdisjoint(map(type, values)):
        raise wrong_kind(given, fitted)
    numbers = _level_numbers(values, column.level_numbers)
    warned = set() if warned is None else warned
    if column.is_closed and feature not in warned and len(column.levels) in numbers[:-1].tolist():
        _warn_of_unseen(cells, numbers, column, feature, warned)
    return numbers


def encode_levels(
    cells: Coded, column: Column, feature: int, warned: set[int] | None = None
) -> Array:
    """Each row's encoded value; NaN where it is missing or unseen."""
    return _encoded(cells, check_levels(cells, column, feature, warned), column)


def levels_of_rows(cells: Coded, column: Column) -> np.ndarray:
    """Each training row's level, without checks. Missing and unseen are one past the levels."""
    numbers = _level_numbers(plain_values(cells.values), column.level_numbers)
    return numbers.take(to_host(cells.codes))


def encode_left_out(cells: Coded, column: Column, evidence: Evidence, view: View) -> np.ndarray:
    """Each training row's encoded value for an out-of-bag score: that of its level's stand-in."""
    levels = levels_of_rows(cells, column)
    stand_ins = StandIns(level_targets(levels, len(column.levels), evidence))
    return column.encoded.take(stand_ins.of(levels, evidence, view))


def _check_count(n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"it has at least {n_levels:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Drop it if it only names the rows"
        )


def _weighted_rows(cells: Coded, weights: np.ndarray | None) -> Coded:
    if weights is None or weights.all():
        return cells
    return Coded(to_host(cells.codes)[weights > 0], cells.values)


def _is_closed(rows: np.ndarray) -> bool:
    """From each level's rows. A new row's level is new about as often as a row here was alone."""
    lone = np.count_nonzero(rows == 1)
    return bool(lone < min(_FEW_LONE_LEVELS, _FEW_LONE_ROWS * rows.sum()))


def _warn_of_unseen(
    cells: Coded, numbers: np.ndarray, column: Column, feature: int, warned: set[int]
) -> None:
    for code in np.flatnonzero(numbers[:-1] == len(column.levels)).tolist():
        value = plain(cells.values[code])
        if value is not None and (not cells.declared or cells.counts[code]):
            warned.add(feature)
            warn(
                f"Column {column.name or feature!r} of X has {reprlib.repr(value)}, which is read "
                f"as missing because the model was not fitted on it. Its levels are "
                f"{reprlib.repr(list(column.levels[:7]))}.",
                UnseenLevelWarning,
            )
            return


def _sorted(levels: set[Any]) -> tuple[Any, ...]:
    try:
        return tuple(sorted(levels))
    except TypeError:
        return tuple(sorted(levels, key=lambda level: (type(level).__name__, level)))


def _level_numbers(values: Collection[Any], index: dict[Any, int]) -> np.ndarray:
    """Each value's level, and last that of code -1. Missing and unseen are one past the levels."""
    found = map(index.get, [*values, None], repeat(len(index)))
    return np.fromiter(found, np.intp, len(values) + 1)


def _encoded(cells: Coded, numbers: np.ndarray, column: Column) -> Array:
    lookup = column.encoded.take(numbers)
    return array_module(cells.codes).asarray(lookup)[cells.codes]  # `take` would widen the codes
