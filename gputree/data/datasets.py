"""An Arrow dataset as batches, with its targets and weights among its columns."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from gputree.data.batches import Batch, R
from gputree.data.fragments import filter_of, read_pieces

_PROBE = 256  # rows, which show how long the texts are


class DatasetBatches:
    """`y` may be None, for prediction."""

    def __init__(self, dataset: ds.Dataset, y: Any, sample_weight: Any, batch_bytes: int) -> None:
        self.dataset, self.batch_bytes = dataset, batch_bytes
        stored = dataset.schema.names
        if len(set(stored)) < len(stored):
            twice = next(name for name in stored if stored.count(name) > 1)
            raise ValueError(f"X has several columns named {twice!r}. Give each its own name.")
        self._y = _named(y, "y", stored, may_be_several=True)
        self._weight = _named(sample_weight, "sample_weight", stored, may_be_several=False)
        apart = {*self._y, *self._weight, *_index_columns(dataset.schema)}
        self.names = [name for name in stored if name not in apart]
        self.n_features = len(self.names)
        self.row_bytes = sum(_encoded_bytes(dataset.schema.field(n).type) for n in self.names)

    @cached_property
    def n_rows(self) -> int:
        if filter_of(self.dataset) is None:
            return self.dataset.count_rows()
        return sum(map(len, read_pieces(self.dataset, self._columns[:1], self._batch_rows)))

    def each(self, function: Callable[[Batch], R]) -> Iterator[R]:
        first_row = 0
        for table in self._tables():
            result, n_rows = function(Batch(first_row, *self._parts(table))), len(table)
            del table
            first_row += n_rows
            yield result
        pa.default_memory_pool().release_unused()

    def only(self, names: Sequence[str]) -> "DatasetBatches":
        narrow, wanted = copy.copy(self), set(names)
        narrow.names = [name for name in self.names if name in wanted] or self.names[:1]
        return narrow

    def unlabelled(self) -> "DatasetBatches":
        bare = copy.copy(self)
        bare._y = bare._weight = []
        return bare

    def whole(self) -> tuple[Any, Any, Any]:
        """X, y and the weights, in memory."""
        return self._parts(self.dataset.to_table(self._columns))

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *self._y, *self._weight]))

    @cached_property
    def _batch_rows(self) -> int:
        """A narrowed copy keeps this, as its passes make more of each row than it holds."""
        pieces = read_pieces(self.dataset, self._columns, _PROBE)
        probe = next(filter(len, pieces), None)
        held = 0 if probe is None else sum(map(_held_bytes, probe.columns)) // len(probe)
        return max(1, self.batch_bytes // max(held, self.row_bytes + 8))

    def _tables(self) -> Iterator[pa.Table]:
        """Small files and row groups are joined, since each batch has a cost of its own."""
        waiting: list[pa.Table] = []
        n_waiting, n_rows = 0, self._batch_rows
        for piece in filter(len, read_pieces(self.dataset, self._columns, n_rows)):
            waiting.append(piece)
            n_waiting += len(piece)
            del piece
            if 2 * n_waiting > n_rows:
                n_waiting = 0
                yield _joined(waiting)
        if waiting:
            yield _joined(waiting)

    def _parts(self, table: pa.Table) -> tuple[Any, Any, Any]:
        y = table.select(self._y) if self._y else None
        return table.select(self.names), y, table[self._weight[0]] if self._weight else None


def _joined(waiting: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(waiting)
    waiting.clear()
    return table


def _named(given: Any, what: str, stored: list[str], may_be_several: bool) -> list[str]:
    if given is None:
        return []
    names = list(given) if may_be_several and isinstance(given, (list, tuple)) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        several = ", or a list of names" if may_be_several else ""
        raise TypeError(
            f"X is a dataset, so {what} must be the name of one of its columns{several}."
        )
    for name in names:
        if name not in stored:
            shown = ", ".join(map(repr, stored[:10])) + (", ..." if len(stored) > 10 else "")
            raise ValueError(f"{what} names {name!r}, but the dataset's columns are {shown}.")
    return names


def _index_columns(schema: pa.Schema) -> list[str]:
    """A frame's unnamed index, which pandas stores as a column and which is none of its data."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if isinstance(name, str) and name.startswith("__index_level_")]


def _encoded_bytes(kind: pa.DataType) -> int:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return kind.byte_width
    if pa.types.is_boolean(kind):
        return 1
    return 8 if pa.types.is_temporal(kind) or pa.types.is_decimal(kind) else 4


def _held_bytes(column: pa.ChunkedArray) -> int:
    """Without a dictionary's values, which do not grow with the rows."""
    return 4 * len(column) if pa.types.is_dictionary(column.type) else column.nbytes
