"""Labels, levels and parameter values as JSON, with their types kept and nothing pickled.

JSON's own scalars stand for themselves. Anything else is a list: a tag, then the value's parts.
Reading a value takes time and memory in step with its text.
"""

import datetime as dt
import json
import math
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from gputree.data.schema import find_zone
from gputree.model_file.checks import check_hashes, read_dtype, require

_MOST_DIGITS = 4300  # as Python allows an int's text
_LONGEST_TIME = 100  # characters that pandas is given to parse


def to_bytes(value: Any) -> np.ndarray:
    """`to_json` as an array, for what is too long for a file's header."""
    return np.frombuffer(json.dumps(to_json(value)).encode(), np.uint8)


def from_bytes(stored: np.ndarray) -> Any:
    return from_json(json.loads(stored.tobytes()))


def to_json(value: Any) -> Any:
    """Raises TypeError for a value that only pickle could bring back."""
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return ["scalar", value.dtype.str, int(value.astype(np.int64))]
    if isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if kind in (float, dt.date, dt.time, Fraction, uuid.UUID):
        return [kind.__name__, str(value)]
    if kind is Decimal:
        return _tried(value, ["Decimal", str(value)])
    if kind is bytes:
        return ["bytes", value.hex()]
    if isinstance(value, dt.datetime):
        tag = "Timestamp" if getattr(value, "nanosecond", 0) else "datetime"
        return [tag, value.isoformat(), getattr(value.tzinfo, "key", None)]
    if isinstance(value, dt.timedelta):
        if getattr(value, "nanoseconds", 0):
            return ["Timedelta", value.value]  # type: ignore[attr-defined]
        return ["timedelta", value // dt.timedelta(microseconds=1)]
    if isinstance(value, tuple):
        return ["tuple", *map(to_json, value)]
    if isinstance(value, dict):
        check_hashes(value)
        return ["dict", *map(to_json, value.items())]
    if kind.__module__.startswith("pandas") and kind.__name__ == "Interval":
        return _tried(value, ["Interval", *map(to_json, (value.left, value.right, value.closed))])
    if kind.__module__.startswith("pandas") and kind.__name__ == "Period":
        return _tried(value, ["Period", str(value), value.freqstr])
    if kind in (list, range) or np.ndim(value) == 1:
        return ["list", *map(to_json, value)]
    raise _needs_pickle(value)


def _tried(value: Any, stored: list[Any]) -> list[Any]:
    """For the types of which some values do not come back from their text."""
    with suppress(ValueError, ArithmeticError):
        if from_json(stored) == value:
            return stored
    raise _needs_pickle(value)


def _needs_pickle(value: Any) -> TypeError:
    return TypeError(
        f"The {type(value).__name__} {value!r} cannot be stored without pickle. "
        "Use text, numbers or dates in its place, or pickle the model."
    )


def from_json(stored: Any) -> Any:
    if not isinstance(stored, (list, dict)):
        return stored
    match stored:
        case ["list", *parts]:
            return [from_json(part) for part in parts]
        case ["tuple", *parts]:
            return tuple(map(from_json, parts))
        case ["dict", *parts]:
            pairs = [from_json(part) for part in parts]
            check_hashes([key for key, _ in pairs])
            return dict(pairs)
        case [str(tag), str(text)] if tag in _FROM_TEXT:
            return _FROM_TEXT[tag](text)
        case ["scalar", str(dtype), int(ticks)] if read_dtype(dtype).kind in "mM":
            return np.int64(ticks).astype(dtype)
        case ["timedelta", int(microseconds)]:
            return dt.timedelta(microseconds=microseconds)
        case ["datetime", str(text), str() | None as zone]:
            return _in_zone(dt.datetime.fromisoformat(text), zone)
        case ["Timestamp" | "Timedelta" | "Period" | "Interval", *_]:
            return _from_pandas(stored)
    raise _unknown(stored)


def _from_pandas(stored: list[Any]) -> Any:
    import pandas

    match stored:
        case ["Timestamp", str(text), str() | None as zone] if len(text) <= _LONGEST_TIME:
            return _in_zone(pandas.Timestamp(text), zone)
        case ["Timedelta", int(nanoseconds)]:
            return pandas.Timedelta(nanoseconds)
        case ["Period", str(text), str(span)] if len(text + span) <= _LONGEST_TIME:
            return pandas.Period(text, span)
        case ["Interval", left, right, str(closed)]:
            own = {dt.datetime: pandas.Timestamp, dt.timedelta: pandas.Timedelta}
            ends = [own[type(e)](e) if type(e) in own else e for e in map(from_json, (left, right))]
            return pandas.Interval(*ends, closed)
    raise _unknown(stored)


def _unknown(stored: Any) -> ValueError:
    return ValueError(f"{json.dumps(stored)[:60]} is not a stored value")


def _in_zone(moment: dt.datetime, name: str | None) -> dt.datetime:
    """The same instant. It keeps its bare offset where this machine lacks the zone."""
    if name and (zone := find_zone(name)):
        with suppress(OverflowError):  # at the calendar's ends
            return moment.astimezone(zone)
    return moment


def _decimal(text: str) -> Decimal:
    value = Decimal(text)
    require(abs(value.adjusted()) <= _MOST_DIGITS, f"the Decimal {text[:40]} has too many digits")
    return value


def _fraction(text: str) -> Fraction:
    # Fraction would also take an exponent, and work out its power of ten.
    require(re.fullmatch(r"-?\d+(/\d+)?", text), f"{text[:40]!r} is not a stored Fraction")
    return Fraction(text)


_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "Decimal": _decimal,
    "Fraction": _fraction,
    "UUID": uuid.UUID,
}
