"""Any sparse format as the kernels take it: SciPy's CSR, each row's columns in order and once."""

from typing import Any

import numpy as np
from scipy import sparse


def ordered_rows(matrix: Any) -> sparse.csr_array:
    """It shares the arrays of a matrix that is so already, and never changes them."""
    rows = sparse.csr_array(matrix)
    try:
        rows.check_format()
    except ValueError as error:
        raise ValueError(f"X is a damaged sparse matrix: {error}.") from None
    if matrix.format == "coo" and rows.nnz < matrix.nnz:
        order = np.argsort(matrix.row, kind="stable")
        starts = np.searchsorted(matrix.row[order], np.arange(matrix.shape[0] + 1))
        rows = sparse.csr_array((matrix.data[order], matrix.col[order], starts), matrix.shape)
    if not rows.has_canonical_format:
        # Unlike `sort_indices` this is stable, so duplicates add up as they do in `toarray`.
        rows = rows.tocsc().tocsr()
        rows.sum_duplicates()
    return rows


def dense_column(matrix: sparse.csr_array, feature: int) -> np.ndarray:
    return matrix[:, feature : feature + 1].toarray()[:, 0]


def packed_columns(columns: sparse.csc_array) -> np.ndarray:
    """A dense array in as few rows as give each column the same distinct values."""
    lengths = np.diff(columns.indptr)
    ranks = np.arange(columns.nnz) - columns.indptr[:-1].repeat(lengths)
    packed = np.zeros((min(lengths.max() + 1, columns.shape[0]), len(lengths)), columns.dtype)
    packed[ranks, np.arange(len(lengths)).repeat(lengths)] = columns.data
    return packed
