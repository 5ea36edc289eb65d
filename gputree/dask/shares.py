"""Shares out a forest's trees among workers that each have room for the table.

A tree depends only on the table and its seed, so any worker may grow any run of the seeds.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from gputree.backends import to_host
from gputree.dask.cluster import Cluster, wait_for
from gputree.dask.pool import DaskPool
from gputree.dask.tasks import Settings, backend_for
from gputree.estimators.base import Plan
from gputree.growth.builder import ground_of, grow_on
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.setup import set_up
from gputree.kernels.backend import Backend
from gputree.kernels.table import Table
from gputree.model.forest import Forest, join
from gputree.shards.table import Shard, ShardedTable

_SHARES_A_THREAD = 8  # so that none waits long for another at the end


class _Copy:
    """A worker's copy of the table. Its threads bin that once, between them."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self._lock = examples, threading.Lock()
        self._set_up: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copy, (self.examples,)

    def __sizeof__(self) -> int:
        return self.examples.table.n_stored * self.examples.table.float_type.itemsize

    def grow(self, backend: Backend, recipe: Recipe, seeds: np.ndarray) -> Forest:
        with backend.running():
            with self._lock:
                self._set_up = self._set_up or set_up(backend, self.examples, recipe)
            job, rows = self._set_up
            ground = ground_of(backend, job, rows, self.examples.n_classes, recipe)
            return grow_on(backend, ground, recipe, seeds)


def _joined(like: Examples, shards: Iterable[Shard]) -> _Copy:
    raw, targets, weights = map(np.concatenate, zip(*shards, strict=True))
    return _Copy(
        like._replace(
            table=Table((raw,)), targets=targets, weights=weights if len(weights) else None
        )
    )


def _grow_share(
    seeds: np.ndarray, copy: _Copy, known: tuple[Any, Recipe, Settings]
) -> tuple[Forest, str]:
    estimator, recipe, settings = known
    with backend_for(settings) as backend:
        if backend.host() is not backend:  # it bins in no time, and may need to go by shards
            return estimator._grow_on(backend, copy.examples, recipe, seeds, None)
        return estimator._pruned(copy.grow(backend, recipe, seeds)), backend.name


def _copy_of(pool: DaskPool, examples: Examples | ShardedTable) -> Any:
    if isinstance(examples, ShardedTable):
        like = pool.share(examples.examples_of(Shard(*np.empty((3, 0)))))
        return pool.client.submit(_joined, like, examples.shards, pure=False)
    if examples.table.on_device:
        examples = examples._replace(table=Table(tuple(map(to_host, examples.table.blocks))))
    return pool.share(_Copy(examples))


def grow_in_shares(
    pool: DaskPool,
    cluster: Cluster,
    estimator: Any,
    plan: Plan,
    progress: Callable[[int], None] | None,
) -> tuple[Forest, str]:
    """The trees, and the name of the backend that grew most of them."""
    n_slots, settings = sum(cluster.threads), pool.settings
    shares = np.array_split(plan.seeds, min(len(plan.seeds), _SHARES_A_THREAD * n_slots))
    if len(shares) < n_slots:  # a tree may then have several of its worker's threads
        n_threads = min(n_slots // len(shares), min(cluster.threads))
        settings = settings._replace(n_threads=max(settings.n_threads, n_threads))
    quiet = clone(estimator)
    quiet.verbose = 0  # the client shows the progress
    known = {
        "copy": _copy_of(pool, plan.examples),
        "known": pool.share((quiet, plan.recipe, settings)),
    }
    futures = pool.client.map(_grow_share, shares, pure=False, **known)
    with estimator._counting_trees(len(plan.seeds), progress) as advance:
        wait_for(pool.client, futures, lambda k: advance(len(shares[k])) if advance else None)
    grown = pool.client.gather(futures)
    backends = Counter(name for forest, name in grown for _ in range(forest.n_trees))
    return join([forest for forest, _ in grown]), backends.most_common(1)[0][0]
