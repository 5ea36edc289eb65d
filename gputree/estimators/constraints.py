"""`monotonic_cst`, as a direction for each feature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree.data.schema import Schema


def read_directions(given: Any, schema: Schema, n_outputs: int) -> np.ndarray | None:
    """int8 (features); None if nothing is constrained."""
    if given is None:
        return None
    if n_outputs > 1:
        raise ValueError(f"monotonic_cst needs one output, but y has {n_outputs}.")
    n_classes = len(schema.classes[0]) if schema.classes else 0
    if n_classes > 2:
        raise ValueError(f"monotonic_cst needs a regression or two classes, but y has {n_classes}.")
    listed = _by_name(given, schema) if isinstance(given, Mapping) else list(given)
    if len(listed) != schema.n_features:
        raise ValueError(
            f"monotonic_cst has {len(listed)} values, but X has {schema.n_features} columns."
        )
    for feature, column in schema.categorical.items():
        if listed[feature]:
            raise ValueError(
                f"monotonic_cst constrains column {column.name or feature!r}, which is "
                "categorical, so its levels have no order. Give it as numbers."
            )
    return np.array(listed, np.int8) if any(listed) and n_classes != 1 else None


def _by_name(given: Mapping[str, Any], schema: Schema) -> list[Any]:
    names = schema.names or ()
    if unknown := sorted(given.keys() - set(names)):
        lack = "no such column" if names else "no column names"
        raise ValueError(f"monotonic_cst names {unknown[0]!r}, but X has {lack}.")
    return [given.get(name, 0) for name in names] or [0] * schema.n_features
