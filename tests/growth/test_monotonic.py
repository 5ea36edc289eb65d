"""`monotonic_cst`: no prediction runs against it, and the trees are scikit-learn's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import clone

import gputree as gt
from growth_cases import CRITERIA, assert_identical, estimator, table, weights, with_categories

DIRECTIONS = {"x2": 1, "x3": -1}
LIMITS = [
    {},
    {"max_bins": None},
    {"max_bins": 4},
    {"max_leaf_nodes": 12},
    {"min_impurity_decrease": 1e-3, "min_samples_leaf": 3},
    {"ccp_alpha": 1e-3},
]


def answers(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def violations(model, frame, directions=DIRECTIONS):
    """Sweep each constrained column through some rows, whose other columns keep their gaps."""
    steps, found = np.r_[-np.inf, np.linspace(-1, 1, 41), np.inf], 0
    rows = frame.iloc[np.arange(25).repeat(len(steps))]
    for name, direction in directions.items():
        swept = answers(model, rows.assign(**{name: np.tile(steps, 25)})).reshape(25, -1)
        found += np.count_nonzero(np.diff(swept) * direction < 0)
    return found


def mixed(criterion, rows, seed=0, levels=(5, 12)):
    X, y = table(criterion, rows, 5, classes=2, gaps=0.15 * (seed % 3 < 2), seed=seed)
    return with_categories(X, levels), y


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(len(LIMITS)))
def test_no_prediction_runs_against_a_constraint(criterion, splitter, seed):
    frame, y = mixed(criterion, 300, seed)
    model = estimator(criterion, splitter=splitter, monotonic_cst=DIRECTIONS, **LIMITS[seed])
    model.fit(frame, y, weights([None, "whole", "real"][seed // 2], len(y)))
    assert model.get_n_leaves() > 2
    assert violations(model, frame) == 0
    assert violations(model.prune(*mixed(criterion, 200, seed)), frame) == 0


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_the_sweep_finds_a_free_tree_s_violations(criterion):
    frame, y = mixed(criterion, 300)
    assert violations(estimator(criterion).fit(frame, y), frame) > 0


@pytest.mark.parametrize("scale", [1e-300, 1e307])
def test_extreme_targets_and_weights(scale):
    frame, y = mixed("squared_error", 200)
    uneven = 10.0 ** np.random.default_rng(0).integers(-12, 12, len(y))
    model = gt.DecisionTreeRegressor(monotonic_cst=DIRECTIONS).fit(frame, y * scale, uneven)
    assert np.isfinite(model.tree_.value).all()
    assert violations(model, frame) == 0


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_the_tree_is_scikit_learn_s(criterion, seed):
    """Real weights and large leaves leave no ties. Impurities and importances are the rows'."""
    X, y = table(criterion, 600, classes=2, seed=seed)
    asked = {"monotonic_cst": [1, -1, 0, 1], "min_samples_leaf": 15, "max_depth": 5}
    ours = estimator(criterion, max_bins=None, **asked).fit(X, y, weights("real", 600))
    theirs = estimator(criterion, module=sklearn_tree, **asked).fit(X, y, weights("real", 600))
    assert_allclose(answers(ours, X), answers(theirs, X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_a_feature_that_is_refused_uses_up_its_draw():
    """As in scikit-learn. Drawing on would fit noise with whatever is left."""
    X = np.c_[np.arange(50.0), np.arange(50) % 7]
    forest = gt.RandomForestRegressor(20, max_features=1, monotonic_cst=[-1, 0], random_state=0)
    assert {tree.tree_.feature[0] for tree in forest.fit(X, X[:, 0])} == {-2, 1}


@pytest.mark.parametrize(("directions", "most_rows"), [([0, -1], 1), ([1, -1], 32)])
def test_a_refused_feature_leaves_the_others_their_raw_values(directions, most_rows):
    """A bin has 200 rows. Where the first column is constrained too, bands stop it a bit short."""
    X = np.c_[np.arange(400.0), np.arange(400.0)]
    X[:, 1] = X[:, 1] % 100 > 49
    model = gt.DecisionTreeRegressor(max_bins=3, monotonic_cst=directions).fit(X, X[:, 0])
    assert model.tree_.n_node_samples[model.apply(X)].max() <= most_rows


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("criterion", "family", "kind", "limits"),
    [
        ("gini", "ExtraTrees", None, {}),
        ("entropy", "ExtraTrees", "real", {}),
        ("squared_error", "RandomForest", "whole", {"max_bins": None, "max_features": 2}),
        ("poisson", "RandomForest", "real", {"min_samples_leaf": 2}),
    ],
)
def test_both_backends_grow_the_same_trees(criterion, family, kind, limits):
    frame, y = mixed(criterion, 700)
    model = estimator(criterion, family, n_estimators=2, monotonic_cst=DIRECTIONS, **limits)
    fits = [
        clone(model).set_params(backend=backend, max_depth=8).fit(frame, y, weights(kind, len(y)))
        for backend in ("numpy", "cuda")
    ]
    assert_identical(*fits, frame)


@pytest.fixture(params=["gini", "squared_error"], scope="module")
def fitted(request):
    frame, y = mixed(request.param, 200, levels=())
    frame = frame.astype(np.float32)
    forest = estimator(request.param, "RandomForest", n_estimators=3, monotonic_cst=DIRECTIONS)
    return forest.fit(frame, y), frame, y


def test_names_are_positions(fitted):
    forest, frame, y = fitted
    listed = clone(forest).set_params(monotonic_cst=np.array([0.0, 0, 1, -1, 0])).fit(frame, y)
    assert_identical(forest, listed, frame)


def test_zeros_constrain_nothing(fitted):
    forest, frame, y = fitted
    fits = (clone(forest).set_params(monotonic_cst=c).fit(frame, y) for c in (None, [0] * 5))
    assert_identical(*fits, frame)


def test_a_saved_model_keeps_the_constraints_of_its_fit(fitted, tmp_path):
    forest, frame, _ = fitted
    pickle.loads(pickle.dumps(forest)).set_params(monotonic_cst=None).save(tmp_path / "model")
    assert_identical(forest, gt.load(tmp_path / "model"), frame)


def test_exports_give_the_clipped_values(fitted):
    forest, frame, _ = fitted
    twin = forest.to_sklearn()
    assert_allclose(answers(twin, frame), answers(forest, frame), atol=1e-12)
    assert_array_equal(twin.monotonic_cst, [0, 0, 1, -1, 0])
    session = pytest.importorskip("onnxruntime").InferenceSession(
        forest.to_onnx().SerializeToString()
    )
    inputs = {"X": frame.to_numpy()}
    found = session.run(None, inputs)[-1].reshape(len(frame), -1)
    assert_allclose(found[:, -1], answers(forest, frame), atol=1e-6)


def test_a_drawing_shows_the_clipped_value():
    """The second column's split would give 0 and 6, but the first's has set a ceiling of 5."""
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 6.0, 7.0, 7.0]
    model = gt.DecisionTreeRegressor(monotonic_cst=[1, 0]).fit(X, y)
    assert model.predict(X).tolist() == [0, 5, 7, 7]
    assert "value: [5.00]" in gt.export_text(model)


def test_only_trees_with_the_same_constraints_join(fitted):
    forest, frame, y = fitted
    warm = clone(forest).set_params(n_estimators=1, warm_start=True).fit(frame, y)
    assert_identical(forest, warm.set_params(n_estimators=3).fit(frame, y), frame)
    assert violations(warm, frame) == 0
    with pytest.raises(ValueError, match="monotonic_cst of the first fit"):
        warm.set_params(n_estimators=4, monotonic_cst=None).fit(frame, y)
    free = clone(warm).set_params(n_estimators=1).fit(frame, y)
    with pytest.raises(ValueError, match="monotonic_cst"):
        warm.estimators_ = [*warm, *free]
