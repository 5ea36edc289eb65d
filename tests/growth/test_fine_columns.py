"""Nodes that look past their bins: fine columns, and columns of many levels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.base import clone

import gputree as gt
from benchmarks import kinds
from growth_cases import assert_identical, estimator
from oracle import Judge

SPLITTERS = pytest.mark.parametrize("splitter", ["best", "random"])


@pytest.mark.parametrize(
    ("make", "family", "as_frame"),
    [
        (kinds.wandering, "RandomForest", False),
        (kinds.towns, "RandomForest", False),
        (kinds.stores_and_flag, "RandomForest", False),
        (kinds.stores_and_flag, "RandomForest", True),
        (kinds.stores_and_flag, "ExtraTrees", True),
    ],
)
def test_as_accurate_as_scikit_learn(make, family, as_frame):
    frame, numbers, y = make(np.random.default_rng(0), 60_000)
    ours, theirs = (estimator("squared_error", family, m, n_estimators=4) for m in (gt, ensemble))
    found, wanted = (
        model.set_params(n_jobs=2).fit(X[8000:], y[8000:]).score(X[:8000], y[:8000])
        for model, X in [(ours, frame if as_frame else numbers), (theirs, numbers)]
    )
    assert found > wanted - 0.01 > 0.7


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("rows", [3000, 20_000], ids=["counted by a warp", "by blocks"])
@pytest.mark.parametrize("kind", ["whole", "far from zero", "tiny", "date"])
def test_a_step_within_a_bin_beats_a_rival_between_bins(backend, criterion, rows, kind):
    """The root sets 60 values apart. Their step lies within a bin, and a rival nearly has it."""
    order = np.arange(rows)
    near = (order >= 1000) & (order < 1060)
    step = near & (order >= 1027)
    values = {
        "whole": order,
        "far from zero": 1e9 + order / 8,
        "tiny": order * -(2.0**-900),
        "date": np.datetime64("2024-01-01") + order.astype("m8[s]"),
    }[kind]
    rival = step & (order != 1050)
    X = pd.DataFrame({"fine": values, "near": near, "rival": rival})
    X = X.loc[X.index.repeat(np.where(near, 1 + 19 * (rows > 3000), 1))]
    y = np.where(near, 9 + step, 0)[X.index]
    tree = estimator(criterion, backend=backend, max_depth=2).fit(X, y)
    assert tree.score(X, y) == 1
    assert tree.tree_.feature.tolist().count(0) == 1


@SPLITTERS
def test_no_two_levels_are_inseparable(backend, splitter):
    rng = np.random.default_rng(0)
    product = np.arange(600).repeat(2)
    X, y = {"product": np.strings.add("p", product.astype(str))}, rng.integers(9, size=600)[product]
    tree = estimator("gini", backend=backend, splitter=splitter).fit(X, y)
    assert tree.score(X, y) == 1
    assert tree.feature_importances_.tolist() == [1]


def test_levels_past_what_float32_holds():
    X = pd.DataFrame({"id": pd.Categorical(np.arange(70_000))})
    y = np.random.default_rng(0).integers(2, size=70_000)
    assert gt.DecisionTreeClassifier(backend="numpy").fit(X, y).score(X, y) == 1


def test_a_split_by_order_is_drawn_exported_and_saved(tmp_path):
    X = pd.DataFrame({"store": [f"s{k:03}" for k in range(600)]})
    y = np.arange(600) > 19
    tree = gt.DecisionTreeClassifier().fit(X, y)
    assert gt.export_text(tree).startswith("|--- store <= 's019'")
    with pytest.raises(ValueError, match="'store' is categorical"):
        tree.to_sklearn()
    tree.save(tmp_path / "model")
    np.testing.assert_array_equal(gt.load(tmp_path / "model").predict(X), y)

    runtime = pytest.importorskip("onnxruntime")
    forest = gt.ExtraTreesRegressor(5, random_state=0).fit(X, np.arange(600) % 7)
    assert 0 < forest[0].tree_.is_categorical.sum() < forest[0].get_n_leaves() - 1
    rows = {"store": np.array([*X.store, "unseen"], object)}
    (found,) = runtime.InferenceSession(forest.to_onnx().SerializeToString()).run(None, rows)
    np.testing.assert_array_equal(found, forest.predict(rows))


_ODD = [0.0, 5e-324, -5e-324, 1e-310, 1.0, 1 + 2e-16, 1e300, 1.7e308, -1.7e308, np.inf, -np.inf]


@given(
    centres=st.lists(st.sampled_from([*_ODD, np.nan]), min_size=1, max_size=4),
    spread=st.sampled_from([0, 5e-324, 1e-15, 1.0, 1e300]),
    rows=st.sampled_from([90, 1500]),
    splitter=st.sampled_from(["best", "random"]),
)
def test_any_range_is_parted_as_it_was_counted(backend, centres, spread, rows, splitter):
    rng = np.random.default_rng(rows)
    with np.errstate(over="ignore", invalid="ignore"):
        X = (rng.choice(centres, rows) + spread * rng.integers(-40, 40, rows))[:, None]
    y = rng.integers(2, size=rows)
    model = estimator("gini", backend=backend, splitter=splitter, max_bins=20, max_depth=7)
    model.set_params(min_samples_leaf=3).fit(X, y)
    Judge(model, X, y).check_nodes()
    assert_identical(model, clone(model).set_params(backend="numpy").fit(X, y), X)


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_a_warm_start_on_fewer_rows_than_groups(backend, family):
    X = pd.DataFrame({"store": [f"s{k:03}" for k in range(600)]})
    y = np.random.default_rng(0).random(600)
    forest = estimator("squared_error", family, backend=backend, bootstrap=False, warm_start=True)
    forest.set_params(n_estimators=1, max_depth=2).fit(X, y)
    forest.set_params(n_estimators=2, max_depth=None).fit(X[::10], y[::10])
    np.testing.assert_allclose(forest[1].predict(X[::10]), y[::10])
