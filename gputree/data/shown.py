"""A table's cells as plots show them: text as the user gave it, and dates as dates."""

from typing import Any

import numpy as np
from scipy import sparse

from gputree.backends import to_host
from gputree.data.cells import read_coded
from gputree.data.containers import Container
from gputree.data.schema import Schema
from gputree.data.values import is_missing
from gputree.kernels.table import Table


def shown_cells(
    container: Container, schema: Schema, table: Table
) -> tuple[np.ndarray, np.ndarray | None]:
    """An aligned container's cells, with dates as numbers; and as labels, if those differ."""
    blocks = [b.toarray() if sparse.issparse(b) else to_host(b) for b in table.blocks]
    cells = numbers = np.hstack(blocks, dtype=np.float64)
    labels: dict[int, Any] = {
        feature: list(map(schema.column(feature).show, numbers[:, feature].tolist()))
        for feature in schema.timed
    }
    if schema.categorical:
        cells = numbers.astype(object)
    for feature in schema.categorical:
        coded = read_coded(container.vector(feature))
        levels = ["nan" if is_missing(value) else str(value) for value in (*coded.values, None)]
        codes, plain = to_host(coded.codes), list(map(without_mathtext, levels))
        cells[:, feature] = np.array(levels, object)[codes]
        if plain != levels:
            labels[feature] = np.array(plain, object)[codes]
    if not labels:
        return cells, None
    texts = cells.astype(object)
    for feature, column in labels.items():
        texts[:, feature] = column
    return cells, texts


def without_mathtext(text: str) -> str:
    """Matplotlib reads what lies between two dollar signs as a formula, or fails on it."""
    return text.replace("$", r"\$")
