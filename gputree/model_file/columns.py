"""A schema in its stored form: strict JSON, and arrays of plain numbers."""

import dataclasses
import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np

from gputree.data.schema import CATEGORY, KINDS, Column, Schema
from gputree.data.values import objects
from gputree.kernels.table import MAX_CLASSES, MAX_FEATURES, MAX_GROUPS
from gputree.model_file.checks import check_hashes, is_count, read_dtype, require
from gputree.model_file.literals import from_bytes, to_bytes

_FEATURE_DTYPES = {np.dtype(code).name for code in "?bhilqBHILQfd"}
_LEVEL_TYPES = {str, bytes, bool, int, float, dt.datetime, dt.timedelta}
_LABEL_TYPES = {  # by the kind of their dtype
    "b": bool,
    "i": int,
    "u": int,
    "f": float,
    "U": str,
    "T": str,
    "S": bytes,
    "M": np.datetime64,
    "m": np.timedelta64,
}
_PADDED_WIDTH = 256  # characters to which text labels may always be padded
_MOST_PADDING = 16  # times their mean length


def pack_schema(schema: Schema) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = {}
    for output, labels in enumerate(schema.classes):
        arrays[f"classes.{output}"] = to_bytes(list(labels))
        if labels.dtype.kind == "O":
            check_hashes(labels)
    for feature, column in schema.categorical.items():
        check_hashes(column.levels)
        arrays[f"levels.{feature}"] = to_bytes(column.levels)
        arrays[f"groups.{feature}"] = column.groups
    header = {
        "n_features": schema.n_features,
        "names": None if schema.names is None else list(schema.names),
        "typed": [[f, c.kind, c.explained_by_grouping, c.zone] for f, c in schema.typed.items()],
        "dtype_runs": [list(run) for run in schema.dtype_runs],
        "from_frame": schema.from_frame,
        "blurred": list(schema.blurred),
        "closed": [f for f, column in schema.categorical.items() if column.is_closed],
        "label_dtypes": [
            "T" if labels.dtype.kind == "T" else labels.dtype.str for labels in schema.classes
        ],
    }
    return header, arrays


def unpack_schema(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Schema:
    """Undo `pack_schema`. Raises ValueError where the parts do not agree."""
    n_features = header["n_features"]
    require(is_count(n_features, 1, MAX_FEATURES), "the schema has no number of features")
    names = None if header["names"] is None else tuple(header["names"])
    require(
        names is None or (set(map(type, names)) == {str} and len(names) == n_features),
        "the schema's names do not match its number of features",
    )
    typed, closed = {}, set(_features(header, "closed"))
    for feature, kind, explained, zone in header["typed"]:
        require(
            is_count(feature, 0, n_features - 1) and feature not in typed and kind in KINDS,
            "the schema has a column of an unknown kind, or out of place",
        )
        require(
            0 <= explained <= 1 and isinstance(zone, str | None),
            f"the schema's feature {feature} has a bad discount or time zone",
        )
        name = names[feature] if names else None
        column = Column(
            name,
            kind,
            explained_by_grouping=float(explained),
            zone=zone,
            is_closed=feature in closed,
        )
        typed[feature] = _with_levels(column, feature, arrays) if kind == CATEGORY else column
    classes = tuple(
        _labels(from_bytes(arrays[f"classes.{output}"]), read_dtype(dtype))
        for output, dtype in enumerate(header["label_dtypes"])
    )
    runs = tuple((count, name) for count, name in header["dtype_runs"])
    require(
        all(is_count(count, 1, n_features) and name in _FEATURE_DTYPES for count, name in runs)
        and sum(count for count, _ in runs) in (0, n_features),
        "the schema's dtypes do not match its features",
    )
    blurred = _features(header, "blurred")
    return Schema(n_features, names, typed, classes, runs, bool(header["from_frame"]), blurred)


def _features(header: Mapping[str, Any], key: str) -> tuple[int, ...]:
    """A list of features, which a file may leave out."""
    features = tuple(header.get(key, ()))
    require(
        all(is_count(feature, 0, header["n_features"] - 1) for feature in features),
        f"the schema's {key} features do not exist",
    )
    return features


def _with_levels(column: Column, feature: int, arrays: Mapping[str, np.ndarray]) -> Column:
    levels, groups = from_bytes(arrays[f"levels.{feature}"]), arrays[f"groups.{feature}"]
    column = dataclasses.replace(column, levels=levels, groups=groups)
    require(
        type(levels) is tuple and column.level_types <= _LEVEL_TYPES,
        f"the levels of feature {feature} are not plain values",
    )
    require(
        groups.dtype == np.uint8
        and groups.shape == (len(levels),)
        and column.n_groups <= MAX_GROUPS,
        f"the groups of feature {feature} do not match its levels",
    )
    check_hashes(levels)
    return column


def _labels(values: list[Any], dtype: np.dtype) -> np.ndarray:
    require(type(values) is list and 0 < len(values) <= MAX_CLASSES, "it has a bad list of labels")
    if dtype.kind in "OV":  # the fields of a record are not stored, so it comes back as a tuple
        check_hashes(values)
        return objects(values)
    require(
        set(map(type, values)) == {_LABEL_TYPES[dtype.kind]} and len(set(values)) == len(values),
        f"its labels are not distinct values of the dtype {dtype}",
    )
    if dtype.kind not in "US":
        return np.array(values, dtype)
    # An array of text pads each label to the longest, so very unequal ones are kept as objects.
    lengths = list(map(len, values))
    is_even = max(lengths) <= max(_PADDED_WIDTH, _MOST_PADDING * sum(lengths) / len(lengths))
    return np.array(values, dtype.kind) if is_even else objects(values)
