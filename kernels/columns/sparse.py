"""A sparse table, raw and binned. A row's value is found by a search within the row.

Each stored value has a *place*, in the order of the rows. Kernels compile apart for these records,
with the bodies that `for_sparse` gives, so a dense table's kernels hold none of this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gputree.kernels.columns import values
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_sparse, portable
from gputree.kernels.job import Bins
from gputree.kernels.table import Array, Table

ZERO, NO_PLACE = -1, -2  # in place of a place: a value that is not stored; no value at all


class SparseRaw(NamedTuple):
    """The raw table, on either backend: float32 where that is exact, and otherwise float64."""

    starts: Array  # int64 (rows + 1): each row's first place
    features: Array  # int32 (places), rising within a row
    single: Array
    double: Array
    is_double: bool
    n_rows: int
    n_features: int

    @property
    def is_sparse(self) -> bool:
        """Marks the record for `for_sparse`."""
        return True


class SparseCodes(NamedTuple):
    """`Bins.codes` of a sparse table. Its `low` and `high` hold places, for the bins in use."""

    stored: Array  # uint8 (places)
    zeros: Array  # uint8 (features): the code of 0
    bounds: Array  # int64 (features, 2): where its bins start and stop in `low` and `high`
    # The same codes by column, which only the CPU reads.
    column_starts: Array  # int64 (features + 1)
    column_rows: Array  # int32 (places)
    column_codes: Array  # uint8 (places)


def is_sparse(bins: Bins) -> bool:
    return isinstance(bins.raw, SparseRaw)


def load(table: Table, from_host: Callable[[np.ndarray, Any], Array]) -> SparseRaw:
    matrix, dtype = table.blocks[0], table.float_type
    if len(table.blocks) > 1:
        matrix = sparse.hstack([sparse.csr_array(b, dtype=dtype) for b in table.blocks], "csr")
        matrix.sort_indices()
    is_double = bool(dtype == np.float64)
    return SparseRaw(
        from_host(matrix.indptr, np.int64),
        from_host(matrix.indices, np.int32),
        from_host(matrix.data[: 0 if is_double else None], np.float32),
        from_host(matrix.data[: None if is_double else 0], np.float64),
        is_double,
        table.n_rows,
        table.n_features,
    )


def place_type(raw: SparseRaw) -> type:
    return np.int32 if len(raw.features) < 2**31 else np.int64


def loaded_bytes(table: Table) -> int:
    return table.n_stored * (4 + table.float_type.itemsize) + 8 * table.n_rows


@portable
def place_from(raw: SparseRaw, row: int, feature: int) -> int:
    """A row's first place that holds this feature or a later one, or else the row's end."""
    place, remaining = raw.starts[row], raw.starts[row + 1] - raw.starts[row] + 1
    while remaining > 1:
        half = remaining >> 1
        place = choose(raw.features[place + half - 1] < feature, place + half, place)
        remaining -= half
    return place


@portable
def _place_of(raw: SparseRaw, row: int, feature: int) -> int:
    place = place_from(raw, row, feature)
    return place if place < raw.starts[row + 1] and raw.features[place] == feature else ZERO


@portable
def stored_value(raw: SparseRaw, place: int) -> float:
    if place < 0:
        return 0.0 if place == ZERO else np.nan
    return (raw.double[place] if raw.is_double else np.float64(raw.single[place])) + 0.0


@for_sparse(values.raw_value)
def _raw_value(raw: SparseRaw, row: int, feature: int) -> float:
    return stored_value(raw, _place_of(raw, row, feature))


@for_sparse(values.row_start)
def _row_start(bins: Bins, row: int) -> int:
    return bins.raw.starts[row]


@for_sparse(values.codes_at)
def _codes_at(bins: Bins, start: int) -> Array:
    return at(bins.codes.stored, start)


@for_sparse(values.code_at)
def _code_at(bins: Bins, row: int, feature: int) -> int:
    place = _place_of(bins.raw, row, feature)
    return np.int64(bins.codes.zeros[feature] if place == ZERO else bins.codes.stored[place])


@for_sparse(values.code_among)
def _code_among(bins: Bins, codes: Array, row: int, feature: int) -> int:
    return values.code_at(bins, row, feature)


@for_sparse(values.bounds_of)
def _bounds_of(bins: Bins, feature: int, code: int) -> tuple[float, float]:
    index = bins.codes.bounds[2 * feature] + code
    if index >= bins.codes.bounds[2 * feature + 1]:
        return np.nan, np.nan
    low, high = np.int64(bins.low[index]), np.int64(bins.high[index])
    return stored_value(bins.raw, low), stored_value(bins.raw, high)
