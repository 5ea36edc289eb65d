"""Each library's SHAP values of a forest, ready to be timed."""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest

from benchmarks.peers import FITS, THREADS


class Explainer(NamedTuple):
    values: Callable[[np.ndarray], Any]  # from rows on the host to values there
    nodes: int


def _count_nodes(forest):
    return sum(tree.tree_.node_count for tree in forest)


@functools.lru_cache(maxsize=2)
def _fitted(job, library):
    return FITS[library](job, job.data()).fitted


def _xgboost(job, library):
    """It grows its own trees, since it can load no others."""
    xgboost = pytest.importorskip("xgboost")
    booster = _fitted(job, library)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]

    def values(X):
        return booster.predict(xgboost.DMatrix(X, nthread=THREADS), pred_contribs=True)

    return Explainer(values, sum(int(tree["tree_param"]["num_nodes"]) for tree in trees))


def time_shap_values(measure, benchmark, job, n_rows, library, **figures):
    """XGBoost's time is scaled to the nodes of our forest, which shap explains as it is."""
    forest = _fitted(job, "gputree-cuda" if library.endswith("cuda") else "gputree")
    nodes, X = _count_nodes(forest), job.data().X_test[:n_rows]
    if library.startswith("xgboost"):
        explainer = _xgboost(job, library)
    elif library == "shap":
        theirs = pytest.importorskip("shap").TreeExplainer(forest.to_sklearn())
        explainer = Explainer(lambda X: theirs.shap_values(X, check_additivity=False), nodes)
    else:
        explainer = Explainer(forest.shap_values, nodes)
    explainer.values(X[:2])
    explainer.values(X[:1])
    rows = "one row" if len(X) == 1 else f"{len(X):,} rows"
    name = f"SHAP values of {rows}; {job}, {nodes:,} nodes"
    measure(lambda: explainer.values(X), name, library, nodes=explainer.nodes, **figures)
    benchmark.extra_info["seconds"] = benchmark.stats.stats.median * nodes / explainer.nodes
