"""A whole file as features and a target, with an account of how each column was read."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.bad_cells import BadCells
from gputree.cli.cells import Kind, Selection, infer_kinds, recode, stored_kinds
from gputree.cli.facts import MOST_WHOLE_CLASSES, ColumnFacts
from gputree.cli.kept_rows import KeptRows, in_parts
from gputree.cli.source import FileColumn, Source

Task = Literal["classification", "regression"]

_SAMPLE_CELLS = 20_000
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
    target_name: str
    n_rows: int
    task: Task
    task_reason: str
    readings: list[tuple[str, str]]  # each column's name, and how it was read
    notes: list[str]


def read_training_table(source: Source, choices: Choices) -> TrainingTable:
    named = source.find([choices.target, *choices.drop, *choices.categorical, *choices.numeric])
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
    read = _read(source, columns, given, target, choices.drop_unlabelled)

    counts = {"Empty rows": read.n_empty, "Rows without a target": read.n_unlabelled}
    notes = [f"{what} left out: {count:,}." for what, count in counts.items() if count]
    readings = {column: facts.describe() for column, facts in read.facts.items()}
    notes += [note for c, facts in read.facts.items() if (note := facts.doubt(c in given))]
    task, reason = _task(read.facts[target], choices.task)
    left_out |= {c: "it is empty" for c, f in read.facts.items() if f.n_missing == f.n_rows}
    fields = {c: field for c, field in zip(columns, read.schema, strict=True) if c not in left_out}
    if len(fields) == 1:
        raise ValueError(f"{source.name} has no column to learn from beside {target.name!r}.")
    if task == "classification" and pa.types.is_floating(fields[target].type):
        fields[target] = fields[target].with_type(pa.int64())
    readings |= {column: f"left out: {why}" for column, why in left_out.items()}
    listed = [(c.name or f"(column {i})", readings[c]) for i, c in enumerate(source.columns, 1)]
    rows = read.rows.as_schema(pa.schema(fields.values()))
    X, y = (rows, target.name) if read.rows.files else _apart(rows, target.name)
    return TrainingTable(X, y, target.name, read.rows.n_rows, task, reason, listed, notes)


class _Read:
    """The labelled rows, and what was found on the way."""

    def __init__(self, selection: Selection, target: FileColumn) -> None:
        self.selection, self.source, self.target = selection, selection.source, target
        self.facts = {c: ColumnFacts(c.name, kind, c == target) for c, kind in selection.kinds}
        self.rows = KeptRows(self.source.room)
        self.n_rows = self.n_empty = self.n_unlabelled = self.first_unlabelled = 0
        try:
            for part in in_parts(selection.batches, len(self.facts), self.source.room):
                self._add(part)
        except BadCells:
            self.rows.discard()
            raise

    def _add(self, raw: pa.Table) -> None:
        columns = zip(raw.columns, self.facts.values(), strict=True)
        batch = pa.record_batch({f.name: _tidy(cells, f.kind, self.source) for cells, f in columns})
        if batch[self.target.name].null_count:
            labelled = batch[self.target.name].is_valid().to_numpy(False)
            filled = np.any([c.is_valid().to_numpy(False) for c in batch.filter(~labelled)], 0)
            if filled.any() and not self.n_unlabelled:
                self.first_unlabelled = self.n_rows + 1 + int(np.flatnonzero(~labelled)[filled][0])
            self.n_unlabelled += int(filled.sum())
            self.n_empty += int((~filled).sum())
            batch = batch.filter(labelled)
        for facts, values in zip(self.facts.values(), batch.columns, strict=True):
            facts.add(values)
        self.n_rows += len(raw)
        self.rows.add(batch)
        self.schema = batch.schema

    def problems(self, may_drop: bool) -> Iterator[str]:
        source, name = self.source, repr(self.target.name)
        if not self.rows.n_rows:
            lacking = f"values in column {name}" if self.n_rows else "data rows"
            yield f"{source.name} has no {lacking}."
        elif self.n_unlabelled and not may_drop:
            yield (
                f"{source.name}: {name} is missing in {self.n_unlabelled:,} of {self.n_rows:,} "
                f"rows, first in {source.where(self.first_unlabelled)}.\nPass --drop-unlabelled to "
                "leave those rows out, or --missing '' if a text such as NA is a real label."
            )
        if self.selection.ends_with_totals:
            yield f"{source.name} ends with a row of totals. Delete that row."


def _read(
    source: Source,
    columns: list[FileColumn],
    given: dict[FileColumn, Kind],
    target: FileColumn,
    may_drop: bool,
) -> _Read:
    """The kinds are those of the whole file, though plain numbers and dates are parsed once."""
    undecided, guessed = [column for column in columns if column not in given], set()
    if source.is_csv:
        kinds = infer_kinds(source, undecided, max(10, _SAMPLE_CELLS // len(columns)))
        guessed = {column for column, kind in kinds.items() if kind in (Kind.NUMBER, Kind.DATE)}
        kinds |= infer_kinds(source, [column for column in undecided if column not in guessed])
    else:
        kinds = stored_kinds(undecided)
    kinds, problems, read = kinds | given, [], None
    while read is None:
        chosen = [(c, Kind.TEXT if kinds[c] is Kind.BLANK else kinds[c]) for c in columns]
        try:
            read = _Read(Selection(source, chosen, guessed), target)
        except BadCells as error:
            if doubted := guessed & error.columns:
                kinds |= infer_kinds(source, list(doubted))
                guessed -= doubted
            else:  # as text they can be read on, to find what else is wrong
                problems.append(f"{error} For text, pass --categorical.")
                kinds |= dict.fromkeys(error.columns, Kind.TEXT)
    if problems := [*problems, *read.problems(may_drop)]:
        raise ValueError("\n".join(problems))
    return read


def _tidy(values: pa.ChunkedArray, kind: Kind, source: Source) -> pa.Array:
    if kind is Kind.TEXT:
        return recode(values, source.level_of)
    if pa.types.is_floating(values.type) and pc.any(is_nan := pc.is_nan(values)).as_py():
        values = pc.if_else(is_nan, None, values)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def _task(target: ColumnFacts, task: Task | None) -> tuple[Task, str]:
    """With what decided it."""
    name, kind, count = repr(target.name), target.kind, len(target.levels)
    if kind is Kind.DATE:
        raise ValueError(f"The target {name} holds dates. For classes, pass --categorical.")
    if kind is not Kind.NUMBER:
        if task is None and count > _MOST_INFERRED_CLASSES:
            raise ValueError(
                f"The target {name} has {count:,} different texts. "
                "If each is a class, pass --task classification."
            )
        return "classification", "--task" if task else f"{name} is {kind}"
    if task == "regression" or not (task or target.are_whole):
        return "regression", "--task" if task else f"{name} has fractions"
    most = max(2, min(MOST_WHOLE_CLASSES, target.n_rows // 2))
    if task is None and count > most:
        return "regression", f"{name} has over {most} different whole numbers"
    if not target.are_whole or target.is_blurred:
        raise ValueError(
            f"The target {name} has fractions or numbers of 16 digits or more. "
            f"To make each spelling a class, pass --categorical {name}."
        )
    return "classification", "--task" if task else f"{name} has {count} different whole numbers"


def _apart(rows: pa.Table, target: str) -> tuple[pa.Table, np.ndarray]:
    labels = rows[target]
    if pa.types.is_dictionary(labels.type):
        text = labels.combine_chunks()
        y = np.array(text.dictionary.to_pylist(), object)[text.indices.to_numpy()]
    else:
        y = labels.to_numpy()
    return rows.drop_columns(target), y
