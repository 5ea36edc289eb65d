"""Bad input names its cause, before any growth, and leaves the earlier model whole."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import InvalidParameterError

import gputree as gt
from gputree.estimators import memory

X = np.arange(12.0).reshape(6, 2)
y = np.array([0, 0, 0, 1, 1, 1])


def huge(*shape):
    return np.broadcast_to(np.uint8(0), shape)


@pytest.fixture(params=[gt.DecisionTreeClassifier, gt.ExtraTreesClassifier])
def model(request, monkeypatch):
    """A fitted model that cannot grow again, and must still predict when the test ends."""
    model = request.param().fit(X, y)
    monkeypatch.setattr(memory, "grow_forest", lambda *_: pytest.fail("growth began"))
    yield model
    model.set_params(backend="auto", n_jobs=None, memory_budget=None)
    assert_array_equal(model.predict(X), y)
    assert (model.n_features_in_, model.classes_.tolist()) == (2, [0, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((0, 2)), []), "empty"),
        ((np.zeros((6, 0)), y), "0 feature"),
        (({}, []), "empty"),
        (([[1, 2], [3]], [0, 1]), "ragged"),
        (({"a": [1, 2], "b": [3]}, [0, 1]), "Column 'b'"),
        ((X[:, 0], y), "Reshape"),
        ((X[None], y), r"shape is \(1, 6, 2\)"),
        (("table.csv", y), "table of rows and columns"),
        ((None, y), "table of rows and columns"),
        ((X * 1j, y), "Complex"),
        (([[10**400]], [0]), "too large"),
        ((X, y[:5]), "6 rows, but y has 5"),
        ((X, None), "requires y"),
        ((X, 1), "y must have shape"),
        ((X, sparse.csr_array(y[:, None])), "sparse y"),
        ((X, [0, 0, np.nan, 1, 1, 1]), "missing label.*row 2"),
        ((X, np.ma.masked_equal(y, 1)), "missing label.*row 3"),
        ((X, y + 0.5), "continuous"),
        ((X, y, np.ones(5)), "sample_weight has shape"),
        ((X, y, [1, -1, 1, 1, 1, 1]), "not negative.*row 1"),
        ((X, y, [1, 1, np.nan, 1, 1, 1]), "finite.*row 2"),
        ((X, y, np.zeros(6)), "zero in every row"),
        ((X, y, [*"abcdef"]), "sample_weight must hold a number"),
        ((huge(2**31, 1), huge(2**31)), "limit is 2,147,483,647"),
        ((huge(1, 2**24 + 1), [0]), "limit is 16,777,216"),
        ((huge(70_000, 1), np.arange(70_000)), "limit is 65,535"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("criterion", "squared_error"),
        ("criterion", None),
        ("max_depth", 0),
        ("max_depth", 2.5),
        ("max_depth", True),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("min_weight_fraction_leaf", 0.6),
        ("max_features", "auto"),
        ("max_features", 1.5),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", np.nan),
        ("ccp_alpha", -1),
        ("max_bins", 1),
        ("max_bins", 257),
        ("backend", "gpu"),
        ("n_jobs", 0),
        ("memory_budget", "1GB"),
        ("random_state", -1),
        ("class_weight", "even"),
        ("class_weight", {0: -1}),
        ("class_weight", {0: 0, 1: 0}),
        ("class_weight", {"0": 2}),
        ("class_weight", [{0: 1}, {0: 1}]),
        ("categorical_features", "all"),
        ("categorical_features", [2]),
        ("categorical_features", ["a"]),
        ("categorical_features", [True]),
        ("categorical_features", [0.5]),
        ("monotonic_cst", [1]),
        ("monotonic_cst", [2, 0]),
        ("monotonic_cst", [0.5, 0]),
        ("monotonic_cst", [[1], 0]),
        ("monotonic_cst", 1),
        ("monotonic_cst", {"a": 1}),
        ("monotonic_cst", {0: 1}),
    ],
)
def test_bad_parameters(model, name, value):
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        gt.RandomForestRegressor(max_depth=0),
        gt.RandomForestRegressor(criterion="gini"),
        gt.DecisionTreeClassifier(criterion=["gini"]),
        gt.DecisionTreeClassifier(class_weight="balanced_subsample"),
    ],
    ids=str,
)
def test_a_value_that_no_table_would_suit_is_scikit_learn_s_error(estimator):
    with pytest.raises(InvalidParameterError, match=f"parameter of {type(estimator).__name__}"):
        estimator.fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "target", "message"),
    [
        (gt.DecisionTreeRegressor(criterion="mae"), y, "'absolute_error'"),
        (gt.DecisionTreeRegressor(monotonic_cst=[1, 0]), np.c_[y, y], "needs one output"),
        (gt.DecisionTreeClassifier(monotonic_cst=[1, 0]), [*"aabbcc"], "or two classes"),
        (gt.DecisionTreeRegressor(monotonic_cst=[1, 0], categorical_features=[0]), y, "no order"),
        (gt.DecisionTreeRegressor(criterion="poisson"), y - 1, "negative"),
        (gt.DecisionTreeRegressor(criterion="poisson"), y * 0, "positive"),
        (gt.DecisionTreeRegressor(), [*"aabbcc"], "holds text"),
        (gt.DecisionTreeRegressor(), y.astype("M8[D]"), "holds dates"),
        (gt.DecisionTreeRegressor(), np.where(y, np.inf, 0), "infinite target in 3 row"),
        (gt.DecisionTreeClassifier(class_weight="balanced_subsample"), y, "for forests"),
        (gt.ExtraTreesClassifier(oob_score=True), y, "oob_score needs bootstrap"),
        (gt.ExtraTreesClassifier(max_samples=3), y, "max_samples needs bootstrap"),
        (gt.RandomForestClassifier(max_samples=1e12), y, "limit"),
        (gt.RandomForestClassifier(0), y, "n_estimators"),
    ],
)
def test_parameters_that_do_not_suit_the_job(estimator, target, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, target)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_the_wrong_number_of_columns_at_predict(model):
    with pytest.raises(ValueError, match=r"X has 1 features, but \w+ is expecting 2"):
        model.predict(X[:, :1])


def test_frames_that_cannot_be_read(model):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    with pytest.raises(ValueError, match="'a'"):
        model.fit(pd.DataFrame(X, columns=["a", "a"]), y)
    for cells in ([[1]] * 6, [{"a": 1}] * 6, ["a"] * 5 + [[1]]):
        with pytest.raises(TypeError, match="Column 'odd' of X"):
            model.fit(pd.DataFrame({"odd": cells}), y)
    with pytest.raises(TypeError, match="Column 'odd' of X"):
        model.fit(pl.DataFrame({"odd": [[1]] * 6}), y)
    with pytest.raises(TypeError, match="collect"):
        model.fit(pl.LazyFrame(X), y)


def test_a_sparse_table_with_a_column_out_of_range(model):
    damaged = sparse.csr_array(np.eye(3))
    damaged.indices[2] = 3
    with pytest.raises(ValueError, match=r"damaged sparse matrix: .* < 3"):
        model.fit(damaged, [0, 1, 0])


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_fit_that_stops_midway_changes_nothing(model, monkeypatch, failure):
    def stop(*_):
        raise failure

    before = dict(vars(model))
    monkeypatch.setattr(memory, "grow_forest", stop)
    with pytest.raises(failure):
        model.fit({"other": [1, 2, 3]}, [*"abc"])
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
