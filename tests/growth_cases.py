"""Seeded tables and comparisons for the tests of growth."""

import numpy as np
import pandas as pd

import gputree as gt
from oracle import REGRESSION

# Those that score by sums. Absolute error has kernels of its own, and tests of its own.
CRITERIA = ("gini", "entropy", "misclassification", "chi_square", "squared_error", "poisson")
TREE_ARRAYS = """children_left children_right feature threshold missing_go_to_left impurity value
    n_node_samples weighted_n_node_samples""".split()  # noqa: SIM905


def estimator(criterion, family="DecisionTree", module=gt, **parameters):
    task = "Regressor" if criterion in REGRESSION else "Classifier"
    return getattr(module, family + task)(criterion=criterion, **{"random_state": 0, **parameters})


def table(criterion, rows, features=4, *, levels=None, classes=3, outputs=1, gaps=0.0, seed=0):
    """Features with `levels` distinct values at most, which float32 holds, and noisy targets."""
    rng = np.random.default_rng(seed)
    steps = levels or 2**16
    X = rng.integers(steps, size=(rows, features)) / 2.0 ** (steps.bit_length() - 2) - 1
    mixed = X @ rng.normal(size=(features, outputs)) + np.sin(3 * X[:, :1]) * X[:, -1:]
    y = mixed + 0.5 * rng.normal(size=(rows, outputs))
    if criterion == "poisson":
        y = rng.poisson(np.exp(np.tanh(y)) * 2) * rng.uniform(0.5, 2, y.shape)
        y[0] += 1
    elif criterion not in REGRESSION:
        y = y.argsort(0).argsort(0) * classes // rows
    X[rng.random(X.shape) < gaps] = np.nan
    return X, y[:, 0] if outputs == 1 else y


def weights(kind, rows, seed=0):
    rng = np.random.default_rng([seed, 1])
    if kind is None:
        return None
    found = rng.integers(0, 4, rows) if kind == "whole" else rng.lognormal(size=rows)
    found[0] = 1
    return found


def with_categories(X, levels=(5, 40)):
    """A frame whose first columns are text, with the same gaps."""
    frame = pd.DataFrame(X).add_prefix("x")
    for name, count in zip(frame, levels, strict=False):
        codes = (frame[name].rank(pct=True) * count // 1 * 7919 % count).astype("Int64")
        frame[name] = "g" + codes.astype("string")
    return frame


def assert_same_arrays(one, other):
    """Those that two fitted models hold, bit for bit."""
    ours, theirs = one._forest.arrays(), other._forest.arrays()
    assert ours.keys() == theirs.keys()
    assert one._forest.with_gaps == other._forest.with_gaps
    for name, array in ours.items():
        assert (array.dtype, array.shape) == (theirs[name].dtype, theirs[name].shape), name
        assert array.tobytes() == theirs[name].tobytes(), name


def assert_identical(one, other, X):
    """Bit for bit, in every array of every tree and in what they predict."""
    trees = (getattr(model, "estimators_", [model]) for model in (one, other))
    for number, (a, b) in enumerate(zip(*trees, strict=True)):
        for name in TREE_ARRAYS:
            found, expected = getattr(a.tree_, name), getattr(b.tree_, name)
            np.testing.assert_array_equal(found, expected, f"{name} of tree {number}", strict=True)
    for method in ("apply", "predict_proba" if hasattr(one, "classes_") else "predict"):
        found, expected = getattr(one, method)(X), getattr(other, method)(X)
        np.testing.assert_equal(found, expected, method)
