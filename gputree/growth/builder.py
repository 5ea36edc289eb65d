"""The level-wise builder. It grows a batch of trees at a time, on whichever backend it is given."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gputree.growth import limits
from gputree.growth.assembly import assemble, stats_of
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import root_keys
from gputree.growth.setup import Rows, balanced, count_classes, set_up
from gputree.kernels import host_memory
from gputree.kernels.backend import Backend, Frontier, Level, Needs, Subtree
from gputree.kernels.finders.medians import row_bytes_for
from gputree.kernels.job import Job
from gputree.kernels.trees import (
    LISTED_BYTES,
    empty_lists,
    lists_classes,
    most_listed,
    record_bytes,
)
from gputree.model.forest import Forest, join

PROGRESS_STEPS = 10
_BATCH_SHARE = 1 / 8  # of the host's free memory, for the largest trees that could grow


class Ground(NamedTuple):
    """A binned table, ready for trees."""

    job: Job
    n_classes: tuple[int, ...]
    most: int  # entries of one tree
    trees_at_once: Callable[[], int]
    plant: Callable[[Job, np.ndarray], Frontier]  # the roots that have these keys
    with_gaps: frozenset[int]  # see `Forest`


def ground_of(
    backend: Backend, job: Job, rows: Rows, n_classes: tuple[int, ...], recipe: Recipe
) -> Ground:
    """With the whole table in the backend's memory, from `set_up`."""
    row_bytes = 4 * (recipe.draws is not None) + 8 * recipe.balance_draws + row_bytes_for(job)
    nodes, list_bytes = most_nodes(job, rows.most), LISTED_BYTES * _most_listed(job, rows.most)
    needs = Needs(rows.counts.shape[1], rows.most, nodes, row_bytes, list_bytes)
    at_once = functools.partial(backend.trees_at_once, job, needs)
    plant = functools.partial(_plant, backend, recipe, rows)
    return Ground(job, n_classes, rows.most, at_once, plant, rows.with_gaps)


def grow_forest(
    backend: Backend,
    examples: Examples,
    recipe: Recipe,
    seeds: np.ndarray,
    progress: Callable[[int], None] | None = None,
) -> Forest:
    """A tree for each seed. `progress` hears how many more trees are finished."""
    with backend.running():
        ground = ground_of(backend, *set_up(backend, examples, recipe), examples.n_classes, recipe)
        return grow_on(backend, ground, recipe, seeds, progress)


def grow_on(
    backend: Backend,
    ground: Ground,
    recipe: Recipe,
    seeds: np.ndarray,
    progress: Callable[[int], None] | None = None,
    n_steps: int = PROGRESS_STEPS,
) -> Forest:
    keys = root_keys(seeds)
    at_once = _trees_at_once(ground, recipe, len(keys))
    n_batches = max(-(-len(keys) // at_once), min(len(keys), n_steps) if progress else 1)
    batches, n_grown, size = [], 0, 0
    for some in np.array_split(keys, n_batches) if n_batches > 1 else [keys]:
        grow = functools.partial(_grow_batch, backend, ground, recipe, some)
        batches.append(limits.grow_within(grow, ground.job, recipe.max_leaf_nodes, ground.most))
        n_grown, size = n_grown + len(some), size + batches[-1].nbytes
        if n_grown < len(keys):
            _check_room_for_all(len(keys), n_grown, size)
        if progress:
            progress(len(some))
    return join(batches, backend.each)


def most_nodes(job: Job, entries: int) -> int:
    return 2 * min(entries // job.rules.min_leaf + 1, 2 ** min(job.rules.max_depth, 31))


def _most_listed(job: Job, entries: int) -> int:
    return most_listed(job, entries, most_nodes(job, entries))


def _trees_at_once(ground: Ground, recipe: Recipe, n_trees: int) -> int:
    job, at_once = ground.job, ground.trees_at_once()
    if recipe.max_leaf_nodes and lists_classes(job) and job.weights.fractional:
        # How far a tree grows before it is cut back depends on its batch, and the sum of its
        # leaves' fractions would show that in the last bit.
        return 1
    tree_bytes = most_nodes(job, ground.most) * record_bytes(job)
    tree_bytes += LISTED_BYTES * _most_listed(job, ground.most)
    if n_trees * tree_bytes > host_memory.SMALL_BYTES:
        free = host_memory.free_bytes()
        if 2 * n_trees * tree_bytes > free:  # a small first batch tells early whether all will fit
            return max(1, min(at_once, int(_BATCH_SHARE * free) // tree_bytes))
    return at_once


def _check_room_for_all(n_trees: int, n_grown: int, size: int) -> None:
    """If the rest are like the grown trees of this size. Joining them all takes a second copy."""
    what = f"Growing {n_trees:,} trees of about {size // n_grown:,} bytes each"
    host_memory.check_room_for_trees(2 * size * n_trees // n_grown - size, what)


def _plant(backend: Backend, recipe: Recipe, rows: Rows, job: Job, keys: np.ndarray) -> Frontier:
    xp, counts = backend.xp, rows.counts
    if recipe.draws is not None:
        counts = backend.draw(keys, counts.shape[1], recipe.draws, rows.odds)
    if recipe.balance_draws:
        job = balanced(
            xp, job, count_classes(xp, job.targets.labels, counts, job.channels.n_values)
        )
    return backend.plant(job, keys, counts, rows.most)


def grow_nodes(frontier: Frontier) -> tuple[list[Level], list[Subtree]]:
    levels = []
    while len(frontier):
        totals = frontier.describe()
        histograms = frontier.count(totals)
        splits = frontier.search(totals, histograms)
        level, frontier = frontier.partition(splits)
        levels.append(level)
        del totals, histograms, splits  # before the next level allocates its own
    return levels, frontier.finish()


def with_lists(backend: Backend, job: Job, sizes: Iterable[int]) -> Job:
    """With room for the leaves' classes, if they are listed, of trees with so many entries."""
    if not lists_classes(job):
        return job
    return job._replace(lists=empty_lists(backend.xp, sum(_most_listed(job, n) for n in sizes)))


def _grow_batch(
    backend: Backend, ground: Ground, recipe: Recipe, keys: np.ndarray, job: Job
) -> Forest:
    job = with_lists(backend, job, [ground.most] * len(keys))
    offsets, nodes = assemble(backend, job, len(keys), *grow_nodes(ground.plant(job, keys)))
    stats = stats_of(backend, job, nodes, ground.n_classes)
    shape = recipe.criterion, job.bins.n_features, ground.n_classes
    known = recipe.directions, ground.with_gaps
    return Forest(*shape, offsets, nodes.splits, nodes.rows, stats, nodes.sets, None, *known)
