"""One column's cells, freed of their container: ordered numbers, or codes into distinct values."""

import datetime as dt
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gputree.backends import array_module
from gputree.data.schema import BOOLEAN, DATE, DURATION, EPOCH, NUMBER
from gputree.data.values import MICROSECOND, TEXT, kind_of, not_a_cell, plain_values
from gputree.kernels.table import Array

_IN_A_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}
_COUNTED_SPAN = 2**16  # integers within this range are counted, not sorted
_SAMPLE = 2**14


class Ordered(NamedTuple):
    kind: str
    data: Array  # in a dtype that the kernels read; NaN is missing
    zone: str | None = None


class Coded(NamedTuple):
    codes: Array  # positions in `values`; -1 is missing
    values: Sequence[Any]  # as the container held them; some may stand for missing
    declared: bool = False  # a category or enum dtype, which may list values that no row has


Cells = Ordered | Coded


def readable(array: Array) -> Array:
    """Real numbers as the kernels read them, copied only if they cannot be read in place."""
    dtype = array.dtype
    if dtype.kind == "c":
        raise ValueError("Complex data not supported: use the real and imaginary parts as columns.")
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return array.astype(np.float32 if dtype.itemsize < 4 else np.float64)
    if isinstance(array, np.ndarray) and not (dtype.isnative and array.flags.aligned):
        return array.astype(dtype.newbyteorder("="))
    return array


def microseconds(times: np.ndarray) -> np.ndarray:
    """Dates or durations of any unit, as float64 with NaN for NaT."""
    unit, count = np.datetime_data(times.dtype)
    if unit in ("Y", "M", "generic"):
        times, unit, count = times.astype(f"{times.dtype.kind}8[s]"), "s", 1
    ticks = times.astype(np.int64)
    if unit in _IN_A_MICROSECOND:
        # Apart, so that a whole microsecond stays exact beyond 2**53 ticks.
        whole, rest = np.divmod(ticks * count, _IN_A_MICROSECOND[unit])
        result = whole + rest / _IN_A_MICROSECOND[unit]
    else:
        result = ticks * (count * (np.timedelta64(1, unit) / np.timedelta64(1, "us")))  # type: ignore[call-overload]
    result[np.isnat(times)] = np.nan
    return result


def read_array(array: Array, coded: bool = False) -> Cells:
    """The cells of a 1-D array: as codes if `coded`, or if they have no order."""
    if isinstance(array, np.ma.MaskedArray):
        timed = array.dtype.kind in "mM"
        gap = np.array("NaT", array.dtype) if timed else np.array(None)
        array = np.where(np.ma.getmaskarray(array), gap, array.data)
    kind = array.dtype.kind
    if coded or kind in "USTV":
        return code_array(array)
    if kind in "mM":
        return Ordered(DATE if kind == "M" else DURATION, microseconds(array))
    if kind != "O":
        return Ordered(BOOLEAN if kind == "b" else NUMBER, readable(array))
    types = set(map(type, array)) - {type(None)}
    if types and types <= {int, float, np.float64, np.float32, np.int32}:
        try:
            return Ordered(NUMBER, array.astype(np.float64))
        except OverflowError:
            raise ValueError("it holds an integer too large for float64") from None
    return code_array(array)


def code_array(array: Array) -> Coded:
    if array.dtype.kind in "OUSTV":
        items = array.tolist()
        try:
            index = {value: code for code, value in enumerate(dict.fromkeys(items))}
        except TypeError as error:
            raise not_a_cell(str(error)) from None
        return Coded(np.fromiter(map(index.__getitem__, items), np.intp, len(items)), list(index))
    values, codes = distinct(array)
    return Coded(codes, list(values) if values.dtype.kind in "mM" else values.tolist())


def distinct(array: Array) -> tuple[Array, Array]:
    """The sorted distinct values, and each cell's position among them."""
    if array.dtype.kind not in "mM":
        array = readable(array)
    xp = array_module(array)
    if xp is np and array.dtype.kind in "biuf" and (counted := _count_integers(array)):
        return counted
    values = xp.unique(array)
    return values, xp.searchsorted(values, array)


def _count_integers(array: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`distinct` without a sort, for whole numbers that lie close together."""
    low, high = array.min().item(), array.max().item()
    if not (high - low < _COUNTED_SPAN and low > -(2**31) and high < 2**31):
        return None
    codes = array.view(np.uint8) if array.dtype.kind == "b" else array
    if array.dtype.kind == "f":
        codes = array.astype(np.int32)
        if not (codes == array).all():
            return None
    if low or array.dtype == np.uint64:
        codes = np.subtract(codes, int(low), dtype=np.int32, casting="unsafe")
    values = np.arange(int(low), int(high) + 1).astype(array.dtype)
    # A sample nearly always shows that no value in the range is unused, which saves two passes.
    for part in (codes[:: len(codes) // _SAMPLE + 1], codes):
        used = np.bincount(part, minlength=len(values)) > 0
        if used.all():
            return values, codes
    return values[used], (np.cumsum(used, dtype=np.int32) - 1).take(codes)


def put_in_order(cells: Coded) -> Ordered:
    """Coded numbers, dates or durations as what they stand for. Text must spell numbers."""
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
