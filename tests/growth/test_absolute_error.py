"""`criterion="absolute_error"`: exact medians and best splits, however a node is searched."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from test_like_sklearn import LIMITS, compare
from test_monotonic import DIRECTIONS, mixed, violations

import gputree as gt
import oracle
from gputree.kernels.cpu import batch
from gputree.kernels.objectives import medians
from growth_cases import assert_identical, assert_same_arrays, estimator, table, weights

ABSOLUTE = "absolute_error"
KINDS = [None, "whole", "fractional"]
WHOLE_LIMITS = [*LIMITS[:3], LIMITS[4], *LIMITS[6:]]  # the oracle takes no shares of the rows
# Leaves every split in place. test_idle_splits checks which are taken back.
grown_out = mock.patch("gputree.growth.limits.without_noise", lambda forest: forest)


@given(
    seed=st.integers(0, 2**16),
    rows=st.integers(2, 100),
    outputs=st.integers(1, 3),
    gaps=st.sampled_from([0, 0.3]),
    kind=st.sampled_from(KINDS),
    levels=st.sampled_from([3, 40, None]),
    tied=st.booleans(),
    limits=st.sampled_from(WHOLE_LIMITS),
)
def test_the_oracle_finds_no_fault(seed, rows, outputs, gaps, kind, levels, tied, limits):
    X, y = table(ABSOLUTE, rows, 3, levels=levels, outputs=outputs, gaps=gaps, seed=seed)
    y, w = y.round() if tied else y**5, weights(kind, rows, seed)
    with grown_out:
        model = estimator(ABSOLUTE, **limits).fit(X, y, w)
    oracle.Judge(model, X, y, w).check_all()


@pytest.mark.parametrize("kind", KINDS)
def test_sorted_nodes_split_as_scikit_learn_s_do(kind):
    """Their sizes span both ways to the sides' medians."""
    X, y = table(ABSOLUTE, 1800)
    X[:, 1], w = (X[:, 1] * 512).round(), weights(kind, len(X))
    ours = estimator(ABSOLUTE, max_bins=None, max_depth=4).fit(X, y, w)
    theirs = estimator(ABSOLUTE, module=sklearn_tree, max_depth=4).fit(X, y, w)
    assert compare(ours, theirs, X, y, np.ones(len(X)) if w is None else w) >= 7


def test_a_sorted_node_with_gaps_and_two_outputs():
    X, y = table(ABSOLUTE, 1100, 1, outputs=2, gaps=0.2)
    for shift in (-3, 3):  # which sends the gaps to each side in turn
        moved = (y + shift * np.isnan(X)).round(1)
        model = estimator(ABSOLUTE, max_bins=None, max_depth=1).fit(X, moved)
        oracle.Judge(model, X, moved).check_all()


@pytest.mark.parametrize("limits", LIMITS, ids=lambda limits: "-".join(limits) or "none")
def test_stopping_rules_are_scikit_learn_s(limits):
    (X, y), w = table(ABSOLUTE, 400, seed=1), weights("fractional", 400)
    limits = {"max_depth": 6, "min_samples_split": 12} | limits  # tiny nodes are all ties
    ours = estimator(ABSOLUTE, max_bins=None, **limits).fit(X, y, w)
    theirs = estimator(ABSOLUTE, module=sklearn_tree, **limits).fit(X, y, w)
    assert compare(ours, theirs, X, y, w) >= ours.tree_.node_count / 2


def test_importances_and_pruning_are_scikit_learn_s():
    (X, y), w = table(ABSOLUTE, 500, levels=200), weights("fractional", 500)
    asked = {"min_samples_leaf": 12, "ccp_alpha": 0.004}
    ours, theirs = (estimator(ABSOLUTE, module=m, **asked).fit(X, y, w) for m in (gt, sklearn_tree))
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    paths = [model.cost_complexity_pruning_path(X, y, w) for model in (ours, theirs)]
    assert_allclose(paths[0].impurities, paths[1].impurities)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("most", [medians.SCORED_ROWS, 50])
def test_medians_are_exact_with_coarse_bins_levels_and_samples(splitter, most, monkeypatch):
    monkeypatch.setattr(medians, "SCORED_ROWS", most)
    (frame, y), w = mixed(ABSOLUTE, 500, levels=(5, 300)), weights("fractional", 500)
    model = estimator(ABSOLUTE, splitter=splitter, max_bins=8).fit(frame, y, w)
    oracle.Judge(model, frame, y, w).check_nodes()
    assert_array_equal(model.predict(frame), y)


def test_a_sample_follows_the_weights(monkeypatch):
    monkeypatch.setattr(medians, "SCORED_ROWS", 64)
    X = np.random.default_rng(0).random((4000, 2))
    heavy = np.arange(4000) < 20
    y = np.where(heavy, X[:, 1], X[:, 0]) > 0.5
    stump = estimator(ABSOLUTE, max_depth=1)
    assert stump.fit(X, y).tree_.feature[0] == 0
    assert stump.fit(X, y, np.where(heavy, 1e4, 1)).tree_.feature[0] == 1


def test_outliers_do_not_order_the_levels():
    level = np.arange(400) % 8
    y = level % 2 + np.where(np.arange(400) < 8, np.where(level < 4, 20.0, -90.0), 0)
    X = {"level": [f"g{k}" for k in level]}
    assert_array_equal(estimator(ABSOLUTE, max_depth=1).fit(X, y).predict(X), level % 2)


@grown_out
def test_ties_do_not_peel_off_a_row_at_a_time():
    rng = np.random.default_rng(0)
    X, y = rng.random((4000, 3)), rng.random(4000) < 0.05
    model = estimator(ABSOLUTE, max_bins=None).fit(X, y)
    assert model.get_depth() < 60
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**1020])
def test_the_targets_scale_changes_no_split(scale):
    X, y = table(ABSOLUTE, 300)
    plain, scaled = (estimator(ABSOLUTE).fit(X, y * factor).tree_ for factor in (1, scale))
    assert_array_equal(scaled.feature, plain.feature)
    assert_array_equal(scaled.value, plain.value * scale)
    assert_allclose(scaled.impurity, plain.impurity * scale)


@pytest.mark.parametrize(("rows", "max_bins"), [(600, 256), (2500, None)])
def test_constrained_trees_are_scikit_learn_s(rows, max_bins):
    (X, y), w = table(ABSOLUTE, rows, levels=max_bins and 200), weights("fractional", rows)
    asked = {"monotonic_cst": [1, -1, 1, -1], "min_samples_leaf": 30, "max_depth": 4}
    ours = estimator(ABSOLUTE, max_bins=max_bins, **asked).fit(X, y, w)
    theirs = estimator(ABSOLUTE, module=sklearn_tree, **asked).fit(X, y, w)
    assert compare(ours, theirs, X, y, w) >= 7


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_no_prediction_runs_against_a_constraint(family):
    frame, y = mixed(ABSOLUTE, 300)
    model = estimator(ABSOLUTE, family, n_estimators=3, monotonic_cst=DIRECTIONS).fit(frame, y)
    assert min(tree.get_n_leaves() for tree in model) > 10
    assert violations(model, frame) == 0


def test_threads_and_warm_starts_change_nothing(monkeypatch):
    X, y = table(ABSOLUTE, 2000, outputs=2)
    whole = estimator(ABSOLUTE, "RandomForest", n_estimators=20, max_depth=5, oob_score=True)
    warm = clone(whole).set_params(n_estimators=2, warm_start=True, oob_score=False, n_jobs=2)
    whole.set_params(n_jobs=1).fit(X, y)
    monkeypatch.setattr(batch, "FINISH_ROWS", 100)
    warm.fit(X, y).set_params(n_estimators=20, oob_score=True).fit(X, y)
    assert_same_arrays(whole, warm)
    assert whole.oob_score_ == warm.oob_score_ > 0.5


def test_held_out_rows_prune_by_absolute_error():
    X = np.repeat([[0.0], [1.0]], 5, axis=0)
    model = estimator(ABSOLUTE).fit(X, 10 * X[:, 0])
    mostly_right, mostly_central = [0, 0, 0, 0, 90, 10, 10, 10, 10, -80], [5, 5, 5, -90, -90]
    assert model.prune(X, mostly_right).get_n_leaves() == 2
    assert model.prune(X[:5], mostly_central).get_n_leaves() == 1


def test_pruning_leaves_the_least_held_out_error():
    X, y = table(ABSOLUTE, 600, outputs=2)
    model, w = estimator(ABSOLUTE).fit(X[:300], y[:300]), weights("fractional", 300)
    tree, passes = model.tree_, model.decision_path(X[300:]).toarray()
    least = (w[:, None] * passes * np.abs(y[300:, None] - tree.value[:, :, 0]).sum(2)).sum(0)
    for node in np.flatnonzero(tree.children_left > 0)[::-1]:
        least[node] = min(least[node], least[node + 1] + least[tree.children_right[node]])
    pruned = model.prune(X[300:], y[300:], w)
    assert w @ np.abs(pruned.predict(X[300:]) - y[300:]).sum(1) == pytest.approx(least[0])


def test_it_saves_and_exports(tmp_path):
    X, y = table(ABSOLUTE, 200)
    X = X.astype(np.float32)
    model = estimator(ABSOLUTE, "RandomForest", n_estimators=3, max_depth=4).fit(X, y)
    model.save(tmp_path / "model")
    assert_identical(gt.load(tmp_path / "model"), model, X)
    assert model.to_sklearn().criterion == ABSOLUTE
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))
    assert "absolute_error = " in gt.export_graphviz(model[0])


CASES = [
    ("RandomForest", 1, None, {}),
    ("RandomForest", 2, "fractional", {"bootstrap": False, "min_samples_leaf": 2, "max_bins": 4}),
    ("RandomForest", 1, "whole", {"monotonic_cst": DIRECTIONS, "min_impurity_decrease": 1e-4}),
]
SLOW_CASES = [
    ("ExtraTrees", 2, "fractional", {}),
    ("ExtraTrees", 1, None, {"monotonic_cst": DIRECTIONS, "max_bins": None}),
    ("RandomForest", 1, None, {"monotonic_cst": DIRECTIONS, "max_bins": None}),
    ("RandomForest", 2, "fractional", {"max_bins": None, "bootstrap": False}),
    ("RandomForest", 1, None, {"max_bins": 2, "max_depth": None}),
]


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("family", "outputs", "kind", "asked"),
    CASES + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW_CASES],
)
def test_both_backends_grow_the_same_trees(family, outputs, kind, asked, monkeypatch):
    monkeypatch.setattr(medians, "SCORED_ROWS", 200)
    rows = 400 if asked.get("max_bins", 256) else 2400
    frame, y = mixed(ABSOLUTE, rows)
    y = y.round(1) if outputs == 1 else np.c_[y, y.round() ** 2]
    model = estimator(ABSOLUTE, family, n_estimators=2, **{"max_depth": 5} | asked)
    fits = [
        clone(model).set_params(backend=backend).fit(frame, y, weights(kind, rows))
        for backend in ("numpy", "cuda")
    ]
    assert_identical(*fits, frame)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("max_bins", [256, 4, None])
def test_a_sparse_table_gives_the_dense_one_s_trees(backend, family, max_bins):
    X, y = table(ABSOLUTE, 1500 if backend == "numpy" else 400, 6, outputs=2, gaps=0.05)
    X[np.abs(X) < 0.7] = 0
    model = estimator(ABSOLUTE, family, n_estimators=2, max_bins=max_bins, max_depth=9)
    dense = clone(model).set_params(backend="numpy").fit(X, y)
    assert_same_arrays(model.set_params(backend=backend).fit(sparse.csr_array(X), y), dense)
