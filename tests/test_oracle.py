"""The oracle agrees with SciPy and scikit-learn, and notices a tree that is wrong."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn import tree as sklearn_tree

import oracle
from growth_cases import estimator, table, weights, with_categories


def test_chi_square_is_pearsons_statistic():
    X, y = table("chi_square", 200, levels=6)
    lefts = oracle.candidates(X)
    expected = [
        chi2_contingency([np.bincount(y[side], minlength=3) for side in (left, ~left)]).statistic
        for left in lefts
    ]
    assert oracle.merits("chi_square", y[:, None], np.ones(200), lefts) == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification", *oracle.REGRESSION])
def test_merits_are_the_fall_in_impurity(criterion):
    X, y = table(criterion, 100, levels=5, outputs=2, gaps=0.1)
    w, lefts = weights("fractional", 100), oracle.candidates(X)
    expected = [oracle.decrease(criterion, y, w, left) for left in lefts]
    assert oracle.merits(criterion, y, w, lefts) == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["gini", "entropy", *oracle.REGRESSION])
def test_scikit_learns_trees_pass(criterion):
    (X, y), w = table(criterion, 300), weights("whole", 300)
    model = estimator(criterion, module=sklearn_tree, min_samples_leaf=4).fit(X, y, w)
    oracle.Judge(model, X, y, w).check_all()


@pytest.mark.parametrize(
    ("grown", "claimed", "check"),
    [
        ({"max_features": 1}, {}, "check_splits"),
        ({"max_depth": 3}, {"max_depth": 4}, "check_leaves"),
        ({"min_impurity_decrease": 0.02}, {"min_impurity_decrease": 0.002}, "check_leaves"),
        ({}, {"min_samples_leaf": 2}, "check_nodes"),
        ({}, {"criterion": "entropy"}, "check_nodes"),
    ],
)
def test_wrong_trees_fail(grown, claimed, check):
    X, y = table("gini", 300)
    model = estimator("gini", module=sklearn_tree, **grown).fit(X, y).set_params(**claimed)
    with pytest.raises(AssertionError):
        getattr(oracle.Judge(model, X, y), check)()


def test_every_set_is_a_candidate_once():
    masks = oracle.set_candidates(np.array([0, 1, np.nan, 2, np.nan, 0]))
    assert (
        len({frozenset([mask.tobytes(), (~mask).tobytes()]) for mask in masks}) == len(masks) == 7
    )
    assert (masks[:, [0, 2]] == masks[:, [5, 4]]).all()
    assert masks.any(1).all() and not masks.all(1).any()


def by_sets(criterion, **parameters):
    X, y = table(criterion, 300, 2, classes=2)
    X = with_categories(X, (8, 6))
    return estimator(criterion, backend="numpy", **parameters).fit(X, y), X, y


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_set_that_is_not_the_best_fails(criterion):
    model, X, y = by_sets(criterion, splitter="random", max_depth=2)
    judge = oracle.Judge(model, X, y).check_nodes()
    with pytest.raises(AssertionError, match="took set"):
        judge.check_splits()


def test_a_set_with_one_level_on_the_wrong_side_fails(monkeypatch):
    model, X, y = by_sets("gini", max_depth=1)
    oracle.Judge(model, X, y).check_all()
    right = oracle.left_levels(model, 0)
    monkeypatch.setattr(oracle, "left_levels", lambda *_: right[1:])
    for check in ("check_nodes", "check_splits"):
        with pytest.raises(AssertionError):
            getattr(oracle.Judge(model, X, y), check)()


def test_absent_levels_on_the_lighter_side_fail():
    judge = oracle.Judge(*by_sets("gini", max_depth=4)).check_nodes()
    for node, _, rows, _ in judge.nodes:
        if node in judge.sets:
            judge.sets[node] = np.intersect1d(
                judge.sets[node], judge.X[rows, judge.tree.feature[node]]
            )
    with pytest.raises(AssertionError, match="absent levels"):
        judge.check_nodes()


def test_a_leaf_that_a_set_could_split_fails():
    model, X, y = by_sets("gini", max_depth=1)
    with pytest.raises(AssertionError, match="has a set"):
        oracle.Judge(model.set_params(max_depth=2), X, y).check_leaves()
