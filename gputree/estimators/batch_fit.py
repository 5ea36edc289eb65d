"""A fit on a table that comes in batches: a dataset, a mapped array or Dask's partitions."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gputree.backends import dense_fit_work
from gputree.data.batches import Batch, Batches
from gputree.data.reading import Reading, learn_reading
from gputree.data.sources import open_batches
from gputree.data.stand_ins import View
from gputree.estimators import progress
from gputree.estimators.memory import Progress, why_not_by_shards
from gputree.estimators.parameters import check_parameters, make_recipe
from gputree.growth.recipe import Recipe, categories_of
from gputree.kernels.host_memory import check_room
from gputree.shards.growth import grow_sharded
from gputree.shards.pool import Handle, Pool, Report
from gputree.shards.table import Shard, ShardedTable, shard_of, shard_rows

if TYPE_CHECKING:
    from gputree.estimators.base import Plan

_DATASET_COPIES, _MAPPED_COPIES = 3, 1.5  # of a table, while it is read whole, encoded and binned
_ROW_BYTES = 64  # beside a row's values: its targets, weights and entries

# Takes what makes a shard of a batch, and the most rows in one.
KeepShards = Callable[[Callable[[Batch], Shard], int], list[Handle]]


def _read(reading: Reading, batch: Batch) -> Shard:
    return shard_of(*reading.read(batch))


def _read_left_out(view: View, reading: Reading, batch: Batch) -> Shard:
    return shard_of(reading.left_out(batch, view), *reading.read(batch)[1:])


def outline(estimator: Any, n_rows: int, n_features: int) -> tuple[Recipe, float]:
    """The recipe as far as a table's shape settles it, and the work for `choose_backend`."""
    check_parameters(estimator)
    recipe = make_recipe(estimator, estimator.splitter, n_rows, n_features)
    return recipe, dense_fit_work(
        n_rows, recipe.max_features, getattr(estimator, "n_estimators", 1)
    )


def why_whole(estimator: Any, recipe: Recipe) -> str | None:
    """What keeps this estimator from training by shards, if anything does."""
    return "a quantile forest" if estimator._keeps_targets else why_not_by_shards(recipe)


def prepare_shards(estimator: Any, pool: Pool, batches: Batches, keep: KeepShards) -> "Plan":
    """`TreeModel._prepare`, leaving the rows in the pool."""
    earlier = estimator._kept()
    reading = learn_reading(
        batches,
        categorical_features=estimator.categorical_features,
        schema=earlier and earlier.schema,
        model=type(estimator).__name__,
        out_of_bag=bool(getattr(estimator, "oob_score", False)),
        **estimator._target_rules(),
    )
    estimator._check_reading(reading, earlier)
    schema, row_bytes = reading.schema, reading.schema.n_features * reading.float_type.itemsize
    most = shard_rows(pool.limits, row_bytes + 8 * reading.n_outputs + 8)

    def table(read: Callable[[Reading, Batch], Shard]) -> ShardedTable:
        shards = keep(functools.partial(read, reading), most)
        known = categories_of(schema), tuple(map(len, schema.classes)), schema.timed
        return ShardedTable(pool, shards, *known, reading.total_weight)

    def left_out(view: View) -> ShardedTable:
        return table(functools.partial(_read_left_out, view))

    return estimator._plan(table(_read), schema, earlier, left_out)


def grow_shards(estimator: Any, plan: "Plan", on_trees: Progress | None) -> Any:
    assert isinstance(plan.examples, ShardedTable)
    with estimator._counting_trees(len(plan.seeds), on_trees) as advance:
        return estimator._pruned(grow_sharded(plan.examples, plan.recipe, plan.seeds, advance))


def fit_batches(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    on_trees: Progress | None = None,
    report: Report | None = None,
) -> Any:
    """In this process. A table that turns out to fit is read whole."""
    batches: Any = open_batches(X, y, sample_weight, 0)
    if batches is None:  # a copy of a mapped array keeps its type, but has no file
        return estimator._fit_whole(X, y, sample_weight, on_trees)
    recipe, work = outline(estimator, max(1, batches.n_rows), max(1, batches.n_features))
    backend, why = estimator._backend(estimator.backend, work), why_whole(estimator, recipe)
    copies = _MAPPED_COPIES if isinstance(X, np.ndarray) else _DATASET_COPIES
    needed = int(batches.n_rows * (copies * batches.row_bytes + _ROW_BYTES))
    if why and not isinstance(X, np.ndarray):
        advice = f"Use fewer rows: {why} needs them all at once."
        check_room(batches.n_rows * batches.row_bytes, "Reading the whole table", advice)
    if why or estimator._allowance().holds(backend, needed):
        return estimator._fit_whole(*batches.whole(), on_trees)
    with (
        progress.passes(getattr(estimator, "verbose", 0) and not report) as own,
        estimator._allowance(report or own).pool(backend) as pool,
    ):
        batch_bytes = shard_rows(pool.limits, batches.row_bytes + 16) * (batches.row_bytes + 8)
        batches = pool.watched(open_batches(X, y, sample_weight, batch_bytes))
        plan = prepare_shards(estimator, pool, batches, functools.partial(pool.read, batches))
        grown = (grow_shards(estimator, plan, on_trees), backend.name) if len(plan.seeds) else ()
        return estimator._finish(plan, *grown)
