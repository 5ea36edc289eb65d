"""Every estimator's SHAP values."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gputree.backends import array_module, is_sparse_on_gpu, on_device_of_table, to_host
from gputree.data.encoding import encode_table
from gputree.data.serving import container_to_predict, table_to_predict
from gputree.estimators.progress import counting
from gputree.kernels.table import Array, Table

if TYPE_CHECKING:
    import shap

_NODES_IN_A_WALK = 10  # explaining this many nodes costs as much as a way down one tree


class Explaining:
    """A part of `TreeModel`."""

    @property
    def expected_value_(self: Any) -> Any:
        """What a row's `shap_values` add to: the mean prediction, by the training weights."""
        from gputree.model.path_plan import expected_value

        expected = self._by_output(expected_value(self._forest).copy())
        return (
            float(expected) if isinstance(expected, np.ndarray) and not expected.ndim else expected
        )

    @on_device_of_table
    def shap_values(self: Any, X: Any) -> Array | list[Array]:
        """How far each feature moves each row's prediction or probabilities from `expected_value_`.

        (rows, features), and a last axis for classes or for several outputs. A classifier with
        several outputs gives a list of those, as `predict_proba` does.
        """
        values = self._contributions(table_to_predict(X, self._schema, type(self).__name__))
        on_gpu = is_sparse_on_gpu(X)
        return self._by_output(array_module(X.data).asarray(values) if on_gpu else values)

    @on_device_of_table
    def explain(self: Any, X: Any) -> "shap.Explanation | list[shap.Explanation]":
        """`shap_values` with the columns' names and values, for `shap.plots`. It needs shap."""
        from gputree.data.shown import shown_cells, without_mathtext

        schema, name = self._schema, type(self).__name__
        try:
            import shap
        except ImportError as error:
            raise ImportError(
                "explain needs shap, though shap_values does not. From gputree's checkout, run: "
                'pip install ".[shap]"'
            ) from error
        container = container_to_predict(X, schema, name)
        table = encode_table(container, schema, name)
        values, expected = (
            self._by_output(to_host(self._contributions(table))),
            self.expected_value_,
        )
        cells, texts = shown_cells(container, schema, table)
        names = list(schema.names or (f"x{feature}" for feature in range(schema.n_features)))
        names = [without_mathtext(name) if name.count("$") > 1 else name for name in names]

        def explanation(values: np.ndarray, expected: Any, labels: Any) -> "shap.Explanation":
            return shap.Explanation(
                values,
                np.repeat([expected], len(values), axis=0),
                cells,
                texts,
                feature_names=names,
                output_names=None if labels is None else list(map(str, labels)),
            )

        if len(schema.classes) > 1:
            return list(map(explanation, values, expected, schema.classes))
        return explanation(values, expected, schema.classes[0] if schema.classes else None)

    def _contributions(self: Any, table: Table) -> Array:
        """(rows, features, width)."""
        from gputree.model.explanation import shap_values

        forest = self._forest
        backend = self._predicting_backend(table, len(forest.splits) // _NODES_IN_A_WALK)
        if not getattr(self, "verbose", 0):
            return shap_values(backend, forest, table, lambda _: None)
        with counting(f"Explaining {table.n_rows:,} rows", table.n_rows) as advance:
            return shap_values(backend, forest, table, advance)

    def _by_output(self: Any, values: Array) -> Any:
        """Parts the last axis among a classifier's outputs, or drops it for one number."""
        n_classes = self._forest.n_classes
        if len(n_classes) > 1:
            edges = np.cumsum([0, *n_classes]).tolist()
            return [values[..., own] for own in map(slice, edges, edges[1:])]
        return values if n_classes or values.shape[-1] > 1 else values[..., 0]
