"""Quantile forests against Meinshausen's weights, written out in NumPy."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputree as gt
from gputree.growth import leaf_members
from gputree.model import leaf_targets
from growth_cases import table, weights, with_categories

Forest, Extra = gt.RandomForestQuantileRegressor, gt.ExtraTreesQuantileRegressor
QUANTILES = [0.5, 0, 0.05, 0.1, 0.25, 1 / 3, 0.75, 0.9, 0.95, 0.5, 1]


def odds(model, X, rows, w=None, trees=slice(None)):
    """(trees, rows, training rows): each training row's share of the leaf that a row reaches."""
    counts = np.array(
        [np.bincount(drawn, minlength=len(X)) for drawn in model.estimators_samples_[trees]]
    )
    if w is not None and not model.bootstrap:
        counts = counts * w
    together = model.apply(rows).T[trees, :, None] == model.apply(X).T[trees, None, :]
    shares = together * counts[:, None, :]
    return shares / shares.sum(2, keepdims=True)


def weighted_quantiles(shares, y, quantiles):
    """The least target with that much weight up to it; under a half, the mirror image of that."""
    order = np.argsort(y)
    below = np.cumsum(shares[:, order], 1) / shares.sum(1, keepdims=True)
    enough = (below > q + 1e-12 if q < 0.5 else below >= q - 1e-12 for q in quantiles)
    return np.transpose([y[order][found.argmax(1)] for found in enough])


@given(
    kind=st.sampled_from([Forest, Extra]),
    n_trees=st.sampled_from([1, 4, 20]),
    leaf=st.sampled_from([1, 3, 10, 200]),
    bootstrap=st.booleans(),
    weighted=st.sampled_from([None, "whole", "fractional"]),
    outputs=st.sampled_from([1, 2]),
    text=st.booleans(),
    decimals=st.sampled_from([0, 9]),
)
def test_quantiles_are_meinshausen_s(
    kind, n_trees, leaf, bootstrap, weighted, outputs, text, decimals
):
    X, y = table("squared_error", 150, outputs=outputs, gaps=0.1, seed=n_trees + leaf)
    X, y, w = with_categories(X, (5,)) if text else X, y.round(decimals), weights(weighted, 120)
    model = kind(n_trees, min_samples_leaf=leaf, bootstrap=bootstrap, random_state=0)
    model.fit(X[:120], y[:120], w)
    shares = odds(model, X[:120], X[100:], w).mean(0)
    assert_allclose(model.mean_forest().predict(X[100:]), shares @ y[:120], atol=1e-9)
    expected = [weighted_quantiles(shares, own, QUANTILES) for own in y[:120].reshape(120, -1).T]
    expected = np.stack(expected, 1) if outputs > 1 else expected[0]
    assert_array_equal(model.predict(X[100:], QUANTILES), expected, strict=True)
    assert_array_equal(model.predict(X[100:]), expected[..., 0], strict=True)
    assert (np.diff(model.predict(X, np.linspace(0, 1, 41))) >= 0).all()


def test_one_leaf_gives_numpy_s_quantiles():
    y, w = np.random.default_rng(0).normal(size=1000), weights("fractional", 1000)
    model = Extra(3).fit(np.zeros((1000, 1)), y, w)
    expected = np.quantile(y, QUANTILES, weights=w, method="inverted_cdf")
    assert_array_equal(model.predict([[0]], QUANTILES), [expected])


def test_both_ends_of_an_interval_are_alike():
    model = Extra(7).fit(np.zeros((100, 1)), np.arange(1, 101))
    quantiles = [0, 0.05, 0.29, 0.5 - 1e-16, 0.5, 0.71, 0.95, 1]
    assert model.predict([[0]], quantiles).tolist() == [[1, 6, 30, 50, 50, 71, 95, 100]]


def test_an_interval_covers_what_it_says():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (8000, 1))
    y = 5 * X[:, 0] + X[:, 0] * rng.normal(size=8000)
    model = Forest(30, min_samples_leaf=100, random_state=0).fit(X[:4000], y[:4000])
    low, high = model.predict(X[4000:], [0.05, 0.95]).T
    assert 0.87 < np.mean((low <= y[4000:]) & (y[4000:] <= high)) < 0.92
    assert np.corrcoef(high - low, X[4000:, 0])[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_no_bit_depends_on_the_backend_batches_or_layout(backend, monkeypatch):
    X, y = table("squared_error", 100, gaps=0.1)
    X[X < 0] = 0
    model = Forest(3, max_depth=3, oob_score=True, random_state=0, backend="numpy").fit(X, y)
    monkeypatch.setattr(leaf_members, "_CELLS_AT_ONCE", 200)
    monkeypatch.setitem(leaf_targets._MOST_ROWS, backend, 27)
    other = clone(model).set_params(backend=backend).fit(sparse.csr_array(X), y)
    assert_array_equal(other.predict(X, QUANTILES), model.predict(X, QUANTILES))
    assert_array_equal(other.oob_prediction_, model.oob_prediction_)


@pytest.mark.cuda
def test_gpu_rows_give_gpu_quantiles():
    import cupy as cp

    X, y = table("squared_error", 60)
    expected = Forest(2, max_depth=3, random_state=0, backend="numpy").fit(X, y).predict(X, [0.2])
    model = Forest(2, max_depth=3, random_state=0, backend="cuda").fit(cp.asarray(X), cp.asarray(y))
    assert_array_equal(model.predict(cp.asarray(X), [0.2]).get(), expected)


def test_scores_are_of_the_median():
    X, y = table("squared_error", 90)
    model = Forest(40, min_samples_leaf=3, oob_score=True, random_state=0).fit(X, y)
    left_out = [~np.isin(np.arange(90), drawn) for drawn in model.estimators_samples_]
    shares = (odds(model, X, X) * np.array(left_out)[:, :, None]).sum(0)
    assert_array_equal(model.oob_prediction_, weighted_quantiles(shares, y, [0.5])[:, 0])
    assert model.oob_score_ == r2_score(y, model.oob_prediction_)
    assert model.score(X, y) == r2_score(y, model.predict(X))


def test_warm_start_keeps_each_tree_s_own_targets():
    (X, y), (other_X, other_y) = (table("squared_error", 70, seed=seed) for seed in (0, 1))
    model = Forest(3, min_samples_leaf=4, warm_start=True, random_state=0).fit(X, y)
    model.set_params(n_estimators=5).fit(X, y)
    at_once = clone(model).fit(X, y)
    assert_array_equal(model.predict(X, QUANTILES), at_once.predict(X, QUANTILES))
    model.set_params(n_estimators=9).fit(other_X, other_y)
    parts = odds(model, X, X, trees=slice(5)), odds(model, other_X, X, trees=slice(5, 9))
    expected = weighted_quantiles(
        np.hstack([p.sum(0) for p in parts]), np.r_[y, other_y], QUANTILES
    )
    assert_array_equal(model.predict(X, QUANTILES), expected)


def test_assigned_trees_bring_their_targets():
    X, y = table("squared_error", 70, outputs=2)
    model = Forest(5, min_samples_leaf=4, random_state=0).fit(X, y)
    expected = weighted_quantiles(odds(model, X, X)[[4, 1]].sum(0), y[:, 1], QUANTILES)
    model.estimators_ = [model[4], model[1]]
    assert_array_equal(model.predict(X, QUANTILES)[:, 1], expected)
    for stranger in (model.mean_forest()[0], model[0].prune(ccp_alpha=0.1)):
        with pytest.raises(ValueError, match="trees of quantile forests"):
            model.estimators_ = [stranger]


def test_pruned_leaves_hold_all_the_targets_below_them():
    X, y = table("squared_error", 90)
    model = Forest(4, ccp_alpha=0.05, max_samples=500, random_state=0).fit(X, y)
    expected = weighted_quantiles(odds(model, X, X).sum(0), y, QUANTILES)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X, QUANTILES), expected)
    assert_array_equal(make_pipeline(model).predict(X, quantiles=QUANTILES), expected)


def test_absolute_error_only_shapes_the_trees(tmp_path):
    X, y = table("squared_error", 90)
    model = Forest(3, criterion="absolute_error", max_depth=3, random_state=0).fit(X, y)
    expected = weighted_quantiles(odds(model, X, X).sum(0), y, QUANTILES)
    model.save(tmp_path / "model")
    assert_array_equal(gt.load(tmp_path / "model").predict(X, QUANTILES), expected)


def test_dask_gives_the_same_quantiles():
    distributed = pytest.importorskip("distributed")
    from gputree import dask

    X, y = table("squared_error", 90)
    model = Forest(4, min_samples_leaf=4, random_state=0)
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        shared = dask.fit(clone(model), X, y, client=client)
    assert_array_equal(shared.predict(X, QUANTILES), model.fit(X, y).predict(X, QUANTILES))


def test_memory_does_not_follow_rows_times_training_rows():
    X, y = table("squared_error", 50_000)
    model = Extra(4, max_depth=1).fit(X, y)
    size = model.predict(X, [0.1, 0.9]).nbytes
    tracemalloc.start()
    model.predict(X, [0.1, 0.9])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * size


@pytest.mark.parametrize("bad", [5, -0.1, np.nan, [], [[0.5]], "mean", None, True, [0.5, 95]])
def test_a_bad_quantile_is_named(bad):
    with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
        Extra(1).fit([[0], [1]], [0, 1]).predict([[0]], bad)


def test_what_needs_means_is_refused_and_the_mean_forest_has_it():
    X, y = table("squared_error", 40)
    model = Forest(3, random_state=0).fit(X, y)
    for call in (model.to_sklearn, model.to_onnx, lambda: model.shap_values(X)):
        with pytest.raises(ValueError, match=r"mean_forest\(\)"):
            call()
    assert not hasattr(model, "expected_value_")
    plain = gt.RandomForestRegressor(3, random_state=0).fit(X, y)
    assert_array_equal(model.mean_forest().shap_values(X), plain.shap_values(X))
    with pytest.raises(ValueError, match="monotonic_cst cannot"):
        Forest(monotonic_cst=[1, 0, 0, 0]).fit(X, y)


def excused(model):
    kinds = ("dense", "sparse") if model.bootstrap else ()
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in kinds)
    return dict.fromkeys(names, "a bootstrap draws other rows")


@parametrize_with_checks([Forest(5), Extra(5)], expected_failed_checks=excused)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_quantiles_are_routed_through_a_pipeline():
    X, y = table("squared_error", 40)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Forest(2).set_predict_request(quantiles=True)).fit(X, y)
        assert pipeline.predict(X, quantiles=[0.1, 0.9]).shape == (40, 2)
