"""On the GPU, many warps share a long node's later slots and its sort."""

import numpy as np
import pytest
from sklearn.base import clone

from growth_cases import assert_same_arrays, estimator, table, weights, with_categories

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    """So that a node is long from about 512 rows on."""
    for name in ("long_rows", "tile_rows", "span_rows"):
        monkeypatch.setattr(f"gputree.kernels.cuda.tuning.TUNING.{name}", 256)


def on_both(model, X, y, w=None):
    on_gpu, on_cpu = (clone(model).set_params(backend=b).fit(X, y, w) for b in ("cuda", "numpy"))
    assert_same_arrays(on_gpu, on_cpu)
    return on_gpu


def mostly_idle(rows):
    """The second feature is constant, and the root of seed 0 draws it first."""
    X, y = table("squared_error", rows, 1)
    return np.c_[X, np.zeros(rows)], y


@pytest.mark.parametrize(
    ("criterion", "parameters"),
    [
        ("squared_error", {"max_bins": None}),
        ("squared_error", {"max_bins": None, "splitter": "random"}),
        ("squared_error", {"max_bins": 2, "max_features": 1}),
        ("squared_error", {"max_features": 1}),
        ("absolute_error", {"max_bins": None}),
    ],
    ids=str,
)
def test_no_warp_works_longer_on_a_larger_node(emulator, monkeypatch, criterion, parameters):
    from gputree.kernels.cuda import frontier

    search, most = frontier.CudaFrontier.search, []

    def counted(*arguments):
        emulator.counts.clear()
        found = search(*arguments)
        most.append(emulator.counts["accesses of one warp"])
        return found

    monkeypatch.setattr(frontier.CudaFrontier, "search", counted)
    for rows in (600, 4800):
        model = on_both(estimator(criterion, max_depth=1, **parameters), *mostly_idle(rows))
        assert model.get_depth() == 1
    small, _, large, _ = most
    assert 0 < large < 1.5 * small


@pytest.mark.parametrize(
    ("criterion", "outputs", "kind", "parameters"),
    [
        ("gini", 1, None, {"max_bins": None, "max_features": 2}),
        ("entropy", 1, "whole", {"max_bins": 2, "max_features": 1, "min_samples_leaf": 9}),
        ("squared_error", 2, "fractional", {"max_bins": None}),
        ("absolute_error", 2, "fractional", {"max_bins": None, "max_features": 2}),
    ],
)
def test_gaps_ties_and_levels(criterion, outputs, kind, parameters):
    X, y = table(criterion, 1500, 3, levels=700, outputs=outputs, gaps=0.2)
    X[:, 2] = np.where(np.isnan(X[:, 2]), 1.0, np.nan)
    model = estimator(criterion, max_depth=2, **parameters)
    on_both(model, with_categories(X, (400,)), y, weights(kind, len(y)))


def test_a_level_of_many_shorter_nodes_is_sorted_in_several_launches(emulator, monkeypatch):
    """On the emulator, the first warp of a search takes all its tasks."""
    monkeypatch.setattr("gputree.kernels.cuda.tuning.TUNING.sorted_values", 9)
    X, y = table("squared_error", 400, 2)
    most = []
    for trees in (4, 24):
        emulator.counts.clear()
        model = estimator("squared_error", "RandomForest", n_estimators=trees, max_depth=1)
        on_both(model.set_params(max_bins=None), X, y)
        most.append(emulator.counts["accesses of one warp"])
    assert most[1] < 1.5 * most[0]


def test_a_window_of_one_slot_at_a_time(monkeypatch):
    monkeypatch.setattr("gputree.kernels.cuda.long_nodes._Nodes.slot_bytes", lambda _: 1 << 40)
    X, y = table("squared_error", 1000, 2)
    on_both(estimator("squared_error", max_depth=1, max_bins=None), X.repeat(2, axis=1), y)
