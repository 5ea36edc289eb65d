"""Text, gaps, dates and GPU arrays, from `fit` to `predict`."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble

import gputree as gt
from growth_cases import assert_same_arrays


def mixed_table(rows=300):
    rng = np.random.default_rng(0)
    columns = {
        "real": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
        "tree": rng.choice(np.array(["ash", "elm", "oak", "yew", None]), rows),
        "id": np.strings.add("id", rng.integers(0, 10**4, rows).astype(str)),
        "day": np.datetime64("2027-01-01", "s") + rng.integers(0, 10**6, rows),
        "flag": rng.random(rows) < 0.5,
    }
    y = np.isnan(columns["real"]) + 2 * np.isin(columns["tree"], ["ash", "oak"])
    return columns, np.c_[y, columns["flag"] ^ (rng.random(rows) < 0.1)], rng.random(rows)


def assert_same_model(first, second):
    assert first._schema.matches(second._schema)
    assert_same_arrays(first, second)


def test_every_container_gives_the_same_model():
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    columns, y, weights = mixed_table()
    frame = pd.DataFrame(columns)
    expected = gt.RandomForestClassifier(3, random_state=0).fit(columns, y, weights)
    for X in (frame, frame.astype({"id": "category"}), pl.from_pandas(frame), pa.table(frame)):
        model = gt.RandomForestClassifier(3, random_state=0).fit(X, y, pd.Series(weights))
        assert_same_model(model, expected)
        assert_array_equal(model.predict(X), expected.predict(frame.to_numpy()))


@pytest.mark.cuda
@pytest.mark.parametrize("cls", [gt.RandomForestClassifier, gt.ExtraTreesRegressor])
def test_backends_agree_with_gaps_categories_weights_and_outputs(cls):
    table = mixed_table()
    assert_same_model(*(cls(2, random_state=0, backend=b).fit(*table) for b in ("cuda", "numpy")))


@pytest.mark.parametrize("n_targets", [2, 5])
@pytest.mark.parametrize("cls", [gt.DecisionTreeClassifier, partial(gt.RandomForestRegressor, 3)])
def test_a_target_fixed_by_5000_levels_is_learned(cls, n_targets):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 5000, 52_000)
    X, y = np.c_[levels, rng.random(len(levels))], rng.integers(0, n_targets, 5000)[levels]
    model = cls(categorical_features=[0], random_state=0)
    assert model.fit(X[2000:], y[2000:]).score(X[:2000], y[:2000]) > 0.99


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_a_random_5000_level_column_costs_no_more_than_in_scikit_learn(name):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 4)), rng.integers(0, 5000, 20_000)]
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 0
    ours, theirs = (
        model.fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:])
        for model in (
            getattr(gt, name)(30, categorical_features=[4], random_state=0),
            getattr(ensemble, name)(30, random_state=0),
        )
    )
    assert ours > theirs - 0.005


@pytest.mark.cuda
def test_gpu_arrays_train_and_predictions_stay_there(monkeypatch):
    import cupy

    monkeypatch.delenv("GPUTREE_BACKEND", raising=False)
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 6, 200) * 10, rng.random(200)].astype("f4")
    X[::9, 0] = np.nan
    y, weights = np.where(np.isin(X[:, 0], [10, 40]), 7, -3), rng.random(200)
    options = {"categorical_features": [0], "random_state": 0}
    expected = gt.RandomForestClassifier(2, backend="numpy", **options).fit(X, y, weights)
    model = gt.RandomForestClassifier(2, backend="cuda", **options)
    model.fit(*map(cupy.asarray, (X, y, weights)))
    assert_same_model(model, expected)
    for method in ("predict", "predict_proba", "predict_log_proba", "apply"):
        result = getattr(model, method)(cupy.asarray(X))
        assert isinstance(result, cupy.ndarray)
        assert_allclose(result.get(), getattr(expected, method)(X))
    assert model.score(cupy.asarray(X), cupy.asarray(y)) == expected.score(X, y)
    assert (model.decision_path(cupy.asarray(X))[0] != expected.decision_path(X)[0]).nnz == 0


@pytest.mark.cuda
def test_text_labels_for_a_gpu_array_come_back_on_the_host():
    import cupy

    X, y = cupy.arange(40).reshape(40, 1), np.repeat(["low", "high"], 20)
    assert_array_equal(gt.DecisionTreeClassifier(backend="cuda").fit(X, y).predict(X), y)


def test_a_gpu_table_does_not_visit_the_host(emulator, monkeypatch):
    import cupy

    monkeypatch.delenv("GPUTREE_BACKEND", raising=False)
    host = np.random.default_rng(0).integers(0, 4, (20_000, 8)).astype(float)
    X = cupy.asarray(host)
    emulator.counts.clear()
    model = gt.DecisionTreeClassifier(max_depth=1, categorical_features=[3]).fit(X, host[:, 3] > 1)
    assert isinstance(model.predict(X), cupy.ndarray)
    assert model.backend_ == "cuda"
    assert emulator.counts["bytes to host"] < len(host) * 2
