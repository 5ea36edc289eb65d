"""Single cells as plain Python values, which are alike whichever container held them."""

import datetime as dt
import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from gputree.data.schema import BOOLEAN, DATE, DURATION, EPOCH, NUMBER

BLANK = "blank"  # the kind of a column with no value, which suits every other kind
TEXT = "text"
TYPES: dict[str, set[type]] = {  # of each kind's plain values; any others are text
    BLANK: set(),
    BOOLEAN: {bool},
    NUMBER: {bool, int, float},
    DATE: {dt.datetime},
    DURATION: {dt.timedelta},
}
MICROSECOND = dt.timedelta(microseconds=1)


def objects(values: Any) -> np.ndarray:
    """A 1-D array of these very objects, even where they are tuples."""
    return np.fromiter(values, object, len(values))


def code_items(items: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each item's position among the distinct items, and those."""
    try:
        index = {value: code for code, value in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise _not_a_cell(str(error)) from None
    return np.fromiter(map(index.__getitem__, items), np.intp, len(items)), list(index)


def is_missing(value: Any) -> bool:
    """None, any NaN or NaT, and pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def plain(value: Any) -> Any:
    """The one Python value that stands for this cell, whichever container it came from."""
    if type(value) in (str, int, bool, bytes):
        return value
    if is_missing(value):
        return None
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, (np.bool_, np.str_, np.bytes_)):
        return value.item()
    if isinstance(value, (numbers.Real, Decimal)):
        whole = isinstance(value, numbers.Integral) or float(value).is_integer()
        return int(value) if whole else float(value)  # type: ignore[arg-type]
    if type(value).__name__ == "Period":
        value = value.start_time
    if isinstance(value, dt.datetime):
        naive = dt.datetime.combine(value.date(), value.time())
        return naive - (value.utcoffset() or dt.timedelta())
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.time):
        return dt.datetime.combine(EPOCH, value, None) - EPOCH
    if isinstance(value, dt.timedelta):
        return MICROSECOND * (value // MICROSECOND)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Complex) or type(value).__repr__ is object.__repr__:
        raise _not_a_cell(f"a {type(value).__name__}")
    return str(value)  # intervals, enum members, UUIDs, tuples


def past_microsecond(time: Any) -> float:
    """The part of a microsecond that `plain` drops from a date or a duration."""
    time = getattr(time, "asm8", time)  # pandas', as NumPy's
    if not isinstance(time, (np.datetime64, np.timedelta64)):
        return 0.0
    return float((time - time.astype(f"{time.dtype.kind}8[us]")) / np.timedelta64(1, "us"))


def plain_values(values: Sequence[Any]) -> Sequence[Any]:
    return values if set(map(type, values)) <= {str, int} else list(map(plain, values))


def kind_of(types: set[type]) -> str:
    """The kind of a column whose plain values have these types."""
    types = types - {type(None)}
    for kind, allowed in TYPES.items():
        if types <= allowed:
            return kind
    return TEXT


def _not_a_cell(found: str) -> TypeError:
    return TypeError(f"each argument must be a string, a date or a real number; found {found}")


def wrong_kind(given: str, fitted: str) -> ValueError:
    return ValueError(
        f"it holds {given} values, but held {fitted} values at fit. Convert it to that type"
    )
