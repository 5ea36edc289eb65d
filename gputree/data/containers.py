"""Any container of rows and columns, behind one small interface."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from gputree.backends import as_device_array, is_sparse_on_gpu
from gputree.data.schema import Schema
from gputree.data.sparse_rows import dense_column, ordered_rows
from gputree.kernels.table import MAX_FEATURES, MAX_ROWS, Array

_SMALL_FRAME = 2**16  # cells; below this one copy costs less than a call for each column

Vector = Any  # one column as its container holds it: a 1-D array or a narwhals series


class Container(NamedTuple):
    n_rows: int
    n_features: int
    names: tuple[str, ...] | None
    vector: Callable[[int], Vector]  # by feature
    matrix: Array | None = None  # all of X, where it is one array, dense or sparse, of real numbers
    is_frame: bool = True


def open_container(X: Any, as_numbers: bool = False) -> Container:
    """Check the shape of `X`. `as_numbers` says that float64 would do for every column."""
    if type(X) is not np.ndarray:
        if sparse.issparse(X) or is_sparse_on_gpu(X):
            return _from_sparse(X)
        if isinstance(X, Mapping):
            return _from_columns(X)
        if (frame := as_frame(X)) is not None:
            return _from_frame(frame, as_numbers)
        X = as_array(X, "X")
    if X.dtype.names and X.ndim == 1:
        return _from_columns({name: X[name] for name in X.dtype.names})
    _check_shape(X.shape)
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "biuf":
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    matrix = readable(X) if X.dtype.kind in "biufc" else None
    array = X if matrix is None else matrix
    return Container(X.shape[0], X.shape[1], None, lambda feature: array[:, feature], matrix, False)


def align(container: Container, schema: Schema, model: str) -> Container:
    """The container's columns in the schema's order: by name if both have names."""
    if container.names is None or schema.names is None or container.names == schema.names:
        if container.n_features != schema.n_features:
            raise ValueError(
                f"X has {container.n_features} features, but {model} is expecting "
                f"{schema.n_features} features as input."
            )
        return container
    places = {name: place for place, name in enumerate(container.names)}
    if absent := [name for name in schema.names if name not in places]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        raise ValueError(
            f"X lacks the column(s) {', '.join(map(repr, absent[:5]))}{more}, which {model} was "
            "fitted on. Add or rename them; a column of missing values will do."
        )
    order = [places[name] for name in schema.names]
    matrix = None if container.matrix is None else container.matrix[:, order]
    return Container(
        container.n_rows, len(order), schema.names, lambda f: container.vector(order[f]), matrix
    )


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


def as_frame(value: Any) -> nw.DataFrame | None:
    if isinstance(value, (np.ndarray, list, tuple)):
        return None
    frame = nw.from_native(value, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("A lazy frame has no rows yet: call its collect() or compute() first.")
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"):
        return nw.from_arrow(value, backend="pyarrow")
    return None


def as_array(value: Any, name: str) -> Array:
    """A NumPy array, or a CuPy array if the value is on a GPU. No cell changes its type."""
    if isinstance(value, np.ndarray):
        return value if np.ma.is_masked(value) else np.asarray(value)
    listed = isinstance(value, (list, tuple))
    if not listed and (on_device := as_device_array(value)) is not None:
        return on_device
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows must all have the same length.") from None
    if listed and array.size:
        # NumPy turns numbers into text beside text, and rounds large integers beside floats.
        kind = array.dtype.kind
        if kind in "US" or (kind == "f" and (np.abs(array) >= 2**53).any()):
            items = np.array(value, object)
            if len(set(map(type, items.flat))) > 1 or type(items.flat[0]) is int:
                return items
    return array


def as_vector(value: Any, name: str) -> Vector:
    """A narwhals series if the value is some library's series, or else an array."""
    if not isinstance(value, (np.ndarray, list, tuple)):
        if hasattr(value, "__arrow_c_array__") and type(value).__module__.startswith("pyarrow"):
            import pyarrow

            value = pyarrow.chunked_array([value])
        series = nw.from_native(value, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return series
    return as_array(value, name)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {shape}. Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    for size, noun, limit in zip(
        shape, ("sample", "feature"), (MAX_ROWS, MAX_FEATURES), strict=True
    ):
        if size == 0:
            raise ValueError(
                f"X is empty: it has 0 {noun}(s) (shape={shape}) while a minimum of 1 is required."
            )
        if size > limit:
            raise ValueError(f"X has {size:,} {noun}s, and the limit is {limit:,}.")


def _names(labels: list[Any]) -> tuple[str, ...] | None:
    """Columns that are only numbered have no names, and match by position."""
    if all(isinstance(label, (int, np.integer)) for label in labels):
        return None
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has several columns named {twice!r}. Give each its own name.")
    return names


def _from_frame(frame: nw.DataFrame, as_numbers: bool) -> Container:
    shape, labels = frame.shape, frame.columns
    _check_shape(shape)
    names = _names(labels)
    if _is_cheap_as_array(frame, as_numbers):
        matrix = readable(frame.to_native().to_numpy())
        return Container(*shape, names, lambda feature: matrix[:, feature], matrix)
    return Container(*shape, names, lambda feature: frame.get_column(labels[feature]))


def _is_cheap_as_array(frame: nw.DataFrame, may_mix: bool) -> bool:
    """Whether the frame is all numbers, and small or already one array."""
    native, library = frame.to_native(), frame.implementation
    small = frame.shape[0] * frame.shape[1] <= _SMALL_FRAME
    if library.is_polars():
        dtypes = set(native.dtypes)
        numeric = set(map(str, dtypes)) <= {"Float64", "Float32", "Int64", "Int32"}
        return small and numeric and (may_mix or (len(dtypes) == 1 and dtypes.pop().is_float()))
    if not library.is_pandas():
        return False
    dtypes = set(native.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return False
    if small or len(dtypes) > 1:
        return small and (may_mix or len(dtypes) == 1)
    return np.may_share_memory(native.iloc[:1].to_numpy(), native.iloc[:1, 0].to_numpy())


def _from_columns(named: Mapping[Any, Any]) -> Container:
    vectors = [as_vector(value, f"Column {name!r}") for name, value in named.items()]
    shape = vectors[0].shape if vectors else (0,)
    for name, vector in zip(named, vectors, strict=True):
        if vector.shape != shape or len(shape) != 1:
            raise ValueError(
                f"Column {name!r} has shape {vector.shape}, but the columns of X must be "
                "sequences of one length."
            )
    _check_shape((shape[0], len(vectors)))
    return Container(shape[0], len(vectors), _names(list(named)), vectors.__getitem__)


def _from_sparse(X: Any) -> Container:
    _check_shape(X.shape)
    matrix = readable(ordered_rows(X if sparse.issparse(X) else X.get()))
    return Container(X.shape[0], X.shape[1], None, lambda f: dense_column(matrix, f), matrix, False)
