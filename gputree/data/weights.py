"""Row weights: the user's own, times their classes'."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gputree.backends import to_host
from gputree.data.containers import as_array
from gputree.data.values import plain, plain_values


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Checked float64 weights. They may be the user's own array, so nothing may write to them."""
    if sample_weight is None:
        return None
    given = to_host(as_array(sample_weight, "sample_weight"))
    try:
        if given.dtype.kind not in "biufO" or np.ma.is_masked(sample_weight):
            raise TypeError(f"found {given.dtype}")
        weights = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for every row: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    return _checked(weights, "sample_weight")


def weigh_classes(
    class_weight: Any,
    classes: Sequence[np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray | None,
    by_weight: bool,
) -> np.ndarray:
    """`weights` times each row's class weights. Balance counts rows, or weight if `by_weight`."""
    if isinstance(class_weight, str):
        class_weight = [None] * len(classes)
    elif isinstance(class_weight, Mapping):
        class_weight = [class_weight]
    if len(class_weight) != len(classes):
        raise ValueError(
            f"y has {len(classes)} output(s), so class_weight must be a list of that many dicts, "
            f"not {len(class_weight)}."
        )
    result = weights
    for given, labels, numbers in zip(class_weight, classes, targets.T, strict=True):
        if given is None:
            totals = np.bincount(numbers, weights if by_weight else None, len(labels))
            factors = np.zeros(len(labels))
            np.divide(totals.sum(), np.count_nonzero(totals) * totals, factors, where=totals > 0)
        else:
            factors = _factors(given, labels)
        result = factors.take(numbers) if result is None else result * factors.take(numbers)
    assert result is not None
    return _checked(result, "class_weight times sample_weight")


def _factors(given: Mapping[Any, float], labels: np.ndarray) -> np.ndarray:
    factors = {plain(label): factor for label, factor in given.items()}
    present = plain_values(list(labels))
    unknown, unweighted = factors.keys() - present, set(present) - factors.keys()
    # A fold may lack a class; only a key beside a class that has no weight looks like a slip.
    if unknown and unweighted:
        raise ValueError(
            f"class_weight names {unknown.pop()!r}, which is not a label in y, and gives no "
            f"weight to the label {unweighted.pop()!r}."
        )
    return np.array([factors.get(label, 1.0) for label in present], np.float64)


def _checked(weights: np.ndarray, name: str) -> np.ndarray:
    low, high = weights.min(), weights.max()
    if not (low >= 0 and high < np.inf):
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise ValueError(
            f"{name} must be finite and not negative, but row {row} has {weights[row]}."
        )
    if high == 0:
        raise ValueError(f"{name} is zero in every row: at least one weight must be above zero.")
    if high > np.finfo(np.float64).max / len(weights):
        raise ValueError(f"{name} reaches {high}, so its sum could overflow. Scale it down.")
    return weights
