"""Bins a sparse table on the host, to a byte for each stored value."""

import itertools
from typing import Any

import numpy as np

from gputree.growth.bounds import Binned
from gputree.kernels.backend import SORT_VISITS, Backend
from gputree.kernels.columns.sparse import SparseCodes, SparseRaw, place_type
from gputree.kernels.cpu import sparse_quantize
from gputree.kernels.cpu.sparse_quantize import ACTIVE, SAMPLED, UNUSED, Binning, Room
from gputree.kernels.job import CELLS, MISSING, Bins
from gputree.kernels.table import Table

_TASK_VALUES = 1 << 17  # or more in a long table, as each task searches every row


def binned_bytes(table: Table) -> int:
    n_bins = min(table.n_stored + table.n_features, CELLS * table.n_features)
    return table.n_stored + 8 * n_bins + 32 * table.n_features


def _empty_codes(raw: SparseRaw) -> SparseCodes:
    n_stored, starts = len(raw.features), np.zeros(raw.n_features + 1, np.int64)
    sparse_quantize.count_columns(raw.features, starts[1:])
    return SparseCodes(
        stored=np.empty(n_stored, np.uint8),
        zeros=np.empty(raw.n_features, np.uint8),
        bounds=np.empty((raw.n_features, 2), np.int64),
        column_starts=starts.cumsum(),
        column_rows=np.empty(n_stored, np.int32),
        column_codes=np.empty(n_stored, np.uint8),
    )


def _room(lengths: np.ndarray, n_sampled: int) -> Room:
    total, longest = int(lengths.sum()), int(lengths.max()) + 1
    return Room(
        ends=np.empty(len(lengths), np.int64),
        places=np.empty(total, np.int64),
        ordinals=np.empty(total, np.int64),
        sorting=np.empty(4 * longest, np.int64),
        sample=np.zeros(longest + 2 * n_sampled + 1),
        cuts=np.empty(CELLS),
        found=np.empty(longest, np.uint8),
        extremes=np.empty(2 * CELLS, np.int64),
    )


def bin_sparse(
    backend: Backend,
    raw: SparseRaw,
    sample: np.ndarray,
    active: np.ndarray | None,
    grouped: np.ndarray,
    max_bins: int,
) -> Binned:
    roles = np.full(raw.n_rows, UNUSED, np.uint8)
    roles[slice(None) if active is None else active] = ACTIVE
    roles[sample] = SAMPLED
    codes, n_stored = _empty_codes(raw), len(raw.features)
    lengths = np.diff(codes.column_starts)
    # Room for the most bins. A task packs its own together, so the rest is never touched.
    first_bins = np.r_[0, np.where(grouped, CELLS, np.minimum(lengths + 1, max_bins)).cumsum()]
    low, high = np.empty((2, first_bins[-1]), place_type(raw))
    mixed, traits = np.empty((2, raw.n_features), np.uint8)
    sizes = int(np.count_nonzero(roles)), len(sample), max_bins - 1
    binning = Binning(roles, *sizes, grouped, codes, low, high, mixed, traits)

    def bin_features(span: tuple[int, int]) -> None:
        room = _room(lengths[slice(*span)], len(sample))
        sparse_quantize.bin_columns(raw, binning, room, *span, int(first_bins[span[0]]))

    tasks = codes.column_starts[:-1] // max(_TASK_VALUES, 2 * raw.n_rows)
    edges = [0, *(np.flatnonzero(np.diff(tasks)) + 1).tolist(), raw.n_features]
    backend.each(bin_features, itertools.pairwise(edges), SORT_VISITS * n_stored)
    skipped, gappy = np.zeros((2, raw.n_features), bool)
    gaps = np.flatnonzero(codes.column_codes == MISSING)
    gaps = gaps[roles[codes.column_rows[gaps]] != UNUSED]
    gappy[np.searchsorted(codes.column_starts, gaps, "right") - 1] = True
    return Binned(codes, low, high, mixed, traits, skipped, gappy)


def uploaded(backend: Backend, bins: Bins, raw: Any) -> Bins:
    """Host bins for a GPU, which holds `raw` and reads no column."""

    def upload(value: Any) -> Any:
        return backend.from_host(value, value.dtype) if isinstance(value, np.ndarray) else value

    by_row, by_column = bins.codes[:3], (array[:0] for array in bins.codes[3:])
    codes = SparseCodes(*map(upload, (*by_row, *by_column)))
    return Bins(*map(upload, bins._replace(raw=raw, codes=codes)))
