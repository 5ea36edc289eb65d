"""A sparse table gives the dense table's model, bit for bit, and is never made dense."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import gputree as gt
from gputree.backends import fit_work
from gputree.growth import binning, sparse_binning
from gputree.kernels import rng as draws
from gputree.kernels.cpu import batch
from gputree.kernels.table import Table
from growth_cases import CRITERIA, assert_same_arrays, estimator, table, weights

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def thinned(X, rng):
    """Columns from empty to full, some of one sign, and a few odd values."""
    odd = rng.random(X.shape) < 0.01
    X = np.where(odd, rng.choice([np.inf, -np.inf, -0.0, 1e-300], X.shape), X)
    X[:, ::3] = np.abs(X[:, ::3])
    return np.where(rng.random(X.shape) < rng.choice([0, 0.01, 0.05, 0.3, 1], X.shape[1]), X, 0)


def untidy(X, rng):
    """Shuffled, with explicit zeros, and some values in two halves."""
    rows, columns = np.nonzero((X != 0) | (rng.random(X.shape) < 0.02))
    values, halved = X[rows, columns], rng.random(len(rows)) < 0.2
    values[halved] /= 2
    rows, columns, values = (np.r_[array, array[halved]] for array in (rows, columns, values))
    order = np.lexsort([rng.random(len(rows)), rows])
    starts = np.searchsorted(rows[order], np.arange(len(X) + 1))
    return sparse.csr_matrix((values[order], columns[order], starts), X.shape)


def random_case(seed, most_rows):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    criterion, rows = CRITERIA[seed % len(CRITERIA)], int(rng.integers(20, most_rows))
    shape = {"levels": pick(None, None, 8), "classes": pick(2, 3, 20), "outputs": pick(1, 1, 2)}
    X, y = table(criterion, rows, pick(5, 40, 150), gaps=pick(0, 0.1), seed=seed, **shape)
    X, listed = thinned(X, rng), pick([], [], [0, 3])
    for feature, levels in zip(listed, (4, 300), strict=False):
        X[:, feature] = rng.integers(-1, levels, rows) * (rng.random(rows) < 0.8)
    family = ("DecisionTree", "RandomForest", "ExtraTrees")[seed // len(CRITERIA) % 3]
    forest = {"n_estimators": 2, "bootstrap": True, "oob_score": True}
    model = estimator(
        criterion,
        family,
        max_features=pick(1, "sqrt", None),
        max_bins=pick(256, 256, 40, 4, None),
        min_samples_leaf=pick(1, 1, 3),
        categorical_features=listed,
        **({} if family == "DecisionTree" else forest),
    )
    given = pick(sparse.csr_array, sparse.csc_matrix, sparse.coo_array, lambda X: untidy(X, rng))
    return model, X, given(X), y, weights(pick(None, "whole", "fractional"), rows, seed)


def assert_as_dense(model, X, thin, y, sample_weight, backend):
    dense = clone(model)
    dense.set_params(backend="numpy").fit(X, y, sample_weight)
    model.set_params(backend=backend).fit(thin, y, sample_weight)
    assert_same_arrays(model, dense)
    assert model._schema.blurred == dense._schema.blurred
    for name in ("oob_prediction_", "oob_decision_function_"):
        np.testing.assert_equal(getattr(model, name, None), getattr(dense, name, None))
    for method in ("apply", "predict", "predict_proba"):
        if hasattr(model, method):
            np.testing.assert_equal(getattr(model, method)(thin), getattr(dense, method)(X))


@pytest.mark.parametrize("seed", range(90))
def test_the_model_is_the_dense_tables(seed, monkeypatch):
    if seed % 2:  # the paths of long tables
        monkeypatch.setattr(binning, "SAMPLE", 64)
        monkeypatch.setattr(sparse_binning, "_TASK_VALUES", 1)
    if seed % 5 == 0:
        monkeypatch.setattr(batch, "FINISH_ROWS", 50)
    assert_as_dense(*random_case(seed, 900), "numpy")


@pytest.mark.cuda
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_the_gpus_model_is_the_dense_tables(family):
    rng = np.random.default_rng(0)
    X, y = table("squared_error", 3000, 9, gaps=0.05)
    X = thinned(X, rng)
    X[:, 4] = rng.integers(-1, 4, len(X))
    forest = {"n_estimators": 2, "bootstrap": True, "oob_score": True, "max_depth": 7}
    model = estimator("squared_error", family, categorical_features=[4], max_bins=40, **forest)
    assert_as_dense(model, X, untidy(X, rng), y, None, "cuda")


@pytest.mark.cuda
def test_cupys_sparse_tables_are_answered_on_the_gpu():
    from cupyx.scipy.sparse import csr_matrix

    X, y = table("squared_error", 200)
    X[X < 0.5] = 0
    on_gpu, dense = csr_matrix(sparse.csr_matrix(X)), estimator("squared_error").fit(X, y)
    model = estimator("squared_error").fit(on_gpu, y)
    assert_same_arrays(model, dense)
    assert_array_equal(model.predict(on_gpu).get(), dense.predict(X))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4", "g"])
@pytest.mark.parametrize("form", ["csr", "lil", "dok", "bsr"])
def test_every_format_and_type(form, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.3, (60, 8)).astype(dtype), rng.integers(3, size=60)
    assert_as_dense(estimator("gini"), X, sparse.csr_array(X).asformat(form), y, None, "numpy")


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_many_duplicates_add_up_as_in_toarray_and_stay_where_they_are(form):
    rng = np.random.default_rng(0)
    values, lines = rng.normal(size=900), np.arange(900) // 100
    places = rng.integers(9, size=900)
    X = sparse.coo_array((values, (places, lines)))
    if form != "coo":
        X = getattr(sparse, f"{form}_array")((values, places, np.arange(0, 901, 100)))
    before = X.data.copy()
    assert_as_dense(estimator("squared_error"), X.toarray(), X, np.arange(9.0), None, "numpy")
    assert_array_equal(X.data, before)


def test_a_table_with_no_stored_value():
    X = np.zeros((50, 3))
    assert_as_dense(estimator("gini"), X, sparse.csr_array(X), np.arange(50) % 2, None, "numpy")


def test_memory_follows_the_stored_values():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 100_000), density=1e-4, format="csr", rng=rng)
    y, model = rng.integers(2, size=20_000), gt.RandomForestClassifier(2, max_depth=20, n_jobs=1)
    model.set_params(backend="numpy").fit(X[:50, :50], y[:50]).predict(X[:50, :50])  # compiles
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()


def test_only_a_well_filled_table_is_work_for_a_gpu():
    full = np.ones((1000, 50))
    assert fit_work(Table((sparse.csr_array(full),)), 7, 100) == fit_work(Table((full,)), 7, 100)
    assert fit_work(Table((sparse.csr_array(np.eye(1000)),)), 30, 100) == 0


@pytest.mark.parametrize("n_features", [1, 7, 1500])
def test_a_features_slot_is_where_it_is_drawn(n_features):
    shuffles, positions = draws.shuffles(n_features).ravel(), draws.positions(n_features).ravel()
    for order in draws.derive_all(0, np.arange(3)).tolist():
        drawn = [draws.drawn_feature(shuffles, n_features, order, s) for s in range(n_features)]
        slots = [draws.slot_of(positions, n_features, order, feature) for feature in drawn]
        assert slots == list(range(n_features))


@pytest.mark.parametrize("seed", range(18))
def test_skipping_constant_columns_changes_no_tree(seed, monkeypatch):
    model, X, _, y, sample_weight = random_case(seed, 900)
    padding = np.full((len(X), 2 * X.shape[1]), 7.0)
    padding[::3, 0] = np.nan  # one value, and yet not constant
    X = np.c_[X, padding]
    skipping = clone(model).set_params(backend="numpy").fit(X, y, sample_weight)
    monkeypatch.setattr(binning, "_are_most", lambda flags: False)
    assert_same_arrays(skipping, model.set_params(backend="numpy").fit(X, y, sample_weight))


def test_bounds_that_widen_from_one_run_of_features_to_the_next(backend, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(n, size=400) for n in (2, 9, 10**6, 3, 40)]) / 4
    X[rng.random(X.shape) < 0.05] = np.nan
    y = rng.integers(2, size=400)
    whole = estimator("gini", backend="numpy", max_depth=6, max_bins=100).fit(X, y)
    monkeypatch.setattr(binning, "_FEATURES", 1)
    assert_same_arrays(clone(whole).set_params(backend=backend).fit(X, y), whole)


def test_a_rough_sparse_column_is_seen_as_the_dense_one_is():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 2)) * (rng.random((8000, 2)) < 0.8)
    y = rng.normal(size=1001)[(X[:, 0] * 1000).astype(int)]
    model = estimator("squared_error", max_depth=5)
    assert_as_dense(model, X, sparse.csr_array(X), y, None, "numpy")


def test_columns_that_were_renumbered_after_scipy_found_them_in_order():
    X, y = table("gini", 100)
    thin = sparse.csr_array(X)
    assert thin.has_canonical_format  # which SciPy remembers
    thin.indices = 3 - thin.indices
    assert_as_dense(estimator("gini"), X[:, ::-1], thin, y, None, "numpy")


@pytest.mark.parametrize("max_bins", [256, 8, None])
def test_monotonic_constraints_act_as_on_the_dense_table(max_bins):
    rng = np.random.default_rng(0)
    X, y = table("squared_error", 900, 30, gaps=0.05)
    X, rules = thinned(X, rng), {"monotonic_cst": rng.integers(-1, 2, 30), "max_bins": max_bins}
    model = estimator("squared_error", "RandomForest", n_estimators=3, max_features=3, **rules)
    assert_as_dense(model, X, sparse.csr_array(X), y, None, "numpy")
