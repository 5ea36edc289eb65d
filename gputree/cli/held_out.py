"""Some of a training table's rows, to fit a trial model on and to score it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from gputree.cli.kept_rows import Room
from gputree.cli.model_input import batch_rows


@contextmanager
def some_rows(X: Any, y: Any, picked: np.ndarray, room: Room) -> Iterator[tuple[Any, Any]]:
    """The rows of a mask. Those of a dataset, where `y` is a name, go to new files."""
    if not isinstance(y, str):
        yield X.filter(picked), y[picked]
        return
    import pyarrow.dataset as ds

    paths, start = [], 0
    for batch in _stored(X):
        paths.append(room.write(batch.filter(picked[start : (start := start + len(batch))])))
    yield ds.dataset(list(map(str, paths)), X.schema, "arrow"), y
    for path in paths:
        path.unlink()


def labelled_parts(model: Any, X: Any, y: Any) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """As `scores.of_model` takes them."""
    tables = [(X, y)] if not isinstance(y, str) else _tables(X, y)
    step = batch_rows(model)
    for features, labels in tables:
        for start in range(0, len(features), step):
            some = features.slice(start, step)
            yield some, model._known_targets(labels[start : start + step], len(some))[:, 0]


def _tables(dataset: Any, target: str) -> Iterator[tuple[pa.Table, pa.ChunkedArray]]:
    for batch in _stored(dataset):
        table = pa.table(batch).select(dataset.schema.names).cast(dataset.schema)
        yield table.drop_columns(target), table[target]


def _stored(dataset: Any) -> Iterator[pa.RecordBatch]:
    for path in dataset.files:
        with pa.OSFile(path) as file:
            yield pa.ipc.open_file(file).get_batch(0)
