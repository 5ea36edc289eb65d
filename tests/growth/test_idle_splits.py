"""Under absolute error, a split that gains nothing stays only if its subtree pays its way."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from test_absolute_error import ABSOLUTE, KINDS, grown_out

import gputree as gt
import oracle
from growth_cases import assert_identical, estimator, table, weights

FAMILIES = ["RandomForest", "ExtraTrees"]


def mostly_zeros(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    risk = 2 * X[:, 0] + X[:, 1] * X[:, 2]
    return X, (risk + rng.normal(size=rows) > 3) * np.exp(risk / 3 + rng.normal(size=rows))


def cut_by_hand(model, X, y, w):
    """The row counts of the nodes that should stay, in preorder, found from the rows themselves."""
    tree, passes = model.tree_, model.decision_path(X).toarray().T.astype(bool) & (w > 0)
    medians = np.array([oracle.medians(y[rows], w[rows]) for rows in passes])
    loss = [w[rows] @ np.abs(y[rows] - medians[k]).mean(1) for k, rows in enumerate(passes)]

    def visit(node):
        n, children = passes[node].sum(), [tree.children_left[node], tree.children_right[node]]
        if children[0] < 0:
            return loss[node], [n]
        gap = np.abs(medians[children[0]] - medians[children[1]]).mean()
        (left, on_left), (right, on_right) = map(visit, children)
        stray = sum(w[passes[k]].mean() for k in children if tree.children_left[k] < 0)
        cost = left + right + 1.5 * stray * gap
        idle = np.isclose(sum(loss[k] for k in children), loss[node], rtol=1e-9, atol=0)
        if idle and n >= 8 and (n <= 128 or gap == 0) and cost >= loss[node] - 1e-9:
            return loss[node], [n]
        return cost, [n, *on_left, *on_right]

    return visit(0)[1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("splitter", "outputs"), [("best", 1), ("random", 1), ("random", 2)])
def test_the_right_splits_are_taken_back(splitter, outputs, kind):
    (X, y), w = table(ABSOLUTE, 400, 2, outputs=outputs), weights(kind, 400)
    y, w = y.round().reshape(400, -1), np.ones(400) if w is None else w
    model = estimator(ABSOLUTE, splitter=splitter).fit(X, y, w)
    with grown_out:
        whole = clone(model).fit(X, y, w)
    assert 1 < model.tree_.node_count < whole.tree_.node_count
    assert_array_equal(model.tree_.n_node_samples, cut_by_hand(whole, X, y, w))
    oracle.Judge(model, X, y, w).check_nodes()


@pytest.mark.parametrize("family", FAMILIES)
def test_mostly_zeros_are_predicted_as_well_as_by_scikit_learn(family):
    X, y = mostly_zeros(6000)
    models = [estimator(ABSOLUTE, family, module=m, n_estimators=20) for m in (gt, ensemble)]
    ours, theirs = (np.abs(m.fit(X[:2000], y[:2000]).predict(X) - y)[2000:].mean() for m in models)
    assert ours <= 1.01 * theirs


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_corner_is_found_though_no_one_split_gains(splitter):
    X = np.random.default_rng(0).random((3000, 3))
    y = (X > 0.6).all(1)
    model = estimator(ABSOLUTE, splitter=splitter).fit(X[:2000], y[:2000])
    assert model.tree_.value[:2].max() == 0
    assert np.abs(model.predict(X[2000:]) - y[2000:]).mean() < y.mean() / 3


def test_a_vast_outlier_does_not_make_splits_look_idle():
    X, y = table(ABSOLUTE, 100)
    y[0] = 1e30
    assert_array_equal(estimator(ABSOLUTE).fit(X, y).predict(X), y)


def test_a_limit_on_leaves_takes_nothing_back():
    X, y = mostly_zeros(500)
    assert (estimator(ABSOLUTE).fit(X, y).predict(X) != y).any()
    assert_array_equal(estimator(ABSOLUTE, max_leaf_nodes=500).fit(X, y).predict(X), y)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**1000])
def test_the_targets_scale_changes_nothing(scale):
    X, y = mostly_zeros(500)
    plain, scaled = (estimator(ABSOLUTE).fit(X, y * factor) for factor in (1, scale))
    assert_array_equal(scaled.predict(X), plain.predict(X) * scale)


def test_a_forest_s_tree_is_what_its_own_parameters_give():
    X, y = mostly_zeros(500)
    for tree in estimator(ABSOLUTE, "ExtraTrees", n_estimators=3).fit(X, y):
        assert_array_equal(clone(tree).fit(X, y).apply(X), tree.apply(X))


@pytest.mark.cuda
@pytest.mark.slow
def test_both_backends_take_back_the_same_splits():
    X, y = mostly_zeros(300)
    model = estimator(ABSOLUTE, "RandomForest", n_estimators=2)
    assert_identical(*(clone(model).set_params(backend=b).fit(X, y) for b in ("numpy", "cuda")), X)
