"""What a fit leaves beside its trees, in its stored form."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree.fitted import Fitted, Sampling
from gputree.kernels.table import MAX_ROWS
from gputree.model.forest import Forest
from gputree.model_file.checks import is_count, require
from gputree.model_file.columns import pack_schema, unpack_schema


def pack_state(fitted: Fitted) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Everything but the forest, as strict JSON and arrays of plain numbers."""
    schema, arrays = pack_schema(fitted.schema)
    arrays["seeds"] = fitted.seeds
    for run, sampling in enumerate(fitted.samplings):
        if sampling.weights is not None:
            arrays[f"weights.{run}"] = sampling.weights
    if fitted.oob_values is not None:
        arrays["oob_score"] = _score(fitted.oob_score)
        arrays["oob_values"] = fitted.oob_values
    header = {
        "schema": schema,
        "backend": fitted.backend,
        "max_features": fitted.max_features,
        "samplings": [list(sampling[:3]) for sampling in fitted.samplings],
    }
    notes = {"target": fitted.target, "notation": fitted.notation}
    return header | {key: note for key, note in notes.items() if note}, arrays


def _score(score: Any) -> np.ndarray:
    try:
        return np.atleast_1d(np.asarray(score, np.float64))
    except (TypeError, ValueError):
        raise TypeError(
            f"oob_score_ is a {type(score).__name__}, and a model file holds only numbers there. "
            "Have the oob_score function return a number, or pickle the model."
        ) from None


def unpack_state(
    forest: Forest, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> Fitted:
    """Undo `pack_state`. Raises ValueError where the parts do not agree."""
    schema, seeds = unpack_schema(header["schema"], arrays), arrays["seeds"]
    require(
        (schema.n_features, tuple(map(len, schema.classes)), seeds.shape, seeds.dtype)
        == (forest.n_features, forest.n_classes, (forest.n_trees,), np.int64),
        "the schema and the seeds do not match the trees",
    )
    backend, max_features = header["backend"], header["max_features"]
    require(
        type(backend) is str and is_count(max_features, 1, forest.n_features),
        "it has a bad backend or max_features",
    )
    samplings = tuple(
        _checked(Sampling(n_trees, n_rows, draws, arrays.get(f"weights.{run}")))
        for run, (n_trees, n_rows, draws) in enumerate(header["samplings"])
    )
    require(
        sum(run.n_trees for run in samplings) in (0, forest.n_trees),
        "its samplings do not match the trees",
    )
    target, notation = header.get("target"), header.get("notation")
    options = [v if type(v) is list else [v] for v in (notation or {}).values()]
    require(
        all(type(text) is str for texts in [[target or ""], *options] for text in texts),
        "its target's name or its file's notation is not text",
    )
    fitted = Fitted(forest, schema, backend, max_features, seeds, samplings)
    fitted = fitted._replace(target=target, notation=notation)
    return _with_out_of_bag(fitted, arrays) if "oob_values" in arrays else fitted


def with_directions(forest: Forest, directions: list[int]) -> Forest:
    require(
        len(directions) == forest.n_features
        and set(directions) <= {-1, 0, 1}
        and (forest.n_outputs, forest.n_classes) in ((1, ()), (1, (2,))),
        "its monotonic constraints do not match its trees",
    )
    return dataclasses.replace(forest, directions=np.array(directions, np.int8))


def _checked(run: Sampling) -> Sampling:
    """The kernel that draws a bootstrap trusts its sizes and its odds."""
    sizes = run.n_trees, run.n_rows, 1 if run.draws is None else run.draws
    require(
        all(is_count(size, 1, MAX_ROWS) for size in sizes),
        f"its samplings have trees, rows or draws outside 1 to {MAX_ROWS:,}",
    )
    if (weights := run.weights) is not None:
        require(
            (weights.shape, weights.dtype) == ((run.n_rows,), np.float64)
            and weights.min() >= 0
            and 0 < weights.max() < np.inf,
            "its weights are not the odds of its rows",
        )
    return run


def _with_out_of_bag(fitted: Fitted, arrays: Mapping[str, np.ndarray]) -> Fitted:
    score, values, forest = arrays["oob_score"], arrays["oob_values"], fitted.forest
    classes = (max(forest.n_classes),) if forest.n_classes else ()
    outputs = (forest.n_outputs,) if forest.n_outputs > 1 else ()
    require(
        [values.shape] == [(run.n_rows, *classes, *outputs) for run in fitted.samplings]
        and values.dtype == score.dtype == np.float64,
        "its out-of-bag results do not match its rows and outputs",
    )
    return fitted._replace(oob_score=score.item() if score.size == 1 else score, oob_values=values)
