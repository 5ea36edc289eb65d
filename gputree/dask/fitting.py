"""A fit on a cluster: by shares of the trees if every worker has room, or else by shards."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import dask
import distributed
import numpy as np
from scipy import sparse

import gputree
from gputree.backends import device_of, is_sparse_on_gpu
from gputree.dask.cluster import Cluster, survey
from gputree.dask.partitions import Partitions, has_partitions
from gputree.dask.pool import DaskPool, limits_of
from gputree.dask.prediction import check_estimator
from gputree.dask.shares import grow_in_shares
from gputree.dask.tasks import Settings
from gputree.data.containers import is_dataset
from gputree.data.sources import open_batches
from gputree.estimators import batch_fit
from gputree.estimators import progress as bars
from gputree.estimators.base import Plan, TreeModel
from gputree.estimators.memory import why_not_by_shards
from gputree.estimators.parameters import check_parameters
from gputree.growth.recipe import Examples
from gputree.kernels.host_memory import check_room
from gputree.shards.pool import Pass
from gputree.shards.table import cut_examples

Model = TypeVar("Model", bound=TreeModel)

_COPY_SHARE = 0.3  # of a worker's memory, for a copy of the table and what growth adds to it
_LEAST_CELL_BYTES = 5  # a float32 and its code
_ENTRY_BYTES = 24  # for each row and thread, of the tree in hand


def fit(
    estimator: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    client: distributed.Client | None = None,
    progress: Callable[[int], None] | None = None,
) -> Model:
    """Fit `estimator` on the workers, and return it.

    The model is the one that `estimator.fit` gives. `X`, `y` and `sample_weight` are local, or Dask
    collections, whose rows stay on the workers. `client` defaults to the current one. `progress`
    gets the number of trees newly finished.
    """
    check_estimator(estimator)
    check_parameters(estimator)
    client = client or distributed.get_client()
    cluster, budget = survey(client), estimator._allowance().budget
    # Dask runs a task on each of a worker's threads.
    settings = Settings(
        estimator.backend, max(estimator.n_jobs or 1, 1), budget, 0.0, gputree.__version__
    )
    with bars.passes(getattr(estimator, "verbose", 0)) as report:
        pool = DaskPool(
            client, settings._replace(backend="numpy"), limits_of(cluster, budget, 1), report
        )
        if _stays_on_workers(estimator, X):
            if all(isinstance(size, int) for size in X.shape) and X.ndim == 2:  # before any work
                _check_room(cluster, *X.shape)
            y, sample_weight = (
                value if has_partitions(value) else _computed(client, value)[0]
                for value in (y, sample_weight)
            )
            partitions = Partitions(pool, X, y, sample_weight)
            _size_up(pool, cluster, estimator, partitions.n_rows, partitions.n_features)
            _check_room(cluster, partitions.n_rows, partitions.n_features)
            plan = batch_fit.prepare_shards(estimator, pool, partitions, partitions.shards)
            del partitions
            return _finish(pool, cluster, estimator, plan, progress)
        inputs = _computed(client, X, y, sample_weight)
        inputs = _read_whole(*inputs) if is_dataset(X) else inputs
        with device_of(inputs[0]):
            plan = estimator._prepare(*inputs)
            _size_up(pool, cluster, estimator, plan.examples.n_rows, plan.examples.n_features)
            return _finish(pool, cluster, estimator, plan, progress)


def _stays_on_workers(estimator: TreeModel, X: Any) -> bool:
    if not has_partitions(X) or estimator._keeps_targets:
        return False
    has_records = isinstance(X._meta, np.ndarray) and X._meta.dtype.names
    return not (has_records or sparse.issparse(X._meta) or is_sparse_on_gpu(X._meta))


def _read_whole(dataset: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
    batches: Any = open_batches(dataset, y, sample_weight, 0)
    advice = "Let the workers read it, with dask.dataframe.read_parquet."
    check_room(batches.n_rows * batches.row_bytes, "Reading the dataset on the client", advice)
    return batches.whole()


def _computed(client: distributed.Client, *inputs: Any) -> tuple[Any, ...]:
    # In one call, whatever Dask advises: a shuffle that ran twice could part rows from labels.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Computing mixed collections")
        return dask.compute(*inputs, scheduler=client, traverse=False)


def _size_up(
    pool: DaskPool, cluster: Cluster, estimator: Any, n_rows: int, n_features: int
) -> None:
    """Once the table's shape is known."""
    _, work = batch_fit.outline(estimator, max(1, n_rows), max(1, n_features))
    pool.settings = pool.settings._replace(backend=estimator.backend, work=work)
    pool.limits = limits_of(cluster, pool.settings.memory_budget, max(1, n_rows))


def _check_room(cluster: Cluster, n_rows: int, n_features: int, needed: int = 0) -> None:
    needed = max(needed, _LEAST_CELL_BYTES * n_rows * n_features)
    if needed > sum(cluster.memories):
        raise MemoryError(
            f"A table of {n_rows:,} x {n_features:,} takes at least {needed:,} bytes with its "
            f"bins. {cluster} Add workers, or fit from a dataset on one machine."
        )


def _finish(
    pool: DaskPool,
    cluster: Cluster,
    estimator: Any,
    plan: Plan,
    progress: Callable[[int], None] | None,
) -> Any:
    if not len(plan.seeds):
        return estimator._finish(plan)
    examples, budget = plan.examples, pool.settings.memory_budget
    needed = examples.nbytes + examples.n_rows * _ENTRY_BYTES * max(cluster.threads)
    why = why_not_by_shards(
        plan.recipe, isinstance(examples, Examples) and examples.table.is_sparse
    )
    room = (
        min(cluster.memories) if why else min(_COPY_SHARE * min(cluster.memories), budget or needed)
    )
    if needed <= room:
        return estimator._finish(plan, *grow_in_shares(pool, cluster, estimator, plan, progress))
    if why:
        raise MemoryError(
            f"With {why} each worker needs the whole table: {needed:,} bytes. {cluster}"
        )
    _check_room(cluster, examples.n_rows, examples.n_features, examples.nbytes)
    table = cut_examples(pool, examples) if isinstance(examples, Examples) else examples
    forest = batch_fit.grow_shards(estimator, plan._replace(examples=table), progress)
    [backend] = pool.map(Pass("Finishing", lambda runner: runner.name, [()], [0]))
    return estimator._finish(plan, forest, backend)
