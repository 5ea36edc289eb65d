"""Inputs that have broken other tree trainers, each with its right result, on both backends."""

import multiprocessing
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy import c_, inf, nan, r_
from numpy.testing import assert_allclose, assert_array_equal

import gputree as gt
from devices import device

Classifier, Regressor = gt.DecisionTreeClassifier, gt.DecisionTreeRegressor
a = np.arange(40)
h = (a >= 20) * 1.0
stripes = (a % 2) * 1.0
ROOT = Path(gt.__file__).parent.parent
LARGEST = np.finfo(float).max


def table(X):
    return X[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 else X


def is_emulated(backend):
    return backend == "cuda" and device().kind == "emulator"


def fit(cls, backend, X, y, weights=None, **parameters):
    return cls(backend=backend, random_state=0, **parameters).fit(table(X), y, weights)


def assert_fits(cls, backend, X, y, weights=None, **parameters):
    model = fit(cls, backend, X, y, weights, **parameters)
    assert_allclose(model.predict(table(X)), y, rtol=1e-12)
    return model


def assert_same_splits(first, second):
    for name in ("children_right", "feature", "threshold"):
        assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name))
    assert_allclose(first.tree_.value, second.tree_.value, rtol=1e-12, atol=1e-15)


FEATURES = {
    "timestamps": 1_800_000_000 + a,
    "seconds": np.datetime64("2027-01-15", "s") + a,
    "microseconds": (np.datetime64("2027-01-15", "us") + a).astype("M8[ns]"),
    "nanosecond durations": a.astype("m8[ns]"),
    "integers up to 2**53": 2**53 - a,
    "unsigned": np.uint64(2**63) + a.astype(np.uint64) * 2**12,
    "int8": (a * 6 - 128).astype(np.int8),
    "tiny": a * 1e-10,
    "subnormal": a * 5e-324,
    "neighbouring floats": 1 + a * 2.0**-52,
    "neighbouring float32": (1 + a * 2.0**-23).astype("f4"),
    "huge": LARGEST * np.linspace(-1, 1, 40),
    "huge and close": LARGEST * (1 - a * 2.0**-52),
    "infinite ends": r_[-inf, a[2:], inf],
}


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("cls", [Classifier, Regressor, gt.ExtraTreeClassifier])
def test_features_keep_their_precision(backend, cls, name):
    assert assert_fits(cls, backend, FEATURES[name], h).score(table(FEATURES[name]), h) == 1
    assert_fits(cls, backend, FEATURES[name], stripes)


def test_mostly_zero(backend):
    X = r_[np.zeros(20_000), 1:301]
    assert_fits(Regressor, backend, X, X)


@pytest.mark.parametrize("sign", [1, -1])
def test_far_tail(backend, sign):
    X = r_[np.linspace(0, 1, 5000), [1e3] * 4]
    assert_fits(Classifier, backend, sign * X, X > 2, max_depth=1)


def test_one_odd_row_among_more_values_than_bins(backend):
    X = np.arange(3000.0)
    assert_fits(Classifier, backend, X, X == 1234)


def test_threshold_in_a_gap(backend):
    X = c_[r_[0, 0, np.ones(99)], r_[0, 100, 1:100]]
    model = fit(Regressor, backend, X, r_[0, 1, [50] * 99])
    assert model.predict([[0, 10], [0, 90]]).tolist() == [0, 1]


@pytest.mark.parametrize("repeats", [1, 10])
@pytest.mark.parametrize("cls", [Classifier, Regressor, gt.ExtraTreeClassifier])
def test_infinity_is_an_ordinary_value(backend, cls, repeats):
    assert_fits(cls, backend, np.repeat([-inf, 3, inf, nan], repeats), np.repeat(a[:4], repeats))
    assert_fits(cls, backend, np.repeat([-inf, inf], repeats), np.repeat([0, 1], repeats))


def test_the_two_zeros_are_one_value(backend):
    assert fit(Classifier, backend, np.where(h, 0.0, -0.0), h).get_n_leaves() == 1


@pytest.mark.parametrize(("edge", "larger"), [(10, 1), (30, 0)])
def test_a_first_gap_at_predict_takes_the_larger_child(backend, edge, larger):
    assert fit(Classifier, backend, a, a >= edge).predict([[nan]]) == [larger]


def test_missing_against_present_is_a_split(backend):
    model = assert_fits(Classifier, backend, np.where(stripes, nan, a), stripes, max_depth=1)
    assert model.predict([[1e300], [-1e300], [nan]]).tolist() == [0, 0, 1]
    assert_fits(Classifier, backend, c_[np.full(40, nan), a], h)


TARGETS = {
    "offset": 1e9 + h,
    "outlier": r_[h[:-1], 1e12],
    "outliers of both signs": r_[-1e100, h[2:], 1e100],
    "tiny": h * 1e-10,
    "very tiny": h * 1e-200,
    "huge": (2 * h - 1) * 1e150,
    "every scale": 10.0 ** (a - 20),
    "last bit": 1 + h * 2.0**-52,
    "outputs of two scales": c_[h * 1e9, stripes * 1e-9],
}


@pytest.mark.parametrize("name", TARGETS)
def test_targets_have_no_hidden_scale(backend, name):
    y = TARGETS[name]
    assert_array_equal(fit(Regressor, backend, a, y).predict(table(a)), y)


def test_an_outlier_target_among_a_million_rows(backend):
    rows = 10**4 if is_emulated(backend) else 10**6
    X = np.arange(rows)
    assert_fits(Regressor, backend, X, r_[X[:-1] >= rows // 2, 1e12])


def test_zero_weight_is_an_absent_row(backend):
    weighted = fit(Regressor, backend, r_[0, 1, 10], [0, 5, 1], [1, 0, 1])
    assert_same_splits(weighted, fit(Regressor, backend, r_[0, 10], [0, 1]))
    X = np.arange(900.0)
    y, kept = np.where(X % 3, np.sin(X / 40), 1e300), X % 3 > 0
    weighted = fit(Regressor, backend, X, y, kept, max_depth=3)
    assert_same_splits(weighted, fit(Regressor, backend, X[kept], y[kept], max_depth=3))


def test_whole_weights_are_repeated_rows(backend):
    X = np.arange(600.0)
    y, weights = np.sin(X / 40), np.where(X < 100, 9, 1)
    assert_fits(Regressor, backend, X, y, weights)
    assert_same_splits(
        fit(Regressor, backend, X, y, weights, max_bins=None),
        fit(Regressor, backend, X.repeat(weights), y.repeat(weights), max_bins=None),
    )


@pytest.mark.parametrize(
    "weights",
    [np.full(40, 1e-300), np.full(40, 1e100), r_[1e15, [1] * 39], 10.0**-a, a * 2**40 + 1],
    ids=["tiny", "huge", "outlier", "every scale", "large and whole"],
)
@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_weights_have_no_hidden_scale(backend, cls, weights):
    assert_fits(cls, backend, a, stripes, weights)


@pytest.mark.parametrize("repeats", [1, 25])
@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "misclassification", "chi_square", "squared_error", "poisson"]
)
def test_zero_gain(backend, criterion, repeats):
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], repeats, 0)
    cls = Regressor if criterion in ("squared_error", "poisson") else Classifier
    assert_fits(cls, backend, X, 1 + (X[:, 0] ^ X[:, 1]), criterion=criterion)


def test_odd_labels(backend):
    y = np.random.default_rng(0).choice([-7, 3, 2**53 + 1], 40)
    assert fit(Classifier, backend, a, y).predict(table(a)).tolist() == y.tolist()


@pytest.mark.parametrize("cls", [Classifier, gt.RandomForestClassifier])
def test_one_class_and_one_row(backend, cls):
    assert_array_equal(
        fit(cls, backend, a, np.full(40, 5)).predict_proba(table(a)), np.ones((40, 1))
    )
    model = fit(cls, backend, a[:1], ["only"])
    assert (model.predict([[9]]).tolist(), model.feature_importances_.tolist()) == (["only"], [0])


def test_many_classes(backend):
    # One-hot columns make a chain 300 deep, which takes the emulator minutes; digits do not.
    digits = c_[np.divmod(np.arange(300), 20)]
    X = digits if is_emulated(backend) else np.eye(300)
    assert_fits(Classifier, backend, X.repeat(3, 0), np.arange(300).repeat(3))


def test_a_tree_deeper_than_the_recursion_limit():
    X = np.arange(2500)
    model = assert_fits(Classifier, "numpy", X, X % 2, max_bins=None)
    assert pickle.loads(pickle.dumps(model)).get_depth() > 1000


def test_categories_match_by_value_and_unseen_ones_are_missing(backend):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"tree": pd.Categorical(["ash", "elm", "oak", None] * 10)})
    model = assert_fits(Classifier, backend, X, [0, 1, 2, 3] * 10)
    other = pd.Categorical(["oak", "ash", "yew"], ["oak", "ash", "yew"])
    assert model.predict(pd.DataFrame({"tree": other})).tolist() == [2, 0, 3]


@pytest.mark.parametrize("n_levels", [32, 33, 255, 256])
def test_every_level_is_told_apart(backend, n_levels):
    levels = np.arange(n_levels).repeat(2)
    y = np.random.default_rng(0).integers(0, 3, n_levels)[levels]
    assert_fits(Classifier, backend, {"level": np.strings.add("g", levels.astype(str))}, y)


def test_column_order(backend):
    model = fit(Classifier, backend, {"u": a, "v": -a}, h)
    assert_array_equal(model.predict({"v": -a, "u": a}), h)
    with pytest.raises(ValueError, match="'v'"):
        model.predict({"u": a})


@pytest.mark.parametrize("filler", [0, nan])
@pytest.mark.parametrize("cls", [Classifier, gt.ExtraTreeRegressor])
def test_constant_columns(backend, cls, filler):
    assert_fits(cls, backend, c_[np.full((40, 99), filler), a], h, max_features=1)


@pytest.mark.slow
def test_over_2_to_the_31_cells(backend):
    if is_emulated(backend):
        pytest.skip("too large for the emulator")
    X = np.zeros((2**21 + 64, 1024), "u1")
    X[-32:, -1] = 1
    assert_fits(Classifier, backend, X, X[:, -1].copy())


def noisy(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    return X, X[:, 0] + rng.normal(size=rows) > 0


def forest_shares(backend="numpy", rows=20_000, seed=0):
    X, y = noisy(rows, seed)
    return fit(gt.RandomForestClassifier, backend, X, y, n_estimators=2, n_jobs=2).predict_proba(X)


def test_two_fits_at_once(backend):
    rows = 300 if is_emulated(backend) else 20_000
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(forest_shares, [backend] * 2, [rows] * 2, [0, 1]))
    assert_array_equal(together, [forest_shares(backend, rows, seed) for seed in (0, 1)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_fit_fork_and_fit_in_the_child():
    expected = forest_shares()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(forest_shares).get(120), expected)


def run_python(code, cwd=ROOT, stdin=b"", **variables):
    environment = {k: v for k, v in os.environ.items() if k != "GPUTREE_BACKEND"} | variables
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.mark.slow
def test_no_cache_folder(tmp_path):
    # A file where each folder would go stops even root, whom permissions do not.
    package = shutil.copytree(
        ROOT / "gputree", tmp_path / "gputree", ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    code = (
        "import gputree; model = gputree.DecisionTreeClassifier();"
        "print(model.fit([[0], [1]], [3, 4]).predict([[1]]))"
    )
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert run_python(code, tmp_path, **homes).strip() == b"[4]"
    assert not list(tmp_path.rglob("*.nbi"))


def test_ctrl_c_stops_a_fit_and_the_estimator_fits_again(backend):
    rows = 300 if is_emulated(backend) else 200_000
    X, y = noisy(rows)
    model = fit(gt.RandomForestClassifier, backend, X[:300], y[:300], n_estimators=1)
    expected = model.predict_proba(X[:300])
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            while True:
                model.set_params(n_estimators=500).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert_array_equal(
        model.set_params(n_estimators=1).fit(X[:300], y[:300]).predict_proba(X[:300]), expected
    )


@pytest.mark.cuda
def test_gpu_memory_stays_flat_and_a_small_budget_gives_both_sizes():
    import cupy

    model, used = Classifier(backend="cuda", max_depth=1), []
    for _ in range(50):
        model.fit(table(a), h)
        used.append(cupy.get_default_memory_pool().used_bytes())
    assert max(used[1:]) <= used[0]
    with pytest.raises(MemoryError) as caught:
        model.set_params(memory_budget=1000).fit(*noisy(5000))
    assert len(re.findall(r"\d[\d,.]* ?(?:bytes|[kKMG]i?B)", str(caught.value))) >= 2


@pytest.mark.cuda
def test_a_gpu_model_predicts_without_cupy():
    X, y = noisy(200)
    model = fit(gt.RandomForestClassifier, "cuda", X, y, n_estimators=2)
    code = (
        "import pickle, sys; sys.modules['cupy'] = None;"
        "model, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump(model.predict_proba(X), sys.stdout.buffer)"
    )
    shares = pickle.loads(run_python(code, stdin=pickle.dumps((model, X))))
    assert_array_equal(shares, model.predict_proba(X))
