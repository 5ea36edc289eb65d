"""Rounding a table, as files and other libraries do, moves no row."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes, load_iris

import gputree as gt
from growth_cases import estimator

TRIPS = {
    "12 decimals": lambda X: X.round(12),
    "float32": lambda X: X.astype(np.float32),
    "JSON": lambda X: pd.read_json(io.StringIO(pd.DataFrame(X).to_json())).to_numpy(),
    "float32 in a CSV": lambda X: np.array(X.astype(np.float32).astype(str), float),
}


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("max_bins", [256, None])
def test_diabetes(backend, family, max_bins):
    X, y = load_diabetes(return_X_y=True)
    forest = estimator("squared_error", family, backend=backend, max_bins=max_bins)
    leaves = forest.set_params(n_estimators=4).fit(X[:300], y[:300]).apply(X)
    for name, trip in TRIPS.items():
        np.testing.assert_array_equal(forest.apply(trip(X)), leaves, name)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(forest.to_sklearn().apply(X), leaves)


@given(
    step=st.sampled_from([1e-3, 0.1, 1 / 3, 0.5, 86_400]),
    first=st.sampled_from([-50, 0, 20_000]),
    seed=st.integers(0, 99),
)
def test_any_even_spacing(step, first, seed):
    rng = np.random.default_rng(seed)
    X = (first + np.arange(400.0)[:, None]) * step
    seen = rng.choice(400, 150)
    tree = gt.DecisionTreeRegressor(backend="numpy").fit(X[seen], rng.random(150))
    for name, trip in TRIPS.items():
        np.testing.assert_array_equal(tree.apply(trip(X)), tree.apply(X), name)


def test_no_number_at_all_changes_sides_in_float32():
    rng = np.random.default_rng(0)
    tree = gt.DecisionTreeRegressor().fit(rng.normal(size=(200, 1)), rng.random(200))
    thresholds = tree.tree_.threshold[tree.tree_.feature == 0]
    X = np.r_[thresholds, *(np.nextafter(thresholds, end) for end in (-np.inf, np.inf))][:, None]
    np.testing.assert_array_equal(tree.apply(X.astype(np.float32)), tree.apply(X))


def test_thresholds_still_read_as_midpoints():
    X, y = load_iris(return_X_y=True)
    stump = gt.DecisionTreeClassifier(max_depth=1)
    assert "<= 2.45" in gt.export_graphviz(stump.fit(X[:, 2:3], y))
    assert stump.fit([[1], [3]], [0, 1]).tree_.threshold[0] == 2
    days = pd.DataFrame({"day": pd.to_datetime(["2024-03-01", "2024-03-03"])})
    assert "day <= 2024-03-02\n" in gt.export_text(stump.fit(days, [0, 1]))
