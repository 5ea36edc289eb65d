"""The CPU's depth-first finish grows the trees that its levels would."""

import pytest
from sklearn.base import clone

from gputree.kernels.cpu import batch, frontier, scratch
from growth_cases import assert_identical, estimator, table, weights, with_categories
from oracle import Judge


@pytest.mark.parametrize("criterion", ["gini", "poisson"])
@pytest.mark.parametrize("parameters", [{}, {"splitter": "random"}, {"max_bins": None}], ids=str)
def test_wherever_the_levels_stop(monkeypatch, criterion, parameters):
    X, y = table(criterion, 300, gaps=0.1)
    X, w = with_categories(X, (5,)), weights("fractional", 300)
    model = estimator(criterion, backend="numpy", max_features=3, max_depth=5, **parameters)
    finished = clone(model).fit(X, y, w)
    for rows, stored_bytes in [(0, 0), (60, 20_000)]:
        monkeypatch.setattr(batch, "FINISH_ROWS", rows)
        monkeypatch.setattr(frontier, "STORED_BYTES", stored_bytes)
        assert_identical(finished, model.fit(X, y, w), X)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("kept_bytes", [2 * 8192, 1 << 20], ids=["two places", "plenty"])
def test_subtraction(monkeypatch, criterion, kept_bytes):
    monkeypatch.setattr(scratch, "SUBTRACT_ROWS", 20)
    monkeypatch.setattr(scratch, "KEPT_BYTES", kept_bytes)
    X, y = table(criterion, 500, 2, levels=30, classes=2, gaps=0.1)
    y = y**5  # far targets make some children change their scaling
    Judge(estimator(criterion, backend="numpy", max_depth=5).fit(X, y), X, y).check_all()
