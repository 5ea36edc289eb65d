"""The parts of scikit-learn's estimators that programs reach for beyond `fit` and `predict`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gputree as gt


@pytest.mark.parametrize("kind", [gt.DecisionTreeClassifier, gt.DecisionTreeRegressor])
@pytest.mark.parametrize("outputs", [1, 2])
def test_tree_s_methods_answer_as_scikit_learn_s(kind, outputs):
    rng = np.random.default_rng(0)
    X, y = rng.random((40, 3), np.float32), rng.integers(0, [3, 2][:outputs], (40, outputs))
    model = kind(max_depth=3).fit(X, y)
    ours, theirs = model.tree_, model.to_sklearn().tree_
    assert_array_equal(ours.apply(X), theirs.apply(X), strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_array_equal(ours.compute_node_depths(), theirs.compute_node_depths())


def test_a_tree_reads_levels_and_outlives_a_later_fit_and_a_pickle():
    X = {"wood": ["ash", "oak", "elm"] * 3}
    model = gt.DecisionTreeRegressor().fit(X, [1.0, 2.0, 3.0] * 3)
    tree = model.tree_
    model.fit([[0], [1]], [5.0, 6.0])
    for view in (tree, pickle.loads(pickle.dumps(tree))):
        assert view.predict({"wood": ["elm", "ash"]}).tolist() == [[3.0], [1.0]]


def test_an_unfitted_forest_names_its_kind_of_tree():
    assert type(gt.RandomForestRegressor().estimator) is gt.DecisionTreeRegressor
    assert type(gt.ExtraTreesClassifier().estimator) is gt.ExtraTreeClassifier


def test_a_sparse_y_is_also_the_type_error_of_scikit_learn_s_trees():
    with pytest.raises(TypeError, match="sparse y"):
        gt.DecisionTreeClassifier().fit([[0], [1]], sparse.csr_array([[0], [1]]))
