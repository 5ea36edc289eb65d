"""The jobs that are timed, and their tables."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gputree.synthetic import make_table

_HELD_OUT = 50_000
_FEWEST_ROWS = 150


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    weights: np.ndarray | None = None

    def head(self, rows):
        weights = None if self.weights is None else self.weights[:rows]
        return self._replace(X=self.X[:rows], y=self.y[:rows], weights=weights)

    def coded(self, fill_gaps=False):
        """For the peers: float32 arrays, with text as integer codes."""
        if isinstance(self.X, np.ndarray):
            return self
        both = pd.concat([self.X, self.X_test])
        text = both.select_dtypes(exclude=["number", "bool"])
        codes = {name: pd.factorize(both[name], sort=True)[0] for name in text}
        both = both.assign(**codes).astype(np.float32)
        cells = np.ascontiguousarray(both.fillna(both.median()) if fill_gaps else both)
        return self._replace(X=cells[: len(self.X)], X_test=cells[len(self.X) :])


class Job(NamedTuple):
    """One fit. Every library is asked for the same."""

    kind: str  # "tree", "forest" or "extra trees"
    rows: int
    features: int
    classes: int | None = 2  # None for regression
    depth: int | None = None
    trees: int = 1
    table: str = ""  # a key of VARIANTS
    options: tuple[tuple[str, Any], ...] = ()  # further parameters, by scikit-learn's names

    def __str__(self):
        words = [
            {"tree": "one tree", "forest": f"{self.trees} trees"}.get(self.kind)
            or f"{self.trees} {self.kind}",
            f"{self.rows:,} x {self.features:,}",
            f"{self.classes} classes" if self.classes else "regression",
            f"depth {self.depth}" if self.depth else "full depth",
            self.table,
            *(name if type(value) is tuple else f"{name}={value}" for name, value in self.options),
        ]
        return ", ".join(filter(None, words))

    def scaled(self, scale):
        if scale == 1:
            return self
        rows = max(min(self.rows, _FEWEST_ROWS), int(self.rows * scale))
        return self._replace(rows=rows, trees=min(self.trees, max(2, int(self.trees * scale))))

    def data(self):
        return _generated(self.rows, self.features, self.classes, self.table)

    def score(self, predicted, truth):
        """Accuracy, or R²."""
        if self.classes:
            return float(np.mean(predicted == truth))
        return float(1 - np.mean((predicted - truth) ** 2) / np.var(truth))


def _frame(X, rng):
    return pd.DataFrame(X).add_prefix("x")


def _gaps(X, rng):
    return np.where(rng.random(X.shape, np.float32) < 0.1, np.float32("nan"), X)


def _text_and_gaps(X, rng):
    frame = _frame(_gaps(X, rng), rng)
    for name, levels in zip(frame, (3, 12, 50, 200, 2000), strict=False):
        names = np.array([f"level {n}" for n in rng.permutation(levels)] + [None], object)
        codes = pd.qcut(frame[name].rank(method="first"), levels, labels=False)
        frame[name] = names[codes.fillna(levels).to_numpy(int)]
    return frame


def _sparse(X, rng):
    return sparse.csr_array(np.where(rng.random(X.shape, np.float32) < 0.3, X, 0))


VARIANTS = {"frame": _frame, "gaps": _gaps, "text and gaps": _text_and_gaps, "sparse": _sparse}


@functools.lru_cache(maxsize=2)
def _generated(rows, features, classes, table):
    X, y = make_table(rows + min(rows, _HELD_OUT), features, classes)
    rng = np.random.default_rng(0)
    if table in VARIANTS:
        X = VARIANTS[table](X, rng)
    weights = rng.uniform(0.5, 2, rows) if table == "weighted" else None
    return Split(X[:rows], y[:rows], X[rows:], y[rows:], weights)


def real_table(path, seed=0, most_rows=None):
    """A shuffled 3:1 split of a Parquet file, and its number of classes (None for regression).

    The last column is the target; floats, or more than 100 distinct numbers, mean regression.
    """
    frame = pd.read_parquet(path).sample(frac=1, random_state=seed)[:most_rows]
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    if y.dtype.kind == "f" or (y.dtype.kind in "iu" and y.nunique() > 100):
        y, classes = y.to_numpy(float), None
    else:
        y, classes = pd.factorize(y, sort=True)[0], y.nunique()
    cut = len(y) * 3 // 4
    return Split(X[:cut], y[:cut], X[cut:], y[cut:]), classes
