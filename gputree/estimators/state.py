"""All that a fit leaves on an estimator, as one value that a model file can hold."""

from typing import Any, NamedTuple

import numpy as np

from gputree.data.schema import Schema
from gputree.model.forest import Forest


class Sampling(NamedTuple):
    """How a run of a forest's trees drew their rows. Each `warm_start` fit may add a run."""

    n_trees: int
    n_rows: int
    draws: int | None
    weights: np.ndarray | None


class Fitted(NamedTuple):
    forest: Forest
    schema: Schema
    backend: str
    max_features: int
    seeds: np.ndarray  # int64, one a tree
    samplings: tuple[Sampling, ...] = ()
    oob_score: Any = None  # a float, unless the user's own metric gives something else
    oob_values: np.ndarray | None = None  # oob_decision_function_ or oob_prediction_

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Everything but the forest, as strict JSON and arrays of plain numbers."""
        schema, arrays = self.schema.pack()
        arrays["seeds"] = self.seeds
        for run, sampling in enumerate(self.samplings):
            if sampling.weights is not None:
                arrays[f"weights.{run}"] = sampling.weights
        if self.oob_values is not None:
            arrays["oob_score"] = np.atleast_1d(np.asarray(self.oob_score, np.float64))
            arrays["oob_values"] = np.ascontiguousarray(self.oob_values)
        header = {
            "schema": schema,
            "backend": self.backend,
            "max_features": self.max_features,
            "samplings": [list(sampling[:3]) for sampling in self.samplings],
        }
        return header, arrays

    @classmethod
    def unpack(
        cls, forest: Forest, header: dict[str, Any], arrays: dict[str, np.ndarray]
    ) -> "Fitted":
        """Undo `pack`. Raises ValueError where the parts do not agree."""
        schema = Schema.unpack(header["schema"], arrays)
        shape = (schema.n_features, tuple(map(len, schema.classes)), arrays["seeds"].shape)
        if shape != (forest.n_features, forest.n_classes, (forest.n_trees,)):
            raise ValueError("the schema and the seeds do not match the trees")
        samplings = tuple(
            Sampling(n_trees, n_rows, draws, arrays.get(f"weights.{run}"))
            for run, (n_trees, n_rows, draws) in enumerate(header["samplings"])
        )
        if any(s.weights is not None and s.weights.shape != (s.n_rows,) for s in samplings):
            raise ValueError("the weights do not match the number of rows")
        score = arrays.get("oob_score")
        return cls(
            forest,
            schema,
            header["backend"],
            header["max_features"],
            arrays["seeds"],
            samplings,
            score.item() if score is not None and score.size == 1 else score,
            arrays.get("oob_values"),
        )
