"""The view, importances, paths and pruning, on trees that scikit-learn grew."""

import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gputree as gt
from gputree.kernels import routing
from gputree.model import pruning
from gputree.model.forest import Forest, join
from gputree.model.importances import feature_importances
from gputree.model.paths import decision_path
from gputree.model.stats import ClassTable, MeanTable
from gputree.model.view import TreeView


def as_forest(model):
    if hasattr(model, "estimators_"):
        return join([as_forest(tree) for tree in model.estimators_])
    tree, n = model.tree_, model.tree_.node_count
    splits = np.empty((n, 2), np.int64)
    splits[:, 0] = tree.threshold.view(np.int64)
    splits[:, 1] = routing.make_link(tree.feature, 0, tree.missing_go_to_left.astype(np.int64))
    splits[:, 1] += tree.children_right - np.arange(n)
    splits[tree.children_left < 0] = routing.LEAF
    weight = tree.weighted_n_node_samples
    if is_classifier(model):
        n_classes = tuple(map(int, tree.n_classes))
        shares = np.hstack([tree.value[:, o, :k] for o, k in enumerate(n_classes)])
        stats = ClassTable(shares * weight[:, None], n_classes)
    else:
        n_classes, stats = (), MeanTable(np.c_[weight, tree.impurity, tree.value[:, :, 0]])
    rows, sets = tree.n_node_samples.astype(np.int32), np.zeros((n, 0), np.uint32)
    offsets = np.array([0, n])
    return Forest(model.criterion, tree.n_features, n_classes, offsets, splits, rows, stats, sets)


def examples(model, outputs=1, n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    y = np.abs(X[:, :outputs] + rng.normal(size=(n, outputs)))
    if is_classifier(model):
        y = np.minimum(y.astype(int), 1 + np.arange(outputs)[::-1])
    return X, y[:, 0] if outputs == 1 else y, rng.uniform(0.5, 2, n)


TREES = [
    DecisionTreeClassifier(random_state=0),
    DecisionTreeClassifier(criterion="entropy", random_state=0),
    DecisionTreeRegressor(random_state=0),
    DecisionTreeRegressor(criterion="poisson", random_state=0),
]
FORESTS = [RandomForestClassifier(4, random_state=0), RandomForestRegressor(4, random_state=0)]


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("model", TREES)
def test_view_has_the_arrays_of_scikit_learn(model, outputs):
    theirs = model.fit(*examples(model, outputs)).tree_
    ours = TreeView(as_forest(model))
    size = len(pickle.dumps(ours))
    names = (
        "children_left children_right feature threshold impurity value n_node_samples n_leaves "
        "weighted_n_node_samples node_count max_depth n_classes max_n_classes n_outputs n_features"
    )
    for name in names.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, err_msg=name)
    assert_array_equal(ours.compute_node_depths(), theirs.compute_node_depths())
    assert_allclose(
        ours.compute_feature_importances(False), theirs.compute_feature_importances(False)
    )
    assert len(pickle.dumps(ours)) == size
    with pytest.raises(ValueError, match="read-only"):
        ours.threshold[0] = 1


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("model", TREES + FORESTS)
def test_importances_and_paths_equal_scikit_learn(model, outputs):
    X, y, w = examples(model, outputs)
    forest = as_forest(model.fit(X, y, w))
    assert_allclose(feature_importances(forest), model.feature_importances_)
    expected = model.decision_path(X)
    expected = expected[0] if isinstance(expected, tuple) else expected
    assert_array_equal(decision_path(forest, model.apply(X)).toarray(), expected.toarray())


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_importances_do_not_depend_on_the_scale_of_the_target(factor):
    model = TREES[2]
    tree = as_forest(model.fit(*examples(model)))
    with np.errstate(over="ignore"):
        stats = MeanTable(tree.stats.table * [1, factor, factor] * [1, factor, 1])
    scaled = dataclasses.replace(tree, stats=stats)
    assert_allclose(feature_importances(scaled), model.feature_importances_)


def test_a_lone_leaf():
    tree = as_forest(DecisionTreeRegressor().fit([[0], [1]], [3, 3]))
    assert_array_equal(feature_importances(tree), [0])
    assert_array_equal(pruning.cost_complexity_path(tree), [[0], [0]])
    assert len(pruning.prune_cost_complexity(tree, 1.0).splits) == 1


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("model", TREES)
def test_cost_complexity_equals_scikit_learn(model, outputs):
    X, y, w = examples(model, outputs)
    tree = as_forest(model.fit(X, y, w))
    expected = model.cost_complexity_pruning_path(X, y, w)
    alphas, impurities = pruning.cost_complexity_path(tree)
    assert_allclose(alphas, expected.ccp_alphas, atol=1e-12)
    assert_allclose(impurities, expected.impurities, atol=1e-12)
    for low, high in list(itertools.pairwise(alphas))[1::7]:
        theirs = clone(model).set_params(ccp_alpha=(low + high) / 2).fit(X, y, w).tree_
        for alpha in (low, (low + high) / 2):
            ours = TreeView(pruning.prune_cost_complexity(tree, alpha))
            assert_array_equal(ours.children_right, theirs.children_right)
            assert_array_equal(ours.threshold, theirs.threshold)


@pytest.mark.parametrize("model", FORESTS)
def test_each_tree_of_a_forest_is_pruned(model):
    data = examples(model)
    ours = pruning.prune_cost_complexity(as_forest(model.fit(*data)), 0.0101)
    theirs = as_forest(clone(model).set_params(ccp_alpha=0.0101).fit(*data))
    assert_array_equal(ours.offsets, theirs.offsets)
    assert_array_equal(ours.splits, theirs.splits)


@pytest.mark.parametrize("model", [TREES[1], TREES[2]])
def test_our_exact_trees_prune_as_those_of_scikit_learn(model):
    X, y, w = examples(model)
    w = np.round(w * 64) / 64  # where its sums of weights round, scikit-learn splits pure nodes
    X, model = X.astype(np.float32), clone(model).set_params(min_samples_leaf=8)
    kind = getattr(gt, type(model).__name__)
    ours = kind(criterion=model.criterion, min_samples_leaf=8, max_bins=None).fit(X, y, w)
    path, expected = (m.cost_complexity_pruning_path(X, y, w) for m in (ours, model))
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-9)
    assert_allclose(path.impurities, expected.impurities, atol=1e-9)
    for alpha in (path.ccp_alphas[1:] + path.ccp_alphas[:-1]) / 2:
        theirs = model.set_params(ccp_alpha=alpha).fit(X, y, w)
        assert_array_equal(ours.prune(ccp_alpha=alpha).apply(X), theirs.apply(X))


def leaf_sets(tree, node=0):
    yield (node,)
    if tree.children_left[node] >= 0:
        left, right = tree.children_left[node], tree.children_right[node]
        for a, b in itertools.product(leaf_sets(tree, left), leaf_sets(tree, right)):
            yield a + b


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("model", TREES[::2])
def test_reduced_error_equals_a_search_of_every_subtree(model, seed):
    outputs = 1 + seed % 2
    model = clone(model).set_params(max_depth=4).fit(*examples(model, outputs, 80, seed))
    X, y, w = examples(model, outputs, 40, seed + 100)
    y, w = y.reshape(len(y), -1), np.full(len(y), 0.1) if seed % 3 else w
    if is_classifier(model):
        y[:3] = -1
        errors = model.tree_.value.argmax(2) != y[:, None]
    else:
        errors = (model.tree_.value[:, :, 0] - y[:, None]) ** 2
    loss = w @ (errors.sum(2) * model.decision_path(X).toarray())
    best = min(leaf_sets(model.tree_), key=lambda s: (round(loss[list(s)].sum(), 9), len(s)))
    tree = as_forest(model)
    pruned = pruning.prune_reduced_error(tree, model.apply(X), y, w)
    assert_array_equal(pruned.stats.table[pruned.right == 0], tree.stats.table[list(best)])
