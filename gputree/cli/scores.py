"""A model's scores beside a baseline's, summed a batch at a time.

The baseline ignores the features: it knows only the scored rows' mean, or their classes' shares.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

Scores = dict[str, Any]  # as `evaluate --json` prints them

_LEAST_PROBABILITY = np.finfo(float).eps  # as in scikit-learn's log loss
_RANKED_CELLS = 1 << 21  # bins of probability, over all classes
_FEWEST_BINS = 256


def of_model(model: Any, parts: Iterable[tuple[Any, np.ndarray]], again: Iterable[Any]) -> Scores:
    """From batches of features and truths: numbers, or places among the classes (-1 for others).

    `again` has the truths once more. Only regression reads it, to measure them against their mean.
    """
    answered = ((truth, model._values(features)) for features, truth in parts if len(truth))
    if classes := model._schema.classes:
        return of_classes(classes[0], answered)
    return of_numbers(((truth, values[:, 0]) for truth, values in answered), again)


class OutOfBag:
    """As a forest's `oob_score`, it is shown just the rows that some tree left out."""

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        self.truth, self.predicted = truth, predicted
        if predicted.dtype.kind != "f":
            return float(np.mean(truth == predicted))
        return of_numbers([(truth, predicted)], [truth])["scores"]["r2"]["model"]

    def scores(self, model: Any) -> Scores:
        if not model._schema.classes:
            return of_numbers([(self.truth, self.predicted)], [self.truth])
        shares = model.oob_decision_function_
        shares = shares if len(shares) == len(self.truth) else shares[shares.any(1)]
        step = 1 + _RANKED_CELLS // shares.shape[1]
        cuts = (slice(start, start + step) for start in range(0, len(shares), step))
        return of_classes(model.classes_, ((self.truth[cut], shares[cut]) for cut in cuts))


def of_numbers(parts: Iterable[tuple[np.ndarray, np.ndarray]], again: Iterable[Any]) -> Scores:
    n_rows, total, errors = 0, 0.0, np.zeros(2)
    for truth, predicted in parts:
        n_rows, total = n_rows + len(truth), total + truth.sum()
        errors += _error_sums(truth - predicted)
    mean = total / _some(n_rows)
    spread = sum((_error_sums(truth - mean) for truth in again), np.zeros(2))
    r2 = 1 - errors[1] / spread[1] if spread[1] else float(not errors[1])  # as in scikit-learn
    both = np.array([errors, spread]) / n_rows
    scores = {"r2": (r2, float(not spread[1])), "mae": both[:, 0], "rmse": np.sqrt(both[:, 1])}
    return {"rows": n_rows, "baseline_answer": float(mean), "scores": _paired(scores)}


def of_classes(labels: np.ndarray, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Scores:
    n_classes, n_rows, loss = len(labels), 0, 0.0
    n_bins = max(_FEWEST_BINS, _RANKED_CELLS // n_classes)
    # By class and by its probability: every row, and the rows of that class.
    every, own = np.zeros((2, n_classes * n_bins), np.int64)
    answers, right = np.zeros((2, n_classes), np.int64)
    for truth, shares in parts:
        rows, predicted = np.flatnonzero(truth >= 0), shares.argmax(1)
        # The root spreads out the small probabilities of rare classes.
        bins = (np.sqrt(shares) * (n_bins - 1)).astype(np.intp) + np.arange(n_classes) * n_bins
        np.add.at(every, bins.ravel(), 1)
        np.add.at(own, bins[rows, truth[rows]], 1)
        answers += np.bincount(predicted, minlength=n_classes)
        right += np.bincount(predicted[predicted == truth], minlength=n_classes)
        loss += _surprise(shares[rows, truth[rows]]).sum()
        n_rows += len(truth)
    own, every = own.reshape(n_classes, -1), every.reshape(n_classes, -1)
    counts = own.sum(1)
    guesses, n_unknown = counts / _some(n_rows), n_rows - int(counts.sum())
    losses = np.array([loss, counts @ _surprise(guesses)]) + n_unknown * _surprise(0.0)
    auc = _mean_auc(own, every - own)
    scores = {
        "accuracy": (right.sum() / n_rows, guesses.max()),
        "auc": (auc, None if auc is None else 0.5),
        "log_loss": losses / n_rows,
    }
    names = [v if isinstance(v, str | int | float) else str(v) for v in labels.tolist()]
    classes = [
        {
            "label": name,
            "rows": int(count),
            "precision": float(hits / answered) if answered else None,
            "recall": float(hits / count) if count else None,
            "baseline": float(count / n_rows),
        }
        for name, count, answered, hits in zip(names, counts, answers, right, strict=True)
    ]
    return {
        "rows": n_rows,
        "baseline_answer": names[counts.argmax()],
        "scores": _paired(scores),
        "classes": classes,
        "rows_of_unknown_classes": n_unknown,
    }


def _mean_auc(own: np.ndarray, others: np.ndarray) -> float | None:
    """Of each class against the rest, over the classes that have rows on both sides."""
    areas = [
        ours @ (theirs.cumsum() - theirs / 2) / ours.sum() / theirs.sum()
        for ours, theirs in zip(own, others, strict=True)
        if ours.any() and theirs.any()
    ]
    return float(np.mean(areas)) if areas else None


def _surprise(probability: Any) -> Any:
    return -np.log(np.maximum(probability, _LEAST_PROBABILITY))


def _error_sums(errors: np.ndarray) -> np.ndarray:
    return np.array([np.abs(errors).sum(), np.square(errors).sum()])


def _some(n_rows: int) -> int:
    if not n_rows:
        raise ValueError("No row has a target to score against.")
    return n_rows


def _paired(scores: dict[str, Any]) -> dict[str, dict[str, float | None]]:
    """None stands for a score that these rows leave undefined."""
    plain = {k: [None if v is None else float(v) + 0.0 for v in both] for k, both in scores.items()}
    return {name: {"model": ours, "baseline": theirs} for name, (ours, theirs) in plain.items()}
