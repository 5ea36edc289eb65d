"""Any container of rows and columns, behind one small interface."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from gputree.backends import as_device_array, is_sparse_on_gpu
from gputree.data.frames import read_numbers
from gputree.data.schema import Schema
from gputree.data.sparse_rows import dense_column, ordered_rows
from gputree.kernels.table import MAX_FEATURES, MAX_ROWS, Array

_TEXTS = (str, bytes)
_SHORT_TEXT = 256  # characters; labels up to this long keep NumPy's dtype, as in scikit-learn

Vector = Any  # one column as its container holds it: a 1-D array or a narwhals series


class Container(NamedTuple):
    n_rows: int
    n_features: int
    names: tuple[str, ...] | None
    vector: Callable[[int], Vector]  # by feature
    matrix: Array | None = None  # X's real numbers, where they are one array, dense or sparse
    is_frame: bool = True
    letters: np.ndarray | None = None  # a frame's matrix may lack columns: see `frames.Numbers`

    def outside_matrix(self) -> Sequence[int]:
        """The features that only `vector` gives."""
        if self.matrix is None:
            return range(self.n_features)
        return () if self.letters is None else np.flatnonzero(self.letters == "").tolist()


def open_container(X: Any, as_numbers: bool = False) -> Container:
    """Check the shape of `X`. `as_numbers` says that float64 would do for every column."""
    if type(X) is not np.ndarray:
        if sparse.issparse(X) or is_sparse_on_gpu(X):
            return _from_sparse(X)
        if isinstance(X, Mapping):
            return _from_columns(X)
        if is_dataset(X):
            raise TypeError("This needs all the rows at once: pass the dataset's to_table().")
        if (frame := as_frame(X)) is not None:
            return _from_frame(frame, as_numbers)
        X = as_array(X, "X")
    if X.dtype.names and X.ndim == 1:
        return _from_columns({name: X[name] for name in X.dtype.names})
    check_table_shape(X.shape)
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "biuf":
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    if as_numbers and type(X) is np.ndarray and X.dtype == object:
        X = _as_floats(X)
    matrix = readable(X) if X.dtype.kind in "biufc" else None
    array = X if matrix is None else matrix
    return Container(X.shape[0], X.shape[1], None, lambda feature: array[:, feature], matrix, False)


def _as_floats(objects: np.ndarray) -> np.ndarray:
    """If all are plain numbers. Objects lie in memory by row, so columns are slow to read."""
    with contextlib.suppress(OverflowError):
        if set(map(type, objects.flat)) <= {int, float, type(None)}:
            return objects.astype(np.float64)
    return objects


def align(container: Container, schema: Schema, model: str) -> Container:
    """The container's columns in the schema's order: by name if both have names."""
    if container.names is None or schema.names is None or container.names == schema.names:
        check_width(container.n_features, schema, model)
        return container
    places = {name: place for place, name in enumerate(container.names)}
    if not all(map(places.__contains__, schema.names)):
        raise lacking("X", schema.names, container.names, model)
    order = [places[name] for name in schema.names]
    matrix = letters = None
    if container.letters is not None:
        letters, columns = container.letters[order], np.cumsum(container.letters != "") - 1
        matrix = container.matrix[:, columns[order][letters != ""]]  # type: ignore[index]
    shape = container.n_rows, len(order)
    return Container(
        *shape, schema.names, lambda f: container.vector(order[f]), matrix, True, letters
    )


def check_width(n_features: int, schema: Schema, model: str) -> None:
    if n_features != schema.n_features:
        raise ValueError(
            f"X has {n_features} features, but {model} is expecting {schema.n_features} features "
            "as input."
        )


def lacking(who: str, wanted: Sequence[Any], given: Sequence[Any], model: str) -> ValueError:
    others = _some_not_in(given, set(wanted))
    return ValueError(
        f"{who} lacks the column(s) {_some_not_in(wanted, set(given))}, which {model} was fitted "
        "on. Add or rename them; missing values, such as None, will do."
        + (f" It has {others}, which the model does not use." if others else "")
    )


def _some_not_in(names: Sequence[Any], others: set[Any]) -> str:
    found = [name for name in names if name not in others]
    more = f" and {len(found) - 5} more" if len(found) > 5 else ""
    return ", ".join(map(repr, found[:5])) + more


def is_dataset(X: Any) -> bool:
    module = sys.modules.get("pyarrow.dataset")  # which whoever has a dataset has imported
    return module is not None and isinstance(X, module.Dataset)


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
        return _from_list(value) if listed else np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows must all have the same length.") from None


def _from_list(items: Sequence[Any]) -> np.ndarray:
    """Objects, wherever NumPy would change a cell or give every cell a long text's room."""
    if _adds_up(items):
        array = np.asarray(items)
        if not (np.abs(array) >= 2**53).any():
            return array
    types = _cell_types(items)
    if any(issubclass(kind, _TEXTS) for kind in types):
        is_flat = len(types) == 1 and type(items[0]) in types
        return np.array(items, None if is_flat and max(map(len, items)) <= _SHORT_TEXT else object)
    array = np.asarray(items)
    if all(issubclass(kind, (float, np.floating)) for kind in types):
        return array
    # NumPy rounds large integers beside floats. Rows of other types may have hidden some text.
    kind = array.dtype.kind
    changed = kind in "US" or (kind == "f" and (np.abs(array) >= 2**53).any())
    return np.array(items, object) if changed else array


def _adds_up(rows: Sequence[Any]) -> bool:
    """Whether these are lists of plain numbers. A sum is the quickest look at every cell."""
    with contextlib.suppress(TypeError, LookupError, OverflowError):
        if type(rows[0]) is list and type(rows[0][0]) in (int, float):
            return type(sum(map(sum, rows))) in (int, float)
    return False


def _cell_types(items: Sequence[Any]) -> set[type]:
    """Of a list of cells or of rows. Raises ValueError, as NumPy does, if it is ragged."""
    types = set(map(type, items))
    if types == {np.ndarray}:
        return {row.dtype.type for row in items}
    are_rows = [issubclass(kind, (list, tuple)) for kind in types]
    if any(are_rows) and not (types.isdisjoint(_TEXTS) and len(set(map(length_hint, items))) == 1):
        raise ValueError
    return set(map(type, chain.from_iterable(items))) if all(are_rows) else types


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


def check_table_shape(shape: tuple[int, ...]) -> None:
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


def names_of(labels: list[Any]) -> tuple[str, ...] | None:
    """Columns that are only numbered have no names, and match by position."""
    types = set(map(type, labels))
    if all(issubclass(kind, (int, np.integer)) for kind in types):
        return None
    names = tuple(labels if types == {str} else map(str, labels))
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise ValueError(f"X has several columns named {twice!r}. Give each its own name.")
    return names


def _from_frame(frame: nw.DataFrame, as_numbers: bool) -> Container:
    shape, labels = frame.shape, frame.columns
    check_table_shape(shape)
    names = names_of(labels)
    matrix, letters = read_numbers(frame, as_numbers) or (None, None)
    matrix = None if matrix is None else readable(matrix)
    return Container(*shape, names, lambda f: frame.get_column(labels[f]), matrix, True, letters)


def _from_columns(named: Mapping[Any, Any]) -> Container:
    vectors = [as_vector(value, f"Column {name!r}") for name, value in named.items()]
    shape = vectors[0].shape if vectors else (0,)
    for name, vector in zip(named, vectors, strict=True):
        if vector.shape != shape or len(shape) != 1:
            raise ValueError(
                f"Column {name!r} has shape {vector.shape}, but the columns of X must be "
                "sequences of one length."
            )
    check_table_shape((shape[0], len(vectors)))
    return Container(shape[0], len(vectors), names_of(list(named)), vectors.__getitem__)


def _from_sparse(X: Any) -> Container:
    check_table_shape(X.shape)
    matrix = readable(ordered_rows(X if sparse.issparse(X) else X.get()))
    return Container(X.shape[0], X.shape[1], None, lambda f: dense_column(matrix, f), matrix, False)
