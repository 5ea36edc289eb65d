"""One column's cells, freed of their container: ordered numbers, or codes into distinct values."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gputree.backends import array_module, to_host
from gputree.data.containers import Container, Vector, readable
from gputree.data.schema import BOOLEAN, DATE, DURATION, NUMBER
from gputree.data.series import series_codes, series_numbers
from gputree.data.texts import LONG, Texts, code_texts, code_together
from gputree.data.values import code_items
from gputree.kernels.table import Array

_IN_A_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}
_COUNTED_SPAN = 2**16  # integers within this range are counted, not sorted
_SAMPLE = 2**14


class Ordered(NamedTuple):
    kind: str
    data: Array  # in a dtype that the kernels read; NaN is missing
    zone: str | None = None


@dataclasses.dataclass(eq=False)
class Coded:
    codes: Array  # positions in `values`; -1 is missing
    values: Sequence[Any]  # as the container held them; some may stand for missing
    declared: bool = False  # a category or enum dtype, which may list values that no row has

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows of each value."""
        shifted = self.codes.astype(np.intp)
        shifted += 1
        return to_host(array_module(shifted).bincount(shifted, minlength=len(self.values) + 1))[1:]


Cells = Ordered | Coded


def read_cells(vector: Vector) -> Cells:
    """Ordered cells if the vector's type gives them an order, and otherwise codes."""
    return _read_series(vector) if isinstance(vector, nw.Series) else _read_array(vector)


def read_coded(vector: Vector) -> Coded:
    """Codes, whatever the vector's type."""
    if isinstance(vector, nw.Series):
        dtype = vector.dtype
        if dtype.is_nested():
            raise TypeError(f"it holds {dtype} values. Spread them over columns of their own")
        if texts := code_texts(vector):
            return _counted(texts)
        return Coded(*series_codes(vector), declared=dtype in (nw.Categorical, nw.Enum))
    array = _unmasked(vector)
    if array.dtype.kind in "OUSTV":
        return Coded(*code_items(array.tolist()))
    values, codes = distinct(array)
    return Coded(codes, list(values) if values.dtype.kind in "mM" else values.tolist())


def read_long_texts(container: Container, n_threads: int) -> dict[int, Coded]:
    """By feature, the cells of those columns that threads can read side by side."""
    features = container.outside_matrix() if container.n_rows >= LONG else ()
    found = code_together([container.vector(feature) for feature in features], n_threads)
    return {f: _counted(texts) for f, texts in zip(features, found, strict=True) if texts}


def _counted(texts: Texts) -> Coded:
    cells = Coded(texts.codes, texts.values)
    cells.counts = texts.counts
    return cells


def _read_series(series: nw.Series) -> Cells:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Ordered(BOOLEAN if dtype == nw.Boolean else NUMBER, readable(series_numbers(series)))
    if dtype in (nw.String, nw.Categorical, nw.Enum) or dtype.is_nested():
        return read_coded(series)
    zone = getattr(dtype, "time_zone", None)
    if zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    array = series.to_numpy()
    if array.dtype.kind == "O" and dtype != nw.Object:
        return read_coded(series)
    cells = _read_array(array)
    return cells._replace(zone=zone) if isinstance(cells, Ordered) else cells


def _read_array(array: Array) -> Cells:
    array = _unmasked(array)
    kind = array.dtype.kind
    if kind in "mM":
        return Ordered(DATE if kind == "M" else DURATION, _microseconds(array))
    if kind not in "OUSTV":
        return Ordered(BOOLEAN if kind == "b" else NUMBER, readable(array))
    types = set(map(type, array.tolist())) - {type(None)} if kind == "O" else None
    if types and types <= {int, float, np.float64, np.float32, np.int32}:
        try:
            return Ordered(NUMBER, array.astype(np.float64))
        except OverflowError:
            raise ValueError("it holds an integer too large for float64") from None
    return read_coded(array)


def _unmasked(array: Array) -> Array:
    if not isinstance(array, np.ma.MaskedArray):
        return array
    gap = np.array("NaT", array.dtype) if array.dtype.kind in "mM" else np.array(None)
    return np.where(np.ma.getmaskarray(array), gap, array.data)


def _microseconds(times: np.ndarray) -> np.ndarray:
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
