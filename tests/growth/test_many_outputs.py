"""The CPU's loops along many outputs give the bits of the usual ones."""

import numpy as np
import pytest
from scipy import sparse

import oracle
from gputree.kernels.cpu import batch, many_outputs
from growth_cases import assert_same_arrays, estimator, table, weights, with_categories


@pytest.mark.parametrize(
    ("splitter", "layout"),
    [
        ("best", "frame"),
        pytest.param("random", "frame", marks=pytest.mark.slow),
        pytest.param("best", "sparse", marks=pytest.mark.slow),
        pytest.param("random", "sparse", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    ("kind", "asked"),
    [(None, {}), ("whole", {"max_bins": None}), ("real", {"max_bins": 8, "min_samples_leaf": 2})],
)
def test_the_trees_are_the_same(splitter, layout, kind, asked, monkeypatch):
    (X, y), w = table("squared_error", 700, outputs=11, gaps=0.1), weights(kind, 700)
    y[:, 3], y[:, 5] = -0.0, y[:, 5] > 0
    X = with_categories(X) if layout == "frame" else sparse.csr_array(np.where(X < 0, 0, X))
    monkeypatch.setattr(batch, "FINISH_ROWS", 200)
    along = estimator("squared_error", splitter=splitter, backend="numpy", **asked).fit(X, y, w)
    if layout == "frame":
        oracle.Judge(along, X, y, w).check_nodes()
    monkeypatch.setattr(many_outputs, "LEAST_OUTPUTS", 12)
    usual = estimator("squared_error", splitter=splitter, backend="numpy", **asked).fit(X, y, w)
    assert_same_arrays(along, usual)
