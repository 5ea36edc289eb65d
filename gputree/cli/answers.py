"""The columns that `predict` writes. With several outputs, each name has its output's number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gputree.cli.models import feature_names

_EXPLAINED_CELLS = 1 << 24  # SHAP values in a batch
_EXPLAINED_ROWS = 1 << 14


class Answers:
    """Checks the options against the model, and then answers for each batch of rows."""

    def __init__(
        self,
        model: Any,
        probabilities: bool,
        quantiles: str | None,
        explain: bool,
        explained_class: str | None,
    ) -> None:
        self.model, self.classes, self.probabilities = model, model._schema.classes, probabilities
        self.suffixes = [f"_{k}" for k in range(model.n_outputs_)] if model.n_outputs_ > 1 else [""]
        is_quantile_forest = hasattr(model, "mean_forest")
        if not self.classes and (probabilities or explained_class is not None):
            option = "--probabilities" if probabilities else "--explain-class"
            raise ValueError(f"{option} is for classifiers, and this model is a regressor.")
        if quantiles is not None and not is_quantile_forest:
            raise ValueError("--quantiles needs a model from `train --model quantile-forest`.")
        self.quantiles = [] if quantiles is None else _read_quantiles(quantiles)
        self.explained = None
        if explain or explained_class is not None:
            self.explained = model.mean_forest() if is_quantile_forest else model
        self.chosen = [_class_number(labels, explained_class) for labels in self.classes]

    @property
    def most_rows(self) -> int | None:
        """In a batch, where each row has many values."""
        if self.explained is None:
            return None
        cells = self.model.n_features_in_ * self.model._forest.width
        return max(1, min(_EXPLAINED_ROWS, _EXPLAINED_CELLS // cells))

    def columns(self, rows: pa.Table) -> dict[str, Any]:
        if not rows.num_rows:  # the model takes no empty table, but the header is still written
            gaps = pa.table([pa.nulls(1)] * rows.num_columns, names=rows.column_names)
            return {name: column[:0] for name, column in self.columns(gaps).items()}
        return self._of_classifier(rows) if self.classes else self._of_regressor(rows)

    def _of_regressor(self, rows: pa.Table) -> dict[str, Any]:
        model, explained, columns = self.model, self.explained, dict[str, Any]()
        names = ["prediction{}", *(f"quantile{{}}_{quantile}" for quantile in self.quantiles)]
        values = (
            model.predict(rows, [0.5, *self.quantiles]) if self.quantiles else model._values(rows)
        )
        values = values.reshape(rows.num_rows, len(self.suffixes), len(names))
        for output, suffix in enumerate(self.suffixes):
            columns.update(zip((n.format(suffix) for n in names), values[:, output].T, strict=True))
        if explained is None:
            return columns
        expected = np.broadcast_to(explained.expected_value_, values.shape[:2])
        parts = explained.shap_values(rows).reshape(rows.num_rows, -1, len(self.suffixes))
        means = None if explained is model else explained._values(rows)
        for output, suffix in enumerate(self.suffixes):
            if means is not None:
                columns[f"mean{suffix}"] = means[:, output]
            columns |= self._explanation(suffix, expected[:, output], parts[:, :, output])
        return columns

    def _of_classifier(self, rows: pa.Table) -> dict[str, Any]:
        from gputree.data.targets import by_output, likeliest

        values, columns = self.model._values(rows), dict[str, Any]()
        numbers, shares = likeliest(values, self.classes), by_output(values, self.classes)
        for output, (suffix, labels) in enumerate(zip(self.suffixes, self.classes, strict=True)):
            columns[f"prediction{suffix}"] = _as_arrow(labels).take(numbers[output])
            if self.probabilities:
                names = (f"probability{suffix}_{label}" for label in labels)
                columns.update(zip(names, shares[output].T, strict=True))
        if self.explained is None:
            return columns
        expected, parts = self.model.expected_value_, self.model.shap_values(rows)
        if len(self.classes) == 1:
            expected, parts = [expected], [parts]
        each = np.arange(rows.num_rows)
        for output, (suffix, chosen) in enumerate(zip(self.suffixes, self.chosen, strict=True)):
            which = numbers[output] if chosen is None else np.full(rows.num_rows, chosen)
            own = expected[output][which], parts[output][each, :, which]
            columns |= self._explanation(suffix, *own)
        return columns

    def _explanation(self, suffix: str, expected: np.ndarray, parts: np.ndarray) -> dict[str, Any]:
        names = (f"contribution{suffix}_{name}" for name in feature_names(self.model))
        return {f"expected{suffix}": expected, **dict(zip(names, parts.T, strict=True))}


def _read_quantiles(text: str) -> list[float]:
    try:
        quantiles = list(dict.fromkeys(map(float, text.split(","))))
    except ValueError:
        quantiles = [-1]
    if not all(0 <= quantile <= 1 for quantile in quantiles):
        raise ValueError(f"--quantiles takes numbers from 0 to 1, such as 0.05,0.95; got {text!r}.")
    return quantiles


def _class_number(labels: Sequence[Any], wanted: str | None) -> int | None:
    if wanted is None:
        return None
    names = list(map(str, labels))
    if set(names) <= {"False", "True"}:  # files spell them in any case
        wanted = wanted.capitalize()
    if wanted not in names:
        listed = ", ".join(names[:10]) + ", ..." * (len(names) > 10)
        raise ValueError(f"--explain-class is one of {listed}; got {wanted!r}.")
    return names.index(wanted)


def _as_arrow(labels: np.ndarray) -> pa.Array:
    """All the labels, so that every batch has one type. A list would lose a unit of nanoseconds."""
    return pa.array(labels if labels.dtype in ("M8[ns]", "m8[ns]") else labels.tolist())
