"""Tables and forests of odd shapes: time and extra memory, beside scikit-learn's."""

import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.ensemble
import sklearn.tree

import gputree
from benchmarks import memory

LIBRARIES = ["gputree", "scikit-learn"]
TREE = "DecisionTreeClassifier", {}


def forest(trees, **parameters):
    return "RandomForestClassifier", {"n_estimators": trees, **parameters}


class Shape(NamedTuple):
    rows: int
    features: int
    model: tuple[str, dict[str, Any]]
    form: Callable[[np.ndarray], Any] = np.asarray  # from float32 numbers between 0 and 1
    methods: tuple[str, ...] = ("fit", "predict")
    coded: Callable[[np.ndarray], Any] | None = None  # for scikit-learn, which reads no text


def frame(X):
    return pd.DataFrame(X.astype(float)).add_prefix("x").assign(x5=np.arange(len(X)))


def only_gaps(X):
    return np.where(np.arange(X.shape[1]) < 3, X, np.nan)


def thirds(X):
    return (3 * X).astype(int)


def text(X):
    return pd.DataFrame(np.array(["ash", "elm", "oak"], object)[thirds(X)])


def long_text(X):
    rows = [[*row[:-1], "ab"[row[-1] > 0.5]] for row in X.tolist()]
    rows[5][-1] = "x" * 5000
    return rows


METHODS = {
    "predict": lambda model, X: model.predict(X),
    "predict one row": lambda model, X: model.predict(X[:1]),
    "apply": lambda model, X: model.apply(X),
    "decision_path": lambda model, X: model.decision_path(X),
    "importances": lambda model, X: model.feature_importances_,
    "pickle and load": lambda model, X: pickle.loads(pickle.dumps(model)),
    "each tree predicts": lambda model, X: [tree.predict(X) for tree in model.estimators_],
}
ONE_ROW = ("predict one row",)
SHAPES = {
    "pandas, one integer column": Shape(50, 10_000, TREE, frame),
    "Polars, one integer column": Shape(50, 10_000, TREE, lambda X: pl.from_pandas(frame(X))),
    "Arrow, one integer column": Shape(50, 10_000, TREE, lambda X: pa.table(frame(X))),
    "list with one long text": Shape(10_000, 5, TREE, long_text, coded=np.ndarray.tolist),
    "short array": Shape(200, 100_000, TREE, methods=("fit",)),
    "short array, forest": Shape(200, 100_000, forest(100), methods=("fit",)),
    "short array, extra trees": Shape(200, 100_000, ("ExtraTreesClassifier", {}), methods=("fit",)),
    "wide row": Shape(50, 50_000, TREE, methods=ONE_ROW),
    "wide row, forest": Shape(300, 50_000, forest(100), methods=ONE_ROW),
    "max_samples=1000": Shape(2_000_000, 10, forest(100, max_samples=1000), methods=("fit",)),
    "one column": Shape(50_000, 1, forest(10)),
    "two rows": Shape(2, 5, forest(100)),
    "tiny trees": Shape(30, 5, forest(2000), methods=("fit", *METHODS)),
    "large trees": Shape(20_000, 10, forest(20), methods=("apply", "decision_path")),
    "Fortran order": Shape(5000, 1000, forest(10), np.asfortranarray),
    "float16": Shape(5000, 1000, forest(10), np.float16),
    "booleans": Shape(5000, 1000, forest(10), lambda X: X > 0.5),
    "all but 3 columns only gaps": Shape(5000, 1000, forest(10), only_gaps),
    "numbers as objects": Shape(1000, 1000, forest(10), lambda X: X.astype(object)),
    "numbers in lists": Shape(1000, 1000, forest(10), np.ndarray.tolist),
    "text columns": Shape(100, 2000, forest(10), text, coded=thirds),
}


@functools.lru_cache(maxsize=1)
def _data(shape_name, rows):
    rng = np.random.default_rng(0)
    X = rng.random((rows, SHAPES[shape_name].features), np.float32)
    signal = X[:, :3].mean(1) + 0.1 * rng.normal(size=rows)
    return X, signal > np.median(signal)


def _estimator(library, name, parameters):
    if library == "gputree":
        return getattr(gputree, name)(random_state=0, backend="numpy", **parameters)
    if name == TREE[0]:
        return sklearn.tree.DecisionTreeClassifier(random_state=0, **parameters)
    return getattr(sklearn.ensemble, name)(random_state=0, **parameters)


@functools.lru_cache(maxsize=2)
def _case(name, library, rows):
    """The table as the library gets it, and an estimator that has been fitted on it once."""
    shape, (X, y) = SHAPES[name], _data(name, rows)
    X = (shape.coded if shape.coded and library != "gputree" else shape.form)(X)
    model = _estimator(library, *shape.model)
    is_timed_only = library != "gputree" and shape.methods == ("fit",)  # it compiles nothing
    return X, y, model if is_timed_only else model.fit(X, y)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("name", "method"), [(name, m) for name, shape in SHAPES.items() for m in shape.methods]
)
def test_shape(benchmark, measure, scale, name, method, library):
    """The target: no slower than scikit-learn, in at most twice its memory and 20 MB.

    Each library has its default `n_jobs`, as in a program whose import was changed.
    """
    shape = SHAPES[name]
    rows = max(min(shape.rows, 20), int(shape.rows * scale))
    X, y, model = _case(name, library, rows)
    work = functools.partial(model.fit, X, y)
    if method != "fit":
        (work := functools.partial(METHODS[method], model, X))()
    trees = getattr(model, "n_estimators", None)
    job = f"{method}: {name}, {rows:,} x {shape.features:,}, "
    job += f"{trees:,} trees" if trees else "one tree"
    with memory.host_peak(benchmark.extra_info):
        measure(work, job, library, repeat_seconds=0.2)
