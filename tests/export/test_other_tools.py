"""An export predicts what the model predicts, or is refused."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris

import gputree as gt

NAMES = [name for name in gt.__all__ if name.endswith(("Classifier", "Regressor"))]
FORESTS = ["RandomForestClassifier", "RandomForestRegressor"]
MAIN = ["DecisionTreeClassifier", "DecisionTreeRegressor", *FORESTS]


def make(name, **options):
    model = getattr(gt, name)(random_state=0, **options)
    return model.set_params(n_estimators=6) if hasattr(model, "n_estimators") else model


def exportable(model):
    """A quantile forest refuses to be exported, and its trees go as its mean forest."""
    return model.mean_forest() if "Quantile" in type(model).__name__ else model


def examples(name, outputs=1, dtype=np.float32):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).astype(dtype)
    y = X[:, :outputs] + rng.normal(size=(300, outputs))
    X[(y[:, 0] > 1) | (rng.random(300) < 0.1), 1] = np.nan
    if name.endswith("Classifier"):
        y = np.array(["low", "mid", "top"])[np.digitize(y, [-0.5, 0.5]) // (1 + np.arange(outputs))]
    return X, y[:, 0] if outputs == 1 else y


def hard_rows(model, X):
    """X, X with gaps, and for each split a row that reaches it, set on and beside the threshold."""
    tree = getattr(model, "estimators_", [model])[0]
    splits = np.flatnonzero(np.isfinite(tree.tree_.threshold) & (tree.tree_.feature >= 0))
    reaching = X[tree.decision_path(X).toarray().argmax(0)[splits]]
    on = tree.tree_.threshold[splits].clip(-1e38, 1e38).astype(X.dtype)
    parts = [X, np.where(np.random.default_rng(1).random(X.shape) < 0.3, np.nan, X)]
    for values in (on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)):
        parts.append(reaching.copy())
        parts[-1][np.arange(len(splits)), tree.tree_.feature[splits]] = values
    return np.vstack(parts)


def assert_predicts(model, X, prediction, shares):
    if not is_classifier(model):
        assert_allclose(prediction, model.predict(X), rtol=1e-12, atol=1e-14)
        return
    assert_array_equal(prediction, model.predict(X))
    expected = model.predict_proba(X)
    for ours, theirs in zip(expected if model.n_outputs_ > 1 else [expected], shares, strict=True):
        assert_allclose(theirs, ours, rtol=1e-12)


def check_sklearn(model, twin, X):
    shares = twin.predict_proba(X) if is_classifier(model) else None
    assert_predicts(model, X, twin.predict(X), shares if model.n_outputs_ > 1 else [shares])
    assert_array_equal(twin.apply(X), model.apply(X))


def check_onnx(model, X, feed=None):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    graph = model.to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    session = runtime.InferenceSession(graph.SerializeToString())
    prediction, *shares = session.run(None, feed or {"X": X})
    assert_predicts(model, X, prediction, shares)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_sklearn_twin_predicts_the_same(name, outputs):
    X, y = examples(name, outputs)
    model = exportable(make(name).fit(X, y))
    with warnings.catch_warnings(action="error"):
        twin = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(twin).__module__.startswith("sklearn.")
    assert type(twin).__name__ == name.replace("Quantile", "")
    check_sklearn(model, twin, hard_rows(model, X))
    assert_allclose(twin.feature_importances_, model.feature_importances_)
    assert clone(twin).fit(X, y).n_outputs_ == outputs


@pytest.mark.parametrize("criterion", ["chi_square", "misclassification"])
def test_sklearn_twin_keeps_names_and_decimals_on_their_side(criterion):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = gt.RandomForestClassifier(30, criterion=criterion, random_state=0).fit(X, y)
    tenths = np.random.default_rng(0).integers(80, size=(3000, 4)) / 10
    with warnings.catch_warnings(action="error"):
        twin = model.to_sklearn()
        check_sklearn(model, twin, pd.concat([X, pd.DataFrame(tenths, columns=X.columns)]))


def test_sklearn_twin_keeps_a_decimal_on_a_plain_midpoint():
    """As a version 1 file holds them."""
    model = gt.DecisionTreeClassifier().fit([[0.6], [1.0]], [0, 1])
    model._forest.threshold[0] = 0.8
    with pytest.warns(UserWarning, match="float32"):
        assert model.to_sklearn().predict([[0.8], [0.81]]).tolist() == [0, 1]


def test_sklearn_twin_warns_of_a_split_between_values_that_float32_merges():
    X = np.r_[np.linspace(0, 1, 500), 2.1, 2.1 + 1e-12][:, None]
    with pytest.warns(UserWarning, match="float32, so at 1 of the splits, such as column 0 at 2.1"):
        gt.DecisionTreeClassifier().fit(X, np.arange(502) > 500).to_sklearn()


@pytest.mark.filterwarnings("error")
def test_sklearn_twin_keeps_decimals_beside_random_thresholds():
    rng = np.random.default_rng(0)
    X = rng.integers(900_000, 900_500, (500, 1)) / 100
    model = gt.ExtraTreesRegressor(20, max_depth=3, random_state=0).fit(X, rng.random(500))
    check_sklearn(model, model.to_sklearn(), X)


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (1_800_000_000 + np.arange(40), "float32"),
        (1e9 + np.arange(40) / 7, "float32"),
        (1 + np.arange(40) * 1e-10, "float32"),
        (np.repeat([5e6 - 1e-5, 5e6 + 1e-5], 20), "float32"),
        (1e6 + np.arange(40) * 1e-3, "float32"),
        (np.arange(40) * 1e-60, "float32"),
        (pd.date_range("2024-01-01", periods=40), "dates"),
        (["ash"] * 20 + ["oak"] * 20, "set splits"),
        (pd.Categorical([3] * 20 + [5] * 20), "set splits"),
    ],
)
def test_sklearn_twin_is_refused_with_the_reason(column, reason):
    model = gt.DecisionTreeClassifier().fit(pd.DataFrame({"v": column}), np.arange(40) >= 20)
    with pytest.raises(ValueError, match=f"{reason}.*column 'v'") as refusal:
        model.to_sklearn()
    assert reason == "float32" or "model.shap_values(X)" in str(refusal.value)


def test_sklearn_twin_is_refused_where_float32_cannot_reach_a_leaf():
    X = np.r_[0:400, 400 + np.arange(1, 4) * 1e-9][:, None]
    model = gt.DecisionTreeClassifier(max_bins=None).fit(X, np.arange(403) == 401)
    with pytest.raises(ValueError, match="float32"):
        model.to_sklearn()


@pytest.mark.parametrize("name", MAIN)
def test_shap_values_add_up_to_the_prediction(name):
    shap = pytest.importorskip("shap")
    X, y = examples(name)
    model = make(name, max_depth=5).fit(X, y)
    explainer, X = shap.TreeExplainer(model.to_sklearn()), hard_rows(model, X)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    assert_allclose(explainer.shap_values(X).sum(1) + explainer.expected_value, expected, atol=1e-9)


@pytest.mark.parametrize("name", [*FORESTS, "ExtraTreesClassifier", "ExtraTreesRegressor"])
def test_treelite_predicts_the_same(name):
    treelite = pytest.importorskip("treelite")
    X, y = examples(name)
    model = make(name).fit(X, y)
    X = hard_rows(model, X)
    found = treelite.gtil.predict(treelite.sklearn.import_model(model.to_sklearn()), X)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    assert_allclose(found.squeeze(), expected, atol=1e-6)


@pytest.mark.parametrize(("outputs", "dtype"), [(1, np.float32), (2, np.float64)])
@pytest.mark.parametrize("name", NAMES)
def test_onnx_predicts_the_same(name, outputs, dtype):
    X, y = examples(name, outputs, dtype)
    X[:9, 2], X[9:20, 2] = np.inf, -np.inf
    model = exportable(make(name).fit(X, y))
    check_onnx(model, hard_rows(model, X))


@pytest.mark.parametrize("n_levels", [3, 70, 600])
@pytest.mark.parametrize("name", MAIN)
@pytest.mark.filterwarnings("ignore::gputree.UnseenLevelWarning")
def test_onnx_with_categories_in_a_matrix(name, n_levels):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(n_levels, size=2000) - 1.0, rng.random(2000)].astype(np.float32)
    y = (X[:, 0] * 7 + rng.integers(2, size=2000)) % 3
    X[rng.random(2000) < 0.05, 0] = np.nan
    model = make(name, categorical_features=[0]).fit(X, y)
    assert model._forest.is_categorical.any()
    X[:50, 0], X[50:100, 0] = 1e6, 0.5
    check_onnx(model, X)


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.filterwarnings("ignore::gputree.UnseenLevelWarning")
def test_onnx_takes_a_frame_by_column(name):
    rng = np.random.default_rng(0)
    numbers = rng.integers(5, size=(400, 4))
    X = pd.DataFrame(
        {
            "label": np.array(["ash", "elm", "oak", "fir", None])[numbers[:, 0]],
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers[:, 1], "us"),
            "id": pd.Categorical(2**60 + numbers[:, 2]),
            "tall": numbers[:, 3] > 2,
        }
    )
    model = make(name).fit(X, (numbers % 3).sum(1) // 2)
    X.loc[:20, "label"] = "yew"
    feed = {
        "label": X["label"].fillna("").to_numpy(object),
        "when": X["when"].to_numpy("M8[us]").astype(np.float64),
        "id": X["id"].to_numpy(np.int64),
        "tall": X["tall"].to_numpy(np.float64),
    }
    check_onnx(model, X, feed)


@pytest.mark.parametrize("labels", [[False, True], [-7, 2**53 + 1], [5.0, 5.0], [1, 2**63 + 1]])
def test_onnx_keeps_labels_and_lone_leaves(labels):
    X = np.arange(3, dtype=np.float32)[:, None]
    y = np.array(labels, np.uint64 if labels[1] > 2**63 else None)[[0, 0, 1]]
    check_onnx(gt.RandomForestClassifier(20, random_state=0).fit(X, y), X)


def test_onnx_runs_at_its_greatest_depth():
    X, y = np.arange(5002, dtype=np.float32)[:, None], np.arange(5002) % 2
    tree = gt.DecisionTreeClassifier(max_bins=None, max_depth=5000).fit(X, y)
    assert tree.get_depth() == 5000
    check_onnx(tree, X)
    with pytest.raises(ValueError, match="depth 5,001"):
        tree.set_params(max_depth=None).fit(X, y).to_onnx()


def test_onnx_is_refused_with_the_reason():
    pytest.importorskip("onnx")
    dates = np.array(["2024-01-01", "2025-01-01"], "M8[D]")
    with pytest.raises(ValueError, match="no type for labels"):
        gt.DecisionTreeClassifier().fit([[0], [1]], dates).to_onnx()
    with pytest.raises(ValueError, match="levels of column 'v'"):
        gt.DecisionTreeClassifier().fit(pd.DataFrame({"v": ["a", 1]}), [0, 1]).to_onnx()


@pytest.mark.parametrize("seed", range(20))
def test_onnx_agrees_on_nested_sets(seed):
    # onnxruntime folds a set and the sets below it into masks, with rules for small members.
    rng = np.random.default_rng(seed)
    n_levels, n = rng.choice([2, 4, 9, 40, 100]), rng.choice([12, 60, 400])
    X = rng.integers(n_levels, size=(2000, 2)).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    name = ["DecisionTreeClassifier", "ExtraTreesClassifier"][seed % 2]
    model = make(name, categorical_features=[0, 1], max_depth=[None, 2, 5][seed % 3])
    check_onnx(model.fit(X[:n], rng.integers(3, size=n)), X)
