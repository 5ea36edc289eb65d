"""Each library, set up to grow the trees that a job asks for, on every core.

The boosters run one round at a learning rate of 1 without regularisation. Their squared error on
0/1 labels picks the same splits as Gini, and a 63.2% sample stands in for the bootstrap.
"""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import joblib
import numpy as np
import pytest

THREADS = joblib.cpu_count()
_DISTINCT_SHARE = 1 - 1 / math.e
_FAMILIES = {"tree": "DecisionTree", "forest": "RandomForest", "extra trees": "ExtraTrees"}


class Model(NamedTuple):
    predict: Callable[[Any], np.ndarray]
    fitted: Any


def _estimator(module, job, data, **parameters):
    name = _FAMILIES[job.kind] + ("Classifier" if job.classes else "Regressor")
    if job.kind != "tree":
        parameters = {"n_estimators": job.trees, "n_jobs": THREADS, **parameters}
    parameters = {"max_depth": job.depth, "random_state": 0, **parameters, **dict(job.options)}
    fitted = getattr(module, name)(**parameters).fit(data.X, data.y, sample_weight=data.weights)
    return Model(fitted.predict, fitted)


def _features_per_node(job):
    draws_few = job.classes and job.kind != "tree" and ("max_features", None) not in job.options
    return math.isqrt(job.features) if draws_few else job.features


def _labels(job, scores):
    if not job.classes:
        return scores
    return scores > 0.5 if job.classes == 2 else scores.argmax(1)


def _gputree(backend):
    def fit(job, data):
        import gputree

        return _estimator(gputree, job, data, backend=backend)

    return fit


def _sklearn(job, data):
    from sklearn import ensemble, tree

    job = job._replace(options=tuple(pair for pair in job.options if pair[0] != "max_bins"))
    return _estimator(tree if job.kind == "tree" else ensemble, job, data)


def _intelex(job, data):
    ensemble = pytest.importorskip("sklearnex.ensemble")
    if job.kind == "tree":
        job = job._replace(kind="forest", options=(("bootstrap", False), ("max_features", None)))
    return _estimator(ensemble, job, data)


def _lightgbm(job, data):
    lightgbm = pytest.importorskip("lightgbm")
    parameters = {
        "objective": "regression",
        "learning_rate": 1,
        "max_depth": job.depth,
        "num_leaves": 2**job.depth,
        "min_data_in_leaf": 1,
        "num_threads": THREADS,
        "verbose": -1,
    }
    if job.kind == "forest":
        parameters |= {
            "boosting": "rf",
            "bagging_freq": 1,
            "bagging_fraction": _DISTINCT_SHARE,
            "feature_fraction_bynode": _features_per_node(job) / job.features,
        }
    table = lightgbm.Dataset(data.X, data.y, weight=data.weights)
    # Otherwise it ends by writing the model as text and reading it back.
    booster = lightgbm.train(parameters, table, job.trees, keep_training_booster=True)
    return Model(lambda X: _labels(job, booster.predict(X)), booster)


def _xgboost(device):
    def fit(job, data):
        xgboost = pytest.importorskip("xgboost")
        parameters = {
            "device": device,
            "objective": "reg:squarederror",
            "learning_rate": 1,
            "reg_lambda": 0,
            "max_depth": job.depth or 0,
            "num_parallel_tree": job.trees,
            "subsample": 1 if job.kind == "tree" else _DISTINCT_SHARE,
            "colsample_bynode": min(1, (_features_per_node(job) + 0.01) / job.features),
            "nthread": THREADS,
        }
        X, y = data.X, data.y
        if (job.classes or 0) > 2:
            y = np.eye(job.classes, dtype=np.float32)[y]
            parameters["multi_strategy"] = "multi_output_tree"
        if device == "cuda":
            import cupy

            X = cupy.asarray(X)  # given a host array, it would bin on the CPU
        table = xgboost.QuantileDMatrix(X, y, weight=data.weights, nthread=THREADS)
        booster = xgboost.train(parameters, table, 1)
        # Without a usable GPU it only warns, and trains on the CPU.
        used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        assert used.startswith(device), f"XGBoost ran on {used}"
        return Model(lambda X: _labels(job, booster.inplace_predict(X)), booster)

    return fit


def _ydf(job, data):
    ydf = pytest.importorskip("ydf")
    fitted = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if job.classes else ydf.Task.REGRESSION,
        num_trees=job.trees,
        max_depth=job.depth + 1 if job.depth else -1,  # it counts the root
        min_examples=1,
        num_candidate_attributes=_features_per_node(job),
        bootstrap_training_dataset=job.kind != "tree",
        winner_take_all=False,
        compute_oob_performances=False,
        discretize_numerical_columns=True,
        num_threads=THREADS,
    ).train({"x": data.X, "y": data.y}, verbose=0)

    def predict(X):
        found = _labels(job, fitted.predict({"x": X}))
        return np.array(fitted.label_classes(), int)[found.astype(int)] if job.classes else found

    return Model(predict, fitted)


FITS = {
    "gputree": _gputree("numpy"),
    "gputree-cuda": _gputree("cuda"),
    "scikit-learn": _sklearn,
    "intelex": _intelex,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost("cpu"),
    "xgboost-cuda": _xgboost("cuda"),
    "ydf": _ydf,
}


def cpu_peers(job):
    """The peers that can do a job, each with whether it is a contender to be the fastest."""
    one_output = (job.classes or 0) <= 2
    peers = {"intelex": True, "scikit-learn": False, "ydf": False}
    # The boosters keep a histogram for every open leaf, which full depth makes too many.
    if job.depth:
        peers["xgboost"] = one_output
    if job.depth and one_output:  # for more classes, LightGBM grows a tree each
        peers["lightgbm"] = True
    return peers
