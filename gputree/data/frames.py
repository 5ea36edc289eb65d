"""A frame's columns of plain numbers as one array, where a call for each column would cost more.

Narwhals takes microseconds a column, so each step here is the library's own.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

_SMALL_FRAME = 2**16  # cells; below this one copy costs less than a call for each column
# Or rows, by whether the frame is only predicted. A fit hides more calls, and keeps the copy.
_SHORT_FRAME = {False: 512, True: 16384}
_LETTERS = {np.dtype(letter).name: np.dtype(np.dtype(letter).name).char for letter in "?bBhHiIqQfd"}
# Polars' and Arrow's names. Beside signed integers, they would not turn uint64 into floats.
_FOREIGN = {**_LETTERS, "boolean": "?", "float": "f", "double": "d", "uint64": ""}


class Numbers(NamedTuple):
    matrix: np.ndarray  # the plain columns, in order, in a dtype that holds them all
    letters: np.ndarray  # by feature, NumPy's letter for its own dtype; "" if the matrix lacks it


class _Library(NamedTuple):
    dtypes: Callable[[Any], list[Any]]
    key: Callable[[Any], Any]  # is equal only for dtypes of one letter, and quicker than a hash
    letter: Callable[[Any], str]
    read: Callable[[Any, list[int] | None, list[Any]], np.ndarray]  # those columns, of these dtypes


def read_numbers(frame: nw.DataFrame, as_numbers: bool) -> Numbers | None:
    """`as_numbers` says that float64 would do for every column."""
    native, (n_rows, n_features) = frame.to_native(), frame.shape
    library = _LIBRARIES.get(frame.implementation)
    short = n_rows <= _SHORT_FRAME[as_numbers] or n_rows * n_features <= _SMALL_FRAME
    if library is None or not (short or frame.implementation.is_pandas()):
        return None
    dtypes = library.dtypes(native)
    keys = list(map(library.key, dtypes))
    distinct = dict(zip(keys, dtypes, strict=True))
    letter_of = {key: library.letter(dtype) for key, dtype in distinct.items()}
    plain = [dtype for key, dtype in distinct.items() if letter_of[key]]
    if not plain or not (short or _is_one_array(native, list(distinct.values()))):
        return None
    letters = np.fromiter(map(letter_of.__getitem__, keys), "U1", n_features)
    picked = None if len(plain) == len(distinct) else np.flatnonzero(letters != "").tolist()
    numbers = Numbers(library.read(native, picked, plain), letters)
    widened = numbers.matrix.dtype.kind == "f" and not set(letter_of.values()) <= {"", *"?fd"}
    return _with_exact_integers(*numbers) if widened and not as_numbers else numbers


def _with_exact_integers(matrix: np.ndarray, letters: np.ndarray) -> Numbers:
    """Leave out the columns of integers that the floats may have merged."""
    held = np.flatnonzero(letters != "")
    whole = ~np.isin(letters[held], list("?fd"))
    top = np.maximum(matrix.max(0), -matrix.min(0))
    # Integers with gaps count as floats, as they do when read alone.
    gappy = held[whole & np.isnan(top)]
    letters[gappy] = np.where(np.isin(letters[gappy], list("bBhH")), "f", "d")
    rounded = whole & (top >= 2**53)
    letters[held[rounded]] = ""
    return Numbers(matrix[:, ~rounded] if rounded.any() else matrix, letters)


def _is_one_array(native: Any, dtypes: list[Any]) -> bool:
    if not all(isinstance(dtype, np.dtype) and dtype == dtypes[0] for dtype in dtypes):
        return False
    return np.may_share_memory(native.iloc[:1].to_numpy(), native.iloc[:1, 0].to_numpy())


def _pandas_letter(dtype: Any) -> str:
    dtype = getattr(dtype, "numpy_dtype", dtype)  # of one that can hold NA
    return _LETTERS.get(dtype.name, "") if isinstance(dtype, np.dtype) else ""


def _foreign_letter(dtype: Any) -> str:
    return _FOREIGN.get(str(dtype).lower(), "")


def _read_pandas(native: Any, picked: list[int] | None, dtypes: list[Any]) -> np.ndarray:
    native = native if picked is None else native.iloc[:, picked]
    letters = set(map(_pandas_letter, dtypes))
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return native.to_numpy(np.result_type(*letters))
    return native.to_numpy(np.result_type("f", *letters), na_value=np.nan)


def _read_polars(native: Any, picked: list[int] | None, dtypes: list[Any]) -> np.ndarray:
    import polars as pl

    native = native if picked is None else native[:, picked]
    return (native.cast({pl.Boolean: pl.UInt8}) if pl.Boolean in dtypes else native).to_numpy()


def _read_arrow(native: Any, picked: list[int] | None, dtypes: list[Any]) -> np.ndarray:
    import pyarrow as pa

    native = native if picked is None else native.select(picked)
    if (flag := pa.bool_()) in dtypes:
        columns = [c.cast(pa.uint8()) if c.type == flag else c for c in native.columns]
        native = pa.Table.from_arrays(columns, native.column_names)
    (batch,) = native.combine_chunks().to_batches()
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


_LIBRARIES = {
    nw.Implementation.PANDAS: _Library(
        lambda native: native.dtypes.tolist(), id, _pandas_letter, _read_pandas
    ),
    nw.Implementation.POLARS: _Library(attrgetter("dtypes"), type, _foreign_letter, _read_polars),
    nw.Implementation.PYARROW: _Library(
        attrgetter("schema.types"), attrgetter("id"), _foreign_letter, _read_arrow
    ),
}
