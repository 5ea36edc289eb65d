"""Turns examples and a recipe into the records that the kernels read."""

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
    """How trees get their entries."""

    counts: Array  # int32 (1, rows): what each row counts for without a bootstrap
    odds: Array  # see `cumulative_odds`
    most: int  # entries of one tree


def _split_weights(
    weights: np.ndarray | None, drawn: bool
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Weights as counts where they are whole, so that they act exactly as repeated rows."""
    if weights is None:
        return None, None
    if not drawn and weights.sum() <= MAX_ROWS:
        counts = weights.astype(np.int32)
        if np.array_equal(counts, weights):
            return counts, None
    return (weights > 0).astype(np.int32), None if drawn else weights


def _bytes_beside_table(examples: Examples, recipe: Recipe) -> int:
    n_rows, n_features = examples.table.n_rows, examples.table.n_features
    target_bytes = (2 if examples.n_classes else 8) * examples.targets.shape[1]
    # Counts, targets, weights, and two copies of one tree's entries.
    row_bytes = 4 + target_bytes + 8 * (examples.weights is not None) + 16
    if CRITERIA[recipe.criterion].medians:
        row_bytes += (4 + medians.ENTRY_BYTES) * examples.targets.shape[1]
    fixed_bytes = rng.shuffles(n_features).nbytes + _LOOKUP_BYTES
    return n_rows * row_bytes + binned_bytes(examples.table) + fixed_bytes


def _targets(backend: Backend, examples: Examples, unit: float) -> Targets:
    n_outputs, regression = examples.targets.shape[1], not examples.n_classes
    edges, labels = np.cumsum([0, *examples.n_classes]), _NOTHING
    if not regression:
        labels = examples.targets + edges[:-1] if n_outputs > 1 else examples.targets
    return Targets(
        regression=regression,
        n_outputs=n_outputs,
        labels=backend.from_host(labels, np.uint16),
        edges=backend.xp.asarray(edges),
        values=backend.from_host(examples.targets if regression else _NOTHING, np.float64),
        unit=unit if regression else 1.0,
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


def set_up(backend: Backend, examples: Examples, recipe: Recipe) -> tuple[Job, Rows]:
    xp, table = backend.xp, examples.table
    host_counts, weights = _split_weights(examples.weights, recipe.draws is not None)
    active = None if host_counts is None or host_counts.all() else np.flatnonzero(host_counts)
    n_active = table.n_rows if active is None else len(active)
    total = recipe.draws or (table.n_rows if host_counts is None else int(host_counts.sum()))
    fractional, unit = bool(weights is not None or recipe.balance_draws), scaling.unit(total)

    raw = backend.load(table, _bytes_beside_table(examples, recipe))
    counts = xp.ones(table.n_rows, np.int32) if host_counts is None else xp.asarray(host_counts)
    n_outputs = examples.targets.shape[1]
    bins = bin_table(backend, raw, examples, counts, active, recipe)
    job = Job(
        bins=bins,
        # Weights and targets are multiplied, so only one of them takes the spare bits.
        targets=_targets(backend, examples, 1.0 if fractional else unit),
        weights=Weights(
            fractional=fractional,
            values=backend.from_host(_NOTHING if weights is None else weights[:, None], np.float64),
            stride=0,
            unit=unit if fractional else 1.0,
        ),
        channels=channels_for(
            n_outputs, sum(examples.n_classes), fractional, recipe.min_samples_leaf
        ),
        rules=_rules(backend, recipe, bins),
        lists=empty_lists(xp, 0),  # each batch has its own
        ordered=_ordered(backend, examples, recipe),
    )
    odds = xp.asarray(cumulative_odds(examples.weights if recipe.draws else None))
    return job, Rows(counts[None], odds, int(min(n_active, recipe.draws or n_active)))


def balanced(backend: Backend, job: Job, counts: Array) -> Job:
    """Weigh each tree's classes inversely to how often its bootstrap drew them."""
    xp = backend.xp
    weights = xp.ones(counts.shape)
    for labels in job.targets.labels.T:
        for tree, counted in enumerate(counts):
            drawn = xp.bincount(labels, weights=counted)  # whole numbers, so exact in any order
            scale = xp.maximum(drawn, 1) * xp.count_nonzero(drawn)
            weights[tree] *= (drawn.sum() / scale)[labels]
    return job._replace(weights=job.weights._replace(values=weights, stride=counts.shape[1]))
