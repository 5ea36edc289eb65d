"""A dataset at prediction: read a batch at a time, with only the answers kept."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gputree.backends import to_host
from gputree.data.batches import Batch
from gputree.data.containers import check_table_shape, is_dataset, open_container
from gputree.data.encoding import encode_table
from gputree.data.levels import encode_levels
from gputree.data.schema import Schema
from gputree.data.sources import open_batches
from gputree.kernels.host_memory import check_room
from gputree.kernels.table import Array, Table

_BATCH_BYTES = 32 << 20


class Unlabelled:
    """A dataset, but for the columns that were named as its targets and weights."""

    def __init__(self, dataset: Any, y: Any = None, sample_weight: Any = None) -> None:
        self.batches: Any = open_batches(dataset, y, sample_weight, _BATCH_BYTES)


def comes_in_batches(X: Any) -> bool:
    return is_dataset(X) or isinstance(X, Unlabelled)


def with_targets(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """The arguments of a score, with a dataset's named columns in place of their names."""
    if not is_dataset(X):
        return X, y, sample_weight
    rows = Unlabelled(X, y, sample_weight)
    _, y, sample_weight = rows.batches.only(()).whole()
    return rows, y, sample_weight


def answer_batches(
    X: Any, schema: Schema, model: str, answer: Callable[[Table], Array]
) -> np.ndarray:
    """What `answer` would give for the whole table, which has a row for each of the table's."""
    batches = (X if isinstance(X, Unlabelled) else Unlabelled(X)).batches.unlabelled()
    check_table_shape((batches.n_rows, batches.n_features))
    batches = batches.only(schema.names) if schema.names else batches
    encode = partial(encode_levels, warned=set())

    def of_batch(batch: Batch) -> np.ndarray:
        container = open_container(batch.X, schema.is_numeric)
        return to_host(answer(encode_table(container, schema, model, batch.first_row, encode)))

    result, start = np.empty(0), 0
    for part in batches.each(of_batch):
        if not start:
            shape = batches.n_rows, *part.shape[1:]
            check_room(math.prod(shape) * part.itemsize, "The answers", "Pass fewer rows at once.")
            result = np.empty(shape, part.dtype)
        result[start : (start := start + len(part))] = part
    return result[:start]
