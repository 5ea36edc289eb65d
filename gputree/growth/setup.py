"""Turns examples and a recipe into what the kernels read."""

import functools
from typing import NamedTuple

import numpy as np

from gputree.growth.binning import bin_table, binned_bytes
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import cumulative_odds
from gputree.kernels import criteria, fixed_point, rng
from gputree.kernels.backend import Backend
from gputree.kernels.job import CELLS, Job
from gputree.kernels.table import MAX_ROWS, Array

_x_log_x = functools.cache(criteria.x_log_x_table)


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


def set_up(backend: Backend, examples: Examples, recipe: Recipe) -> tuple[Job, Rows]:
    xp, table = backend.xp, examples.table
    n_rows, n_features = table.n_rows, table.n_features
    n_outputs, regression = examples.targets.shape[1], not examples.n_classes
    host_counts, weights = _split_weights(examples.weights, recipe.draws is not None)
    active = None if host_counts is None or host_counts.all() else np.flatnonzero(host_counts)
    n_active = n_rows if active is None else len(active)
    total = recipe.draws or (n_rows if host_counts is None else int(host_counts.sum()))
    fractional = weights is not None or recipe.balance_draws

    # Counts, targets, weights, and two copies of one tree's entries.
    row_bytes = 4 + (8 if regression else 2) * n_outputs + 8 * (examples.weights is not None) + 16
    shuffles = rng.shuffles(n_features)
    fixed_bytes = binned_bytes(n_rows, n_features) + shuffles.nbytes + _x_log_x().nbytes
    raw = backend.load(table, n_rows * row_bytes + fixed_bytes)
    counts = xp.ones(n_rows, np.int32) if host_counts is None else xp.asarray(host_counts)
    categorical, leak = np.zeros(n_features, bool), np.zeros(n_features)
    for feature, categories in examples.categories.items():
        categorical[feature], leak[feature] = True, categories.leak
    bins = bin_table(backend, raw, counts, active, categorical, recipe.max_bins or CELLS)

    edges = np.cumsum([0, *examples.n_classes])
    nothing = np.empty((0, 0))
    labels = (
        nothing
        if regression
        else examples.targets + edges[:-1]
        if n_outputs > 1
        else examples.targets
    )
    n_groups = max(
        (max(1, feature.n_groups) for feature in examples.categories.values()), default=0
    )
    n_values = n_outputs if regression else int(edges[-1])
    extra = regression + (recipe.min_samples_leaf > 1)
    job = Job(
        bins=bins,
        n_features=n_features,
        shuffles=xp.asarray(shuffles),
        leak=xp.asarray(leak),
        words=-(-n_groups // 32),
        regression=regression,
        n_outputs=n_outputs,
        n_values=n_values,
        n_channels=n_values + extra,
        n_shares=n_outputs + extra,
        labels=backend.from_host(labels, np.uint16),
        edges=xp.asarray(edges),
        targets=backend.from_host(examples.targets if regression else nothing, np.float64),
        target_unit=fixed_point.unit(total) if regression and not fractional else 1.0,
        fractional=bool(fractional),
        weights=backend.from_host(nothing if weights is None else weights[:, None], np.float64),
        weight_stride=0,
        weight_unit=fixed_point.unit(total) if fractional else 1.0,
        wide=bool(regression or fractional),
        criterion=criteria.CRITERIA[recipe.criterion],
        x_log_x=xp.asarray(_x_log_x()),
        random=recipe.splitter == "random",
        sort_always=recipe.max_bins is None,
        max_features=int(min(recipe.max_features, n_features)),
        max_depth=int(min(recipe.max_depth or MAX_ROWS, MAX_ROWS)),
        min_split=int(
            min(max(recipe.min_samples_split, 2 * recipe.min_samples_leaf), MAX_ROWS + 1)
        ),
        min_leaf=int(min(recipe.min_samples_leaf, MAX_ROWS)),
        min_weight_fraction=float(recipe.min_weight_fraction_leaf),
        floor=float(recipe.min_impurity_decrease),
    )
    odds = xp.asarray(cumulative_odds(examples.weights if recipe.draws else None))
    return job, Rows(counts[None], odds, int(min(n_active, recipe.draws or n_active)))


def balanced(backend: Backend, job: Job, counts: Array) -> Job:
    """Weigh each tree's classes inversely to how often its bootstrap drew them."""
    xp = backend.xp
    weights = xp.ones(counts.shape)
    for labels in job.labels.T:
        for tree, counted in enumerate(counts):
            drawn = xp.bincount(labels, weights=counted)  # whole numbers, so exact in any order
            scale = xp.maximum(drawn, 1) * xp.count_nonzero(drawn)
            weights[tree] *= (drawn.sum() / scale)[labels]
    return job._replace(weights=weights, weight_stride=counts.shape[1])
