"""A categorical column: its levels and their groups at fit, and each row's value at any time."""

import reprlib
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from gputree.alerts import warn
from gputree.backends import array_module, to_host
from gputree.data.cells import Coded
from gputree.data.grouping import LevelTargets, group_levels, stand_ins
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER, Column, UnseenLevelWarning
from gputree.data.values import BLANK, kind_of, plain, plain_values, wrong_kind
from gputree.kernels.table import MAX_GROUPS, Array

MAX_LEVELS = 2**24
_FEW_LONE_LEVELS = 10
_FEW_LONE_ROWS = 0.01  # of the rows


class Evidence(NamedTuple):
    """What the training rows say, by which levels are grouped."""

    targets: np.ndarray
    n_classes: tuple[int, ...]
    weights: np.ndarray | None


def learn_levels(name: str | None, cells: Coded, evidence: Evidence) -> tuple[Column, Array]:
    """The column's description, and each row's encoded value."""
    if len(cells.values) > MAX_LEVELS:
        raise ValueError(
            f"it has {len(cells.values):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Drop it if it only names the rows"
        )
    values, counted = plain_values(cells.values), _weighted_rows(cells, evidence.weights)
    counts = counted.counts
    seen = values if counts.all() else [values[code] for code in np.flatnonzero(counts).tolist()]
    levels = _sorted(set(seen) - {None})
    numbers = _level_numbers(values, {level: k for k, level in enumerate(levels)})
    groups, n_by_target = np.arange(min(len(levels), MAX_GROUPS), dtype=np.uint8), 0
    if len(levels) > MAX_GROUPS:
        groups, n_by_target = group_levels(_level_targets(cells, numbers, len(levels), evidence))
    rows = np.bincount(numbers[:-1], counts, len(levels) + 1)[:-1]
    explained = n_by_target / len(counted.codes)
    column = Column(name, CATEGORY, levels, groups, explained, is_closed=_is_closed(rows))
    return column, _encoded(cells, numbers, column)


def encode_levels(cells: Coded, column: Column, feature: int) -> Array:
    """Each row's encoded value; NaN where it is missing or unseen."""
    numbers = _find_levels(cells, column)
    if column.is_closed and len(column.levels) in numbers[:-1].tolist():
        _warn_of_unseen(cells, numbers, column, feature)
    return _encoded(cells, numbers, column)


def encode_left_out(cells: Coded, column: Column, evidence: Evidence) -> np.ndarray:
    """Each training row's encoded value for an out-of-bag score: that of its level's stand-in."""
    found = _level_targets(cells, _find_levels(cells, column), len(column.levels), evidence)
    return column.encoded.take(stand_ins(found, column.groups))


def _weighted_rows(cells: Coded, weights: np.ndarray | None) -> Coded:
    """A row of weight 0 is absent, so a level that only such rows have is unseen."""
    if weights is None or weights.all():
        return cells
    return Coded(to_host(cells.codes)[weights > 0], cells.values)


def _is_closed(rows: np.ndarray) -> bool:
    """From each level's rows. A new row's level is new about as often as a row here was alone."""
    lone = np.count_nonzero(rows == 1)
    return bool(lone < min(_FEW_LONE_LEVELS, _FEW_LONE_ROWS * rows.sum()))


def _warn_of_unseen(cells: Coded, numbers: np.ndarray, column: Column, feature: int) -> None:
    for code in np.flatnonzero(numbers[:-1] == len(column.levels)).tolist():
        value = plain(cells.values[code])
        if value is not None and (not cells.declared or cells.counts[code]):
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


def _level_numbers(values: Sequence[Any], index: dict[Any, int]) -> np.ndarray:
    """Each value's level, and last that of code -1. Missing and unseen are one past the levels."""
    found = map(index.get, [*values, None], repeat(len(index)))
    return np.fromiter(found, np.intp, len(values) + 1)


def _find_levels(cells: Coded, column: Column) -> np.ndarray:
    """`_level_numbers` among a fitted column's levels."""
    values = plain_values(cells.values)
    given, fitted = kind_of(set(map(type, values))), kind_of(column.level_types)
    alike = given == fitted or {given, fitted} == {NUMBER, BOOLEAN} or BLANK in (given, fitted)
    # Every value would be unseen, which is a slip of type and not a column of new levels.
    if not alike and column.level_types.isdisjoint(map(type, values)):
        raise wrong_kind(given, fitted)
    return _level_numbers(values, column.level_numbers)


def _level_targets(
    cells: Coded, numbers: np.ndarray, n_levels: int, evidence: Evidence
) -> LevelTargets:
    return LevelTargets(numbers.take(to_host(cells.codes)), n_levels, *evidence)


def _encoded(cells: Coded, numbers: np.ndarray, column: Column) -> Array:
    lookup = column.encoded.take(numbers)
    return array_module(cells.codes).asarray(lookup).take(cells.codes)
