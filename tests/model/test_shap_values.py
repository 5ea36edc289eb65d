"""SHAP values against a sum over every subset of the features, and against shap."""

import itertools
import math
import pickle
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import gputree as gt
import oracle
from gputree.model import explanation, path_plan
from growth_cases import estimator, table, weights, with_categories


def by_subsets(tree, X, sets=()):
    """Shapley's definition. Returns (rows, features, outputs, classes), and the value of none."""
    weight, n = tree.weighted_n_node_samples, X.shape[1]

    def worth(known, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return np.broadcast_to(tree.value[node], (len(X), *tree.value.shape[1:]))
        share = np.full(len(X), weight[left] / weight[node])
        if tree.feature[node] in known:
            share = oracle.goes_left(tree, node, X, sets) * 1.0
        return (share * worth(known, left).T + (1 - share) * worth(known, right).T).T

    subsets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    worths = {known: worth(known) for known in subsets}
    values = [
        sum((worths[s | {f}] - worths[s]) / math.comb(n - 1, len(s)) for s in subsets if f not in s)
        for f in range(n)
    ]
    return np.stack(values, 1) / n, worths[frozenset()][0]


def assert_adds_up(model, X, **tolerance):
    predicted = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    total = model.shap_values(X).sum(1) + model.expected_value_
    assert_allclose(total, predicted, **{"rtol": 0, "atol": 1e-12, **tolerance})


@given(
    criterion=st.sampled_from(["gini", "squared_error"]),
    family=st.sampled_from(["DecisionTree", "ExtraTree"]),
    classes=st.sampled_from([1, 2, 3, 20]),
    outputs=st.sampled_from([1, 2]),
    weighted=st.sampled_from([None, "whole", "fractional"]),
    text=st.booleans(),
    seed=st.integers(0, 99),
)
def test_values_are_the_sum_over_subsets(criterion, family, classes, outputs, weighted, text, seed):
    X, y = table(criterion, 80, classes=classes, outputs=outputs, gaps=0.1, seed=seed)
    X, w = with_categories(X, (5, 9)) if text else X, weights(weighted, 60, seed)
    if w is not None:
        w += 1  # so that the judge and the model know the same levels
    model = estimator(criterion, family, max_depth=6).fit(X[:60], y[:60], w)
    judge = oracle.Judge(model, X[:60], y[:60], w)
    rows = X[:60][-11:]
    expected, base = by_subsets(model.tree_, judge.X[-11:], judge.sets)
    found, found_base = model.shap_values(rows), model.expected_value_
    if criterion == "gini" and outputs > 1:
        found, found_base = np.stack(found, 2), np.stack(found_base)
    assert_allclose(np.reshape(found, expected.shape), expected, rtol=0, atol=1e-9)
    assert_allclose(np.reshape(found_base, base.shape), base, rtol=0, atol=1e-9)


@pytest.mark.parametrize("how", [{"monotonic_cst": [1, -1, 1, 0]}, {"criterion": "absolute_error"}])
def test_clipped_values_and_medians_are_explained_as_they_are_predicted(how):
    X, y = table("squared_error", 200)
    model = gt.DecisionTreeRegressor(max_depth=5, random_state=0, **how).fit(X, y)
    expected, _ = by_subsets(model.tree_, X[:9])
    assert_allclose(model.shap_values(X[:9]), expected[:, :, 0, 0], atol=1e-12)
    assert_adds_up(model, X)


@pytest.mark.parametrize(("criterion", "outputs"), [("gini", 1), ("poisson", 1), ("poisson", 2)])
def test_a_forest_s_values_are_shap_s(criterion, outputs):
    shap = pytest.importorskip("shap")
    X, y = table(criterion, 1500, 12, outputs=outputs)
    model = estimator(criterion, "RandomForest", n_estimators=6).fit(X, y)
    theirs = shap.TreeExplainer(model.to_sklearn())
    assert_allclose(model.shap_values(X[:9]), theirs.shap_values(X[:9]), rtol=0, atol=1e-10)
    assert_allclose(model.expected_value_, theirs.expected_value.squeeze(), rtol=1e-12)


def test_a_tree_of_300_levels_and_features():
    """Against each leaf's own integral, with enough points to be exact."""
    X, y = np.eye(301), np.random.default_rng(0).normal(size=301)
    model = gt.DecisionTreeRegressor().fit(X, y)
    tree, rows = model.tree_, np.vstack([X[:2], np.zeros(301), np.ones(301)])
    assert model.get_depth() == 300
    x, w = np.polynomial.legendre.leggauss(160)
    t, expected, weight = (x + 1) / 2, np.zeros(rows.shape), tree.weighted_n_node_samples
    waiting = [(0, [], [], [])]
    while waiting:
        node, features, shares, passed = waiting.pop()
        if tree.children_left[node] < 0:
            z, o = np.array(shares)[:, None, None], np.array(passed)[:, :, None]
            factors = o * t + z * (1 - t)
            integrals = ((o - z) * factors.prod(0) / factors) @ w / 2
            expected[:, features] += tree.value[node].item() * integrals.T
            continue
        left = oracle.goes_left(tree, node, rows)
        for child, side in (tree.children_left[node], left), (tree.children_right[node], ~left):
            step = tree.feature[node], weight[child] / weight[node], side
            paths = zip((features, shares, passed), step, strict=True)
            waiting.append((child, *([*path, last] for path, last in paths)))
    assert_allclose(model.shap_values(rows), expected, rtol=0, atol=1e-11)
    assert_adds_up(model, X, atol=1e-10)


def test_a_deep_tree_that_reads_few_features():
    X = np.column_stack([np.arange(600), np.arange(600) % 7 == 0])
    model = gt.DecisionTreeClassifier(max_bins=None).fit(X, np.arange(600) % 2)
    assert model.get_depth() > 200
    assert_adds_up(model, X)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e307)])
def test_no_scale_or_offset_costs_digits(offset, scale):
    X = table("gini", 64)[0]
    y = 1.0 * (X[:, 0] > 0) + 2 * (X[:, 1] > 0) * (X[:, 2] > 0)
    plain, moved = (
        gt.ExtraTreesRegressor(30, max_features=1, random_state=0).fit(X, targets)
        for targets in (y, y * scale + offset)
    )
    assert_allclose(moved.shap_values(X) / scale, plain.shap_values(X), rtol=0, atol=1e-12)


def test_a_tree_with_no_split_has_no_values(backend):
    model = gt.RandomForestRegressor(2).fit([[0, 1]] * 4, [5.0] * 4).set_params(backend=backend)
    assert model.shap_values([[0, 1], [2, 3]]).tolist() == [[0, 0], [0, 0]]
    assert model.expected_value_ == 5


def test_no_bit_depends_on_the_backend_threads_batches_or_layout(backend, monkeypatch):
    monkeypatch.setattr(path_plan, "_WALK_TERMS", 16)
    monkeypatch.setattr(path_plan, "_PIECE_STEPS", 40)
    X, y = table("gini", 300, 12, gaps=0.1)
    X[X < 0] = 0
    model = gt.RandomForestClassifier(2, categorical_features=None, backend="numpy", n_jobs=1)
    expected = model.set_params(random_state=0).fit(X, y).shap_values(X[:70])
    assert_adds_up(model, X)
    monkeypatch.setattr("gputree.kernels.cpu.threads.MIN_WORK", 1)
    monkeypatch.setattr(explanation, "_ROUND_STEPS", 4000)
    monkeypatch.setitem(explanation._MOST_ROWS, backend, 40)
    model.set_params(backend=backend, n_jobs=3)
    assert_array_equal(model.shap_values(X[:70]), expected)
    assert_array_equal(model.shap_values(sparse.csr_array(X[5:6])), expected[5:6])


def test_absent_classes_and_unread_features_cost_no_steps():
    X = sparse.random_array((2000, 20_000), density=0.001, format="csr", rng=0)
    X = sparse.hstack([X, np.arange(2000.0)[:, None]], "csr")
    model = gt.DecisionTreeClassifier(max_features=None).fit(X, np.arange(2000) // 10)
    assert path_plan.path_plan(model._forest).steps.sum() == model.get_n_leaves() == 200
    assert_adds_up(model, X[:1])


def test_memory_follows_the_result(monkeypatch):
    X, y = table("squared_error", 30_000)
    model = gt.ExtraTreesRegressor(3, max_depth=5).fit(X, y)
    size = model.shap_values(X).nbytes
    tracemalloc.start()
    model.shap_values(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * size
    monkeypatch.setattr("gputree.kernels.host_memory.free_bytes", lambda: 1 << 20)
    with pytest.raises(MemoryError, match="Explain fewer rows"):
        model.shap_values(np.broadcast_to(X[0], (1 << 22, 4)))


def test_gpu_rows_give_gpu_values_within_the_budget(emulator):
    import cupy as cp

    X, y = table("gini", 3000, classes=2)
    model = gt.DecisionTreeClassifier(max_depth=2, backend="numpy").fit(X, y)
    expected = model.shap_values(X)
    found = model.set_params(backend="cuda").shap_values(cp.asarray(X[:50]))
    assert_array_equal(found.get(), expected[:50])
    held = emulator.memory.used
    emulator.counts.clear()
    assert_array_equal(model.set_params(memory_budget=60_000).shap_values(X), expected)
    assert emulator.counts["peak device bytes"] - held <= 60_000


def test_verbose_shows_progress(capfd):
    X, y = table("gini", 50)
    model = gt.RandomForestClassifier(2).fit(X, y)
    model.shap_values(X)
    assert capfd.readouterr() == ("", "")
    model.set_params(verbose=1).shap_values(X)
    assert "Explaining 50 rows" in capfd.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_hours_of_work(n_jobs):
    X, y = table("squared_error", 5000)
    model = gt.ExtraTreesRegressor(50, n_jobs=n_jobs, backend="numpy").fit(X, y)
    expected, threads = model.shap_values(X[:2]), threading.active_count()
    timer = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.shap_values(np.broadcast_to(X[0], (10**7, 4)))
    timer.join()
    assert threading.active_count() == threads
    assert_array_equal(model.shap_values(X[:2]), expected)


def test_values_follow_a_refit_and_stay_out_of_pickles():
    X, y = table("squared_error", 100)
    model = gt.DecisionTreeRegressor()
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    assert not hasattr(model, "expected_value_")
    size = len(pickle.dumps(model.fit(X, y)))
    assert_adds_up(model, X)
    assert len(pickle.dumps(model)) == size
    assert_adds_up(model.fit(X, -y), X)
    assert_adds_up(model.prune(ccp_alpha=0.01), X)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "wood": rng.choice(np.array(["ash", "oak", None]), 400),
            "height": np.where(rng.random(400) < 0.1, np.nan, rng.random(400)),
            "felled": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 400), "D"),
            "plot": [f"p{n % 300}" for n in range(400)],
        }
    )


def test_an_explanation_has_the_frame_s_names_and_cells(frame):
    pytest.importorskip("shap")
    labels = np.where((frame["wood"] == "oak") ^ (frame["height"] > 0.5), "keep", "fell")
    model = gt.RandomForestClassifier(3, random_state=0).fit(frame, labels)
    assert_adds_up(model, frame)
    found = model.explain(frame[frame.columns[::-1]])[:, :, "keep"]
    assert_array_equal(found.values, model.shap_values(frame)[:, :, 1])
    assert found.base_values.tolist() == [model.expected_value_[1]] * 400
    assert found.feature_names == list(frame)
    assert found.data[:, 0].tolist() == frame["wood"].fillna("nan").tolist()
    assert_array_equal(found.data[:, 1].astype(float), frame["height"])
    assert found.display_data[:, 2].tolist() == frame["felled"].dt.strftime("%Y-%m-%d").tolist()
    both = model.fit(frame, np.column_stack([labels, frame["wood"].fillna("")])).explain(frame[:5])
    assert [one.shape for one in both] == [(5, 4, 2), (5, 4, 3)]


def test_shap_s_plots_show_them(frame):
    shap, plt = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("Agg")
    found = gt.DecisionTreeRegressor().fit(frame, frame["wood"] == "oak").explain(frame[:30])
    row = int(np.argmax(frame["wood"] == "oak"))
    for plot, values, label in [
        (shap.plots.beeswarm, found, "wood"),
        (shap.plots.bar, found, "wood"),
        (shap.plots.waterfall, found[row], "oak = wood"),
    ]:
        plot(values, show=False)
        assert label in [tick.get_text() for tick in plt.gcf().axes[0].get_yticklabels()]
        plt.close("all")


@pytest.mark.parametrize("level", ["$$", "$10 to $20", "$a^$", "5$", r"\$x$"])
def test_dollar_signs_in_a_cell_stay_text(level):
    shap, plt = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    from matplotlib.cbook import is_math_text

    plt.switch_backend("Agg")
    X = {"price in $": [level, "free"]}
    found = gt.DecisionTreeRegressor().fit(X, [0, 1]).explain(X)
    assert found.data[0, 0] == level
    shap.plots.waterfall(found[0], show=False)
    label = plt.gcf().axes[0].get_yticklabels()[0].get_text()
    plt.close("all")
    assert not is_math_text(label)
    assert label.replace(r"\$", "$") == f"{level} = price in $"


def test_dollar_signs_in_a_name_stay_text():
    pytest.importorskip("shap")
    X = {"net_$ over gross_$": [0, 1], "tax in $": [0, 1]}
    found = gt.DecisionTreeRegressor().fit(X, [0, 1]).explain(X)
    assert found.feature_names == [r"net_\$ over gross_\$", "tax in $"]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_gap_in_text_is_shown_alike_from_every_frame(library):
    pytest.importorskip("shap")
    module = pytest.importorskip(library)
    X = (module.table if library == "pyarrow" else module.DataFrame)({"v": ["a", "None", None]})
    found = gt.DecisionTreeRegressor().fit(X, [0, 1, 2]).explain(X)
    assert found.data[:, 0].tolist() == ["a", "None", "nan"]


def test_only_explain_needs_shap(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    model = gt.DecisionTreeRegressor().fit([[0], [1]], [0, 2])
    assert model.shap_values([[1]]).tolist() == [[pytest.approx(1)]]
    with pytest.raises(ImportError, match=r"\[shap\]"):
        model.explain([[1]])
