"""Files that releases wrote give what those releases gave: 19 classes, 300 levels, and weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xxhash
from numpy.testing import assert_allclose

import gputree as gt
from gputree.model_file import lists

N = np.arange(600)
SHOPS, SIZES = N * 7 % 300, N * 37 % 101
X = pd.DataFrame({"shop": [f"s{k}" for k in SHOPS], "size": np.where(N % 11, SIZES, np.nan)})
Y, WEIGHTS = SHOPS // 20 + SIZES // 20, 1 + N % 7 / 10


def load(name):
    return gt.load(Path(__file__).with_name(f"{name}.gputree"))


def digest(values):
    return xxhash.xxh32_hexdigest(np.asarray(values, "<f8").tobytes())


@pytest.mark.parametrize(
    ("name", "shares", "samples", "importance"),
    [
        ("version1_classes", "7f600803", "5b418ac9", 0.8560727075304536),
        ("version1_fractions", "5d55aa60", "3de184c2", 0.6110844243812869),
        ("version2", "e7680d38", "3de184c2", 0.6303674725046725),
    ],
)
def test_a_file_opens_whole_and_goes_on_growing(name, shares, samples, importance):
    model = load(name)
    assert digest(model.predict_proba(X)) == shares
    assert digest(model.estimators_samples_) == samples
    assert model.feature_importances_[0] == pytest.approx(importance, rel=1e-12)
    model.set_params(warm_start=True, n_estimators=3).fit(X, Y, WEIGHTS)
    model.estimators_ = model[:2]
    assert digest(model.predict_proba(X)) == shares


def test_lists_are_read_for_any_number_of_classes(monkeypatch):
    listed = load("version2")
    monkeypatch.setattr(lists, "FEW_CLASSES", 100)
    tabled = load("version2")
    assert "table" in tabled._forest.arrays().keys() - listed._forest.arrays().keys()
    assert digest(tabled.predict_proba(X)) == digest(listed.predict_proba(X))
    assert_allclose(tabled[0].tree_.impurity, listed[0].tree_.impurity)
