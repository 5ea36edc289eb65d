"""A source's columns as the kernels' table: learning the schema at fit, obeying it afterwards."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from gputree.backends import array_module, to_host
from gputree.data.cells import Cells, Coded, Ordered, put_in_order
from gputree.data.grouping import LevelTargets, group_levels, groups_without_own_target
from gputree.data.precision import (
    blocks_by_first_feature,
    blurred_by_float32,
    warn_of_rounded_integers,
)
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER, Column, Schema
from gputree.data.sources import Source, code_column
from gputree.data.values import BLANK, TEXT, kind_of, plain_values
from gputree.kernels.table import MAX_GROUPS, Array, Table

MAX_LEVELS = 2**24


def learn_table(
    source: Source,
    categorical_features: Any,
    targets: np.ndarray,
    classes: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
) -> tuple[Schema, Table]:
    rule = categorical_features if isinstance(categorical_features, str) else None
    chosen = set() if rule else _chosen(categorical_features, source)
    typed, data = {}, {}
    if source.matrix is not None and source.matrix.dtype.kind == "b":
        typed = dict.fromkeys(range(source.n_features), Column(kind=BOOLEAN))
    for feature in sorted(chosen) if source.matrix is not None else range(source.n_features):
        name = source.names[feature] if source.names else None
        with _blaming(name, feature):
            cells = source.cells(feature, coded=feature in chosen)
            if isinstance(cells, Coded) and (feature in chosen or _is_categorical(cells, rule)):
                n_classes = tuple(map(len, classes))
                learned = _learn_levels(name, cells, targets, n_classes, weights)
                typed[feature], data[feature] = learned
                continue
            kind, data[feature], zone = _ordered(cells)
            if kind not in (NUMBER, BLANK):
                typed[feature] = Column(name, kind, zone=zone)
    table = _assemble(source, data)
    dtypes = tuple((block.shape[1], block.dtype.name) for block in table.blocks)
    warn_of_rounded_integers(table, source.names)
    origin = dtypes, source.is_frame, blurred_by_float32(table)
    return Schema(source.n_features, source.names, typed, classes, *origin), table


def encode_table(source: Source, schema: Schema, model: str) -> Table:
    """The table as `model`, which has this schema, reads it."""
    source = align(source, schema, model)
    if source.matrix is not None and schema.is_numeric:
        return Table((source.matrix,))
    data = {}
    for feature in schema.typed if source.matrix is not None else range(schema.n_features):
        column = schema.column(feature)
        with _blaming(column.name, feature):
            if column.kind == CATEGORY:
                data[feature] = _groups(column, *_find_levels(source, feature, column))
            else:
                data[feature] = _of_kind(_ordered(source.cells(feature)), column.kind)
    return _assemble(source, data)


def without_own_targets(
    source: Source, schema: Schema, table: Table, targets: np.ndarray, weights: np.ndarray | None
) -> Table:
    """The training table, with no row's group chosen by that row's own target."""
    source, blocks = align(source, schema, "The model"), list(table.blocks)
    for place, (feature, _) in enumerate(blocks_by_first_feature(table)):
        column = schema.categorical.get(feature)
        if column and column.leak:
            codes, numbers = _find_levels(source, feature, column)
            levels, n_classes = numbers.take(to_host(codes)), tuple(map(len, schema.classes))
            found = LevelTargets(levels, len(column.levels), targets, n_classes, weights)
            groups = groups_without_own_target(found, column.groups)
            blocks[place] = array_module(blocks[place]).asarray(groups)[:, None]
    return Table(tuple(blocks))


def align(source: Source, schema: Schema, model: str) -> Source:
    """The source's columns in the schema's order: by name if both have names."""
    if source.names is None or schema.names is None or source.names == schema.names:
        if source.n_features != schema.n_features:
            raise ValueError(
                f"X has {source.n_features} features, but {model} is expecting "
                f"{schema.n_features} features as input."
            )
        return source
    places = {name: place for place, name in enumerate(source.names)}
    if absent := [name for name in schema.names if name not in places]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        raise ValueError(
            f"X lacks the column(s) {', '.join(map(repr, absent[:5]))}{more}, which {model} was "
            "fitted on. Add or rename them; a column of missing values will do."
        )
    order = [places[name] for name in schema.names]
    matrix = None if source.matrix is None else source.matrix[:, order]
    return Source(
        source.n_rows, len(order), schema.names, lambda f: source.column(order[f]), matrix
    )


@contextlib.contextmanager
def _blaming(name: str | None, feature: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {name or feature!r} of X: {str(error).rstrip('.')}.") from error


def _chosen(given: Any, source: Source) -> set[int]:
    """The features that a mask, positions or names pick."""
    picks = [] if given is None else np.asarray(given, object).tolist()
    if picks and all(isinstance(pick, (bool, np.bool_)) for pick in picks):
        if len(picks) != source.n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(picks)} values, but X has "
                f"{source.n_features} columns."
            )
        return set(np.flatnonzero(picks).tolist())
    places = {name: place for place, name in enumerate(source.names or ())}
    for pick in picks:
        if isinstance(pick, str):
            if pick not in places:
                raise ValueError(f"categorical_features names {pick!r}, but X has no such column.")
        elif not (isinstance(pick, (int, np.integer)) and 0 <= pick < source.n_features):
            raise ValueError(
                f"categorical_features holds {pick!r}, which is neither a column's name nor a "
                f"position from 0 to {source.n_features - 1}."
            )
    return {places[pick] if isinstance(pick, str) else int(pick) for pick in picks}


def _is_categorical(cells: Coded, rule: str | None) -> bool:
    if rule == "auto" and not cells.declared:
        return kind_of(set(map(type, plain_values(cells.values)))) in (TEXT, BLANK)
    return rule is not None and cells.declared


def _ordered(cells: Cells) -> Ordered:
    return put_in_order(cells) if isinstance(cells, Coded) else cells


def _of_kind(cells: Ordered, fitted: str) -> Array:
    alike = cells.kind == fitted or {cells.kind, fitted} == {NUMBER, BOOLEAN}
    if not alike and bool((cells.data == cells.data).any()):
        raise _wrong_kind(cells.kind, fitted)
    return cells.data


def _wrong_kind(given: str, fitted: str) -> ValueError:
    return ValueError(
        f"it holds {given} values, but held {fitted} values at fit. Convert it to that type"
    )


def _learn_levels(
    name: str | None,
    cells: Coded,
    targets: np.ndarray,
    n_classes: tuple[int, ...],
    weights: np.ndarray | None,
) -> tuple[Column, Array]:
    if len(cells.values) > MAX_LEVELS:
        raise ValueError(
            f"it has {len(cells.values):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Drop it if it only names the rows"
        )
    seen = values = plain_values(cells.values)
    n_rows = len(targets) if weights is None else np.count_nonzero(weights)
    if cells.declared or n_rows < len(targets):
        # A level that no row of positive weight has is unseen.
        codes = to_host(cells.codes)
        used = np.zeros(len(values) + 1, bool)
        used[codes if weights is None or n_rows == len(targets) else codes[weights > 0]] = True
        seen = [values[code] for code in np.flatnonzero(used[:-1]).tolist()]
    levels = _sorted(set(seen) - {None})
    numbers = _level_numbers(values, {level: k for k, level in enumerate(levels)})
    if len(levels) <= MAX_GROUPS:
        column = Column(name, CATEGORY, levels, np.arange(len(levels), dtype=np.uint8))
    else:
        rows = numbers.take(to_host(cells.codes))
        found = LevelTargets(rows, len(levels), targets, n_classes, weights)
        groups, n_by_target = group_levels(found)
        column = Column(name, CATEGORY, levels, groups, n_by_target / int(n_rows))
    return column, _groups(column, cells.codes, numbers)


def _sorted(levels: set[Any]) -> tuple[Any, ...]:
    try:
        return tuple(sorted(levels))
    except TypeError:
        return tuple(sorted(levels, key=lambda level: (type(level).__name__, level)))


def _level_numbers(values: Sequence[Any], index: dict[Any, int]) -> np.ndarray:
    """Each value's level, and last that of code -1. Missing and unseen are one past the levels."""
    found = map(index.get, [*values, None], repeat(len(index)))
    return np.fromiter(found, np.intp, len(values) + 1)


def _find_levels(source: Source, feature: int, column: Column) -> tuple[Array, np.ndarray]:
    """Each row's code, and each code's level."""
    codes, values, _ = code_column(source.column(feature))
    values = plain_values(values)
    given, fitted = kind_of(set(map(type, values))), kind_of(column.level_types)
    alike = given == fitted or {given, fitted} == {NUMBER, BOOLEAN} or BLANK in (given, fitted)
    # Every value would be unseen, which is a slip of type and not a table of new levels.
    if not alike and column.level_types.isdisjoint(map(type, values)):
        raise _wrong_kind(given, fitted)
    return codes, _level_numbers(values, column.level_numbers)


def _groups(column: Column, codes: Array, numbers: np.ndarray) -> Array:
    known = numbers < len(column.levels)
    lookup = np.full(len(numbers), np.nan, np.float32)
    lookup[known] = column.groups[numbers[known]]
    return array_module(codes).asarray(lookup).take(codes)


def _assemble(source: Source, data: dict[int, Array]) -> Table:
    """The columns in `data`, and between them whatever the source's matrix holds."""
    matrix, blocks, start = source.matrix, [], 0
    for feature in (*sorted(data), source.n_features):
        if matrix is not None and start < feature:
            blocks.append(matrix[:, start:feature] if data else matrix)
        if feature in data:
            blocks.append(data[feature][:, None])
        start = feature + 1
    if on_device := [block for block in blocks if not isinstance(block, np.ndarray)]:
        blocks = list(map(array_module(on_device[0]).asarray, blocks))
    return Table(tuple(blocks))
