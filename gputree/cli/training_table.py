"""A whole file as features and a target, with an account of how each column was read."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.cells import BadCellError, Kind, Selection, infer_kinds, recode, stored_kind
from gputree.cli.source import FileColumn, Source

Task = Literal["classification", "regression"]

_SAMPLE_CELLS = 20_000
_BATCH_ROWS = 1 << 20
_MOST_WHOLE_CLASSES = 20
_MOST_INFERRED_CLASSES = 1000


class Choices(NamedTuple):
    """What the user says about the columns, by name."""

    target: str
    task: Task | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    drop_unlabelled: bool = False


class TrainingTable(NamedTuple):
    features: pa.Table
    target: np.ndarray
    task: Task
    task_reason: str
    readings: list[tuple[str, str]]  # each column's name, and how it was read
    notes: list[str]


def read_training_table(source: Source, choices: Choices) -> TrainingTable:
    if not choices.target:
        raise ValueError("Name the column to predict with --target.")
    names = list(
        dict.fromkeys([choices.target, *choices.drop, *choices.categorical, *choices.numeric])
    )
    named = dict(zip(names, source.find_each(names), strict=True))
    target = named[choices.target]
    left_out = {named[name]: "--drop" for name in choices.drop}
    if target in left_out:
        raise ValueError(f"{target.name!r} is the target, so it cannot be dropped.")
    for column in source.columns:
        # Both are how pandas saves its row numbers, which give a sorted file's target away.
        if not column.name or re.fullmatch(r"__index_level_\d+__", column.name):
            left_out[column] = "it has no name"
    given = {named[name]: Kind.TEXT for name in choices.categorical}
    given |= {named[name]: Kind.NUMBER for name in choices.numeric}
    if choices.task == "regression":
        given[target] = Kind.NUMBER
    kinds, cells = _read(source, [c for c in source.columns if c not in left_out], given)

    cells, notes = _labelled_rows(source, cells, target, choices.drop_unlabelled)
    readings = {column: _describe(kinds[column], values) for column, values in cells.items()}
    notes += [note for column in cells if (note := _doubt(column, cells[column], column in given))]
    labels, task, reason = _target(target, kinds[target], cells.pop(target), choices.task)
    left_out |= {
        c: "it is empty" for c, values in cells.items() if values.null_count == len(values)
    }
    features = pa.table({c.name: values for c, values in cells.items() if c not in left_out})
    if not features.num_columns:
        raise ValueError(f"{source.path} has no column to learn from beside {target.name!r}.")
    readings[target] = f"target: {readings[target]}"
    readings |= {column: f"left out: {why}" for column, why in left_out.items()}
    listed = [(c.name or f"(column {i})", readings[c]) for i, c in enumerate(source.columns, 1)]
    return TrainingTable(features, labels, task, reason, listed, notes)


def _read(
    source: Source, columns: list[FileColumn], given: dict[FileColumn, Kind]
) -> tuple[dict[FileColumn, Kind], dict[FileColumn, pa.ChunkedArray]]:
    """The kinds are those of the whole file, though a column of plain numbers is parsed once."""
    undecided = [column for column in columns if column not in given]
    guessed = set()
    if source.is_csv:
        kinds = infer_kinds(source, undecided, max(100, _SAMPLE_CELLS // len(columns)))
        guessed = {column for column, kind in kinds.items() if kind is Kind.NUMBER}
        kinds |= infer_kinds(source, [column for column in undecided if column not in guessed])
    else:
        kinds = {column: stored_kind(column) for column in undecided}
    kinds = {c: Kind.TEXT if kind is Kind.BLANK else kind for c, kind in (kinds | given).items()}
    while True:
        try:
            selection = Selection(source, [(column, kinds[column]) for column in columns], guessed)
            table = pa.Table.from_batches(list(selection.batches(_BATCH_ROWS)))
            break
        except BadCellError as error:
            if error.column not in guessed:
                raise ValueError(f"{error} For text, pass --categorical.") from error
            guessed.remove(error.column)
            kinds |= infer_kinds(source, [error.column])

    cells = dict(zip(columns, table.columns, strict=True))
    for column, values in cells.items():
        if kinds[column] is Kind.TEXT:
            cells[column] = pa.chunked_array([recode(values, source.level_of)])
        elif pa.types.is_floating(values.type) and pc.any(is_nan := pc.is_nan(values)).as_py():
            cells[column] = pc.if_else(is_nan, None, values)
    return kinds, cells


def _labelled_rows(
    source: Source,
    cells: dict[FileColumn, pa.ChunkedArray],
    target: FileColumn,
    drop_unlabelled: bool,
) -> tuple[dict[FileColumn, pa.ChunkedArray], list[str]]:
    notes = []
    unlabelled = cells[target].is_null().to_numpy()
    if unlabelled.all():
        problem = f"no values in column {target.name!r}" if len(unlabelled) else "no data rows"
        raise ValueError(f"{source.path} has {problem}.")
    if unlabelled.any():
        blank = unlabelled.copy()
        for values in cells.values():
            blank &= values.is_null().to_numpy()
        rows = np.flatnonzero(unlabelled & ~blank)
        if len(rows) and not drop_unlabelled:
            raise ValueError(
                f"{source.path}: {target.name!r} is missing in {len(rows):,} of {len(blank):,} "
                f"rows, first in data row {rows[0] + 1:,}.\nPass --drop-unlabelled to leave those "
                "rows out, or --missing '' if a text such as NA is a real label."
            )
        counts = {"Empty rows": blank.sum(), "Rows without a target": len(rows)}
        notes = [f"{what} left out: {count:,}." for what, count in counts.items() if count]
        cells = {column: values.filter(~unlabelled) for column, values in cells.items()}

    first = next(iter(cells.values()))
    last = first[-1].as_py()
    if isinstance(last, str) and re.fullmatch(r"(grand )?totals?:?", last, re.IGNORECASE):
        is_only_one = pc.sum(pc.equal(first.cast(pa.string()), last)).as_py() == 1
        if is_only_one and source.is_csv:
            raise ValueError(
                f"{source.path} ends with a row of totals ({last!r}). Delete that row."
            )
    return cells, notes


def _target(
    column: FileColumn, kind: Kind, values: pa.ChunkedArray, task: Task | None
) -> tuple[np.ndarray, Task, str]:
    """The labels, the task, and what decided it."""
    name = repr(column.name)
    if kind is Kind.DATE:
        raise ValueError(
            f"The target {name} holds dates. To use them as classes, pass --categorical."
        )
    if kind is Kind.TEXT:
        [text] = values.chunks
        if task is None and len(text.dictionary) > _MOST_INFERRED_CLASSES:
            raise ValueError(
                f"The target {name} has {len(text.dictionary):,} different texts. "
                "If each is a class, pass --task classification."
            )
        labels = np.array(text.dictionary.to_pylist(), object)[text.indices.to_numpy()]
    else:
        labels = values.to_numpy()
    if kind is not Kind.NUMBER:
        return labels, "classification", "--task" if task else f"{name} is {kind.value}"
    if task == "regression":
        return labels, task, "--task"

    distinct = pc.unique(values).to_numpy()
    whole = bool(np.all(np.isfinite(distinct) & (distinct == np.floor(distinct))))
    if task is None and not whole:
        return labels, "regression", f"{name} has fractions"
    reason = "--task" if task else f"{name} has {len(distinct):,} different whole numbers"
    if task is None and len(distinct) > max(2, min(_MOST_WHOLE_CLASSES, len(labels) // 2)):
        return labels, "regression", reason
    if labels.dtype.kind == "f":
        if not whole or np.abs(distinct).max() >= 2**53:
            raise ValueError(
                f"The target {name} has fractions or numbers of 16 digits or more. "
                f"To make each spelling a class, pass --categorical {name}."
            )
        labels = labels.astype(np.int64)
    return labels, "classification", reason


def _describe(kind: Kind, values: pa.ChunkedArray) -> str:
    parts = [kind.value]
    if kind is Kind.TEXT:
        count = len(values.chunk(0).dictionary)
        parts.append(f"{count:,} {'category' if count == 1 else 'categories'}")
    if values.null_count:
        parts.append(f"{values.null_count:,} missing")
    return ", ".join(parts)


def _doubt(column: FileColumn, values: pa.ChunkedArray, is_given: bool) -> str | None:
    """What may surprise the user about a text column."""
    if not pa.types.is_dictionary(values.type):
        return None
    name, levels = repr(column.name), values.chunk(0).dictionary.to_pylist()
    if not is_given and 2 * sum(bool(re.match(r"\W?\d", level)) for level in levels) > len(levels):
        return (
            f"{name} is read as text, such as {levels[0]!r}. If it holds numbers, pass --numeric."
        )
    if len(levels) > max(20, 0.9 * len(values)):
        return f"{name} differs in nearly every row. If it is an id, leave it out with --drop."
    spellings: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().strip(" .")
        if spellings.setdefault(key, level) != level:
            return f"In {name}, {spellings[key]!r} and {level!r} are separate categories."
    return None
