"""A fit by shards gives the bits of a fit in memory."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from gputree.shards import frontier, loads
from growth_cases import assert_same_arrays, estimator, table, weights, with_categories

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@pytest.fixture
def calls(monkeypatch):
    """How many levels were spread over shards, and the rows of each load that was gathered."""
    seen = {"levels": 0, "loads": []}
    describe, join = frontier.SpreadFrontier.describe, loads._joined

    def described(self):
        seen["levels"] += 1
        return describe(self)

    def joined(pieces, n_rows):
        seen["loads"].append(n_rows)
        return join(pieces, n_rows)

    monkeypatch.setattr(frontier.SpreadFrontier, "describe", described)
    monkeypatch.setattr(loads, "_joined", joined)
    return seen


def assert_same_by_shards(model, backend, budget, X, y, w=None):
    whole = clone(model).set_params(backend="numpy").fit(X, y, w)
    sharded = clone(model).set_params(backend=backend, memory_budget=budget).fit(X, y, w)
    assert sharded.backend_ == backend
    assert_same_arrays(sharded, whole)
    np.testing.assert_array_equal(sharded._fitted.oob_values, whole._fitted.oob_values)


def assert_same_for(backend, budget, criterion, family, rows, data, parameters):
    seed, is_forest = parameters["random_state"], not family.endswith("Tree")
    shape = {name: data[name] for name in ("gaps", "outputs", "classes", "levels")}
    X, y = table(criterion, rows, 5, seed=seed, **shape)
    forest = {"n_estimators": 3, "oob_score": family == "RandomForest"} if is_forest else {}
    model = estimator(criterion, family, **forest, **parameters)
    X = with_categories(X, data["text"]) if data["text"] else X
    assert_same_by_shards(model, backend, budget, X, y, weights(data["weights"], rows, seed))


TABLES = st.fixed_dictionaries(
    {
        "gaps": st.sampled_from([0, 0.1]),
        "outputs": st.integers(1, 2),
        "classes": st.sampled_from([2, 3, 20]),
        "levels": st.sampled_from([None, 6]),
        "weights": st.sampled_from([None, "whole", "fractional"]),
        "text": st.sampled_from([(), (5, 40), (3, 400)]),
    }
)
PARAMETERS = st.fixed_dictionaries(
    {"random_state": st.integers(0, 999)},
    optional={
        "max_bins": st.sampled_from([3, 32]),
        "max_depth": st.integers(1, 9),
        "max_features": st.integers(1, 5),
        "max_leaf_nodes": st.integers(2, 40),
        "min_samples_leaf": st.sampled_from([2, 30, 0.2]),
        "min_impurity_decrease": st.just(0.002),
    },
)
CASES = {
    "criterion": st.sampled_from(["gini", "entropy", "squared_error", "poisson"]),
    "family": st.sampled_from(["DecisionTree", "RandomForest", "ExtraTrees"]),
    "data": TABLES,
    "parameters": PARAMETERS,
}


@settings(max_examples=60, phases=[Phase.generate])
@given(rows=st.integers(600, 3000), budget=st.sampled_from([60_000, 200_000]), **CASES)
def test_any_table_on_the_cpu(budget, criterion, family, rows, data, parameters):
    assert_same_for("numpy", budget, criterion, family, rows, data, parameters)


@pytest.mark.cuda
@settings(max_examples=8, phases=[Phase.generate])
@given(rows=st.integers(2500, 3500), **CASES)
def test_any_table_on_the_gpu(criterion, family, rows, data, parameters):
    assert_same_for("cuda", 1_200_000, criterion, family, rows, data, parameters)


def test_nodes_are_first_spread_and_then_gathered(backend, calls):
    X, y = table("gini", 20_000, 5, classes=2)
    assert_same_by_shards(estimator("gini", max_depth=10), backend, 1_000_000, X, y)
    assert calls["levels"] >= 2
    assert len(calls["loads"]) >= 4


def test_a_depth_limit_ends_growth_before_any_row_is_gathered(calls):
    X, y = table("gini", 100_000, 5, classes=2)
    assert_same_by_shards(estimator("gini", max_depth=2), "numpy", 4_000_000, X, y)
    assert calls == {"levels": 3, "loads": []}


@pytest.mark.parametrize("outputs", [1, 2])
def test_classes_balanced_in_each_bootstrap(backend, outputs):
    X, y = table("gini", 4000, 5, outputs=outputs)
    balanced = {"class_weight": "balanced_subsample", "max_samples": 0.7, "max_depth": 7}
    model = estimator("gini", "RandomForest", n_estimators=2, **balanced)
    assert_same_by_shards(model, backend, 400_000, X, y)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_monotonic_constraints(criterion):
    X, y = table(criterion, 4000, 4, classes=2, gaps=0.05)
    model = estimator(criterion, monotonic_cst=[1, -1, 1, 0])
    assert_same_by_shards(model, "numpy", 100_000, X, y)


@pytest.mark.parametrize("kind", [None, "whole"])
def test_bins_from_a_sample_that_missed_rare_values(kind):
    rng = np.random.default_rng(0)
    X = np.c_[np.zeros(150_000), rng.random(150_000), np.arange(150_000)]
    X[rng.integers(len(X), size=900), 0] = rng.random(900)
    X[::1000, 0] = np.nan
    y = (X[:, 0] > 0.5) + np.sin(X[:, 2] / 50) + X[:, 1]
    model = estimator("squared_error", max_depth=9)
    assert_same_by_shards(model, "numpy", 6_000_000, X, y, weights(kind, len(y)))


@pytest.mark.parametrize("weightless", [slice(600), slice(600, None)], ids=["first", "last"])
def test_shards_whose_weights_are_all_zero(weightless):
    (X, y), w = table("gini", 1200), weights("fractional", 1200)
    w[weightless] = 0
    model = estimator("gini", "RandomForest", n_estimators=2, max_depth=3, oob_score=True)
    assert_same_by_shards(model, "numpy", 10_000, X, y, w)


def test_more_columns_than_are_binned_at_once():
    X, y = table("gini", 700, 1100, classes=2)
    model = estimator("gini", max_features=3, max_depth=6)
    assert_same_by_shards(model, "numpy", 2_000_000, X.astype(np.float32), y)


def test_a_node_goes_on_to_features_that_it_did_not_draw():
    X, y = table("gini", 3000, 1, classes=2)
    X = np.c_[np.zeros((3000, 20)), X]
    assert_same_by_shards(estimator("gini", max_features=1), "numpy", 100_000, X, y)


def test_equal_rows_with_unequal_labels_are_never_gathered(calls):
    X, y = table("gini", 6000, 2, classes=2)
    X[300:] = 7
    assert_same_by_shards(estimator("gini"), "numpy", 300_000, X, y)
    assert sum(calls["loads"]) <= 300
