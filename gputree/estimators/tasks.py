"""What classification and regression each add, to trees and forests alike."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from gputree.backends import array_module, on_device_of_table, to_host
from gputree.data.answers import with_targets
from gputree.data.targets import (
    by_output,
    check_outputs,
    check_same_classes,
    labels_of,
    learn_classes,
    likeliest,
    number_labels,
    read_numbers,
)
from gputree.data.weights import read_weights, weigh_classes
from gputree.estimators.attributes import ClassifierAttributes
from gputree.estimators.base import TreeModel
from gputree.fitted import Fitted
from gputree.kernels.criteria.registry import CRITERIA, names_for
from gputree.kernels.table import Array
from gputree.model import prediction

if TYPE_CHECKING:
    from gputree.data.reading import Reading

Targets = tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray | None]  # classes, targets, weights


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierAttributes, ClassifierMixin, TreeModel):
    criterion: str = "gini"
    class_weight: Any = None

    _criteria = names_for(regression=False)
    _oob_attribute = "oob_decision_function_"
    __metadata_request__predict_proba = {"check_input": UNUSED}  # noqa: RUF012

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The likeliest label of each row: (rows,), or (rows, outputs)."""
        return self._labels(self._route(X, prediction.likeliest))

    def predict_proba(self, X: Any, check_input: bool = True) -> Array | list[Array]:
        """(rows, classes), in the order of `classes_`; for several outputs, a list of those."""
        shares = by_output(self._values(X), self._schema.classes)
        return shares[0] if len(shares) == 1 else shares

    @on_device_of_table
    def predict_log_proba(self, X: Any) -> Array | list[Array]:
        """The natural logarithm of `predict_proba`."""
        values = self._values(X)
        with np.errstate(divide="ignore"):
            logs = by_output(array_module(values).log(values), self._schema.classes)
        return logs[0] if len(logs) == 1 else logs

    @on_device_of_table
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several outputs, a row counts only if all are right."""
        X, y, sample_weight = with_targets(X, y, sample_weight)
        predicted = to_host(self._route(X, prediction.likeliest))
        n_rows = len(predicted)
        right = predicted == self._known_targets(y, n_rows)
        return float(np.average(right.all(1), weights=read_weights(sample_weight, n_rows)))

    @on_device_of_table
    def _labels(self, numbers: Array) -> Array:
        return labels_of([numbers[:, k] for k in range(numbers.shape[1])], self._schema.classes)

    def _known_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return number_labels(y, n_rows, self._schema.classes)

    def _read_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, earlier: Fitted | None
    ) -> Targets:
        classes, targets = learn_classes(y, n_rows)
        if earlier is not None:
            check_same_classes(classes, earlier.schema.classes)
        return classes, targets, self._weigh(classes, targets, weights)

    def _weigh(
        self, classes: tuple[np.ndarray, ...], targets: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        rules = self._target_rules()
        if rules["class_weight"] is None:
            return weights
        return weigh_classes(
            rules["class_weight"], classes, targets, weights, rules["balance_by_weight"]
        )

    def _target_rules(self) -> dict[str, Any]:
        """As `learn_reading` takes them."""
        in_each_tree = self.class_weight == "balanced_subsample" and self.bootstrap
        # As in scikit-learn, a forest balances the classes' weight and a tree their rows.
        return {
            "classify": True,
            "class_weight": None if in_each_tree else self.class_weight,
            "balance_by_weight": hasattr(self, "bootstrap"),
        }

    def _check_reading(self, reading: "Reading", earlier: Fitted | None) -> None:
        """`learn_reading` has checked the classes."""

    def _score_out_of_bag(
        self, values: np.ndarray, voted: Any, targets: np.ndarray, classes: Any, metric: Any
    ) -> tuple[float, np.ndarray]:
        predicted, truth = np.stack(likeliest(values, classes), 1)[voted], targets[voted]
        if metric is None:
            score = float((predicted == truth).all(1).mean())
        else:
            score = metric(*(a[:, 0] if len(classes) == 1 else a for a in (truth, predicted)))
        if len(classes) == 1:
            return score, values
        padded = np.zeros((len(values), max(map(len, classes)), len(classes)))
        for output, shares in enumerate(by_output(values, classes)):
            padded[:, : shares.shape[1], output] = shares
        return score, padded

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        classes, counts = fitted.schema.classes, fitted.forest.n_classes
        return super()._attributes(fitted) | {
            "classes_": classes[0] if len(classes) == 1 else list(classes),
            "n_classes_": counts[0] if len(classes) == 1 else np.array(counts),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, TreeModel):
    criterion: str = "squared_error"

    _criteria = names_for(regression=True)
    _oob_attribute = "oob_prediction_"

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The mean of each row's leaves' values: (rows,), or (rows, outputs)."""
        return _squeezed(self._values(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs."""
        from sklearn.metrics import r2_score

        X, y, sample_weight = with_targets(X, y, sample_weight)
        predicted = to_host(self._values(X))
        truth = self._known_targets(y, len(predicted))
        weights = read_weights(sample_weight, len(predicted))
        return float(r2_score(truth, predicted, sample_weight=weights))

    def _known_targets(self, y: Any, n_rows: int) -> np.ndarray:
        targets = read_numbers(y, n_rows)
        check_outputs(targets.shape[1], self._forest.n_outputs)
        return targets

    def _read_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, earlier: Fitted | None
    ) -> Targets:
        targets = read_numbers(y, n_rows) if earlier is None else self._known_targets(y, n_rows)
        if CRITERIA[self.criterion].needs_positive:
            counted = targets if weights is None else targets[weights > 0]
            self._check_positive(targets.min(), bool(counted.any()))
        return (), targets, weights

    def _target_rules(self) -> dict[str, Any]:
        return {"classify": False, "class_weight": None, "balance_by_weight": False}

    def _check_reading(self, reading: "Reading", earlier: Fitted | None) -> None:
        if earlier is not None:
            check_outputs(reading.n_outputs, earlier.forest.n_outputs)
        if CRITERIA[self.criterion].needs_positive:
            self._check_positive(reading.least_target, reading.has_positive_target)

    def _check_positive(self, least: float, any_positive: bool) -> None:
        asked = f'criterion="{self.criterion}"'
        if least < 0:
            raise ValueError(f"y has a negative value, which {asked} cannot model.")
        if not any_positive:
            raise ValueError(f"{asked} needs a positive value in y, but all are 0.")

    def _score_out_of_bag(
        self, values: np.ndarray, voted: Any, targets: np.ndarray, classes: Any, metric: Any
    ) -> tuple[float, np.ndarray]:
        from sklearn.metrics import r2_score

        values = _squeezed(values)
        return (metric or r2_score)(_squeezed(targets)[voted], values[voted]), values


def _squeezed(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values
