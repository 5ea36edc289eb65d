import datetime as dt
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
import sklearn.ensemble
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import gputree as gt
from growth_cases import assert_same_arrays

NAMES = [name for name in gt.__all__ if name.endswith(("Classifier", "Regressor"))]
VERSION_1 = Path(__file__).with_name("version1.gputree")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gputree"


def frame(n=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "real": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "edge": rng.choice([-np.inf, 0, np.inf], n),
            "whole": rng.integers(2**40, size=n),
            "flag": rng.random(n) < 0.5,
            "text": rng.choice(["ash", "élm", "", None], n),
            "many": [f"id{k % 300}" for k in range(n)],
            "coded": pd.Categorical(rng.choice([1.5, 7, 9], n)),
            "when": pd.date_range("2024-01-01", periods=n, freq="s", tz="Europe/Paris"),
            "span": pd.to_timedelta(rng.integers(99, size=n), "ms"),
        }
    )
    return X, (X["text"] == "ash") + rng.integers(2, size=n)


def assert_survives(model, path, X):
    model.save(path)
    loaded = gt.load(path)
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys() - {"_views"}
    assert_same_arrays(loaded, model)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    if is_classifier(model):
        assert_equal(loaded.predict_proba(X), model.predict_proba(X))
    return loaded


@pytest.mark.parametrize("variant", ["plain", "weights", "huge weights", "outputs"])
@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_survives(name, variant, path):
    X, y = frame()
    model = getattr(gt, name)(random_state=1, min_samples_leaf=2)
    if hasattr(model, "n_estimators"):
        model.set_params(n_estimators=3)
    weights = {"weights": np.linspace(0, 2, len(y)), "huge weights": np.full(len(y), 2.0**40)}
    model.fit(X, np.c_[y, y % 2] if variant == "outputs" else y, weights.get(variant))
    assert assert_survives(model, path, X).get_params() == model.get_params()


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-7, 3, 2**53 + 1]),
        np.array([1, 2, 3], np.uint8),
        np.array([1, 2, 3], np.float32),
        np.array([True, False, True]),
        np.array(["a", "", "ü\n"]),
        np.array(["a", "b", "c"], object),
        np.array([b"a", b"\xff", b"c"]),
        np.array(["2024-01-01", "2025-01-01", "2026-01-01"], "M8[ns]"),
        np.array([dt.date(2024, 1, day) for day in (1, 2, 3)]),
        np.array([5, 5, 5]),
    ],
)
def test_every_kind_of_label_survives(labels, path):
    X = np.arange(6.0)[:, None]
    assert_survives(gt.DecisionTreeClassifier().fit(X, labels.repeat(2)), path, X)


def test_wide_and_pruned_models_survive(path):
    X = np.random.default_rng(0).random((200, 400))
    tree = gt.DecisionTreeRegressor().fit(X, X[:, -1] + X[:, 0]).prune(ccp_alpha=1e-3)
    assert tree.tree_.feature.max() > 255
    assert_survives(tree, path, X)


def test_weights_that_are_whole_in_the_first_nodes_only_survive(path):
    X = np.arange(600.0)[:, None]
    tree = gt.DecisionTreeRegressor().fit(X, X[:, 0], np.r_[np.ones(598), 0.5, 1.5])
    assert not (tree.tree_.weighted_n_node_samples[:256] % 1).any()
    assert_survives(tree, path, X)


def test_a_loaded_forest_goes_on_growing(path):
    X, y = frame()
    options = {"class_weight": {0: 1.2, 1: 0.9, 2: 1}, "oob_score": True, "random_state": 3}
    model = gt.RandomForestClassifier(35, warm_start=True, **options).fit(X, y)
    loaded = assert_survives(model, path, X)
    assert loaded.oob_score_ == model.oob_score_
    assert_equal(loaded.estimators_samples_, model.estimators_samples_)
    for forest in (model, loaded):
        forest.set_params(n_estimators=37).fit(X, y)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_generators_and_functions_are_not_stored(path):
    X, y = frame()
    options = {"random_state": np.random.RandomState(0), "oob_score": lambda *_: 0.25}
    loaded = assert_survives(gt.RandomForestRegressor(25, **options).fit(X, y), path, X)
    assert (loaded.random_state, loaded.oob_score, loaded.oob_score_) == (None, True, 0.25)


def test_version_1_always_opens():
    model = gt.load(VERSION_1)
    X = pd.DataFrame(
        {
            "wood": ["ash", "oak", "oak", "oak"],
            "height": [1.0, 1.0, 9.0, np.nan],
            "planted": pd.to_datetime(["2020-01-01"] * 4),
        }
    )
    assert type(model) is gt.RandomForestClassifier
    assert model.predict(X).tolist() == ["keep", "trim", "fell", "fell"]


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_the_file_is_under_half_of_a_pickle(name, path):
    rng = np.random.default_rng(0)
    X, y = rng.random((2000, 5)), rng.integers(3, size=2000) * 1.0
    y += rng.random(2000) * name.endswith("Regressor")
    getattr(gt, name)(3).fit(X, y).save(path)
    assert path.stat().st_size < len(pickle.dumps(getattr(sklearn.ensemble, name)(3).fit(X, y))) / 2


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fill_the_disk(arrays, draft, metadata):
        Path(draft).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        gt.load(VERSION_1).save(path)
    with pytest.raises(NotFittedError):
        gt.DecisionTreeClassifier().save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_saving_respects_permissions_and_links(path):
    model, plain, link = gt.load(VERSION_1), path.with_name("plain"), path.with_name("link")
    model.save(path)
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_absent_paths_raise_the_usual_errors(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        gt.load(path)
    with pytest.raises(FileNotFoundError, match=path.name):
        gt.load(VERSION_1).save(path / "inner")


def test_a_subclass_loads_as_the_estimator_that_it_extends(path):
    class Mine(gt.ExtraTreeRegressor):
        def __init__(self, colour="red"):
            super().__init__(max_depth=1)
            self.colour = colour

    Mine().fit([[0], [1]], [0, 1]).save(path)
    assert repr(gt.load(path)) == "ExtraTreeRegressor(max_depth=1)"
