"""The cells of a pandas, Polars or Arrow column.

Narwhals gives the types and the arrays. It has no call that codes a column, so that step is each
library's own.
"""

from typing import Any

import narwhals as nw
import numpy as np

from gputree.data.cells import Cells, Coded, Ordered, code_array, read_array
from gputree.data.schema import BOOLEAN, NUMBER
from gputree.data.values import objects

_SHORT = 128  # cells; up to here a dict is quicker than starting a library's own machinery


def read_series(series: nw.Series, coded: bool = False) -> Cells:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(f"it holds {dtype} values. Spread them over columns of their own")
    declared = dtype in (nw.Categorical, nw.Enum)
    if coded or declared or dtype == nw.String:
        return Coded(*_code(series), declared)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Ordered(BOOLEAN if dtype == nw.Boolean else NUMBER, _numbers(series))
    zone = getattr(dtype, "time_zone", None)
    if zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    array = series.to_numpy()
    if array.dtype.kind == "O" and dtype != nw.Object:
        return Coded(*_code(series))
    cells = read_array(array)
    return cells._replace(zone=zone) if isinstance(cells, Ordered) else cells


def _numbers(series: nw.Series) -> np.ndarray:
    if not series.dtype.is_decimal() and series.dtype not in (nw.Int128, nw.UInt128):
        cells = series.to_numpy()
        if cells.dtype.kind != "O":
            return read_array(cells)[1]  # type: ignore[return-value]
    return series.cast(nw.Float64).to_numpy() if series.dtype != nw.Boolean else _gaps(series)


def _gaps(booleans: nw.Series) -> np.ndarray:
    filled = booleans.fill_null(False).to_numpy().astype(np.float32)
    filled[booleans.is_null().to_numpy().astype(bool)] = np.nan
    return filled


def _code(series: nw.Series) -> tuple[np.ndarray, Any]:
    if len(series) <= _SHORT:
        return code_array(objects(series.to_list()))[:2]
    native, library = series.to_native(), series.implementation
    if library.is_polars() and series.dtype != nw.Object:
        return _code_polars(native)
    if library.is_pyarrow():
        return _code_arrow(native)
    if not library.is_pandas() or series.dtype == nw.Object:
        return code_array(series.to_numpy())[:2]
    if native.dtype.name == "category":
        codes, values = native.array.codes, native.array.categories
        if len(values) <= len(codes):
            return codes, values.tolist()
    if hasattr(native.dtype, "pyarrow_dtype"):
        return _code_arrow(native.array.__arrow_array__())
    try:
        codes, values = native.array.factorize()
    except TypeError:  # a list or a dict among the text, which this route reports
        return code_array(series.to_numpy())[:2]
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
