"""The same data, parameters and seed give bit-identical trees, however the work is shared out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from growth_cases import CRITERIA, assert_identical, estimator, table, weights, with_categories

FORESTS = pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
TASKS = pytest.mark.parametrize("criterion", ["gini", "squared_error"])


def assert_same_on_both(model, X, y, w=None):
    fits = [clone(model).set_params(backend=name).fit(X, y, w) for name in ("cuda", "numpy")]
    assert [fit.backend_ for fit in fits] == ["cuda", "numpy"]
    assert_identical(*fits, X)
    return fits


@pytest.mark.cuda
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("max_bins", [256, 5, None])
def test_backends_for_every_criterion(criterion, max_bins):
    X, y = table(criterion, 600)
    assert_same_on_both(estimator(criterion, max_bins=max_bins), X, y)


@pytest.mark.cuda
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_backends_with_gaps_categories_weights_and_outputs(criterion, splitter):
    X, y = table(criterion, 500, 5, outputs=2, gaps=0.1)
    model = estimator(criterion, splitter=splitter, min_samples_leaf=2)
    assert_same_on_both(model, with_categories(X), y, weights("fractional", 500))


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("criterion", "classes", "kind", "parameters"),
    [
        ("gini", 2, None, {}),
        ("gini", 2, "whole", {"min_samples_leaf": 300}),
        ("entropy", 120, None, {}),
        ("gini", 7, "fractional", {"max_features": 3}),
        ("gini", 3, None, {"splitter": "random"}),
        ("gini", 3, None, {"max_bins": None}),
        ("squared_error", 0, None, {}),
        ("squared_error", 0, "fractional", {"max_leaf_nodes": 20}),
        ("poisson", 0, None, {"max_bins": 8}),
    ],
)
def test_backends_on_large_nodes(criterion, classes, kind, parameters):
    X, y = table(criterion, 12_000, 6, classes=classes, gaps=0.05)
    model = estimator(criterion, max_depth=5, **parameters)
    assert_same_on_both(model, with_categories(X, (30, 700)), y, weights(kind, len(y)))


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_backends_when_bins_come_from_a_sample(dtype):
    X, y = table("gini", 300_000, 2, classes=2)
    assert_same_on_both(estimator("gini", max_depth=2), X.astype(dtype), y)


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@FORESTS
@TASKS
@pytest.mark.parametrize("kind", [None, "fractional"])
def test_backends_for_forests(family, criterion, kind):
    X, y = table(criterion, 400, 6, gaps=0.05)
    bootstrap = {"bootstrap": True, "oob_score": True, "max_samples": 0.3}
    model = estimator(criterion, family, n_estimators=10, max_features=2, **bootstrap)
    on_gpu, on_cpu = assert_same_on_both(model, with_categories(X), y, weights(kind, 400))
    assert on_gpu.oob_score_ == on_cpu.oob_score_


@pytest.mark.cuda
@TASKS
def test_backends_for_forests_of_large_nodes(criterion):
    X, y = table(criterion, 8000, 9, classes=2)
    balanced = {"class_weight": "balanced_subsample"} if criterion == "gini" else {}
    model = estimator(criterion, "RandomForest", n_estimators=3, max_depth=5, **balanced)
    assert_same_on_both(model, X.astype(np.float32), y)


@pytest.mark.cuda
@given(
    criterion=st.sampled_from(CRITERIA),
    rows=st.integers(2, 200),
    gaps=st.sampled_from([0, 0.3]),
    outputs=st.integers(1, 2),
    kind=st.sampled_from([None, "whole", "fractional"]),
    text=st.booleans(),
    parameters=st.fixed_dictionaries(
        {"random_state": st.integers(0, 999), "splitter": st.sampled_from(["best", "random"])},
        optional={
            "max_bins": st.sampled_from([None, 3, 16]),
            "max_features": st.integers(1, 4),
            "max_leaf_nodes": st.integers(2, 20),
            "min_samples_leaf": st.integers(1, 6),
            "min_impurity_decrease": st.just(0.002),
        },
    ),
)
def test_backends_on_any_small_table(criterion, rows, gaps, outputs, kind, text, parameters):
    seed = parameters["random_state"]
    X, y = table(criterion, rows, outputs=outputs, gaps=gaps, seed=seed)
    X = with_categories(X) if text else X
    assert_same_on_both(estimator(criterion, **parameters), X, y, weights(kind, rows, seed))


@TASKS
@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "ExtraTrees"])
def test_threads(family, criterion):
    """Large enough that threads share the rows of one node."""
    X, y = table(criterion, 150_000, 5, gaps=0.02)
    w = weights("fractional", len(y)) if criterion == "squared_error" else None
    size = {} if family == "DecisionTree" else {"n_estimators": 3}
    model = estimator(criterion, family, backend="numpy", max_depth=11, **size)
    first, *others = (clone(model).set_params(n_jobs=n).fit(X, y, w) for n in (1, 2, 7))
    for other in others:
        assert_identical(first, other, X[:5000])


@FORESTS
@TASKS
def test_warm_start(backend, family, criterion):
    X, y = table(criterion, 200, gaps=0.1)
    whole = estimator(criterion, family, backend=backend, n_estimators=6).fit(X, y)
    pieces = clone(whole).set_params(warm_start=True)
    for count in (1, 4, 6):
        pieces.set_params(n_estimators=count).fit(X, y)
    assert_identical(whole, pieces, X)


def test_the_order_of_rows_does_not_change_sums(backend):
    (X, y), w = table("squared_error", 1500, levels=50), weights("fractional", 1500)
    order = np.random.default_rng(0).permutation(1500)
    model = estimator("squared_error", backend=backend, max_depth=7)
    assert_identical(clone(model).fit(X, y, w), model.fit(X[order], y[order], w[order]), X)


@FORESTS
def test_another_seed_gives_other_trees(family):
    X, y = table("gini", 200)
    fits = [estimator("gini", family, n_estimators=5, random_state=n).fit(X, y) for n in (0, 1)]
    assert len({tree.tree_.threshold.tobytes() for f in fits for tree in f.estimators_}) == 10
