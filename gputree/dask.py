"""Fit a forest, or predict, on a Dask cluster.

A tree depends only on the table and its seed, so any worker may grow any share of the seeds, and a
lost share is simply grown again. The client hands the shares out itself: each worker then runs one
at a time on all its threads or its GPU, which Dask's own scheduling by threads would not ensure.
"""

import copy
import dataclasses
import math
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

import gputree
from gputree.backends import device_of, thread_count, to_host
from gputree.estimators.base import Plan, TreeModel
from gputree.growth.recipe import Examples, Recipe
from gputree.kernels.table import Table
from gputree.model.forest import Forest, join

try:
    import dask
    import distributed
except ImportError as error:
    raise ImportError(
        'Dask is not installed. From gputree\'s checkout, run: pip install ".[dask]"'
    ) from error

__all__ = ["fit", "predict"]

Model = TypeVar("Model", bound=TreeModel)

_POLL_SECONDS = 0.5  # between looks for workers that came or went
_PATIENCE_SECONDS = 60  # with a cluster that has no worker
_MOST_LOSSES = 3  # of one tree; more suggest that the job is what kills the workers
_SHORTEST_SECONDS = 1  # of a share that is worth halving
_FIRST_SHARE = 1 / 16  # of a worker's even part: enough to learn its speed


def fit(
    estimator: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    client: distributed.Client | None = None,
    progress: Callable[[int], None] | None = None,
) -> Model:
    """Fit `estimator` with its trees shared among the workers, and return it.

    The model is the one that `estimator.fit` gives. `X`, `y` and `sample_weight` are local or Dask
    collections; the client and each worker hold the whole table. `client` defaults to the current
    one. `progress` gets the number of trees newly finished.
    """
    _check_estimator(estimator)
    client = client or distributed.get_client()
    inputs = X, y, sample_weight
    if any(map(dask.is_dask_collection, inputs)):
        # In one call, whatever Dask advises: a shuffle that ran twice could part rows from labels.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Computing mixed collections")
            inputs = dask.compute(*inputs, scheduler=client, traverse=False)
    with device_of(inputs[0]):
        plan = estimator._prepare(*inputs)
        if not len(plan.seeds):
            return estimator._finish(plan)
        grown = _Dealer(client, _Job.of(estimator, plan), plan.seeds).grow(progress)
        backends = Counter(share.backend for share in grown for _ in range(share.forest.n_trees))
        forest = join([share.forest for share in grown])
        del grown
        return estimator._finish(plan, forest, backends.most_common(1)[0][0])


def predict(model: TreeModel, X: Any, method: str = "predict") -> Any:
    """`model.predict` or `model.predict_proba` of a Dask array or frame, as a lazy one of those."""
    _check_estimator(model)
    if method not in ("predict", "predict_proba") or not hasattr(model, method):
        raise ValueError(f"{type(model).__name__} cannot be mapped with method={method!r}.")
    is_frame = hasattr(X, "map_partitions")
    if not dask.is_dask_collection(X) or X.ndim != 2:
        raise TypeError(
            "X must be a 2-D Dask array or frame. For a local table, use model.predict."
        )

    # Dask runs a block on each thread, and the out-of-bag values need not travel.
    model = copy.copy(model)._restore(model._fitted._replace(oob_values=None))
    model.set_params(n_jobs=model.n_jobs or 1)
    one = getattr(model, method)(np.full((1, model.n_features_in_), np.nan))
    if isinstance(one, list):
        raise ValueError("predict_proba can be mapped only for a model with one output.")
    shipped, empty = dask.delayed(model, traverse=False), one[:0]
    if is_frame:
        apply = partial(_predict_partition, method, empty)
        return X.map_partitions(apply, shipped, meta=apply(X._meta, model))
    X = X.rechunk({1: -1})
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(partial(_predict_block, method, empty), shipped, meta=empty, **shape)


def _check_estimator(estimator: Any) -> None:
    if not isinstance(estimator, TreeModel):
        raise TypeError(f"Expected one of gputree's estimators; got {type(estimator)}.")


def _predict_block(method: str, empty: np.ndarray, rows: Any, model: Any) -> np.ndarray:
    return getattr(model, method)(rows) if len(rows) else empty


def _predict_partition(method: str, empty: np.ndarray, rows: Any, model: Any) -> Any:
    import pandas as pd

    values = _predict_block(method, empty, rows, model)
    if values.ndim == 1:
        dtype = "str" if empty.dtype.kind in "UT" else empty.dtype  # the same with no rows
        return pd.Series(values, rows.index, dtype, name="prediction")
    return pd.DataFrame(values, rows.index, model.classes_ if method == "predict_proba" else None)


class _Grown(NamedTuple):
    forest: Forest
    backend: str
    seconds: float


@dataclasses.dataclass(frozen=True)
class _Job:
    """All that a worker needs beside the seeds. Not a tuple, which Dask would take apart."""

    estimator: TreeModel
    examples: Examples
    recipe: Recipe
    version: str

    @classmethod
    def of(cls, estimator: TreeModel, plan: Plan) -> "_Job":
        table = plan.examples.table
        if table.on_device:
            table = Table(tuple(map(to_host, table.blocks)))
        examples = plan.examples._replace(table=table)
        return cls(clone(estimator), examples, plan.recipe, gputree.__version__)


def _grow_share(job: _Job, seeds: np.ndarray) -> _Grown:
    if job.version != gputree.__version__:
        raise RuntimeError(
            f"A worker has gputree {gputree.__version__}, and the client has {job.version}."
        )
    estimator: Any = copy.copy(job.estimator)
    # Dask sets OMP_NUM_THREADS=1 on every worker, however many threads it has.
    estimator.n_jobs = thread_count(estimator.n_jobs, distributed.get_worker().state.nthreads)
    estimator.verbose = 0  # the client shows the progress
    start = time.perf_counter()
    forest, backend = estimator._grow(job.examples, job.recipe, seeds)
    return _Grown(forest, backend, time.perf_counter() - start)


class _Dealer:
    """Keeps every worker busy with a run of trees, sized to its speed, until all are grown."""

    def __init__(self, client: distributed.Client, job: _Job, seeds: np.ndarray) -> None:
        self.client, self.job, self.seeds = client, job, seeds
        self.waiting = deque([range(len(seeds))])
        self.losses = np.zeros(len(seeds), int)
        # By worker. Each copy of the job has its own key, or Dask would drop it as a spare replica.
        self.jobs: dict[str, distributed.Future] = {}
        self.running: dict[str, tuple[distributed.Future, range]] = {}
        self.speeds: dict[str, float] = {}
        self.news = threading.Event()

    def grow(self, progress: Callable[[int], None] | None) -> list[_Grown]:
        """The shares, in the order of their seeds."""
        grown: dict[int, _Grown] = {}
        last_busy = time.monotonic()
        try:
            while self.waiting or self.running:
                self.news.clear()
                threads = self.client.nthreads()
                for worker in list(self.running):
                    trees = self.running[worker][1]
                    if share := self._collect(worker, is_alive=worker in threads):
                        grown[trees.start] = share
                        if progress:
                            progress(len(trees))
                for worker in threads.keys() - self.running.keys():
                    if self.waiting:
                        self._deal(worker, threads)
                if self.running:
                    self.news.wait(_POLL_SECONDS)
                    last_busy = time.monotonic()
                elif self.waiting:
                    if time.monotonic() - last_busy > _PATIENCE_SECONDS:
                        raise TimeoutError(
                            f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} seconds."
                        )
                    time.sleep(_POLL_SECONDS)
        finally:
            for future in [*(future for future, _ in self.running.values()), *self.jobs.values()]:
                future.release()
        return [grown[start] for start in sorted(grown)]

    def _deal(self, worker: str, threads: dict[str, int]) -> None:
        if worker not in self.jobs:
            try:
                [self.jobs[worker]] = self.client.scatter([self.job], [worker], hash=False)
            except OSError:
                if worker in self.client.nthreads():
                    raise
                return
        even = len(self.seeds) / len(threads)
        size = max(even * _FIRST_SHARE, min(threads[worker], even))
        if worker in self.speeds:
            # Half of what it would do if all ended together: the last shares are small, so none
            # waits long for another, and yet few, as each bins the table again.
            speeds = [self.speeds.get(other, self.speeds[worker]) for other in threads]
            part = sum(map(len, self.waiting)) * self.speeds[worker] / sum(speeds)
            least = max(threads[worker], self.speeds[worker] * _SHORTEST_SECONDS)
            size = max(part / 2, min(part, least))
        run, count = self.waiting.popleft(), math.ceil(size)
        trees = run[:count]
        if run[count:]:
            self.waiting.appendleft(run[count:])
        seeds = self.seeds[trees.start : trees.stop]
        future = self.client.submit(
            _grow_share, self.jobs[worker], seeds, workers=[worker], pure=False
        )
        news = self.news  # so that the callback does not keep the table alive
        future.add_done_callback(lambda _: news.set())
        self.running[worker] = future, trees

    def _collect(self, worker: str, is_alive: bool) -> _Grown | None:
        """The worker's share if it is done. A lost share goes back to wait."""
        future, trees = self.running[worker]
        if is_alive and future.status == "pending":
            return None
        share = None
        if is_alive and future.status in ("finished", "error"):
            with suppress(CancelledError, distributed.KilledWorker):
                share = future.result()
        del self.running[worker]
        future.release()
        if share:
            self.speeds[worker] = len(trees) / share.seconds
            return share
        self.jobs.pop(worker).release()
        self.losses[trees.start : trees.stop] += 1
        if self.losses.max() > _MOST_LOSSES:
            raise RuntimeError(
                f"{_MOST_LOSSES + 1} Dask workers died while growing the same tree. Each worker "
                "needs memory for the whole table and for its trees."
            )
        self.waiting.append(trees)
        return None
