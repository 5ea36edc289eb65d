"""Sends rows down a forest. Results are on the device if the table is, and on the host if not."""

from typing import Any

import numpy as np

from gputree.backends import array_module
from gputree.data import targets
from gputree.kernels.backend import Backend
from gputree.kernels.host_memory import check_room
from gputree.kernels.table import Array, Table
from gputree.kernels.trees import Trees
from gputree.model.forest import Forest
from gputree.model.narrowing import narrowed

_SHARES_AT_ONCE = {"numpy": 1 << 22, "cuda": 1 << 26}  # a GPU needs many rows to be busy


def held(backend: Backend, forest: Forest) -> Trees:
    """The forest as the backend's kernels take it."""
    shape = forest.offsets, forest.sets.shape[1], forest.width, forest.sum_scale
    trees = Trees(forest.splits, forest.sets, forest.answers.for_prediction(), *shape)
    return backend.hold(forest, trees)


def beside(table: Table, backend: Backend, result: Array) -> Array:
    """A backend's result, moved to where the table is."""
    if table.on_device:
        return array_module(table.blocks[0]).asarray(result)
    return backend.to_host(result)


def check_room_for_values(n_rows: int, width: int, advice: str) -> None:
    check_room(8 * n_rows * width, f"A table of {n_rows:,} rows by {width:,} values", advice)


def _loaded(backend: Backend, forest: Forest, table: Table, width: int) -> tuple[Trees, Any]:
    """With room for a result of this width. The CPU copies every column that it is given."""
    splits, table = (backend.xp is np and narrowed(forest, table)) or (None, table)
    raw, trees = backend.load(table, 8 * table.n_rows * width), held(backend, forest)
    return trees if splits is None else trees._replace(splits=splits), raw


def _means(backend: Backend, forest: Forest, table: Table) -> Array:
    trees, raw = _loaded(backend, forest, table, forest.width)
    sums = backend.xp.zeros((table.n_rows, forest.width))
    backend.predict(trees, raw, None, sums)
    sums /= forest.n_trees * forest.sum_scale
    return sums


def predict(backend: Backend, forest: Forest, table: Table) -> Array:
    """The mean of the trees' values, float64 (rows, width)."""
    if not table.on_device:
        check_room_for_values(table.n_rows, forest.width, "Predict fewer rows at a time.")
    with backend.running():
        return beside(table, backend, _means(backend, forest, table))


def likeliest(backend: Backend, forest: Forest, table: Table) -> Array:
    """Each row's class numbers, (rows, outputs). Only some rows' shares are held at a time."""
    step, pieces = _SHARES_AT_ONCE[backend.name] // forest.width, []
    classes = list(map(range, forest.n_classes))
    with backend.running():
        for start in range(0, table.n_rows, step):
            rows = table  # a slice of a sparse table is a copy
            if step < table.n_rows:
                rows = Table(tuple(block[start : start + step] for block in table.blocks))
            numbers = targets.likeliest(_means(backend, forest, rows), classes)
            pieces.append(
                numbers[0][:, None] if len(numbers) == 1 else backend.xp.stack(numbers, 1)
            )
        whole = pieces[0] if len(pieces) == 1 else backend.xp.concatenate(pieces)
        return beside(table, backend, whole)


def apply(backend: Backend, forest: Forest, table: Table) -> Array:
    """Each row's leaf in each tree, int64 (rows, trees)."""
    with backend.running():
        leaves = backend.apply(*_loaded(backend, forest, table, forest.n_trees))
        return beside(table, backend, leaves)
