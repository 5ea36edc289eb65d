"""Nodes may predict other values than their shares or means."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gputree as gt
from gputree.model.stats import ValueTable
from growth_cases import assert_same_arrays, estimator, table


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_they_are_predicted_saved_pruned_and_joined(backend, criterion, tmp_path):
    X, y = table(criterion, 200, classes=2)
    plain = estimator(criterion, "RandomForest", backend="numpy", n_estimators=2).fit(X, y)
    clipped = ValueTable(plain._forest.values().clip(0.25, 0.75))
    fitted = plain._fitted._replace(forest=dataclasses.replace(plain._forest, reported=clipped))
    clone(plain).set_params(backend=backend)._restore(fitted).save(tmp_path / "model")
    model = gt.load(tmp_path / "model")
    assert_same_arrays(model, clone(plain)._restore(fitted))

    assert_array_equal(model.feature_importances_, plain.feature_importances_)
    ours, theirs = (forest[1].prune(ccp_alpha=0.01).tree_ for forest in (model, plain))
    assert_array_equal(ours.value, theirs.value.clip(0.25, 0.75))
    assert_array_equal(ours.impurity, theirs.impurity)
    model.estimators_ = [model[0], plain[1]]
    expected = np.mean([plain[0]._values(X).clip(0.25, 0.75), plain[1]._values(X)], 0)
    assert_allclose(model._values(X), expected)
