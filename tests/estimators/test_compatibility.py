"""The estimators inside scikit-learn's own checks and tools."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputree as gt
from gputree.estimators.parameters import PARAMETERS

TREES = [
    gt.DecisionTreeClassifier,
    gt.DecisionTreeRegressor,
    gt.ExtraTreeClassifier,
    gt.ExtraTreeRegressor,
]
FORESTS = [
    gt.RandomForestClassifier,
    gt.RandomForestRegressor,
    gt.ExtraTreesClassifier,
    gt.ExtraTreesRegressor,
]
X, y = load_iris(return_X_y=True)


def excused(estimator):
    """What scikit-learn excuses for its own forests."""
    if not getattr(estimator, "bootstrap", False):
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": "a bootstrap draws other rows"
        for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [*(cls() for cls in TREES), *(cls(5) for cls in FORESTS)], expected_failed_checks=excused
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", TREES + FORESTS)
def test_parameters_defaults_and_attributes_are_scikit_learns(cls):
    theirs = (getattr(tree, cls.__name__, None) or getattr(ensemble, cls.__name__))()
    expected, found = theirs.get_params(), cls().get_params()
    expected.pop("categorical_features", None)
    assert {name: found[name] for name in expected} == expected
    assert all(f"\n{name} : " in cls.__doc__ for name in found)
    fitted = cls().fit(X, y)
    for name in vars(theirs.fit(X, y)):
        assert not name.endswith("_") or hasattr(fitted, name), name
    for name, _ in inspect.getmembers(type(theirs), inspect.isfunction):
        assert name.startswith("_") or hasattr(cls, name), name


def test_pipeline_and_grid_search_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), gt.DecisionTreeClassifier(random_state=0))
    grid = {"decisiontreeclassifier__max_depth": [1, 3]}
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=3).fit(X, y)
    assert search.best_params_ == {"decisiontreeclassifier__max_depth": 3}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("cls", TREES + FORESTS)
def test_clone_and_pickle(cls):
    model = cls(random_state=0, max_depth=3).fit(X, y)
    size = len(pickle.dumps(model))
    assert getattr(model, "estimators_", None) or model.tree_.node_count
    assert len(pickle.dumps(model)) == size
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(X))
    assert repr(model) == f"{cls.__name__}(max_depth=3, random_state=0)"
    assert cls.__name__ in model._repr_html_()


def test_inspection_on_a_frame_with_text():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"tree": rng.choice(["ash", "oak"], 300), "noise": rng.random(300)})
    target = 5.0 * (frame["tree"] == "oak")
    model = gt.RandomForestRegressor(5, random_state=0).fit(frame, target)
    assert_allclose(model.feature_importances_, [1, 0])
    found = permutation_importance(model, frame, target, n_repeats=2, random_state=0)
    assert found.importances_mean[0] > 1 > 1e-9 > found.importances_mean[1]
    curve = partial_dependence(model, frame, ["tree"], categorical_features=["tree"])
    assert_allclose(curve["average"], [[0, 5]])
    assert cross_val_score(model, frame, target, cv=2).min() == 1


def test_partial_dependence_is_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    ours = gt.DecisionTreeRegressor(max_depth=2, max_bins=None).fit(X, y)
    theirs = tree.DecisionTreeRegressor(max_depth=2).fit(X, y)
    expected = partial_dependence(theirs, X, [2], method="brute")["average"]
    assert_allclose(partial_dependence(ours, X, [2])["average"], expected)


@pytest.mark.parametrize(
    "wrapper",
    [
        ensemble.AdaBoostClassifier(gt.DecisionTreeClassifier(max_depth=1), random_state=0),
        ensemble.BaggingClassifier(gt.DecisionTreeClassifier(), random_state=0),
        ensemble.AdaBoostRegressor(gt.DecisionTreeRegressor(max_depth=3), random_state=0),
        CalibratedClassifierCV(gt.RandomForestClassifier(5, random_state=0), cv=2),
        RFE(gt.ExtraTreesClassifier(5, random_state=0), n_features_to_select=2),
        make_pipeline(SelectFromModel(gt.DecisionTreeClassifier()), gt.DecisionTreeClassifier()),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_meta_estimators(wrapper):
    assert clone(wrapper).fit(X, y).score(X, y) > 0.94


def test_weights_are_routed():
    weights = (y != 2) * 1.0
    with sklearn.config_context(enable_metadata_routing=True):
        model = gt.DecisionTreeClassifier().set_fit_request(sample_weight=True)
        assert set(make_pipeline(model).fit(X, y, sample_weight=weights).predict(X)) == {0, 1}


def test_the_reference_lists_every_parameter_with_its_meaning():
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
    for name, parameter in PARAMETERS.items():
        (row,) = (line for line in page.splitlines() if line.startswith(f"| `{name}` |"))
        assert parameter.meaning.replace("`", "") in row.replace("`", "")
