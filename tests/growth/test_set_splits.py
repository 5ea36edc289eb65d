"""Splits by sets of levels, before the brute-force judge."""

import numpy as np
import pytest

from growth_cases import CRITERIA, estimator, table, weights, with_categories
from oracle import Judge


def judged(backend, criterion, levels=(5, 10), kind=None, rows=250, shape=None, **parameters):
    X, y = table(criterion, rows, 3, **{"classes": 2, "levels": 200, "gaps": 0.1} | (shape or {}))
    X, w = with_categories(X, levels), weights(kind, rows)
    model = estimator(criterion, backend=backend, **parameters).fit(X, y, w)
    judge = Judge(model, X, y, w)
    assert judge.sets
    strangers = X.assign(x0=X.x0.mask(X.index % 3 == 0, "unseen"), x1=X.x1.array[::-1])
    np.testing.assert_array_equal(model.apply(strangers), judge.apply(strangers))
    return judge


@pytest.mark.parametrize("kind", [None, "whole", "fractional"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_set_is_the_best_of_its_feature(backend, criterion, kind):
    assert judged(backend, criterion, kind=kind).check_all().best_sets >= 5


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(
    "asked",
    [
        {"shape": {"classes": 6, "outputs": 2}},
        {"levels": (4, 40)},
        {"levels": (4, 7, 9)},
        {"min_samples_leaf": 7},
        {"min_weight_fraction_leaf": 0.04, "kind": "fractional"},
        {"min_impurity_decrease": 0.003},
        {"max_leaf_nodes": 9},
    ],
    ids=str,
)
def test_sets_under_other_targets_and_limits(backend, criterion, asked):
    judged(backend, criterion, **asked).check_all()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_nodes_of_random_sets_and_of_grouped_levels(backend, criterion):
    judged(backend, criterion, splitter="random").check_nodes().check_leaves()
    grouped = judged(
        backend, criterion, (400, 400, 400), rows=900, shape={"levels": None}, max_depth=4
    )
    assert min(map(len, grouped.levels.values())) > 255
    grouped.check_nodes()
