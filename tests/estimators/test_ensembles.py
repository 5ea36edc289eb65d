import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score, r2_score

import gputree as gt
from gputree.model.forest import join
from growth_cases import assert_same_arrays

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4))
y = X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.3, 200)
labels = np.digitize(y, [0.3, 1.5])
weights = rng.random(200) + 0.1


def assert_same_trees(first, second):
    assert_same_arrays(first, second)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("cls", [gt.RandomForestClassifier, gt.ExtraTreesRegressor])
def test_warm_start_gives_the_forest_of_one_fit(cls, seed):
    frame = {"x": X[:, 0], "text": [f"t{int(value * 3)}" for value in X[:, 1]]}
    options = {"bootstrap": True, "ccp_alpha": 0.001}
    whole = cls(30, random_state=seed(3), oob_score=True, **options).fit(frame, labels, weights)
    parts = cls(1, random_state=seed(3), warm_start=True, **options).fit(frame, labels, weights)
    parts.set_params(n_estimators=4).fit(frame, labels, weights)
    parts.set_params(n_estimators=30, oob_score=True).fit(frame, labels, weights)
    assert_same_trees(parts, whole)
    assert parts.oob_score_ == whole.oob_score_
    assert_array_equal(parts.estimators_samples_, whole.estimators_samples_)


def test_warm_start_on_other_rows_keeps_the_schema_and_each_trees_sample():
    model = gt.RandomForestClassifier(2, warm_start=True, random_state=0)
    model.fit({"c": [*"bc"] * 10}, [0, 1] * 10)
    model.set_params(n_estimators=3).fit({"extra": [0] * 30, "c": [*"abc"] * 10}, [0, 0, 1] * 10)
    assert model.predict_proba({"c": [*"bc"]}).tolist() == [[1, 0], [0, 1]]
    assert list(map(len, model.estimators_samples_)) == [20, 20, 30]


def test_what_warm_start_refuses():
    model = gt.RandomForestClassifier(3, warm_start=True).fit(X, labels)
    with pytest.warns(UserWarning, match="no new trees"):
        model.fit(X, labels)
    for changes, arguments, message in [
        ({"n_estimators": 2}, (X, labels), "below the 3 trees"),
        ({"n_estimators": 4}, (X, labels + 1), "classes of the first fit"),
        ({}, (X[:, :2], labels), "expecting 4 features"),
        ({}, (X, np.c_[labels, labels]), "2 output"),
        ({"oob_score": True}, (X[:99], labels[:99]), "same rows"),
        ({"criterion": "entropy"}, (X, labels), "first criterion"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**changes).fit(*arguments)
        assert len(model) == 3


def test_shares_of_the_seeds_join_into_the_same_forest():
    model = gt.RandomForestRegressor(5, random_state=0)
    plan = model._prepare(X, y)
    shares = [
        clone(model)._grow(plan.examples, plan.recipe, s)[0] for s in np.split(plan.seeds, [2])
    ]
    assert_same_trees(model._finish(plan, join(shares), "numpy"), clone(model).fit(X, y))


def test_members_are_estimators_on_the_forests_memory():
    names = np.array(["low", "mid", "high"])[labels]
    model = gt.RandomForestClassifier(4, max_depth=3, random_state=0).fit(X, names)
    assert_allclose(np.mean([tree.predict_proba(X) for tree in model], 0), model.predict_proba(X))
    assert_array_equal(np.transpose([tree.apply(X) for tree in model]), model.apply(X))
    paths, starts = model.decision_path(X)
    tree = model.estimators_[2]
    assert (paths[:, starts[2] : starts[3]] != tree.decision_path(X)).nnz == 0
    assert isinstance(tree, gt.DecisionTreeClassifier)
    assert (tree.max_depth, tree.max_features, set(tree.predict(X))) == (3, "sqrt", set(names))
    assert np.shares_memory(tree._forest.splits, model._forest.splits)


def test_a_member_grows_again_from_its_parameters():
    tree = gt.ExtraTreesRegressor(3, random_state=0).fit(X, y)[1]
    assert_same_trees(clone(tree).fit(X, y), tree)


def test_assigning_members_trims_and_merges_forests():
    first, second = (gt.RandomForestRegressor(3, random_state=k).fit(X, y) for k in (0, 1))
    expected = (first[0].predict(X) + 3 * second.predict(X)) / 4
    first.estimators_ = first.estimators_[:1]
    first.estimators_ += second.estimators_
    assert_allclose(first.predict(X), expected)
    assert_array_equal(first.estimators_samples_[1:], second.estimators_samples_)
    with pytest.raises(ValueError, match="columns"):
        first.estimators_ += gt.RandomForestRegressor(1).fit(X[:, :2], y).estimators_


@pytest.mark.parametrize(
    ("max_samples", "weight", "draws"), [(None, 3, 200), (50, 3, 50), (0.5, 1, 100), (0.5, 3, 300)]
)
def test_samples_are_the_rows_that_each_tree_grew_on(max_samples, weight, draws):
    odds = np.repeat([0.0, 2 * weight], 100)
    model = gt.RandomForestRegressor(2, max_samples=max_samples, random_state=0).fit(X, y, odds)
    odds[:] = 1  # the model must not share the user's array
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert (len(rows), tree.tree_.weighted_n_node_samples[0]) == (draws, draws)
        assert rows.min() >= 100
        assert tree.tree_.value[0, 0, 0] == pytest.approx(y[rows].mean())


def test_a_fraction_of_small_weights_warns():
    with pytest.warns(UserWarning, match="only 1 draw"):
        gt.RandomForestRegressor(1, max_samples=0.5).fit(X, y, np.full(200, 1 / 200))


@pytest.mark.parametrize(
    "model",
    [
        gt.RandomForestClassifier(2, class_weight="balanced_subsample"),
        gt.ExtraTreesClassifier(2, class_weight="balanced_subsample"),
        gt.ExtraTreesClassifier(2, class_weight="balanced"),
    ],
)
def test_balanced_classes_weigh_the_same_at_the_root(model):
    for tree in clone(model).fit(X, y > 2, weights):
        assert_allclose(tree.tree_.value[0], [[0.5, 0.5]], atol=1e-6)


def left_out_mean(model, predict):
    left_out = np.array([np.bincount(r, minlength=200) == 0 for r in model.estimators_samples_])
    each = np.array([predict(tree).reshape(200, -1) for tree in model])
    votes = left_out.sum(0)
    return (each * left_out[..., None]).sum(0) / np.maximum(votes, 1)[:, None], votes > 0


def test_out_of_bag_regression_leaves_out_rows_with_no_vote(backend):
    model = gt.RandomForestRegressor(4, oob_score=True, random_state=0, backend=backend)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model.fit(X, y, weights)
    expected, voted = left_out_mean(model, lambda tree: tree.predict(X))
    assert_allclose(model.oob_prediction_, expected[:, 0])
    assert model.oob_score_ == pytest.approx(r2_score(y[voted], expected[voted]))
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_out_of_bag_classification_with_a_metric():
    model = gt.RandomForestClassifier(40, oob_score=f1_score, random_state=0).fit(X, y > 1)
    expected, _ = left_out_mean(model, lambda tree: tree.predict_proba(X))
    assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == f1_score(y > 1, model.oob_decision_function_.argmax(1))


def test_out_of_bag_with_several_outputs():
    both = np.c_[y > 1, labels]
    model = gt.RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, both)
    assert model.oob_decision_function_.shape == (200, 3, 2)
    assert model.oob_score_ == (model.oob_decision_function_.argmax(1) == both).all(1).mean()


def test_grouped_levels_do_not_flatter_the_out_of_bag_score():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 1000, 8000)
    y = rng.random(8000) < rng.choice([0.15, 0.85], 1000)[levels]
    model = gt.RandomForestClassifier(30, oob_score=True, categorical_features=[0], random_state=0)
    model.fit(levels[:4000, None], y[:4000])
    held_out = model.score(levels[4000:, None], y[4000:])
    assert model.score(levels[:4000, None], y[:4000]) > held_out + 0.04
    assert model.oob_score_ == pytest.approx(held_out, abs=0.02)


def test_the_out_of_bag_score_keeps_what_the_trees_learnt_of_each_level():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 600, 24_000), rng.integers(0, 2, 24_000)]
    y = rng.normal(size=600)[X[:, 0]] + rng.normal(size=(600, 2))[X[:, 0], X[:, 1]]
    model = gt.RandomForestRegressor(30, oob_score=True, categorical_features=[0], random_state=0)
    model.fit(X[:12_000], y[:12_000])
    assert model.oob_score_ == pytest.approx(model.score(X[12_000:], y[12_000:]), abs=0.02)


def test_verbose_shows_a_progress_bar(capsys):
    gt.RandomForestRegressor(3, verbose=1).fit(X, y)
    out, err = capsys.readouterr()
    assert "3/3" in err
    assert not out
