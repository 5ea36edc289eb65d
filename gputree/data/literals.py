"""Labels, levels and parameter values as JSON, with their types kept and nothing pickled.

JSON's own scalars stand for themselves. Anything else is a list: a tag, then the value's parts.
"""

import datetime as dt
import json
import math
import uuid
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "Decimal": Decimal,
    "Fraction": Fraction,
    "UUID": uuid.UUID,
}


def objects(values: Any) -> np.ndarray:
    """A 1-D array of these very objects, even where they are tuples."""
    return np.fromiter(values, object, len(values))


def to_json(value: Any) -> Any:
    """Raises TypeError for a value that only pickle could bring back."""
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return ["scalar", value.dtype.str, int(value.astype(np.int64))]
    if isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if kind in (float, dt.date, dt.time, Decimal, Fraction, uuid.UUID):
        return [kind.__name__, str(value)]
    if kind is bytes:
        return ["bytes", value.hex()]
    if isinstance(value, dt.datetime):
        return ["datetime", value.isoformat(), getattr(value.tzinfo, "key", None)]
    if isinstance(value, dt.timedelta):
        return ["timedelta", value // dt.timedelta(microseconds=1)]
    if kind in (list, tuple):
        return [kind.__name__, *map(to_json, value)]
    if isinstance(value, dict):
        return ["dict", *map(to_json, value.items())]
    if kind.__module__.startswith("pandas") and kind.__name__ == "Interval":
        return ["Interval", *map(to_json, (value.left, value.right, value.closed))]
    if kind.__module__.startswith("pandas") and kind.__name__ == "Period":
        return ["Period", str(value), value.freqstr]
    if kind is range or np.ndim(value) == 1:
        return ["list", *map(to_json, value)]
    raise TypeError(
        f"{value!r} is a {kind.__name__}, which cannot be stored without pickle. "
        "Use text, numbers or dates in its place, or pickle the model."
    )


def from_json(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    tag, *parts = stored
    if tag in _FROM_TEXT:
        return _FROM_TEXT[tag](*parts)
    parts = [from_json(part) for part in parts]
    match tag:
        case "list":
            return parts
        case "tuple":
            return tuple(parts)
        case "dict":
            return dict(parts)
        case "scalar" if np.dtype(parts[0]).kind in "mM":
            return np.int64(parts[1]).astype(parts[0])
        case "timedelta":
            return dt.timedelta(microseconds=parts[0])
        case "datetime":
            moment = dt.datetime.fromisoformat(parts[0])
            return moment.astimezone(zoneinfo.ZoneInfo(parts[1])) if parts[1] else moment
        case "Interval" | "Period":
            import pandas

            return getattr(pandas, tag)(*parts)
    raise ValueError(f"{tag!r} is not a kind of stored value")


def to_bytes(value: Any) -> np.ndarray:
    """`to_json` as an array, for what is too long for a file's header."""
    return np.frombuffer(json.dumps(to_json(value)).encode(), np.uint8)


def from_bytes(stored: np.ndarray) -> Any:
    return from_json(json.loads(stored.tobytes()))
