"""Turns examples and a recipe into the records that the kernels read."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputree.growth.binning import bin_table, binned_bytes
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import cumulative_odds
from gputree.kernels import rng, scaling
from gputree.kernels.backend import Backend
from gputree.kernels.criteria.registry import CRITERIA, number_of
from gputree.kernels.job import Bins, Job, Ordered, Rules, Targets, Weights
from gputree.kernels.objectives import medians
from gputree.kernels.objectives.sums import channels_for
from gputree.kernels.table import MAX_ROWS, Array
from gputree.kernels.trees import empty_lists

_NOTHING = np.empty((0, 0))
_FREE = np.empty(0, np.int8)
_LOOKUP_BYTES = 32 << 10  # set aside for a criterion's


class Rows(NamedTuple):
    """How trees get their entries, and what some of those lack."""

    counts: Array  # int32 (1, rows): what each row counts for without a bootstrap
    odds: Array  # see `cumulative_odds`
    most: int  # entries of one tree
    with_gaps: frozenset[int]  # see `Forest`


def are_whole(weights: np.ndarray) -> bool:
    return bool(weights.max() <= MAX_ROWS and np.array_equal(weights.astype(np.int32), weights))


class Weighing(NamedTuple):
    """How a table's weights enter its trees."""

    counts: bool  # whole ones do as counts, so that they act exactly as repeated rows
    fractions: bool  # others are multiplied in; but with a bootstrap, any are only its odds
    total: int  # of one tree's counts

    @classmethod
    def of(cls, recipe: Recipe, n_active: int, total: float | None, whole: bool) -> "Weighing":
        """From the rows whose weight is not 0, the weights' total if any, and `are_whole`."""
        if total is None or recipe.draws is not None:
            return cls(False, False, recipe.draws or n_active)
        counts = whole and total <= MAX_ROWS
        return cls(counts, not counts, int(total) if counts else n_active)

    def counts_of(self, weights: np.ndarray) -> np.ndarray:
        return (weights if self.counts else weights > 0).astype(np.int32)


def bytes_beside_table(examples: Examples, recipe: Recipe) -> int:
    n_rows, n_features = examples.table.n_rows, examples.table.n_features
    target_bytes = (2 if examples.n_classes else 8) * examples.targets.shape[1]
    # Counts, targets, weights, and two copies of one tree's entries.
    row_bytes = 4 + target_bytes + 8 * (examples.weights is not None) + 16
    if CRITERIA[recipe.criterion].medians:
        row_bytes += (4 + medians.ENTRY_BYTES) * examples.targets.shape[1]
    fixed_bytes = rng.shuffles(n_features).nbytes + _LOOKUP_BYTES
    return n_rows * row_bytes + binned_bytes(examples.table) + fixed_bytes


def with_rows(backend: Backend, job: Job, targets: np.ndarray, weights: np.ndarray | None) -> Job:
    """A job with its rows' targets, as `Examples` has them, and their fractional weights."""
    regression, labels = job.targets.regression, _NOTHING
    if not regression:
        several = job.targets.n_outputs > 1
        labels = targets + backend.to_host(job.targets.edges)[:-1] if several else targets
    fractions = _NOTHING if weights is None else weights[:, None]
    return job._replace(
        targets=job.targets._replace(
            labels=backend.from_host(labels, np.uint16),
            values=backend.from_host(targets if regression else _NOTHING, np.float64),
        ),
        weights=job.weights._replace(values=backend.from_host(fractions, np.float64)),
    )


def _rules(backend: Backend, recipe: Recipe, bins: Bins) -> Rules:
    n_features = bins.n_features
    min_split = max(recipe.min_samples_split, 2 * recipe.min_samples_leaf)
    return Rules(
        criterion=number_of(recipe.criterion),
        lookup=backend.xp.asarray(CRITERIA[recipe.criterion].lookup()),
        random=recipe.splitter == "random",
        sort_always=recipe.max_bins is None and bins.any_coarse,
        max_features=int(min(recipe.max_features, n_features)),
        shuffles=backend.xp.asarray(rng.shuffles(n_features)),
        max_depth=int(min(recipe.max_depth or MAX_ROWS, MAX_ROWS)),
        min_split=int(min(min_split, MAX_ROWS + 1)),
        min_leaf=int(min(recipe.min_samples_leaf, MAX_ROWS)),
        min_weight_fraction=float(recipe.min_weight_fraction_leaf),
        min_decrease=float(recipe.min_impurity_decrease),
        monotone=recipe.directions is not None,
        directions=backend.xp.asarray(_FREE if recipe.directions is None else recipe.directions),
    )


def _ordered(backend: Backend, examples: Examples, recipe: Recipe) -> Ordered | tuple[()]:
    if not CRITERIA[recipe.criterion].medians:
        return ()
    ranks = backend.from_host(medians.ranks_of(examples.targets), np.int32)
    most = MAX_ROWS if recipe.max_bins is None else medians.SCORED_ROWS
    return Ordered(ranks, most, backend.xp.empty(0, np.int64), True)


def job_for(
    backend: Backend, examples: Examples, recipe: Recipe, bins: Bins, weighing: Weighing
) -> Job:
    fractional, unit = weighing.fractions or recipe.balance_draws, scaling.unit(weighing.total)
    n_outputs, regression = examples.targets.shape[1], not examples.n_classes
    edges = backend.xp.asarray(np.cumsum([0, *examples.n_classes]))
    # Weights and targets are multiplied, so only one of them takes the spare bits.
    target_unit = unit if regression and not fractional else 1.0
    job = Job(
        bins=bins,
        targets=Targets(regression, n_outputs, _NOTHING, edges, _NOTHING, target_unit),
        weights=Weights(fractional, _NOTHING, 0, unit if fractional else 1.0),
        channels=channels_for(
            n_outputs, sum(examples.n_classes), fractional, recipe.min_samples_leaf
        ),
        rules=_rules(backend, recipe, bins),
        lists=empty_lists(backend.xp, 0),  # each batch has its own
        ordered=_ordered(backend, examples, recipe),
    )
    return with_rows(
        backend, job, examples.targets, examples.weights if weighing.fractions else None
    )


def set_up(backend: Backend, examples: Examples, recipe: Recipe) -> tuple[Job, Rows]:
    xp, table, weights = backend.xp, examples.table, examples.weights
    active = None if weights is None or weights.all() else np.flatnonzero(weights)
    n_active = table.n_rows if active is None else len(active)
    raw = backend.load(table, bytes_beside_table(examples, recipe))
    if weights is None:
        weighing, counts = Weighing.of(recipe, n_active, None, False), xp.ones(n_active, np.int32)
    else:
        weighing = Weighing.of(recipe, n_active, weights.sum(), are_whole(weights))
        counts = xp.asarray(weighing.counts_of(weights))
    bins, with_gaps = bin_table(backend, raw, examples, counts, active, recipe)
    odds = xp.asarray(cumulative_odds(weights if recipe.draws else None))
    rows = Rows(counts[None], odds, int(min(n_active, recipe.draws or n_active)), with_gaps)
    return job_for(backend, examples, recipe, bins, weighing), rows


def count_classes(xp: ModuleType, labels: Array, counts: Array, n_classes: int) -> Array:
    """(trees, outputs, classes): how often each tree drew each. Whole, so exact in any order."""
    drawn = [xp.bincount(own, counted, n_classes) for counted in counts for own in labels.T]
    return xp.stack(drawn).reshape(len(counts), labels.shape[1], n_classes)


def balanced_weights(xp: ModuleType, drawn: Array, labels: Array) -> Array:
    """Each row's in one tree: the inverse of how often it drew the row's classes."""
    weights = xp.ones(len(labels))
    for own, numbers in zip(drawn, labels.T, strict=True):
        weights *= (own.sum() / (xp.maximum(own, 1) * xp.count_nonzero(own)))[numbers]
    return weights


def balanced(xp: ModuleType, job: Job, drawn: Array) -> Job:
    """For trees that drew so; see `count_classes`."""
    labels = job.targets.labels
    weights = xp.empty((len(drawn), len(labels)))
    for tree, own in enumerate(drawn):
        weights[tree] = balanced_weights(xp, own, labels)
    return job._replace(weights=job.weights._replace(values=weights, stride=len(labels)))
