"""A table, some rows at a time."""

from collections.abc import Iterator

from gputree.kernels.table import Table


def batches(table: Table, size: int) -> Iterator[tuple[slice, Table]]:
    """Each run of so many rows, and a table of them."""
    if size >= table.n_rows:  # a slice of a sparse table is a copy
        yield slice(0, table.n_rows), table
        return
    for start in range(0, table.n_rows, size):
        rows = slice(start, min(start + size, table.n_rows))
        yield rows, Table(tuple(block[rows] for block in table.blocks))
