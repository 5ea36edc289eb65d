"""A short, wide table keeps rows in place of its bins' bounds, and grows the same trees."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from gputree.growth import binning, bounds
from growth_cases import assert_same_arrays, estimator, table, with_categories
from oracle import Judge

ROWS = 60


def awkward(rows):
    """The columns after the first chunk need more bins than those in it."""
    X, y = table("gini", rows, 70, classes=2, gaps=0.05)
    X[:, :8], X[:, 8], X[:, 9] = X[:, :8].round(), np.nan, 7
    X[:4, 10:20] = np.array([-np.inf, np.inf, -0.0, 0.0])[:, None]
    return X, y


@pytest.fixture
def forms(monkeypatch):
    """The forms that fits have chosen, with any table counted as wide."""
    chosen = []

    def choose(form, raw, codes, n_features, each):
        chosen.append(bounds.bounds_for(form, raw, codes, n_features, 2**30))
        return chosen[-1]

    monkeypatch.setattr(binning, "_SHORT_FEATURES", 8)
    monkeypatch.setattr(binning, "bounds_for", choose)
    return chosen


@pytest.mark.parametrize(
    ("case", "form"),
    [
        ("plain", bounds.NoBounds),
        ("few features", bounds.BoundsByRow),
        ("few bins", bounds.BoundsByRow),
        ("absent rows", bounds.BoundsByRow),
        pytest.param("text", bounds.BoundsByRow, marks=pytest.mark.slow),
        pytest.param("two bytes", bounds.BoundsByRow, marks=pytest.mark.slow),
    ],
)
def test_the_trees_are_the_same(case, form, forms, monkeypatch):
    X, y = awkward(300 if case == "two bytes" else ROWS)
    X = with_categories(X) if case == "text" else X
    weights = np.arange(ROWS) % 3 if case == "absent rows" else None
    parameters = {"few features": {"max_features": 5}, "few bins": {"max_bins": 8}}.get(case, {})
    model = estimator("gini", backend="numpy", **parameters).fit(X, y, weights)
    assert [type(chosen) for chosen in forms] == [form]
    monkeypatch.undo()
    assert_same_arrays(model, clone(model).fit(X, y, weights))
    if case == "plain":
        Judge(model, X, y, weights).check_all()


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_wide_table_gives_one_model_dense_or_sparse_on_either_backend(backend, criterion, forms):
    X, y = awkward(ROWS)
    model = estimator(criterion, "RandomForest", n_estimators=3, max_features=None, backend=backend)
    dense = clone(model).set_params(backend="numpy").fit(X, y)
    assert type(forms[0]) is bounds.NoBounds
    for same in (X, sparse.csr_array(X)):
        assert_same_arrays(dense, model.fit(same, y))


@pytest.mark.compiled
@pytest.mark.parametrize(("max_features", "bytes_a_cell"), [(None, 1), (10, 2.3)])
def test_a_short_wide_table_takes_little_beside_its_codes(max_features, bytes_a_cell):
    X, y = table("gini", 200, 20_000, classes=2)
    model = estimator("gini", backend="numpy", max_features=max_features, n_jobs=1)
    model.fit(X, y)  # compiles
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bytes_a_cell * X.size + 6e6  # values would take 41 MB
    np.testing.assert_array_equal(model.predict(X), y)


def test_columns_of_only_gaps_are_skipped_as_constant_ones_are(plant, device):
    X, y = table("gini", ROWS, 9, classes=2)
    X[:, 2:7], X[:, 7], X[::2, 8], X[1::2, 8] = np.nan, 1, np.nan, 1
    _, job, host = plant(X, y)
    assert host(job.bins.skipped).tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0] * (device.xp is np)
