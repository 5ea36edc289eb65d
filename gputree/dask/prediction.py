"""Maps a model over a Dask collection."""

import copy
from functools import partial
from typing import Any

import dask
import numpy as np

from gputree.estimators.base import TreeModel


def predict(model: TreeModel, X: Any, method: str = "predict") -> Any:
    """`model.predict` or `model.predict_proba` of a Dask array or frame, as a lazy one of those."""
    check_estimator(model)
    if method not in ("predict", "predict_proba") or not hasattr(model, method):
        raise ValueError(f"{type(model).__name__} cannot be mapped with method={method!r}.")
    is_frame = hasattr(X, "map_partitions")
    if not dask.is_dask_collection(X) or X.ndim != 2:
        raise TypeError(
            "X must be a 2-D Dask array or frame. For a local table, use model.predict."
        )

    # Dask runs a block on each thread, and the out-of-bag values need not travel.
    model = copy.copy(model)._restore(model._fitted._replace(oob_values=None))
    model.set_params(n_jobs=model.n_jobs or 1)
    one = getattr(model, method)(np.full((1, model.n_features_in_), np.nan))
    if isinstance(one, list):
        raise ValueError("predict_proba can be mapped only for a model with one output.")
    shipped, empty = dask.delayed(model, traverse=False), one[:0]
    if is_frame:
        apply = partial(_predict_partition, method, empty)
        return X.map_partitions(apply, shipped, meta=apply(X._meta, model))
    X = X.rechunk({1: -1})
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(partial(_predict_block, method, empty), shipped, meta=empty, **shape)


def check_estimator(estimator: Any) -> None:
    if not isinstance(estimator, TreeModel):
        raise TypeError(f"Expected one of gputree's estimators; got {type(estimator)}.")


def _predict_block(method: str, empty: np.ndarray, rows: Any, model: Any) -> np.ndarray:
    return getattr(model, method)(rows) if len(rows) else empty


def _predict_partition(method: str, empty: np.ndarray, rows: Any, model: Any) -> Any:
    import pandas as pd

    values = _predict_block(method, empty, rows, model)
    if values.ndim == 1:
        dtype = "str" if empty.dtype.kind in "UT" else empty.dtype  # the same with no rows
        return pd.Series(values, rows.index, dtype, name="prediction")
    return pd.DataFrame(values, rows.index, model.classes_ if method == "predict_proba" else None)
