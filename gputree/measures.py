"""Impurity and information gain from class counts, by the formulas that the kernels use."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gputree.kernels.criteria.quadratic import contrast
from gputree.kernels.criteria.registry import CRITERIA

_IMPURITIES = {
    name: criterion.impurity
    for name, criterion in CRITERIA.items()
    if criterion.impurity and not criterion.borrowed_impurity
}


def _counts(given: ArrayLike, ndim: int, shape: str) -> np.ndarray:
    try:
        counts = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected {shape}: {error}") from None
    if counts.ndim != ndim or (ndim == 2 and len(counts) < 2):
        raise ValueError(f"expected {shape}; got an array of shape {counts.shape}")
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.any()):
        raise ValueError("class counts must be finite, none negative and not all zero")
    return counts


def impurity(counts: ArrayLike, criterion: str = "gini", base: float = 2) -> float:
    """The impurity of a node with these class counts or weights.

    `criterion` is "gini", "entropy" ("log_loss") or "misclassification". Entropy is in bits, or
    in nats with `base=math.e`.
    """
    if criterion not in _IMPURITIES:
        raise ValueError(f"criterion must be one of {', '.join(_IMPURITIES)}; got {criterion!r}")
    if not 1 < base < math.inf:
        raise ValueError(f"base must be above 1; got {base!r}")
    weights = _counts(counts, 1, "one count for each class")
    result = float(_IMPURITIES[criterion](weights, 0, len(weights)))
    return result / math.log2(base) if CRITERIA[criterion] is CRITERIA["entropy"] else result


def information_gain(children: ArrayLike, criterion: str = "gini", base: float = 2) -> float:
    """The parent's impurity less the weighted mean of its children's, from their class counts.

    For "chi_square", which has no impurity, it is Pearson's statistic of children by classes.
    """
    table = _counts(children, 2, "class counts of equal length for two or more children")
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    classes, sizes, total = table.sum(axis=0), table.sum(axis=1, keepdims=True), table.sum()
    if criterion == "chi_square":
        contrasts = contrast(table, classes - table, sizes, total - sizes)
        return float((contrasts / (sizes * classes)).sum() / total)
    remaining = sum(child.sum() / total * impurity(child, criterion, base) for child in table)
    return max(0.0, impurity(classes, criterion, base) - float(remaining))
