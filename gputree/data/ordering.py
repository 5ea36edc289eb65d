"""A column that is not categorical, as the numbers that its thresholds compare."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from gputree.data.cells import Cells, Coded, Ordered
from gputree.data.schema import BOOLEAN, DATE, DURATION, EPOCH, NUMBER
from gputree.data.spelling import is_gap, read_date, read_number, spelled_kind
from gputree.data.values import (
    MICROSECOND,
    TEXT,
    TYPES,
    kind_of,
    past_microsecond,
    plain,
    plain_values,
    wrong_kind,
)
from gputree.kernels.table import Array


def find_kind(cells: Coded) -> str:
    """The kind of the values; for text, or a mixture, the numbers or dates that it spells."""
    values = plain_values(cells.values)
    types = set(map(type, values))
    if (kind := kind_of(types)) != TEXT:
        return kind
    texts = values if types == {str} else list(map(_as_text, values))
    counts = cells.counts
    if not counts.all():
        texts, counts = list(compress(texts, counts.tolist())), counts[counts > 0]
    spelled = spelled_kind(texts, counts)
    return spelled if spelled in (NUMBER, DATE) else TEXT


def spells_only_gaps(cells: Coded) -> bool:
    """Whether the cells would all be missing in a column of numbers or dates."""
    values = map(plain, compress(cells.values, cells.counts))
    return all(is_gap(_as_text(value).strip()) for value in values)


def put_in_order(cells: Cells, expected: str = NUMBER, first_row: int = 0) -> Ordered:
    """Coded numbers, dates or durations as what they stand for. Text must spell `expected`."""
    if not isinstance(cells, Coded):
        return cells
    values = plain_values(cells.values)
    kind = kind_of(set(map(type, values)))
    if kind == TEXT:
        if expected == NUMBER:
            with suppress(TypeError, ValueError, OverflowError):  # quick, where no text is a gap
                return Ordered(NUMBER, _numbers(values).take(cells.codes))
        values = _read_texts(values, cells, expected, first_row)
        kind = kind_of(set(map(type, values)))
    if kind == BOOLEAN:  # as a frame gives booleans with gaps
        return Ordered(kind, _numbers(values).astype(np.float32).take(cells.codes))
    if kind in (DATE, DURATION):
        origin = EPOCH if kind == DATE else dt.timedelta()
        values = [
            None if value is None else (value - origin) // MICROSECOND + past_microsecond(given)
            for value, given in zip(values, cells.values, strict=True)
        ]
    try:
        return Ordered(kind, _numbers(values).take(cells.codes))
    except OverflowError:
        raise ValueError("it holds an integer too large for float64") from None


def encode_ordered(cells: Cells, fitted: str, first_row: int = 0) -> Array:
    """The numbers of a column that had the kind `fitted` at fit."""
    expected = NUMBER if fitted == BOOLEAN else fitted
    kind, data, _ = put_in_order(cells, expected, first_row)
    if (NUMBER if kind == BOOLEAN else kind) != expected and bool((data == data).any()):
        raise wrong_kind(kind, fitted)
    return data


def _numbers(values: Sequence[Any]) -> np.ndarray:
    """Each value's number, and last that of code -1."""
    return np.array([*values, None], object).astype(np.float64)


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value.decode("latin-1") if type(value) is bytes else str(value)


def _read_texts(values: Sequence[Any], cells: Coded, expected: str, first_row: int) -> list[Any]:
    """The values with each text read, and all of the expected kind or None."""
    read = read_date if expected == DATE else read_number
    fits = {type(None), *TYPES[expected]}
    result, strays = [], []
    for code, value in enumerate(values):
        try:
            found = read(_as_text(value)) if type(value) in (str, bytes) else value
        except ValueError:
            found = value
        if type(found) not in fits:
            if cells.counts[code]:  # a category dtype may list a value that no row has
                strays.append(code)
            found = None
        result.append(found)
    if strays:
        row = int(np.isin(cells.codes, strays).argmax())
        raise _stray(values[cells.codes[row]], first_row + row, expected)
    return result


def _stray(value: Any, row: int, expected: str) -> ValueError:
    wanted = "an ISO date such as 2024-01-31" if expected == DATE else f"a {expected}"
    return ValueError(
        f"{_as_text(value)[:60]!r} in row {row} is not {wanted}. Correct it, or leave it blank. "
        "If the column holds categories, fit with it as a category dtype or in categorical_features"
    )
