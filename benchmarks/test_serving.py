"""One record at a time, through 100 full trees on a table with text. Every call has a new row."""

import functools
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gputree as gt
from benchmarks.peers import THREADS
from gputree.synthetic import make_table

_LEVELS = (2, 5, 6, 7, 8, 14, 16, 41)  # beside six numbers, as in the census table "adult"
_ROWS, _ASKED, _TREES = 30_000, 500, 100


@functools.cache
def _table(scale):
    """The training frame and its labels, and other rows as records."""
    X, y = make_table(int(_ROWS * scale) + _ASKED, len(_LEVELS) + 6)
    frame = pd.DataFrame(X.astype(float)).add_prefix("x")
    for name, count in zip(frame, _LEVELS, strict=False):
        frame[name] = "level " + pd.qcut(frame[name], count, labels=False).astype(str)
    return frame[_ASKED:], y[_ASKED:], frame[:_ASKED].to_dict("records")


@functools.cache
def _ours(scale):
    return gt.RandomForestClassifier(_TREES, random_state=0).fit(*_table(scale)[:2])


def _ydf(scale, **parameters):
    ydf = pytest.importorskip("ydf")
    X, y, _ = _table(scale)
    parameters |= {"num_trees": _TREES, "compute_oob_performances": False, "num_threads": THREADS}
    return ydf.RandomForestLearner(label="y", **parameters).train(X.assign(y=y), verbose=0)


def _as_lists(record):
    """The quickest form that YDF takes."""
    return {name: [cell] for name, cell in record.items()}


_FULL = {"max_depth": -1, "min_examples": 1, "winner_take_all": False}
WAYS = {
    "dict": (_ours, dict),
    "pandas Series": (_ours, pd.Series),
    "pandas frame": (_ours, lambda record: pd.DataFrame([record])),
    "Polars frame": (_ours, lambda record: pl.DataFrame([record])),
    "YDF, full trees": (functools.partial(_ydf, **_FULL), _as_lists),
    "YDF, its smaller default trees": (_ydf, _as_lists),
}


@pytest.mark.parametrize("way", WAYS)
def test_one_record(measure, scale, way):
    fit, shape = WAYS[way]
    model, rows = fit(scale), list(map(shape, _table(scale)[2]))
    assert np.shape(model.predict(rows[0])) == (1,)
    rows = itertools.cycle(rows[1:])
    job = f"one row of 8 texts and 6 numbers, {_TREES} trees"
    measure(lambda: model.predict(next(rows)), job, way)
