"""A container as the kernels' table: learning the schema at fit, and obeying it afterwards."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from gputree.backends import array_module
from gputree.data.cells import Cells, Coded, read_cells, read_coded, read_long_texts
from gputree.data.containers import Container, Vector, align
from gputree.data.evidence import Evidence
from gputree.data.levels import encode_left_out, encode_levels, learn_levels
from gputree.data.ordering import encode_ordered, find_kind, put_in_order
from gputree.data.precision import (
    blocks_by_first_feature,
    blurred_by_float32,
    rounded_integers,
    sample_step,
    warn_of_rounded,
)
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER, Column, Schema
from gputree.data.stand_ins import View
from gputree.data.values import BLANK, TEXT
from gputree.kernels.table import Array, Table


def learn_table(
    container: Container,
    categorical_features: Any,
    targets: np.ndarray,
    classes: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
    n_threads: int = 1,
) -> tuple[Schema, Table]:
    """The schema of the training rows, and those rows as it reads them."""
    n_features, names = container.n_features, container.names
    rule = categorical_features if isinstance(categorical_features, str) else None
    listed = set() if rule else listed_features(categorical_features, container)
    evidence = Evidence(targets, tuple(map(len, classes)), weights)
    typed, data, texts = flag_columns(container), {}, read_long_texts(container, n_threads)
    for feature in sorted(listed.union(container.outside_matrix())):
        name = names[feature] if names else None
        with blaming(name, feature):
            read = read_coded if feature in listed else read_cells
            cells = texts.pop(feature, None) or read(container.vector(feature))
            kind = CATEGORY if feature in listed else choose_kind(cells, rule)
            if isinstance(cells, Coded) and kind == CATEGORY:
                typed[feature], data[feature] = learn_levels(name, cells, evidence)
            else:
                kind, data[feature], zone = put_in_order(cells, kind)
                if kind not in (NUMBER, BLANK):
                    typed[feature] = Column(name, kind, zone=zone)
    table = assemble(container, data)
    warn_of_rounded(rounded_integers(table), names)
    origin = dtype_runs(container, table, data), container.is_frame
    schema = Schema(n_features, names, dict(sorted(typed.items())), classes, *origin)
    return with_blurred(schema, table, sample_step(container.n_rows)), table


def with_blurred(schema: Schema, table: Table, step: int) -> Schema:
    """Levels, and integers that a matrix holds as floats, are not blurred."""
    if not (found := blurred_by_float32(table, step)):
        return schema
    dtypes, levels = schema.dtypes, schema.categorical
    return replace(
        schema, blurred=tuple(f for f in found if dtypes[f] == np.float64 and f not in levels)
    )


def encode_table(
    container: Container,
    schema: Schema,
    model: str,
    first_row: int = 0,
    encode: Callable[[Coded, Column, int], Array] = encode_levels,
) -> Table:
    """The rows as `model`, which has this schema, reads them. `encode` is for categories."""
    container = align(container, schema, model)
    outside, data = container.outside_matrix(), {}
    if not outside and schema.is_numeric:
        return Table((container.matrix,))
    for feature in sorted({*outside, *schema.categorical, *schema.timed}):
        column = schema.column(feature)
        with blaming(column.name, feature):
            vector = container.vector(feature)
            data[feature] = encode_column(vector, column, feature, first_row, encode)
    return assemble(container, data)


def encode_column(
    vector: Vector,
    column: Column,
    feature: int,
    first_row: int = 0,
    encode: Callable[[Coded, Column, int], Array] = encode_levels,
) -> Array:
    if column.kind == CATEGORY:
        return encode(read_coded(vector), column, feature)
    return encode_ordered(read_cells(vector), column.kind, first_row)


def without_own_targets(
    container: Container, schema: Schema, table: Table, evidence: Evidence, view: View
) -> Table:
    """The training table, with stand-ins for the levels that a row's own target placed."""
    container, blocks = align(container, schema, "The model"), list(table.blocks)
    for place, (feature, block) in enumerate(blocks_by_first_feature(table)):
        column = schema.categorical.get(feature)
        if column and column.explained_by_grouping:
            groups = encode_left_out(read_coded(container.vector(feature)), column, evidence, view)
            blocks[place] = array_module(block).asarray(groups)[:, None]
    return Table(tuple(blocks))


def flag_columns(container: Container) -> dict[int, Column]:
    """The matrix's boolean columns."""
    matrix, names = container.matrix, container.names
    if container.letters is not None:
        features = np.flatnonzero(container.letters == "?").tolist()
        return {f: Column(names[f] if names else None, BOOLEAN) for f in features}
    if matrix is not None and matrix.dtype.kind == "b":
        return dict.fromkeys(range(container.n_features), Column(kind=BOOLEAN))
    return {}


def dtype_runs(
    container: Container, table: Table, data: dict[int, Array]
) -> tuple[tuple[int, str], ...]:
    """Of the columns as they came, though a frame's matrix holds them all in one dtype."""
    if container.letters is None:
        by_dtype = groupby(table.blocks, attrgetter("dtype"))
        return tuple((sum(b.shape[1] for b in blocks), dtype.name) for dtype, blocks in by_dtype)
    letters = container.letters.copy()
    if (flags := letters == "?").any():  # with gaps they count as floats, as when read alone
        held = container.matrix[:, flags[letters != ""]]  # type: ignore[index]
        letters[flags] = np.where((held != held).any(0), "f", "?")
    letters[list(data)] = [column.dtype.char for column in data.values()]
    return runs_of_letters(letters)


def runs_of_letters(letters: np.ndarray) -> tuple[tuple[int, str], ...]:
    """`Schema.dtype_runs`, from NumPy's letter for each feature's dtype."""
    starts = np.flatnonzero(np.r_[True, letters[1:] != letters[:-1]])
    names = {letter: np.dtype(letter).name for letter in np.unique(letters).tolist()}
    counts = np.diff(starts, append=len(letters)).tolist()
    return tuple(zip(counts, map(names.__getitem__, letters[starts].tolist()), strict=True))


@contextlib.contextmanager
def blaming(name: str | None, feature: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {name or feature!r} of X: {str(error).rstrip('.')}.") from error


def listed_features(given: Any, container: Container) -> set[int]:
    """The features that a mask, positions or names pick."""
    picks = [] if given is None else np.asarray(given, object).tolist()
    if picks and all(isinstance(pick, (bool, np.bool_)) for pick in picks):
        if len(picks) != container.n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(picks)} values, but X has "
                f"{container.n_features} columns."
            )
        return set(np.flatnonzero(picks).tolist())
    places = {name: place for place, name in enumerate(container.names or ())}
    for pick in picks:
        if isinstance(pick, str):
            if pick not in places:
                raise ValueError(f"categorical_features names {pick!r}, but X has no such column.")
        elif not (isinstance(pick, (int, np.integer)) and 0 <= pick < container.n_features):
            raise ValueError(
                f"categorical_features holds {pick!r}, which is neither a column's name nor a "
                f"position from 0 to {container.n_features - 1}."
            )
    return {places[pick] if isinstance(pick, str) else int(pick) for pick in picks}


def choose_kind(cells: Cells, rule: str | None) -> str:
    """Of a column that is not listed. Text that may not be categorical has to spell numbers."""
    if not isinstance(cells, Coded):
        return cells.kind
    if rule and cells.declared:
        return CATEGORY
    if (kind := find_kind(cells)) in (TEXT, BLANK):
        return CATEGORY if rule == "auto" else NUMBER
    return kind


def assemble(container: Container, data: dict[int, Array]) -> Table:
    """The columns in `data`, and between them whatever the container's matrix holds."""
    matrix, letters, blocks = container.matrix, container.letters, []
    start = lacking = 0
    for feature in (*sorted(data), container.n_features):
        if matrix is not None and start < feature:
            blocks.append(matrix[:, start - lacking : feature - lacking] if data else matrix)
        if feature in data:
            blocks.append(data[feature][:, None])
            lacking += letters is not None and not letters[feature]
        start = feature + 1
    if on_device := [block for block in blocks if array_module(block) is not np]:
        blocks = list(map(array_module(on_device[0]).asarray, blocks))
    return Table(tuple(blocks))
