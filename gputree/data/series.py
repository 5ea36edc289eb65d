"""A pandas, Polars or Arrow series as plain arrays.

Narwhals gives the types and the arrays. It has no call that codes a column, so that step is each
library's own.
"""

from typing import Any

import narwhals as nw
import numpy as np

from gputree.data.values import code_items

_SHORT = 128  # cells; up to here a dict is quicker than starting a library's own machinery
_SMALL_INTEGERS = (nw.Int8, nw.UInt8, nw.Int16, nw.UInt16)


def series_numbers(series: nw.Series) -> np.ndarray:
    """A series of numbers or booleans as an array, with NaN for a null."""
    if not series.dtype.is_decimal() and series.dtype not in (nw.Int128, nw.UInt128):
        array = series.to_numpy()
        if array.dtype == np.float64 and series.dtype in _SMALL_INTEGERS:  # Arrow's, with nulls
            return array.astype(np.float32)
        if array.dtype.kind != "O":
            return array
    return series.cast(nw.Float64).to_numpy() if series.dtype != nw.Boolean else _gaps(series)


def _gaps(booleans: nw.Series) -> np.ndarray:
    filled = booleans.fill_null(False).to_numpy().astype(np.float32)
    filled[booleans.is_null().to_numpy().astype(bool)] = np.nan
    return filled


def series_codes(series: nw.Series) -> tuple[np.ndarray, Any]:
    """Each cell's position among the distinct values, or -1 for a null; and those values."""
    if len(series) <= _SHORT:
        return code_items(series.to_list())
    native, library = series.to_native(), series.implementation
    if library.is_polars() and series.dtype != nw.Object:
        return _code_polars(native)
    if library.is_pyarrow():
        return _code_arrow(native)
    if not library.is_pandas() or series.dtype == nw.Object:
        return code_items(series.to_list())
    if native.dtype.name == "category":
        codes, values = native.array.codes, native.array.categories
        if len(values) <= len(codes):
            return codes, values.tolist()
    if hasattr(native.dtype, "pyarrow_dtype"):
        return _code_arrow(native.array.__arrow_array__())
    try:
        codes, values = native.array.factorize()
    except TypeError:  # a list or a dict among the text, which this route reports
        return code_items(series.to_list())
    return codes, values.tolist()


def _code_polars(native: Any) -> tuple[np.ndarray, Any]:
    import polars as pl

    values = native.drop_nulls().unique()
    if native.dtype == pl.String:
        codes = native.cast(pl.Enum(values)).to_physical().cast(pl.Int32)
    elif len(values):
        numbers = pl.int_range(len(values), dtype=pl.Int32, eager=True)
        codes = native.to_physical().replace_strict(values.to_physical(), numbers, default=None)
    else:
        return np.full(len(native), -1), []
    return codes.fill_null(-1).to_numpy(), values.to_list()


def _code_arrow(native: Any) -> tuple[np.ndarray, Any]:
    import pyarrow as pa

    if native.null_count == len(native):
        return np.full(len(native), -1), []
    coded = native.dictionary_encode().combine_chunks()
    return coded.indices.cast(pa.int64()).fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
