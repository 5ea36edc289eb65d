"""Where batches come from: an Arrow dataset, or slices of a table that is mapped or in memory."""

import mmap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import narwhals as nw
import numpy as np
from scipy import sparse

from gputree.backends import to_host
from gputree.data.batches import Batch, Batches, R
from gputree.data.containers import (
    as_array,
    as_frame,
    as_vector,
    check_table_shape,
    is_dataset,
    open_container,
)
from gputree.data.sparse_rows import ordered_rows
from gputree.data.targets import split_outputs
from gputree.data.weights import check_shape


class Source(Batches, Protocol):
    n_features: int
    row_bytes: int  # an estimate, of a row as the kernels' table

    def whole(self) -> tuple[Any, Any, Any]:
        """X, y and the weights as a fit in memory takes them, for a table that fits."""


def open_batches(X: Any, y: Any, sample_weight: Any, batch_bytes: int) -> Source | None:
    """None unless X is an Arrow dataset or a memory-mapped array."""
    if is_dataset(X):
        from gputree.data.datasets import DatasetBatches

        return DatasetBatches(X, y, sample_weight, batch_bytes)  # type: ignore[return-value]
    return None if _mapped(X) is None else slice_batches(X, y, sample_weight, batch_bytes)


def slice_batches(X: Any, y: Any, sample_weight: Any, batch_bytes: int) -> Source:
    """Views of any host table. A list, or a sparse format other than CSR, is converted first."""
    return _Slices(X, y, sample_weight, batch_bytes)


class _Slices:
    def __init__(self, X: Any, y: Any, sample_weight: Any, batch_bytes: int) -> None:
        self._X = X = _sliceable(X, "X")
        self.n_rows, self.n_features, self.row_bytes = _measure(X)
        self._batch_rows = max(1, batch_bytes // (self.row_bytes + 8))
        self._y = self._weights = None
        if y is not None:
            self._y = y if sparse.issparse(y) else _sliceable(y, "y")
            split_outputs(_native(self._y), self.n_rows)
        if sample_weight is not None:
            weights = to_host(as_array(sample_weight, "sample_weight"))
            self._weights = sample_weight if np.ma.is_masked(sample_weight) else weights
            if weights.ndim == 0:
                self._weights = np.broadcast_to(weights, self.n_rows)
            check_shape(self._weights, self.n_rows)

    def each(self, function: Callable[[Batch], R]) -> Iterator[R]:
        parts = self._X, self._y, self._weights
        arrays = [*(self._X.values() if isinstance(self._X, dict) else ()), *parts]
        files = [file for file in map(_mapped, arrays) if file is not None]
        for start in range(0, self.n_rows, self._batch_rows):
            rows = slice(start, start + self._batch_rows)
            result = function(Batch(start, *(_native(_slice(part, rows)) for part in parts)))
            for file in files:
                _give_pages_back(file)
            yield result

    def whole(self) -> tuple[Any, Any, Any]:
        return _native(self._X), _native(self._y), self._weights


def _sliceable(value: Any, name: str) -> Any:
    if sparse.issparse(value):
        return ordered_rows(value) if value.ndim == 2 else value
    if isinstance(value, Mapping) and name == "X":
        return {key: as_vector(column, f"Column {key!r}") for key, column in value.items()}
    if (frame := as_frame(value)) is not None:
        return frame
    vector = as_vector(value, name)
    return vector if isinstance(vector, (nw.Series, np.ndarray)) else to_host(vector)


def _slice(value: Any, rows: slice) -> Any:
    if isinstance(value, dict):
        return {name: column[rows] for name, column in value.items()}
    return None if value is None else value[rows]


def _native(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _native(column) for name, column in value.items()}
    return nw.to_native(value, pass_through=True)


def _measure(X: Any) -> tuple[int, int, int]:
    """The rows, the features, and a row's bytes."""
    if isinstance(X, np.ndarray) and X.ndim == 2:  # without the copy that some dtypes would need
        check_table_shape(X.shape)
        return X.shape[0], X.shape[1], X.shape[1] * _bytes_of(X.dtype)
    n_rows, n_features, _, vector, *_ = open_container(_native(X))
    if sparse.issparse(X):
        return n_rows, n_features, -(-X.nnz * (X.dtype.itemsize + 4) // n_rows) + 4
    is_frame = isinstance(X, nw.DataFrame)
    dtypes = X.schema.dtypes() if is_frame else [vector(f).dtype for f in range(n_features)]
    return n_rows, n_features, sum(map(_bytes_of, dtypes))


def _bytes_of(dtype: Any) -> int:
    if isinstance(dtype, np.dtype):
        return dtype.itemsize if dtype.kind in "biuf" else 8
    if dtype in (nw.Boolean, nw.Int8, nw.UInt8):
        return 1
    narrow = (nw.Int16, nw.UInt16, nw.Int32, nw.UInt32, nw.Float32)
    return 4 if dtype in (*narrow, nw.String, nw.Categorical, nw.Enum) else 8


def _mapped(array: Any) -> np.memmap | None:
    """The mapped file of which this is a view, if it is one."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def _give_pages_back(file: np.memmap) -> None:
    """They stay in the system's cache. A copy-on-write map would lose the changes made to it."""
    if file.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        with suppress(OSError):  # such as for locked memory
            file.base.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]
