"""Columns whose values a narrower float would merge, judged from a sample of the rows."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import issparse

from gputree.alerts import warn
from gputree.backends import array_module, to_host
from gputree.data.sparse_rows import dense_column, packed_columns
from gputree.kernels.table import Array, Table

_SAMPLE = 256  # rows
_AT_ONCE = 1024  # columns
_BLURRED = 0.02  # of a column's distinct values
_NOISE = 1e-14  # a relative gap that is only the rounding of the user's own arithmetic


def blocks_by_first_feature(table: Table) -> Iterator[tuple[int, Array]]:
    first = 0
    for block in table.blocks:
        yield first, block
        first += block.shape[1]


def sample_step(n_rows: int) -> int:
    """The sample is every so many rows from the first, so a batch can tell which are its own."""
    return n_rows // (_SAMPLE + 1) + 1


def _samples(table: Table, kinds: str, step: int) -> Iterator[tuple[int, int, Array, np.ndarray]]:
    """Runs of 64-bit columns of these kinds.

    Each is its block's first feature, its own start in the block, the block, and some of its rows.
    """
    for first, block in blocks_by_first_feature(table):
        if block.dtype.kind in kinds and block.dtype.itemsize == 8:
            rows = block[::step]
            rows, to_array = (rows.tocsc(), packed_columns) if issparse(rows) else (rows, to_host)
            for start in range(0, block.shape[1], _AT_ONCE):
                yield first, start, block, to_array(rows[:, start : start + _AT_ONCE])


def blurred_by_float32(table: Table, step: int) -> tuple[int, ...]:
    """The float64 features that a model which reads float32, as scikit-learn does, would blur."""
    found: list[int] = []
    with np.errstate(over="ignore", invalid="ignore"):
        for first, start, _, sample in _samples(table, "f", step):
            values = np.sort(sample.T)
            narrow = values.astype(np.float32)
            apart = values[:, 1:] - values[:, :-1] > _NOISE * np.abs(values[:, 1:])
            merged = apart & (narrow[:, 1:] == narrow[:, :-1])
            if merged.any():
                blurred = merged.sum(1) > _BLURRED * apart.sum(1)
                found += (first + start + np.flatnonzero(blurred)).tolist()
    return tuple(found)


def rounded_integers(table: Table) -> Iterator[int]:
    """The features that have two integers which float64 merges."""
    for first, start, block, sample in _samples(table, "iu", sample_step(table.n_rows)):
        large = np.abs(sample.astype(np.float64)).max(0) >= 2**53
        for offset in (start + np.flatnonzero(large)).tolist():
            column = dense_column(block, offset) if issparse(block) else block[:, offset]
            values = array_module(column).sort(column)
            rounded = values.astype(np.float64)
            if ((rounded[1:] == rounded[:-1]) & (values[1:] != values[:-1])).any():
                yield first + offset


def warn_of_rounded(features: Iterable[int], names: tuple[str, ...] | None) -> None:
    for feature in features:
        warn(
            f"Column {names[feature] if names else feature!r} of X has integers past 2**53 that "
            "float64 cannot tell apart, so no split will. Subtract their least value, or list the "
            "column in categorical_features.",
        )
