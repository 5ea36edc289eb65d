"""Out-of-bag scores on columns whose levels the targets grouped, against held-out rows."""

import numpy as np
import pytest

import gputree as gt

LEVELS = 800


@pytest.mark.parametrize("kind", [gt.RandomForestRegressor, gt.RandomForestClassifier])
@pytest.mark.parametrize("rows_a_level", [4, 8])
@pytest.mark.parametrize(("with_flag", "noise"), [(0, 1), (1, 0.3)])
def test_the_score_is_near_that_of_held_out_rows(kind, rows_a_level, with_flag, noise):
    rng, n = np.random.default_rng(0), LEVELS * rows_a_level
    X = rng.integers(0, [LEVELS, 2], (n + 10_000, 2))
    base, by_flag = rng.normal(size=(2, LEVELS))[:, X[:, 0]]
    y = base + with_flag * by_flag * (2 * X[:, 1] - 1) + rng.normal(0, noise, len(X))
    y = y > 0 if kind is gt.RandomForestClassifier else y
    model = kind(40, oob_score=True, categorical_features=[0], random_state=0).fit(X[:n], y[:n])
    score, model.estimators_ = model.oob_score_, model.estimators_[:15]  # as many as miss a row
    assert model._schema.typed[0].explained_by_grouping > 0.05
    assert score == pytest.approx(model.score(X[n:], y[n:]), abs=0.04)
