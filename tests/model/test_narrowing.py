"""Prediction reads only the columns of a wide table that the trees split on."""

import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.model import narrowing
from growth_cases import estimator, table


@pytest.mark.parametrize("copied_cells", [0, 2**20])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32])
def test_the_answers_are_the_same(layout, copied_cells, monkeypatch):
    X, y = table("gini", 120, 600, gaps=0.1)
    model = estimator("gini", "RandomForest", n_estimators=4, backend="numpy").fit(X[:60], y[:60])
    monkeypatch.setattr(narrowing, "_COPIED_CELLS", copied_cells)
    methods = model.predict, model.predict_proba, model.apply
    found = [method(layout(X)) for method in methods]
    assert len(narrowing._found[model._forest][0]) < 100
    assert_array_equal(found[2], model.to_sklearn().apply(X))
    monkeypatch.setattr(narrowing, "_WIDE", 601)
    for method, answer in zip(methods, found, strict=True):
        assert_array_equal(answer, method(X))


def test_one_wide_row_takes_no_room_for_its_columns_and_nothing_outlives_the_model():
    X, y = np.random.default_rng(0).random((6, 50_000)), np.arange(6) % 3
    model = estimator("gini", backend="numpy").fit(X, y)
    assert_array_equal(model.predict(X), y)
    tracemalloc.start()
    predicted, peak = model.predict(X[4:5]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted == [1]
    assert peak < 50_000
    gc.collect()
    before = len(narrowing._found)
    del model
    gc.collect()
    assert len(narrowing._found) == before - 1
