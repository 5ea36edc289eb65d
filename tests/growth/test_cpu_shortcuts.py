"""Each of the CPU's shortcuts gives the bits of the plain way, which the oracle judges."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from gputree.kernels.cpu import scratch, screen, spans, threads
from gputree.kernels.node import NODE_FIELDS, START, STOP
from growth_cases import assert_same_arrays, estimator, table, weights, with_categories

pytestmark = pytest.mark.compiled
TASKS = st.sampled_from(["gini", "squared_error"])
WEIGHTS = st.sampled_from([None, "whole", "fractional"])


def assert_same_with(settings, model, *data):
    usual = clone(model).fit(*data)
    with pytest.MonkeyPatch.context() as patch:
        for setting in settings:
            patch.setattr(*setting)
        assert_same_arrays(usual, clone(model).fit(*data))


@settings(max_examples=150)
@given(
    criterion=TASKS,
    family=st.sampled_from(["RandomForest", "ExtraTrees"]),
    shape=st.tuples(st.integers(2, 150), st.sampled_from([1, 3, 8, 9, 40])),
    levels=st.sampled_from([2, 5, None]),
    gaps=st.sampled_from([0, 0.1, 0.8]),
    kind=WEIGHTS,
    limits=st.fixed_dictionaries(
        {
            "max_features": st.sampled_from([None, 0.6, "sqrt"]),
            "min_samples_leaf": st.sampled_from([1, 1, 3]),
            "min_weight_fraction_leaf": st.sampled_from([0.0, 0.0, 0.05]),
            "max_bins": st.sampled_from([256, 4]),
            "bootstrap": st.booleans(),
        }
    ),
    oddity=st.sampled_from([None, "text", "infinite"]),
    seed=st.integers(0, 99),
)
def test_screening(criterion, family, shape, levels, gaps, kind, limits, oddity, seed):
    X, y = table(criterion, *shape, levels=levels, classes=2 + seed % 2, gaps=gaps, seed=seed)
    if oddity == "infinite":
        X = np.where(abs(X) > 0.8, np.copysign(np.inf, X), X)
    X = with_categories(X) if oddity == "text" else X
    model = estimator(criterion, family, n_estimators=3, backend="numpy", **limits)
    assert_same_with([(screen, "_MOST_COLUMNS", 0)], model, X, y, weights(kind, len(y), seed))


def spread_out(y, criterion):
    """Targets of many sizes, so that some children need a finer scaling than their parent's."""
    return y if criterion == "gini" else np.sign(y) * 30.0 ** abs(y)


@given(criterion=TASKS, kind=WEIGHTS, outputs=st.integers(1, 2), seed=st.integers(0, 99))
def test_inherited_sums(criterion, kind, outputs, seed):
    X, y = table(criterion, 1500, 3, outputs=outputs, seed=seed)
    model, w = estimator(criterion, backend="numpy", n_jobs=1), weights(kind, len(y), seed)
    assert_same_with([(scratch, "HEIGHTS", seed % 3)], model, X, spread_out(y, criterion), w)


@given(criterion=TASKS, kind=WEIGHTS, n_jobs=st.integers(2, 7), seed=st.integers(0, 99))
def test_spans(criterion, kind, n_jobs, seed):
    X, y = table(criterion, 6000, 5, gaps=0.05, seed=seed)
    limits = {"max_depth": 5, "max_bins": (256, 8)[seed % 2], "max_features": 2 + seed % 4}
    model = estimator(criterion, backend="numpy", n_jobs=n_jobs, **limits)
    small = [(spans, "LEAST_ROWS", 50), (threads, "MIN_WORK", 10)]
    assert_same_with(small, model, X, spread_out(y, criterion), weights(kind, len(y), seed))


@pytest.mark.parametrize("n_trees", range(1, 7))
def test_thresholds_from_fine_histograms_whether_or_not_nodes_are_cut(n_trees):
    """Moving the rows settles those. From four trees on, two threads leave the roots whole."""
    X = np.random.default_rng(0).random((12_000, 2))
    y = np.sin(500 * X[:, 0])  # finer than the bins
    model = estimator("squared_error", "RandomForest", backend="numpy", max_depth=3)
    model.set_params(n_estimators=n_trees, n_jobs=2)
    assert_same_with([(spans, "LEAST_ROWS", 50), (threads, "MIN_WORK", 10)], model, X, y)


@given(st.lists(st.lists(st.booleans(), min_size=9, max_size=40), min_size=1, max_size=4))
def test_swaps_bring_left_rows_first(nodes):
    sizes, rows = np.array([*map(len, nodes)]), np.concatenate(nodes)
    fields = np.zeros((len(nodes), NODE_FIELDS), np.int64)
    fields[:, STOP] = sizes.cumsum()
    fields[:, START] = fields[:, STOP] - sizes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spans, "LEAST_ROWS", 3)
        cut = spans.cut(fields, sizes, 8)
    parts = [rows[start:stop] for start, stop in cut.nodes[:, [START, STOP]]]
    assert sum(map(len, parts)) == len(rows) and len(parts) > len(nodes)
    for part in parts:
        part[:] = np.sort(part)[::-1]
    n_left = np.array([part.sum() for part in parts])
    for one, other, n in spans.swaps(cut, n_left, fields[:, START] + cut.merge(np.add, n_left)):
        rows[one : one + n], rows[other : other + n] = (
            rows[other : other + n],
            [*rows[one : one + n]],
        )
    assert rows.tolist() == [left for node in nodes for left in sorted(node, reverse=True)]
