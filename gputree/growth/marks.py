"""Sampled rows, each marked 0 or 1 by its target, in which `columns.roughness` looks for signal."""

from collections.abc import Iterator

import numpy as np

from gputree.growth.recipe import Examples

_MOST_OUTPUTS = 3


def _marks(targets: np.ndarray, n_classes: int) -> np.ndarray:
    """As near to half of the rows as is simple. No outlier can drown a mark."""
    if n_classes:  # every other class, by size
        places = np.argsort(-np.bincount(targets, minlength=n_classes), kind="stable").argsort()
        return places.take(targets) & 1
    middle = np.partition(targets, len(targets) // 2)[len(targets) // 2]
    return targets > middle if middle < targets.max() else targets >= middle


def marks_of(examples: Examples, rows: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """For each of the first outputs that varies: these rows' marks, and their variance."""
    for output in range(min(examples.targets.shape[1], _MOST_OUTPUTS)):
        n_classes = examples.n_classes[output] if examples.n_classes else 0
        marks = _marks(examples.targets[rows, output], n_classes).astype(np.uint8)
        share = np.count_nonzero(marks) / len(rows)
        if 0 < share < 1:
            yield marks, float(share * (1 - share))
