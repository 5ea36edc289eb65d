"""A whole file as features and a target, with an account of how each column was read."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.cells import BadCellError, Kind, Selection, infer_kinds, recode, stored_kind
from gputree.cli.facts import ColumnFacts, Totals, Unlabelled, WholeNumbers
from gputree.cli.kept_rows import KeptRows, Room, in_parts
from gputree.cli.source import FileColumn, Source

Task = Literal["classification", "regression"]

_SAMPLE_CELLS = 20_000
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
    features: Any  # an Arrow table; or, for rows that outgrew their room, a dataset
    target: Any  # an array, or the name of the dataset's column
    n_rows: int
    task: Task
    task_reason: str
    readings: list[tuple[str, str]]  # each column's name, and how it was read
    notes: list[str]


def read_training_table(
    source: Source, choices: Choices, room: Room | None = None
) -> TrainingTable:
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
    columns = [c for c in source.columns if c not in left_out]
    read = _read(source, columns, given, target, room)

    notes = _check_rows(source, read, target, choices.drop_unlabelled)
    readings = {column: facts.describe() for column, facts in read.facts.items()}
    notes += [note for c, facts in read.facts.items() if (note := facts.doubt(c in given))]
    task, reason = _task(read.facts[target], read.numbers, choices.task)
    left_out |= {c: "it is empty" for c, f in read.facts.items() if f.n_missing == f.n_rows}
    fields = {c: field for c, field in zip(columns, read.schema, strict=True) if c not in left_out}
    if len(fields) == 1:
        raise ValueError(f"{source.path} has no column to learn from beside {target.name!r}.")
    if task == "classification" and pa.types.is_floating(fields[target].type):
        fields[target] = fields[target].with_type(pa.int64())
    readings[target] = f"target: {readings[target]}"
    readings |= {column: f"left out: {why}" for column, why in left_out.items()}
    listed = [(c.name or f"(column {i})", readings[c]) for i, c in enumerate(source.columns, 1)]
    rows = read.rows.as_schema(pa.schema(fields.values()))
    X, y = (rows, target.name) if read.rows.files else _apart(rows, target.name)
    return TrainingTable(X, y, read.rows.n_rows, task, reason, listed, notes)


class _Read:
    """A file's labelled rows, and what was found on the way."""

    def __init__(self, selection: Selection, target: FileColumn, room: Room | None) -> None:
        self.facts = {column: ColumnFacts(column.name, kind) for column, kind in selection.kinds}
        self.rows, self.numbers = KeptRows(room), WholeNumbers()
        self.unlabelled, self.totals = Unlabelled(), Totals()
        place = list(self.facts).index(target)
        try:
            for part in in_parts(selection, room):
                self._add(part, selection.source, place)
        except BadCellError:
            self.rows.discard()
            raise

    def _add(self, raw: pa.Table, source: Source, target: int) -> None:
        facts = list(self.facts.values())
        columns = zip(raw.columns, facts, strict=True)
        cells = [_tidy(values, one.kind, source) for values, one in columns]
        batch = pa.record_batch(cells, [one.name for one in facts])
        if (labelled := self.unlabelled.add(batch, target)) is not None:
            batch = batch.filter(labelled)
        for one, values in zip(facts, batch.columns, strict=True):
            one.add(values)
        if facts[target].kind is Kind.NUMBER:
            self.numbers.add(batch[target])
        self.totals.add(batch[0])
        self.rows.add(batch)
        self.schema = batch.schema


def _read(
    source: Source,
    columns: list[FileColumn],
    given: dict[FileColumn, Kind],
    target: FileColumn,
    room: Room | None,
) -> _Read:
    """The kinds are those of the whole file, though plain numbers and dates are parsed once."""
    if room:
        source.keep_within(room.size)
    undecided = [column for column in columns if column not in given]
    guessed = set()
    if source.is_csv:
        kinds = infer_kinds(source, undecided, max(100, _SAMPLE_CELLS // len(columns)))
        guessed = {column for column, kind in kinds.items() if kind in (Kind.NUMBER, Kind.DATE)}
        kinds |= infer_kinds(source, [column for column in undecided if column not in guessed])
    else:
        kinds = {column: stored_kind(column) for column in undecided}
    kinds = {c: Kind.TEXT if kind is Kind.BLANK else kind for c, kind in (kinds | given).items()}
    while True:
        try:
            return _Read(Selection(source, [(c, kinds[c]) for c in columns], guessed), target, room)
        except BadCellError as error:
            if error.column not in guessed:
                raise ValueError(f"{error} For text, pass --categorical.") from error
            guessed.remove(error.column)
            kinds |= infer_kinds(source, [error.column])


def _tidy(values: pa.ChunkedArray, kind: Kind, source: Source) -> pa.Array:
    if kind is Kind.TEXT:
        return recode(values, source.level_of)
    if pa.types.is_floating(values.type) and pc.any(is_nan := pc.is_nan(values)).as_py():
        values = pc.if_else(is_nan, None, values)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def _check_rows(source: Source, read: _Read, target: FileColumn, may_drop: bool) -> list[str]:
    """Returns notes on the rows that were left out."""
    found = read.unlabelled
    if not read.rows.n_rows:
        problem = f"no values in column {target.name!r}" if found.n_rows else "no data rows"
        raise ValueError(f"{source.path} has {problem}.")
    if found.n_others and not may_drop:
        raise ValueError(
            f"{source.path}: {target.name!r} is missing in {found.n_others:,} of {found.n_rows:,} "
            f"rows, first in data row {found.first_other + 1:,}.\nPass --drop-unlabelled to leave "
            "those rows out, or --missing '' if a text such as NA is a real label."
        )
    if source.is_csv and (last := read.totals.last_row()):
        raise ValueError(f"{source.path} ends with a row of totals ({last!r}). Delete that row.")
    counts = {"Empty rows": found.n_empty, "Rows without a target": found.n_others}
    return [f"{what} left out: {count:,}." for what, count in counts.items() if count]


def _task(target: ColumnFacts, numbers: WholeNumbers, task: Task | None) -> tuple[Task, str]:
    """With what decided it."""
    name, kind = repr(target.name), target.kind
    if kind is Kind.DATE:
        raise ValueError(
            f"The target {name} holds dates. To use them as classes, pass --categorical."
        )
    if task is None and len(target.levels) > _MOST_INFERRED_CLASSES:
        raise ValueError(
            f"The target {name} has {len(target.levels):,} different texts. "
            "If each is a class, pass --task classification."
        )
    if kind is not Kind.NUMBER:
        return "classification", "--task" if task else f"{name} is {kind.value}"
    if task == "regression":
        return task, "--task"
    if task is None and not numbers.are_whole:
        return "regression", f"{name} has fractions"
    distinct = numbers.distinct()
    reason = "--task" if task else f"{name} has {len(distinct):,} different whole numbers"
    if task is None and len(distinct) > max(2, min(_MOST_WHOLE_CLASSES, target.n_rows // 2)):
        return "regression", reason
    if distinct.dtype.kind == "f" and (not numbers.are_whole or np.abs(distinct).max() >= 2**53):
        raise ValueError(
            f"The target {name} has fractions or numbers of 16 digits or more. "
            f"To make each spelling a class, pass --categorical {name}."
        )
    return "classification", reason


def _apart(rows: pa.Table, target: str) -> tuple[pa.Table, np.ndarray]:
    labels = rows[target]
    if pa.types.is_dictionary(labels.type):
        text = labels.combine_chunks()
        y = np.array(text.dictionary.to_pylist(), object)[text.indices.to_numpy()]
    else:
        y = labels.to_numpy()
    return rows.drop_columns(target), y
