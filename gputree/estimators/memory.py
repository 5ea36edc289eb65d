"""Does each job with the whole table in the backend's memory if it fits, and by shards if not."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gputree.alerts import warn
from gputree.backends import thread_count
from gputree.growth import sampling
from gputree.growth.builder import grow_forest
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.setup import bytes_beside_table
from gputree.kernels.backend import Backend, DeviceMemoryError
from gputree.kernels.criteria.registry import CRITERIA
from gputree.kernels.host_memory import SMALL_BYTES, free_bytes
from gputree.kernels.table import Array, Table
from gputree.model.forest import Forest

if TYPE_CHECKING:  # most programs never import these
    from gputree.shards.local import LocalPool
    from gputree.shards.pool import Report

Result = TypeVar("Result")
Progress = Callable[[int], None]


class Allowance(NamedTuple):
    """What a job may use, and who hears how it goes."""

    n_jobs: int | None
    budget: int | None
    folder: str | os.PathLike[str] | None
    report: "Report | None"

    def pool(self, backend: Backend) -> "contextlib.AbstractContextManager[LocalPool]":
        from gputree.shards.local import local_pool

        return local_pool(backend, thread_count(self.n_jobs), self.budget, self.folder, self.report)

    def holds(self, backend: Backend, needed: int) -> bool:
        """Whether the host may take so many bytes. On a GPU, the budget is not the host's."""
        if self.budget is not None and backend.host() is backend and needed > self.budget:
            return False
        return needed <= SMALL_BYTES or needed <= free_bytes()


def why_not_by_shards(recipe: Recipe, is_sparse: bool = False) -> str | None:
    """What needs all the rows of a tree in one place, if anything does."""
    if recipe.max_bins is None:
        return "max_bins=None"
    if CRITERIA[recipe.criterion].medians:
        return f'criterion="{recipe.criterion}"'
    return "a sparse table" if is_sparse else None


def or_on_host(
    backend: Backend, table: Table, why: str, job: Callable[[Backend], Result]
) -> Result:
    """For a job that cannot go by shards."""
    try:
        return job(backend)
    except DeviceMemoryError as error:
        if table.on_device:
            raise
        warn(f"gputree is using the CPU, because {why} needs all the rows at once, and {error}.")
    return job(backend.host())


def _once_each(progress: Progress | None) -> Callable[[], Progress | None]:
    """Makes a `progress` for each attempt, so that trees which are grown again count once."""
    told = 0

    def attempt() -> Progress:
        grown = 0

        def hear(n_trees: int) -> None:
            nonlocal told, grown
            grown += n_trees
            if progress and grown > told:
                progress(grown - told)
                told = grown

        return hear

    return attempt if progress else lambda: None


def grow(
    backend: Backend,
    allowance: Allowance,
    examples: Examples,
    recipe: Recipe,
    seeds: np.ndarray,
    progress: Progress | None,
) -> tuple[Forest, str]:
    """The trees, and the name of the backend that grew them."""
    table, attempt = examples.table, _once_each(progress)

    def whole(backend: Backend) -> tuple[Forest, str]:
        return grow_forest(backend, examples, recipe, seeds, attempt()), backend.name

    if why := why_not_by_shards(recipe, table.is_sparse):
        return or_on_host(backend, table, why, whole)
    if table.on_device:
        return whole(backend)
    # On the CPU, as much again is for the entries of a batch of trees.
    if backend.host() is not backend or allowance.holds(
        backend, 2 * bytes_beside_table(examples, recipe)
    ):
        with contextlib.suppress(DeviceMemoryError):
            return whole(backend)
    from gputree.shards.growth import grow_sharded
    from gputree.shards.table import cut_examples

    with allowance.pool(backend) as pool:
        return grow_sharded(cut_examples(pool, examples), recipe, seeds, attempt()), backend.name


def out_of_bag(
    backend: Backend,
    allowance: Allowance,
    examples: Examples,
    forest: Forest,
    seeds: np.ndarray,
    draws: int,
) -> tuple[np.ndarray, np.ndarray]:
    """See `sampling.out_of_bag`."""

    def whole(backend: Backend) -> tuple[np.ndarray, np.ndarray]:
        return sampling.out_of_bag(backend, forest, examples.table, seeds, draws, examples.weights)

    if examples.table.is_sparse or examples.table.on_device:
        return or_on_host(backend, examples.table, "a sparse table", whole)
    with contextlib.suppress(DeviceMemoryError):
        return whole(backend)
    from gputree.shards import growth
    from gputree.shards.table import cut_examples

    with allowance.pool(backend) as pool:
        return growth.out_of_bag(cut_examples(pool, examples), forest, seeds, draws)


def in_pieces(
    backend: Backend,
    allowance: Allowance,
    forest: Forest,
    table: Table,
    kernel: Callable[[Any, Forest, Table], Array],
) -> Array:
    """A kernel that answers for each row, on a host table that the GPU cannot hold."""
    from gputree.shards.pieces import answer_in_pieces

    with allowance.pool(backend) as pool:
        return answer_in_pieces(pool, table, lambda runner, rows: kernel(runner, forest, rows))
