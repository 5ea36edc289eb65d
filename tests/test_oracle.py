"""The oracle agrees with SciPy and scikit-learn, and notices a tree that is wrong."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn import tree as sklearn_tree

import oracle
from growth_cases import estimator, table, weights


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
