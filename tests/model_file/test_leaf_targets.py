"""A quantile forest's file holds its training targets, and they are checked as it loads."""

import json

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from test_bad_files import rewrite

import gputree as gt
from gputree import model_file
from growth_cases import table, weights

QUANTILES = np.linspace(0, 1, 21)


@pytest.fixture
def path(tmp_path):
    X, y = table("squared_error", 40)
    model = gt.RandomForestQuantileRegressor(2, min_samples_leaf=4, random_state=0).fit(X, y)
    model.save(tmp_path / "model.gputree")
    return tmp_path / "model.gputree"


@pytest.mark.parametrize("kind", [gt.RandomForestQuantileRegressor, gt.ExtraTreesQuantileRegressor])
@pytest.mark.parametrize(("leaf", "outputs"), [(1, 1), (5, 2), (300, 1)])
def test_a_loaded_forest_predicts_and_grows_alike(kind, leaf, outputs, path):
    X, y = table("squared_error", 300, outputs=outputs)
    w = weights("fractional", 300)
    model = kind(3, min_samples_leaf=leaf, warm_start=True, random_state=0).fit(X, y, w)
    model.save(path)
    loaded = gt.load(path)
    assert type(loaded) is kind
    assert_array_equal(loaded._listed.members, model._listed.members, strict=True)
    for forest in (model, loaded):
        forest.set_params(n_estimators=5).fit(X, y, w)
    assert_array_equal(loaded.predict(X, QUANTILES), model.predict(X, QUANTILES))


def test_its_means_and_its_trees_are_saved_without_the_targets(path):
    model = gt.load(path)
    for part in (model.mean_forest(), model[0]):
        part.save(path)
        assert "targets" not in safetensors.numpy.load_file(path)
        assert type(gt.load(path)) is type(part)


def stored_targets(model, path):
    model.save(path)
    return safetensors.numpy.load_file(path)["targets"].tolist()


@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_that_no_tree_took_are_not_saved(bootstrap, path):
    X, y = table("squared_error", 40)
    y, w = y.ravel(), np.arange(40) % 2
    model = gt.RandomForestQuantileRegressor(2, bootstrap=bootstrap, random_state=0).fit(X, y, w)
    taken = np.intersect1d(np.concatenate(model.estimators_samples_), np.flatnonzero(w))
    assert stored_targets(model, path) == sorted(set(y[taken]))
    assert_array_equal(gt.load(path).predict(X, QUANTILES), model.predict(X, QUANTILES))


def test_dropped_trees_take_their_targets_with_them(path):
    X, y = table("squared_error", 40)
    model = gt.RandomForestQuantileRegressor(2, warm_start=True, random_state=0).fit(X, y)
    before = stored_targets(model, path), model.predict(X, QUANTILES)
    model.set_params(n_estimators=4).fit(X, y + 0.123)
    model.estimators_ = model.estimators_[:2]
    assert stored_targets(model, path) == before[0]
    assert_array_equal(model.predict(X, QUANTILES), before[1])


def test_a_reader_that_lacks_them_refuses_the_file(path, monkeypatch):
    monkeypatch.setattr(model_file, "UNDERSTOOD", frozenset())
    with pytest.raises(ValueError, match="requires 'leaf_targets'"):
        gt.load(path)


def described(change):
    def rewritten(arrays):
        description = json.loads(arrays["description"].tobytes())
        change(description)
        arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)

    return rewritten


def replaced(name, change):
    return lambda arrays: arrays.update({name: change(arrays[name]).copy()})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda a: a.pop("member_ranks"), "member_ranks"),
        (replaced("member_ranks", lambda a: a.astype("i1")), "wrong type"),
        (replaced("targets", lambda a: a[:9]), "do not match"),
        (replaced("targets", lambda a: a[:0]), "do not match"),
        (replaced("member_counts", lambda a: a[1:]), "do not match"),
        (replaced("member_counts", lambda a: a.astype("u4") + 2**31), "do not match"),
        (replaced("member_counts", lambda a: np.r_[a[:1] * 0, a[:1] + a[1], a[2:]]), "not match"),
        (replaced("member_shares", lambda a: a[:, 1:]), "do not match"),
        (replaced("member_ranks", lambda a: np.vstack([a, a])), "do not match"),
        (replaced("member_ranks", lambda a: a[:, ::-1]), "in order"),
        (replaced("member_shares", lambda a: a[:, ::-1]), "in order"),
        (replaced("targets", lambda a: a[::-1]), "in order"),
        (replaced("targets", lambda a: np.r_[a[:-1], np.inf]), "finite"),
        (described(lambda d: d["forest"].pop("leaf_targets")), "not those of"),
        (described(lambda d: d.update(estimator="RandomForestRegressor")), "not those of"),
    ],
)
def test_damage_under_a_sound_checksum_is_refused(change, reason, path):
    rewrite(path, lambda _, arrays: change(arrays), path)
    with pytest.raises(ValueError, match=f"{path.name}.*{reason}"):
        gt.load(path)
