"""What one pass over batches finds in X: summaries that merge, and the columns that follow.

A batch judges each column as if it were the whole table. Batches that agree settle it. Where they
differ, the counts of the distinct values decide, as they do in memory. A batch of numbers or dates
keeps no such counts, so a column whose batches differ may need a further pass.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gputree.backends import to_host
from gputree.data.cells import Cells, Coded, read_cells, read_coded
from gputree.data.containers import Container, Vector
from gputree.data.encoding import (
    assemble,
    blaming,
    choose_kind,
    dtype_runs,
    flag_columns,
    listed_features,
)
from gputree.data.levels import LevelCounts
from gputree.data.ordering import encode_ordered, put_in_order, spells_only_gaps
from gputree.data.precision import rounded_integers, sample_step
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER
from gputree.kernels.table import Array, Table

COUNTED = "counted"  # in place of a kind: count the column's values, for those to decide
_FEW_VALUES = 256  # text that spells numbers keeps so many, in case another batch has words


class Questions(NamedTuple):
    n_rows: int  # of the whole table
    categorical_features: Any
    kinds: Mapping[int, str]  # by feature, where an earlier pass or an earlier fit has settled it
    other_kind: str | None = None  # of every other column, if that is settled too

    @property
    def rule(self) -> str | None:
        return self.categorical_features if isinstance(self.categorical_features, str) else None


@dataclasses.dataclass
class Seen:
    """A column, in those batches where it is not plain numbers."""

    kinds: set[str]  # one from each batch that is not all gaps
    levels: LevelCounts | None = None
    is_counted: bool = True  # whether `levels` has every value
    is_settled: bool = False  # whether its kind was not in question
    zone: str | None = None
    n_spelled: int = 0  # values read from text
    n_doubtful: int = 0  # rows of batches in which some text could not be read

    def add(self, other: "Seen") -> None:
        self.kinds |= other.kinds
        self.is_counted &= other.is_counted
        self.zone = self.zone or other.zone
        self.n_spelled += other.n_spelled
        self.n_doubtful += other.n_doubtful
        if not self.is_counted:
            self.levels = None
        elif self.levels and other.levels:
            self.levels.add(other.levels)
        else:
            self.levels = self.levels or other.levels
        is_ordered = self.kinds and self.kinds.isdisjoint((CATEGORY, COUNTED))
        if is_ordered and self.levels and len(self.levels.values) > _FEW_VALUES:
            self.levels, self.is_counted = None, False

    def kind(self, rule: str | None) -> str:
        """Of the whole column, or `COUNTED` if that takes another pass."""
        kinds = {NUMBER} if self.kinds == {BOOLEAN, NUMBER} and not self.n_spelled else self.kinds
        if self.is_settled:
            return next(iter(kinds))
        if self.is_counted and self.levels:
            return choose_kind(self.levels.as_cells(), rule)
        is_clear = not self.n_doubtful or self.n_spelled > self.n_doubtful
        return next(iter(kinds)) if len(kinds) == 1 and is_clear else COUNTED

    def was_read_as(self, kind: str) -> bool:
        if kind in (CATEGORY, COUNTED):
            return self.is_counted
        return not self.n_doubtful and self.kinds <= {kind, BOOLEAN if kind == NUMBER else kind}


@dataclasses.dataclass
class Survey:
    names: tuple[str, ...] | None
    is_frame: bool
    letters: np.ndarray  # by feature, NumPy's letter for its dtype as the kernels read it
    is_plain: np.ndarray  # by feature, whether some batch holds it as plain numbers
    has_numbers: np.ndarray  # and whether one of those is not NaN
    seen: dict[int, Seen]
    samples: list[Array]  # the rows of the whole table's sample for `precision`, as float64
    rounded: set[int]  # the `rounded_integers` of any one batch

    def add(self, other: "Survey", first_row: int) -> None:
        if self.names != other.names or len(self.letters) != len(other.letters):
            raise ValueError(
                f"The batch of X that starts at row {first_row:,} has other columns than the "
                "first. Give them all the same columns, in the same order."
            )
        for feature in np.flatnonzero(self.letters != other.letters).tolist():
            dtype = np.promote_types(self.letters[feature], other.letters[feature])
            self.letters[feature] = dtype.char
        self.is_plain |= other.is_plain
        self.has_numbers |= other.has_numbers
        self.samples += other.samples
        self.rounded |= other.rounded
        for feature, seen in other.seen.items():
            if self.seen.setdefault(feature, seen) is not seen:
                with blaming(self.name(feature), feature):
                    self.seen[feature].add(seen)

    def name(self, feature: int) -> str | None:
        return self.names[feature] if self.names else None

    def kinds(self, rule: str | None) -> dict[int, str]:
        """After the last batch, of the columns that are not plain numbers in all of them."""
        for feature, seen in self.seen.items():
            if self.has_numbers[feature] or (self.is_plain[feature] and not seen.kinds):
                seen.add(Seen({NUMBER}, is_counted=False))
        return {feature: self.seen[feature].kind(rule) for feature in sorted(self.seen)}

    def sample(self) -> Table:
        stack = sparse.vstack if any(map(sparse.issparse, self.samples)) else np.vstack
        rows = stack(self.samples)
        return Table((sparse.csr_array(rows) if sparse.issparse(rows) else rows,))


def survey_batch(
    container: Container, first_row: int, weights: np.ndarray | None, asked: Questions
) -> Survey:
    names, kinds = container.names, dict(asked.kinds)
    if not asked.rule:
        kinds |= dict.fromkeys(listed_features(asked.categorical_features, container), CATEGORY)
    seen = {feature: Seen({BOOLEAN}, is_counted=False) for feature in flag_columns(container)}
    has_numbers, data = _has_numbers(container), {}
    for feature in sorted({*kinds, *container.outside_matrix()}):
        kind = kinds.get(feature, asked.other_kind)
        with blaming(names[feature] if names else None, feature):
            cells = _read(container.vector(feature), kind, asked)
            if kind is None and not isinstance(cells, Coded) and cells.kind == NUMBER:
                data[feature], has_numbers[feature] = cells.data, _has_a_number(cells.data)
                continue
            seen[feature], numbers = _see(cells, kind, asked.rule, first_row, weights)
            data[feature] = (
                np.broadcast_to(np.nan, container.n_rows) if numbers is None else numbers
            )
    is_plain = np.ones(container.n_features, bool)
    is_plain[list(seen)] = False
    table = assemble(container, data)
    counts, dtypes = zip(*dtype_runs(container, table, data), strict=True)
    letters = np.repeat([np.dtype(name).char for name in dtypes], counts)
    has_numbers &= is_plain
    precision = _sample(table, first_row, asked.n_rows), set(rounded_integers(table))
    return Survey(names, container.is_frame, letters, is_plain, has_numbers, seen, *precision)


def _read(vector: Vector, kind: str | None, asked: Questions) -> Cells:
    if kind in (CATEGORY, COUNTED):
        return read_coded(vector)
    if kind is None or asked.other_kind:
        return read_cells(vector)
    # Batches differed, so the whole column is mixed. A blank text has this part read as it is.
    cells = read_coded(vector)
    return Coded(cells.codes, [*cells.values, ""])


def _see(
    cells: Cells, kind: str | None, rule: str | None, first_row: int, weights: np.ndarray | None
) -> tuple[Seen, Array | None]:
    """With the numbers that the cells stand for, if they do."""
    if kind is not None and kind not in (CATEGORY, COUNTED):
        return Seen({kind}, is_settled=True), encode_ordered(cells, kind, first_row)
    if not isinstance(cells, Coded):
        return Seen({cells.kind}, is_counted=False, zone=cells.zone), cells.data
    if kind is not None:
        return Seen({kind}, LevelCounts(cells, weights), is_settled=kind == CATEGORY), None
    if spells_only_gaps(cells):
        return Seen(set(), LevelCounts(cells, weights)), None
    kind = choose_kind(cells, rule)
    if kind == CATEGORY:
        return Seen({kind}, LevelCounts(cells, weights)), None
    seen = Seen({kind}, is_counted=len(cells.values) <= _FEW_VALUES)
    seen.levels = LevelCounts(cells, weights) if seen.is_counted else None
    try:
        numbers = put_in_order(cells, kind).data
    except ValueError:  # an error only if the whole column is of this kind
        seen.n_doubtful = len(cells.codes)
        return seen, None
    if any(isinstance(value, (str, bytes)) for value in cells.values):
        seen.n_spelled = int(np.count_nonzero(numbers == numbers))
    return seen, numbers


def _has_a_number(column: Array) -> bool:
    return bool(column[0] == column[0] or (column == column).any())


def _has_numbers(container: Container) -> np.ndarray:
    """A column of NaN is how pandas holds any column that is all gaps."""
    result, matrix = np.ones(container.n_features, bool), container.matrix
    if isinstance(matrix, np.ndarray):
        held = np.delete(np.arange(container.n_features), container.outside_matrix())
        for column in np.flatnonzero(matrix[0] != matrix[0]).tolist():
            result[held[column]] = _has_a_number(matrix[:, column])
    return result


def _sample(table: Table, first_row: int, n_rows: int) -> list[Array]:
    step = sample_step(n_rows)
    if (start := -first_row % step) >= table.n_rows:
        return []
    blocks = [block[start::step].astype(np.float64) for block in table.blocks]
    if table.is_sparse:
        return [sparse.hstack(list(map(sparse.csr_array, blocks)))]
    return [np.hstack(list(map(to_host, blocks)))]
