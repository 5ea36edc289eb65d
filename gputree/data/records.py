"""Rows that name their own cells: a dict or a pandas Series, a list of those, or a frame of one."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gputree.data.containers import check_width, lacking, names_of
from gputree.data.schema import Schema
from gputree.data.values import objects

_OF_COLUMNS = ("__len__", "__array__", "__dlpack__", "__cuda_array_interface__")
_NAMING = ("string", "mixed", "mixed-integer", "categorical")  # pandas' kinds of index
_CELLS_A_COLUMN = 100  # so many are taken one by one in the time that a frame's column takes


class Record(NamedTuple):
    labels: tuple[Any, ...]
    cells: Sequence[Any]


def one_record(X: Any, schema: Schema) -> Record | None:
    """If X is one row, in a form whose cells are quick to take out."""
    if type(X) is np.ndarray:
        return None
    if isinstance(X, Mapping) and not issparse(X):  # SciPy's DOK format is a dict
        # A mapping of columns is not one. The keys that the model ignores may hold anything.
        names = schema.names
        first = X[names[0]] if names and names[0] in X else next(iter(X.values()), ())
        return _record(X) if _is_cell(first) else None
    if isinstance(X, (list, tuple)):
        return _record(X[0]) if len(X) == 1 and _is_record(X[0]) else None
    if _is(X, "pandas", "DataFrame"):
        return _pandas_row(X) if _is_short_row(X.shape, schema) else None
    if _is(X, "polars", "DataFrame"):
        return _polars_row(X) if _is_short_row(X.shape, schema) else None
    if _is(X, "pandas", "Series") and (_is_record(X) or _is_numbered_row(X, schema)):
        return _record(X)
    return None


def are_records(X: Any) -> bool:
    return isinstance(X, (list, tuple)) and len(X) > 0 and _is_record(X[0])


def columns_of(records: Sequence[Any], schema: Schema, model: str) -> dict[Any, np.ndarray]:
    """The columns that the model needs. If it has no names, those of the first record."""
    wanted, rows = schema.names or _keys(_record(records[0])), []
    for number, given in enumerate(records):
        if not _is_record(given):
            raise TypeError(
                f"X starts with a record, but its item {number} is a {type(given).__name__}. "
                "Make each a dict, or a pandas Series that is indexed by name."
            )
        record, who = _record(given), f"Record {number} of X"
        if not schema.names and set(_keys(record)) != set(wanted):
            raise ValueError(f"{who} has other keys than the first.")
        rows.append(_cells_named(wanted, record, who, model))
    return dict(zip(wanted, map(objects, zip(*rows, strict=True)), strict=True))


def aligned_cells(record: Record, schema: Schema, model: str) -> Sequence[Any]:
    """As `containers.align` does for columns."""
    if schema.names and (record.labels == schema.names or names_of(list(record.labels))):
        return _cells_named(schema.names, record, "X", model)
    check_width(len(record.cells), schema, model)
    return record.cells


def _cells_named(wanted: tuple[Any, ...], record: Record, who: str, model: str) -> Sequence[Any]:
    """In that order. An absent key is an error, as it may be a misspelt one."""
    if record.labels == wanted:
        return record.cells
    cells = dict(zip(_keys(record), record.cells, strict=True))
    try:
        return [cells[name] for name in wanted]
    except KeyError:
        raise lacking(who, wanted, list(cells), model) from None


def _keys(record: Record) -> tuple[Any, ...]:
    return names_of(list(record.labels)) or record.labels


def _is(value: Any, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _is_cell(value: Any) -> bool:
    if isinstance(value, (str, int, float, bytes, np.generic)):
        return True
    return not any(hasattr(value, name) for name in _OF_COLUMNS)


def _is_record(value: Any) -> bool:
    if isinstance(value, Mapping):
        return True
    return _is(value, "pandas", "Series") and value.index.inferred_type in _NAMING


def _is_numbered_row(series: Any, schema: Schema) -> bool:
    """Any other series that is only numbered is taken for a column."""
    width = schema.n_features
    return not schema.names and len(series) == width and series.index.tolist() == [*range(width)]


def _is_short_row(shape: tuple[int, int], schema: Schema) -> bool:
    return shape[0] == 1 and 0 < shape[1] <= _CELLS_A_COLUMN * (1 + len(schema.categorical))


def _record(given: Any) -> Record:
    if isinstance(given, Mapping):
        return Record(tuple(given), tuple(given.values()))
    return Record(tuple(given.index.tolist()), given.tolist())


def _pandas_row(frame: Any) -> Record | None:
    # Private, so it may go. `iloc[0]` takes twice as long, and rounds integers beside floats.
    if (arrays := getattr(frame, "_iter_column_arrays", None)) is None:
        return None
    return Record(tuple(frame.columns.tolist()), list(map(_first_cell, arrays())))


def _first_cell(array: Any) -> Any:
    if type(array) is np.ndarray:
        return array.item(0)
    if getattr(array.dtype, "storage", None) == "pyarrow":  # pandas' own indexing is slower
        return array.__arrow_array__()[0].as_py()
    return array[0]


def _polars_row(frame: Any) -> Record:
    labels = tuple(frame.columns)
    if not any(dtype.is_temporal() for dtype in frame.dtypes):
        return Record(labels, frame.row(0))
    # Python's own dates have no nanoseconds.
    columns = frame.get_columns()
    return Record(labels, [(c.to_numpy() if c.dtype.is_temporal() else c)[0] for c in columns])
