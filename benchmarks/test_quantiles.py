"""Quantile forests beside quantile-forest: a fit and three quantiles of the held-out rows.

Both keep every training target of a leaf, and get text as integer codes with gaps filled. The
score is the mean pinball loss, so less is better.
"""

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

import gputree as gt
from benchmarks.peers import THREADS
from benchmarks.workloads import Job, real_table

QUANTILES = [0.05, 0.5, 0.95]
MOST_ROWS = 25_000


def _forest(library, trees, leaf):
    shared = {"min_samples_leaf": leaf, "n_jobs": THREADS, "random_state": 0}
    if library == "gputree":
        return gt.RandomForestQuantileRegressor(trees, backend="numpy", **shared)
    peer = pytest.importorskip("quantile_forest")
    return peer.RandomForestQuantileRegressor(trees, max_samples_leaf=None, **shared)


@pytest.mark.parametrize("library", ["gputree", "quantile-forest"])
@pytest.mark.parametrize("leaf", [1, 10])
def test_fit_and_predict(benchmark, measure, pytestconfig, scale, table_path, leaf, library):
    whole, classes = real_table(table_path)
    if classes:
        pytest.skip("not a regression")
    rows = len(whole.y) + len(whole.y_test)
    rows = rows if pytestconfig.option.whole_tables else min(rows, MOST_ROWS)
    job = Job("forest", rows, whole.X.shape[1], None, trees=100).scaled(scale)
    data = real_table(table_path, 0, job.rows)[0].coded(fill_gaps=True)

    def work(trees=job.trees):
        model = _forest(library, trees, leaf).fit(data.X, data.y)
        return model.predict(data.X_test, quantiles=QUANTILES).T

    work(2)
    name = f"{table_path.stem} ({job.rows:,} rows), min_samples_leaf={leaf}"
    found, y = measure(work, name, library, target="5x"), data.y_test
    losses = (mean_pinball_loss(y, p, alpha=q) for q, p in zip(QUANTILES, found, strict=True))
    coverage = np.mean((found[0] <= y) & (y <= found[-1]))
    benchmark.extra_info.update(score=np.mean(list(losses)), coverage=coverage)
