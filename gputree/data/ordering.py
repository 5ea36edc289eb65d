"""A column that is not categorical, as the numbers that its thresholds compare."""

import datetime as dt

import numpy as np

from gputree.data.cells import Cells, Coded, Ordered
from gputree.data.schema import BOOLEAN, DATE, DURATION, EPOCH, NUMBER
from gputree.data.values import MICROSECOND, TEXT, kind_of, plain_values, wrong_kind
from gputree.kernels.table import Array


def put_in_order(cells: Cells) -> Ordered:
    """Coded numbers, dates or durations as what they stand for. Text must spell numbers."""
    if not isinstance(cells, Coded):
        return cells
    values = plain_values(cells.values)
    kind = kind_of(set(map(type, values)))
    if kind in (DATE, DURATION):
        origin = EPOCH if kind == DATE else dt.timedelta()
        values = [None if value is None else (value - origin) // MICROSECOND for value in values]
    try:
        lookup = np.array([*values, None], object).astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"it is not categorical, yet does not hold numbers ({error}). Give it numbers, "
            "or make it one of the categorical_features when you fit"
        ) from None
    return Ordered(NUMBER if kind == TEXT else kind, lookup.take(cells.codes))


def encode_ordered(cells: Cells, fitted: str) -> Array:
    """The numbers of a column that had the kind `fitted` at fit."""
    kind, data, _ = put_in_order(cells)
    alike = kind == fitted or {kind, fitted} == {NUMBER, BOOLEAN}
    if not alike and bool((data == data).any()):
        raise wrong_kind(kind, fitted)
    return data
