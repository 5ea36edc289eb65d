"""An estimator's backend and memory, and a table's way through them to an answer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.backends import (
    PREDICT_KERNELS,
    Kernels,
    array_module,
    backend_problems,
    choose_backend,
    fit_kernels,
    is_sparse_on_gpu,
    on_device_of_table,
    predict_work,
    to_host,
)
from gputree.data.answers import answer_batches, comes_in_batches
from gputree.data.serving import table_of_record, table_to_predict
from gputree.estimators import memory
from gputree.kernels.backend import DeviceMemoryError
from gputree.kernels.table import Array, Table
from gputree.model import prediction
from gputree.model.forest import Forest


class Running:
    """A part of `TreeModel`."""

    @property
    def _budget(self: Any) -> int | None:
        return None if self.memory_budget is None else int(self.memory_budget)

    def _allowance(self: Any, report: Any = None) -> memory.Allowance:
        return memory.Allowance(self.n_jobs, self._budget, self.temp_folder, report)

    def _backend(
        self: Any, name: str, work: float, on_device: bool = False, kernels: Kernels | None = None
    ) -> Any:
        """For a fit, unless other `kernels` are named."""
        return choose_backend(
            name,
            self.n_jobs,
            work=work,
            on_device=on_device,
            memory_budget=self._budget,
            kernels=kernels or fit_kernels(self.criterion, self.splitter),
        )

    def _predicting_backend(self: Any, table: Table, n_trees: int) -> Any:
        name = self.backend
        # A model must predict wherever it is taken, and on a table wherever that is.
        if backend_problems()["cuda"] if name == "cuda" else table.on_device:
            name = "auto"
        work = predict_work(table.n_rows, n_trees)
        return self._backend(name, work, table.on_device, PREDICT_KERNELS)

    def _route(self: Any, X: Any, kernel: Callable[[Any, Forest, Table], Array]) -> Array:
        table = table_of_record(X, self._schema, type(self).__name__)
        return self._route_table(X, kernel) if table is None else self._answer(table, kernel)

    @on_device_of_table
    def _route_table(self: Any, X: Any, kernel: Callable[[Any, Forest, Table], Array]) -> Array:
        schema, name = self._schema, type(self).__name__
        if type(X) is not np.ndarray and comes_in_batches(X):
            return answer_batches(X, schema, name, lambda table: self._answer(table, kernel))
        result = self._answer(table_to_predict(X, schema, name), kernel)
        return array_module(X.data).asarray(result) if is_sparse_on_gpu(X) else result

    def _answer(self: Any, table: Table, kernel: Callable[[Any, Forest, Table], Array]) -> Array:
        forest = self._forest
        backend = self._predicting_backend(table, forest.n_trees)
        try:
            result = kernel(backend, forest, table)
        except DeviceMemoryError:
            if table.on_device:
                raise
            result = None  # the error would hold on to what the attempt took
        if result is None:
            result = memory.in_pieces(backend, self._allowance(), forest, table, kernel)
        return result

    def _values(self: Any, X: Any) -> Array:
        return self._route(X, prediction.predict)

    def _leaves(self: Any, X: Any) -> Array:
        return self._route(X, prediction.apply)

    def _paths(self: Any, X: Any) -> Any:
        from gputree.model.paths import decision_path

        return decision_path(self._forest, to_host(self._leaves(X)))
