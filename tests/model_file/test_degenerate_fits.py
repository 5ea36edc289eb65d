"""Whatever `save` writes, `load` reads back equal."""

import collections
import datetime as dt
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gputree as gt
from gputree.data.values import objects
from growth_cases import assert_same_arrays

NAMES = [name for name in gt.__all__ if name.endswith(("Classifier", "Regressor"))]
Pair = collections.namedtuple("Pair", "a b")
TOKYO = ZoneInfo("Asia/Tokyo")
LABELS = [
    np.array([0, 1, 2]),
    np.array([5]),
    np.array([False, True]),
    np.array([-0.0, 1e300]),
    np.array([0, 2**64 - 1], np.uint64),
    np.array([1, 2], ">i2"),
    np.array(["", " ", "list", "\0a"]),
    np.array(["", "é"], "T"),
    np.array([b"", b"\xff"]),
    np.array([1, 2], "M8[10ns]"),
    np.array([1, 2], "m8[M]"),
    objects([2**70, -1, "1", (), (1, ("a", None)), b"x", 0.5, np.inf]),
    objects([Pair(1, 2), Pair(1, 3)]),
    objects([Decimal("1.10"), Decimal("-Infinity"), Fraction(-1, 3), uuid.UUID(int=0)]),
    objects([dt.date.min, dt.time(1, tzinfo=dt.UTC), dt.timedelta.max]),
    objects([dt.datetime(1, 1, 2, tzinfo=TOKYO), dt.datetime(2027, 1, 1, tzinfo=TOKYO)]),
    objects(pd.to_datetime([1, 2, 1000], utc=True).tz_convert(TOKYO)),
    objects(pd.to_timedelta([1, 2, 1000])),
    objects(pd.interval_range(pd.Timestamp("2027-01-01"), periods=2)),
    objects(pd.interval_range(pd.Timedelta(0), periods=2)),
    objects(pd.period_range("2027-01-01", periods=2, freq="W")),
]
NUMBERS = [[0.0], [-0.0], [7.0], [0, 1], [-1, 1], [5e-324, 0], [1e308, -1e308], [0.1, 1e9, -3]]
WEIGHTS = [[1], [0, 1], [0.5], [0.1, 0.9], [2, 3], [2**31], [1e-300, 1], [1e290, 1], [5e-324]]
CELLS = [
    np.array([0.0]),
    np.array([np.nan]),
    np.array([np.nan, -np.inf, np.inf, 0]),
    np.arange(50),
    np.array([False, True]),
    objects([None]),
    objects(["", "a", None]),
    objects([True, 2.5, "a", "b", "c", "d", b"e", dt.timedelta(1)]),
    np.array([f"id{k}" for k in range(5000)]),
    np.array(["NaT", 1, 2], "M8[D]"),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw(rng, options, n):
    values = np.asarray(pick(rng, options))
    return values[rng.integers(len(values), size=n)]


def degenerate_fit(seed):
    """A model and its table."""
    rng = np.random.default_rng(seed)
    name, n = NAMES[seed % len(NAMES)], pick(rng, [1, 2, 7, 40, 400])
    X = {f"c{k}": draw(rng, CELLS, n) for k in range(rng.integers(1, 4))}
    options = LABELS if name.endswith("Classifier") else NUMBERS
    y = draw(rng, options, n)
    if rng.random() < 0.25:
        y = np.stack([objects(list(y)), objects(list(draw(rng, options[:4], n)))], 1)
    weights = None
    if rng.random() < 0.5:
        weights = draw(rng, WEIGHTS, n).astype(float)
        weights[0] = weights.max() or 1

    model = getattr(gt, name)(random_state=seed, backend="numpy")
    model.set_params(ccp_alpha=pick(rng, [0, 0, 0.01, np.inf]), max_depth=pick(rng, [None, 1]))
    if rng.random() < 0.2:
        model.set_params(categorical_features=np.ones(len(X), bool))
    if name.endswith("Classifier") and rng.random() < 0.2 and weights is None:
        model.set_params(class_weight="balanced")
    if not hasattr(model, "n_estimators"):
        model.fit(X, y, weights)
        return model.prune(X, y) if rng.random() < 0.2 else model, X

    bootstrap = bool(rng.random() < 0.7)
    oob_score = bootstrap and bool(rng.random() < 0.5)
    model.set_params(n_estimators=2, bootstrap=bootstrap, oob_score=oob_score, warm_start=True)
    if oob_score and name.endswith("Regressor"):
        model.set_params(oob_score=lambda truth, guess: len(truth) / 2)
    model.fit(X, y, weights)
    if rng.random() < 0.4:
        model.set_params(n_estimators=3).fit(X, y, weights if oob_score else None)
    if rng.random() < 0.2:
        model.estimators_ = [model[-1], model[0], model[-1]]
    return model[1] if rng.random() < 0.2 else model, X


def beside_the_trees(model):
    targets = model._fitted.leaf_targets
    return model._fitted._replace(leaf_targets=targets and vars(targets))[2:]


def assert_same(loaded, model, X):
    assert type(loaded) is type(model)
    assert_same_arrays(loaded, model)
    assert_equal(beside_the_trees(loaded), beside_the_trees(model))
    assert loaded._schema.matches(model._schema)
    assert repr(loaded._schema.typed) == repr(model._schema.typed)
    assert_equal(loaded._values(X), model._values(X))
    assert loaded.predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("first", range(0, 400, 100))
def test_degenerate_fits_come_back(first, tmp_path):
    for seed in range(first, first + 100):
        model, X = degenerate_fit(seed)
        model.save(tmp_path / str(seed))
        assert_same(gt.load(tmp_path / str(seed)), model, X)


def test_a_version_1_file_of_zero_targets_opens():
    model = gt.load(Path(__file__).with_name("version1_zeros.gputree"))
    assert_array_equal(model.predict([[0.0], [np.nan]]), [0, 0])


@pytest.mark.parametrize(
    "labels", [np.array([(1, 2.5), (3, 4)], "i4,f8"), np.array(["x" * 2000, *map(str, range(50))])]
)
def test_records_and_very_unequal_text_come_back_as_objects(labels, tmp_path):
    X = np.arange(len(labels))[:, None]
    gt.DecisionTreeClassifier().fit(X, labels).save(tmp_path / "model")
    predicted = gt.load(tmp_path / "model").predict(X)
    assert (predicted.dtype, predicted.tolist()) == (object, labels.tolist())


@pytest.mark.parametrize("label", [Decimal("1e9999"), frozenset()])
def test_a_label_that_would_not_come_back_is_not_saved(label, tmp_path):
    model = gt.DecisionTreeClassifier().fit([[0]], objects([label]))
    with pytest.raises(TypeError, match="cannot be stored"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
