"""Row weights: the user's own, times their classes'."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gputree.backends import to_host
from gputree.data.containers import as_array
from gputree.data.sums import ONE, exact_sums
from gputree.data.values import plain, plain_values

OWN, WEIGHED = "sample_weight", "class_weight times sample_weight"

Factors = Mapping[Any, float] | np.ndarray  # of one output: by label, or by class number


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Checked float64 weights. They may be the user's own array, so nothing may write to them."""
    if sample_weight is None:
        return None
    weights = as_weights(sample_weight, n_rows)
    check_heaviest(heaviest_of(weights, OWN), n_rows, OWN)
    return weights


def weigh_classes(
    class_weight: Any,
    classes: Sequence[np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray | None,
    by_weight: bool,
) -> np.ndarray:
    """`weights` times each row's class weights. Balance counts rows, or weight if `by_weight`."""
    if isinstance(class_weight, str):
        totals = class_totals(classes, targets, weights if by_weight else None)
        class_weight = list(map(balancing, totals))
    check_class_weight(class_weight, classes)
    result = times_factors(class_weight, classes, targets, weights)
    check_heaviest(heaviest_of(result, WEIGHED), len(result), WEIGHED)
    return result


def total_weight(weights: np.ndarray) -> float:
    """The exact sum, rounded once, so that it is the same in any order and any batches."""
    return exact_sums(weights)[0] / ONE


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    given = to_host(as_array(sample_weight, "sample_weight"))
    try:
        if given.dtype.kind not in "biufO" or np.ma.is_masked(sample_weight):
            raise TypeError(f"found {given.dtype}")
        weights = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for every row: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    check_shape(weights, n_rows)
    return weights


def check_shape(weights: np.ndarray, n_rows: int) -> None:
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")


def heaviest_of(weights: np.ndarray, name: str, first_row: int = 0) -> float:
    """The greatest of some rows' weights, each of which must be valid."""
    low, high = weights.min(), weights.max()
    if not (low >= 0 and high < np.inf):
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise ValueError(
            f"{name} must be finite and not negative, but row {first_row + row} has {weights[row]}."
        )
    return float(high)


def check_heaviest(high: float, n_rows: int, name: str) -> None:
    """Of the whole table."""
    if high == 0:
        raise ValueError(f"{name} is zero in every row: at least one weight must be above zero.")
    if high > np.finfo(np.float64).max / n_rows:
        raise ValueError(f"{name} reaches {high}, so its sum could overflow. Scale it down.")


def class_totals(
    classes: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray | None
) -> list[np.ndarray]:
    """For each output, each class's rows or else its `exact_sums` of weight."""
    outputs = zip(targets.T, map(len, classes), strict=True)
    if weights is None:
        return [np.bincount(numbers, None, size).astype(object) for numbers, size in outputs]
    return [exact_sums(weights, numbers, size) for numbers, size in outputs]


def balancing(totals: np.ndarray) -> np.ndarray:
    """The factors that make one output's `class_totals` equal."""
    whole, n_present = totals.sum(), int(np.count_nonzero(totals))
    try:
        return np.array([whole / (n_present * total) if total else 0.0 for total in totals])
    except OverflowError:
        raise ValueError(f"{OWN} is too small in some class to be balanced.") from None


def times_factors(
    class_weight: Any, labels: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """`class_weight` is the `Factors` of each output, and `targets` are positions in `labels`."""
    outputs = zip(_by_output(class_weight, len(labels)), labels, targets.T, strict=True)
    for factors, present, numbers in outputs:
        if isinstance(factors, Mapping):
            named = {plain(label): factor for label, factor in factors.items()}
            factors = np.array([named.get(k, 1.0) for k in plain_values(list(present))], np.float64)
        weights = factors.take(numbers) if weights is None else weights * factors.take(numbers)
    assert weights is not None
    return weights


def check_class_weight(class_weight: Any, classes: Sequence[np.ndarray]) -> None:
    """Against the classes of the whole table."""
    for factors, labels in zip(_by_output(class_weight, len(classes)), classes, strict=True):
        if isinstance(factors, Mapping):
            named, present = set(map(plain, factors)), set(plain_values(list(labels)))
            unknown, unweighted = named - present, present - named
            # A fold may lack a class; only a key beside a class with no weight looks like a slip.
            if unknown and unweighted:
                raise ValueError(
                    f"class_weight names {unknown.pop()!r}, which is not a label in y, and gives "
                    f"no weight to the label {unweighted.pop()!r}."
                )


def _by_output(class_weight: Any, n_outputs: int) -> Sequence[Factors]:
    if isinstance(class_weight, Mapping):
        class_weight = [class_weight]
    if len(class_weight) != n_outputs:
        raise ValueError(
            f"y has {n_outputs} output(s), so class_weight must be a list of that many dicts, "
            f"not {len(class_weight)}."
        )
    return class_weight
