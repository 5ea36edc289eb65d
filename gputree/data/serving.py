"""Any X that is to be predicted, as the kernels' table. One record takes a short cut.

The short cut has no rules of its own. It takes the cells that leave nothing to decide: a gap, a
number in a column of numbers, and a fitted level, whose value the column lists. Any other cell is
encoded as a column of one row, so dates, spelled numbers, warnings and errors are a table's.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.data.containers import Container, align, open_container
from gputree.data.encoding import blaming, encode_column, encode_table
from gputree.data.records import aligned_cells, are_records, columns_of, one_record
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER, Schema
from gputree.data.values import objects
from gputree.kernels.table import Table

_NUMBERS = {bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64}
_PLAIN = {*_NUMBERS, str, np.str_, type(None)}
_LARGE = 1e38  # an integer may be past float64's range


def table_of_record(X: Any, schema: Schema, model: str) -> Table | None:
    """The short cut, if X is one record."""
    if (record := one_record(X, schema)) is None:
        return None
    return Table((_encode_cells(aligned_cells(record, schema, model), schema),))


def table_to_predict(X: Any, schema: Schema, model: str) -> Table:
    return encode_table(container_to_predict(X, schema, model), schema, model)


def container_to_predict(X: Any, schema: Schema, model: str) -> Container:
    """With its columns in the schema's order."""
    if are_records(X):
        X = columns_of(X, schema, model)
    elif record := one_record(X, schema):
        X = dict(enumerate(map(_as_column, aligned_cells(record, schema, model))))
    return align(open_container(X, schema.is_numeric), schema, model)


def _encode_cells(cells: Sequence[Any], schema: Schema) -> np.ndarray:
    """float64 (1, features)."""
    row: list[Any] = []
    for cell, column in zip(cells, schema.columns, strict=True):
        value, kind = None, type(cell)
        if kind not in _PLAIN:
            pass
        elif cell is None or cell != cell:
            value = math.nan
        elif column.kind == CATEGORY:
            value = column.encoded_levels.get(cell)
        elif kind in _NUMBERS and column.kind in (NUMBER, BOOLEAN) and -_LARGE < cell < _LARGE:
            value = cell
        if value is None:
            with blaming(column.name, len(row)):
                value = encode_column(_as_column(cell), column, len(row))[0]
        row.append(value)
    return np.array([row], np.float64)


def _as_column(cell: Any) -> np.ndarray:
    cell = getattr(cell, "asm8", cell)  # pandas' dates and durations, as NumPy's
    return np.array([cell]) if isinstance(cell, np.generic) else objects([cell])
