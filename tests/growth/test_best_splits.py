"""Every node of a fitted tree, judged by the brute-force oracle."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from sklearn.datasets import load_iris

import oracle
from growth_cases import CRITERIA, estimator, table, weights
from oracle import Judge

every_criterion = pytest.mark.parametrize("criterion", CRITERIA)
both_tasks = pytest.mark.parametrize("criterion", ["gini", "squared_error"])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_iris_at_depth_two(backend, criterion):
    X, y = load_iris(return_X_y=True)
    model = estimator(criterion, backend=backend, max_depth=2).fit(X, y)
    assert (model.backend_, model.score(X, y)) == (backend, 0.96)


@every_criterion
@pytest.mark.parametrize(("levels", "max_bins"), [(40, 256), (None, None)], ids=["bins", "sorted"])
def test_full_depth(backend, criterion, levels, max_bins):
    X, y = table(criterion, 250, levels=levels)
    Judge(estimator(criterion, backend=backend, max_bins=max_bins).fit(X, y), X, y).check_all()


@every_criterion
@pytest.mark.parametrize("kind", ["whole", "fractional"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_weights_gaps_and_outputs(backend, criterion, kind, outputs):
    (X, y), w = table(criterion, 150, levels=20, outputs=outputs, gaps=0.15), weights(kind, 150)
    Judge(estimator(criterion, backend=backend).fit(X, y, w), X, y, w).check_all()


@pytest.mark.parametrize("rows", [2, 3, 31, 32, 33, 64, 65, 257])
@both_tasks
def test_nodes_around_the_size_of_a_warp(backend, criterion, rows):
    X, y = table(criterion, rows, classes=2, gaps=0.1)
    model = estimator(criterion, backend=backend, max_depth=2).fit(X, y)
    Judge(model, X, y).check_all()


@pytest.mark.parametrize(
    ("criterion", "classes", "kind"),
    [
        ("gini", 2, None),
        ("entropy", 5, "fractional"),
        ("gini", 130, None),
        ("chi_square", 130, "fractional"),
        ("squared_error", 0, None),
        ("poisson", 0, "fractional"),
    ],
)
def test_large_nodes_and_their_siblings(backend, criterion, classes, kind):
    X, y = table(
        criterion, 9000, 5, levels=255 if classes < 100 else 30, classes=classes, gaps=0.05
    )
    w = weights(kind, 9000)
    model = estimator(criterion, backend=backend, max_depth=4).fit(X, y, w)
    Judge(model, X, y, w).check_all()


@both_tasks
def test_large_nodes_without_bins(backend, criterion):
    X, y = table(criterion, 2500, 2, gaps=0.05)
    model = estimator(criterion, backend=backend, max_bins=None, max_depth=3).fit(X, y)
    Judge(model, X, y).check_all()


def test_more_classes_than_a_byte_holds(backend):
    X, y = table("entropy", 900, 2, levels=12, classes=300)
    Judge(estimator("entropy", backend=backend, max_depth=7).fit(X, y), X, y).check_all()


def test_many_features(backend):
    X, y = table("gini", 1500, 300, levels=6, classes=2)
    Judge(estimator("gini", backend=backend, max_depth=3).fit(X, y), X, y).check_all()


@pytest.mark.parametrize("criterion", ["gini", "chi_square", "misclassification", "poisson"])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"min_samples_split": 45},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 70},
        {"min_weight_fraction_leaf": 0.031},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 13},
    ],
    ids=str,
)
def test_stopping_rules(backend, criterion, limit):
    (X, y), w = table(criterion, 300, levels=30, gaps=0.1), weights("whole", 300)
    Judge(estimator(criterion, backend=backend, **limit).fit(X, y, w), X, y, w).check_all()


def test_chi_square_takes_scipys_best_split(backend):
    differs_from_gini = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(5, size=(200, 4)), rng.choice(3, 200, p=[0.65, 0.3, 0.05])

        def statistic(left, y=y):
            counts = [np.bincount(y[side], minlength=3) for side in (left, ~left)]
            return chi2_contingency(counts).statistic

        ours, by_gini = (
            statistic(estimator(criterion, backend=backend, max_depth=1).fit(X, y).apply(X) == 1)
            for criterion in ("chi_square", "gini")
        )
        assert ours == pytest.approx(max(map(statistic, oracle.candidates(X))))
        differs_from_gini += by_gini < 0.99 * ours
    assert differs_from_gini


def test_a_split_of_no_gain_is_taken_where_it_leads_on(backend):
    X = np.tile(list(itertools.product([0, 1], repeat=3)), (20, 1))
    y = X.sum(1) % 2
    for criterion in CRITERIA:
        model = estimator(criterion, backend=backend).fit(X, y + 1)
        assert (model.get_n_leaves(), model.score(X, y + 1)) == (8, 1), criterion


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("rows", [30, 3000])
def test_categories_split_by_the_best_of_all_sets(backend, criterion, rows):
    rng = np.random.default_rng(rows)
    codes, w = rng.integers(8, size=rows), weights("fractional", rows)
    y = rng.uniform(1, 3, 8)[codes] + rng.random(rows)
    y = y if criterion in oracle.REGRESSION else (y > np.median(y)).astype(int)
    X = pd.DataFrame({"level": np.array([*"abcdefg", None])[codes]})
    left = estimator(criterion, backend=backend, max_depth=1).fit(X, y, w).apply(X) == 1
    assert not set(codes[left]) & set(codes[~left])
    sets = (np.arange(1, 255)[:, None] >> codes) & 1 == 1
    sets = sets[sets.any(1) & ~sets.all(1)]
    best = oracle.merits(criterion, y[:, None], w, sets).max()
    assert oracle.decrease(criterion, y[:, None], w, left) == pytest.approx(best, rel=1e-9)


@both_tasks
@pytest.mark.parametrize("max_features", [None, 2])
def test_each_tree_of_a_forest_is_the_best_for_its_sample(backend, criterion, max_features):
    X, y = table(criterion, 200, 5, levels=30, gaps=0.1)
    forest = estimator(
        criterion, "RandomForest", backend=backend, n_estimators=3, max_features=max_features
    ).fit(X, y)
    answers = []
    for tree, sample in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        judge = Judge(tree, X, y, np.bincount(sample, minlength=len(y)))
        judge.check_nodes().check_splits(every_feature=not max_features).check_leaves()
        answers.append(tree.tree_.value[oracle.apply(tree.tree_, X), 0])
    found = forest.predict_proba(X) if criterion == "gini" else forest.predict(X)[:, None]
    np.testing.assert_allclose(found, np.mean(answers, axis=0), atol=1e-12)


@every_criterion
@pytest.mark.parametrize("max_bins", [256, 4, None])
def test_random_splits_grow_a_whole_and_truthful_tree(backend, criterion, max_bins):
    (X, y), w = table(criterion, 300, gaps=0.1), weights("whole", 300)
    y = y + 1  # no Poisson child can sum to zero, so every draw is valid
    model = estimator(criterion, backend=backend, splitter="random", max_bins=max_bins)
    Judge(model.fit(X, y, w), X, y, w).check_nodes().check_leaves()


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_limits_on_leaves_hold_with_few_bins(backend, splitter):
    X, y = table("gini", 2000, gaps=0.1)
    model = estimator("gini", backend=backend, splitter=splitter, max_bins=3, min_samples_leaf=9)
    Judge(model.fit(X, y), X, y).check_nodes()
    assert model.get_n_leaves() > 50


@given(
    criterion=st.sampled_from(CRITERIA),
    rows=st.integers(2, 120),
    shape=st.fixed_dictionaries(
        {
            "features": st.integers(1, 9),
            "levels": st.sampled_from([2, 3, 17, None]),
            "classes": st.integers(2, 6),
            "outputs": st.integers(1, 2),
            "gaps": st.sampled_from([0, 0.2, 0.7]),
            "seed": st.integers(0, 999),
        }
    ),
    kind=st.sampled_from([None, "whole", "fractional"]),
    limits=st.fixed_dictionaries(
        {},
        optional={
            "max_bins": st.none(),
            "max_depth": st.integers(1, 6),
            "max_leaf_nodes": st.integers(2, 20),
            "min_samples_split": st.integers(2, 12),
            "min_samples_leaf": st.integers(1, 6),
            "min_weight_fraction_leaf": st.sampled_from([0.0123, 0.2011]),
            "min_impurity_decrease": st.sampled_from([0.00123, 0.0123]),
        },
    ),
)
def test_any_small_table_and_limits(backend, criterion, rows, shape, kind, limits):
    (X, y), w = table(criterion, rows, **shape), weights(kind, rows, shape["seed"])
    model = estimator(criterion, backend=backend, **limits).fit(X, y, w)
    Judge(model, X, y, w).check_all()
    np.testing.assert_array_equal(model.apply(X), oracle.apply(model.tree_, X))
