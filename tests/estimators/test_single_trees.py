import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.datasets import load_iris

import gputree as gt
from gputree.model_file.state import pack_state, unpack_state

rng = np.random.default_rng(0)
X = rng.integers(0, 100, (300, 4)).astype(float)
y = X[:, 0] + X[:, 1] + rng.normal(0, 20, 300)
labels = np.digitize(y, [80, 120])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_iris_at_depth_two(backend, criterion):
    X, y = load_iris(return_X_y=True)
    model = gt.DecisionTreeClassifier(criterion=criterion, max_depth=2, backend=backend).fit(X, y)
    assert model.score(X, y) == pytest.approx(0.96)
    assert (model.backend_, model.get_depth(), model.get_n_leaves()) == (backend, 2, 3)


@pytest.mark.parametrize(
    "parameters",
    [
        {"min_samples_leaf": 0.07},
        {"min_samples_split": 0.2, "min_samples_leaf": 10},
        {"min_samples_leaf": 10, "ccp_alpha": 20},
        {"max_depth": np.int64(3), "max_features": 100},
        {"min_weight_fraction_leaf": 0.1},
    ],
    ids=str,
)
def test_parameters_mean_what_they_do_in_scikit_learn(parameters):
    ours = gt.DecisionTreeRegressor(**parameters).fit(X, y)
    theirs = tree.DecisionTreeRegressor(**parameters).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    assert ours.score(X, y, X[:, 2]) == pytest.approx(theirs.score(X, y, X[:, 2]))


@pytest.mark.parametrize("wanted", ["sqrt", "log2", 0.3, 0.01, 1.0, 1, None])
def test_max_features(wanted):
    wide = np.tile(X[:10], 9)
    ours = gt.DecisionTreeRegressor(max_features=wanted).fit(wide, y[:10])
    theirs = tree.DecisionTreeRegressor(max_features=wanted).fit(wide, y[:10])
    assert ours.max_features_ == theirs.max_features_


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.5, 2: 0.25}])
def test_class_weights_multiply_sample_weights(class_weight):
    weights = np.random.default_rng(1).random(300)
    ours, theirs = (
        cls(max_depth=2, class_weight=class_weight).fit(X, labels, weights)
        for cls in (gt.DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(np.exp(ours.predict_log_proba(X)), ours.predict_proba(X))


def test_several_outputs(backend):
    both = np.c_[np.array(["low", "mid", "high"])[labels], np.where(X[:, 2] > 50, "yes", "no")]
    model = gt.DecisionTreeClassifier(backend=backend).fit(X, both)
    assert_array_equal(model.predict(X), both)
    assert [p.shape for p in model.predict_proba(X)] == [(300, 3), (300, 2)]
    assert (model.n_classes_.tolist(), model.score(X, both)) == ([3, 2], 1)
    numbers = np.c_[y, X[:, 2]]
    assert_allclose(gt.DecisionTreeRegressor(backend=backend).fit(X, numbers).predict(X), numbers)


def test_pruning_gives_a_copy_and_agrees_with_ccp_alpha():
    whole = gt.DecisionTreeRegressor(min_samples_leaf=10, random_state=0).fit(X, y)
    leaves = whole.tree_.n_leaves
    path = whole.cost_complexity_pruning_path(X, y)
    expected = tree.DecisionTreeRegressor(min_samples_leaf=10).cost_complexity_pruning_path(X, y)
    assert_allclose(path.ccp_alphas, expected.ccp_alphas)
    assert_allclose(path.impurities, expected.impurities)
    pruned = whole.prune(ccp_alpha=20)
    assert pruned.tree_.n_leaves < whole.tree_.n_leaves == leaves
    refitted = gt.DecisionTreeRegressor(**pruned.get_params()).fit(X, y)
    assert_array_equal(pruned.predict(X), refitted.predict(X))


def test_pruning_on_held_out_rows_with_an_unseen_label():
    whole = gt.DecisionTreeClassifier(random_state=0).fit(X[:200], labels[:200])
    held_out = X[200:], np.r_[9, labels[201:]]
    pruned = whole.prune(*held_out)
    assert pruned.get_n_leaves() < whole.get_n_leaves()
    assert pruned.score(*held_out) >= whole.score(*held_out)
    for arguments in ({}, {"X": X}, {"X": X, "y": labels, "ccp_alpha": 0}, {"ccp_alpha": -1}):
        with pytest.raises(ValueError, match="ccp_alpha"):
            whole.prune(**arguments)


def test_a_refit_forgets_the_earlier_fit():
    model = gt.DecisionTreeRegressor().fit({"a": ["x", "y"]}, [0, 1])
    assert (model.tree_.node_count, model.is_categorical_.tolist()) == (3, [True])
    model.fit(X, np.ones(300))
    assert (model.tree_.node_count, model.is_categorical_) == (1, None)
    assert not hasattr(model, "feature_names_in_")


def test_fitting_leaves_the_users_arrays_alone(backend):
    given = X.copy(), labels.copy(), np.linspace(1, 2, 300)
    for array in given:
        array.flags.writeable = False
    model = gt.DecisionTreeClassifier(class_weight="balanced", backend=backend).fit(*given)
    assert model.score(X, labels) == 1


def test_packed_state_restores_the_model():
    frame = {"tree": np.array(["ash", "elm", "oak"])[labels], "x": X[:, 2]}
    model = gt.DecisionTreeRegressor(max_depth=3).fit(frame, y)
    state = unpack_state(model._forest, *pack_state(model._fitted))
    assert_array_equal(
        gt.DecisionTreeRegressor()._restore(state).predict(frame), model.predict(frame)
    )
