"""A table's cells as plots show them: text as the user gave it, and dates as dates."""

import numpy as np
from scipy import sparse

from gputree.backends import to_host
from gputree.data.cells import read_coded
from gputree.data.containers import Container
from gputree.data.schema import Schema
from gputree.kernels.table import Table


def shown_cells(
    container: Container, schema: Schema, table: Table
) -> tuple[np.ndarray, np.ndarray | None]:
    """The cells of an aligned container, with dates as numbers; and, if it has any, as text."""
    blocks = [b.toarray() if sparse.issparse(b) else to_host(b) for b in table.blocks]
    cells = numbers = np.hstack(blocks, dtype=np.float64)
    if schema.categorical:
        cells = numbers.astype(object)
    for feature in schema.categorical:
        coded = read_coded(container.vector(feature))
        cells[:, feature] = np.array([*map(str, coded.values), "nan"], object)[to_host(coded.codes)]
    if not schema.timed:
        return cells, None
    texts = cells.astype(object)
    for feature in schema.timed:
        texts[:, feature] = list(map(schema.column(feature).show, numbers[:, feature].tolist()))
    return cells, texts
