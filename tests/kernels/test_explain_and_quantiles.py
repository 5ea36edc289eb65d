"""Small enough to run uncompiled, where every index is checked."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gputree as gt
from growth_cases import table


def test_shap_values_of_one_row_and_of_several_blocks():
    X, y = table("gini", 70, gaps=0.1)
    model = gt.DecisionTreeClassifier(max_depth=3, backend="numpy").fit(X, y)
    values = model.shap_values(X)
    assert_allclose(values.sum(1) + model.expected_value_, model.predict_proba(X), atol=1e-14)
    assert_array_equal(model.shap_values(X[-1:]), values[-1:])


def test_the_extreme_quantiles_are_the_extremes_of_a_row_s_leaves():
    X, y = table("squared_error", 40)
    model = gt.RandomForestQuantileRegressor(2, max_depth=2, bootstrap=False, backend="numpy")
    leaves = model.set_params(max_features=1, random_state=0).fit(X, y).apply(X)
    expected = [np.quantile(y[(leaves == own).any(1)], [0, 1]) for own in leaves]
    assert_array_equal(model.predict(X, [0, 1]), expected)
